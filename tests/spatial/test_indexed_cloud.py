import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.spatial.indexed_cloud import IndexedCloud
from support.point_sets import POINT_SETS


def test_unsort_restores_the_input_order():
    cloud = IndexedCloud(Cloud(POINT_SETS["random"]))
    assert np.array_equal(cloud.unsort(cloud.xyz), POINT_SETS["random"].round(3))


def test_cached_neighbours_serve_any_neighbour_count():
    cloud = IndexedCloud(Cloud(POINT_SETS["random"]))
    searched = cloud.get_neighbours(3)
    assert cloud.get_neighbours(10).indices.shape == (1500, 10)
    cached = cloud.get_neighbours(3)
    assert np.array_equal(cached.indices, searched.indices)
    assert np.array_equal(cached.distances, searched.distances)
