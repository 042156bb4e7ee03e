"""The point pyramid of an encoder-decoder backbone: successively sparser levels and the index tables between them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pointprior.models.config import ModelConfig
from pointprior.models.geometry_backends.base import SpatialIndex

_MIN_INTERPOLATION_DISTANCE = 1e-6


class Level(NamedTuple):
    """One level. Tables are (neighbours, points), so a reduction over neighbours runs along contiguous rows.

    A table that a level or a backbone does not use has shape (0, 0).
    """

    points: Tensor
    """(points, 3), in units of this level's nominal point spacing."""
    neighbour_indices: Tensor
    """Each point's nearest points in this level, including itself."""
    pool_indices: Tensor
    """Each point's nearest points in the previous, finer level."""
    pool_offsets: Tensor
    """(neighbours, points, 3) offsets to the points of `pool_indices`, in the units of `points`."""
    upsample_indices: Tensor
    """Each point's nearest points in the next, coarser level."""
    upsample_weights: Tensor
    """Inverse-distance weights of `upsample_indices`, which sum to 1 for each point."""

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Level":
        return Level(*(tensor.to(device, non_blocking=non_blocking) for tensor in self))


type Downsampler = Callable[[SpatialIndex, Tensor, Sequence[int]], Tensor]
"""Takes a level's index, its points' hashes and the downsampling ratios up to and including the next level.

Returns the indices of the points that form the next level: at least one.
"""


def downsample_by_hash(spatial_index: SpatialIndex, point_hashes: Tensor, ratios: Sequence[int]) -> Tensor:
    """Random sampling. It thresholds the coordinate hashes, so overlapping crops keep the same points."""
    threshold = point_hashes.min().clamp(min=1 / math.prod(ratios))
    return (point_hashes <= threshold).nonzero()[:, 0]


def downsample_by_distance(spatial_index: SpatialIndex, point_hashes: Tensor, ratios: Sequence[int]) -> Tensor:
    """Farthest-point sampling."""
    sample_count = max(len(spatial_index.points) // ratios[-1], 1)
    return spatial_index.sample_farthest_points(sample_count)


def build_levels(
    spatial_index: SpatialIndex,
    point_hashes: Tensor,
    config: ModelConfig,
    *,
    downsample: Downsampler,
    upsample_neighbour_count: int,
    needs_pool_offsets: bool,
) -> list[Level]:
    """Build the levels of `config.backbone`, finest first. `spatial_index` contains the voxel sample."""
    empty_table = point_hashes.new_empty((0, 0), dtype=torch.int32)
    levels: list[Level] = []
    for depth, neighbour_count in enumerate(config.backbone.neighbour_counts):
        ratios = config.backbone.downsampling_ratios[: depth + 1]
        spacing = config.voxel_size * math.prod(ratios) ** 0.5
        pool_indices = empty_table
        pool_offsets = empty_table
        if depth > 0:
            finer_index = spatial_index
            kept_indices = downsample(finer_index, point_hashes, ratios)
            spatial_index = finer_index.select(kept_indices)
            kept_indices = kept_indices.index_select(0, spatial_index.order)
            point_hashes = point_hashes.index_select(0, kept_indices)
            levels[-1] = _add_upsampling(levels[-1], finer_index, spatial_index, upsample_neighbour_count)
            pool_indices = levels[-1].neighbour_indices.index_select(1, kept_indices)
            if needs_pool_offsets:
                pool_offsets = (finer_index.points[pool_indices] - spatial_index.points) / spacing
        neighbour_indices, _ = spatial_index.find_nearest(neighbour_count, spatial_index)
        level = Level(
            points=spatial_index.points / spacing,
            neighbour_indices=_to_table(neighbour_indices, neighbour_count),
            pool_indices=pool_indices,
            pool_offsets=pool_offsets,
            upsample_indices=empty_table,
            upsample_weights=empty_table,
        )
        levels.append(level)
    return levels


def concatenate_pyramids(pyramids: Sequence[Sequence[Level]]) -> list[Level]:
    """Return the disjoint union of pyramids with equal depths."""
    level_count = len(pyramids[0])
    shifted_levels: list[list[Level]] = [[] for _ in range(level_count)]
    starts = [0] * level_count
    for pyramid in pyramids:
        for depth, level in enumerate(pyramid):
            # The first level's pool table and the last level's upsample table are empty, so any offset suits them.
            shifted_level = level._replace(
                neighbour_indices=level.neighbour_indices + starts[depth],
                pool_indices=level.pool_indices + starts[max(depth - 1, 0)],
                upsample_indices=level.upsample_indices + starts[min(depth + 1, level_count - 1)],
            )
            shifted_levels[depth].append(shifted_level)
        starts = [start + len(level.points) for start, level in zip(starts, pyramid, strict=True)]
    return [_concatenate_levels(levels) for levels in shifted_levels]


def _concatenate_levels(levels: Sequence[Level]) -> Level:
    points, *tables = zip(*levels, strict=True)
    return Level(torch.cat(points), *(torch.cat(parts, 1) for parts in tables))


def _add_upsampling(
    level: Level, level_index: SpatialIndex, coarser_index: SpatialIndex, neighbour_count: int
) -> Level:
    indices, distances = coarser_index.find_nearest(neighbour_count, level_index)
    weights = _to_table(1 / (distances + _MIN_INTERPOLATION_DISTANCE), neighbour_count)
    return level._replace(
        upsample_indices=_to_table(indices, neighbour_count), upsample_weights=weights / weights.sum(0)
    )


def _to_table(values: Tensor, neighbour_count: int) -> Tensor:
    """Transpose (points, neighbours) values, repeating neighbours if the level has fewer than `neighbour_count`."""
    if values.shape[1] != neighbour_count:
        values = values.repeat(1, neighbour_count)[:, :neighbour_count]
    return values.T.contiguous()
