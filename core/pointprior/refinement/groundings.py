"""The parts of the rules that do not depend on the classes: threshold literals and related pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointprior.knowledge.rule_parser import ThresholdPredicate
from pointprior.knowledge.schema import Rule

_MAX_LOGIT = 40.0
_DEFAULT_RELATIVE_SOFTNESS = 0.01
_MIN_THRESHOLD_MAGNITUDE = 0.1  # gives a threshold of 0 a positive softness
_INTEGER_SHARPNESS = 1e9
_INTEGER_TEST_SAMPLE_SIZE = 64


class PairTensors(NamedTuple):
    """`RelatedPairs` as tensors of shape (neighbours, points)."""

    neighbour_indices: Tensor
    x_weights: Tensor
    y_weights: Tensor


class Groundings(NamedTuple):
    """The input of `Kenn` besides the logits. Build it with `Kenn.build_groundings`."""

    threshold_odds: Tensor
    """Shape (clause sides, points): the sum of the odds of each side's threshold literals."""
    pairs: list[PairTensors]
    """One for each distinct set of relations."""

    def to(self, device: torch.device) -> "Groundings":
        pairs = [PairTensors(*(tensor.to(device) for tensor in tensors)) for tensors in self.pairs]
        return Groundings(self.threshold_odds.to(device), pairs)

    @classmethod
    def concatenate(cls, parts: Sequence["Groundings"]) -> "Groundings":
        """Return the groundings of the concatenated points of `parts`."""
        point_counts = [part.threshold_odds.shape[1] for part in parts]
        point_offsets = np.cumsum([0, *point_counts[:-1]]).tolist()
        pairs_by_relations = zip(*(part.pairs for part in parts), strict=True)
        pairs = [_concatenate_pairs(part_pairs, point_offsets) for part_pairs in pairs_by_relations]
        return cls(torch.cat([part.threshold_odds for part in parts], 1), pairs)


def _concatenate_pairs(parts: Sequence[PairTensors], point_offsets: Sequence[int]) -> PairTensors:
    """A part with fewer neighbours per point is padded with pairs of zero weight."""
    neighbour_count = max(len(part.neighbour_indices) for part in parts)
    padded_parts = []
    for part, point_offset in zip(parts, point_offsets, strict=True):
        shifted = part._replace(neighbour_indices=part.neighbour_indices + point_offset)
        padding = (0, 0, 0, neighbour_count - len(part.neighbour_indices))
        padded_parts.append([functional.pad(tensor, padding) for tensor in shifted])
    return PairTensors(*(torch.cat(tensors, 1) for tensors in zip(*padded_parts, strict=True)))


def get_softness(rule: Rule, predicate: ThresholdPredicate) -> float:
    """Return the change in the feature that changes the predicate's logit by 1."""
    return rule.softness or _DEFAULT_RELATIVE_SOFTNESS * max(abs(predicate.threshold), _MIN_THRESHOLD_MAGNITUDE)


def compute_threshold_odds(
    values: np.ndarray, rule: Rule, predicate: ThresholdPredicate, is_positive: bool
) -> np.ndarray:
    """Return the odds that a threshold literal is true. A NaN value satisfies it, so that the clause has no effect."""
    sign = 1 if is_positive else -1
    slope = np.float32(sign / get_softness(rule, predicate))
    with np.errstate(over="ignore"):
        if not rule.softness and _has_integer_values(values):
            slope = slope * _INTEGER_SHARPNESS  # return number 2 must not half satisfy "> 2"
        logits = np.clip((values - np.float64(predicate.threshold)) * slope, -_MAX_LOGIT, _MAX_LOGIT)
    return np.exp(np.nan_to_num(logits, nan=_MAX_LOGIT), dtype=np.float32)


def _has_integer_values(values: np.ndarray) -> bool:
    """Text tables and CloudCompare store counts as floats. A sample rejects a continuous feature early."""
    if values.dtype.kind in "iub":
        return True
    sample = values[:_INTEGER_TEST_SAMPLE_SIZE]
    return bool(np.all(sample == np.rint(sample)) and np.all(values == np.rint(values)))
