"""Selects the feature thresholds at which a rule against a class is plausible."""

from collections.abc import Mapping

import numpy as np

from pointprior.fitting.binning import BinnedFeature
from pointprior.fitting.gain_estimator import GainEstimator

_MIN_CROSSING_FRACTION = 0.6
_MIN_ADJACENCIES = 100
_MAX_FRACTION_BEYOND_LIMIT = 0.25

type ThresholdMasks = dict[str, np.ndarray]
"""For each feature, a mask of shape (classes, 2, thresholds). The middle index is 0 for `<=` and 1 for `>`."""


def find_border_thresholds(
    neighbour_indices: np.ndarray, features: Mapping[str, BinnedFeature], estimator: GainEstimator
) -> ThresholdMasks:
    """Return the thresholds that define a class: most of its adjacencies with some other class cross them.

    The 1.5 m limit of medium vegetation is such a threshold. The height of a tile's tallest tree is not.
    """
    truth = estimator.truth
    class_count = estimator.class_count
    neighbour_truth = truth[neighbour_indices]
    is_boundary = (neighbour_truth != truth[:, None]) & (neighbour_truth >= 0) & (truth >= 0)[:, None]
    points, ranks = np.nonzero(is_boundary)
    neighbours = neighbour_indices[points, ranks]
    pair_indices = truth[points].astype(np.int64) * class_count + truth[neighbours]
    adjacency_counts = np.bincount(pair_indices, minlength=class_count**2).reshape(class_count, class_count, 1)

    def find_crossed_thresholds(lower_bins: np.ndarray, upper_bins: np.ndarray, bin_count: int) -> np.ndarray:
        """An adjacency crosses the thresholds between its two bins: a cumulative sum of +1 and -1 counts them."""
        is_ascending = lower_bins < upper_bins
        row_offsets = pair_indices[is_ascending] * bin_count
        table_size = class_count**2 * bin_count
        starts = np.bincount(row_offsets + lower_bins[is_ascending], minlength=table_size)
        ends = np.bincount(row_offsets + upper_bins[is_ascending], minlength=table_size)
        crossing_counts = (starts - ends).reshape(class_count, class_count, bin_count).cumsum(2)[..., :-1]
        is_border = crossing_counts >= _MIN_CROSSING_FRACTION * adjacency_counts
        return (is_border & (adjacency_counts >= _MIN_ADJACENCIES)).any(1)

    masks = {}
    for name, feature in features.items():
        point_bins = feature.bin_indices[points]
        neighbour_bins = feature.bin_indices[neighbours]
        lower_borders = find_crossed_thresholds(neighbour_bins, point_bins, feature.bin_count)
        upper_borders = find_crossed_thresholds(point_bins, neighbour_bins, feature.bin_count)
        masks[name] = np.stack([lower_borders, upper_borders], 1)
    return masks


def find_limit_thresholds(features: Mapping[str, BinnedFeature], estimator: GainEstimator) -> ThresholdMasks:
    """Return the thresholds beyond which a class has few true points."""
    scored_mask = estimator.truth >= 0
    class_sizes = np.maximum(estimator.baseline.support, 1)[:, None]
    masks = {}
    for name, feature in features.items():
        cell_indices = estimator.truth[scored_mask] * feature.bin_count + feature.bin_indices[scored_mask]
        histogram = np.bincount(cell_indices, minlength=estimator.class_count * feature.bin_count)
        fractions_below = histogram.reshape(-1, feature.bin_count).cumsum(1)[:, :-1] / class_sizes
        masks[name] = np.stack([fractions_below, 1 - fractions_below], 1) <= _MAX_FRACTION_BEYOND_LIMIT
    return masks
