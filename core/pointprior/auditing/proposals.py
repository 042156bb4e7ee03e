"""Combines the labels and the network's probabilities into the unary and pairwise terms of an MRF.

Its classes are the survey's own codes, so every proposal follows the survey's conventions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointprior.auditing.conventions import BAND_COUNT, Conventions
from pointprior.data.class_index import MISSING_INDEX
from pointprior.knowledge.schema import Smoothing

_NEIGHBOUR_COUNT = 10
_STRENGTH = 32.0
_FALLOFF_IN_SPACINGS = 4.0
_MIN_FALLOFF = 1.0  # metres
_MIN_DENSITY = 0.01  # points/m²

_MIN_PROBABILITY = 0.02
"""The network's errors are whole objects, so it is never trusted enough to outweigh all of a point's neighbours."""
_ERROR_PRIOR_ODDS = 0.5
_MIN_PREFERENCE = 1e-3


class LabelEvidence(NamedTuple):
    """What the network says about each point's label."""

    support: np.ndarray
    """The probability that the point is of a class that is compatible with its label."""
    disagreement_rate: np.ndarray
    """The fraction of such points that have this label. If it is high, the network is the more likely to be wrong."""
    probabilities: np.ndarray
    """Shape (points, the survey's codes): the probability that each code is the correct one."""


def compute_label_evidence(
    class_probabilities: np.ndarray,
    bands: np.ndarray,
    code_indices: np.ndarray,
    conventions: Conventions,
    gap_mask: np.ndarray,
) -> LabelEvidence:
    """Translate the network's `class_probabilities` to the survey's codes, and weigh them against the labels.

    In `gap_mask`, a label is incompatible with ground, whatever the conventions are.
    A point whose code index is `MISSING_INDEX` gets zero probabilities, which excludes it from the MRF.
    """
    point_count = len(code_indices)
    code_count = conventions.preference.shape[2]
    point_indices = np.arange(point_count)
    compatibility = conventions.compatibility[bands, :, code_indices]
    compatibility[np.ix_(gap_mask, conventions.ground_class_mask)] = 0
    support = np.einsum("ij,ij->i", class_probabilities, compatibility)
    # Only the classes that contradict a label say what should replace it.
    contradicting_probabilities = class_probabilities * (1 - compatibility)
    contradicting_classes = contradicting_probabilities.argmax(axis=1)
    disagreement_rate = conventions.frequency[bands, contradicting_classes, code_indices]

    alternatives = np.empty((point_count, code_count), np.float32)
    for band in range(BAND_COUNT):
        band_indices = np.flatnonzero(bands == band)
        alternatives[band_indices] = contradicting_probabilities[band_indices] @ conventions.preference[band]
    alternatives += _MIN_PREFERENCE
    alternatives[point_indices, code_indices] = 0
    alternatives /= np.maximum(alternatives.sum(axis=1, keepdims=True), _MIN_PREFERENCE)

    error_probability = np.clip(1 - support, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    probabilities = alternatives * (_ERROR_PRIOR_ODDS * error_probability)[:, None]
    probabilities[point_indices, code_indices] = 1 - error_probability
    probabilities[code_indices == MISSING_INDEX] = 0
    return LabelEvidence(support, disagreement_rate, probabilities)


def create_smoothing(density: float) -> Smoothing:
    """Return the MRF's parameters, without pair costs, for `density` in points/m²."""
    spacing = max(density, _MIN_DENSITY) ** -0.5
    falloff = max(_FALLOFF_IN_SPACINGS * spacing, _MIN_FALLOFF)
    return Smoothing(strength=_STRENGTH, neighbours=_NEIGHBOUR_COUNT, falloff=round(falloff, 2))


def attach_pair_costs(smoothing: Smoothing, pair_costs: np.ndarray, codes: Sequence[int]) -> Smoothing:
    """Return `smoothing` with `pair_costs`, whose rows and columns are `codes`."""
    names = [f"class_{code}" for code in codes]
    rows = [dict(zip(names, row, strict=True)) for row in pair_costs.tolist()]
    return smoothing.model_copy(update={"costs": dict(zip(names, rows, strict=True))})
