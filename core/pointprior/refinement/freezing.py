"""Frozen classes: they are locked, so they lose no point, and this module keeps them from gaining one."""

from dataclasses import replace

import numpy as np

from pointprior.refinement.result import RefinementResult


def enforce_frozen_classes(result: RefinementResult) -> RefinementResult:
    """Give each point that has gained a frozen class its input label, and count it as kept.

    The classifier's second choice would be worse: for a point on the ground, it may be water or building.
    """
    prediction = result.prediction
    if not prediction.frozen_codes:
        return result
    gained_mask = np.isin(result.labels, prediction.frozen_codes) & ~prediction.kept_mask
    return replace(
        result,
        prediction=replace(prediction, kept_mask=prediction.kept_mask | gained_mask),
        labels=np.where(gained_mask, prediction.input_labels, result.labels),
    )
