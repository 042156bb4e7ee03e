"""Estimates a lower confidence bound on the gain from a change of labels.

Errors are spatially correlated, so the independent samples are spatial blocks, not points.
"""

from typing import NamedTuple

import numpy as np

from pointprior.data.metrics import Scores, compute_confusion_matrix
from pointprior.fitting.options import Objective

COMMON_CLASS_POINTS = 1000  # a class with at most this many true points is rare
MIN_GAIN = 0.02  # percentage points of the objective

_MAX_F1_LOSS = 0.3  # percentage points
_MAX_RELATIVE_RECALL_LOSS = 0.1


class Confusion(NamedTuple):
    """A pair of class indices in the confusion matrix."""

    predicted: int
    true: int


def compute_objective(scores: Scores, objective: Objective) -> float:
    """Return the value to maximise, in percentage points."""
    match objective:
        case "both":
            return scores.overall_accuracy + scores.mean_f1 / 2
        case "oa":
            return scores.overall_accuracy
        case "f1":
            return scores.mean_f1
        case "iou":
            return scores.mean_iou


def find_degraded_classes(
    before: Scores, after: Scores, max_f1_loss: float, max_relative_recall_loss: float
) -> np.ndarray:
    """Return a mask of the common classes that lose too much F1, and of the rare classes that lose too much recall."""
    loses_f1 = after.f1 < before.f1 - max_f1_loss
    loses_recall = after.recall < before.recall * (1 - max_relative_recall_loss)
    return (before.support > 0) & np.where(before.support > COMMON_CLASS_POINTS, loses_f1, loses_recall)


def compute_lower_bound(block_gains: np.ndarray, z_score: float) -> np.ndarray:
    """Return the sum over the first axis, less `z_score` standard errors."""
    return block_gains.sum(0) - z_score * np.sqrt(np.square(block_gains).sum(0))


class GainEstimator:
    """Scores labellings, given as class indices, against the points with a nonnegative `truth`."""

    def __init__(
        self,
        truth: np.ndarray,
        block_indices: np.ndarray,
        initial_labels: np.ndarray,
        class_count: int,
        objective: Objective,
    ) -> None:
        self.truth = truth
        self.block_indices = block_indices
        self.block_count = int(block_indices.max()) + 1
        self.initial_labels = initial_labels
        self.class_count = class_count
        self.objective = objective
        self.baseline = self.compute_scores(initial_labels)

    def compute_scores(self, labels: np.ndarray) -> Scores:
        return Scores(compute_confusion_matrix(self.truth, labels, self.class_count))

    def compute_utility(self, scores: Scores) -> np.ndarray:
        """Linearise the objective: the contribution of one point of each true (row) and predicted (column) class."""
        is_correct = np.eye(self.class_count)
        is_present = scores.support > 0
        class_sizes = np.maximum(scores.support + scores.counts.sum(0), 1)
        accuracy_utility = is_correct / max(scores.support.sum(), 1)
        f1_utility = (2 * is_correct - scores.f1 / 100) / class_sizes * is_present / max(is_present.sum(), 1)
        utilities = {
            "both": accuracy_utility + f1_utility / 2,
            "oa": accuracy_utility,
            "f1": f1_utility,
            "iou": f1_utility * 2 / (2 - scores.f1 / 100) ** 2,  # the derivative of IoU = F1 / (2 - F1)
        }
        return 100 * utilities[self.objective]

    def find_newly_degraded_classes(self, before: Scores, after: Scores) -> np.ndarray:
        """Return a mask of the classes that a change makes worse, and leaves clearly below the baseline."""
        below_baseline = find_degraded_classes(self.baseline, after, _MAX_F1_LOSS, _MAX_RELATIVE_RECALL_LOSS)
        return below_baseline & ((after.f1 < before.f1) | (after.recall < before.recall))

    def estimate_gain(self, labels_before: np.ndarray, labels_after: np.ndarray, z_score: float) -> float:
        """Return the lower bound on the gain in the objective, or -inf if the change degrades a class."""
        scores_before = self.compute_scores(labels_before)
        scores_after = self.compute_scores(labels_after)
        if self.find_newly_degraded_classes(scores_before, scores_after).any():
            return -np.inf
        utility = (self.compute_utility(scores_before) + self.compute_utility(scores_after)) / 2
        changed_indices = np.flatnonzero((labels_before != labels_after) & (self.truth >= 0))
        truth = self.truth[changed_indices]
        point_gains = utility[truth, labels_after[changed_indices]] - utility[truth, labels_before[changed_indices]]
        block_gains = np.bincount(self.block_indices[changed_indices], point_gains, self.block_count)
        return float(compute_lower_bound(block_gains, z_score))

    def find_confusions(self, labels: np.ndarray, max_count: int) -> list[Confusion]:
        """Return the pairs of classes whose errors cost the objective most, in descending order."""
        scores = self.compute_scores(labels)
        utility = self.compute_utility(scores)
        losses = scores.counts * (utility.diagonal()[:, None] - utility)
        confusions = []
        for flat_index in np.argsort(-losses, axis=None, kind="stable")[:max_count].tolist():
            true, predicted = divmod(flat_index, self.class_count)
            if losses[true, predicted] > 0:
                confusions.append(Confusion(predicted, true))
        return confusions
