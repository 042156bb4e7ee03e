import numpy as np
import pytest
from scipy.spatial import cKDTree

from pointprior.spatial.tile_splitting import split_points
from support.point_sets import POINT_SETS


@pytest.mark.parametrize("name", POINT_SETS)
def test_each_point_is_a_core_point_of_one_tile(name):
    tiles = split_points(POINT_SETS[name], max_points=100, buffer=0.3)
    core_indices = np.concatenate([tile.indices[tile.core_mask] for tile in tiles])
    assert sorted(core_indices) == list(range(len(POINT_SETS[name])))


def test_tiles_contain_all_points_within_the_buffer():
    xyz = POINT_SETS["random"]
    tiles = list(split_points(xyz, max_points=100, buffer=0.3))
    assert len(tiles) >= 15
    for indices, core_mask in tiles:
        distances, _ = cKDTree(xyz[indices[core_mask], :2]).query(xyz[:, :2])
        assert set(np.flatnonzero(distances < 0.3)) <= set(indices)


def test_empty_input_has_no_tiles():
    assert list(split_points(np.empty((0, 3)), max_points=100, buffer=1)) == []
