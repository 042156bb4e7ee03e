"""The evidence of water outlines."""

import numpy as np
from scipy.spatial import KDTree

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.map_layers import WATER_LAYER, get_coverage_name, get_layer_feature
from pointprior.refinement.map_evidence.classes import get_role_codes
from pointprior.refinement.map_evidence.support import compute_class_probability
from pointprior.refinement.map_evidence.terms import EvidenceTerm
from pointprior.refinement.prediction import Prediction
from pointprior.spatial.voxel_grid import compute_voxel_indices

# Natural logarithms of likelihood ratios.
_SURFACE_LOG_RATIO = 7.0
_OUTSIDE_LOG_RATIO = -2.0

_MIN_SURFACE_PROBABILITY = 0.5
_CELL_SIZE = 3.0  # metres
_LEVEL_CELL_COUNT = 24  # the nearest occupied cells from which a level is estimated
_LEVEL_QUANTILES = (0.1, 0.5)
# Metres. On a level surface, the two quantiles differ by less; a slope of 3 % exceeds it.
_MAX_LEVEL_SPREAD = 0.12
_LEVEL_TOLERANCE = 0.2  # metres


def compute_water_terms(prediction: Prediction, scheme: ClassScheme, accuracy: float) -> list[EvidenceTerm]:
    """Favour water on the lowest level surface in an outline, and so not on banks, boats, bridges or sloping land."""
    distances = prediction.map_features[get_layer_feature(WATER_LAYER).name]
    outside_mask = (distances > accuracy) & prediction.map_features[get_coverage_name(WATER_LAYER)]
    terms = [EvidenceTerm(np.flatnonzero(outside_mask), _OUTSIDE_LOG_RATIO)]

    ground_codes = get_role_codes(scheme, "ground")
    surface_probability = compute_class_probability(prediction, ground_codes + get_role_codes(scheme, "water"))
    surface_mask = (distances < 0) & (surface_probability > _MIN_SURFACE_PROBABILITY) & prediction.cloud.usable_mask
    if not surface_mask.any():
        return terms
    cell_xyz = _compute_cell_medians(prediction.cloud.xyz[surface_mask])
    cell_tree = KDTree(cell_xyz[:, :2])
    cell_levels = _estimate_levels(cell_tree, cell_xyz)

    candidate_indices = np.flatnonzero(distances < accuracy)
    candidate_xyz = prediction.cloud.xyz[candidate_indices]
    _, nearest_cells = cell_tree.query(candidate_xyz[:, :2])
    level_indices = candidate_indices[np.abs(candidate_xyz[:, 2] - cell_levels[nearest_cells]) < _LEVEL_TOLERANCE]
    # The evidence is complete inside the outline, and falls to zero at `accuracy` outside it.
    membership = np.minimum(1 - distances[level_indices] / accuracy, 1)
    confused_codes = ground_codes + get_role_codes(scheme, "low_vegetation")
    return [*terms, EvidenceTerm(level_indices, _SURFACE_LOG_RATIO * membership, confused_codes)]


def _compute_cell_medians(xyz: np.ndarray) -> np.ndarray:
    """Return the point of median height of each occupied cell."""
    cell_indices, _ = compute_voxel_indices(xyz, _CELL_SIZE, np.inf)
    order = np.lexsort((xyz[:, 2], cell_indices))
    counts = np.bincount(cell_indices)
    return xyz[order[np.cumsum(counts) - counts + counts // 2]]


def _estimate_levels(cell_tree: KDTree, cell_xyz: np.ndarray) -> np.ndarray:
    """Return the water level around each cell; NaN where the lower half of the nearby cells is not level."""
    neighbour_ranks = np.arange(1, min(_LEVEL_CELL_COUNT, len(cell_xyz)) + 1)
    _, neighbour_indices = cell_tree.query(cell_xyz[:, :2], k=neighbour_ranks)
    low_heights, median_heights = np.quantile(cell_xyz[neighbour_indices, 2], _LEVEL_QUANTILES, axis=1)
    return np.where(median_heights - low_heights < _MAX_LEVEL_SPREAD, median_heights, np.nan)
