"""Converts between PDAL's arrays and a cloud.

PDAL can neither add nor remove a dimension while Python runs. A dimension that any stage declares is present from the
start, filled with zeros, and a stale one can only be set to zero.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pointprior.data.cloud import Cloud, normalize_dimension_name
from pointprior.hosts.pdal_pipeline import MAX_LEGACY_CODE, format_declaration
from pointprior.refinement.class_scores import list_score_dimensions
from pointprior.runtime.errors import InputError
from pointprior.stages.base import CloudSchema, Stage

type Arrays = dict[str, np.ndarray]

CLEARED_DIMENSIONS_KEY = "cleared_dimensions"
"""The entry of the provenance record that lists the dimensions which a stage left at zero."""

_LEGACY_OVERLAP_CODE = 12
_STANDARD_OUTPUT_NAMES = ("Classification", "Withheld", "Overlap")


def find_legacy_overlap(inputs: Arrays) -> np.ndarray:
    """Return the mask of class 12 in point formats 0 to 5, which PDAL presents as class 0 with the Overlap flag."""
    return (inputs["Overlap"] != 0) & (inputs["Classification"] == 0)


def decode_legacy_overlap(inputs: Arrays, overlap_mask: np.ndarray) -> Arrays:
    """Return `inputs` with the class codes that the file has."""
    labels = inputs["Classification"].copy()
    labels[overlap_mask] = _LEGACY_OVERLAP_CODE
    return inputs | {"Classification": labels}


def encode_legacy_overlap(outputs: Arrays, inputs: Arrays, overlap_mask: np.ndarray) -> None:
    """Restore PDAL's form of class 12 in `outputs`. A point that has another class loses the Overlap flag."""
    labels = outputs["Classification"].copy()
    is_still_overlap = labels == _LEGACY_OVERLAP_CODE
    labels[overlap_mask & is_still_overlap] = 0
    flags = inputs["Overlap"].copy()
    flags[overlap_mask & ~is_still_overlap] = 0
    outputs["Classification"] = labels
    outputs["Overlap"] = flags


def find_placeholder_dimensions(stage: Stage[Any], schema: CloudSchema) -> list[str]:
    """Return the all-zero dimensions that were only declared or were cleared, and so are no input."""
    cloud = schema.cloud
    # `refine` reads a dimension named confidence without being asked to, and a later stage may have declared it.
    candidates = ["confidence", *stage.get_output_dimensions(schema)]
    cleared_names = schema.provenance.get(CLEARED_DIMENSIONS_KEY)
    if isinstance(cleared_names, list):
        candidates += map(str, cleared_names)
    # A classifier may give one class a probability of zero everywhere, but not all classes.
    score_names = list_score_dimensions(cloud, stage.get_scheme(schema))
    if not any(cloud[name].any() for name in score_names):
        candidates += score_names

    names = dict.fromkeys(cloud.require_dimension(name) for name in candidates if name in cloud)
    return [name for name in names if name not in _STANDARD_OUTPUT_NAMES and not cloud[name].any()]


def resolve_output_names(stage_name: str, dimensions: Mapping[str, np.dtype], inputs: Arrays) -> dict[str, str]:
    """Return PDAL's spelling of each of `dimensions`. PDAL would silently drop an output under any other name.

    Raises:
        InputError: The pipeline does not declare a dimension, or declares an integer type for fractions.
    """
    pdal_names_by_key = {normalize_dimension_name(name): name for name in inputs}
    missing_declarations = [
        format_declaration(name, dtype)
        for name, dtype in dimensions.items()
        if normalize_dimension_name(name) not in pdal_names_by_key
    ]
    if missing_declarations:
        raise InputError(
            f"the stage does not declare all its dimensions; add {','.join(missing_declarations)} to add_dimension, "
            f"or write the pipeline with pointprior pipeline {stage_name}"
        )

    pdal_names = {name: pdal_names_by_key[normalize_dimension_name(name)] for name in dimensions}
    for name, dtype in dimensions.items():
        declared_dtype = inputs[pdal_names[name]].dtype
        if dtype.kind == "f" and declared_dtype.kind != "f":
            raise InputError(
                f"the dimension {name} has the integer type {declared_dtype}; "
                f"declare it as {format_declaration(name, dtype)} in add_dimension"
            )
    return pdal_names


def check_legacy_overlap(outputs: Arrays) -> None:
    """A writer that forwards point formats 0 to 5 cannot write both a class and the Overlap flag."""
    if "Overlap" in outputs and outputs["Overlap"].any():
        raise InputError(
            "the overlap flag of `profile` does not fit the input's point format; "
            "write the pipeline with pointprior pipeline COMMAND profile=NAME"
        )


def check_legacy_codes(cloud: Cloud) -> None:
    """A writer that forwards point formats 0 to 5 turns larger class codes into 1, and still exits with 0."""
    max_code = cloud.labels.max(initial=0)
    if max_code > MAX_LEGACY_CODE:
        raise InputError(
            f"class {max_code} does not fit the input's point format; "
            'give the writer minor_version 4 and dataformat_id 8, then add "high_codes": true to pdalargs'
        )
