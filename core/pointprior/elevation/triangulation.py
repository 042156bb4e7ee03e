"""Linear interpolation on an alpha shape: the Delaunay triangles whose circumradius is at most a limit.

Such a triangle depends only on the vertices within twice that limit of any of its points.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import Delaunay, QhullError

from pointprior.runtime.jit import kernel

_MIN_VERTEX_COUNT = 3
_EDGE_TOLERANCE = 1e-9  # of a barycentric coordinate, so that a cell centre on an edge is in both triangles


class AlphaShape(NamedTuple):
    vertices: np.ndarray
    """Rows of x, y, z. x and y are in cells."""
    triangles: np.ndarray
    """Rows of three vertex indices."""
    boundary_mask: np.ndarray
    """The vertices that the triangles do not surround."""

    def fill_cells(self, values: np.ndarray, mask: np.ndarray) -> None:
        """Set the NaN `values` inside `mask` whose cell centre is in a triangle. Cell (0, 0) starts at x = y = 0."""
        _rasterize_triangles(self.vertices, self.triangles, values, mask)


def build_alpha_shape(vertices: np.ndarray, max_radius: float) -> AlphaShape:
    """`max_radius` is in cells."""
    no_triangles = AlphaShape(vertices, np.empty((0, 3), np.int32), np.ones(len(vertices), bool))
    if len(vertices) < _MIN_VERTEX_COUNT:
        return no_triangles
    try:
        triangulation = Delaunay(vertices[:, :2])
    except QhullError:  # the vertices are collinear
        return no_triangles
    triangles = triangulation.simplices
    is_accepted = _compute_circumradii(vertices, triangles) <= max_radius
    boundary_mask = np.zeros(len(vertices), bool)
    boundary_mask[triangles[~is_accepted]] = True
    boundary_mask[triangulation.convex_hull] = True
    return AlphaShape(vertices, triangles[is_accepted], boundary_mask)


def _compute_circumradii(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """A triangle without area gets infinity or NaN."""
    first, second, third = (vertices[:, 0] + 1j * vertices[:, 1])[triangles.T]
    first_edges = second - first
    second_edges = third - first
    doubled_areas = np.abs((first_edges.conj() * second_edges).imag)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.abs(first_edges * second_edges * (third - second)) / (2 * doubled_areas)


@kernel
def _rasterize_triangles(vertices: np.ndarray, triangles: np.ndarray, values: np.ndarray, mask: np.ndarray) -> None:
    row_count, column_count = values.shape
    for index in range(len(triangles)):
        x0, y0, z0 = vertices[triangles[index, 0]]
        x1, y1, z1 = vertices[triangles[index, 1]]
        x2, y2, z2 = vertices[triangles[index, 2]]
        determinant = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        for row in range(max(int(min(y0, y1, y2)), 0), min(int(max(y0, y1, y2)) + 1, row_count)):
            for column in range(max(int(min(x0, x1, x2)), 0), min(int(max(x0, x1, x2)) + 1, column_count)):
                if not (mask[row, column] and np.isnan(values[row, column])):
                    continue
                x_offset = column + 0.5 - x0
                y_offset = row + 0.5 - y0
                weight1 = (x_offset * (y2 - y0) - (x2 - x0) * y_offset) / determinant
                weight2 = ((x1 - x0) * y_offset - x_offset * (y1 - y0)) / determinant
                if min(weight1, weight2, 1 - weight1 - weight2) >= -_EDGE_TOLERANCE:
                    values[row, column] = z0 + weight1 * (z1 - z0) + weight2 * (z2 - z0)
