"""Builds PDAL pipelines. PDAL fixes its dimensions before Python runs, so a pipeline declares its stage's outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pointprior.delivery.profile import LasRequirements, load_profile
from pointprior.io.provenance import PROVENANCE_RECORD_ID, PROVENANCE_USER_ID
from pointprior.knowledge.map_layers import STANDARD_LAYERS, MapLayer
from pointprior.stages.base import CloudSchema, Stage
from pointprior.stages.options import DeliveryOptions
from pointprior.stages.registry import create_stage

MAX_LEGACY_CODE = 31
"""The largest class code of LAS point formats 0 to 5."""

_FIRST_EXTENDED_FORMAT = 6
_FULL_POINT_FORMAT = 8
"""It has colour and near infrared. PDAL writes no waveforms."""

PROVENANCE_METADATA_KEY = "software_id"
"""The metadata node that `writers.las` copies into the provenance record.

PDAL does not call the stage for an empty input, and the writer fails if it finds no such node. It searches the filters
before the readers, and `readers.las` has a node of this name, so an empty input passes.
"""


def build_pipeline(stage_name: str, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a reader, the `filters.python` stage and a writer, as the JSON array that `pdal pipeline` runs.

    Raises:
        InputError: There is no such stage, or `options` are invalid or do not determine its output dimensions.
    """
    stage = create_stage(stage_name, options)
    schema = CloudSchema.create_empty()
    output_dimensions = stage.get_output_dimensions(schema)
    arguments = _serialize_options(stage)
    writer = _build_writer()
    las_requirements = _load_las_requirements(stage)
    if las_requirements.version == "1.4":
        writer["minor_version"] = "4"
    point_format = _select_point_format(las_requirements, max(stage.get_output_codes(schema), default=0))
    if point_format is not None:
        writer |= {"minor_version": "4", "dataformat_id": str(point_format)}
        arguments["high_codes"] = True

    reader = {"type": "readers.las", "filename": "input.laz", "use_eb_vlr": True}
    python_filter = {
        "type": "filters.python",
        "tag": stage_name,
        "module": f"{stage_name}_stage",
        "function": "run",
        "source": f"from pointprior_pdal import bind; run = bind('{stage_name}', globals())",
        "add_dimension": [format_declaration(name, dtype) for name, dtype in output_dimensions.items()],
        "pdalargs": arguments,
    }
    return [reader, python_filter, writer]


def format_declaration(name: str, dtype: np.dtype) -> str:
    """Return an entry of `add_dimension`, such as `confidence=float`."""
    pdal_name = name.capitalize() if name in ("classification", "withheld", "overlap") else name
    pdal_type = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    return f"{pdal_name}={pdal_type}"


def _load_las_requirements(stage: Stage[Any]) -> LasRequirements:
    if isinstance(stage.options, DeliveryOptions) and stage.options.profile:
        return load_profile(stage.options.profile).las or LasRequirements()
    return LasRequirements()


def _select_point_format(requirements: LasRequirements, max_code: int) -> int | None:
    """Return the writer's point format; None if it can forward the input's.

    The input is not known yet, so only the format with every dimension is sure to lose none. The writer would drop
    colours silently, so it gets that format even if the profile does not list it.
    """
    needs_extended_format = min(requirements.point_formats, default=0) >= _FIRST_EXTENDED_FORMAT
    return _FULL_POINT_FORMAT if needs_extended_format or max_code > MAX_LEGACY_CODE else None


def _serialize_options(stage: Stage[Any]) -> dict[str, Any]:
    """Input files get absolute paths, because PDAL resolves paths from its working directory."""
    input_paths = {path.resolve() for path in stage.input_paths}
    arguments: dict[str, Any] = stage.options.model_dump(mode="json", exclude_unset=True)
    for name, value in arguments.items():
        if name in STANDARD_LAYERS:
            arguments[name] = MapLayer(path=value).with_base_directory(Path()).path
        elif isinstance(value, str) and Path(value).resolve() in input_paths:
            arguments[name] = str(Path(value).resolve())
    return arguments


def _build_writer() -> dict[str, Any]:
    provenance_record = {
        "user_id": PROVENANCE_USER_ID,
        "record_id": PROVENANCE_RECORD_ID,
        "description": "model and settings",
        "metadata": PROVENANCE_METADATA_KEY,
    }
    return {
        "type": "writers.las",
        "filename": "output.laz",
        "forward": "all",
        "extra_dims": "all",
        "vlrs": [provenance_record],
    }
