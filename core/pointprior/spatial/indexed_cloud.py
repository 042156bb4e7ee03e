"""A cloud with its k-d tree and cached neighbour searches."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.spatial.kdtree import build_kdtree
from pointprior.spatial.neighbours import Neighbours, find_nearest_others

_ORIGIN_SAMPLE_SIZE = 1000


@dataclass
class _SearchCache:
    """One mutable object, so that shallow copies of an `IndexedCloud` share the results of later searches."""

    neighbours: Neighbours | None = None
    pairs: dict[Any, Any] = field(default_factory=dict)


class IndexedCloud:
    """A cloud sorted once into tree order. Every array that this class takes or returns is in that order.

    Attributes:
        cloud: The input cloud, in input order.
        tree: The k-d tree of the coordinates, relative to a local origin.
        xyz: The float64 coordinates, rounded to millimetres.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        # Rounding gives a survey in feet the same coordinates as the same survey in metres.
        xyz = np.round(cloud.xyz, 3)
        self.tree = build_kdtree(xyz - _compute_local_origin(xyz))
        self.xyz = self.sort(xyz)
        self._search_cache = _SearchCache()

    def __len__(self) -> int:
        return len(self.xyz)

    def sort(self, values: np.ndarray) -> np.ndarray:
        """Permute the rows of `values` from input order to tree order."""
        return np.take(values, self.tree.order, axis=0)

    def unsort(self, values: np.ndarray) -> np.ndarray:
        """Permute the rows of `values` from tree order to input order."""
        return np.take(values, self.tree_indices, axis=0)

    @cached_property
    def tree_indices(self) -> np.ndarray:
        """The tree index of each point in input order: the inverse of `tree.order`."""
        tree_indices = np.empty(len(self), np.int32)
        tree_indices[self.tree.order] = np.arange(len(self), dtype=np.int32)
        return tree_indices

    @property
    def pair_cache(self) -> dict[Any, Any]:
        """Memoised point pairs of rule relations, which depend only on the coordinates."""
        return self._search_cache.pairs

    def get_neighbours(self, k: int) -> Neighbours:
        """Return the `k` nearest other points of each point. The search with the largest `k` is cached."""
        neighbours = self._search_cache.neighbours
        if neighbours is None or neighbours.indices.shape[1] < min(k, len(self) - 1):
            neighbours = find_nearest_others(self.tree, k)
            self._search_cache.neighbours = neighbours
        indices = np.ascontiguousarray(neighbours.indices[:, :k])
        distances = np.ascontiguousarray(neighbours.distances[:, :k])
        return Neighbours(indices, distances)


def _compute_local_origin(xyz: np.ndarray) -> np.ndarray:
    """Return the approximate median in whole metres, which distant outliers do not move."""
    if not len(xyz):
        return np.zeros(3)
    stride = len(xyz) // _ORIGIN_SAMPLE_SIZE + 1
    return np.round(np.median(xyz[::stride], axis=0))
