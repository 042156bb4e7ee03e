"""Reuses intermediate arrays when one prediction is refined with many similar knowledge settings."""

import numpy as np

from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.edges import Edges, build_edges
from pointprior.refinement.prediction import Prediction


class RefinementCache:
    """Holds the latest log-probabilities and edges, keyed by the prediction and the knowledge that they depend on."""

    def __init__(self) -> None:
        self._log_probabilities: tuple[object, np.ndarray] | None = None
        self._edges: tuple[object, Edges] | None = None

    def find_log_probabilities(self, prediction: Prediction, knowledge: Knowledge) -> np.ndarray | None:
        """Return the stored log-probabilities if they are valid for these arguments. They must not be modified."""
        if self._log_probabilities is None:
            return None
        key, log_probabilities = self._log_probabilities
        return log_probabilities if key == _get_log_probability_key(prediction, knowledge) else None

    def store_log_probabilities(
        self, prediction: Prediction, knowledge: Knowledge, log_probabilities: np.ndarray
    ) -> None:
        self._log_probabilities = (_get_log_probability_key(prediction, knowledge), log_probabilities)

    def get_edges(self, prediction: Prediction, knowledge: Knowledge) -> Edges:
        """Return the stored edges if they are valid for these arguments; otherwise build and store them."""
        key = _get_edge_key(prediction, knowledge)
        if self._edges is None or self._edges[0] != key:
            self._edges = (key, build_edges(prediction, knowledge))
        return self._edges[1]


def _get_log_probability_key(prediction: Prediction, knowledge: Knowledge) -> object:
    """Every key outside `smoothing` is included, so that a new one cannot cause a stale hit."""
    return prediction, [value for name, value in knowledge if name != "smoothing"]


def _get_edge_key(prediction: Prediction, knowledge: Knowledge) -> object:
    smoothing = knowledge.smoothing
    return (
        prediction,
        knowledge.scheme,
        knowledge.protect,
        smoothing.neighbours,
        smoothing.falloff,
        smoothing.contrast,
        smoothing.shield,
        bool(smoothing.above),
    )
