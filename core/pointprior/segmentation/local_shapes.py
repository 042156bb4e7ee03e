"""The plane and the line that best fit each node of a graph together with its neighbours."""

from typing import NamedTuple

import numpy as np

from pointprior.point_features.covariance import compute_eigenvalues, compute_null_vector
from pointprior.runtime.jit import kernel
from pointprior.runtime.thread_pool import parallel_range
from pointprior.segmentation.graph import SampleGraph


class LocalShapes(NamedTuple):
    """Each array has shape (nodes, 3)."""

    deviations: np.ndarray
    """The standard deviations along the principal axes, in metres and in descending order."""
    directions: np.ndarray
    """The unit vector of the first axis."""
    normals: np.ndarray
    """The unit vector of the third axis, with z >= 0."""


def compute_local_shapes(graph: SampleGraph) -> LocalShapes:
    """Return the principal components of each node's neighbourhood."""
    shapes = LocalShapes(*np.empty((3, len(graph.xyz), 3), np.float32))
    parallel_range(_fit_neighbourhoods, len(graph.xyz), graph.xyz, graph.neighbours.indices, *shapes)
    return shapes


@kernel
def _fit_neighbourhoods(
    start: int,
    stop: int,
    xyz: np.ndarray,
    neighbour_indices: np.ndarray,
    deviations: np.ndarray,
    directions: np.ndarray,
    normals: np.ndarray,
) -> None:
    member_count = neighbour_indices.shape[1] + 1
    for node in range(start, stop):
        # Offsets are relative to the node, which therefore adds nothing to the sums.
        sum_x = sum_y = sum_z = 0.0
        sum_xx = sum_xy = sum_xz = sum_yy = sum_yz = sum_zz = 0.0
        for rank in range(member_count - 1):
            neighbour = neighbour_indices[node, rank]
            dx = xyz[neighbour, 0] - xyz[node, 0]
            dy = xyz[neighbour, 1] - xyz[node, 1]
            dz = xyz[neighbour, 2] - xyz[node, 2]
            sum_x += dx
            sum_y += dy
            sum_z += dz
            sum_xx += dx * dx
            sum_xy += dx * dy
            sum_xz += dx * dz
            sum_yy += dy * dy
            sum_yz += dy * dz
            sum_zz += dz * dz
        xx = (sum_xx - sum_x * sum_x / member_count) / member_count
        xy = (sum_xy - sum_x * sum_y / member_count) / member_count
        xz = (sum_xz - sum_x * sum_z / member_count) / member_count
        yy = (sum_yy - sum_y * sum_y / member_count) / member_count
        yz = (sum_yz - sum_y * sum_z / member_count) / member_count
        zz = (sum_zz - sum_z * sum_z / member_count) / member_count

        eigenvalues = compute_eigenvalues(xx, xy, xz, yy, yz, zz)
        largest, _, smallest = eigenvalues
        direction = compute_null_vector(xx - largest, xy, xz, yy - largest, yz, zz - largest)
        normal = compute_null_vector(xx - smallest, xy, xz, yy - smallest, yz, zz - smallest)
        for axis in range(3):
            deviations[node, axis] = np.sqrt(max(eigenvalues[axis], 0.0))
            directions[node, axis] = direction[axis]
            normals[node, axis] = normal[axis]
