"""The dimensions that a labelling stage writes, and those that it makes stale."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.refinement.class_scores import list_score_dimensions
from pointprior.stages.options import LabelOptions
from pointprior.stages.provenance import list_recorded_extras
from pointprior.stages.schema import CloudSchema

if TYPE_CHECKING:
    from pointprior.refinement.result import RefinementResult

_UINT8 = np.dtype(np.uint8)
_FLOAT32 = np.dtype(np.float32)
_EXTRA_DTYPES: dict[str, np.dtype] = {
    "confidence": _FLOAT32,
    "entropy": _FLOAT32,
    "previous_class": _UINT8,
    "changed": _UINT8,
}
_LABEL_DEPENDENT_EXTRAS = ("confidence", "entropy", "changed")
_MIN_PROBABILITY = 1e-30


def name_probability_dimensions(codes: Iterable[int]) -> tuple[str, ...]:
    return tuple(f"prob_{code}" for code in codes)


def declare_output_dimensions(
    options: LabelOptions, codes: Iterable[int], flag_names: Iterable[str] = ()
) -> dict[str, np.dtype]:
    """Return the name and type of each output dimension, for a classifier with `codes`."""
    dimensions: dict[str, np.dtype] = dict.fromkeys(["classification", *flag_names], _UINT8)
    dimensions |= {name: _EXTRA_DTYPES[name] for name in options.extras}
    if options.probabilities:
        dimensions |= dict.fromkeys(name_probability_dimensions(codes), _FLOAT32)
    return dimensions


def find_stale_dimensions(schema: CloudSchema, scheme: ClassScheme, valid_dimensions: Collection[str]) -> list[str]:
    """Return the dimensions that describe an earlier classification, except `valid_dimensions`.

    A later `refine` would read such scores, and undo the new labels. A `confidence` or `entropy` dimension counts only
    if pointprior wrote it, because other software uses those names for other quantities.
    """
    recorded_extras = [name for name in list_recorded_extras(schema.provenance) if name in _LABEL_DEPENDENT_EXTRAS]
    names = [*list_score_dimensions(schema.cloud, scheme), *map(schema.cloud.resolve_dimension_name, recorded_extras)]
    return [name for name in names if name and name not in valid_dimensions]


def compute_uncertainty(result: RefinementResult, core_indices: np.ndarray) -> dict[str, np.ndarray]:
    """Return `confidence`, the probability of each label after the rules, and `entropy` in bits."""
    probabilities = np.exp(result.log_probabilities[core_indices])
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    chosen_probabilities = probabilities[np.arange(len(core_indices)), result.class_indices[core_indices]]
    # The noise heuristic assigns labels that the classifier gives no probability.
    scored_codes = [*result.prediction.codes, *result.knowledge.assigned_codes]
    confidence = np.where(np.isin(result.labels[core_indices], scored_codes), chosen_probabilities, 0)
    entropy = -(probabilities * np.log2(np.maximum(probabilities, _MIN_PROBABILITY))).sum(axis=1)
    kept_mask = result.kept_mask[core_indices]
    return {"confidence": np.where(kept_mask, 1, confidence), "entropy": np.where(kept_mask, 0, entropy)}
