"""Applies the `assignments` of the knowledge: hard moves between classes, as in a TerraScan macro.

They run in order on the final labels, and each one sees the labels that the earlier ones leave. Their target need not
be a class of the classifier.
"""

from dataclasses import replace

import numpy as np

from pointprior.knowledge.object_features import parse_object_feature
from pointprior.knowledge.rule_parser import ClassPredicate, Clause, Literal, ThresholdPredicate, list_features
from pointprior.point_features.names import HEIGHT_FEATURE
from pointprior.refinement.height_bands import compute_final_height
from pointprior.refinement.object_features import compute_object_features
from pointprior.refinement.result import RefinementResult


def apply_assignments(result: RefinementResult) -> RefinementResult:
    """Return `result` with the new labels. Kept labels do not change, and a frozen class gains no point."""
    scheme = result.knowledge.scheme
    for assignment in result.knowledge.assignments:
        target_code = scheme.get_code(assignment.target)
        point_mask = np.isin(result.labels, scheme.get_codes(*assignment.source)) & ~result.kept_mask
        if target_code in result.prediction.frozen_codes or not point_mask.any():
            continue
        clauses = assignment.parse_clauses(scheme)
        features = _compute_features(result, list_features(clauses))
        for clause in clauses:
            point_mask &= _evaluate_clause(clause, result.labels, features)
        result = replace(result, labels=np.where(point_mask, np.uint8(target_code), result.labels))
    return result


def _compute_features(result: RefinementResult, names: list[str]) -> dict[str, np.ndarray]:
    """`height` and the object properties come from the current labels, not from the prediction."""
    object_features = [feature for feature in map(parse_object_feature, names) if feature]
    features = compute_object_features(result.prediction.cloud, result.labels, object_features)
    if HEIGHT_FEATURE in names:
        features[HEIGHT_FEATURE] = compute_final_height(result)
    other_names = [name for name in names if name not in features]
    return features | result.prediction.get_features(other_names, result.knowledge.scheme)


def _evaluate_clause(clause: Clause, labels: np.ndarray, features: dict[str, np.ndarray]) -> np.ndarray:
    return np.any([_evaluate_literal(literal, labels, features) for literal in clause.literals], axis=0)


def _evaluate_literal(literal: Literal, labels: np.ndarray, features: dict[str, np.ndarray]) -> np.ndarray:
    """A NaN value satisfies neither a comparison nor its negation."""
    atom = literal.atom
    if isinstance(atom, ClassPredicate):
        return np.isin(labels, atom.codes, invert=not literal.is_positive)
    assert isinstance(atom, ThresholdPredicate)  # a condition has no relations
    threshold = np.float64(atom.threshold)
    values = features[atom.feature]
    return values > threshold if literal.is_positive else values <= threshold
