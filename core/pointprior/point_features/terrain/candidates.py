"""Chooses three candidate points in each cell, and builds the planes that the terrain network reads.

The lowest point of a cell is the ground under a closed canopy, but it is noise where there is low noise. So each cell
also offers its lowest *supported* point, one that adjacent cells have points level with, and its highest point.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pointprior.point_features.terrain.breaklines import STEP_CUE_COUNT, compute_step_cues
from pointprior.point_features.terrain.columns import EMPTY, HIGHEST_SLOT, LAYER_COUNT, summarise_columns
from pointprior.point_features.terrain.raster import Raster
from pointprior.runtime.jit import inline_kernel, kernel

SURFACE_GROUPS = ("ground", "water", "building", "bridge", "noise", "vegetation", "other")
"""The classes of the terrain network."""
CANDIDATE_COUNT = 3
NETWORK_STRIDE = 32
"""The cells that one cell of the network's coarsest level spans. Rasters are aligned to it, so that tiles agree."""

_SUPPORT_TOLERANCE = 0.6  # height difference, in cell sizes, within which an adjacent cell's point is level
_MIN_SUPPORT = 2  # adjacent cells


class Plane(IntEnum):
    """The first `CANDIDATE_COUNT` planes are the candidates' heights. An empty cell takes the nearest cell's."""

    LOWEST = 0
    SUPPORTED = 1
    HIGHEST = 2
    LOWEST_SUPPORT = 3
    SUPPORTED_SUPPORT = 4
    SECOND_LAYER_GAP = 5
    LAYER_COUNT = 6
    FIRST_STEP_CUE = 7


class Candidates(NamedTuple):
    raster: Raster
    point_indices: np.ndarray
    """(cell, candidate), or `EMPTY`."""
    planes: np.ndarray
    """float32 (Plane, x, y)."""


@inline_kernel
def _count_support(heights: np.ndarray, i: int, j: int, z: float, tolerance: float) -> int:
    """Return how many of the eight cells around (i, j) have a point within `tolerance` of `z`."""
    support = 0
    for x in range(max(i - 1, 0), min(i + 2, heights.shape[0])):
        for y in range(max(j - 1, 0), min(j + 2, heights.shape[1])):
            is_level = False
            for slot in range(heights.shape[2]):
                is_level |= abs(heights[x, y, slot] - z) <= tolerance
            support += is_level
    return support - 1


@kernel
def _select_supported_slots(heights: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's lowest supported slot (0 if it has none), and the support of slot 0 and of that slot."""
    slots = np.zeros(heights.shape[:2], np.int64)
    supports = np.zeros((2, *heights.shape[:2]), np.float32)
    for i, j in np.ndindex(heights.shape[:2]):
        for slot in range(heights.shape[2]):
            if heights[i, j, slot] == np.inf:
                break
            support = _count_support(heights, i, j, heights[i, j, slot], tolerance)
            if slot == 0:
                supports[0, i, j] = support
            if slot == 0 or support >= _MIN_SUPPORT:
                slots[i, j] = slot
                supports[1, i, j] = support
            if support >= _MIN_SUPPORT:
                break
    return slots, supports


def create_network_raster(xyz: np.ndarray, cell_size: float) -> Raster:
    """Return the smallest raster that covers `xyz` and is aligned to `NETWORK_STRIDE` cells."""
    span = NETWORK_STRIDE * cell_size
    coarse = Raster.from_points(xyz, span)
    x_count = int((xyz[:, 0].max() - coarse.min_x) / span) + 1
    y_count = int((xyz[:, 1].max() - coarse.min_y) / span) + 1
    return Raster(coarse.min_x, coarse.min_y, cell_size, (x_count * NETWORK_STRIDE, y_count * NETWORK_STRIDE))


def find_candidates(raster: Raster, xyz: np.ndarray) -> Candidates:
    """`xyz` must not be empty, and must lie inside `raster`."""
    columns = summarise_columns(xyz, raster.compute_cell_indices(xyz), raster.cell_count)
    is_filled = columns != EMPTY
    relative_z = (xyz[:, 2] - np.round(np.median(xyz[:: len(xyz) // 100 + 1, 2]))).astype(np.float32)
    heights = np.where(is_filled, relative_z[columns], np.float32(np.inf))
    slots, supports = _select_supported_slots(heights.reshape(*raster.shape, -1), _SUPPORT_TOLERANCE * raster.cell_size)
    supported_indices = np.take_along_axis(columns, slots.reshape(-1, 1), 1)[:, 0]
    point_indices = np.column_stack([columns[:, 0], supported_indices, columns[:, HIGHEST_SLOT]])

    is_empty = ~is_filled[:, 0].reshape(raster.shape)
    nearest_x, nearest_y = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    nearest_cells = nearest_x * raster.shape[1] + nearest_y
    planes = np.empty((Plane.FIRST_STEP_CUE + STEP_CUE_COUNT, *raster.shape), np.float32)
    for candidate in range(CANDIDATE_COUNT):
        planes[candidate] = relative_z[point_indices[:, candidate]][nearest_cells]
    planes[[Plane.LOWEST_SUPPORT, Plane.SUPPORTED_SUPPORT]] = supports
    second_layer_gaps = np.where(is_filled[:, 1], relative_z[columns[:, 1]] - relative_z[columns[:, 0]], 0)
    planes[Plane.SECOND_LAYER_GAP] = second_layer_gaps.reshape(raster.shape)
    planes[Plane.LAYER_COUNT] = is_filled[:, :LAYER_COUNT].sum(1).reshape(raster.shape)
    planes[Plane.FIRST_STEP_CUE :] = compute_step_cues(planes[Plane.SUPPORTED], raster.cell_size)
    return Candidates(raster, point_indices, planes)
