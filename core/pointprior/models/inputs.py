"""The per-point inputs of a network, from a cloud's dimensions and features. This module does not load torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pointprior.point_features.names import check_feature_names, is_feature_available, parse_feature_name
from pointprior.point_features.registry import COVARIANCE_FEATURES, TERRAIN_CONTEXT_FEATURES
from pointprior.point_features.statistics import COLOUR_DIMENSIONS
from pointprior.runtime.errors import InputError

if TYPE_CHECKING:
    from pointprior.data.cloud import Cloud
    from pointprior.point_features.feature_cloud import FeatureCloud

_SENSOR_INPUT_SOURCES: dict[str, tuple[str, ...]] = {
    "intensity": ("intensity",),
    "returns": ("return_number", "number_of_returns"),
    "colour": COLOUR_DIMENSIONS,
}
TERRAIN_CONTEXT_INPUT = "terrain_context"
# The named inputs. Any other input reads the one feature or dimension of its own name.
_INPUT_SOURCES = {**_SENSOR_INPUT_SOURCES, TERRAIN_CONTEXT_INPUT: ("terrain_confidence", *TERRAIN_CONTEXT_FEATURES)}

SENSOR_INPUT_WIDTHS = {name: len(sources) for name, sources in _SENSOR_INPUT_SOURCES.items()}
"""The channel count of each input that is normalised from sensor dimensions."""

NETWORK_HEIGHT_FEATURE = "relative_elevation"
"""The feature that rules inside a network read as `height`, since no ground has been predicted at that point."""

type InputArrays = dict[str, np.ndarray]
"""A (points, channels) float32 array for each input name. It is NaN if the cloud lacks the input."""

_MIN_RELATIVE_INTENSITY = 0.02
_MAX_RELATIVE_INTENSITY = 8


def is_covariance_feature(name: str) -> bool:
    """Return whether input `name` is computed per batch on the voxel sample, where it depends less on density."""
    parsed = parse_feature_name(name)
    return parsed is not None and parsed.feature in COVARIANCE_FEATURES


def get_input_sources(name: str) -> tuple[str, ...]:
    """Return the features or dimensions that input `name` reads. The input has one channel for each."""
    return _INPUT_SOURCES.get(name, (name,))


def get_input_width(name: str) -> int:
    return len(get_input_sources(name))


def check_input_names(input_names: Sequence[str], cloud: Cloud) -> None:
    """Raise `InputError` for a name that is not a named input, a feature or a dimension of `cloud`."""
    check_feature_names(input_names, cloud, extra_names=_INPUT_SOURCES)


def find_missing_inputs(cloud: FeatureCloud, input_names: Sequence[str]) -> list[str]:
    """Return the members of `input_names` that cannot be computed for `cloud`."""
    statistics = cloud.statistics
    sensor_availability = {
        "intensity": bool(statistics.median_intensity),
        "returns": statistics.has_returns,
        "colour": bool(statistics.colour_range),
    }
    missing_inputs = []
    for name in input_names:
        if name in sensor_availability:
            is_available = sensor_availability[name]
        else:
            is_available = all(is_feature_available(source, cloud.cloud) for source in get_input_sources(name))
        if not is_available:
            missing_inputs.append(name)
    return missing_inputs


def check_required_inputs(cloud: FeatureCloud, input_names: Sequence[str], optional_inputs: Sequence[str]) -> None:
    """Raise `InputError` if `cloud` has points and lacks an input that is not in `optional_inputs`."""
    if not len(cloud):
        return
    missing_inputs = [name for name in find_missing_inputs(cloud, input_names) if name not in optional_inputs]
    if missing_inputs:
        raise InputError(
            f"{cloud.cloud.name}: the model needs {' and '.join(missing_inputs)}, which this cloud lacks; "
            "use a model that was trained without it"
        )


def compute_point_inputs(cloud: FeatureCloud, input_names: Sequence[str]) -> InputArrays:
    """Return the inputs in tree order, except for the covariance features, which `build_batch` computes."""
    missing_inputs = find_missing_inputs(cloud, input_names)
    point_input_names = [name for name in input_names if not is_covariance_feature(name)]
    # One request for all sources, so that features of one computation share it.
    cloud.get_features(
        source for name in point_input_names if name not in missing_inputs for source in get_input_sources(name)
    )
    inputs = {}
    for name in point_input_names:
        if name in missing_inputs:
            inputs[name] = np.full((len(cloud), get_input_width(name)), np.nan, np.float32)
        else:
            inputs[name] = np.column_stack(_compute_channels(cloud, name)).astype(np.float32)
    return inputs


def _compute_channels(cloud: FeatureCloud, name: str) -> list[np.ndarray]:
    sources = cloud.get_features(get_input_sources(name))
    match name:
        case "intensity":
            # Intensity scales differ by a factor of 40 between scanners.
            relative_intensities = sources[0] / cloud.statistics.median_intensity
            return [np.log(np.clip(relative_intensities, _MIN_RELATIVE_INTENSITY, _MAX_RELATIVE_INTENSITY))]
        case "returns":
            return_numbers, return_counts = sources
            return [return_numbers > 1, return_numbers < return_counts]
        case "colour":
            return [channel / cloud.statistics.colour_range for channel in sources]
        case _:
            return sources
