"""The evidence of building footprints."""

import numpy as np
from scipy.spatial import KDTree

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.map_layers import BUILDINGS_LAYER, get_coverage_name, get_layer_feature
from pointprior.refinement.map_evidence.classes import get_role_codes
from pointprior.refinement.map_evidence.roofs import RoofFinder
from pointprior.refinement.map_evidence.support import compute_class_probability
from pointprior.refinement.map_evidence.terms import EvidenceTerm
from pointprior.refinement.prediction import Prediction

# Natural logarithms of likelihood ratios.
_ROOF_LOG_RATIO = 9.0
_STRUCTURE_LOG_RATIO = 3.0
_OUTSIDE_LOG_RATIO = -1.0

# Metres. Facades, balconies and chimneys lie beside, below or just above a roof; a crown is higher.
_MIN_STRUCTURE_HEIGHT = 0.5
_MAX_HEIGHT_ABOVE_ROOF = 0.5
_MAX_ROOF_DISTANCE = 1.0


def compute_building_terms(prediction: Prediction, scheme: ClassScheme, accuracy: float) -> list[EvidenceTerm]:
    """Favour building on the roofs that the footprints confirm and under them, and disfavour it elsewhere."""
    distances = prediction.map_features[get_layer_feature(BUILDINGS_LAYER).name]
    ground_probability = compute_class_probability(prediction, get_role_codes(scheme, "ground", "water"))
    finder = RoofFinder(prediction.cloud, distances, accuracy, ground_probability)
    roof_mask = finder.find_roofs()

    candidate_mask = ~roof_mask & (distances < accuracy) & (finder.heights > _MIN_STRUCTURE_HEIGHT)
    structure_indices = _select_points_under_roofs(prediction.cloud.xyz, np.flatnonzero(candidate_mask), roof_mask)
    outside_mask = ~roof_mask & (distances > accuracy) & prediction.map_features[get_coverage_name(BUILDINGS_LAYER)]
    return [
        EvidenceTerm(np.flatnonzero(roof_mask), _ROOF_LOG_RATIO, prediction.codes),
        EvidenceTerm(structure_indices, _STRUCTURE_LOG_RATIO, prediction.codes),
        EvidenceTerm(np.flatnonzero(outside_mask), _OUTSIDE_LOG_RATIO),
    ]


def _select_points_under_roofs(xyz: np.ndarray, candidate_indices: np.ndarray, roof_mask: np.ndarray) -> np.ndarray:
    roof_xyz = xyz[roof_mask]
    roof_tree = KDTree(roof_xyz[:, :2], balanced_tree=False)
    _, nearest_indices = roof_tree.query(xyz[candidate_indices, :2], distance_upper_bound=_MAX_ROOF_DISTANCE)
    found_mask = nearest_indices < len(roof_xyz)
    found_indices = candidate_indices[found_mask]
    return found_indices[xyz[found_indices, 2] - roof_xyz[nearest_indices[found_mask], 2] < _MAX_HEIGHT_ABOVE_ROOF]
