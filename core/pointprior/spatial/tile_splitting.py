"""Recursive splitting of in-memory points into buffered tiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointprior.spatial.constants import GRID_SHIFT

_MIN_TILE_WIDTH = 0.01  # metres; ends the recursion on points with equal x and y


class PointTile(NamedTuple):
    indices: np.ndarray
    """Ascending indices of the tile's core points and buffer points."""
    core_mask: np.ndarray
    """True for the entries of `indices` that are core points. Each point is a core point of exactly one tile."""


def split_points(xyz: np.ndarray, max_points: float, buffer: float, max_width: float = np.inf) -> Iterator[PointTile]:
    """Halve the points along x or y until each tile has at most `max_points` core points and `max_width` metres.

    Each tile includes the points within `buffer` metres of its split lines. A tile narrower than twice the buffer may
    exceed `max_points`, because its halves would consist mostly of the same points.
    """
    if not len(xyz):
        return
    min_width = max(2 * buffer, _MIN_TILE_WIDTH)
    stack = [PointTile(np.arange(len(xyz), dtype=np.int32), np.ones(len(xyz), bool))]
    while stack:
        tile = stack.pop()
        coordinates = [xyz[tile.indices, axis] for axis in (0, 1)]
        core_bounds = [_compute_bounds(values[tile.core_mask]) for values in coordinates]
        split_axis = int(np.argmax([maximum - minimum for minimum, maximum in core_bounds]))
        minimum, maximum = core_bounds[split_axis]
        width = maximum - minimum
        if width <= max_width and (tile.core_mask.sum() <= max_points or width <= min_width):
            yield tile
            continue
        split_coordinate = round((minimum + maximum) / 2, 3) - GRID_SHIFT
        offsets = coordinates[split_axis] - split_coordinate
        for signed_distances in (offsets, -offsets):
            included_mask = signed_distances > -buffer
            core_mask = tile.core_mask & (signed_distances > 0)
            stack.append(PointTile(tile.indices[included_mask], core_mask[included_mask]))


def _compute_bounds(values: np.ndarray) -> tuple[float, float]:
    return values.min(), values.max()
