"""Estimates conservative knowledge from a classifier's output alone. No class code is given a meaning."""

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.adjacency import (
    ADJACENCY_NEIGHBOURS,
    NEUTRAL_COST,
    build_cost_table,
    compute_adjacency_costs,
    count_adjacencies,
)
from pointprior.refinement.prediction import Prediction
from pointprior.refinement.rounding import round_significant

_STRENGTH = 22.0
_LABELS_ONLY_STRENGTH = 44.0  # labels carry no uncertainty, so neighbours need more weight to change one
_PROBABILITY_FLOOR = 0.002
_MIN_CONFIDENCE = 0.7
_MIN_NEIGHBOUR_AGREEMENT = 0.7
_RARE_CLASS_FRACTION = 0.02
_RARE_CLASS_SHIELD = 0.35
_FALLOFF_SPACINGS = 3
_FALLOFF_RANGE = (0.001, 1000)  # metres
_SPACING_SAMPLE_POINTS = 20_000


def estimate_knowledge(prediction: Prediction, scheme: ClassScheme, labels_only: bool = False) -> Knowledge:
    """Return smoothing in which a pair of classes costs less the more often their confident points are adjacent.

    Rare classes are shielded or, if the probabilities were derived from `labels_only`, protected.
    """
    neighbours = prediction.cloud.get_neighbours(ADJACENCY_NEIGHBOURS)
    if not neighbours.indices.size:
        return Knowledge(scheme=scheme)
    class_count = len(prediction.codes)
    class_indices = np.where(prediction.unscored_mask, -1, prediction.initial_labels.astype(np.int64))
    class_sizes = np.bincount(class_indices[class_indices >= 0], minlength=class_count)
    rare_mask = class_sizes < _RARE_CLASS_FRACTION * class_sizes.sum()

    probabilities = prediction.probabilities
    max_probabilities = probabilities[np.arange(len(probabilities)), prediction.initial_labels]
    confident_mask = max_probabilities > _MIN_CONFIDENCE * probabilities.sum(1)
    if labels_only:
        agreement = (class_indices[neighbours.indices] == class_indices[:, None]).mean(1)
        confident_mask &= agreement >= _MIN_NEIGHBOUR_AGREEMENT
    adjacency_counts = count_adjacencies(neighbours.indices, np.where(confident_mask, class_indices, -1), class_count)
    # A rare class with no confident point keeps the low costs that the pseudo-counts give it.
    estimated_mask = adjacency_counts.any(1) | rare_mask
    costs = np.where(np.outer(estimated_mask, estimated_mask), compute_adjacency_costs(adjacency_counts), NEUTRAL_COST)

    knowledge = Knowledge(scheme=scheme, description="Estimated from the cloud.").with_overrides(
        floor=_PROBABILITY_FLOOR,
        falloff=_estimate_falloff(neighbours.distances),
        costs=build_cost_table(costs.round(2), prediction.codes, scheme, default_cost=1.0),
    )
    rare_classes = tuple(scheme.get_identifier(prediction.codes[index]) for index in np.flatnonzero(rare_mask))
    if labels_only:
        return knowledge.with_overrides(strength=_LABELS_ONLY_STRENGTH, protect=rare_classes)
    return knowledge.with_overrides(strength=_STRENGTH, shield=dict.fromkeys(rare_classes, _RARE_CLASS_SHIELD))


def _estimate_falloff(neighbour_distances: np.ndarray) -> float:
    distances = neighbour_distances[:: len(neighbour_distances) // _SPACING_SAMPLE_POINTS + 1]
    spacing = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    return round_significant(np.clip(_FALLOFF_SPACINGS * spacing, *_FALLOFF_RANGE))
