"""The jobs of the QGIS plugin, which works with files.

The parameters are `command`, `options`, `sources`, `output` and `overwrite`, and for `evaluate` and `spread` a second
cloud, `reference`. For a stage, `virtual_source` is the virtual point cloud that lists the `sources`, or None.
Each result has `summary` lines for the log. A result with a point cloud has its `output`, `point_count` and `style`.
"""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, cast

import numpy as np

import pointprior
from pointprior.data.class_index import MAX_CODE
from pointprior.data.class_scheme import ClassScheme
from pointprior.elevation.options import TerrainOptions
from pointprior.elevation.pipeline import create_elevation_rasters
from pointprior.elevation.report import format_terrain_report
from pointprior.execution.batch import execute_batch
from pointprior.execution.executor import execute_stage
from pointprior.hosts.job import Job
from pointprior.hosts.learning import (
    HostFitOptions,
    TrainOptions,
    check_truth_provenance,
    fit_knowledge_file,
    list_model_outputs,
    train_model_file,
)
from pointprior.hosts.resources import remember_user_resources
from pointprior.hosts.spread_file import SpreadFileOptions, spread_file
from pointprior.hosts.summary import format_scores, format_spread_counts, format_stage_report, sum_stage_reports
from pointprior.io.las.points import LasPoints
from pointprior.io.options import ReadOptions
from pointprior.io.reading import CHUNK_POINTS, open_source, read_provenance
from pointprior.io.writing import write_chunks
from pointprior.runtime.atomic_file import check_outputs_are_not_inputs
from pointprior.runtime.errors import Cancelled, OutputError, PointpriorError
from pointprior.stages.base import CloudSchema, Stage
from pointprior.stages.provenance import get_recorded_scheme
from pointprior.stages.registry import STAGES, create_stage

_COPC_SUFFIX = ".copc.laz"
_STYLE_SAMPLE_POINTS = 50_000  # A COPC file starts with a uniform sample of its points.
_RAMP_PERCENTILES = (1, 99)


def run_job(job: Job) -> dict[str, Any]:
    command = job.parameters["command"]
    handler = _run_stage if command in STAGES else _HANDLERS[command]
    result = handler(job)
    remember_user_resources(job.parameters["options"])
    return result


def select_loadable_output(stage: Stage[Any], source: str, output: Path) -> Path:
    """Return `output` if QGIS would display it correctly, and otherwise an unused COPC path beside it.

    QGIS loads extra dimensions only from COPC. For a plain file it displays the COPC index beside it, however stale.
    """
    if _is_copc(output):
        return output
    is_plain = output.suffix.lower() != ".vpc"
    if is_plain and not output.with_suffix(_COPC_SUFFIX).exists() and not _has_extra_dimensions(stage, source):
        return output
    return _find_unused_copc_path(output)


def _is_copc(path: Path) -> bool:
    return path.name.lower().endswith(_COPC_SUFFIX)


def _has_extra_dimensions(stage: Stage[Any], source: str) -> bool:
    """Whether the output of `stage` on `source` may have dimensions that are not standard in LAS."""
    sample = next(open_source(source, stage.options).read_chunks(1))
    records = sample.source_records
    if not isinstance(records, LasPoints) or records.layout.extra_dimensions:
        return True
    if getattr(stage.options, "probabilities", False):  # Their names may be unknown before the run.
        return True
    output_names = stage.get_output_dimensions(CloudSchema.from_cloud(sample))
    return not set(output_names) <= set(records.layout.standard_names)


def _find_unused_copc_path(output: Path) -> Path:
    if _is_copc(output):
        return output
    path = output.with_suffix(_COPC_SUFFIX)
    numbers = count(2)
    while path.exists():
        path = output.with_name(f"{output.stem}_{next(numbers)}{_COPC_SUFFIX}")
    return path


def _check_replaceable(paths: list[Path], job: Job) -> None:
    for path in paths:
        if path.exists() and not job.parameters["overwrite"]:
            raise OutputError(f"{path}: already exists; choose another name, or tick Replace the output (OVERWRITE)")


def _run_stage(job: Job) -> dict[str, Any]:
    stage = create_stage(job.parameters["command"], job.parameters["options"])
    _check_replaceable(stage.side_output_paths, job)
    if job.parameters["virtual_source"]:
        return _run_batch(job, stage)
    (source,) = job.parameters["sources"]
    output = select_loadable_output(stage, source, Path(job.parameters["output"]))
    _check_replaceable([output], job)
    result = execute_stage(stage, source, output, overwrite=job.parameters["overwrite"], progress=job.report_progress)
    dimension_names = list(result.output_dimensions)
    return {
        "output": str(output),
        "point_count": result.report["points"],
        "summary": format_stage_report(result.report, dimension_names),
        "notes": result.report["notes"],
        "style": _select_style(result.report, result.scheme, dimension_names, output, stage.options),
    }


def _run_batch(job: Job, stage: Stage[Any]) -> dict[str, Any]:
    """Write the tiles into a directory that is named after the output. The host lists them in the `output` file."""
    output = Path(job.parameters["output"])
    directory = output.with_name(output.name.removesuffix(_COPC_SUFFIX)) if _is_copc(output) else output.with_suffix("")
    virtual_path = directory.with_name(f"{directory.name}.vpc")
    sources = job.parameters["sources"]
    overwrite = job.parameters["overwrite"]
    check_outputs_are_not_inputs([virtual_path], [job.parameters["virtual_source"]])
    _check_replaceable([virtual_path], job)
    batch = execute_batch(stage, sources, directory, overwrite=overwrite, progress=job.report_progress)
    if batch.failed:
        errors = "\n".join(tile["error"] for tile in batch.failed)
        raise PointpriorError(f"{len(batch.failed)} of {len(batch.tiles)} tiles failed; a rerun resumes:\n{errors}")

    reports = cast(list[dict[str, Any]], batch.tiles)
    copc_paths: list[Path] = []
    for report in reports:
        if not job.report_progress("indexing the tiles", len(copc_paths) / len(reports)):
            raise Cancelled
        copc_paths.append(_index_tile(Path(report["output"]), sources, overwrite))
    total_report = sum_stage_reports(reports)
    schema = CloudSchema.from_cloud(next(open_source(sources[0], stage.options).read_chunks(1)))
    dimension_names = list(stage.get_output_dimensions(schema))
    return {
        "output": str(virtual_path),
        "tiles": [str(path) for path in copc_paths],
        "point_count": total_report["points"],
        "summary": [
            f"Wrote {len(reports):,} tiles to {directory}.",
            *format_stage_report(total_report, dimension_names),
        ],
        "notes": [*batch.notes, *(note for report in reports for note in report["notes"])],
        "style": _select_style(total_report, stage.get_scheme(schema), dimension_names, copc_paths[0], stage.options),
    }


def _index_tile(path: Path, input_paths: list[str], overwrite: bool) -> Path:
    """Return a COPC copy of `path` beside it, because a virtual point cloud displays only such tiles."""
    copc_path = path.with_suffix(_COPC_SUFFIX)
    if not copc_path.exists() or copc_path.stat().st_mtime < path.stat().st_mtime:
        check_outputs_are_not_inputs([copc_path], input_paths)
        write_chunks(open_source(path, ReadOptions()).read_chunks(CHUNK_POINTS), copc_path, overwrite, MAX_CODE)
    return copc_path


def _select_style(
    report: Mapping[str, Any], scheme: ClassScheme, dimension_names: list[str], path: Path, options: ReadOptions
) -> dict[str, Any] | None:
    """Style labels by class, and anything else by a colour ramp over the first output dimension in the file `path`."""
    if "classes" in report:
        return _create_class_style(sorted(map(scheme.get_code, report["classes"])), scheme)
    sample = next(open_source(path, options).read_chunks(_STYLE_SAMPLE_POINTS))
    if not len(sample) or not dimension_names:
        return None
    dimension = dimension_names[0]
    return {"dimension": dimension, "range": np.percentile(sample[dimension], _RAMP_PERCENTILES).tolist()}


def _create_class_style(codes: list[int], scheme: ClassScheme) -> dict[str, Any]:
    return {"classes": [(code, scheme.get_name(code), scheme.get_colour(code)) for code in codes]}


def _run_spread(job: Job) -> dict[str, Any]:
    options = SpreadFileOptions.from_mapping(job.parameters["options"])
    (source,) = job.parameters["sources"]
    previous = Path(job.parameters["reference"])
    output = _find_unused_copc_path(Path(job.parameters["output"]))  # `locked` is an extra dimension.
    _check_replaceable([output], job)
    report = spread_file(Path(source), output, previous, options, job.parameters["overwrite"], job.report_progress)
    written_source = open_source(output, options)
    codes = {int(code) for chunk in written_source.read_chunks(CHUNK_POINTS) for code in np.unique(chunk.labels)}
    scheme = get_recorded_scheme(written_source.provenance) or ClassScheme()
    return {
        "output": str(output),
        "point_count": report["points"],
        "summary": [format_spread_counts(report["corrected"], report["relabelled"])],
        "notes": report["notes"],
        "style": _create_class_style(sorted(codes), scheme),
    }


def _run_evaluate(job: Job) -> dict[str, Any]:
    (source,) = job.parameters["sources"]
    truth = job.parameters["reference"]
    report_path = job.parameters["output"]
    if report_path:
        _check_replaceable([Path(report_path)], job)
    scores = pointprior.evaluate(
        source,
        truth,
        report=report_path,
        overwrite=job.parameters["overwrite"],
        progress=job.report_progress,
        **job.parameters["options"],
    )
    if not truth:
        return {"summary": []}
    return {"summary": [format_scores(scores)], "scores": scores.to_dict()}


def _run_terrain(job: Job) -> dict[str, Any]:
    options = TerrainOptions.from_mapping(job.parameters["options"])
    output = job.parameters["output"]
    _check_replaceable([Path(path) for path in (output, options.dsm, options.chm) if path], job)
    report = create_elevation_rasters(
        job.parameters["sources"], output, options, overwrite=job.parameters["overwrite"], progress=job.report_progress
    )
    return {"summary": format_terrain_report(report), "notes": report["notes"]}


def _list_truth_files(job: Job, options: HostFitOptions | TrainOptions) -> list[str]:
    for source in job.parameters["sources"]:
        check_truth_provenance(source, read_provenance(source, options), options)
    return job.parameters["sources"]


def _run_fit(job: Job) -> dict[str, Any]:
    options = HostFitOptions.from_mapping(job.parameters["options"])
    output = Path(job.parameters["output"])
    _check_replaceable([output], job)
    return fit_knowledge_file(_list_truth_files(job, options), output, options, job.parameters["overwrite"], job)


def _run_train(job: Job) -> dict[str, Any]:
    options = TrainOptions.from_mapping(job.parameters["options"])
    output = Path(job.parameters["output"])
    _check_replaceable(list_model_outputs(output), job)
    return train_model_file(_list_truth_files(job, options), output, options, job.parameters["overwrite"], job)


_HANDLERS: dict[str, Callable[[Job], dict[str, Any]]] = {
    "spread": _run_spread,
    "terrain": _run_terrain,
    "evaluate": _run_evaluate,
    "fit": _run_fit,
    "train": _run_train,
}
