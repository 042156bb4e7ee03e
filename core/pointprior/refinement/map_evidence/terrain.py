"""The evidence of a DTM for the ground."""

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.map_layers import DTM_LAYER, DTM_RELIEF, get_layer_feature
from pointprior.refinement.map_evidence.classes import get_role_codes
from pointprior.refinement.map_evidence.support import compute_class_probability
from pointprior.refinement.map_evidence.terms import EvidenceTerm
from pointprior.refinement.prediction import Prediction

# Natural logarithms of likelihood ratios.
_ON_TERRAIN_LOG_RATIO = 2.0
_STRUCTURE_ON_TERRAIN_LOG_RATIO = 7.0
# Too weak to overrule a confident classifier: an embankment may be newer than the DTM.
_ABOVE_TERRAIN_LOG_RATIO = -3.0

_RELIEF_FRACTION = 0.25  # of the local relief, added to the tolerance
_ABOVE_TERRAIN_TOLERANCES = 3.0  # the height, in tolerances, at which the evidence against ground is complete
_MAX_WATER_PROBABILITY = 0.2
_MIN_STRUCTURE_PROBABILITY = 0.5
_MIN_NEIGHBOUR_FRACTION = 0.8
_NEIGHBOUR_COUNT = 10


def compute_terrain_terms(prediction: Prediction, scheme: ClassScheme, accuracy: float) -> list[EvidenceTerm]:
    """Favour ground on the DTM, and disfavour it above. Points below it get no evidence, since earth may be removed."""
    heights = prediction.map_features[get_layer_feature(DTM_LAYER).name]
    tolerances = accuracy + _RELIEF_FRACTION * prediction.map_features[DTM_RELIEF]
    relative_heights = heights / tolerances
    # A DTM follows a water surface as it does the ground.
    land_mask = compute_class_probability(prediction, get_role_codes(scheme, "water")) < _MAX_WATER_PROBABILITY

    on_terrain_mask = np.abs(relative_heights) < 1
    on_indices = np.flatnonzero(on_terrain_mask & land_mask)
    closeness = 1 - np.abs(relative_heights[on_indices])
    above_indices = np.flatnonzero(relative_heights > 1)
    clearance = np.minimum((relative_heights[above_indices] - 1) / (_ABOVE_TERRAIN_TOLERANCES - 1), 1)

    # A whole surface that lies on the terrain is no roof and no crown. The foot of a wall is not such a surface.
    structure_codes = get_role_codes(scheme, "building", "bridge", "high_vegetation", "medium_vegetation")
    structure_mask = compute_class_probability(prediction, structure_codes) > _MIN_STRUCTURE_PROBABILITY
    structure_indices = np.flatnonzero(structure_mask & on_terrain_mask)
    neighbour_indices = prediction.cloud.get_neighbours(_NEIGHBOUR_COUNT).indices[structure_indices]
    neighbour_counts = on_terrain_mask[neighbour_indices].sum(axis=1)
    structure_indices = structure_indices[neighbour_counts >= _MIN_NEIGHBOUR_FRACTION * _NEIGHBOUR_COUNT]
    return [
        EvidenceTerm(on_indices, _ON_TERRAIN_LOG_RATIO * closeness),
        EvidenceTerm(above_indices, _ABOVE_TERRAIN_LOG_RATIO * clearance),
        EvidenceTerm(structure_indices, _STRUCTURE_ON_TERRAIN_LOG_RATIO, structure_codes),
    ]
