"""Runs a stage over many files, with shared estimates and seamless borders, in a run that can be resumed.

1. Each file is scanned for its profile, footprint and summary.
2. The files are partitioned into mosaics and estimation groups (see `mosaic`). The stage is prepared once per group.
3. Each file that is adjacent to a stale one saves the buffer points that it supplies.
4. Each stale file is processed and written.

The manifest caches the profiles, the seams and the groups' summaries, and records what each output was made from.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from pointprior.execution.backend import Backend, JobRunner, LocalBackend
from pointprior.execution.batch_files import BatchFile, check_batch_outputs, list_batch_files
from pointprior.execution.batch_layout import BatchLayout, BatchScanner
from pointprior.execution.batch_side_outputs import check_side_outputs, finish_batch
from pointprior.execution.batch_tasks import (
    BUFFER_PREFIX,
    SUMMARY_PREFIX,
    BatchTasks,
    FilePlan,
    get_result_record_name,
    list_buffer_regions,
)
from pointprior.execution.dask_backend import connect_dask_backend
from pointprior.execution.manifest import BatchManifest, RunToken, compute_digest, get_file_fingerprint
from pointprior.execution.mosaic import find_files_within
from pointprior.execution.point_index import CELL_SIZE, GridBounds
from pointprior.execution.result import Batch, FileReport
from pointprior.point_features.terrain.constants import TERRAIN_CONTEXT_WIDTH
from pointprior.runtime.atomic_file import remove_stale_temporary_files
from pointprior.runtime.errors import InputError, OutputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.stages.base import Stage

logger = logging.getLogger(__name__)


def execute_batch(
    stage: Stage[Any],
    inputs: str | Path | Iterable[str | Path],
    output_directory: str | Path,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Batch:
    """Run `stage` on directories or files. See `pointprior.batch`."""
    start_time = time.perf_counter()
    stage.check_batch_support()
    input_paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    output_directory = Path(output_directory)
    if scheduler is not None:  # the workers have other working directories
        input_paths = [path.absolute() for path in input_paths]
        output_directory = output_directory.absolute()
    files, notes = list_batch_files(input_paths, output_directory)
    check_batch_outputs(files, output_directory, stage.input_paths)

    manifest = BatchManifest(output_directory)
    token = manifest.create_token()
    with _open_backend(scheduler, token) as backend, manifest.lock(token), _clean_up_after(manifest, files):
        check_side_outputs(stage, manifest, overwrite)
        runner = JobRunner(backend, Progress(progress))
        tasks = BatchTasks(stage, manifest)
        layout = BatchScanner(tasks, runner).find_layout(files)
        _process_files(replace(tasks, prepared_stages=layout.prepared_stages), runner, layout, overwrite)
        notes += layout.notes
        notes += finish_batch(stage, manifest, {file: runner.reports[file] for file in files}, overwrite)
        batch = Batch([runner.reports[file] for file in files], round(time.perf_counter() - start_time, 2), notes)
        manifest.write_record("summary", batch.to_dict())
    for note in notes:
        logger.info("%s", note)
    return batch


def _open_backend(scheduler: str | None, token: RunToken) -> AbstractContextManager[Backend]:
    return nullcontext(LocalBackend()) if scheduler is None else connect_dask_backend(scheduler, token)


@contextmanager
def _clean_up_after(manifest: BatchManifest, files: list[BatchFile]) -> Iterator[None]:
    """Remove the arrays that pass between jobs, and the temporary files of killed runs and workers."""
    try:
        yield
    finally:
        manifest.remove_arrays(SUMMARY_PREFIX)
        manifest.remove_arrays(BUFFER_PREFIX)
        for directory in {(manifest.output_directory / file.output_name).parent for file in files}:
            remove_stale_temporary_files(directory)


def _process_files(tasks: BatchTasks, runner: JobRunner, layout: BatchLayout, overwrite: bool) -> None:
    adjacent_files = _find_adjacent_files(layout)
    settings_keys = [compute_digest(prepared.provenance, prepared.statistics) for prepared in layout.prepared_stages]
    plans = {}
    for file, group_index in layout.group_indices.items():
        fingerprints = [layout.fingerprints[dependency] for dependency in (file, *adjacent_files[file])]
        result_key = compute_digest(settings_keys[group_index], fingerprints)
        if _check_staleness(tasks.manifest, runner, file, result_key, overwrite):
            adjacent_profiles = [layout.profiles[adjacent] for adjacent in adjacent_files[file]]
            may_replace = overwrite or (tasks.manifest.output_directory / file.output_name).exists()
            plans[file] = FilePlan(layout.profiles[file], group_index, adjacent_profiles, result_key, may_replace)

    supplied_files = _extract_buffers(tasks, runner, layout, {file: adjacent_files[file] for file in plans})
    jobs = {}
    for file, plan in plans.items():
        failed_names = [str(other.input_path) for other in adjacent_files[file] if other not in supplied_files]
        if failed_names:
            cause = f"cannot read the buffer points of adjacent file {failed_names[0]}"
            runner.record_failure(file, InputError(f"{file.input_path}: {cause}; fix that file and rerun the batch"))
        else:
            jobs[file] = (plan,)
    for file, report in runner.run_jobs("tiles", tasks.process_file, jobs).items():
        runner.reports[file] = cast("FileReport", {"status": "done", **report})


def _find_adjacent_files(layout: BatchLayout) -> dict[BatchFile, list[BatchFile]]:
    """For each file, return the files of its mosaic that its buffer or its terrain context reaches."""
    adjacent_files: dict[BatchFile, list[BatchFile]] = {}
    for mosaic in layout.mosaics:
        distances = {}
        for file in mosaic:
            requirements = layout.get_prepared_stage(file).requirements
            terrain_width = TERRAIN_CONTEXT_WIDTH if requirements.needs_terrain_context else 0.0
            distances[file] = requirements.buffer + terrain_width + 2 * CELL_SIZE  # tiles are rounded to whole cells
        adjacent_files |= find_files_within(distances, layout.profiles)
    return adjacent_files


def _check_staleness(
    manifest: BatchManifest, runner: JobRunner, file: BatchFile, result_key: str, overwrite: bool
) -> bool:
    """Return whether to process `file`. If not, report it as skipped or failed."""
    output_path = manifest.output_directory / file.output_name
    if not output_path.exists():
        return True
    record = manifest.read_record(get_result_record_name(file))
    fingerprint = get_file_fingerprint(output_path)
    is_current = record.get("key") == result_key and record.get("output", fingerprint) == fingerprint
    if is_current and "report" in record:
        runner.reports[file] = cast("FileReport", {"status": "skipped", **record["report"]})
        return False
    if not is_current and not overwrite:
        cause = "was made from other settings or inputs, or was edited" if record else "already exists"
        remedy = "pass --overwrite to replace it, or choose another output directory"
        runner.record_failure(file, OutputError(f"{output_path}: {cause}; {remedy}"))
        return False
    return True


def _extract_buffers(
    tasks: BatchTasks, runner: JobRunner, layout: BatchLayout, suppliers_by_file: dict[BatchFile, list[BatchFile]]
) -> set[BatchFile]:
    """Save the buffer points of all suppliers, and return those that succeeded."""
    regions_by_supplier: dict[BatchFile, list[GridBounds]] = {}
    for file, suppliers in suppliers_by_file.items():
        regions = list_buffer_regions(layout.profiles[file], layout.get_prepared_stage(file))
        for supplier in suppliers:
            regions_by_supplier.setdefault(supplier, []).extend(regions)
    with_terrain = any(prepared.requirements.needs_terrain_context for prepared in layout.prepared_stages)
    jobs = {file: (layout.profiles[file], regions, with_terrain) for file, regions in regions_by_supplier.items()}
    return set(runner.run_jobs("extracting buffers", tasks.extract_buffer_points, jobs))
