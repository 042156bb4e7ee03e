"""Learns the weights of the initial knowledge's rules by gradient descent through the KENN layers."""

import numpy as np

from pointprior.fitting.dataset import UNSCORED
from pointprior.fitting.greedy_search import GreedySearch
from pointprior.refinement.calibration import calibrate_probabilities

_LEARNING_RATE = 0.12
_STEP_COUNT = 16


def fit_rule_weights(search: GreedySearch) -> None:
    """Minimise the cross-entropy over the weights of the rules with `learn = true`."""
    knowledge = search.knowledge
    prediction = search.prediction
    if not any(rule.learn for rule in knowledge.rules) or not knowledge.get_usable_clauses(prediction.codes):
        return
    import torch

    from pointprior.refinement.kenn import Kenn
    from pointprior.runtime.torch_threads import use_single_torch_thread

    kenn = Kenn(knowledge, prediction.codes)
    features = prediction.get_features(kenn.features, knowledge.scheme)
    groundings = kenn.build_groundings(prediction.cloud.xyz, features, prediction.cloud.pair_cache)
    logits = torch.from_numpy(calibrate_probabilities(prediction.probabilities, prediction.codes, knowledge))
    truth = search.estimator.truth
    targets = torch.from_numpy(np.where(truth < len(prediction.codes), truth, UNSCORED).astype(np.int64))

    optimizer = torch.optim.Adam(kenn.parameters(), _LEARNING_RATE)
    for _ in range(_STEP_COUNT):
        optimizer.zero_grad()
        with use_single_torch_thread():
            loss = torch.nn.functional.cross_entropy(kenn(logits, groundings), targets, ignore_index=UNSCORED)
            loss.backward()
        optimizer.step()
        kenn.clip_weights()
    search.select_best_candidate([knowledge.with_overrides(rules=kenn.get_learned_rules())], min_gain=0)
