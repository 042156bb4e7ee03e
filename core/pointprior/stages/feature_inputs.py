"""Derives a stage's input dimensions and tile requirements from the features that it reads."""

from collections.abc import Iterable, Sequence

from pointprior.data.cloud import Cloud
from pointprior.knowledge.map_layers import parse_layer_feature
from pointprior.models.inputs import check_input_names, get_input_sources
from pointprior.point_features.names import HEIGHT_FEATURE, parse_feature_name

_STATE_DIMENSIONS = ("classification", "withheld", "locked")


def resolve_input_dimensions(cloud: Cloud, features: Sequence[str]) -> list[str]:
    """Return the dimensions of `cloud` that `features` need, and those that hold labels and locks.

    Raises:
        InputError: One of `features` is neither a feature nor a dimension of `cloud`.
    """
    features = [name for name in features if not parse_layer_feature(name)]
    check_input_names([name for name in features if name != HEIGHT_FEATURE], cloud)
    names = [*_STATE_DIMENSIONS, *(name for name in list_sources(features) if not parse_feature_name(name))]
    resolved_names = map(cloud.resolve_dimension_name, names)
    return list(dict.fromkeys(name for name in resolved_names if name))


def list_sources(input_names: Iterable[str]) -> list[str]:
    """Return the features and dimensions behind `input_names`, which may include a network's named inputs."""
    return [source for name in input_names for source in get_input_sources(name)]


def get_max_radius(features: Iterable[str]) -> float:
    """Return the largest search radius of `features`, in metres."""
    parsed_names = map(parse_feature_name, features)
    return max((parsed.radius for parsed in parsed_names if parsed), default=0.0)
