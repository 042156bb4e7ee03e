"""Fits contrast-sensitive edge weights, which fall where a feature changes."""

import numpy as np

from pointprior.fitting.greedy_search import GreedySearch
from pointprior.refinement.adjacency import ADJACENCY_NEIGHBOURS
from pointprior.refinement.rounding import round_significant

_FEATURE_PREFIXES = ("intensity", "verticality", "sphericity")
_MIN_MEAN_DIFFERENCE = 1e-6
_SCALE_FACTOR = 2
_STRENGTH_FACTOR = 1.5  # compensates for the weight that an average edge loses


def fit_contrast(search: GreedySearch) -> None:
    """Try each suitable feature, at a scale proportional to its mean difference between neighbours."""
    knowledge = search.knowledge
    if not knowledge.smoothing.strength:
        return
    cloud = search.prediction.cloud
    farthest_neighbours = cloud.get_neighbours(ADJACENCY_NEIGHBOURS).indices[:, -1]
    proposals = []
    for name in search.features:
        if not name.startswith(_FEATURE_PREFIXES):
            continue
        values = cloud.get_feature(name).astype(np.float32)
        mean_difference = float(np.abs(np.nan_to_num(values[farthest_neighbours] - values)).mean())
        if mean_difference > _MIN_MEAN_DIFFERENCE:
            contrast = {name: round_significant(_SCALE_FACTOR * mean_difference)}
            strength = _STRENGTH_FACTOR * knowledge.smoothing.strength
            proposals.append(knowledge.with_overrides(contrast=contrast, strength=strength))
    search.select_best_candidate(proposals)
