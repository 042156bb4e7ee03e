import numpy as np
import pytest

from pointprior.knowledge.rule_parser import Relation
from pointprior.refinement.relations import find_related_pairs


def compute_pair_offsets(relation):
    xyz = np.random.default_rng(1).random((2000, 3)) * 4
    pairs = find_related_pairs(xyz, (relation,))
    return (xyz[pairs.neighbour_indices] - xyz)[pairs.x_weights > 0]


def test_near_spans_its_distance():
    offsets = compute_pair_offsets(Relation("near", 0.4))
    assert np.linalg.norm(offsets, axis=1).max() == pytest.approx(0.4, abs=0.01)


def test_above_spans_the_column_below_a_point():
    offsets = compute_pair_offsets(Relation("above", None, "x"))
    assert offsets[:, 2].max() < -0.2
    assert offsets[:, 2].min() < -3
    assert np.linalg.norm(offsets[:, :2], axis=1).max() <= 0.501
