"""Steps in a raster surface: walls and cliffs."""

import numpy as np
from scipy import ndimage

from pointprior.point_features.terrain.raster import Raster

_MIN_STEP_SLOPE = 0.7  # rise per cell size, in excess of the adjoining slope
_ADJOINING_SLOPE_FACTOR = 1.5
_CLIFF_SLOPE = 2.0
_CUE_DISTANCES = (24, 64, 200)  # cells
_MAX_DROP_DISTANCE = 200  # cells
_CUE_HEIGHT_SCALE = 2.5  # metres
STEP_CUE_COUNT = len(_CUE_DISTANCES) + 1


def _compute_steps(elevations: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the differences along axis 0 that are cliffs or do not continue the adjoining slope, and 0 elsewhere."""
    differences = np.diff(elevations, axis=0)
    slopes = np.abs(differences) / cell_size
    padded_slopes = np.pad(slopes, ((1, 1), (0, 0)), mode="edge")
    adjoining_slopes = np.minimum(padded_slopes[:-2], padded_slopes[2:])
    is_step = slopes > np.minimum(_MIN_STEP_SLOPE + _ADJOINING_SLOPE_FACTOR * adjoining_slopes, _CLIFF_SLOPE)
    return differences * is_step


def find_step_cells(surface: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the mask of the cells on either side of a step."""
    is_step = np.zeros(surface.shape, bool)
    for elevations, is_step_view in ((surface, is_step), (surface.T, is_step.T)):
        has_step = _compute_steps(elevations, cell_size) != 0
        is_step_view[:-1] |= has_step
        is_step_view[1:] |= has_step
    return is_step


def compute_step_cues(surface: np.ndarray, cell_size: float) -> np.ndarray:
    """Return `STEP_CUE_COUNT` planes that tell how far each cell stands above its surroundings by steps alone.

    Along each of the four axis directions the steps are summed and the slopes ignored. The first planes give the net
    drop at each of `_CUE_DISTANCES`, and the last the deepest drop on the way. Each is compressed to (-1, 1) and
    averaged over the directions: a roof has a drop in all four, a plateau in one or two, and an island in a moat has
    no net drop.
    """
    cues = np.zeros((STEP_CUE_COUNT, *surface.shape), np.float32)
    for elevations, cue_views in ((surface, cues), (surface.T, cues.transpose(0, 2, 1))):
        levels = np.pad(np.cumsum(_compute_steps(elevations, cell_size), axis=0), ((1, 0), (0, 0))) / _CUE_HEIGHT_SCALE
        rows = np.arange(len(levels))
        for direction in (-1, 1):
            for cue, distance in zip(cue_views, _CUE_DISTANCES, strict=False):
                cue += np.tanh(levels - levels[np.clip(rows + direction * distance, 0, len(rows) - 1)])
            origin = -direction * _MAX_DROP_DISTANCE // 2
            lowest_levels = ndimage.minimum_filter1d(levels, _MAX_DROP_DISTANCE + 1, 0, mode="nearest", origin=origin)
            cue_views[-1] += np.tanh(levels - lowest_levels)
    return cues / 4


def compute_step_aware_heights(
    raster: Raster, surface: np.ndarray, is_step: np.ndarray, xyz: np.ndarray, cell_indices: np.ndarray
) -> np.ndarray:
    """Return heights above `surface`.

    A raster cannot place a step within a cell, so near one any point between its foot and its top has height 0.
    """
    heights = raster.compute_heights(surface, xyz)
    near_indices = np.flatnonzero(ndimage.maximum_filter(is_step, 3).ravel()[cell_indices])
    near_cells = cell_indices[near_indices]
    foot = ndimage.minimum_filter(surface, 3).ravel()[near_cells]
    top = ndimage.maximum_filter(surface, 3).ravel()[near_cells]
    z = xyz[near_indices, 2]
    heights[near_indices] = z - np.clip(z, foot, top)
    return heights
