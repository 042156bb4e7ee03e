"""Splits a large input into tiles that are processed independently and agree at their borders.

Overview
--------
While the input is read, its points go into a `PointIndex`. `split_into_tiles` then cuts the input's bounding rectangle
recursively, like a k-d tree, until no tile has more than `tile_points` points. The cuts depend on the points'
positions alone: not on their order, the memory limit or the number of threads. So neither do the labels.

A point's label depends on its surroundings, so each tile is loaded with up to three rings around it:

    +-------------------------------------------+
    |  terrain context                          |   the lowest point of each 2 m cell, which tells a wide roof
    |   +-----------------------------------+   |   from the ground
    |   |  thinned buffer                   |   |   in dense clouds, one point per voxel: all that the network reads
    |   |   +---------------------------+   |   |
    |   |   |  full-density buffer      |   |   |   every point: for the features, the rules and the MRF
    |   |   |   +-------------------+   |   |   |
    |   |   |   |  core             |   |   |   |   the points that get results
    |   |   |   +-------------------+   |   |   |
    |   |   +---------------------------+   |   |
    |   +-----------------------------------+   |
    +-------------------------------------------+

The stage states the widths in its `TileRequirements`. Every point is in the core of exactly one tile, and the results
for buffer points are discarded. In a batch, the rings extend into the adjacent files, which supply `BufferPoints`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.data.point_records import cloud_to_records, concatenate_records, records_to_cloud, take_records
from pointprior.execution.point_index import BUFFER_POINT, CELL_SIZE, GridBounds, PointIndex
from pointprior.point_features.feature_cloud import compute_usable_mask
from pointprior.point_features.terrain.constants import TERRAIN_CONTEXT_WIDTH
from pointprior.point_features.terrain.context import thin_terrain_context
from pointprior.stages.base import PreparedStage

_TARGET_FILL_FRACTION = 0.95
"""Cuts aim for this fraction of `max_points`, so that rounding to whole cells rarely forces another cut."""
_THINNED_BUFFER_BYTES_PER_POINT = 60
"""Per point before thinning, which keeps at most one in twelve."""


class BufferPoints(NamedTuple):
    """What an adjacent file contributes to the tiles of this one."""

    records: np.ndarray
    terrain_context: np.ndarray
    """Coordinates, with shape (n, 3)."""


class TilePoints(NamedTuple):
    records: np.ndarray
    input_indices: np.ndarray
    """The index of each record in the input, or `BUFFER_POINT`."""
    terrain_context: np.ndarray | None = None


def split_into_tiles(index: PointIndex, bounds: GridBounds, max_points: int, buffer: float) -> list[GridBounds]:
    """Cut `bounds` into tiles of at most `max_points` points. A tile no wider than `buffer` metres is not cut."""
    point_count = index.count_points(bounds)
    if not point_count:
        return []
    width = bounds.east - bounds.west
    height = bounds.north - bounds.south
    if point_count <= max_points or max(width, height) * CELL_SIZE <= max(buffer, CELL_SIZE):
        return [bounds]
    # Halving could leave every tile just over half full, so each side gets the points of a whole number of tiles.
    tile_count = math.ceil(point_count / int(_TARGET_FILL_FRACTION * max_points))
    first_side_count = point_count * (tile_count // 2) / tile_count
    tiles = []
    for side in _cut_bounds(index, bounds, int(height > width), first_side_count):
        tiles += split_into_tiles(index, index.shrink_bounds(side), max_points, buffer)
    return tiles


def _cut_bounds(index: PointIndex, bounds: GridBounds, axis: int, first_side_count: float) -> list[GridBounds]:
    """Find by bisection the first cell border across `axis` that has `first_side_count` points before it."""
    lower_edge, upper_edge = (("west", "east"), ("south", "north"))[axis]
    low = bounds[axis]
    high = bounds[axis + 2]
    last_cut = high - 1
    while high - low > 1:
        middle = (low + high) // 2
        if index.count_points(bounds._replace(**{upper_edge: middle})) < first_side_count:
            low = middle
        else:
            high = middle
    cut = min(high, last_cut)
    return [bounds._replace(**{upper_edge: cut}), bounds._replace(**{lower_edge: cut})]


def extract_terrain_context(cloud: Cloud, noise_codes: Sequence[int]) -> np.ndarray:
    """Return the coordinates of the points of `cloud` that the terrain of a distant tile needs."""
    return thin_terrain_context(np.compress(compute_usable_mask(cloud, noise_codes), cloud.xyz, axis=0))


class TileLoader:
    """Loads tiles with their buffers. It is thread-safe."""

    def __init__(self, index: PointIndex, prepared: PreparedStage, buffers: Iterable[BufferPoints]) -> None:
        """`index` holds the input's points. The points of `buffers` are added to it."""
        self._index = index
        self._prepared = prepared
        self._requirements = prepared.requirements
        self._terrain_index = None
        if self._requirements.needs_terrain_context:
            self._terrain_index = index.derive_index(self._extract_terrain_records)
        for buffer in buffers:
            index.add(buffer.records)
            if self._terrain_index is not None:
                self._terrain_index.add(_convert_to_records(buffer.terrain_context))
        self._thinned_index = None
        if self._requirements.full_density_buffer < self._requirements.buffer:
            self._thinned_index = index.derive_index(self._thin_records)

    def estimate_tile_bytes(self, core: GridBounds) -> int:
        """Return the peak memory of processing the tile."""
        dense_count = self._index.count_points(core.expand(self._requirements.full_density_buffer))
        thinned_count = self._index.count_points(core.expand(self._requirements.buffer)) - dense_count
        return dense_count * self._requirements.bytes_per_point + thinned_count * _THINNED_BUFFER_BYTES_PER_POINT

    def load_tile(self, core: GridBounds) -> TilePoints:
        dense_bounds = core.expand(self._requirements.full_density_buffer)
        buffer_bounds = core.expand(self._requirements.buffer)
        records, input_indices = self._index.query(dense_bounds)
        input_indices[~core.contains(records["xyz"])] = BUFFER_POINT
        if self._thinned_index is not None:
            candidates, _ = self._thinned_index.query(buffer_bounds)
            # Each chunk was thinned on its own, and the points of one voxel may be in several chunks.
            selected = self._prepared.thin_buffer(candidates["xyz"])
            selected = selected[~dense_bounds.contains(candidates["xyz"][selected])]
            records = concatenate_records([records, take_records(candidates, selected)])
            input_indices = np.pad(input_indices, (0, len(selected)), constant_values=BUFFER_POINT)
        return TilePoints(records, input_indices, self._load_terrain_context(buffer_bounds))

    def _load_terrain_context(self, buffer_bounds: GridBounds) -> np.ndarray | None:
        if self._terrain_index is None or self._terrain_index.is_empty:
            return None
        candidates, _ = self._terrain_index.query(buffer_bounds.expand(TERRAIN_CONTEXT_WIDTH))
        xyz = thin_terrain_context(candidates["xyz"])
        return xyz[~buffer_bounds.contains(xyz)]

    def _extract_terrain_records(self, records: np.ndarray) -> np.ndarray:
        noise_codes = self._prepared.scheme.get_role_codes("noise")
        return _convert_to_records(extract_terrain_context(records_to_cloud(records, "the input"), noise_codes))

    def _thin_records(self, records: np.ndarray) -> np.ndarray:
        return take_records(records, self._prepared.thin_buffer(records["xyz"]))


def _convert_to_records(xyz: np.ndarray) -> np.ndarray:
    return cloud_to_records(Cloud(xyz), [])
