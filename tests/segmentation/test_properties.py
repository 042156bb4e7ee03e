import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from pointprior.segmentation.components import Segments
from pointprior.segmentation.properties import (
    compute_heights,
    compute_lengths,
    compute_plan_areas,
    find_touching_segments,
)
from pointprior.segmentation.scale import SegmentScale
from support.objects import ORIGIN


@pytest.mark.parametrize("seed", range(3))
def test_properties_equal_a_loop_over_the_segments(seed):
    random = np.random.default_rng(seed)
    xyz = ORIGIN + random.uniform(0, 10, (300, 3))
    other_xyz = ORIGIN + random.uniform(0, 10, (30, 3))
    segments = Segments(random.permutation(np.arange(300, dtype=np.int32) % 20), 20)
    members = [xyz[segments.indices == index] for index in range(20)]

    expected_areas = [4 * len(np.unique(np.floor(part[:, :2] / 2), axis=0)) for part in members]
    expected_contacts = [cdist(part, other_xyz).min() <= 0.7 for part in members]
    np.testing.assert_allclose(compute_plan_areas(xyz, segments, 2.0), expected_areas)
    np.testing.assert_allclose(compute_heights(xyz, segments), [np.ptp(part[:, 2]) for part in members])
    np.testing.assert_allclose(compute_lengths(xyz, segments), [pdist(part[:, :2]).max() for part in members], 0.02)
    assert find_touching_segments(xyz, segments, other_xyz, 0.7).tolist() == expected_contacts
    assert not find_touching_segments(xyz, segments, other_xyz[:0], 0.7).any()


@pytest.mark.parametrize("density", [0.5, 2, 10, 100])
def test_area_is_within_15_percent_at_any_density(density):
    xyz = ORIGIN + np.random.default_rng(0).uniform(0, 1, (round(600 * density), 3)) * [30, 20, 0]
    segments = Segments(np.zeros(len(xyz), np.int32), 1)
    area = compute_plan_areas(xyz, segments, SegmentScale.from_density(density).cell_width)[0]
    assert area == pytest.approx(600, rel=0.15)
