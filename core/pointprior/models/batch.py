"""The input of a network: a crop's voxel sample, its pyramid, and the query points to classify."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointprior.models.backbones.registry import load_backbone_class
from pointprior.models.config import ModelConfig
from pointprior.models.encoding import encode_point_features, encode_voxel_features
from pointprior.models.geometry_backends.numba_backend import NUMBA_BACKEND
from pointprior.models.geometry_backends.torch_backend import TORCH_BACKEND
from pointprior.models.inputs import InputArrays
from pointprior.models.pyramid import Level, concatenate_pyramids

# Added to the seed, so that the voxel sample, the query points and the pyramid use independent hashes.
_QUERY_SEED_OFFSET = 1
_PYRAMID_SEED_OFFSET = 2


class Batch(NamedTuple):
    """A plain structure of tensors, which a data loader can pickle and pin."""

    voxel_features: Tensor
    """(voxels, channels), in the order of `levels[0].points`."""
    levels: list[Level]
    voxel_indices: Tensor
    """The row of `voxel_features` for each query point."""
    point_features: Tensor
    """(query points, channels)"""

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        return Batch(
            self.voxel_features.to(device, non_blocking=non_blocking),
            [level.to(device, non_blocking) for level in self.levels],
            self.voxel_indices.to(device, non_blocking=non_blocking),
            self.point_features.to(device, non_blocking=non_blocking),
        )


def build_batch(
    xyz: np.ndarray,
    inputs: InputArrays,
    config: ModelConfig,
    seed: int,
    query_indices: np.ndarray | None = None,
    device: torch.device | None = None,
) -> tuple[Batch, np.ndarray]:
    """Build the batch of one crop.

    Args:
        xyz: The float64 coordinates of at least one point.
        inputs: The result of `compute_point_inputs` for those points.
        config: The model's configuration.
        seed: The seed of all sampling.
        query_indices: The points to classify. By default, one pseudo-random point of each voxel.
        device: The device on which torch computes the geometry. By default, the numba kernels compute it.

    Returns:
        The batch, and the indices into `xyz` of its query points.
    """
    backend = NUMBA_BACKEND if device is None else TORCH_BACKEND
    points = torch.from_numpy(xyz).to(device)
    input_tensors = {name: torch.from_numpy(values).to(device) for name, values in inputs.items()}

    sample_indices, voxel_indices = backend.grid.sample_voxels(points, config.voxel_size, seed)
    voxel_count = len(sample_indices)
    local_origin = points[0].round()
    spatial_index = backend.build_index(points.index_select(0, sample_indices) - local_origin)
    # Renumber the voxels in the order of the spatial index.
    sample_indices = sample_indices.index_select(0, spatial_index.order)
    voxel_indices = _invert_permutation(spatial_index.order).index_select(0, voxel_indices)
    sample_points = points.index_select(0, sample_indices)

    if query_indices is None:
        query_hashes = backend.grid.hash_points(points, seed + _QUERY_SEED_OFFSET)
        queries = backend.grid.compute_argmin_per_cell(voxel_indices, voxel_count, query_hashes)
        query_indices = queries.cpu().numpy()
    else:
        queries = torch.from_numpy(query_indices).to(device)
    query_voxel_indices = voxel_indices.index_select(0, queries)
    query_offsets = points.index_select(0, queries) - sample_points.index_select(0, query_voxel_indices)

    sample_hashes = backend.grid.hash_points(sample_points, seed + _PYRAMID_SEED_OFFSET)
    batch = Batch(
        voxel_features=encode_voxel_features(input_tensors, sample_indices, spatial_index, config),
        levels=load_backbone_class(config.backbone.name).build_pyramid(spatial_index, sample_hashes, config),
        voxel_indices=query_voxel_indices,
        point_features=encode_point_features(input_tensors, queries, query_offsets.float() / config.voxel_size),
    )
    return batch, query_indices


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Return the disjoint union of `batches`: no index table connects points of different batches."""
    voxel_indices = []
    voxel_count = 0
    for batch in batches:
        voxel_indices.append(batch.voxel_indices + voxel_count)
        voxel_count += len(batch.voxel_features)
    return Batch(
        voxel_features=torch.cat([batch.voxel_features for batch in batches]),
        levels=concatenate_pyramids([batch.levels for batch in batches]),
        voxel_indices=torch.cat(voxel_indices),
        point_features=torch.cat([batch.point_features for batch in batches]),
    )


def _invert_permutation(order: Tensor) -> Tensor:
    inverse = torch.empty_like(order)
    inverse[order] = torch.arange(len(order), dtype=order.dtype, device=order.device)
    return inverse
