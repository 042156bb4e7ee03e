"""The cache of a cloud's feature values. Only `FeatureStore` writes to it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from pointprior.point_features.names import ParsedFeature, check_feature_names, parse_feature_name
from pointprior.point_features.registry import FEATURES
from pointprior.runtime.errors import InputError

if TYPE_CHECKING:
    from pointprior.point_features.feature_cloud import FeatureCloud

type _Key = ParsedFeature | str
"""A registered feature, so that `planarity` and `planarity_1m` share an entry, or any other name."""


class FeatureStore:
    """Arrays in tree order: those computed on demand, and those supplied to `derive`, which take precedence."""

    def __init__(self) -> None:
        self._computed: dict[_Key, np.ndarray] = {}
        self._supplied: dict[_Key, np.ndarray] = {}

    def derive(self, features: Mapping[str, np.ndarray]) -> FeatureStore:
        """Return a store that also contains `features`. The two stores share all computed values, even later ones."""
        derived = FeatureStore()
        derived._computed = self._computed
        derived._supplied = self._supplied | {_get_key(name): values for name, values in features.items()}
        return derived

    def select(self, indices: np.ndarray) -> FeatureStore:
        """Return an independent store with the rows `indices` of every array."""
        selection = FeatureStore()
        selection._computed = {key: values[indices] for key, values in self._computed.items()}
        selection._supplied = {key: values[indices] for key, values in self._supplied.items()}
        return selection

    def get_features(self, cloud: FeatureCloud, names: Iterable[str]) -> list[np.ndarray]:
        """Return the array of each name, computing the missing ones from `cloud`, which must own this store."""
        keys = [_get_key(name) for name in names]
        missing_keys = [key for key in dict.fromkeys(keys) if key not in self._supplied and key not in self._computed]
        dimension_names = [key for key in missing_keys if isinstance(key, str)]
        check_feature_names(dimension_names, cloud.cloud)
        for name in dimension_names:
            self._computed[name] = _read_dimension(cloud, name)
        self._compute_features(cloud, [key for key in missing_keys if isinstance(key, ParsedFeature)])
        return [self._supplied[key] if key in self._supplied else self._computed[key] for key in keys]

    def _compute_features(self, cloud: FeatureCloud, keys: list[ParsedFeature]) -> None:
        """Run each computation once per radius, for all its requested features."""
        for computation in FEATURES.values():
            features_by_radius: dict[float, list[str]] = {}
            for feature, radius in keys:
                if feature in computation.feature_names:
                    features_by_radius.setdefault(radius, []).append(feature)
            for radius, features in features_by_radius.items():
                results = computation.load_function()(cloud, features, radius)
                for feature, values in results.items():
                    self._computed[ParsedFeature(feature, radius)] = values


def _get_key(name: str) -> _Key:
    return parse_feature_name(name) or name


def _read_dimension(cloud: FeatureCloud, name: str) -> np.ndarray:
    if name == "z":
        return cloud.xyz[:, 2]
    values = cloud.sort(cloud.cloud[name])
    if values.ndim != 1:
        raise InputError(
            f"{cloud.cloud.name}: dimension '{name}' has shape {values.shape}, but a feature has one value per point; "
            "choose another dimension"
        )
    return values
