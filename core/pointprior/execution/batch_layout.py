"""The first half of a batch: scans the files, partitions them, and prepares the stage for each estimation group."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import pointprior
from pointprior.execution.backend import JobRunner, call_isolated
from pointprior.execution.batch_files import BatchFile
from pointprior.execution.batch_tasks import (
    FOOTPRINT_PREFIX,
    SUMMARY_PREFIX,
    BatchTasks,
    load_footprint,
    load_summary,
    save_summary,
)
from pointprior.execution.footprint import Seam, measure_seam
from pointprior.execution.manifest import compute_digest, get_file_fingerprint
from pointprior.execution.mosaic import FileProfile, partition_files
from pointprior.runtime.errors import InputError
from pointprior.stages.base import CloudSchema, PreparedStage

_GROUP_PREFIX = "group-"
_MAX_ORIGIN_DISTANCE = 100_000.0
"""In metres. At this distance from its origin, the tangent plane distorts lengths by 0.01 %."""
_CACHED_FOOTPRINT_COUNT = 16
_RESOURCE_OPTIONS = ("memory", "device")


@dataclass(frozen=True, eq=False)
class BatchLayout:
    """It has only the files that have not failed."""

    fingerprints: dict[BatchFile, list[Any]]
    profiles: dict[BatchFile, FileProfile]
    mosaics: list[list[BatchFile]]
    group_indices: dict[BatchFile, int]
    prepared_stages: list[PreparedStage]
    """One for each estimation group."""

    def get_prepared_stage(self, file: BatchFile) -> PreparedStage:
        return self.prepared_stages[self.group_indices[file]]

    @property
    def notes(self) -> list[str]:
        if len(self.prepared_stages) <= 1:
            return []
        return [
            f"the files were processed in {len(self.prepared_stages)} groups with separate estimates, because they "
            "overlap, do not adjoin, or differ in CRS, dimensions, density, intensity or colour depth"
        ]


class BatchScanner:
    """Builds the `BatchLayout` of one run. It reuses what an earlier run cached about the unchanged files."""

    def __init__(self, tasks: BatchTasks, runner: JobRunner) -> None:
        self._tasks = tasks
        self._runner = runner
        self._manifest = tasks.manifest
        self._cache = tasks.manifest.read_record("layout")
        self._fingerprints: dict[BatchFile, list[Any]] = {}
        self._profiles: dict[BatchFile, FileProfile] = {}
        self._seams: dict[str, Seam] = {}
        self._group_members: dict[str, list[str]] = {}
        self._load_footprint = lru_cache(_CACHED_FOOTPRINT_COUNT)(
            lambda file: load_footprint(self._manifest, self._profiles[file])
        )

    def find_layout(self, files: list[BatchFile]) -> BatchLayout:
        self._load_profiles(files)
        mosaics, groups = partition_files(self._profiles, self._get_seam)
        summary_names = [self._find_cached_summary(group) for group in groups]
        unsummarized_files = [
            file for group, name in zip(groups, summary_names, strict=True) if name is None for file in group
        ]
        self._scan_for_summaries(unsummarized_files)

        prepared_stages: list[PreparedStage] = []
        group_indices: dict[BatchFile, int] = {}
        with self._runner.progress.track_stage("estimating"):
            for index, (group, summary_name) in enumerate(zip(groups, summary_names, strict=True)):
                members = [file for file in group if file not in self._runner.errors]
                prepared = self._try_prepare_group(members, summary_name)
                if prepared is not None:
                    group_indices |= dict.fromkeys(members, len(prepared_stages))
                    prepared_stages.append(prepared)
                self._runner.progress.report((index + 1) / len(groups))
        self._save_cache()
        if not prepared_stages:
            self._raise_common_error()
        return BatchLayout(
            fingerprints=self._fingerprints,
            profiles=self._profiles,
            mosaics=[[file for file in mosaic if file in group_indices] for mosaic in mosaics],
            group_indices={file: group_indices[file] for file in files if file in group_indices},
            prepared_stages=prepared_stages,
        )

    def _load_profiles(self, files: list[BatchFile]) -> None:
        stage = self._tasks.stage
        options = [(name, value) for name, value in stage.options if name not in _RESOURCE_OPTIONS]
        setting_fingerprints = [get_file_fingerprint(path) for path in stage.input_paths]
        settings_key = compute_digest(pointprior.__version__, stage.name, options, setting_fingerprints)
        cached_profiles = self._cache.get("profiles", {})
        jobs = {}
        for file in files:
            # The scan of a missing file reports it.
            self._fingerprints[file] = get_file_fingerprint(file.input_path) if file.input_path.exists() else []
            key = compute_digest(settings_key, file.output_name, self._fingerprints[file])
            if key in cached_profiles and self._manifest.has_arrays(FOOTPRINT_PREFIX + key):
                self._profiles[file] = FileProfile(**cached_profiles[key])
            else:
                jobs[file] = (key, None)
        self._profiles |= self._runner.run_jobs("scanning", self._tasks.scan_file, jobs)
        self._share_projection_origins()
        self._profiles = {file: self._profiles[file] for file in files if file not in self._runner.errors}

    def _share_projection_origins(self) -> None:
        """Scan again the files in angular coordinates that are near an earlier one, in that file's tangent plane."""
        references: list[FileProfile] = []
        jobs = {}
        for file, profile in self._profiles.items():  # cached profiles come first, so their origins stay
            if profile.projection_origin is None:
                continue
            reference = next(filter(partial(_can_share_origin, profile), references), None)
            if reference is None:
                references.append(profile)
            elif reference.projection_origin != profile.projection_origin:
                jobs[file] = (profile.key, reference.projection_origin)
        self._profiles |= self._runner.run_jobs("scanning", self._tasks.scan_file, jobs)

    def _scan_for_summaries(self, files: list[BatchFile]) -> None:
        """A file's own summary is not kept between runs, because it may be larger than the file."""
        jobs = {}
        for file in files:
            profile = self._profiles[file]
            if not self._manifest.has_arrays(SUMMARY_PREFIX + profile.key):
                jobs[file] = (profile.key, profile.projection_origin)
        self._runner.run_jobs("scanning", self._tasks.scan_file, jobs)

    def _get_seam(self, first: BatchFile, second: BatchFile) -> Seam:
        key = compute_digest(self._profiles[first], self._profiles[second])
        cached_seam = self._cache.get("seams", {}).get(key)
        if cached_seam:
            self._seams[key] = Seam(*cached_seam)
        else:
            self._seams[key] = measure_seam(self._load_footprint(first), self._load_footprint(second))
            self._runner.progress.report(1.0)  # lets the callback cancel
        return self._seams[key]

    def _find_cached_summary(self, group: list[BatchFile]) -> str | None:
        """Return the name of a cached summary if over half of its files and of `group`'s are the same and unchanged.

        Correcting one file then leaves the estimates, and so the outputs, of the others as they are.
        """
        member_keys = {self._profiles[file].key for file in group}
        cached_groups: dict[str, list[str]] = self._cache.get("groups", {})
        for name, cached_keys in cached_groups.items():
            unchanged_count = len(member_keys.intersection(cached_keys))
            if 2 * unchanged_count > max(len(cached_keys), len(group)) and self._manifest.has_arrays(name):
                self._group_members[name] = cached_keys
                return name
        return None

    def _try_prepare_group(self, group: list[BatchFile], summary_name: str | None) -> PreparedStage | None:
        """Return None, and fail the files of `group`, if the stage cannot be prepared for them."""
        if not group:
            return None
        outcome = call_isolated(group[0].input_path, self._prepare_group, group, summary_name)
        if not isinstance(outcome, Exception):
            return outcome
        for file in group:
            self._runner.record_failure(file, outcome)
        return None

    def _prepare_group(self, group: list[BatchFile], summary_name: str | None) -> PreparedStage:
        schema = self._read_schema(group[0])
        if summary_name is not None:
            return self._tasks.stage.prepare(load_summary(self._manifest, summary_name, schema))
        member_keys = [self._profiles[file].key for file in sorted(group)]
        summary = load_summary(self._manifest, SUMMARY_PREFIX + member_keys[0], schema)
        for key in member_keys[1:]:
            summary = summary.merge(load_summary(self._manifest, SUMMARY_PREFIX + key, schema))
        if len(group) > 1:
            summary_name = _GROUP_PREFIX + compute_digest(member_keys)
            save_summary(self._manifest, summary_name, summary)
            self._group_members[summary_name] = member_keys
        return self._tasks.stage.prepare(summary)

    def _read_schema(self, file: BatchFile) -> CloudSchema:
        source = self._tasks.open_file(file, self._profiles[file].projection_origin)
        return CloudSchema.from_cloud(next(source.read_chunks(1)))

    def _save_cache(self) -> None:
        profiles = {profile.key: profile._asdict() for profile in self._profiles.values()}
        cache = {"profiles": profiles, "seams": self._seams, "groups": self._group_members}
        self._manifest.write_record("layout", cache)
        self._manifest.remove_arrays(FOOTPRINT_PREFIX, frozenset(FOOTPRINT_PREFIX + key for key in profiles))
        self._manifest.remove_arrays(_GROUP_PREFIX, frozenset(self._group_members))

    def _raise_common_error(self) -> None:
        """Raise the error that all files failed with, if it is not about one of them: the options are its cause."""
        errors = self._runner.errors
        first_file, first_error = next(iter(errors.items()))
        is_common = all(str(error) == str(first_error) for error in errors.values())
        is_about_file = len(errors) == 1 and str(first_file.input_path) in str(first_error)
        if isinstance(first_error, InputError) and is_common and not is_about_file:
            raise first_error


def _can_share_origin(profile: FileProfile, reference: FileProfile) -> bool:
    assert profile.projection_origin is not None
    assert reference.projection_origin is not None
    distance = math.dist(profile.projection_origin[:2], reference.projection_origin[:2])
    is_near = distance * profile.metres_per_origin_unit <= _MAX_ORIGIN_DISTANCE
    return is_near and profile.compatibility_key == reference.compatibility_key
