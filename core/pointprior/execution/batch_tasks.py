"""The three passes of a batch over a file. Arrays go between them through the manifest, so any machine can run each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pointprior.data.point_records import concatenate_records, records_to_cloud
from pointprior.execution.backend import JobContext
from pointprior.execution.batch_files import BatchFile
from pointprior.execution.footprint import Footprint, compute_inside_mask, compute_region_bounds, find_lowest_points
from pointprior.execution.input_scan import ScannedChunk, scan_input
from pointprior.execution.manifest import BatchManifest, compute_digest, get_file_fingerprint
from pointprior.execution.memory_budget import open_array_store
from pointprior.execution.mosaic import FileProfile
from pointprior.execution.point_index import GridBounds, compute_union_mask
from pointprior.execution.stage_run import BatchContext, StageRun
from pointprior.execution.tiling import BufferPoints, extract_terrain_context
from pointprior.io.reading import open_source
from pointprior.io.source import Source
from pointprior.point_features.terrain.constants import TERRAIN_CONTEXT_WIDTH
from pointprior.point_features.terrain.context import thin_terrain_context
from pointprior.runtime.atomic_file import translate_write_errors
from pointprior.stages.base import CloudSchema, PreparedStage, Stage
from pointprior.stages.summary import DatasetSummary

FOOTPRINT_PREFIX = "footprint-"
SUMMARY_PREFIX = "summary-"
BUFFER_PREFIX = "buffer-"
_EARTH_RADIUS = 6_378_137.0


class FilePlan(NamedTuple):
    """The arguments of the last pass over one file."""

    profile: FileProfile
    group_index: int
    adjacent_profiles: list[FileProfile]
    """Of the files that supply its buffer points."""
    result_key: str
    """Changes with anything that the output depends on."""
    overwrite: bool


def get_result_record_name(file: BatchFile) -> str:
    return f"result-{compute_digest(file.output_name)}"


def list_buffer_regions(profile: FileProfile, prepared: PreparedStage) -> list[GridBounds]:
    """Return rectangles that together cover the file and its buffer."""
    return [GridBounds.from_bounds(region).expand(prepared.requirements.buffer) for region in np.array(profile.regions)]


def save_summary(manifest: BatchManifest, name: str, summary: DatasetSummary) -> None:
    arrays = {"sample_points": summary.sample_points, "label_counts": summary.label_counts, "bounds": summary.bounds}
    manifest.write_arrays(name, arrays | {"max_colour": summary.max_colour})


def load_summary(manifest: BatchManifest, name: str, schema: CloudSchema) -> DatasetSummary:
    arrays = manifest.read_arrays(name)
    return DatasetSummary(
        schema=schema.with_record_dimensions(arrays["sample_points"]),
        sample_points=arrays["sample_points"],
        label_counts=arrays["label_counts"],
        bounds=arrays["bounds"],
        max_colour=arrays["max_colour"].item(),
    )


def load_footprint(manifest: BatchManifest, profile: FileProfile) -> Footprint:
    bounds = np.array(profile.bounds)
    points = manifest.read_arrays(FOOTPRINT_PREFIX + profile.key)["points"].astype(np.float64)
    points[:, :3] = np.round(points[:, :3] + bounds[0], 3)
    return Footprint(points, bounds, profile.density)


def _save_footprint(manifest: BatchManifest, key: str, candidates: np.ndarray, bounds: np.ndarray) -> None:
    """Save the lowest of the chunks' `candidates` in each cell, as float32 relative to the file's minimum."""
    points = candidates[find_lowest_points(np.ascontiguousarray(candidates[:, :3]))]
    points[:, :3] -= bounds[0]
    manifest.write_arrays(FOOTPRINT_PREFIX + key, {"points": points.astype(np.float32)})


def _extract_lowest_points(chunk: ScannedChunk) -> np.ndarray:
    """Return the chunk's rows of `Footprint.lowest_points`."""
    lowest = records_to_cloud(chunk.records[find_lowest_points(chunk.cloud.xyz)], chunk.cloud.name)
    return np.column_stack([lowest.xyz, lowest["intensity"] if "intensity" in lowest else np.zeros(len(lowest))])


@dataclass(frozen=True, eq=False)
class BatchTasks:
    stage: Stage[Any]
    manifest: BatchManifest
    prepared_stages: Sequence[PreparedStage] = ()
    """One for each estimation group. Only `process_file` needs them."""

    def open_file(self, file: BatchFile, projection_origin: list[float] | None) -> Source:
        origin = None if projection_origin is None else np.array(projection_origin)
        return open_source(file.input_path, self.stage.options, origin)

    def scan_file(
        self, file: BatchFile, context: JobContext, key: str, projection_origin: list[float] | None
    ) -> FileProfile:
        """Save the file's summary and footprint under `key`, and return its profile."""
        source = self.open_file(file, projection_origin)
        summary = None
        lowest_parts = []
        for chunk in scan_input(self.stage, source, context.progress):
            summary = chunk.summarize(summary)
            lowest_parts.append(_extract_lowest_points(chunk))
        assert summary is not None
        bounds = summary.bounds if summary.point_count else np.zeros((2, 3))
        lowest_points = np.concatenate(lowest_parts)
        _save_footprint(self.manifest, key, lowest_points, bounds)
        save_summary(self.manifest, SUMMARY_PREFIX + key, summary)

        schema = summary.schema
        crs = schema.crs
        origin = None if crs.units.kind == "linear" else schema.projection_origin
        statistics = summary.compute_statistics()
        return FileProfile(
            key=key,
            compatibility_key=compute_digest(crs.identity, schema.cloud.dimensions, self.stage.get_scheme(schema)),
            projection_origin=None if origin is None else origin.tolist(),
            metres_per_origin_unit=crs.units.horizontal * (_EARTH_RADIUS if crs.units.kind == "angular" else 1),
            point_count=summary.point_count,
            bounds=bounds.tolist(),
            regions=compute_region_bounds(lowest_points[:, :3], bounds).tolist(),
            density=statistics.density,
            has_intensity=bool(statistics.median_intensity),
            colour_range=statistics.colour_range,
            has_returns=statistics.has_returns,
        )

    def extract_buffer_points(
        self, file: BatchFile, context: JobContext, profile: FileProfile, regions: list[GridBounds], with_terrain: bool
    ) -> None:
        """Save the file's points inside `regions`, so that no adjacent file has to read this one."""
        record_parts = []
        terrain_parts = [np.empty((0, 3))]
        source = self.open_file(file, profile.projection_origin)
        for chunk in scan_input(self.stage, source, context.progress):
            record_parts.append(chunk.records[compute_union_mask(regions, chunk.cloud.xyz)])
            if with_terrain:
                noise_codes = self.stage.get_scheme(chunk.schema).get_role_codes("noise")
                terrain_parts.append(extract_terrain_context(chunk.cloud, noise_codes))
        buffer = BufferPoints(concatenate_records(record_parts), thin_terrain_context(np.concatenate(terrain_parts)))
        self.manifest.write_arrays(BUFFER_PREFIX + profile.key, buffer._asdict())

    def process_file(self, file: BatchFile, context: JobContext, plan: FilePlan) -> dict[str, Any]:
        """Write the file's output, and return its report."""
        prepared = self.prepared_stages[plan.group_index].assign_device(context.select_device)
        batch_context = BatchContext(prepared, self._load_buffers(plan, prepared))
        source = self.open_file(file, plan.profile.projection_origin)
        output_path = self.manifest.output_directory / file.output_name
        with translate_write_errors(output_path):
            output_path.parent.mkdir(parents=True, exist_ok=True)
        record_name = get_result_record_name(file)
        with open_array_store(source.point_count, self.stage.options, output_path.parent) as store:
            run = StageRun(self.stage, source, store, context.progress, output_path, batch_context=batch_context)
            output = run.compute_output()
            if not output_path.exists():
                # A run that is killed just after the output appears must recognise it as its own.
                self.manifest.write_record(record_name, {"key": plan.result_key})
            output.write_file(output_path, plan.overwrite, context.progress)
        report: dict[str, Any] = dict(output.build_report(context.progress, output_path))
        findings = output.results.gather_findings()
        if findings:
            report["findings"] = findings
        record = {"key": plan.result_key, "output": get_file_fingerprint(output_path), "report": report}
        self.manifest.write_record(record_name, record)
        return report

    def _load_buffers(self, plan: FilePlan, prepared: PreparedStage) -> list[BufferPoints]:
        """Load the adjacent files' points. Where files overlap, only one of them supplies the area."""
        buffer_regions = list_buffer_regions(plan.profile, prepared)
        terrain_regions = [region.expand(TERRAIN_CONTEXT_WIDTH) for region in buffer_regions]
        coverage = _Coverage(self.manifest, plan.profile)
        buffers = []
        for profile in plan.adjacent_profiles:
            records, terrain_context = BufferPoints(**self.manifest.read_arrays(BUFFER_PREFIX + profile.key))
            records = records[compute_union_mask(buffer_regions, records["xyz"])]
            records = records[coverage.compute_outside_mask(records["xyz"])]
            terrain_context = terrain_context[compute_union_mask(terrain_regions, terrain_context)]
            terrain_context = terrain_context[coverage.compute_outside_mask(terrain_context)]
            buffers.append(BufferPoints(records, terrain_context))
            coverage.profiles.append(profile)
        return buffers


class _Coverage:
    """The union of some files' areas. It loads a footprint only if a point is inside that file's bounds."""

    def __init__(self, manifest: BatchManifest, first_profile: FileProfile) -> None:
        self.profiles = [first_profile]
        self._manifest = manifest
        self._footprints: dict[str, Footprint] = {}

    def compute_outside_mask(self, xyz: np.ndarray) -> np.ndarray:
        outside_mask = np.ones(len(xyz), bool)
        for profile in self.profiles:
            candidate_mask = compute_inside_mask(xyz, np.array(profile.bounds))
            if candidate_mask.any():
                if profile.key not in self._footprints:
                    self._footprints[profile.key] = load_footprint(self._manifest, profile)
                outside_mask[candidate_mask] &= ~self._footprints[profile.key].compute_overlap_mask(xyz[candidate_mask])
        return outside_mask
