"""Quantises a feature at candidate thresholds, so that one histogram evaluates all of them."""

from typing import NamedTuple

import numpy as np

from pointprior.refinement.rounding import round_significant

_QUANTILES = np.linspace(0.005, 0.995, 96)


class BinnedFeature(NamedTuple):
    thresholds: np.ndarray
    bin_indices: np.ndarray
    """For each point, the number of thresholds that its value exceeds."""

    @property
    def bin_count(self) -> int:
        return len(self.thresholds) + 1


def bin_feature(values: np.ndarray, error_mask: np.ndarray) -> BinnedFeature:
    """Bin `values` at the rounded quantiles of the misclassified points, so that bins are finest where errors occur."""
    error_values = values[error_mask & np.isfinite(values)]
    quantiles = np.quantile(error_values, _QUANTILES) if len(error_values) else np.empty(0)
    if values.dtype.kind in "iub":
        thresholds = np.unique(np.floor(quantiles))
    else:
        thresholds = np.unique([round_significant(quantile) for quantile in quantiles])
    return BinnedFeature(thresholds, np.searchsorted(thresholds, values).astype(np.uint8))
