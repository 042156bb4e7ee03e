"""The geometry backend in torch operations, so that a GPU does not wait for the CPU. Searches are exact.

The points are split recursively at the median into 2^depth blocks of equal size. A search computes the distances
between the bounding boxes of all query blocks and reference blocks, and then compares each query block by brute force
with the reference blocks that can contain a result.
"""

import math
import operator
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pointprior.models.geometry_backends.base import GeometryBackend, SpatialIndex
from pointprior.models.geometry_backends.numba_backend import KdTreeIndex
from pointprior.models.geometry_backends.torch_covariance import MOMENT_COUNT, compute_monomials, evaluate_features
from pointprior.spatial import hashing
from pointprior.spatial.constants import GRID_SHIFT, RADIUS_TOLERANCE
from pointprior.spatial.voxel_grid import GridOperations

MAX_PAIRS_PER_CHUNK = 1 << 26
"""Point pairs that are compared at once: about 1 GB of working memory."""

_MAX_BLOCK_SIZE = 64
_INITIAL_BLOCK_COUNT = 4  # nearest blocks that are searched to bound the distance of the k-th neighbour
_PADDING_COORDINATE = 1e15  # beyond any search, and its square is a finite float32
_INDEX_BITS = 32


def _shift_right_logical(values: Tensor, bit_count: int) -> Tensor:
    """Shift int64 values as if they were unsigned."""
    return (values >> bit_count) & (2 ** (hashing.HASH_BITS - bit_count) - 1)


def _hash_cells(xyz: Tensor, seed: int) -> Tensor:
    """Compute `hashing.hash_cell` in int64, whose sums and products wrap to the same bits as in uint64."""
    first_multiplier = hashing.FIRST_MULTIPLIER - 2**hashing.HASH_BITS
    second_multiplier = hashing.SECOND_MULTIPLIER - 2**hashing.HASH_BITS
    state = xyz.new_full((len(xyz),), seed, dtype=torch.int64)
    for coordinates in xyz.floor().long().T:
        state = (state + coordinates + 1) * first_multiplier
        state = (state ^ _shift_right_logical(state, hashing.FIRST_SHIFT)) * second_multiplier
        state ^= _shift_right_logical(state, hashing.SECOND_SHIFT)
    return state


def hash_points(xyz: Tensor, seed: int) -> Tensor:
    hashes = _hash_cells(xyz * hashing.MILLIMETRES_PER_METRE + 0.5, seed)
    high_bits = _shift_right_logical(hashes, hashing.HASH_BITS - hashing.FRACTION_BITS)
    return high_bits.float() / 2**hashing.FRACTION_BITS


def compute_voxel_indices(xyz: Tensor, width: float, height: float) -> tuple[Tensor, int]:
    """The voxels are numbered in the order of their hashes."""
    grid_coordinates = xyz + GRID_SHIFT
    grid_coordinates[:, :2] /= width
    grid_coordinates[:, 2] /= height
    voxel_keys, voxel_indices = _hash_cells(grid_coordinates, 0).unique(return_inverse=True)
    return voxel_indices, len(voxel_keys)


def compute_argmin_per_cell(cell_indices: Tensor, cell_count: int, values: Tensor) -> Tensor:
    """`values` must be non-negative float32, whose bits have the same ordering, and no cell may be empty."""
    point_indices = torch.arange(len(cell_indices), device=cell_indices.device)
    keys = (values.view(torch.int32).long() << _INDEX_BITS) | point_indices
    min_keys = keys.new_zeros(cell_count).scatter_reduce_(0, cell_indices.long(), keys, "amin", include_self=False)
    return min_keys & (2**_INDEX_BITS - 1)


class _DistanceChunk(NamedTuple):
    query_blocks: Tensor
    """(blocks,) indices of query blocks."""
    reference_blocks: Tensor
    """(blocks, candidates) indices of the reference blocks nearest to each."""
    squared_distances: Tensor
    """(blocks, query block size, candidates × reference block size)"""


class BlockIndex(SpatialIndex):
    """Each block has the same number of *slots*. Padding slots repeat a point, and are never search results."""

    def __init__(self, centred_points: Tensor) -> None:
        points = centred_points.float()
        point_count = len(points)
        depth = max(math.ceil(math.log2(point_count / _MAX_BLOCK_SIZE)), 0)
        block_count = 2**depth
        slot_count = math.ceil(point_count / block_count) * block_count
        slot_points = torch.arange(slot_count, device=points.device) * point_count // slot_count
        is_first_copy = torch.diff(slot_points, prepend=slot_points[:1] - 1) > 0

        slot_order = _split_at_medians(points[slot_points], depth)
        slot_points = slot_points[slot_order]
        valid_mask = is_first_copy[slot_order]

        self._query_blocks = points[slot_points].view(block_count, -1, 3)
        self._reference_blocks = torch.where(
            valid_mask.view(block_count, -1, 1), self._query_blocks, _PADDING_COORDINATE
        )
        self._box_minima, self._box_maxima = self._query_blocks.aminmax(dim=1)
        self._valid_slots = valid_mask.nonzero()[:, 0]
        self._slot_rows = (valid_mask.cumsum(0) - 1).int().view(block_count, -1)  # each slot's row of `self.points`
        self.order = slot_points[self._valid_slots]
        self.points = points[self.order]

    def find_nearest(self, k: int, queries: Self) -> tuple[Tensor, Tensor]:
        k = min(k, len(self.points))
        box_distances = self._compute_squared_box_distances(queries)

        # The k-th neighbours among a few near blocks give an upper bound on each query block's search radius.
        initial_count = min(_INITIAL_BLOCK_COUNT, len(self._reference_blocks))
        initial_counts = torch.full_like(queries._slot_rows[:, 0], initial_count)
        squared_radii = box_distances.new_empty(len(box_distances))
        for chunk in self._iterate_distances(queries, box_distances, initial_counts):
            squared_radii[chunk.query_blocks] = chunk.squared_distances.topk(k, largest=False).values.amax((1, 2))

        candidate_counts = (box_distances <= squared_radii[:, None]).sum(1).clamp(min=initial_count)
        indices = queries._slot_rows.new_empty(*queries._slot_rows.shape, k)
        distances = box_distances.new_empty(*queries._slot_rows.shape, k)
        for chunk in self._iterate_distances(queries, box_distances, candidate_counts):
            squared_distances, candidate_indices = chunk.squared_distances.topk(k, largest=False)
            candidate_rows = self._slot_rows[chunk.reference_blocks].flatten(1)
            nearest_rows = candidate_rows.gather(1, candidate_indices.flatten(1))
            indices[chunk.query_blocks] = nearest_rows.view_as(candidate_indices)
            distances[chunk.query_blocks] = squared_distances.sqrt()
        return queries._remove_padding(indices), queries._remove_padding(distances)

    def compute_covariance_features(self, names: Sequence[str], radius: float) -> Tensor:
        squared_radius = (radius + RADIUS_TOLERANCE) ** 2
        box_distances = self._compute_squared_box_distances(self)
        candidate_counts = (box_distances <= squared_radius).sum(1)
        # With one origin per block, the moments of all its points are one matrix product.
        origins = self._query_blocks[:, :1].double()
        moments = origins.new_empty(*self._slot_rows.shape, MOMENT_COUNT)
        for chunk in self._iterate_distances(self, box_distances, candidate_counts):
            candidates = self._reference_blocks[chunk.reference_blocks].flatten(1, 2) - origins[chunk.query_blocks]
            monomials = torch.stack(compute_monomials(*candidates.unbind(2)), 2)
            moments[chunk.query_blocks] = (chunk.squared_distances <= squared_radius).double() @ monomials
        relative_points = self._query_blocks - origins
        return evaluate_features(self._remove_padding(moments), self._remove_padding(relative_points), names)

    def sample_farthest_points(self, sample_count: int) -> Tensor:
        """The algorithm is sequential, so it runs on the CPU."""
        cpu_index = KdTreeIndex(self.points.cpu())
        return cpu_index.order[cpu_index.sample_farthest_points(sample_count)].to(self.points.device)

    def _remove_padding(self, slot_values: Tensor) -> Tensor:
        """Convert (blocks, slots, ...) values to (points, ...)."""
        return slot_values.flatten(0, 1)[self._valid_slots]

    def _compute_squared_box_distances(self, queries: Self) -> Tensor:
        """Return the (query blocks, reference blocks) squared distances between bounding boxes."""
        squared_distances = self._box_minima.new_zeros(len(queries._box_minima), len(self._box_minima))
        for axis in range(3):
            gaps_above = self._box_minima[:, axis] - queries._box_maxima[:, axis, None]
            gaps_below = queries._box_minima[:, axis, None] - self._box_maxima[:, axis]
            gaps = gaps_above.clamp_(min=gaps_below).clamp_(min=0)
            squared_distances.addcmul_(gaps, gaps)
        return squared_distances

    def _iterate_distances(
        self, queries: Self, box_distances: Tensor, candidate_counts: Tensor
    ) -> Iterator[_DistanceChunk]:
        """Yield the point distances from each query block to at least its `candidate_counts` nearest blocks."""
        sorted_counts, block_order = candidate_counts.sort(descending=True)
        counts = sorted_counts.tolist()
        start = 0
        while start < len(counts):
            # All blocks of a chunk use its first count, so end the chunk where the counts fall to half of that.
            candidate_count = counts[start]
            stop = bisect_left(counts, -candidate_count / 2, start + 1, key=operator.neg)
            pairs_per_block = candidate_count * self._reference_blocks.shape[1] * queries._query_blocks.shape[1]
            stop = min(stop, start + max(MAX_PAIRS_PER_CHUNK // pairs_per_block, 1))

            query_blocks = block_order[start:stop]
            reference_blocks = box_distances[query_blocks].topk(candidate_count, largest=False).indices
            query_points = queries._query_blocks[query_blocks]
            candidates = self._reference_blocks[reference_blocks].flatten(1, 2)
            squared_distances = query_points.new_zeros(*query_points.shape[:2], candidates.shape[1])
            for axis in range(3):
                offsets = query_points[:, :, axis, None] - candidates[:, None, :, axis]
                squared_distances.addcmul_(offsets, offsets)
            yield _DistanceChunk(query_blocks, reference_blocks, squared_distances)
            start = stop


def _split_at_medians(points: Tensor, depth: int) -> Tensor:
    """Return the permutation that halves `points` along the longest axis `depth` times. 2^depth divides their count."""
    order = torch.arange(len(points), device=points.device)
    for level in range(depth):
        blocks = points[order].view(2**level, -1, 3)
        split_axes = (blocks.amax(1) - blocks.amin(1)).argmax(1)
        sort_keys = blocks.take_along_dim(split_axes[:, None, None], 2)[..., 0]
        order = order.view(2**level, -1).gather(1, sort_keys.argsort(dim=1, stable=True)).view(-1)
    return order


TORCH_BACKEND = GeometryBackend(GridOperations(hash_points, compute_voxel_indices, compute_argmin_per_cell), BlockIndex)
