"""The one entry point through which the API, the command line and every host run a stage on one input."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.execution.input_scan import scan_input
from pointprior.execution.memory_budget import open_array_store
from pointprior.execution.result import Result, StageReport
from pointprior.execution.stage_run import StageOutput, StageRun
from pointprior.io.reading import get_output_read_options, open_source, read_all, read_cloud
from pointprior.io.writing import check_cloud_output
from pointprior.runtime.array_store import ArrayStore
from pointprior.runtime.atomic_file import (
    check_output_paths,
    check_outputs_are_not_inputs,
    remove_stale_temporary_files,
)
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.stages.base import FinishedInput, Stage
from pointprior.stages.summary import DatasetSummary

logger = logging.getLogger(__name__)


def execute_stage(
    stage: Stage[Any],
    source: Cloud | str | Path,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    return_probabilities: bool = False,
) -> Result:
    """Run `stage` on a cloud or a file.

    Args:
        stage: The operation, with its options.
        source: A cloud, or the path of a point cloud file.
        output: The file to write. With it, the input is streamed and may exceed the memory.
        overwrite: Whether `output` may replace an existing file that is no input of this run.
        progress: Called with a step's name and its completed fraction. It cancels by returning False.
        return_probabilities: Whether a result without `output` keeps the classifier's probabilities.

    Raises:
        InputError: The input or an option cannot be used.
        OutputError: `output` cannot be written.
        Cancelled: `progress` returned False.
    """
    if isinstance(source, str | Path) and Path(source).is_dir():
        raise InputError(f"{source}: is a directory; use pointprior.batch for directories")
    check_output_paths(stage.side_output_paths, overwrite, [source, *stage.input_paths])
    if output is None:
        result = _execute_in_memory(stage, source, overwrite, Progress(progress), return_probabilities)
    else:
        result = _execute_to_file(stage, source, Path(output), overwrite, Progress(progress))
    for note in result.report["notes"]:
        logger.info("%s: %s", result.report["input"], note)
    return result


def summarize_cloud(stage: Stage[Any], cloud: Cloud) -> DatasetSummary:
    """Return the argument of `stage.prepare`, for a caller that shows the estimates before it runs the stage."""
    summary = None
    for chunk in scan_input(stage, open_source(cloud, stage.options), Progress()):
        summary = chunk.summarize(summary)
    assert summary is not None
    return summary


def _execute_in_memory(
    stage: Stage[Any], source: Cloud | str | Path, overwrite: bool, progress: Progress, return_probabilities: bool
) -> Result:
    cloud = read_all(open_source(source, stage.options))
    run = StageRun(
        stage, open_source(cloud, stage.options), ArrayStore(), progress, needs_probabilities=return_probabilities
    )
    stage_output = run.compute_output()
    output_cloud = stage_output.apply_to_chunk(cloud, 0)
    probabilities = stage_output.results.gather_probabilities(len(cloud))
    report = _finish_run(stage, stage_output, stage_output.build_report(progress), overwrite)
    return _create_result(stage_output, report, lambda: output_cloud, probabilities)


def _execute_to_file(
    stage: Stage[Any], source: Cloud | str | Path, output: Path, overwrite: bool, progress: Progress
) -> Result:
    opened_source = open_source(source, stage.options)
    check_outputs_are_not_inputs([output], [source, *stage.input_paths])
    check_cloud_output(output, overwrite)
    remove_stale_temporary_files(output.parent, output.name)
    with open_array_store(opened_source.point_count, stage.options, output.parent) as store:
        stage_output = StageRun(stage, opened_source, store, progress, output).compute_output()
        stage_output.write_file(output, overwrite, progress)
    report = stage_output.build_report(progress, output)
    report = _finish_run(stage, stage_output, report, overwrite)
    read_output = partial(read_cloud, output.absolute(), get_output_read_options(source, output, stage.options))
    return _create_result(stage_output, report, read_output, None)


def _finish_run(stage: Stage[Any], stage_output: StageOutput, report: StageReport, overwrite: bool) -> StageReport:
    """Write the stage's side outputs, and return `report` with the stage's entries."""
    finished_input = FinishedInput(stage_output.source, report, stage_output.results.gather_findings())
    return cast("StageReport", {**report, **stage.finish_run([finished_input], overwrite)})


def _create_result(
    stage_output: StageOutput, report: StageReport, load_cloud: Callable[[], Cloud], probabilities: np.ndarray | None
) -> Result:
    prepared = stage_output.prepared
    return Result(
        report=report,
        codes=list(prepared.codes),
        scheme=prepared.scheme,
        provenance=prepared.provenance,
        output_dimensions=prepared.output_dimensions,
        dropped_dimensions=stage_output.dropped_dimensions,
        findings=stage_output.results.gather_findings(),
        _load_cloud=load_cloud,
        _probabilities=probabilities,
        _probability_dimensions=prepared.probability_dimensions,
    )
