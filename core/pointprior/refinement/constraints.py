"""Hard constraints on the labels: locked points, protected classes, and input labels that are kept."""

from typing import NamedTuple

import numpy as np

from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.log_probabilities import EXCLUDED_LOG_PROBABILITY
from pointprior.refinement.prediction import NOT_LOCKED, Prediction

_LOCKED_OTHER_LOG_PROBABILITY = -10.0  # of each class other than a locked point's own


class StartingLabels(NamedTuple):
    """The labels before smoothing."""

    class_indices: np.ndarray
    fixed_mask: np.ndarray
    """The locked points and those of a protected class, which the solver must not change."""


def apply_locks(log_probabilities: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Make each locked point certain of its label, so that the rules of its neighbours use that label."""
    return prediction.replace_locked_rows(log_probabilities, label_value=0, other_value=_LOCKED_OTHER_LOG_PROBABILITY)


def protect_classes(log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge) -> np.ndarray:
    """Exclude each protected class for the points that were not predicted as that class. Works in place."""
    for class_index in np.flatnonzero(prediction.get_class_mask(knowledge.scheme, *knowledge.protect)):
        log_probabilities[prediction.initial_labels != class_index, class_index] = EXCLUDED_LOG_PROBABILITY
    return log_probabilities


def select_starting_labels(
    log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge
) -> StartingLabels:
    """Select each point's most probable class, unless the point is locked or predicted as a protected class."""
    protected_mask = prediction.get_class_mask(knowledge.scheme, *knowledge.protect)[prediction.initial_labels]
    locked_mask = prediction.locked_labels != NOT_LOCKED
    class_indices = np.where(protected_mask, prediction.initial_labels, log_probabilities.argmax(1))
    class_indices = np.where(locked_mask, prediction.locked_labels, class_indices)
    return StartingLabels(class_indices, protected_mask | locked_mask)


def restore_kept_labels(class_indices: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Convert class indices to codes, with the input label for every point of `prediction.kept_mask`."""
    return np.where(prediction.kept_mask, prediction.input_labels, prediction.get_codes(class_indices))
