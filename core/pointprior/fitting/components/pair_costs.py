"""Fits the smoothing strength and the costs of pairs of classes."""

from functools import partial

import numpy as np

from pointprior.fitting.components.shields import evaluate_with_shields
from pointprior.fitting.dataset import UNSCORED
from pointprior.fitting.greedy_search import GreedySearch
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.adjacency import (
    ADJACENCY_NEIGHBOURS,
    NEUTRAL_COST,
    build_cost_table,
    compute_adjacency_costs,
    count_adjacencies,
)

_STRENGTHS = (15.0, 50.0, 150.0, 400.0, 900.0)
_INITIAL_STRENGTH_DIVISORS = (1, 4)
_COST_EXPONENTS = (1, 2)
_MIN_UNPROTECT_GAIN = 0.3
_COST_DIVISOR = 4
_COST_MULTIPLIER = 3
_COST_INCREMENT = 0.1  # lets a cost of zero rise
_MAX_TUNED_COST = 4
_MAX_DIRECTIONAL_PAIRS = 3


def fit_smoothing(search: GreedySearch) -> None:
    """Fit the strength, with pair costs from the adjacency of the true classes and shields for those that degrade."""
    cost_matrices = _estimate_cost_matrices(search)
    proposals = [
        _replace_costs(search, costs).with_overrides(strength=strength)
        for strength in _STRENGTHS
        for costs in cost_matrices
    ]
    initial_strength = search.initial_knowledge.smoothing.strength
    if initial_strength:
        for divisor in _INITIAL_STRENGTH_DIVISORS:
            proposals.append(search.knowledge.with_overrides(strength=initial_strength / divisor))
    search.select_best_candidate(proposals, evaluate=partial(evaluate_with_shields, search))
    _unprotect_small_classes(search)


def tune_pair_costs(search: GreedySearch) -> None:
    """Try a lower and a higher cost for each pair of classes that is still confused."""
    for pair in _find_confused_pairs(search):
        lower_costs = _build_current_costs(search)
        lower_costs[pair] /= _COST_DIVISOR
        higher_costs = _build_current_costs(search)
        higher_costs[pair] = min(_COST_MULTIPLIER * higher_costs[pair] + _COST_INCREMENT, _MAX_TUNED_COST)
        search.select_best_candidate([_replace_costs(search, lower_costs), _replace_costs(search, higher_costs)])


def fit_directional_costs(search: GreedySearch) -> None:
    """For the most confused pairs, try moving the whole cost to one class being above the other."""
    costs = _build_current_costs(search)
    pairs = [pair for pair in _find_confused_pairs(search) if costs[pair] > 0]
    for first, second in pairs[:_MAX_DIRECTIONAL_PAIRS]:
        cost = round(2 * costs[first, second].item(), 3)
        above = search.knowledge.smoothing.above
        proposals = []
        for upper, lower in ((first, second), (second, first)):
            upper_name = search.class_names[upper]
            row = above.get(upper_name, {}) | {search.class_names[lower]: cost}
            proposals.append(search.knowledge.with_overrides(above=above | {upper_name: row}))
        search.select_best_candidate(proposals)


def _estimate_cost_matrices(search: GreedySearch) -> list[np.ndarray]:
    """A pair that is adjacent in neither the truth nor the current labels gets the neutral cost."""
    class_count = len(search.class_names)
    truth = search.estimator.truth
    neighbour_indices = search.prediction.cloud.get_neighbours(ADJACENCY_NEIGHBOURS).indices
    true_counts = count_adjacencies(neighbour_indices, np.where(truth < class_count, truth, UNSCORED), class_count)
    scored_labels = np.where(truth >= 0, search.labels.astype(np.int64), UNSCORED)
    counts = true_counts + count_adjacencies(neighbour_indices, scored_labels, class_count)
    is_present = search.class_sizes > 0
    observed_mask = (counts + counts.T > 0) & np.outer(is_present, is_present)
    costs = compute_adjacency_costs(true_counts)
    return [np.where(observed_mask, costs**exponent, NEUTRAL_COST) for exponent in _COST_EXPONENTS]


def _unprotect_small_classes(search: GreedySearch) -> None:
    """A class with few true points can still gain from smoothing, if the classifier has many false positives of it."""
    for name, class_size in zip(search.class_names, search.class_sizes, strict=True):
        protected_classes = search.knowledge.protect
        if class_size and name in protected_classes and name not in search.initial_knowledge.protect:
            remaining = tuple(other for other in protected_classes if other != name)
            search.select_best_candidate([search.knowledge.with_overrides(protect=remaining)], _MIN_UNPROTECT_GAIN)


def _build_current_costs(search: GreedySearch) -> np.ndarray:
    return search.knowledge.smoothing.build_pair_costs(search.scheme, search.prediction.codes)


def _replace_costs(search: GreedySearch, costs: np.ndarray) -> Knowledge:
    table = build_cost_table(costs, search.prediction.codes, search.scheme, NEUTRAL_COST)
    return search.knowledge.with_overrides(costs=table, default_cost=NEUTRAL_COST, touches_only={}, unreliable=())


def _find_confused_pairs(search: GreedySearch) -> list[tuple[int, int]]:
    """Return unordered pairs of class indices, lower index first. Without smoothing, costs have no effect."""
    if not search.knowledge.smoothing.strength:
        return []
    return list(dict.fromkeys((min(confusion), max(confusion)) for confusion in search.find_confusions()))
