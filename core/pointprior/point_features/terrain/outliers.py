"""Finds isolated points far below or above the terrain, whether or not the network has noise classes.

The thresholds are conservative, because wires and ditches are sparse too.
"""

from typing import NamedTuple

import numpy as np

from pointprior.point_features.feature_cloud import FeatureCloud

_NEIGHBOUR_COUNT = 10  # the MRF's default, so the search is shared
_MIN_DENSITY = 0.01  # points/m²


class _IsolationRule(NamedTuple):
    """A point is isolated if its neighbour of `rank` is further than both `min_distance` and `min_spacings`."""

    height: float
    rank: int
    min_distance: float
    min_spacings: float

    def find_isolated(self, distances: np.ndarray, spacing: float) -> np.ndarray:
        return distances[:, self.rank - 1] > max(self.min_distance, self.min_spacings * spacing)


_BELOW_TERRAIN = _IsolationRule(height=-1.5, rank=8, min_distance=1.2, min_spacings=4)
_ABOVE_TERRAIN = (
    _IsolationRule(height=10, rank=3, min_distance=7, min_spacings=12),
    _IsolationRule(height=75, rank=8, min_distance=4, min_spacings=10),
)


def find_outliers(cloud: FeatureCloud) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the low and of the high outliers, in tree order."""
    high_mask = np.zeros(len(cloud), bool)
    if len(cloud) <= _NEIGHBOUR_COUNT:
        return high_mask.copy(), high_mask
    heights = cloud.get_feature("relative_elevation")
    distances = cloud.get_neighbours(_NEIGHBOUR_COUNT).distances
    spacing = max(cloud.statistics.density, _MIN_DENSITY) ** -0.5
    low_mask = (heights < _BELOW_TERRAIN.height) & _BELOW_TERRAIN.find_isolated(distances, spacing)
    for rule in _ABOVE_TERRAIN:
        high_mask |= (heights > rule.height) & rule.find_isolated(distances, spacing)
    return low_mask, high_mask
