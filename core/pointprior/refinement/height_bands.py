"""Splits groups of classes by height above the ground.

Before the MRF, the total probability of a group moves to the band of the point's height above the predicted ground,
so the group competes with the other classes as one. The MRF then changes the ground, so the bands are assigned again
from the height above the final ground.

The classifier need not have a class for every band. The nearest band that it has represents a missing one until the
final labels are assigned.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointprior.knowledge.schema import HeightBands, Knowledge
from pointprior.refinement.height import compute_height
from pointprior.refinement.log_probabilities import EXCLUDED_LOG_PROBABILITY
from pointprior.refinement.prediction import Prediction
from pointprior.refinement.result import RefinementResult


class _BandGroup(NamedTuple):
    limits: np.ndarray
    band_codes: np.ndarray
    band_class_indices: np.ndarray
    """The classifier's class that represents each band."""

    def find_bands(self, height: np.ndarray) -> np.ndarray:
        """Return the band index of each height. A height equal to a limit is in the lower band."""
        return np.searchsorted(self.limits.astype(height.dtype), height, side="left")

    def move_probability(self, log_probabilities: np.ndarray, point_indices: np.ndarray, bands: np.ndarray) -> None:
        """Give each point's total probability for the group to the class of its band, in place."""
        block = np.ix_(point_indices, np.unique(self.band_class_indices))
        totals = np.logaddexp.reduce(log_probabilities[block], axis=1)
        log_probabilities[block] = EXCLUDED_LOG_PROBABILITY
        log_probabilities[point_indices, self.band_class_indices[bands]] = totals


def apply_height_bands(log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge) -> np.ndarray:
    """Move each group's probability to the band of the height above the predicted ground. Works in place."""
    for group in _resolve_groups(prediction, knowledge):
        point_indices = np.flatnonzero(~prediction.kept_mask)
        bands = group.find_bands(prediction.get_height(knowledge.scheme)[point_indices])
        group.move_probability(log_probabilities, point_indices, bands)
    return log_probabilities


def enforce_height_bands(result: RefinementResult) -> RefinementResult:
    """Give each point of a group the band of its height above the final ground, unless its label is kept."""
    groups = _resolve_groups(result.prediction, result.knowledge)
    if not groups:
        return result
    height = compute_final_height(result)
    labels = result.labels.copy()
    class_indices = result.class_indices.copy()
    log_probabilities = result.log_probabilities.copy()
    for group in groups:
        point_indices = np.flatnonzero(np.isin(result.labels, group.band_codes) & ~result.kept_mask)
        bands = group.find_bands(height[point_indices])
        labels[point_indices] = group.band_codes[bands]
        class_indices[point_indices] = group.band_class_indices[bands]
        group.move_probability(log_probabilities, point_indices, bands)
    return replace(result, labels=labels, class_indices=class_indices, log_probabilities=log_probabilities)


def compute_final_height(result: RefinementResult) -> np.ndarray:
    """Return the height above the points that `result` labels as ground."""
    if result.prediction.fixed_height is not None:
        return result.prediction.fixed_height
    ground_codes = result.knowledge.scheme.get_role_codes("ground")
    return compute_height(result.prediction.cloud, np.isin(result.labels, ground_codes))


def _resolve_groups(prediction: Prediction, knowledge: Knowledge) -> list[_BandGroup]:
    """Return the groups of which the classifier has at least one class."""
    if not len(prediction.cloud):
        return []
    groups = [_resolve_group(bands, prediction.codes, knowledge) for bands in knowledge.height_bands]
    return [group for group in groups if group is not None]


def _resolve_group(bands: HeightBands, codes: list[int], knowledge: Knowledge) -> _BandGroup | None:
    band_codes = np.array(bands.get_codes(knowledge.scheme), np.uint8)
    predicted_bands = np.flatnonzero(np.isin(band_codes, codes))
    if not len(predicted_bands):
        return None
    band_distances = np.abs(np.arange(len(band_codes))[:, None] - predicted_bands)
    representative_codes = band_codes[predicted_bands[band_distances.argmin(1)]]
    class_indices = np.array([codes.index(code) for code in representative_codes])
    return _BandGroup(np.array(bands.limits), band_codes, class_indices)
