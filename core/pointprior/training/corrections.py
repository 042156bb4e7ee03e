"""Fine-tuning from a user's corrections alone.

The locked points are the only labels. Every other point is held to the initial model's own prediction, unless it
resembles the corrected points: those are probably the same error, so they may take either class.
"""

from collections.abc import Sequence

import numpy as np

from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.progress import Progress
from pointprior.spatial.neighbours import find_nearest_among
from pointprior.training.labelled_points import UNLABELLED, build_class_mask

_MIN_CORRECTION_COUNT = 10  # of one confusion; fewer are single mistakes rather than a pattern
_SIMILARITY_QUANTILE = 0.1  # of the corrected points' log-odds, above which another point resembles them
_MAX_RELEASED_FRACTION = 0.3  # of the points that are predicted as the confused class
_RELEASE_RADIUS = 3.0  # metres around a corrected point
_MIN_PROBABILITY = 1e-12


def compute_anchor_masks(
    cloud: FeatureCloud, corrected_masks: np.ndarray, initial: Predictor, model_codes: Sequence[int]
) -> np.ndarray:
    """Return class masks for all points in tree order, given those of the corrected points (0 for the others)."""
    probabilities = initial.predict_probabilities(cloud, initial.compute_inputs(cloud), 0, Progress())
    mask_table = np.array([build_class_mask(model_codes, [code]) for code in initial.codes])
    predicted_indices = probabilities.argmax(1)
    anchor_masks = mask_table[predicted_indices]
    is_confused = (corrected_masks != UNLABELLED) & (corrected_masks & anchor_masks == 0)
    for predicted_index in np.unique(predicted_indices[is_confused]):
        indices = np.flatnonzero(predicted_indices == predicted_index)
        own_probabilities = probabilities[indices, predicted_index]
        for target_mask in np.unique(corrected_masks[indices][is_confused[indices]]):
            is_example = corrected_masks[indices] == target_mask
            distances = find_nearest_among(cloud.xyz[indices], cloud.xyz[indices[is_example]]).distances
            is_released = distances < _RELEASE_RADIUS
            target_probabilities = probabilities[np.ix_(indices, mask_table & target_mask != 0)].sum(1)
            if is_example.sum() >= _MIN_CORRECTION_COUNT:
                log_odds = np.log(np.maximum(target_probabilities, _MIN_PROBABILITY) / own_probabilities)
                threshold = max(
                    np.quantile(log_odds[is_example], _SIMILARITY_QUANTILE),
                    np.quantile(log_odds, 1 - _MAX_RELEASED_FRACTION),
                )
                is_released |= log_odds > threshold
            anchor_masks[indices[is_released]] |= target_mask
    return np.where(corrected_masks != UNLABELLED, corrected_masks, anchor_masks)
