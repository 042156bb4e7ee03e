"""Exact k-nearest-neighbour search.

The query points of one leaf traverse the tree together, one SIMD lane each. A candidate is a 64-bit key with the bits
of its squared distance above its point index, so one integer comparison orders by distance and breaks ties by index.
Each lane has a sorted column of its k best keys, into which candidates are inserted without branches.
"""

from typing import NamedTuple

import numpy as np

from pointprior.runtime.jit import fastmath_kernel, inline_kernel
from pointprior.runtime.thread_pool import parallel_range
from pointprior.spatial.kdtree import (
    FIRST_CHILD,
    LEAF_SIZE,
    MAX_DEPTH,
    MAX_X,
    MAX_Y,
    MAX_Z,
    MIN_X,
    MIN_Y,
    MIN_Z,
    START,
    STOP,
    KdTree,
    build_kdtree,
    compute_squared_box_distance,
)

_INDEX_BITS = 32
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_MAX_FLOAT32_BITS = 0x7F7FFFFF
_EMPTY_KEY = _MAX_FLOAT32_BITS << _INDEX_BITS
_LEAVES_PER_CHUNK = 512


class Neighbours(NamedTuple):
    """(queries, k) arrays, nearest neighbour first. Rows and indices are in tree order."""

    indices: np.ndarray
    distances: np.ndarray


def find_nearest(tree: KdTree, k: int, query_tree: KdTree) -> Neighbours:
    """Return the `min(k, tree.size)` nearest points of `tree` for each point of `query_tree`."""
    return _search_tree(tree, query_tree, min(k, tree.size), exclude_self=False)


def find_nearest_others(tree: KdTree, k: int) -> Neighbours:
    """Return the `min(k, tree.size - 1)` nearest points for each point of `tree`, excluding the point itself."""
    other_count = max(tree.size - 1, 0)
    return _search_tree(tree, tree, min(k, other_count), exclude_self=True)


def find_nearest_among(xyz: np.ndarray, reference_xyz: np.ndarray) -> Neighbours:
    """Return the nearest row of `reference_xyz` for each row of `xyz`, as one-dimensional arrays in input order.

    Both arrays may be in map coordinates. `reference_xyz` must not be empty.
    """
    origin = reference_xyz[len(reference_xyz) // 2]
    query_tree = build_kdtree(xyz - origin)
    reference_tree = build_kdtree(reference_xyz - origin)
    neighbours = find_nearest(reference_tree, 1, query_tree)
    indices = np.empty(len(xyz), np.int64)
    indices[query_tree.order] = reference_tree.order[neighbours.indices[:, 0]]
    distances = np.empty(len(xyz), np.float32)
    distances[query_tree.order] = neighbours.distances[:, 0]
    return Neighbours(indices, distances)


def _search_tree(tree: KdTree, query_tree: KdTree, k: int, exclude_self: bool) -> Neighbours:
    indices = np.empty((query_tree.size, k), np.int32)
    distances = np.empty((query_tree.size, k), np.float32)
    if k:
        arguments = (tree, query_tree, exclude_self, indices, distances)
        parallel_range(_search_leaves, len(query_tree.leaves), *arguments, chunk_size=_LEAVES_PER_CHUNK)
    return Neighbours(indices, distances)


@inline_kernel
def _pack_key(squared_distance: np.float32, point: int) -> np.int64:
    return (np.int64(np.float32(squared_distance).view(np.int32)) << _INDEX_BITS) | point


@inline_kernel
def _can_improve_any_lane(boxes: np.ndarray, node: int, queries: np.ndarray, worst_keys: np.ndarray) -> bool:
    """Return whether the box of `node` is closer to any query than that query's k-th neighbour."""
    min_x, min_y, min_z = boxes[node, MIN_X], boxes[node, MIN_Y], boxes[node, MIN_Z]
    max_x, max_y, max_z = boxes[node, MAX_X], boxes[node, MAX_Y], boxes[node, MAX_Z]
    zero = np.float32(0)
    improvable_count = 0
    for lane in range(len(worst_keys)):
        x, y, z = queries[lane], queries[LEAF_SIZE + lane], queries[2 * LEAF_SIZE + lane]
        dx = max(min_x - x, x - max_x, zero)
        dy = max(min_y - y, y - max_y, zero)
        dz = max(min_z - z, z - max_z, zero)
        improvable_count += _pack_key(dx * dx + dy * dy + dz * dz, 0) < worst_keys[lane]
    return improvable_count > 0


@inline_kernel
def _insert_candidates(coordinates: np.ndarray, start: int, stop: int, queries: np.ndarray, keys: np.ndarray) -> int:
    """Insert the points `start:stop` into each lane's sorted column of `keys`, and return the largest k-th key.

    The last row of `keys` is scratch space for the candidate being inserted.
    """
    k = keys.shape[0] - 1
    lane_count = keys.shape[1]
    for point in range(start, stop):
        x, y, z = coordinates[0, point], coordinates[1, point], coordinates[2, point]
        improved_count = 0
        for lane in range(lane_count):
            dx = queries[lane] - x
            dy = queries[LEAF_SIZE + lane] - y
            dz = queries[2 * LEAF_SIZE + lane] - z
            key = _pack_key(dx * dx + dy * dy + dz * dz, point)
            keys[k, lane] = key
            improved_count += key < keys[k - 1, lane]
        if improved_count:
            for rank in range(k):
                for lane in range(lane_count):
                    stored_key = keys[rank, lane]
                    candidate_key = keys[k, lane]
                    keys[rank, lane] = min(stored_key, candidate_key)
                    keys[k, lane] = max(stored_key, candidate_key)
    max_key = 0
    for lane in range(lane_count):
        max_key = max(max_key, keys[k - 1, lane])
    return max_key


@inline_kernel
def _unpack_keys(
    keys: np.ndarray, start: int, stop: int, exclude_self: bool, indices: np.ndarray, distances: np.ndarray
) -> None:
    for point in range(start, stop):
        lane = min(point - start, LEAF_SIZE - 1)  # the duplicates of an oversized leaf share the last lane
        skipped_count = 0
        for rank in range(indices.shape[1]):
            skipped_count |= exclude_self & ((keys[rank, lane] & _INDEX_MASK) == point)
            key = keys[rank + skipped_count, lane]
            indices[point, rank] = key & _INDEX_MASK
            distances[point, rank] = np.sqrt(np.int32(key >> _INDEX_BITS).view(np.float32))


@fastmath_kernel
def _search_leaves(
    first_leaf: int,
    stop_leaf: int,
    tree: KdTree,
    query_tree: KdTree,
    exclude_self: bool,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    coordinates = tree.coordinates
    nodes = tree.nodes
    boxes = tree.boxes
    k = indices.shape[1] + exclude_self
    queries = np.empty(3 * LEAF_SIZE, np.float32)  # the x of every lane, then y, then z
    stack = np.empty(MAX_DEPTH, np.int32)
    keys = np.empty((k + 1, LEAF_SIZE), np.int64)
    worst_keys = keys[k - 1]
    for leaf in query_tree.leaves[first_leaf:stop_leaf]:
        start = query_tree.nodes[leaf, START]
        stop = query_tree.nodes[leaf, STOP]
        for axis in range(3):
            for lane in range(LEAF_SIZE):
                queries[axis * LEAF_SIZE + lane] = query_tree.coordinates[axis, min(start + lane, stop - 1)]
        keys[:] = _EMPTY_KEY
        max_key = _EMPTY_KEY
        stack[0] = 0
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            child = nodes[node, FIRST_CHILD]
            if _pack_key(compute_squared_box_distance(boxes, node, query_tree.boxes, leaf), 0) > max_key:
                continue
            if child:
                second_distance = compute_squared_box_distance(boxes, child + 1, query_tree.boxes, leaf)
                first_distance = compute_squared_box_distance(boxes, child, query_tree.boxes, leaf)
                is_second_nearer = second_distance < first_distance
                stack[stack_size] = child + 1 - is_second_nearer
                stack[stack_size + 1] = child + is_second_nearer  # the nearer child is visited first
                stack_size += 2
            elif _can_improve_any_lane(boxes, node, queries, worst_keys):
                # An oversized leaf contains only duplicates, of which k are sufficient.
                candidate_stop = min(nodes[node, STOP], nodes[node, START] + max(LEAF_SIZE, k))
                max_key = _insert_candidates(coordinates, nodes[node, START], candidate_stop, queries, keys)
        _unpack_keys(keys, start, stop, exclude_self, indices, distances)
