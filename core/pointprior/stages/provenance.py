"""The record that an output carries about the run that made it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.schema import Knowledge
from pointprior.models.model_file import Model
from pointprior.runtime.errors import InputError
from pointprior.runtime.validation import parse_toml
from pointprior.stages.options import TileOptions

_UNRECORDED_OPTIONS = {"memory", "device", "review", "report", "scores"}
"""`scores` may be an array, and the others do not affect the output cloud."""


class ModelProvenance(TypedDict):
    name: str
    checksum: str
    simulated: bool


class Provenance(TypedDict):
    """JSON-serialisable. Its keys are part of the output file format."""

    pointprior: str
    """The version."""
    command: str
    options: dict[str, Any]
    """Those that differ from their defaults."""
    scheme: NotRequired[dict[str, Any]]
    codes: NotRequired[list[int]]
    survey_codes: NotRequired[list[int]]
    """The codes that an audit could assign."""
    knowledge: NotRequired[str]
    """The text of a knowledge file."""
    model: NotRequired[ModelProvenance]
    delivery_profile: NotRequired[dict[str, Any]]
    """The content of the profile file."""
    las_layout: NotRequired[dict[str, Any]]
    """The LAS writer reads it: see `LayoutRequest`."""
    map_layers: NotRequired[dict[str, str]]
    """A fingerprint of each layer's files, so that a batch does not resume after one has changed."""


def create_provenance(stage_name: str, options: TileOptions, scheme: ClassScheme) -> Provenance:
    """Return the part of the record that every stage writes."""
    # The record has the content of these objects under its own keys.
    object_options = {name for name, value in options if isinstance(value, Knowledge | Model | ClassScheme)}
    recorded_options = options.model_dump(exclude=_UNRECORDED_OPTIONS | object_options, exclude_defaults=True)
    provenance = Provenance(pointprior=pointprior.__version__, command=stage_name, options=recorded_options)
    if scheme.classes:
        provenance["scheme"] = scheme.model_dump(mode="json", exclude_defaults=True)
    return provenance


def get_recorded_scheme(provenance: Mapping[str, Any]) -> ClassScheme | None:
    """Return the class scheme of the run that wrote `provenance`; None if the record has none or is malformed."""
    with suppress(InputError):
        scheme_table = provenance.get("scheme")
        if scheme_table is None and isinstance(provenance.get("knowledge"), str):
            scheme_table = parse_toml(provenance["knowledge"], "the provenance record").get("scheme")
        if isinstance(scheme_table, Mapping) and scheme_table.get("classes"):
            return ClassScheme.from_mapping(scheme_table)
    return None


def list_recorded_extras(provenance: Mapping[str, Any]) -> list[str]:
    """Return the `extras` dimensions that the run that wrote `provenance` added."""
    options = provenance.get("options")
    extras = options.get("extras") if isinstance(options, Mapping) else None
    return [str(name) for name in extras] if isinstance(extras, list | tuple) else []
