"""The geometry of an elevation raster: binning points into cells, and sampling a surface between cell centres."""

from typing import NamedTuple, Self

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.spatial.constants import GRID_SHIFT

_MIN_CELLS_PER_AXIS = 2  # bilinear interpolation needs two


class Raster(NamedTuple):
    """A grid of square cells. A *surface* is a float64 array of `shape`, indexed [x, y], of cell-centre elevations."""

    min_x: float
    min_y: float
    cell_size: float
    shape: tuple[int, int]

    @classmethod
    def from_points(cls, xyz: np.ndarray, cell_size: float) -> Self:
        """Return the raster that covers `xyz`, aligned to multiples of `cell_size` so that all tiles share cells."""
        min_x, x_cell_count = _cover_axis(xyz[:, 0], cell_size)
        min_y, y_cell_count = _cover_axis(xyz[:, 1], cell_size)
        return cls(min_x, min_y, cell_size, (x_cell_count, y_cell_count))

    @property
    def cell_count(self) -> int:
        return self.shape[0] * self.shape[1]

    def compute_cell_indices(self, xyz: np.ndarray) -> np.ndarray:
        """Return each point's index into a flattened surface. The points must lie inside the raster."""
        x_indices = ((xyz[:, 0] - self.min_x) / self.cell_size).astype(np.int32)
        y_indices = ((xyz[:, 1] - self.min_y) / self.cell_size).astype(np.int32)
        return x_indices * np.int32(self.shape[1]) + y_indices

    def compute_cell_centres(self) -> np.ndarray:
        """Return the (cell_count, 3) cell centres, with z = 0, in the order of a flattened surface."""
        x_indices, y_indices = np.indices(self.shape).reshape(2, -1)
        centres = np.zeros((self.cell_count, 3))
        centres[:, 0] = self.min_x + (x_indices + 0.5) * self.cell_size
        centres[:, 1] = self.min_y + (y_indices + 0.5) * self.cell_size
        return centres

    def compute_heights(self, surface: np.ndarray, xyz: np.ndarray) -> np.ndarray:
        """Return each point's height above `surface`, interpolated bilinearly and extrapolated past the edge cells."""
        return _compute_heights(surface, xyz, self.min_x, self.min_y, self.cell_size)

    def accumulate_residuals(
        self, surface: np.ndarray, xyz: np.ndarray, max_residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum and the count, per cell, of the heights above `surface` within ± that cell's `max_residuals`.

        The points must lie inside the raster.
        """
        return _accumulate_residuals(surface, xyz, max_residuals, self.min_x, self.min_y, self.cell_size)


def _cover_axis(coordinates: np.ndarray, cell_size: float) -> tuple[float, int]:
    """Return the start and the cell count of an aligned axis that covers `coordinates`."""
    first_cell = np.floor((coordinates.min() + GRID_SHIFT) / cell_size)
    start = float(first_cell * cell_size - GRID_SHIFT)
    cell_count = int((coordinates.max() - start) / cell_size) + 1
    return start, max(cell_count, _MIN_CELLS_PER_AXIS)


@inline_kernel
def _sample_bilinear(surface: np.ndarray, grid_x: float, grid_y: float) -> float:
    """Return the elevation at a position given in cells from the raster's corner."""
    i = min(max(int(grid_x - 0.5), 0), surface.shape[0] - 2)
    j = min(max(int(grid_y - 0.5), 0), surface.shape[1] - 2)
    x_fraction = grid_x - 0.5 - i
    y_fraction = grid_y - 0.5 - j
    west_elevation = surface[i, j] * (1 - y_fraction) + surface[i, j + 1] * y_fraction
    east_elevation = surface[i + 1, j] * (1 - y_fraction) + surface[i + 1, j + 1] * y_fraction
    return west_elevation * (1 - x_fraction) + east_elevation * x_fraction


@kernel
def _compute_heights(surface: np.ndarray, xyz: np.ndarray, min_x: float, min_y: float, cell_size: float) -> np.ndarray:
    heights = np.empty(len(xyz))
    for point in range(len(xyz)):
        grid_x = (xyz[point, 0] - min_x) / cell_size
        grid_y = (xyz[point, 1] - min_y) / cell_size
        heights[point] = xyz[point, 2] - _sample_bilinear(surface, grid_x, grid_y)
    return heights


@kernel
def _accumulate_residuals(
    surface: np.ndarray, xyz: np.ndarray, max_residuals: np.ndarray, min_x: float, min_y: float, cell_size: float
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros(surface.shape)
    counts = np.zeros(surface.shape, np.int32)
    for point in range(len(xyz)):
        grid_x = (xyz[point, 0] - min_x) / cell_size
        grid_y = (xyz[point, 1] - min_y) / cell_size
        residual = xyz[point, 2] - _sample_bilinear(surface, grid_x, grid_y)
        i, j = int(grid_x), int(grid_y)
        is_inlier = abs(residual) <= max_residuals[i, j]
        sums[i, j] += residual * is_inlier
        counts[i, j] += is_inlier
    return sums, counts
