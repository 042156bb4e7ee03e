import numpy as np
import pytest

from pointprior import Cloud
from pointprior.data.point_records import cloud_to_records
from pointprior.execution.point_index import BUFFER_POINT, GridBounds, PointIndex
from pointprior.execution.tiling import split_into_tiles
from pointprior.runtime.array_store import ArrayStore


def build_index(xyz):
    index = PointIndex(ArrayStore())
    for offset in range(0, len(xyz), 700):
        index.add(cloud_to_records(Cloud(xyz[offset : offset + 700]), []), offset)
    return index


@pytest.mark.parametrize("seed", range(5))
def test_query_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    xyz = random.normal(0, 20, (3000, 3))
    index = build_index(xyz)
    index.add(cloud_to_records(Cloud(xyz[:500]), []))
    bounds = GridBounds.from_bounds(np.sort(random.normal(0, 20, (2, 3)), axis=0))
    expected = np.flatnonzero(bounds.contains(xyz))
    expected_buffer = expected[expected < 500]
    records, indices = index.query(bounds)
    assert indices.tolist() == [*expected, *[BUFFER_POINT] * len(expected_buffer)]
    assert np.array_equal(records["xyz"], xyz[np.concatenate([expected, expected_buffer])])
    assert index.count_points(bounds) == len(expected)


@pytest.mark.parametrize("seed", range(5))
def test_tiles_partition_the_points_whatever_their_order(seed):
    random = np.random.default_rng(seed)
    xyz = random.normal(0, 50, (3000, 3))
    index = build_index(xyz)
    tiles = split_into_tiles(index, index.extent, 400, 0.0)
    masks = np.array([tile.contains(xyz) for tile in tiles])
    assert (masks.sum(axis=0) == 1).all()
    assert masks.sum(axis=1).max() <= 400
    shuffled = build_index(random.permutation(xyz))
    assert split_into_tiles(shuffled, shuffled.extent, 400, 0.0) == tiles
