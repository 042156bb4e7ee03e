"""Fits small-class boosts as Mei et al. outline: class pairs from the confusion matrix, features by divergence."""

from typing import NamedTuple

import numpy as np

from pointprior.fitting.gain_estimator import Confusion
from pointprior.fitting.greedy_search import GreedySearch
from pointprior.knowledge.schema import Boost

_MAX_CONFUSIONS = 6
_CLOSENESS_AND_GAIN = ((0.5, 0.15), (0.5, 1.0), (0.2, 4.0))  # θp and θs: the paper's values, then stronger ones


class Split(NamedTuple):
    """Ordered by divergence."""

    divergence: float
    threshold_index: int
    is_small_class_above: bool


def fit_boosts(search: GreedySearch) -> None:
    """Try a boost for each of the costliest confusions in which the true class is the smaller one."""
    class_sizes = search.estimator.baseline.support
    for confusion in search.estimator.find_confusions(search.labels, _MAX_CONFUSIONS):
        is_predictable = confusion.true < len(search.class_names)
        if is_predictable and class_sizes[confusion.true] < class_sizes[confusion.predicted]:
            knowledge = search.knowledge
            search.select_best_candidate(
                knowledge.with_overrides(boosts=(*knowledge.boosts, boost))
                for boost in _propose_boosts(search, confusion)
            )


def find_best_split(small_class_bins: np.ndarray, large_class_bins: np.ndarray, threshold_count: int) -> Split:
    """Return the threshold that maximises the symmetric Kullback-Leibler divergence of two classes over its sides."""
    small_fractions = _compute_fractions_below(small_class_bins, threshold_count)
    large_fractions = _compute_fractions_below(large_class_bins, threshold_count)
    odds_ratios = small_fractions * (1 - large_fractions) / (large_fractions * (1 - small_fractions))
    divergences = (small_fractions - large_fractions) * np.log(odds_ratios)
    index = int(divergences.argmax())
    return Split(float(divergences[index]), index, bool(small_fractions[index] < large_fractions[index]))


def _compute_fractions_below(bin_indices: np.ndarray, threshold_count: int) -> np.ndarray:
    """Return the fraction of the points below each threshold, with Laplace smoothing."""
    counts_below = np.bincount(bin_indices, minlength=threshold_count + 1).cumsum()[:-1]
    return (counts_below + 1) / (len(bin_indices) + 2)


def _propose_boosts(search: GreedySearch, confusion: Confusion) -> list[Boost]:
    """Return boosts of several strengths, on the feature that separates the two classes best."""
    small_class_indices = np.flatnonzero(search.estimator.truth == confusion.true)
    large_class_indices = np.flatnonzero(search.estimator.truth == confusion.predicted)
    splits = []
    for name, (thresholds, bin_indices) in search.features.items():
        if len(thresholds):
            split = find_best_split(bin_indices[small_class_indices], bin_indices[large_class_indices], len(thresholds))
            splits.append((split, name))
    if not splits:
        return []
    split, feature = max(splits)
    threshold = float(search.features[feature].thresholds[split.threshold_index])
    return [
        Boost(
            winner=search.class_names[confusion.predicted],
            small=search.class_names[confusion.true],
            feature=feature,
            above=threshold if split.is_small_class_above else None,
            below=None if split.is_small_class_above else threshold,
            closeness=closeness,
            gain=gain,
        )
        for closeness, gain in _CLOSENESS_AND_GAIN
    ]
