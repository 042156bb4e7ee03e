"""Validates TOML files and keyword options with pydantic. Errors name the parameter and its value."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from pointprior.runtime.errors import InputError, format_unknown_name

MAX_TOML_BYTES = 1 << 20
_MAX_DISPLAYED_VALUE_LENGTH = 60

# The requirement that each pydantic error type stands for. The fields come from the error's context.
_REQUIREMENTS = {
    "greater_than": "must be > {gt}",
    "greater_than_equal": "must be >= {ge}",
    "less_than": "must be < {lt}",
    "less_than_equal": "must be <= {le}",
    "too_short": "must have at least {min_length} item(s)",
    "too_long": "must have at most {max_length} item(s)",
    "int_parsing": "must be an integer",
    "float_parsing": "must be a number",
    "bool_parsing": "must be true or false",
    "tuple_type": "must be a list",
    "model_type": "must be a table",
}
# pydantic puts the name of the failed union member into an error's location.
_UNION_MEMBER_NAMES = {"bool", "int", "float", "str", "constrained-int", "constrained-float", "constrained-str"}


class StrictModel(BaseModel):
    """An immutable pydantic model that rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(format_unknown_name("option", str(key), cls.model_fields))
        return values

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any], source: object = None) -> Self:
        """Validate `values`. Raise `InputError` for the first invalid one, prefixed with `source` if it is given."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            message = _format_validation_error(error.errors()[0])
            raise InputError(f"{source}: {message}" if source else message) from None


def _format_validation_error(details: ErrorDetails) -> str:
    parameter = _format_location(details["loc"])
    if details["type"] == "value_error":
        cause = details["msg"].removeprefix("Value error, ")
        return f"`{parameter}`: {cause}" if parameter else cause
    subject = f"`{parameter}`" if parameter else "the input"
    if details["type"] == "missing":
        return f"{subject} is required, but is missing."
    return f"{subject} {_format_requirement(details)}, got {format_value(details['input'])}."


def _format_location(location: tuple[int | str, ...]) -> str:
    """Return a dotted parameter path. List items are numbered from 1."""
    parts = []
    for part in location:
        if isinstance(part, int):
            parts.append(str(part + 1))
        elif part not in _UNION_MEMBER_NAMES and "[" not in part:
            parts.append(part)
    return ".".join(parts)


def _format_requirement(details: ErrorDetails) -> str:
    if details["type"] in _REQUIREMENTS:
        return _REQUIREMENTS[details["type"]].format_map(details.get("ctx", {}))
    _, separator, requirement = details["msg"].partition(" should ")
    return f"must {requirement}" if separator else f"is invalid ({details['msg']})"


def format_value(value: object) -> str:
    """Return a user's `value` for an error message: on one line, truncated, and quoted if it is a string."""
    text = repr(value) if isinstance(value, str) else " ".join(str(value).split())
    if len(text) > _MAX_DISPLAYED_VALUE_LENGTH:
        return text[:_MAX_DISPLAYED_VALUE_LENGTH] + "..."
    return text


def read_settings_text(path: Path) -> str:
    """Read a UTF-8 settings file of at most `MAX_TOML_BYTES`."""
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the 1 MiB limit for a settings file; check the path")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """Parse `text` as TOML. Errors are prefixed with `source`."""
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{source}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: TOML values are nested too deeply; check the path") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read and parse a TOML settings file."""
    return parse_toml(read_settings_text(path), path)
