"""Applies the options `ignore`, `class_map` and `truth_map` before labels are compared."""

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.class_scheme import ClassScheme
from pointprior.data.metrics import compute_confusion_matrix
from pointprior.evaluation.options import EvaluateOptions

IGNORED_CODE = -1


class LabelMapping:
    def __init__(self, options: EvaluateOptions, scheme: ClassScheme) -> None:
        self.scheme = scheme
        self._result_table = np.array(scheme.build_lookup_table(options.class_map.items()), np.int16)
        self._truth_table = self._result_table[scheme.build_lookup_table(options.truth_map.items())]

        # `ignore` may name a true class by its original code or by its mapped code.
        ignored_codes = scheme.get_codes(*options.ignore)
        is_ignored = np.isin(np.arange(CODE_COUNT), ignored_codes) | np.isin(self._truth_table, ignored_codes)
        self._truth_table[is_ignored] = IGNORED_CODE

    def map_result(self, labels: np.ndarray) -> np.ndarray:
        return self._result_table[labels]

    def map_truth(self, labels: np.ndarray) -> np.ndarray:
        """An ignored point gets `IGNORED_CODE`."""
        return self._truth_table[labels]

    def compute_confusion_matrix(self, true_labels: np.ndarray, result_labels: np.ndarray) -> np.ndarray:
        return compute_confusion_matrix(self.map_truth(true_labels), self.map_result(result_labels))
