"""Turns refined labels into the delivered classes and flags.

The profile and `min_confidence` apply only to the labels that the run assigns. A locked, withheld or otherwise kept
point keeps its label, and no withheld flag is ever cleared.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.class_scheme import ClassScheme
from pointprior.delivery.profile import OVERLAP_CODE, Profile
from pointprior.delivery.tally import PointTally
from pointprior.knowledge.compatibility import find_scheme_conflict
from pointprior.refinement.locks import Locks
from pointprior.runtime.errors import InputError

if TYPE_CHECKING:
    from pointprior.refinement.result import RefinementResult

_UNCLASSIFIED_CODES = (1, 0)
"""In order of preference, for a scheme that has no class named `unclassified`."""


class DeliveredPoints(NamedTuple):
    dimensions: dict[str, np.ndarray]
    """`classification`, and each of `Relabelling.flag_names`."""
    counts: dict[str, int]
    """Entries of `TileResult.counts`."""


@dataclass(frozen=True, eq=False)
class Relabelling:
    """The options `class_map`, `profile` and `min_confidence`, resolved to class codes."""

    profile: Profile | None
    profile_name: str
    min_confidence: float
    low_confidence_code: int | None
    """The output code of the points below `min_confidence`; None if that is 0."""
    assigned_code_table: np.ndarray
    """For each class code that the run assigns, the output code."""
    kept_code_table: np.ndarray
    """For each input label that the run keeps, the output code. Only the option `class_map` changes it."""

    @classmethod
    def from_settings(
        cls,
        scheme: ClassScheme,
        class_map: Mapping[int | str, int | str],
        profile: Profile | None = None,
        profile_source: str = "",
        min_confidence: float = 0.0,
    ) -> Self:
        """`scheme` is the classifier's. For the classes that `class_map` names, it overrides the profile.

        Raises:
            InputError: The profile is for another scheme, or `scheme` has no code for unclassified points.
        """
        kept_code_table = np.array(scheme.build_lookup_table(class_map.items()), np.uint8)
        assigned_code_table = kept_code_table
        if profile is not None:
            _check_scheme(profile, profile_source, scheme)
            assigned_code_table = _build_profile_table(profile, scheme)
            overridden_codes = scheme.get_codes(*class_map)
            assigned_code_table[overridden_codes] = kept_code_table[overridden_codes]
        low_confidence_code = None
        if min_confidence and profile and profile.classes:
            low_confidence_code = _find_output_unclassified_code(scheme, assigned_code_table)
        elif min_confidence:
            low_confidence_code = int(assigned_code_table[_find_unclassified_code(scheme)])
        profile_name = Path(profile_source).stem
        return cls(profile, profile_name, min_confidence, low_confidence_code, assigned_code_table, kept_code_table)

    @property
    def flag_names(self) -> list[str]:
        """The flag dimensions that the run reads and writes."""
        names = []
        if self.profile and self.profile.withheld:
            names.append("withheld")
        if self.profile and self.profile.overlap != "keep":
            names.append("overlap")
        return names

    @property
    def released_codes(self) -> tuple[int, ...]:
        """Input labels that mark no class, so that their points are classified like unlabelled ones."""
        return (OVERLAP_CODE,) if "overlap" in self.flag_names else ()

    def list_output_codes(self, codes: list[int]) -> list[int]:
        """Return the output codes of a run that assigns `codes`."""
        band_codes = self.profile.height_band_codes if self.profile else []
        output_codes = set(self.assigned_code_table[[*codes, *band_codes]].tolist())
        if self.low_confidence_code is not None:
            output_codes.add(self.low_confidence_code)
        return sorted(output_codes)

    def deliver_points(self, result: RefinementResult, core_indices: np.ndarray, locks: Locks) -> DeliveredPoints:
        """Return the output for the points at the tree-order `core_indices`."""
        refined_labels = result.labels[core_indices]
        kept_mask = result.kept_mask[core_indices]
        labels = self.assigned_code_table[refined_labels]
        labels[kept_mask] = self.kept_code_table[refined_labels[kept_mask]]
        counts = {}
        if self.low_confidence_code is not None:
            low_confidence_mask = self._find_low_confidence(result, core_indices) & ~kept_mask
            low_confidence_mask &= labels != self.low_confidence_code
            labels[low_confidence_mask] = self.low_confidence_code
            counts["low_confidence"] = int(low_confidence_mask.sum())
        labels = locks.restore_frozen_labels(labels, result.prediction.input_labels[core_indices])
        if self.profile is None:
            return DeliveredPoints({"classification": labels}, counts)

        cloud = result.prediction.cloud
        input_indices = cloud.tree.order[core_indices]
        input_withheld_mask = cloud.cloud.get_flag_mask("withheld")[input_indices]
        withheld_mask = input_withheld_mask | np.isin(labels, self.profile.withheld_codes)
        input_overlap_mask = cloud.cloud.get_flag_mask("overlap")[input_indices]
        input_overlap_mask |= result.prediction.input_labels[core_indices] == OVERLAP_CODE
        overlap_mask = input_overlap_mask if self.profile.overlap == "flag" else np.zeros_like(input_overlap_mask)
        tally = PointTally(
            class_counts=np.bincount(labels[~withheld_mask], minlength=CODE_COUNT),
            kept_class_counts=np.bincount(labels[kept_mask & ~withheld_mask], minlength=CODE_COUNT),
            withheld_count=int(withheld_mask.sum()),
            newly_withheld_count=int((withheld_mask & ~input_withheld_mask).sum()),
            input_overlap_count=int(input_overlap_mask.sum()),
        )
        dimensions = {"classification": labels, "withheld": withheld_mask, "overlap": overlap_mask}
        return DeliveredPoints(dimensions, counts | tally.to_counts())

    def _find_low_confidence(self, result: RefinementResult, core_indices: np.ndarray) -> np.ndarray:
        """Return where the output class has a probability below `min_confidence`.

        Classes that share an output code add up: doubt between two of them does not affect the output.
        """
        probabilities = np.exp(result.log_probabilities[core_indices])
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        column_codes = self.assigned_code_table[result.prediction.codes]
        chosen_codes = column_codes[result.class_indices[core_indices]]
        confidence = np.where(column_codes == chosen_codes[:, None], probabilities, 0).sum(axis=1)
        # The noise heuristic assigns labels that the classifier gives no probability.
        scored_codes = [*result.prediction.codes, *result.knowledge.height_band_codes]
        return (confidence < self.min_confidence) & np.isin(result.labels[core_indices], scored_codes)


def _find_unclassified_code(scheme: ClassScheme) -> int:
    """Return the code of the class `unclassified`, or else 1 or 0 if `scheme` gives it no other meaning."""
    named_code = scheme.find_code("unclassified")
    if named_code is not None:
        return named_code
    used_codes = {point_class.code for point_class in scheme.classes}
    for code in _UNCLASSIFIED_CODES:
        if code not in used_codes:
            return code
    raise InputError(
        "`min_confidence` needs a code for unclassified points, but the class scheme uses 0 for "
        f"{scheme.get_name(0)} and 1 for {scheme.get_name(1)}; set `scheme` to a copy with a class named unclassified"
    )


def _check_scheme(profile: Profile, profile_source: str, scheme: ClassScheme) -> None:
    conflict = find_scheme_conflict(profile.scheme, scheme)
    if conflict:
        raise InputError(
            f"{profile_source}: `profile` is for another class scheme: {conflict}; "
            "write a profile that has the classifier's `scheme`, and a `class_map` to the client's codes"
        )


def _build_profile_table(profile: Profile, scheme: ClassScheme) -> np.ndarray:
    table = np.array(profile.scheme.build_lookup_table(profile.class_map.items()), np.uint8)
    if profile.classes:
        table[~np.isin(table, profile.class_codes)] = _find_output_unclassified_code(scheme, table)
    return table


def _find_output_unclassified_code(scheme: ClassScheme, code_table: np.ndarray) -> int:
    """If `scheme` has no class `unclassified`, the profile maps its classes to the client's codes, where that is 1."""
    named_code = scheme.find_code("unclassified")
    return _UNCLASSIFIED_CODES[0] if named_code is None else int(code_table[named_code])
