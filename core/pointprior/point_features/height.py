"""Height features: relative to the dataset's z range, and within a vertical cylinder."""

from collections.abc import Sequence

import numpy as np

from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.jit import fastmath_kernel, inline_kernel
from pointprior.runtime.thread_pool import parallel_range
from pointprior.spatial.constants import RADIUS_TOLERANCE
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
)

_POINTS_PER_CHUNK = 16384


def compute_normalised_z(cloud: FeatureCloud, names: Sequence[str], radius: float) -> dict[str, np.ndarray]:
    """Compute z scaled so that the dataset's z range becomes 0 to 1."""
    min_z, max_z = cloud.statistics.z_range
    z_extent = (max_z - min_z) or 1
    return {"normalised_z": ((cloud.xyz[:, 2] - min_z) / z_extent).astype(np.float32)}


def compute_cylinder_heights(cloud: FeatureCloud, names: Sequence[str], radius: float) -> dict[str, np.ndarray]:
    """Compute the height above the lowest point, and the z extent, within a vertical cylinder around each point.

    `height_range` distinguishes the base of a wall from a car, which have the same height above the ground.
    """
    heights_above_lowest = compute_height_above_lowest(cloud.tree, radius)
    features = {"height_above_lowest": heights_above_lowest}
    if "height_range" in names:
        depths_below_highest = compute_height_above_lowest(_negate_z(cloud.tree), radius)
        features["height_range"] = heights_above_lowest + depths_below_highest
    return features


def _negate_z(tree: KdTree) -> KdTree:
    signs = np.array([1, 1, -1], np.float32)
    boxes = tree.boxes[:, [MIN_X, MIN_Y, MAX_Z, MAX_X, MAX_Y, MIN_Z]] * np.tile(signs, 2)
    return tree._replace(coordinates=tree.coordinates * signs[:, None], boxes=np.ascontiguousarray(boxes))


def compute_height_above_lowest(tree: KdTree, radius: float) -> np.ndarray:
    """Return the height of each point above the lowest one within `radius` metres horizontally, in tree order."""
    heights = np.empty(tree.size, np.float32)
    squared_radius = np.float32((radius + RADIUS_TOLERANCE) ** 2)
    parallel_range(_search_lowest_points, tree.size, tree, squared_radius, heights, chunk_size=_POINTS_PER_CHUNK)
    return heights


@inline_kernel
def _compute_squared_horizontal_distance(boxes: np.ndarray, node: int, x: np.float32, y: np.float32) -> np.float32:
    dx = max(boxes[node, MIN_X] - x, x - boxes[node, MAX_X], np.float32(0))
    dy = max(boxes[node, MIN_Y] - y, y - boxes[node, MAX_Y], np.float32(0))
    return dx * dx + dy * dy


@fastmath_kernel
def _search_lowest_points(start: int, stop: int, tree: KdTree, squared_radius: np.float32, heights: np.ndarray) -> None:
    """Branch and bound. The previous point's result is the initial bound, and usually prunes most of the tree."""
    xs, ys, zs = tree.coordinates[0], tree.coordinates[1], tree.coordinates[2]
    nodes = tree.nodes
    boxes = tree.boxes
    stack = np.empty(MAX_DEPTH, np.int32)
    lowest = start
    for point in range(start, stop):
        x, y = xs[point], ys[point]
        if (xs[lowest] - x) ** 2 + (ys[lowest] - y) ** 2 > squared_radius:
            lowest = point
        stack[0] = 0
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if boxes[node, MIN_Z] >= zs[lowest]:
                continue
            if _compute_squared_horizontal_distance(boxes, node, x, y) > squared_radius:
                continue
            child = nodes[node, FIRST_CHILD]
            if child:
                is_second_lower = boxes[child + 1, MIN_Z] < boxes[child, MIN_Z]
                stack[stack_size] = child + 1 - is_second_lower
                stack[stack_size + 1] = child + is_second_lower  # the lower child is visited first
                stack_size += 2
                continue
            for other in range(nodes[node, START], min(nodes[node, STOP], nodes[node, START] + LEAF_SIZE)):
                if zs[other] < zs[lowest] and (xs[other] - x) ** 2 + (ys[other] - y) ** 2 <= squared_radius:
                    lowest = other
        heights[point] = zs[point] - zs[lowest]
