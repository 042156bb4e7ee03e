"""Estimates what each class code of a survey means, from how its labels coincide with the network's classes.

Producers differ. Code 1 may contain all vegetation, or the ground points that a thinning left out, and 9 may be a
viaduct. So a code is not compared with the class of the same number. For each height band, the *compatibility* of a
code with a class says whether the survey uses that code for such points.

Frequency alone cannot separate a convention from a widespread error, so the codes of ground, vegetation and buildings
keep their standard meaning if the survey confirms it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointprior.data.class_scheme import ClassScheme

HEIGHT_BAND_LIMITS = (-0.5, 0.15, 0.3, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0)
"""Metres above the terrain. They include the limits that producers commonly use for vegetation."""
BAND_COUNT = len(HEIGHT_BAND_LIMITS) + 1
UNCLASSIFIED_CODE = 1

_GROUND_TOLERANCE = 0.5
"""Metres. Producers and terrain filters disagree about what is ground within this distance of the terrain."""
_BAND_PRIOR_POINTS = 20
"""A band's frequencies are shrunk towards those of all bands, with the weight of this many points."""
_MIN_CONFIRMING_FRACTION = 0.05
"""A code has its standard meaning if it labels this fraction of the network's points of that class."""

# Compatibility rises from 0 to 1 over each of these ranges.
_STANDARD_CODE_RANGE = (0.35, 0.6)  # of the fraction of the class's points that have the code
_OTHER_CODE_RANGE = (0.05, 0.2)  # likewise, for a code without a confirmed meaning
_CONTENT_RANGE = (0.01, 0.05)  # of the fraction of such a code's points that are of the class

# Where the labels give no precedent, a class gets its own code, or else the code for unclassified points.
_OWN_CODE_PRIOR = 1e-2
_UNCLASSIFIED_PRIOR = 1e-3


class Conventions(NamedTuple):
    """The first three arrays have the shape (bands, the network's classes, the survey's codes)."""

    compatibility: np.ndarray
    """From 0 to 1: whether the code is a correct label for the class."""
    preference: np.ndarray
    """The probability that a correctly labelled point of the class has the code."""
    frequency: np.ndarray
    """The fraction of the class's points that have the code, errors included."""
    ground_class_mask: np.ndarray
    """Which of the network's classes are ground."""
    ground_code_mask: np.ndarray
    """Which of the survey's codes are confirmed as ground."""


def find_height_bands(height: np.ndarray) -> np.ndarray:
    """Return the index of each point's height band."""
    return np.searchsorted(np.array(HEIGHT_BAND_LIMITS, height.dtype), height).astype(np.uint8)


def count_coincidences(
    bands: np.ndarray, class_indices: np.ndarray, code_indices: np.ndarray, class_count: int, code_count: int
) -> np.ndarray:
    """Return the number of points of each band, class and code. Points with a code index of -1 are skipped."""
    shape = (BAND_COUNT, class_count, code_count + 1)
    flat_indices = np.ravel_multi_index((bands, class_indices, code_indices + 1), shape)
    return np.bincount(flat_indices, minlength=np.prod(shape)).reshape(shape)[..., 1:]


def estimate_conventions(
    counts: np.ndarray, network_codes: Sequence[int], survey_codes: Sequence[int], scheme: ClassScheme
) -> Conventions:
    """Estimate the conventions from the result of `count_coincidences`. `scheme` names the network's classes."""
    class_counts = counts.sum(axis=0)
    overall_frequency = _normalize_sums(class_counts, axis=1)
    frequency = _normalize_sums(counts + _BAND_PRIOR_POINTS * overall_frequency, axis=2)
    content = _normalize_sums(class_counts, axis=0)
    is_own_code = np.equal.outer(network_codes, survey_codes)
    is_unclassified = np.equal(survey_codes, UNCLASSIFIED_CODE)

    ground, vegetation, building = (
        _find_role(scheme.get_role_codes(name), network_codes, survey_codes, class_counts)
        for name in ("ground", "vegetation", "building")
    )
    is_standard_code = ground.code_mask | vegetation.code_mask | building.code_mask

    # A code without a confirmed meaning is correct for whatever it commonly contains.
    strict_compatibility = _rescale_to_unit_range(frequency, _STANDARD_CODE_RANGE)
    content_compatibility = _rescale_to_unit_range(content, _CONTENT_RANGE)
    if ground.code_mask.any():  # only a frequent use shows that the survey thins its ground
        content_compatibility[np.ix_(ground.class_mask, is_unclassified)] = 0
    lenient_compatibility = np.maximum(_rescale_to_unit_range(frequency, _OTHER_CODE_RANGE), content_compatibility)
    is_strict = np.tile(is_standard_code, (len(network_codes), 1))
    # An unclassified roof or tree is an error if the survey classifies the others.
    for role in (vegetation, building):
        is_strict[np.ix_(role.class_mask, is_unclassified)] = role.code_mask.any()
    compatibility = np.where(is_strict, strict_compatibility, lenient_compatibility)

    is_near_ground = _find_bands_near_ground()
    is_object_class = vegetation.class_mask | building.class_mask
    compatibility[np.ix_(~is_near_ground, is_object_class, ground.code_mask)] = 0
    compatibility[np.ix_(is_near_ground, ~building.class_mask, ground.code_mask)] = 1
    compatibility[:, ground.class_mask[:, None] & building.code_mask] = 0
    # The limits between the heights of vegetation are a convention.
    compatibility[np.ix_(~is_near_ground, vegetation.class_mask, vegetation.code_mask)] = 1
    compatibility[:, is_own_code] = 1

    preference = frequency * compatibility + _OWN_CODE_PRIOR * is_own_code + _UNCLASSIFIED_PRIOR * is_unclassified
    return Conventions(
        compatibility=compatibility.astype(np.float32),
        preference=_normalize_sums(preference, axis=2).astype(np.float32),
        frequency=frequency.astype(np.float32),
        ground_class_mask=ground.class_mask,
        ground_code_mask=ground.code_mask,
    )


class _Role(NamedTuple):
    """Ground, vegetation or building."""

    class_mask: np.ndarray
    """Which of the network's classes have the role."""
    code_mask: np.ndarray
    """Which of the survey's codes have it. None has, unless the survey confirms their standard meaning."""


def _find_role(
    role_codes: Sequence[int], network_codes: Sequence[int], survey_codes: Sequence[int], class_counts: np.ndarray
) -> _Role:
    class_mask = np.isin(network_codes, role_codes)
    code_mask = np.isin(survey_codes, role_codes)
    counts_by_code = class_counts[class_mask].sum(axis=0)
    is_confirmed = counts_by_code[code_mask].sum() > _MIN_CONFIRMING_FRACTION * counts_by_code.sum()
    return _Role(class_mask, code_mask & is_confirmed)


def _find_bands_near_ground() -> np.ndarray:
    lower_limits = np.array([-np.inf, *HEIGHT_BAND_LIMITS])
    upper_limits = np.array([*HEIGHT_BAND_LIMITS, np.inf])
    return (lower_limits >= -_GROUND_TOLERANCE) & (upper_limits <= _GROUND_TOLERANCE)


def _normalize_sums(values: np.ndarray, axis: int) -> np.ndarray:
    totals = values.sum(axis=axis, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


def _rescale_to_unit_range(values: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    return np.interp(values, value_range, (0, 1))
