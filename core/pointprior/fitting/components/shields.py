"""Limits the smoothing strength for the classes that it would erode."""

import numpy as np

from pointprior.fitting.gain_estimator import COMMON_CLASS_POINTS
from pointprior.fitting.greedy_search import Candidate, GreedySearch
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.rounding import round_significant

GENTLE_STRENGTH = 40.0  # removes isolated errors, and preserves thin objects

_RARE_CLASS_FRACTION = 0.01
_MAX_ATTEMPTS = 3


def evaluate_with_shields(search: GreedySearch, knowledge: Knowledge) -> Candidate:
    """Evaluate `knowledge` with a fitted `shield` table.

    Rare classes start at `GENTLE_STRENGTH`. A class that degrades is reduced to it, or from there to no smoothing.
    """
    estimator = search.estimator
    strength = knowledge.smoothing.strength
    scores_before = estimator.compute_scores(search.labels)
    max_rare_size = max(COMMON_CLASS_POINTS, _RARE_CLASS_FRACTION * search.class_sizes.sum())
    rare_mask = (search.class_sizes > 0) & (search.class_sizes < max_rare_size)
    max_strengths = np.where(rare_mask, GENTLE_STRENGTH, np.inf)
    for _ in range(_MAX_ATTEMPTS):
        shield = {
            name: round_significant(max_strength / strength)
            for name, max_strength in zip(search.class_names, max_strengths, strict=True)
            if max_strength < strength
        }
        candidate = search.evaluate_knowledge(knowledge.with_overrides(shield=shield))
        scores_after = estimator.compute_scores(candidate.labels)
        degraded_mask = estimator.find_newly_degraded_classes(scores_before, scores_after)[: len(max_strengths)]
        if not degraded_mask.any():
            break
        reduced_strengths = np.where(np.minimum(max_strengths, strength) > GENTLE_STRENGTH, GENTLE_STRENGTH, 0)
        max_strengths = np.where(degraded_mask, reduced_strengths, max_strengths)
    return candidate
