"""The geometry backend for CPU tensors: zero-copy wrappers of the kernels in `spatial` and `point_features`."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from pointprior.models.geometry_backends.base import GeometryBackend, SpatialIndex
from pointprior.point_features.covariance import compute_covariance_features
from pointprior.spatial import hashing, voxel_grid
from pointprior.spatial.farthest_point_sampling import sample_farthest_points
from pointprior.spatial.kdtree import build_kdtree
from pointprior.spatial.neighbours import find_nearest


def hash_points(xyz: Tensor, seed: int) -> Tensor:
    return torch.from_numpy(hashing.hash_points(xyz.numpy(), seed))


def compute_voxel_indices(xyz: Tensor, width: float, height: float) -> tuple[Tensor, int]:
    voxel_indices, voxel_count = voxel_grid.compute_voxel_indices(xyz.numpy(), width, height)
    return torch.from_numpy(voxel_indices), voxel_count


def compute_argmin_per_cell(cell_indices: Tensor, cell_count: int, values: Tensor) -> Tensor:
    return torch.from_numpy(voxel_grid.compute_argmin_per_cell(cell_indices.numpy(), cell_count, values.numpy()))


class KdTreeIndex(SpatialIndex):
    def __init__(self, centred_points: Tensor) -> None:
        self._tree = build_kdtree(centred_points.numpy())
        self.order = torch.from_numpy(self._tree.order)
        self.points = torch.from_numpy(self._tree.points.copy())

    def find_nearest(self, k: int, queries: Self) -> tuple[Tensor, Tensor]:
        indices, distances = find_nearest(self._tree, k, queries._tree)
        return torch.from_numpy(indices), torch.from_numpy(distances)

    def compute_covariance_features(self, names: Sequence[str], radius: float) -> Tensor:
        return torch.from_numpy(compute_covariance_features(self._tree, names, radius))

    def sample_farthest_points(self, sample_count: int) -> Tensor:
        return torch.from_numpy(sample_farthest_points(self._tree, sample_count))


NUMBA_BACKEND = GeometryBackend(
    voxel_grid.GridOperations(hash_points, compute_voxel_indices, compute_argmin_per_cell), KdTreeIndex
)
