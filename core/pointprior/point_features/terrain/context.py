"""Thinning of the points around a tile to those that its terrain depends on."""

import numpy as np

from pointprior.point_features.terrain.columns import EMPTY, summarise_columns
from pointprior.spatial.voxel_grid import compute_voxel_indices

_CELL_WIDTH = 1.0  # the smallest cell of the terrain network; its larger cells are unions of these


def thin_terrain_context(xyz: np.ndarray) -> np.ndarray:
    """Return the coordinates, rounded to millimetres, of the points in each cell's column summary.

    The selected set does not depend on the point order, so chunks may be thinned separately and then together.
    """
    xyz = np.round(xyz, 3)
    columns = summarise_columns(xyz, *compute_voxel_indices(xyz, _CELL_WIDTH, np.inf))
    is_selected = np.zeros(len(xyz), bool)
    is_selected[columns[columns != EMPTY]] = True
    return np.compress(is_selected, xyz, 0)
