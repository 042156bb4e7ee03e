"""Losses over label sets. `allowed` is a boolean tensor (points, classes) of the classes that each label permits."""

import torch
from torch import Tensor

_EXCLUDED_LOGIT = -1e4
_DICE_SUPPORT = 100  # a class with this many points in the batch has half the weight of a common one


def compute_set_cross_entropy(logits: Tensor, allowed: Tensor, class_weights: Tensor) -> Tensor:
    """Return the weighted mean of -log P(label set). For one-class sets this is the ordinary cross-entropy.

    `class_weights` is (classes,) or (points, classes). A set's weight is the mean of its classes' weights.
    A point with an empty set has no weight.
    """
    losses = logits.logsumexp(1) - logits.masked_fill(~allowed, _EXCLUDED_LOGIT).logsumexp(1)
    weights = (allowed * class_weights).sum(1) / allowed.sum(1).clamp(min=1)
    return (weights * losses).sum() / weights.sum().clamp(min=1)


def compute_dice_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Return 1 - soft mean F1. A point counts towards the classes of its set in proportion to their probabilities."""
    is_labelled = allowed.any(1, keepdim=True)
    probabilities = logits.softmax(1) * is_labelled
    truth = logits.detach().masked_fill(~allowed, _EXCLUDED_LOGIT).softmax(1) * is_labelled
    true_counts = truth.sum(0)
    true_positives = (truth * (probabilities * allowed).sum(1, keepdim=True)).sum(0)
    false_positives = (probabilities * ~allowed).sum(0)
    f1 = 2 * true_positives / (true_positives + false_positives + true_counts + 1)
    weights = true_counts / (true_counts + _DICE_SUPPORT)
    return (weights * (1 - f1)).sum() / torch.clamp(weights.sum(), min=1)
