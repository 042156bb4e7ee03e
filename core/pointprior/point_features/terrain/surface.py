"""Fitting a raster surface to ground points, and computing heights above it."""

import numpy as np

from pointprior.point_features.terrain.constants import FINE_DENSITY
from pointprior.point_features.terrain.interpolation import fill_gaps
from pointprior.point_features.terrain.raster import Raster
from pointprior.runtime.thread_pool import parallel_map
from pointprior.spatial.tile_splitting import PointTile, split_points
from pointprior.spatial.voxel_grid import estimate_density

BLOCK_CELLS = 1200
"""Maximum width of a block in cells, excluding its buffer. It bounds a raster's memory for any extent of the points."""
BLOCK_BUFFER_CELLS = 150

_COARSE_DENSITY = 0.2  # points/m²
_SCATTERED_DENSITY = 0.002  # points/m²; the density estimate cannot fall much below this
_FINE_CELL_SIZE = 1.0
_MEDIUM_CELL_SIZE = 2.0
_COARSE_CELL_SIZE = 4.0
_FIT_ITERATIONS = 3


def select_cell_size(density: float) -> float:
    """Return the terrain's cell size in metres for `density` in points/m²."""
    if density >= FINE_DENSITY:
        return _FINE_CELL_SIZE
    if density >= _COARSE_DENSITY:
        return _MEDIUM_CELL_SIZE
    return _COARSE_CELL_SIZE


def widen_cell_size(cell_size: float, xyz: np.ndarray, density: float) -> float:
    """Return `cell_size`, or the spacing of scattered points, so that time follows the point count, not the area."""
    if density >= _SCATTERED_DENSITY or not len(xyz):
        return cell_size
    spacing = np.sqrt(np.ptp(xyz[:, :2], axis=0).prod() / len(xyz))
    return max(cell_size, float(2.0 ** np.floor(np.log2(max(spacing, 1)))))


def fit_surface(
    raster: Raster,
    xyz: np.ndarray,
    initial_surface: np.ndarray | None = None,
    max_residuals: np.ndarray | None = None,
    fixed_mask: np.ndarray | bool = False,
) -> np.ndarray:
    """Fit a surface to `xyz` by repeatedly adding each cell's mean residual and interpolating the empty cells.

    One iteration gives cell means, which are biased on slopes because points are not at cell centres; the later
    iterations remove that bias. With `max_residuals`, an iteration uses only the points within that distance, per
    cell, of the current surface, which starts as `initial_surface`. The cells in `fixed_mask` do not move.
    """
    surface = np.zeros(raster.shape) if initial_surface is None else initial_surface
    if max_residuals is None:
        max_residuals = np.full(raster.shape, np.inf)
    max_residuals = np.where(fixed_mask, -1, max_residuals)
    for _ in range(_FIT_ITERATIONS):
        residual_sums, counts = raster.accumulate_residuals(surface, xyz, max_residuals)
        surface = fill_gaps(surface + residual_sums / np.maximum(counts, 1), fixed_mask | (counts > 0))
    return surface


def compute_height_above_ground(xyz: np.ndarray, ground_mask: np.ndarray, density: float | None = None) -> np.ndarray:
    """Return each point's float32 height above a surface fitted to the points in `ground_mask`.

    `density`, in points/m², selects the cell size. If it is `None` or 0, it is estimated from `xyz`.
    In a block without ground points, the terrain is estimated from all its points.
    """
    density = density or estimate_density(xyz)
    cell_size = widen_cell_size(select_cell_size(density), xyz, density)
    heights = np.zeros(len(xyz), np.float32)

    def process_block(block: PointTile) -> None:
        has_all_points = len(block.indices) == len(xyz)
        block_xyz = xyz if has_all_points else xyz[block.indices]
        block_mask = ground_mask if has_all_points else ground_mask[block.indices]
        if block_mask.any():
            raster = Raster.from_points(block_xyz, cell_size)
            block_heights = raster.compute_heights(fit_surface(raster, block_xyz[block_mask]), block_xyz)
        else:
            block_heights = _estimate_heights(block_xyz, density)
        heights[block.indices[block.core_mask]] = block_heights[block.core_mask]

    blocks = split_points(xyz, np.inf, buffer=BLOCK_BUFFER_CELLS * cell_size, max_width=BLOCK_CELLS * cell_size)
    parallel_map(process_block, blocks)
    return heights


def _estimate_heights(xyz: np.ndarray, density: float) -> np.ndarray:
    # Imported here because it loads torch, and because it depends on this module.
    from pointprior.point_features.terrain.estimation import compute_terrain_features

    return compute_terrain_features(xyz, np.ones(len(xyz), bool), density, ["relative_elevation"])["relative_elevation"]
