"""Accuracy metrics, computed from one confusion matrix that is pooled over all points."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.class_scheme import ClassScheme

_MIN_DENOMINATOR = 1e-9


def compute_confusion_matrix(truth: np.ndarray, predicted: np.ndarray, class_count: int = CODE_COUNT) -> np.ndarray:
    """Count the points by true class (row) and predicted class (column). Points with `truth` < 0 are not counted."""
    is_scored = truth >= 0
    cell_indices = truth[is_scored].astype(np.int64) * class_count + predicted[is_scored]
    counts = np.bincount(cell_indices, minlength=class_count * class_count)
    return counts.reshape(class_count, class_count)


@dataclass(frozen=True, eq=False)
class Scores:
    """Accuracy metrics in per cent.

    Per-class arrays are indexed like `counts`. Means run over the classes present in the truth. 0/0 counts as 0.
    """

    counts: np.ndarray
    """The confusion matrix, indexed by true class code and predicted class code."""
    scheme: ClassScheme | None = None
    """The scheme that names the classes in `to_dict`."""

    @property
    def support(self) -> np.ndarray:
        """The number of true points of each class."""
        return self.counts.sum(1)

    @property
    def predicted_counts(self) -> np.ndarray:
        """The number of points predicted as each class."""
        return self.counts.sum(0)

    @property
    def codes(self) -> list[int]:
        """The classes that occur in the truth or in the prediction."""
        return np.flatnonzero(self.support + self.predicted_counts).tolist()

    @property
    def precision(self) -> np.ndarray:
        """TP / (TP + FP) of each class."""
        return self._divide_true_positives(self.predicted_counts)

    @property
    def recall(self) -> np.ndarray:
        """TP / (TP + FN) of each class."""
        return self._divide_true_positives(self.support)

    @property
    def f1(self) -> np.ndarray:
        """The harmonic mean of precision and recall of each class."""
        return self._divide_true_positives((self.support + self.predicted_counts) / 2)

    @property
    def iou(self) -> np.ndarray:
        """The intersection over union, TP / (TP + FP + FN), of each class."""
        return self._divide_true_positives(self.support + self.predicted_counts - self.counts.diagonal())

    @property
    def overall_accuracy(self) -> float:
        """The percentage of points whose predicted class is the true class."""
        return float(100 * self.counts.trace() / max(self.counts.sum(), 1))

    @property
    def mean_f1(self) -> float:
        """The unweighted mean of `f1`."""
        return self.compute_class_mean(self.f1)

    @property
    def mean_iou(self) -> float:
        """The unweighted mean of `iou`."""
        return self.compute_class_mean(self.iou)

    def compute_class_mean(self, values: np.ndarray) -> float:
        """Return the mean of the per-class `values` over the classes present in the truth."""
        if not self.counts.any():
            return 0.0
        return float(values[self.support > 0].mean())

    def to_dict(self) -> dict[str, Any]:
        """Return all metrics and the confusion matrix as JSON-serialisable values."""
        scheme = self.scheme or ClassScheme()
        codes = self.codes
        metrics = {"precision": self.precision, "recall": self.recall, "f1": self.f1, "iou": self.iou}
        class_rows = []
        for code in codes:
            row = {"code": code, "name": scheme.get_name(code), "points": int(self.support[code])}
            row.update({name: float(values[code]) for name, values in metrics.items()})
            class_rows.append(row)
        return {
            "points": int(self.counts.sum()),
            "overall_accuracy": self.overall_accuracy,
            **{f"mean_{name}": self.compute_class_mean(values) for name, values in metrics.items()},
            "classes": class_rows,
            "confusion": {"codes": codes, "rows_are": "truth", "counts": self.counts[np.ix_(codes, codes)].tolist()},
        }

    def _divide_true_positives(self, denominators: np.ndarray) -> np.ndarray:
        return 100 * self.counts.diagonal() / np.maximum(denominators, _MIN_DENOMINATOR)
