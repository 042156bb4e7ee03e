"""The components of a fit, in the order in which they run. The `ingredients` option selects among them."""

from collections.abc import Callable
from typing import NamedTuple

from pointprior.fitting.components.boosts import fit_boosts
from pointprior.fitting.components.calibration import fit_calibration, fit_offsets
from pointprior.fitting.components.contrast import fit_contrast
from pointprior.fitting.components.pair_costs import fit_directional_costs, fit_smoothing, tune_pair_costs
from pointprior.fitting.components.relation_rules import fit_relation_rules
from pointprior.fitting.components.rule_weights import fit_rule_weights
from pointprior.fitting.components.threshold_rules import fit_border_rules, fit_limit_rules
from pointprior.fitting.greedy_search import GreedySearch


class Component(NamedTuple):
    fit: Callable[[GreedySearch], None]
    z_score: float
    """The number of standard errors subtracted from a gain. It is higher for a component that can overfit more."""
    is_optional: bool = False
    """Whether it must gain by itself in cross-validation. Optional components come last."""


COMPONENTS: dict[str, Component] = {
    "calibration": Component(fit_calibration, z_score=0),
    "weights": Component(fit_rule_weights, z_score=0.5),
    "borders": Component(fit_border_rules, z_score=0.3),
    "limits": Component(fit_limit_rules, z_score=1.3),
    "smoothing": Component(fit_smoothing, z_score=0.5),
    "offsets": Component(fit_offsets, z_score=1.0),
    "boosts": Component(fit_boosts, z_score=1.0),
    "relations": Component(fit_relation_rules, z_score=1.5, is_optional=True),
    "pairs": Component(tune_pair_costs, z_score=1.5, is_optional=True),
    "contrast": Component(fit_contrast, z_score=1.0, is_optional=True),
    "direction": Component(fit_directional_costs, z_score=1.5, is_optional=True),
}
