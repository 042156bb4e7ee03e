"""The function that PDAL calls. It converts data and options, and leaves the work to `execute_stage`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.delivery.report import format_profile_report
from pointprior.execution.executor import execute_stage
from pointprior.execution.result import Result
from pointprior.io.crs import Crs, infer_units, parse_units
from pointprior.io.source import create_georeferenced_cloud
from pointprior.runtime.errors import InputError, PointpriorError
from pointprior.runtime.text import escape_control_characters
from pointprior.stages.base import CloudSchema, Stage
from pointprior.stages.registry import create_stage
from pointprior_pdal import dimensions
from pointprior_pdal.dimensions import Arrays
from pointprior_pdal.metadata import PipelineMetadata

_COORDINATE_NAMES = ("X", "Y", "Z")
_CLOUD_NAME = "the PDAL input"


def bind(stage_name: str, stage_globals: dict[str, Any]) -> Callable[[Arrays, Arrays], bool]:
    """Return the function of a `filters.python` stage.

    Args:
        stage_name: A key of `STAGES`, such as "refine".
        stage_globals: The `globals()` of the stage's module. PDAL puts the options, the SRS and the metadata there.
    """

    def run_stage(inputs: Arrays, outputs: Arrays) -> bool:
        try:
            outputs.update(_process_view(stage_name, stage_globals, inputs))
        except PointpriorError as error:
            _print_message(stage_name, str(error))  # PDAL prints an exception as one escaped line
            raise RuntimeError(str(error)) from None
        return True

    return run_stage


def _process_view(stage_name: str, stage_globals: dict[str, Any], inputs: Arrays) -> Arrays:
    options = _read_options(stage_globals)
    writer_takes_high_codes = options.pop("high_codes", False) is True
    stage = create_stage(stage_name, options)
    metadata = PipelineMetadata.from_stage_globals(stage_globals)

    overlap_mask = None
    if metadata.has_legacy_point_format:
        overlap_mask = dimensions.find_legacy_overlap(inputs)
        inputs = dimensions.decode_legacy_overlap(inputs, overlap_mask)
    cloud = _create_cloud(stage, inputs, metadata)
    schema = CloudSchema.from_cloud(cloud)
    # Fail before the work if a declaration is missing.
    dimensions.resolve_output_names(stage_name, stage.get_output_dimensions(schema), inputs)
    placeholder_names = dimensions.find_placeholder_dimensions(stage, schema)

    result = execute_stage(stage, cloud.without_dimensions(placeholder_names))
    outputs = _convert_outputs(stage_name, result, inputs)
    if overlap_mask is not None and "Classification" in outputs:
        if not writer_takes_high_codes:
            dimensions.check_legacy_codes(result.cloud)
            dimensions.check_legacy_overlap(outputs)
        if "Overlap" not in outputs:
            dimensions.encode_legacy_overlap(outputs, inputs, overlap_mask)

    stale_names = map(cloud.require_dimension, result.dropped_dimensions)
    cleared_names = [name for name in (*stale_names, *placeholder_names) if name not in outputs]
    outputs |= {name: np.zeros_like(inputs[name]) for name in cleared_names}

    for note in result.report["notes"]:
        _print_message(stage_name, f"note: {note}")
    if "profile" in result.report:
        _print_message(stage_name, "\n".join(format_profile_report(result.report["profile"])))
    provenance = {**result.provenance, dimensions.CLEARED_DIMENSIONS_KEY: cleared_names}
    stage_globals["out_metadata"] = metadata.create_output_node(result.report, provenance)
    return outputs


def _read_options(stage_globals: dict[str, Any]) -> dict[str, Any]:
    options = stage_globals.get("pdalargs") or {}
    if not isinstance(options, dict):
        raise InputError(f'`pdalargs` must be a JSON object such as {{"name": value}}, got {options!r}')
    return dict(options)


def _create_cloud(stage: Stage[Any], inputs: Arrays, metadata: PipelineMetadata) -> Cloud:
    xyz = np.column_stack([inputs[name] for name in _COORDINATE_NAMES])
    if stage.options.units:
        units = parse_units(stage.options.units)
    else:
        units = infer_units(xyz, metadata.get_units(), _CLOUD_NAME)
    attributes = {name: values for name, values in inputs.items() if name not in _COORDINATE_NAMES}
    crs = Crs(metadata.srs.get("wkt") or "", units)
    return create_georeferenced_cloud(xyz, attributes, _CLOUD_NAME, crs, metadata.get_provenance())


def _convert_outputs(stage_name: str, result: Result, inputs: Arrays) -> Arrays:
    """PDAL ignores an array's strides, and requires exactly the type that it holds."""
    pdal_names = dimensions.resolve_output_names(stage_name, result.output_dimensions, inputs)
    return {
        pdal_name: np.ascontiguousarray(result.cloud[name], dtype=inputs[pdal_name].dtype)
        for name, pdal_name in pdal_names.items()
    }


def _print_message(stage_name: str, message: str) -> None:
    sys.stderr.write(f"pointprior {stage_name}: {escape_control_characters(message)}\n")
