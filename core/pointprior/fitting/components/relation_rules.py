"""Fits rules with `near` and `above`, which relabel a point by the class of its neighbours."""

from pointprior.fitting.greedy_search import GreedySearch
from pointprior.knowledge.schema import Rule

_MAX_CONFUSIONS = 4
_RULE_WEIGHT = 1.0


def fit_relation_rules(search: GreedySearch) -> None:
    """For each of the costliest confusions, try moving points to the true class if they are near it or below it."""
    for confusion in search.find_confusions()[:_MAX_CONFUSIONS]:
        knowledge = search.knowledge
        predicted_class = search.class_names[confusion.predicted]
        true_class = search.class_names[confusion.true]
        proposals = []
        for relation in (f"near(x, y, {knowledge.smoothing.falloff:g})", "above(y, x)"):
            text = f"{predicted_class}(x) & {relation} & {true_class}(y) -> {true_class}(x)"
            rule = Rule(rule=text, weight=_RULE_WEIGHT, learn=True)
            proposals.append(knowledge.with_overrides(rules=(*knowledge.rules, rule)))
        search.select_best_candidate(proposals)
