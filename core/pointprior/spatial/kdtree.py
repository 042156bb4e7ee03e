"""A k-d tree whose leaves are small enough to be searched as one SIMD batch.

Each node is split at the midpoint of its bounding box, along the longest axis. The points are permuted in place, so
every node covers a contiguous range of the resulting *tree order*, in which spatial neighbours are close in memory.
"""

from typing import NamedTuple

import numpy as np

from pointprior.runtime.jit import fastmath_kernel, inline_kernel, kernel

LEAF_SIZE = 32
"""Maximum point count of a leaf. A larger leaf contains only duplicates of one point."""

MAX_DEPTH = 1024
"""Size of a traversal stack. Halving a float32 box on three axes terminates before this depth."""

# Columns of `KdTree.nodes`. The second child follows the first; FIRST_CHILD is 0 for a leaf.
START, STOP, FIRST_CHILD = range(3)
# Columns of `KdTree.boxes`.
MIN_X, MIN_Y, MIN_Z, MAX_X, MAX_Y, MAX_Z = range(6)


class KdTree(NamedTuple):
    """Node 0 is the root."""

    coordinates: np.ndarray
    """(3, points) float32, in tree order."""
    order: np.ndarray
    """The input index of each point in tree order."""
    nodes: np.ndarray
    """(nodes, 3) int32: START, STOP and FIRST_CHILD."""
    boxes: np.ndarray
    """(nodes, 6) float32 bounding boxes: MIN_X to MAX_Z."""
    leaves: np.ndarray
    """The node index of each leaf, in tree order."""

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def points(self) -> np.ndarray:
        """(points, 3) view of `coordinates`."""
        return self.coordinates.T


def build_kdtree(centred_points: np.ndarray) -> KdTree:
    """Build the tree of (points, 3) coordinates, which must be near the origin because they are cast to float32."""
    coordinates = np.array(centred_points.T, np.float32, order="C")
    order = np.arange(len(centred_points), dtype=np.int32)
    nodes, boxes, leaves = _build_nodes(coordinates, order)
    return KdTree(coordinates, order, nodes, boxes, leaves)


@inline_kernel
def compute_squared_box_distance(boxes: np.ndarray, node: int, other_boxes: np.ndarray, other_node: int) -> np.float32:
    """Return the squared distance between `boxes[node]` and `other_boxes[other_node]`."""
    squared_distance = np.float32(0)
    for axis in range(3):
        gap_above = boxes[node, MIN_X + axis] - other_boxes[other_node, MAX_X + axis]
        gap_below = other_boxes[other_node, MIN_X + axis] - boxes[node, MAX_X + axis]
        gap = max(gap_above, gap_below, np.float32(0))
        squared_distance += gap * gap
    return squared_distance


@inline_kernel
def _flip_negative_bits(bits: np.int32) -> np.int32:
    """Map float32 bits to an int32 with the same ordering. The mapping is its own inverse."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@fastmath_kernel
def _compute_bounds(values: np.ndarray) -> tuple[np.float32, np.float32]:
    # LLVM vectorises integer minima but not floating-point minima, so compare the bits.
    bits = values.view(np.int32)
    min_key = _flip_negative_bits(bits[0])
    max_key = min_key
    for index in range(len(bits)):
        key = _flip_negative_bits(bits[index])
        min_key = min(min_key, key)
        max_key = max(max_key, key)
    minimum = np.int32(_flip_negative_bits(min_key)).view(np.float32)
    maximum = np.int32(_flip_negative_bits(max_key)).view(np.float32)
    return minimum, maximum


@kernel
def _partition_points(
    keys: np.ndarray, second_axis: np.ndarray, third_axis: np.ndarray, order: np.ndarray, pivot: np.float32
) -> int:
    """Move the points with `keys < pivot` to the front of all four arrays, and return their count."""
    boundary = np.uint64(0)
    # An unconditional swap is faster than an unpredictable branch.
    for index in range(len(keys)):
        key = keys[index]
        keys[index], keys[boundary] = keys[boundary], key
        second_axis[index], second_axis[boundary] = second_axis[boundary], second_axis[index]
        third_axis[index], third_axis[boundary] = third_axis[boundary], third_axis[index]
        order[index], order[boundary] = order[boundary], order[index]
        boundary += np.uint64(key < pivot)
    return np.int64(boundary)  # type: ignore[return-value]


@kernel
def _build_nodes(coordinates: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Permute `coordinates` and `order` into tree order, and return the nodes, boxes and leaves."""
    point_count = len(order)
    # Allocated for the worst case; pages that are never written use no memory.
    nodes = np.empty((2 * point_count + 1, 3), np.int32)
    boxes = np.empty((2 * point_count + 1, 6), np.float32)
    leaves = np.empty(point_count, np.int32)
    stack = np.zeros(MAX_DEPTH, np.int32)
    nodes[0, START] = 0
    nodes[0, STOP] = point_count
    node_count = min(point_count, 1)
    stack_size = node_count
    leaf_count = 0
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        start = nodes[node, START]
        stop = nodes[node, STOP]

        split_axis = 0
        max_extent = np.float32(0)
        for axis in range(3):
            minimum, maximum = _compute_bounds(coordinates[axis, start:stop])
            boxes[node, MIN_X + axis] = minimum
            boxes[node, MAX_X + axis] = maximum
            if maximum - minimum > max_extent:
                split_axis = axis
                max_extent = maximum - minimum
        if stop - start <= LEAF_SIZE or max_extent == 0:
            nodes[node, FIRST_CHILD] = 0
            leaves[leaf_count] = node
            leaf_count += 1
            continue

        pivot = boxes[node, MIN_X + split_axis] + max_extent / np.float32(2)
        if pivot <= boxes[node, MIN_X + split_axis]:  # the bounds are adjacent float32 values
            pivot = boxes[node, MAX_X + split_axis]
        middle = start + _partition_points(
            coordinates[split_axis, start:stop],
            coordinates[(split_axis + 1) % 3, start:stop],
            coordinates[(split_axis + 2) % 3, start:stop],
            order[start:stop],
            pivot,
        )
        first_child = node_count
        nodes[node, FIRST_CHILD] = first_child
        nodes[first_child, START] = start
        nodes[first_child, STOP] = middle
        nodes[first_child + 1, START] = middle
        nodes[first_child + 1, STOP] = stop
        node_count += 2
        stack[stack_size] = first_child + 1
        stack[stack_size + 1] = first_child
        stack_size += 2
    return nodes[:node_count].copy(), boxes[:node_count].copy(), leaves[:leaf_count].copy()
