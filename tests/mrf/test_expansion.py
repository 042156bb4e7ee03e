import numpy as np
import pytest

from pointprior import mrf
from pointprior.mrf import max_flow
from pointprior.mrf.expansion import AlphaExpansion
from pointprior.mrf.problem import create_problem
from support.mrf_problems import COST_KINDS, create_random_problem

POINT_COUNT = 400
LABEL_COUNT = 5


@pytest.mark.parametrize("max_saved_fraction", [1, 0.35])
@pytest.mark.parametrize("cost_kind", COST_KINDS)
def test_saved_flow_and_partitions_do_not_change_moves(cost_kind, max_saved_fraction, monkeypatch):
    monkeypatch.setattr(max_flow, "_MAX_SAVED_FRACTION", max_saved_fraction)
    for seed in range(10):
        random = np.random.default_rng(seed)
        problem = create_random_problem(random, POINT_COUNT, LABEL_COUNT, cost_kind)
        expected_labels = random.integers(0, LABEL_COUNT, POINT_COUNT)
        locked = random.random(POINT_COUNT) < 0.05
        with monkeypatch.context() as patch:
            patch.setattr(max_flow, "THREAD_COUNT", 5)
            expansion = AlphaExpansion(create_problem(*problem), expected_labels.astype(np.uint8), locked)
        max_saved_arc_count = max_saved_fraction * LABEL_COUNT * len(expansion.graph.arcs)

        for alpha in random.integers(0, LABEL_COUNT, 25).tolist():
            expected_labels = mrf.expand(*problem, expected_labels, alpha, locked)
            with monkeypatch.context() as patch:
                patch.setattr(max_flow, "_SEEDS_PER_PARTITION", 3)
                expansion.apply_move(alpha)
            assert np.array_equal(expansion.labels, expected_labels)
            assert expansion.max_flow.count_saved_arcs() <= max_saved_arc_count
