"""Runs the KENN layers on numpy arrays. Imports torch only if a rule applies."""

from collections.abc import Mapping, Sequence

import numpy as np

from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import HEIGHT_FEATURE
from pointprior.refinement.log_probabilities import log_softmax
from pointprior.refinement.prediction import Prediction


def apply_rules(log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge) -> np.ndarray:
    """Return the log-probabilities after the KENN layers."""
    if not len(log_probabilities) or not _has_effective_rules(knowledge, prediction.codes):
        return log_probabilities
    features = prediction.get_features(knowledge.rule_features, knowledge.scheme)
    return _run_layers(log_probabilities, prediction.cloud, prediction.codes, knowledge, features)


def apply_network_rules(
    logits: np.ndarray, cloud: FeatureCloud, codes: Sequence[int], knowledge: Knowledge, height_feature: str
) -> np.ndarray:
    """Apply the KENN layers that were trained with a network. Their rules read `height_feature` as `height`."""
    if not len(logits) or not _has_effective_rules(knowledge, codes):
        return logits
    names = knowledge.rule_features
    values = cloud.get_features([height_feature if name == HEIGHT_FEATURE else name for name in names])
    return _run_layers(logits, cloud, codes, knowledge, dict(zip(names, values, strict=True)))


def count_rule_violations(prediction: Prediction, knowledge: Knowledge, class_indices: np.ndarray) -> list[int]:
    """Return, for each rule, the number of points that violate it under the labelling `class_indices`."""
    from pointprior.refinement.kenn import Kenn

    kenn = Kenn(knowledge, prediction.codes)
    features = prediction.get_features(kenn.features, knowledge.scheme)
    groundings = kenn.build_groundings(prediction.cloud.xyz, features, prediction.cloud.pair_cache)
    return kenn.count_violations(class_indices, groundings)


def _has_effective_rules(knowledge: Knowledge, codes: Sequence[int]) -> bool:
    return any(np.any(knowledge.rules[rule_index].weight) for rule_index, _ in knowledge.get_usable_clauses(codes))


def _run_layers(
    logits: np.ndarray,
    cloud: FeatureCloud,
    codes: Sequence[int],
    knowledge: Knowledge,
    features: Mapping[str, np.ndarray],
) -> np.ndarray:
    import torch

    from pointprior.refinement.kenn import Kenn
    from pointprior.runtime.torch_threads import use_single_torch_thread

    kenn = Kenn(knowledge, codes)
    with torch.inference_mode(), use_single_torch_thread():
        groundings = kenn.build_groundings(cloud.xyz, features, cloud.pair_cache)
        return log_softmax(kenn(torch.from_numpy(logits), groundings).numpy())
