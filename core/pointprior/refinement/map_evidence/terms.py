"""The form in which a map layer changes log-probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A classifier that is certain is still wrong this often, so no probability of zero defeats strong evidence.
_CLASSIFIER_ERROR_RATE = 0.01
_MAX_LOG_RATIO = 50.0  # keeps `exp` finite in float32


class EvidenceTerm(NamedTuple):
    """A likelihood ratio for a layer's classes at some points."""

    point_indices: np.ndarray
    log_ratio: float | np.ndarray
    """One value, or one per point. A negative value is evidence against the classes."""
    confused_codes: Sequence[int] = ()
    """Classes for which the classifier may have mistaken these points with certainty. Needs a positive ratio."""


def add_evidence(
    log_probabilities: np.ndarray, codes: Sequence[int], target_codes: Sequence[int], term: EvidenceTerm, weight: float
) -> None:
    """Apply `term`, in place and without renormalising.

    With r = exp(weight × log_ratio), each class of `target_codes` gets p × r. The first of them also gets
    ε × (r − 1) × the probability of the confused classes.
    """
    target_indices = [codes.index(code) for code in target_codes if code in codes]
    confused_indices = [codes.index(code) for code in term.confused_codes if code in codes and code not in target_codes]
    if not target_indices:
        return
    log_ratios = np.broadcast_to(np.float32(weight) * term.log_ratio, len(term.point_indices))
    log_ratios = np.clip(log_ratios, -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    log_probabilities[np.ix_(term.point_indices, target_indices)] += log_ratios[:, None]
    if confused_indices:
        confused_probability = np.exp(log_probabilities[np.ix_(term.point_indices, confused_indices)]).sum(axis=1)
        with np.errstate(divide="ignore"):
            log_gain = np.log(_CLASSIFIER_ERROR_RATE * np.expm1(log_ratios) * confused_probability)
        first_target = (term.point_indices, target_indices[0])
        log_probabilities[first_target] = np.logaddexp(log_probabilities[first_target], log_gain)
