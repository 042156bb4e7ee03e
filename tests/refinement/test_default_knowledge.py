import numpy as np
import pytest

import pointprior
from pointprior.knowledge.loader import load_knowledge
from support.refinement import create_grid


def test_noise_wires_and_poles_touch_every_class_at_no_cost():
    knowledge = load_knowledge("default-model")
    codes = [point_class.code for point_class in knowledge.scheme.classes if point_class.code]
    costs = knowledge.smoothing.build_pair_costs(knowledge.scheme, codes)
    assert not costs[np.isin(codes, [7, 14, 15, 18])].any()
    assert costs.any()


@pytest.mark.parametrize("density", [0.2, 8])
def test_small_water_body_is_removed_and_a_large_one_is_kept(density):
    spacing = density**-0.5
    xyz = create_grid(80, 40, spacing)
    lake_mask = xyz[:, 0] < 30 * spacing
    puddle_mask = np.linalg.norm(xyz - np.array([60, 20, 0]) * spacing, axis=1) < 2
    scores = np.where((lake_mask | puddle_mask)[:, None], [0.1, 0.9], [0.9, 0.1])
    result = pointprior.refine(pointprior.Cloud(xyz), scores=scores, codes=[2, 9], knowledge="default-model")
    assert np.array_equal(result.labels, np.where(lake_mask, 9, 2))
