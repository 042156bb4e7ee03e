"""Option types that several commands share, and the description of an options model for user interfaces.

Each option is declared once, as a field of a `StrictModel`. The command line, the PDAL stage, the plugins' dialogs and
the reference manual are generated from `describe_options`.
"""

import inspect
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from pointprior.runtime.resources import ResourceKind
from pointprior.runtime.validation import StrictModel, format_value

OptionKind = Literal["flag", "integer", "number", "list", "pairs", "size", "text"]
LayerKind = Literal["vector", "raster"]

RESOURCE_KIND_BY_OPTION: dict[str, ResourceKind] = {
    "model": "model",
    "start_from": "model",
    "knowledge": "knowledge",
    "scheme": "class scheme",
    "profile": "profile",
}
"""The options that accept the name of an installed resource."""

_KIND_BY_JSON_TYPE: dict[str, OptionKind] = {
    "boolean": "flag",
    "integer": "integer",
    "number": "number",
    "array": "list",
    "object": "pairs",
}
_BYTES_UNIT = "bytes"


def create_option_metadata(
    *, unit: str = "", advanced: bool = False, layer_kind: LayerKind | None = None
) -> dict[str, Any]:
    """Return the `json_schema_extra` of an option's `Field`. Dialogs collapse the `advanced` options."""
    metadata: dict[str, Any] = {"advanced": advanced}
    if unit:
        metadata["unit"] = unit
    if layer_kind:
        metadata["layer_kind"] = layer_kind
    return metadata


def _parse_list(value: Any) -> Any:
    """Convert a comma-separated string, a numpy array or a single number to a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    if hasattr(value, "tolist"):
        value = value.tolist()
    return [value] if isinstance(value, int | float) else value


def _parse_pairs(value: Any) -> Any:
    """Convert a string such as "3=5, 4=5" to a dict."""
    if not isinstance(value, str):
        return value
    pairs = [re.split(r"\s*[=:]\s*", item) for item in _parse_list(value)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"expected a list of pairs such as 3=5,4=5, got {format_value(value)}")
    return dict(pairs)


def _parse_memory_size(value: Any) -> Any:
    """Convert a string such as "2GB" (2·10⁹ bytes) or "2GiB" (2³¹ bytes) to a byte count."""
    if not isinstance(value, str):
        return value
    error = ValueError(f"expected an amount of memory such as 800MB, 2GB or 2GiB, got {format_value(value)}")
    # ByteSize ignores trailing text, and would read "1,5GB" as one byte.
    if not ByteSize.byte_string_re.fullmatch(value.strip()):
        raise error
    try:
        return int(TypeAdapter(ByteSize).validate_python(value))
    except ValidationError:
        raise error from None


def _convert_path_to_string(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _check_file_or_array(value: Any) -> Any:
    if not (value is None or isinstance(value, str | Path) or hasattr(value, "ndim")):
        raise ValueError(f"expected the path of a .npy file or a numpy array, got a {type(value).__name__}")
    return _convert_path_to_string(value)


CommaSeparated = BeforeValidator(_parse_list)
"""Annotates a tuple option so that it also accepts "2,6", a numpy array or a single number."""

FileName = Annotated[str, BeforeValidator(_convert_path_to_string)]
FileOrArray = Annotated[Any, AfterValidator(_check_file_or_array)]
ClassList = Annotated[tuple[int | str, ...], CommaSeparated]
ClassMap = Annotated[dict[int | str, int | str], BeforeValidator(_parse_pairs)]
MemorySize = Annotated[int, Field(gt=0, json_schema_extra={"unit": _BYTES_UNIT}), BeforeValidator(_parse_memory_size)]


class OptionDescription(NamedTuple):
    """What a user interface needs to present one option. All fields are JSON-serialisable."""

    name: str
    kind: OptionKind
    default: str
    """The default as command-line text; empty if there is none."""
    range: str
    """The choices or the numeric limits as text; empty if the option has neither."""
    help: str
    choices: tuple[str, ...]
    title: str
    """The label in a dialog."""
    unit: str
    advanced: bool
    minimum: float | None
    """The lower limit, which may be exclusive. For a list it applies to each item, as does `maximum`."""
    maximum: float | None
    resource_kind: ResourceKind | None
    layer_kind: LayerKind | None
    """Set if the value is the source of a map layer, for which a GIS can offer the layers of its project."""


class _OptionSchemaGenerator(GenerateJsonSchema):
    """Omits generated titles, and allows options that also accept Python objects."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def describe_options(model: type[StrictModel]) -> list[OptionDescription]:
    """Describe the fields of `model`: those that it declares first, then those that it inherits."""
    model_schema = model.model_json_schema(schema_generator=_OptionSchemaGenerator)
    definitions = model_schema.get("$defs", {})
    properties = model_schema["properties"]
    bases = [base for base in model.__mro__ if issubclass(base, StrictModel)]
    names = dict.fromkeys(name for base in bases for name in inspect.get_annotations(base))
    return [_describe_option(name, properties[name], definitions) for name in names if name in properties]


def _flatten_schema(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Merge `schema` with the definition that it refers to, or with the first member of its union."""
    if "$ref" in schema:
        inner_schema = definitions[schema["$ref"].rpartition("/")[2]]
    elif "anyOf" in schema:
        inner_schema = schema["anyOf"][0]
    else:
        return schema
    return _flatten_schema(inner_schema, definitions) | schema


def _describe_option(name: str, property_schema: dict[str, Any], definitions: dict[str, Any]) -> OptionDescription:
    schema = _flatten_schema(property_schema, definitions)
    value_schema = _flatten_schema(schema.get("items", schema), definitions)
    choices = tuple(str(choice) for choice in value_schema.get("enum", ()))
    minimum = value_schema.get("minimum", value_schema.get("exclusiveMinimum"))
    maximum = value_schema.get("maximum", value_schema.get("exclusiveMaximum"))
    unit = schema.get("unit", value_schema.get("unit", ""))
    return OptionDescription(
        name=name,
        kind="size" if unit == _BYTES_UNIT else _KIND_BY_JSON_TYPE.get(schema.get("type", ""), "text"),
        default=_format_default(schema.get("default")),
        range=_format_range(choices, minimum, maximum),
        help=schema.get("description", ""),
        choices=choices,
        title=schema.get("title", name.replace("_", " ").capitalize()),
        unit=unit,
        advanced=schema.get("advanced", False),
        minimum=minimum,
        maximum=maximum,
        resource_kind=RESOURCE_KIND_BY_OPTION.get(name),
        layer_kind=schema.get("layer_kind"),
    )


def _format_default(default: Any) -> str:
    if default is None:
        return ""
    if isinstance(default, bool):
        return str(default).lower()
    if isinstance(default, list):
        return ",".join(str(item) for item in default)
    return str(default)


def _format_range(choices: tuple[str, ...], minimum: float | None, maximum: float | None) -> str:
    if choices:
        return ", ".join(choices)
    if minimum is None or maximum is None:
        return ""
    return f"{minimum:,} to {maximum:,}"
