"""Exact farthest-point sampling, accelerated by the k-d tree.

Each node stores the largest distance from any of its points to the nearest sample. A new sample cannot change a node
whose box is farther away than that distance, so each iteration updates only the nodes around the sample.
"""

import numpy as np

from pointprior.runtime.jit import kernel
from pointprior.spatial.kdtree import FIRST_CHILD, MAX_X, MAX_Y, MAX_Z, MIN_X, MIN_Y, MIN_Z, START, STOP, KdTree


@kernel
def sample_farthest_points(tree: KdTree, sample_count: int) -> np.ndarray:
    """Return `sample_count` tree indices, starting with 0, or fewer if only duplicates of the samples remain."""
    coordinates = tree.coordinates
    nodes = tree.nodes
    boxes = tree.boxes
    zero = np.float32(0)
    # All distances are squared.
    point_distances = np.full(len(tree.order), np.inf, np.float32)
    max_distances = np.full(len(nodes), np.inf, np.float32)
    farthest_points = nodes[:, START].copy()
    samples = np.empty(sample_count, np.int32)
    queue = np.zeros(len(nodes), np.int32)
    for sample_index in range(sample_count):
        if max_distances[0] == 0:
            return samples[:sample_index]
        sample = farthest_points[0]
        samples[sample_index] = sample
        x, y, z = coordinates[0, sample], coordinates[1, sample], coordinates[2, sample]

        # Collect the affected nodes, breadth first.
        queue_size = 1
        queue_index = 0
        while queue_index < queue_size:
            child = nodes[queue[queue_index], FIRST_CHILD]
            queue_index += 1
            if not child:
                continue
            for node in range(child, child + 2):
                dx = max(boxes[node, MIN_X] - x, x - boxes[node, MAX_X], zero)
                dy = max(boxes[node, MIN_Y] - y, y - boxes[node, MAX_Y], zero)
                dz = max(boxes[node, MIN_Z] - z, z - boxes[node, MAX_Z], zero)
                if dx * dx + dy * dy + dz * dz < max_distances[node]:
                    queue[queue_size] = node
                    queue_size += 1

        # Update them in reverse, so that children precede their parents.
        for queue_index in range(queue_size - 1, -1, -1):
            node = queue[queue_index]
            child = nodes[node, FIRST_CHILD]
            if child:
                farther_child = child + (max_distances[child + 1] > max_distances[child])
                max_distances[node] = max_distances[farther_child]
                farthest_points[node] = farthest_points[farther_child]
                continue
            max_distances[node] = -1
            for point in range(nodes[node, START], nodes[node, STOP]):
                dx = coordinates[0, point] - x
                dy = coordinates[1, point] - y
                dz = coordinates[2, point] - z
                point_distances[point] = min(point_distances[point], dx * dx + dy * dy + dz * dz)
                if point_distances[point] > max_distances[node]:
                    max_distances[node] = point_distances[point]
                    farthest_points[node] = point
    return samples
