"""Selects the points whose existing label must not change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.cloud import Cloud

_UNCLASSIFIED_CODES = [0, 1]


class Locks(NamedTuple):
    """Which existing labels a run keeps. Withheld points always keep theirs."""

    codes: Sequence[int] = ()
    """Classes whose points keep their label."""
    keep_unknown: bool = True
    """Whether to keep labels, other than 0 and 1, that this run cannot produce."""
    suppressed_codes: Sequence[int] = ()
    """Classes of the classifier that this run cannot produce. Their labels are treated as unknown ones."""
    keep_locked: bool = True
    """Whether points with a nonzero `locked` dimension keep their label."""
    released_codes: Sequence[int] = ()
    """Labels that `keep_unknown` does not keep, besides 0 and 1."""
    frozen_codes: Sequence[int] = ()
    """Classes that are locked, and also gain no point."""

    def compute_mask(self, cloud: Cloud, classifier_codes: Sequence[int]) -> np.ndarray:
        """Return the mask of the locked points, in the order of `cloud`."""
        is_code_locked = np.full(CODE_COUNT, self.keep_unknown)
        is_code_locked[self.get_producible_codes(classifier_codes)] = False
        is_code_locked[[*_UNCLASSIFIED_CODES, *self.released_codes]] = False
        is_code_locked[[*self.codes, *self.frozen_codes]] = True
        locked_mask = is_code_locked[cloud.labels]
        if self.keep_locked:
            locked_mask |= cloud.get_flag_mask("locked")
        return locked_mask

    def restore_frozen_labels(self, labels: np.ndarray, input_labels: np.ndarray) -> np.ndarray:
        """Return `labels` with every change from or to a frozen class undone, whichever step or class map made it."""
        if not self.frozen_codes:
            return labels
        frozen_mask = np.isin(labels, self.frozen_codes) | np.isin(input_labels, self.frozen_codes)
        return np.where(frozen_mask, input_labels, labels)

    def get_producible_codes(self, classifier_codes: Sequence[int]) -> list[int]:
        """Return the classifier's codes that this run can assign."""
        return [code for code in classifier_codes if code not in self.suppressed_codes]


DEFAULT_LOCKS = Locks()

GROUND_TRUTH_LOCKS = Locks(keep_unknown=False, keep_locked=False)
"""For a cloud whose labels are the ground truth, which any lock would leak into the result."""
