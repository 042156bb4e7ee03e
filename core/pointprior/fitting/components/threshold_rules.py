"""Mines rules such as `height(x) > 1.5 -> !medium_vegetation(x)` from the classifier's errors.

Except for the softness of its threshold, such a rule subtracts a constant from one logit on one side of the threshold.
So one histogram of the points whose label that would change gives the gain of every threshold of a feature.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pointprior.fitting.binning import BinnedFeature
from pointprior.fitting.components.threshold_selection import (
    ThresholdMasks,
    find_border_thresholds,
    find_limit_thresholds,
)
from pointprior.fitting.gain_estimator import MIN_GAIN, compute_lower_bound
from pointprior.fitting.greedy_search import GreedySearch
from pointprior.knowledge.schema import Rule
from pointprior.refinement.adjacency import ADJACENCY_NEIGHBOURS
from pointprior.refinement.constraints import select_starting_labels

_MAX_MINED_RULES = 14
_MIN_RULE_GAIN = MIN_GAIN / 10
_BORDER_LOGIT_DELTAS = (3.0, 6.0)
_LIMIT_LOGIT_DELTAS = (1.5,)
_WEAK_CLASS_LIMIT_LOGIT_DELTAS = (1.5, 3.0)
_WEAK_CLASS_F1 = 70  # a class that scores higher has more to lose on new tiles
_EXCEPTION_FRACTION = 0.1  # of a class's points that are assumed to violate a limit on new tiles
_SECOND_CONDITION_DISCOUNT = 1.4  # two conditions overfit more easily than one


class _Condition(NamedTuple):
    feature: str
    is_greater: bool
    threshold: float

    def __str__(self) -> str:
        operator = ">" if self.is_greater else "<="
        return f"{self.feature}(x) {operator} {self.threshold:g}"

    def compute_mask(self, features: Mapping[str, BinnedFeature]) -> np.ndarray:
        thresholds, bin_indices = features[self.feature]
        return (bin_indices > np.searchsorted(thresholds, self.threshold)) == self.is_greater


class _RuleProposal(NamedTuple):
    """Ordered by gain."""

    gain: float
    conditions: tuple[_Condition, ...]
    class_index: int
    logit_delta: float


class _Flips(NamedTuple):
    """The points that a logit delta would move to their second class, and the gain for each."""

    point_indices: np.ndarray
    gains: np.ndarray


def fit_border_rules(search: GreedySearch) -> None:
    """Mine strong rules at the thresholds that define a class."""
    neighbour_indices = search.prediction.cloud.get_neighbours(ADJACENCY_NEIGHBOURS).indices
    threshold_masks = find_border_thresholds(neighbour_indices, search.features, search.estimator)
    _RuleMiner(search, threshold_masks, at_borders=True).mine_rules()


def fit_limit_rules(search: GreedySearch) -> None:
    """Mine weak rules at the thresholds beyond which a class has few points."""
    threshold_masks = find_limit_thresholds(search.features, search.estimator)
    _RuleMiner(search, threshold_masks, at_borders=False).mine_rules()


class _RuleMiner:
    """Adds one rule at a time to its own copy of the log-probabilities, without running KENN or the MRF."""

    def __init__(self, search: GreedySearch, threshold_masks: ThresholdMasks, at_borders: bool) -> None:
        self._search = search
        self._estimator = search.estimator
        self._threshold_masks = threshold_masks
        self._at_borders = at_borders
        # Flattened probabilities get smaller deltas, which then overrule no more of the classifier's confident points.
        self._delta_scale = 1 / max(search.knowledge.calibration.temperature, 1)
        self._log_probabilities = search.compute_log_probabilities()
        self._labels, self._fixed_mask = select_starting_labels(
            self._log_probabilities, search.prediction, search.knowledge
        )

    def mine_rules(self) -> None:
        """Propose all mined rules to the search as one candidate."""
        knowledge = self._search.knowledge
        rules = []
        for _ in range(_MAX_MINED_RULES):
            proposal = self._apply_best_proposal()
            if proposal is None:
                break
            antecedent = " & ".join(map(str, proposal.conditions))
            text = f"{antecedent} -> !{self._search.class_names[proposal.class_index]}(x)"
            rules.append(Rule(rule=text, weight=round(proposal.logit_delta / knowledge.layers, 3), learn=True))
        if rules:
            self._search.select_best_candidate([knowledge.with_overrides(rules=(*knowledge.rules, *rules))], min_gain=0)

    def _apply_best_proposal(self) -> _RuleProposal | None:
        """Apply and return the best proposal whose gain the estimator confirms."""
        search = self._search
        for proposal in self._propose_rules():
            point_mask = np.all([condition.compute_mask(search.features) for condition in proposal.conditions], axis=0)
            log_probabilities = self._log_probabilities.copy()
            log_probabilities[point_mask, proposal.class_index] -= proposal.logit_delta
            labels = select_starting_labels(log_probabilities, search.prediction, search.knowledge).class_indices
            if self._estimator.estimate_gain(self._labels, labels, search.z_score) <= 0:
                continue
            self._log_probabilities = log_probabilities
            self._labels = labels
            if not self._at_borders:
                # Several limits on one side of a feature would add up, and overrule even a confident classifier.
                condition = proposal.conditions[0]
                self._threshold_masks[condition.feature][proposal.class_index, int(condition.is_greater)] = False
            return proposal
        return None

    def _propose_rules(self) -> list[_RuleProposal]:
        """Return the best rule against each class, by descending gain."""
        estimator = self._estimator
        point_indices = np.flatnonzero((estimator.truth >= 0) & ~self._fixed_mask)
        truth = estimator.truth[point_indices]
        first_classes, second_classes = np.argsort(-self._log_probabilities[point_indices], axis=1)[:, :2].T
        first_log_probabilities = self._log_probabilities[point_indices, first_classes]
        margins = first_log_probabilities - self._log_probabilities[point_indices, second_classes]
        labels = estimator.initial_labels.copy()
        labels[point_indices] = first_classes
        utility = estimator.compute_utility(estimator.compute_scores(labels))

        best_proposals = []
        for class_index in np.flatnonzero(estimator.baseline.support).tolist():
            proposals = []
            for logit_delta in self._get_logit_deltas(class_index):
                flipped = np.flatnonzero((first_classes == class_index) & (margins < logit_delta))
                gains = utility[truth[flipped], second_classes[flipped]] - utility[truth[flipped], class_index]
                proposals += self._propose_conditions(_Flips(point_indices[flipped], gains), class_index, logit_delta)
            if proposals and max(proposals).gain > _MIN_RULE_GAIN:
                best_proposals.append(max(proposals))
        return sorted(best_proposals, reverse=True)

    def _get_logit_deltas(self, class_index: int) -> list[float]:
        deltas: tuple[float, ...] = _LIMIT_LOGIT_DELTAS
        if self._at_borders:
            deltas = _BORDER_LOGIT_DELTAS
        elif self._estimator.baseline.f1[class_index] < _WEAK_CLASS_F1:
            deltas = _WEAK_CLASS_LIMIT_LOGIT_DELTAS
        return [self._delta_scale * delta for delta in deltas]

    def _propose_conditions(self, flips: _Flips, class_index: int, logit_delta: float) -> list[_RuleProposal]:
        """Return the best rule with one condition and, for a limit, the best with a second condition added."""
        class_masks = {name: masks[class_index] for name, masks in self._threshold_masks.items()}
        gain, condition = self._find_best_condition(flips, class_masks)
        if condition is None:
            return []
        if self._at_borders:
            return [_RuleProposal(gain, (condition,), class_index, logit_delta)]

        expected_loss = _EXCEPTION_FRACTION * -flips.gains[flips.gains < 0].sum() + MIN_GAIN
        proposals = [_RuleProposal(gain - expected_loss, (condition,), class_index, logit_delta)]
        matches = condition.compute_mask(self._search.features)[flips.point_indices]
        gain, second_condition = self._find_best_condition(_Flips(flips.point_indices[matches], flips.gains[matches]))
        if second_condition is not None:
            discounted_gain = gain / _SECOND_CONDITION_DISCOUNT - expected_loss
            proposals.append(_RuleProposal(discounted_gain, (condition, second_condition), class_index, logit_delta))
        return proposals

    def _find_best_condition(
        self, flips: _Flips, class_masks: Mapping[str, np.ndarray] | None = None
    ) -> tuple[float, _Condition | None]:
        """Return the condition with the highest positive gain, among the thresholds that `class_masks` allow."""
        block_count = self._estimator.block_count
        block_indices = self._estimator.block_indices[flips.point_indices]
        best_gain = 0.0
        best_condition = None
        for name, feature in self._search.features.items():
            allowed = np.ones((2, len(feature.thresholds)), bool) if class_masks is None else class_masks[name]
            if not allowed.any():
                continue
            cell_indices = block_indices * feature.bin_count + feature.bin_indices[flips.point_indices]
            histogram = np.bincount(cell_indices, flips.gains, block_count * feature.bin_count)
            cumulative_gains = histogram.reshape(block_count, feature.bin_count).cumsum(1)
            gains_below = cumulative_gains[:, :-1]
            gains_above = cumulative_gains[:, -1:] - gains_below
            for is_greater, block_gains in ((False, gains_below), (True, gains_above)):
                gains = compute_lower_bound(block_gains, self._search.z_score) * allowed[int(is_greater)]
                if gains.max() > best_gain:
                    best_gain = float(gains.max())
                    best_condition = _Condition(name, is_greater, float(feature.thresholds[gains.argmax()]))
        return best_gain, best_condition
