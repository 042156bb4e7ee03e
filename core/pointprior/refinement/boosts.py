"""The small-class boost: equation 2 of Mei et al."""

import numpy as np

from pointprior.knowledge.schema import Boost, Knowledge
from pointprior.refinement.prediction import Prediction


def apply_boosts(log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge) -> np.ndarray:
    """Raise the second most probable class where a boost's conditions hold.

    Every boost tests the input probabilities, so their order is irrelevant. As in the paper, nothing is renormalised.
    """
    if not knowledge.boosts:
        return log_probabilities
    point_indices = np.arange(len(log_probabilities))
    first_classes = log_probabilities.argmax(1)
    first_log_probabilities = log_probabilities[point_indices, first_classes]
    boosted = log_probabilities.copy()
    boosted[point_indices, first_classes] = -np.inf
    second_classes = boosted.argmax(1)
    boosted[point_indices, first_classes] = first_log_probabilities
    probability_ratios = np.exp(log_probabilities[point_indices, second_classes] - first_log_probabilities)

    features = prediction.get_features((boost.feature for boost in knowledge.boosts), knowledge.scheme)
    for boost in knowledge.boosts:
        winner_mask = prediction.get_class_mask(knowledge.scheme, boost.winner)[first_classes]
        small_mask = prediction.get_class_mask(knowledge.scheme, boost.small)[second_classes]
        candidate_indices = np.flatnonzero(winner_mask & small_mask & (probability_ratios > boost.closeness))
        boosted_indices = candidate_indices[_is_in_range(features[boost.feature][candidate_indices], boost)]
        boosted[boosted_indices, second_classes[boosted_indices]] += np.log1p(boost.gain)
    return boosted


def _is_in_range(values: np.ndarray, boost: Boost) -> np.ndarray:
    lower_bound = -np.inf if boost.above is None else boost.above
    upper_bound = np.inf if boost.below is None else boost.below
    return (lower_bound < values) & (values < upper_bound)
