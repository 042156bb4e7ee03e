"""One run of a stage over one input: read, prepare, process the tiles, and assemble the output."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from pointprior.data.cloud import Cloud, normalize_dimension_name
from pointprior.data.point_records import concatenate_records, records_to_cloud
from pointprior.execution.input_scan import ScannedChunk, scan_input
from pointprior.execution.memory_budget import count_concurrent_tiles
from pointprior.execution.point_index import BUFFER_POINT, GridBounds, PointIndex
from pointprior.execution.result import StageReport
from pointprior.execution.result_store import ResultStore
from pointprior.execution.tiling import BufferPoints, TileLoader, TilePoints, split_into_tiles
from pointprior.io import reading
from pointprior.io.source import Source
from pointprior.io.writing import check_conversion, write_chunks
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.array_store import ArrayStore
from pointprior.runtime.progress import Progress
from pointprior.runtime.thread_pool import THREAD_COUNT, parallel_map
from pointprior.stages.base import CloudSchema, PreparedStage, Stage, Tile
from pointprior.stages.summary import DatasetSummary


@dataclass(frozen=True, eq=False)
class BatchContext:
    """What a file of a batch shares with the other files."""

    prepared: PreparedStage
    buffers: Sequence[BufferPoints]


@dataclass(frozen=True, eq=False)
class _LoadedInput:
    summary: DatasetSummary
    points: PointIndex | np.ndarray
    """An index if the input is tiled, and otherwise all its records."""
    cached_chunks: list[Cloud]
    """Empty if the input does not fit in memory, and is read again for writing."""
    stale_dimensions: list[str]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class StageOutput:
    """The results for all points of an input."""

    stage_name: str
    prepared: PreparedStage
    source: Source
    results: ResultStore
    cached_chunks: list[Cloud]
    max_input_code: int
    dropped_dimensions: list[str]
    reader_notes: tuple[str, ...]

    def apply_to_chunk(self, chunk: Cloud, offset: int) -> Cloud:
        """Return the output for the chunk of the input that starts at point `offset`."""
        if self.dropped_dimensions:
            chunk = chunk.without_dimensions(self.dropped_dimensions)
        chunk = chunk.with_attributes(self.results.gather_dimensions(offset, len(chunk)))
        return replace(chunk, provenance=self.prepared.provenance)

    def write_file(self, path: Path, overwrite: bool, progress: Progress) -> None:
        output_codes = np.flatnonzero(self.results.class_counts)
        max_code = int(output_codes.max()) if len(output_codes) else self.max_input_code
        with progress.track_stage("writing"):
            write_chunks(self._generate_chunks(progress), path, overwrite, max_code)

    def build_report(self, progress: Progress, output_path: Path | None = None) -> StageReport:
        report: dict[str, Any] = {
            "command": self.stage_name,
            "input": self.source.name,
            "points": self.source.point_count,
        }
        class_counts = self.results.class_counts
        if class_counts.any():
            codes = np.flatnonzero(class_counts).tolist()
            report["classes"] = {self.prepared.scheme.get_name(code): int(class_counts[code]) for code in codes}
        report |= {name: round(total, 1) for name, total in self.results.compute_totals().items()}
        notes = [*self.reader_notes, *self.prepared.warnings]
        if self.dropped_dimensions:
            notes.append(f"the output omits {', '.join(self.dropped_dimensions)}, which describe earlier labels")
        report |= {"tiles": self.results.tile_count, "seconds": progress.seconds, "notes": notes}
        if output_path is not None:
            report["output"] = str(output_path)
        self.prepared.finalize_report(report, output_path)
        return cast("StageReport", report)

    def _generate_chunks(self, progress: Progress) -> Iterator[Cloud]:
        offset = 0
        for chunk in self.cached_chunks or self.source.read_chunks(reading.CHUNK_POINTS):
            yield self.apply_to_chunk(chunk, offset)
            offset += len(chunk)
            progress.report(offset / max(self.source.point_count, 1))


@dataclass(frozen=True, eq=False)
class StageRun:
    stage: Stage[Any]
    source: Source
    store: ArrayStore
    progress: Progress
    output_path: Path | None = None
    """If given, a conversion that its format cannot make is refused before the work."""
    needs_probabilities: bool = False
    batch_context: BatchContext | None = None

    def compute_output(self) -> StageOutput:
        with self.progress.track_stage("reading"):
            loaded = self._load_input()
            prepared = self.batch_context.prepared if self.batch_context else self.stage.prepare(loaded.summary)
        results = ResultStore(prepared, self.store)
        if isinstance(loaded.points, PointIndex):
            self._process_tiles(loaded.points, GridBounds.from_bounds(loaded.summary.bounds), prepared, results)
        else:
            all_points = TilePoints(loaded.points, np.arange(len(loaded.points)))
            self._process_tile(0, all_points, prepared, results, self.progress)
        rewritten_keys = set(map(normalize_dimension_name, prepared.output_dimensions))
        dropped = [name for name in loaded.stale_dimensions if normalize_dimension_name(name) not in rewritten_keys]
        return StageOutput(
            stage_name=self.stage.name,
            prepared=prepared,
            source=self.source,
            results=results,
            cached_chunks=loaded.cached_chunks,
            max_input_code=int(np.flatnonzero(loaded.summary.label_counts).max(initial=0)),
            dropped_dimensions=dropped,
            reader_notes=loaded.notes,
        )

    @property
    def _buffers(self) -> Sequence[BufferPoints]:
        return self.batch_context.buffers if self.batch_context else ()

    def _load_input(self) -> _LoadedInput:
        point_count = self.source.point_count
        is_tiled = point_count > self.stage.options.tile_points or (point_count > 0 and bool(self._buffers))
        index = PointIndex(self.store)
        summary = None
        record_parts = []
        cached_chunks = []
        stale_dimensions: list[str] = []
        notes: tuple[str, ...] = ()
        for chunk in scan_input(self.stage, self.source, self.progress):
            if summary is None:
                self._check_output(chunk.cloud, chunk.schema)
                stale_dimensions = self.stage.get_stale_dimensions(chunk.schema)
            if is_tiled:
                summary = _index_and_summarize(chunk, index, summary)
            else:
                summary = chunk.summarize(summary)
                record_parts.append(chunk.records)
            if not self.store.is_on_disk:
                cached_chunks.append(chunk.cloud)
            notes = chunk.cloud.notes
        assert summary is not None
        points = index if is_tiled else concatenate_records(record_parts)
        return _LoadedInput(summary, points, cached_chunks, stale_dimensions, notes)

    def _check_output(self, first_chunk: Cloud, schema: CloudSchema) -> None:
        if self.output_path is not None:
            self.stage.check_output(first_chunk, self.output_path)
            check_conversion(first_chunk, self.output_path, max(self.stage.get_output_codes(schema), default=0))

    def _process_tiles(
        self, index: PointIndex, bounds: GridBounds, prepared: PreparedStage, results: ResultStore
    ) -> None:
        loader = TileLoader(index, prepared, self._buffers)
        cores = split_into_tiles(index, bounds, self.stage.options.tile_points, prepared.requirements.buffer)
        max_tile_bytes = max(map(loader.estimate_tile_bytes, cores))
        resident_point_count = 0 if self.store.is_on_disk else self.source.point_count
        concurrent_tiles = count_concurrent_tiles(max_tile_bytes, resident_point_count, self.stage.options)
        progress_lock = threading.Lock()

        def report_progress(step: str, fraction: float) -> None:
            with progress_lock:
                self.progress.report(results.tile_count / len(cores))

        def process_tile(tile_index: int) -> None:
            tile_progress = Progress(report_progress)
            self._process_tile(tile_index, loader.load_tile(cores[tile_index]), prepared, results, tile_progress)
            with progress_lock:
                self.progress.add_timings(tile_progress)

        with self.progress.track_stage("tiles"):
            parallel_map(process_tile, range(len(cores)), min(concurrent_tiles, THREAD_COUNT), self.progress.cancel)

    def _process_tile(
        self, tile_index: int, points: TilePoints, prepared: PreparedStage, results: ResultStore, progress: Progress
    ) -> None:
        """This is the only place that converts between input order and tree order."""
        with progress.track_stage("sorting"):
            cloud = FeatureCloud(
                records_to_cloud(points.records, self.source.name),
                prepared.statistics,
                prepared.scheme.get_role_codes("noise"),
                points.terrain_context,
            )
        core_mask = points.input_indices != BUFFER_POINT
        result = prepared.process_tile(Tile(cloud, cloud.tree_indices[core_mask], self.needs_probabilities), progress)
        results.add_tile(tile_index, points.input_indices[core_mask], result)


def _index_and_summarize(chunk: ScannedChunk, index: PointIndex, summary: DatasetSummary | None) -> DatasetSummary:
    """Add `chunk` to `index` and to `summary` in parallel, and return the new summary."""
    steps: list[Callable[[], Any]] = [
        partial(chunk.summarize, summary),
        partial(index.add, chunk.records, chunk.offset),
    ]
    new_summary, _ = parallel_map(lambda step: step(), steps)
    return cast("DatasetSummary", new_summary)
