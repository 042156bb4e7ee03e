"""Measures how well each labelling of a comparison agrees with the knowledge."""

from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import MISSING_INDEX, ClassIndex
from pointprior.evaluation.comparison import Comparison
from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.names import HEIGHT_FEATURE, is_feature_available
from pointprior.refinement.adjacency import count_adjacencies
from pointprior.refinement.pipeline import refine_prediction
from pointprior.refinement.prediction import Prediction, create_prediction
from pointprior.refinement.rules import count_rule_violations
from pointprior.spatial.neighbours import find_nearest_others

UNRELIABLE_NEIGHBOUR_COUNT = 40
"""As in table 1 of Mei et al."""

type CountsByLabelling = dict[str, int]


class KnowledgeChecks(NamedTuple):
    codes: list[int]
    """The classes that the knowledge was applied to."""
    pair_costs: np.ndarray
    unreliable_neighbours: dict[tuple[int, int], CountsByLabelling]
    """For each unreliable pair of class codes that occurs, the number of neighbours in it; the most frequent first."""
    energies: dict[str, float]
    rule_violations: list[tuple[str, CountsByLabelling]]
    """Each rule's text, and the number of points that violate it."""


def check_knowledge(comparison: Comparison, knowledge: Knowledge) -> KnowledgeChecks:
    """Energies need probabilities. They and the rules also need every dimension that the knowledge reads."""
    cloud = comparison.cloud
    prediction = comparison.prediction
    codes = prediction.codes if prediction else np.unique(comparison.labels["after"]).tolist()
    class_index = ClassIndex(codes)
    class_indices = {name: class_index.to_indices(labels) for name, labels in comparison.labels.items()}

    energies = {}
    rule_violations = []
    has_features = all(is_feature_available(name, cloud.cloud, (HEIGHT_FEATURE,)) for name in knowledge.features)
    if has_features and len(cloud):
        if prediction:
            energies = _compute_energies(prediction, knowledge, class_indices)
        if knowledge.rules:
            one_hot_rows = np.eye(len(codes), dtype=np.float32)
            rule_prediction = prediction or create_prediction(cloud, one_hot_rows[class_indices["after"]], codes)
            rule_violations = _count_violations(rule_prediction, knowledge, class_indices)

    return KnowledgeChecks(
        codes=codes,
        pair_costs=knowledge.smoothing.build_pair_costs(knowledge.scheme, codes),
        unreliable_neighbours=_count_unreliable_neighbours(comparison, knowledge, codes, class_indices),
        energies=energies,
        rule_violations=rule_violations,
    )


def fill_missing_indices(class_indices: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Give a point whose class the classifier lacks the classifier's most probable class."""
    return np.where(class_indices == MISSING_INDEX, prediction.initial_labels, class_indices)


def _compute_energies(
    prediction: Prediction, knowledge: Knowledge, class_indices: dict[str, np.ndarray]
) -> dict[str, float]:
    unsmoothed = refine_prediction(prediction, knowledge.with_overrides(sweeps=0))
    energy = unsmoothed.build_energy()
    energies = {}
    for name, indices in class_indices.items():
        # As in the run's own energy, a point outside the MRF costs the same whatever label it kept.
        mrf_indices = np.where(prediction.excluded_mask, unsmoothed.class_indices, indices)
        energies[name] = energy.evaluate(fill_missing_indices(mrf_indices, prediction))
    return energies


def _count_violations(
    prediction: Prediction, knowledge: Knowledge, class_indices: dict[str, np.ndarray]
) -> list[tuple[str, CountsByLabelling]]:
    counts_by_labelling = {
        name: count_rule_violations(prediction, knowledge, fill_missing_indices(indices, prediction))
        for name, indices in class_indices.items()
    }
    unused_rule_indices = knowledge.find_unused_rules(prediction.codes)
    rows = []
    for rule_index, rule in enumerate(knowledge.rules):
        if rule_index not in unused_rule_indices:
            rows.append((rule.rule, {name: counts[rule_index] for name, counts in counts_by_labelling.items()}))
    return rows


def _count_unreliable_neighbours(
    comparison: Comparison, knowledge: Knowledge, codes: list[int], class_indices: dict[str, np.ndarray]
) -> dict[tuple[int, int], CountsByLabelling]:
    unreliable_pairs = np.argwhere(np.triu(knowledge.smoothing.find_unreliable_pairs(knowledge.scheme, codes)))
    if not len(unreliable_pairs):
        return {}
    neighbour_indices = find_nearest_others(comparison.cloud.tree, UNRELIABLE_NEIGHBOUR_COUNT).indices
    symmetric_counts = {}
    for name, indices in class_indices.items():
        counts = count_adjacencies(neighbour_indices, indices, len(codes))
        symmetric_counts[name] = counts + counts.T

    rows = {}
    for first, second in unreliable_pairs:
        row = {name: int(counts[first, second]) for name, counts in symmetric_counts.items()}
        if any(row.values()):
            rows[codes[first], codes[second]] = row
    return dict(sorted(rows.items(), key=lambda item: max(item[1].values()), reverse=True))
