"""Fits the `calibration` table: temperature, floor and class offsets."""

from itertools import product

import numpy as np

from pointprior.fitting.greedy_search import GreedySearch
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.calibration import calibrate_probabilities

_TEMPERATURES = (1.0, 0.6, 0.8, 1.25, 1.6, 2.0, 3.0)  # the first wins a tie
_FLOORS = (1e-5, 1e-4, 1e-3, 0.005)
_MAX_LIKELIHOOD_POINTS = 20_000
_OFFSETS = (0.5, 1.0)
_MAX_OFFSET_F1 = 85


def fit_calibration(search: GreedySearch) -> None:
    """Fit temperature and floor by maximum likelihood. They change no label, but put later weights on one scale."""
    prediction = search.prediction
    truth = search.estimator.truth
    point_indices = np.flatnonzero((truth >= 0) & (truth < len(prediction.codes)))
    point_indices = point_indices[:: len(point_indices) // _MAX_LIKELIHOOD_POINTS + 1]
    probabilities = prediction.probabilities[point_indices]

    def compute_negative_log_likelihood(knowledge: Knowledge) -> float:
        log_probabilities = calibrate_probabilities(probabilities, prediction.codes, knowledge)
        return -float(log_probabilities[np.arange(len(point_indices)), truth[point_indices]].sum())

    proposals = [
        search.knowledge.with_overrides(temperature=temperature, floor=floor)
        for temperature, floor in product(_TEMPERATURES, _FLOORS)
    ]
    search.accept_knowledge(min(proposals, key=compute_negative_log_likelihood))


def fit_offsets(search: GreedySearch) -> None:
    """Try positive offsets for classes with a low F1. For other classes they would only fit the class frequencies."""
    f1_scores = search.estimator.compute_scores(search.labels).f1
    for class_index, name in enumerate(search.class_names):
        is_weak = search.class_sizes[class_index] > 0 and f1_scores[class_index] < _MAX_OFFSET_F1
        if is_weak and name not in search.knowledge.protect:
            knowledge = search.knowledge
            search.select_best_candidate(
                knowledge.with_overrides(offsets=knowledge.calibration.offsets | {name: offset}) for offset in _OFFSETS
            )
