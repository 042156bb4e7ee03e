"""RandLA-Net's relative positions. The reference implementation is in `randlanet.encode_relative_positions`."""

import numpy as np
import torch
from torch import Tensor

from pointprior.models.cpu_kernels.dispatch import OFFSET_COMPRESSION, to_array
from pointprior.runtime.jit import kernel
from pointprior.runtime.thread_pool import parallel_range

POSITION_WIDTH = 4
"""The channels of a relative position: dx, dy, dz and distance."""


def compute_relative_positions(points: Tensor, neighbour_indices: Tensor) -> Tensor:
    """Return the (neighbours, points, `POSITION_WIDTH`) compressed offset and distance of each neighbour."""
    positions = np.empty((*neighbour_indices.shape, POSITION_WIDTH), np.float32)
    parallel_range(_fill_positions, len(points), to_array(points), to_array(neighbour_indices), positions)
    return torch.from_numpy(positions)


@kernel
def _fill_positions(
    start: int, stop: int, points: np.ndarray, neighbour_indices: np.ndarray, positions: np.ndarray
) -> None:
    one = np.float32(1)
    for rank in range(len(neighbour_indices)):
        # Unsigned indices skip numba's check for negative indices.
        for point in range(np.uint32(start), np.uint32(stop)):
            neighbour = points[np.uint32(neighbour_indices[rank, point])]
            centre = points[point]
            dx = neighbour[0] - centre[0]
            dy = neighbour[1] - centre[1]
            dz = neighbour[2] - centre[2]
            distance = np.sqrt(dx * dx + dy * dy + dz * dz)
            scale = one / (one + np.float32(OFFSET_COMPRESSION) * distance)
            position = positions[rank, point]
            position[0] = dx * scale
            position[1] = dy * scale
            position[2] = dz * scale
            position[3] = distance * scale
