"""Parsing, formatting and validation of feature names. Importing this module loads neither numba nor torch."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from pointprior.point_features.registry import FEATURES, find_computation
from pointprior.runtime.errors import InputError, format_unknown_name

if TYPE_CHECKING:
    from pointprior.data.cloud import Cloud

DEFAULT_RADIUS = 1.0
MAX_RADIUS = 50.0
HEIGHT_FEATURE = "height"
"""The height above the predicted ground. It depends on a prediction, so refinement supplies it."""

_NAME_WITH_RADIUS = re.compile(r"(?P<feature>\w+)_(?P<length>[0-9]{1,6})(?P<unit>m|cm|mm)")
_UNITS_PER_METRE = {"m": 1, "cm": 100, "mm": 1000}


class ParsedFeature(NamedTuple):
    feature: str
    radius: float
    """In metres; `DEFAULT_RADIUS` if the name has no radius suffix."""


def list_feature_names() -> list[str]:
    """Return the names of all registered features, without radius suffixes."""
    return [name for computation in FEATURES.values() for name in computation.feature_names]


def list_radius_feature_names() -> list[str]:
    """Return the names of the registered features that accept a radius suffix."""
    return [name for computation in FEATURES.values() if computation.takes_radius for name in computation.feature_names]


def format_feature_name(feature: str, radius: float) -> str:
    """Return a name such as `planarity_150cm`. The length is an integer because PDAL refuses a `.` in a name."""
    millimetres = round(radius * 1000)
    if millimetres % 10:
        return f"{feature}_{millimetres}mm"
    return f"{feature}_{millimetres // 10}cm"


def parse_feature_name(name: str) -> ParsedFeature | None:
    """Parse a name such as `planarity`, `planarity_2m` or `planarity_50cm`; return `None` if it is not a feature.

    Raises:
        InputError: If the radius is zero or exceeds `MAX_RADIUS`.
    """
    if find_computation(name) is not None:
        return ParsedFeature(name, DEFAULT_RADIUS)
    match = _NAME_WITH_RADIUS.fullmatch(name)
    if match is None or match["feature"] not in list_radius_feature_names():
        return None
    radius = int(match["length"]) / _UNITS_PER_METRE[match["unit"]]
    if not 0 < radius <= MAX_RADIUS:
        raise InputError(
            f"the radius of feature '{name}' is out of range: {radius:g} m; use a radius from 1 mm to {MAX_RADIUS:g} m"
        )
    return ParsedFeature(match["feature"], radius)


def is_feature_available(name: str, cloud: Cloud | None = None, extra_names: Collection[str] = ()) -> bool:
    """Return whether `name` is `z`, one of `extra_names`, a registered feature or a dimension of `cloud`."""
    if name == "z" or name in extra_names or parse_feature_name(name) is not None:
        return True
    return cloud is not None and name in cloud


def check_feature_names(names: Iterable[str], cloud: Cloud | None = None, extra_names: Collection[str] = ()) -> None:
    """Raise `InputError`, suggesting the closest valid name, unless `is_feature_available` holds for all `names`."""
    for name in names:
        if is_feature_available(name, cloud, extra_names):
            continue
        valid_names = [*list_feature_names(), *extra_names]
        if cloud is None:
            raise InputError(format_unknown_name("feature", name, valid_names))
        message = format_unknown_name("feature or dimension", name, [*valid_names, *cloud.dimensions])
        raise InputError(f"{cloud.name}: {message}")


def requires_terrain(names: Iterable[str]) -> bool:
    """Return whether computing any of `names` requires the terrain."""
    for name in names:
        parsed = parse_feature_name(name)
        computation = None if parsed is None else find_computation(parsed.feature)
        if name == HEIGHT_FEATURE or (computation is not None and computation.uses_terrain):
            return True
    return False
