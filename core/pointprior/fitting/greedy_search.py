"""The state of one fit: the best knowledge so far, and the labels that it gives."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pointprior.fitting.binning import bin_feature
from pointprior.fitting.dataset import FitDataset
from pointprior.fitting.gain_estimator import MIN_GAIN, Confusion, GainEstimator
from pointprior.fitting.options import FitOptions
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.cache import RefinementCache
from pointprior.refinement.pipeline import refine_prediction

_MIN_CLASS_POINTS = 300  # a class with fewer is protected, because damage to it could not be measured
_MAX_CONFUSIONS = 7
_SEARCH_SWEEPS = 2  # enough to rank candidates


class Candidate(NamedTuple):
    knowledge: Knowledge
    labels: np.ndarray
    """The class indices that the knowledge gives."""


class GreedySearch:
    """Fits to the points with a nonnegative `truth`. Components propose candidates, and the search keeps the best."""

    def __init__(self, dataset: FitDataset, truth: np.ndarray, options: FitOptions) -> None:
        self.prediction = dataset.prediction
        self.initial_knowledge = dataset.initial_knowledge
        self.scheme = dataset.initial_knowledge.scheme
        self.class_names = [self.scheme.get_identifier(code) for code in self.prediction.codes]
        initial_labels = self.prediction.initial_labels
        self.estimator = GainEstimator(
            truth, dataset.block_indices, initial_labels, len(dataset.class_index), options.objective
        )
        self.class_sizes = self.estimator.baseline.support[: len(self.class_names)]

        error_mask = (truth >= 0) & (truth != initial_labels)
        features = self.prediction.get_features(dataset.feature_names, self.scheme)
        self.features = {name: bin_feature(features[name], error_mask) for name in dataset.feature_names}

        self.z_score = 1.0
        """The number of standard errors by which a gain must exceed its threshold. Set for each component."""
        self._cache = RefinementCache()
        self._best = self.evaluate_knowledge(self._create_starting_knowledge("smoothing" in options.ingredients))

    @property
    def knowledge(self) -> Knowledge:
        """The best knowledge so far."""
        return self._best.knowledge

    @property
    def labels(self) -> np.ndarray:
        """The class indices that `knowledge` gives."""
        return self._best.labels

    def evaluate_knowledge(self, knowledge: Knowledge) -> Candidate:
        """Refine the prediction with `knowledge`."""
        result = refine_prediction(self.prediction, knowledge.with_overrides(sweeps=_SEARCH_SWEEPS), cache=self._cache)
        return Candidate(knowledge, result.class_indices)

    def compute_log_probabilities(self) -> np.ndarray:
        """Return the log-probabilities that the current knowledge passes to the MRF. They must not be modified."""
        unsmoothed = self.knowledge.with_overrides(strength=0)
        return refine_prediction(self.prediction, unsmoothed, cache=self._cache).log_probabilities

    def accept_knowledge(self, knowledge: Knowledge) -> None:
        """Replace the current knowledge without testing the gain."""
        self._best = self.evaluate_knowledge(knowledge)

    def select_best_candidate(
        self,
        proposals: Iterable[Knowledge],
        min_gain: float = MIN_GAIN,
        evaluate: Callable[[Knowledge], Candidate] | None = None,
    ) -> None:
        """Accept the proposal with the highest gain, if that exceeds `min_gain`. `evaluate` may adjust a proposal."""
        best_candidate = self._best
        best_gain = min_gain
        for candidate in map(evaluate or self.evaluate_knowledge, proposals):
            gain = self.estimator.estimate_gain(self.labels, candidate.labels, self.z_score)
            if gain > best_gain:
                best_candidate = candidate
                best_gain = gain
        self._best = best_candidate

    def find_confusions(self) -> list[Confusion]:
        """Return the costliest remaining confusions between classes of the classifier."""
        confusions = self.estimator.find_confusions(self.labels, _MAX_CONFUSIONS)
        return [confusion for confusion in confusions if max(confusion) < len(self.class_names)]

    def _create_starting_knowledge(self, fits_smoothing: bool) -> Knowledge:
        """Disable whatever is to be fitted, and protect the classes with too few true points."""
        knowledge = self.initial_knowledge
        small_classes = [self.class_names[index] for index in np.flatnonzero(self.class_sizes < _MIN_CLASS_POINTS)]
        return knowledge.with_overrides(
            protect=tuple(dict.fromkeys([*knowledge.protect, *small_classes])),
            strength=0.0 if fits_smoothing else knowledge.smoothing.strength,
            rules=tuple(rule.model_copy(update={"weight": 0.0}) if rule.learn else rule for rule in knowledge.rules),
        )
