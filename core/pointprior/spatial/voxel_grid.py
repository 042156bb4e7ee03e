"""Sparse voxel grids aligned to the coordinate origin: voxel indices, voxel sampling and point density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointprior.runtime.jit import kernel
from pointprior.spatial.constants import GRID_SHIFT
from pointprior.spatial.hashing import hash_cell, hash_points

_MIN_TABLE_SIZE = 16
_DENSITY_CELL_WIDTHS = (2.0, 8.0, 32.0)
_MIN_POINTS_PER_DENSITY_CELL = 6


class VoxelSample[Array](NamedTuple):
    point_indices: Array
    """The sampled point of each occupied voxel."""
    voxel_indices: Array
    """The voxel of each input point."""


class GridOperations[Array](NamedTuple):
    """The primitives of voxel sampling for one array type. Each has the contract of this package's function."""

    hash_points: Callable[[Array, int], Array]
    compute_voxel_indices: Callable[[Array, float, float], tuple[Array, int]]
    compute_argmin_per_cell: Callable[[Array, int, Array], Array]

    def sample_voxels(self, xyz: Array, voxel_size: float, seed: int) -> VoxelSample[Array]:
        """Select the point with the lowest hash in each occupied voxel.

        The choice depends only on the coordinates and `seed`, so sampling a sample returns all of its points. The
        network and the thinning of tile buffers both call this method, and thinning keeps what the network reads.
        """
        voxel_indices, voxel_count = self.compute_voxel_indices(xyz, voxel_size, voxel_size)
        point_indices = self.compute_argmin_per_cell(voxel_indices, voxel_count, self.hash_points(xyz, seed))
        return VoxelSample(point_indices, voxel_indices)


@kernel
def compute_voxel_indices(xyz: np.ndarray, width: float, height: float) -> tuple[np.ndarray, int]:
    """Return the voxel index of each point and the number of occupied voxels.

    Voxels are numbered in order of first occurrence. With `height = np.inf` they are the cells of a 2D grid.
    """
    # An open-addressing hash table with linear probing, at most half full.
    table_size = _MIN_TABLE_SIZE
    while table_size < 2 * len(xyz):
        table_size *= 2
    table = np.full(table_size, -1, np.int32)
    voxel_keys = np.empty(len(xyz), np.uint64)
    voxel_indices = np.empty(len(xyz), np.int32)
    voxel_count = 0
    for point in range(len(xyz)):
        x = xyz[point, 0] + GRID_SHIFT
        y = xyz[point, 1] + GRID_SHIFT
        z = xyz[point, 2] + GRID_SHIFT
        key = hash_cell(x / width, y / width, z / height, 0)
        slot = np.int64(key >> np.uint64(1)) & (table_size - 1)
        while table[slot] >= 0 and voxel_keys[table[slot]] != key:
            slot = (slot + 1) & (table_size - 1)
        if table[slot] < 0:
            table[slot] = voxel_count
            voxel_keys[voxel_count] = key
            voxel_count += 1
        voxel_indices[point] = table[slot]
    return voxel_indices, voxel_count


@kernel
def compute_argmin_per_cell(cell_indices: np.ndarray, cell_count: int, values: np.ndarray) -> np.ndarray:
    """Return the index of the first minimum of `values` in each cell, or -1 for an empty cell."""
    argmin = np.full(cell_count, -1, np.int32)
    for point in range(len(cell_indices)):
        cell = cell_indices[point]
        if argmin[cell] < 0 or values[point] < values[argmin[cell]]:
            argmin[cell] = point
    return argmin


def sample_voxels(xyz: np.ndarray, voxel_size: float, seed: int) -> VoxelSample[np.ndarray]:
    """Run `GridOperations.sample_voxels` on numpy arrays."""
    operations = GridOperations(hash_points, compute_voxel_indices, compute_argmin_per_cell)
    return operations.sample_voxels(xyz, voxel_size, seed)


def estimate_density(xyz: np.ndarray) -> float:
    """Return the points per square metre of occupied area, on the finest grid whose cells contain several points."""
    for cell_width in _DENSITY_CELL_WIDTHS:
        _, cell_count = compute_voxel_indices(xyz, cell_width, np.inf)
        cell_count = max(cell_count, 1)
        if len(xyz) >= _MIN_POINTS_PER_DENSITY_CELL * cell_count:
            break
    return len(xyz) / (cell_count * cell_width**2)
