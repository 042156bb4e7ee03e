"""The step of the refinement that applies the standard map layers.

A map is older and coarser than the cloud, and it has no heights. So a layer never labels the points in an outline. It
adds evidence where the points' own geometry agrees with it, and the rules and the MRF then weigh that evidence.

To add a standard layer, write a function from (prediction, scheme, accuracy) to terms, and list it here.
"""

from dataclasses import replace

import numpy as np

from pointprior.knowledge.map_layers import (
    BUILDINGS_LAYER,
    DEFAULT_DTM_ACCURACY,
    DEFAULT_OUTLINE_ACCURACY,
    DTM_LAYER,
    WATER_LAYER,
    get_layer_feature,
)
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.log_probabilities import log_softmax
from pointprior.refinement.map_evidence.buildings import compute_building_terms
from pointprior.refinement.map_evidence.classes import find_layer_codes
from pointprior.refinement.map_evidence.terms import add_evidence
from pointprior.refinement.map_evidence.terrain import compute_terrain_terms
from pointprior.refinement.map_evidence.water import compute_water_terms
from pointprior.refinement.prediction import Prediction

# Each layer sees the probabilities that the earlier ones leave: roofs stand on the terrain, and water replaces it.
_STEPS = (
    (DTM_LAYER, compute_terrain_terms, DEFAULT_DTM_ACCURACY),
    (BUILDINGS_LAYER, compute_building_terms, DEFAULT_OUTLINE_ACCURACY),
    (WATER_LAYER, compute_water_terms, DEFAULT_OUTLINE_ACCURACY),
)


def apply_map_layers(
    log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge
) -> tuple[np.ndarray, Prediction]:
    """Return the log-probabilities with the evidence of the layers in `prediction.map_features`, and their prediction.

    The later steps measure `height` from the ground of that prediction. Without layers, both arguments are returned.
    """
    if not prediction.map_features or not len(prediction.cloud):
        return log_probabilities, prediction
    codes_by_layer = find_layer_codes(knowledge)
    for name, compute_terms, default_accuracy in _STEPS:
        if name not in codes_by_layer or get_layer_feature(name).name not in prediction.map_features:
            continue
        layer = knowledge.map_layers[name]
        log_probabilities = log_probabilities.copy()
        for term in compute_terms(prediction, knowledge.scheme, layer.accuracy or default_accuracy):
            add_evidence(log_probabilities, prediction.codes, codes_by_layer[name], term, layer.weight)
        log_probabilities = log_softmax(log_probabilities)
        prediction = replace(prediction, probabilities=np.exp(log_probabilities))
    return log_probabilities, prediction
