"""Assigns noise classes to isolated points far below or above the terrain."""

from collections.abc import Sequence
from dataclasses import replace

from pointprior.point_features.terrain.outliers import find_outliers
from pointprior.refinement.result import RefinementResult


def mark_noise(result: RefinementResult, noise_codes: Sequence[int]) -> RefinementResult:
    """Label low outliers with the first of `noise_codes` and high outliers with the last. Kept labels do not change.

    A classifier that has the low class decides it alone, because sparse ground under a canopy is isolated too.
    """
    low_mask, high_mask = find_outliers(result.prediction.cloud)
    labels = result.labels.copy()
    if noise_codes[0] not in result.prediction.codes:
        labels[low_mask & ~result.kept_mask] = noise_codes[0]
    labels[high_mask & ~result.kept_mask] = noise_codes[-1]
    return replace(result, labels=labels)
