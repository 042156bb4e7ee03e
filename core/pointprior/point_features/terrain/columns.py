"""The column summary of a cell: the lowest point of each of its lowest occupied layers, and its highest point.

It is all that the terrain network reads of a cell. The summary of a union is the summary of its parts' summaries, so
chunks can be summarised separately, and a tile's context needs only these points.
"""

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.spatial.constants import GRID_SHIFT

LAYER_COUNT = 4
HIGHEST_SLOT = LAYER_COUNT
EMPTY = -1
_LAYER_HEIGHT = 0.5  # metres


@inline_kernel
def _get_layer(z: float) -> float:
    return np.floor((z + GRID_SHIFT) / _LAYER_HEIGHT)


@inline_kernel
def _is_lower(xyz: np.ndarray, first: int, second: int) -> bool:
    """Compare by z, then x, then y, so that the summary does not depend on the point order."""
    if xyz[first, 2] != xyz[second, 2]:
        return xyz[first, 2] < xyz[second, 2]
    if xyz[first, 0] != xyz[second, 0]:
        return xyz[first, 0] < xyz[second, 0]
    return xyz[first, 1] < xyz[second, 1]


@kernel
def summarise_columns(xyz: np.ndarray, cell_indices: np.ndarray, cell_count: int) -> np.ndarray:
    """Return point indices (cell, slot): `LAYER_COUNT` slots in ascending order, then `HIGHEST_SLOT`, or `EMPTY`."""
    columns = np.full((cell_count, LAYER_COUNT + 1), EMPTY, np.int32)
    for point in range(len(xyz)):
        cell = cell_indices[point]
        if columns[cell, HIGHEST_SLOT] == EMPTY or _is_lower(xyz, columns[cell, HIGHEST_SLOT], point):
            columns[cell, HIGHEST_SLOT] = point
        layer = _get_layer(xyz[point, 2])
        for slot in range(LAYER_COUNT):
            occupant = columns[cell, slot]
            occupant_layer = np.inf if occupant == EMPTY else _get_layer(xyz[occupant, 2])
            if layer > occupant_layer:
                continue
            if layer < occupant_layer:
                for moved_slot in range(LAYER_COUNT - 1, slot, -1):
                    columns[cell, moved_slot] = columns[cell, moved_slot - 1]
                columns[cell, slot] = point
            elif _is_lower(xyz, point, occupant):
                columns[cell, slot] = point
            break
    return columns
