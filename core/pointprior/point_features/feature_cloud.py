"""An indexed cloud that computes and caches point features on demand."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.point_features.statistics import CloudStatistics, compute_statistics
from pointprior.point_features.store import FeatureStore
from pointprior.spatial.indexed_cloud import IndexedCloud


def compute_usable_mask(cloud: Cloud, noise_codes: Iterable[int]) -> np.ndarray:
    """Return the mask of points that may define the terrain: those neither withheld nor labelled as noise."""
    return ~cloud.get_flag_mask("withheld") & ~np.isin(cloud.labels, list(noise_codes))


class FeatureCloud(IndexedCloud):
    """An `IndexedCloud` with a feature store. Returned arrays are shared with the store and must not be modified.

    Args:
        cloud: The points.
        statistics: The statistics of the dataset that `cloud` is a tile of. By default, those of `cloud`.
        noise_codes: Class codes of points that the terrain ignores.
        terrain_context_points: (n, 3) coordinates from around the tile, thinned by `thin_terrain_context`.
        features: Precomputed values by feature name, in the order of `cloud`.
    """

    def __init__(
        self,
        cloud: Cloud,
        statistics: CloudStatistics | None = None,
        noise_codes: Iterable[int] = (),
        terrain_context_points: np.ndarray | None = None,
        *,
        features: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        super().__init__(cloud)
        self.noise_codes = tuple(noise_codes)
        self.terrain_context_points = np.empty((0, 3)) if terrain_context_points is None else terrain_context_points
        self._dataset_statistics = statistics
        self._store = FeatureStore()
        if features is not None:
            self._store = self._store.derive({name: self.sort(values) for name, values in features.items()})

    @cached_property
    def statistics(self) -> CloudStatistics:
        return self._dataset_statistics or compute_statistics(self.cloud)

    @cached_property
    def usable_mask(self) -> np.ndarray:
        """`compute_usable_mask` in tree order."""
        return self.sort(compute_usable_mask(self.cloud, self.noise_codes))

    def get_feature(self, name: str) -> np.ndarray:
        """Return the values of a feature, of `z` or of a dimension."""
        return self.get_features([name])[0]

    def get_features(self, names: Iterable[str]) -> list[np.ndarray]:
        """Return the values of each name. Features of one computation and radius share a neighbour search."""
        return self._store.get_features(self, names)

    def with_features(self, features: Mapping[str, np.ndarray]) -> Self:
        """Return a shallow copy that also provides `features`, given in tree order. This cloud is unchanged."""
        derived = copy.copy(self)
        derived._store = self._store.derive(features)
        return derived

    def select(self, tree_indices: np.ndarray) -> FeatureCloud:
        """Return the points `tree_indices` as a new cloud, with this cloud's statistics and cached feature values.

        `tree_indices` becomes the input order of the result.
        """
        view = self.cloud.select(self.tree.order[tree_indices])
        # Copy the dimensions, because the lazy selection would keep the whole cloud in memory.
        dimensions = {name: view[name] for name in view.dimensions}
        selection = FeatureCloud(Cloud(view.xyz, dimensions, view.name), self.statistics, self.noise_codes)
        selection._store = self._store.select(selection.sort(np.arange(len(self))[tree_indices]))
        return selection
