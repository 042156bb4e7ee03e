"""Evidence about whole smooth patches of the raster, which the network's local decisions lack.

A patch is a connected area without steps. It is mostly one surface, so its cells' probabilities are pooled.
"""

import numpy as np
from scipy import ndimage

from pointprior.point_features.terrain.breaklines import find_step_cells
from pointprior.point_features.terrain.candidates import Candidates, Plane
from pointprior.runtime.jit import inline_kernel, kernel

# The upper bound lets the network reject a roof that a ramp joins to the ground's patch.
_POOLED_PROBABILITY_RANGE = (0.01, 0.8)
_MIN_LAND_CELLS = 200
_MAX_OPEN_DROP_CUE = 0.35  # a patch with a drop on only one of its four sides is not enclosed, as a roof is
_OPEN_PATCH_ODDS = 6.0
_MIN_RAISED_DROP_CUE = 0.42  # drops on two sides, as a roof in the corner of a tile has
_RAISED_PATCH_ODDS = 0.005
_MAX_TRENCH_WIDTH = 50.0  # metres
_MIN_TRENCH_DEPTH = 1.5  # metres
_LEVEL_TOLERANCE = 0.75  # metres
_MIN_RETURNING_FRACTION = 0.5
_ISLAND_ODDS = 1e4


@inline_kernel
def _cross_drop(
    surface: np.ndarray, patches: np.ndarray, is_land: np.ndarray, i: int, j: int, di: int, dj: int, max_cells: int
) -> tuple[bool, bool]:
    """Return whether the surface drops outside the patch, and whether a step then leads back to land at its level."""
    last_deep_distance = 0
    for distance in range(1, max_cells):
        x = i + distance * di
        y = j + distance * dj
        if not (0 <= x < surface.shape[0] and 0 <= y < surface.shape[1]) or patches[x, y] == patches[i, j]:
            break
        depth = surface[i, j] - surface[x, y]
        if depth >= _MIN_TRENCH_DEPTH:
            last_deep_distance = distance
        elif last_deep_distance and patches[x, y]:
            is_across_step = patches[x - di, y - dj] == 0
            return True, is_across_step and is_land[patches[x, y]] and abs(depth) < _LEVEL_TOLERANCE
    return last_deep_distance > 0, False


@kernel
def _find_land_across_trenches(
    surface: np.ndarray, patches: np.ndarray, is_land: np.ndarray, is_candidate: np.ndarray, max_cells: int
) -> np.ndarray:
    """Return the candidate patches that mostly face land of their own level across a canal or a cutting."""
    drop_counts = np.zeros(len(is_land))
    return_counts = np.zeros(len(is_land))
    for i, j in np.ndindex(surface.shape):
        if is_candidate[patches[i, j]]:
            for di, dj in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                drops, returns = _cross_drop(surface, patches, is_land, i, j, di, dj, max_cells)
                drop_counts[patches[i, j]] += drops
                return_counts[patches[i, j]] += returns
    return return_counts > _MIN_RETURNING_FRACTION * drop_counts


def compute_patch_odds(candidates: Candidates, terrain_probabilities: np.ndarray) -> np.ndarray:
    """Return a factor for each cell's odds of terrain. A cell at a step takes the lowest factor around it, at most 1.

    `terrain_probabilities` is flat, and is that of each cell's supported candidate, or 0 for an empty cell.
    """
    surface = candidates.planes[Plane.SUPPORTED]
    cell_size = candidates.raster.cell_size
    patches = ndimage.label(~find_step_cells(surface, cell_size))[0]
    flat_patches = patches.ravel()
    is_occupied = candidates.planes[Plane.LAYER_COUNT].ravel() > 0
    cell_counts = np.maximum(np.bincount(flat_patches, is_occupied), 1)
    means = np.clip(np.bincount(flat_patches, terrain_probabilities) / cell_counts, *_POOLED_PROBABILITY_RANGE)
    odds = means / (1 - means)

    is_large = cell_counts >= _MIN_LAND_CELLS
    is_large[0] = False
    drop_cues = np.bincount(flat_patches, candidates.planes[-1].ravel() * is_occupied) / cell_counts
    odds[is_large & (drop_cues < _MAX_OPEN_DROP_CUE) & (odds < 1)] = _OPEN_PATCH_ODDS
    is_uncertain = means < _POOLED_PROBABILITY_RANGE[1]
    # A missing seed is interpolated over, whereas a false one swallows a roof.
    odds[~is_large & is_uncertain & (drop_cues > _MIN_RAISED_DROP_CUE)] *= _RAISED_PATCH_ODDS
    is_land = is_large & (odds >= 1)
    max_cells = int(_MAX_TRENCH_WIDTH / cell_size)
    is_doubtful = is_large & is_uncertain & (drop_cues >= _MAX_OPEN_DROP_CUE)
    odds[_find_land_across_trenches(surface, patches, is_land, is_doubtful, max_cells)] = _ISLAND_ODDS
    odds[0] = 1
    cell_odds = odds[patches]
    return np.where(patches == 0, ndimage.minimum_filter(cell_odds, 3), cell_odds).ravel()
