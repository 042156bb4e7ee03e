import numpy as np
import pytest
from scipy.spatial import cKDTree

from pointprior.spatial.kdtree import build_kdtree
from pointprior.spatial.neighbours import find_nearest, find_nearest_among, find_nearest_others
from support.point_sets import POINT_SETS


@pytest.mark.parametrize("name", POINT_SETS)
@pytest.mark.parametrize("k", [1, 10, 40])
def test_nearest_others_match_scipy(name, k):
    tree = build_kdtree(POINT_SETS[name])
    indices, distances = find_nearest_others(tree, k)

    ranks = list(range(1, min(k + 1, tree.size) + 1))
    expected_distances, _ = cKDTree(tree.points).query(tree.points, ranks)
    assert np.allclose(distances, expected_distances[:, 1:], atol=1e-5)
    offsets = tree.points[indices] - tree.points[:, None]
    assert np.allclose(np.linalg.norm(offsets, axis=2), distances, atol=1e-5)
    for point, neighbours in enumerate(indices.tolist()):
        assert len({point, *neighbours}) == len(neighbours) + 1


@pytest.mark.parametrize("name", POINT_SETS)
def test_nearest_to_queries_matches_scipy(name):
    tree = build_kdtree(POINT_SETS[name])
    query_tree = build_kdtree(POINT_SETS["random"])
    expected_distances, _ = cKDTree(tree.points).query(query_tree.points)
    assert np.allclose(find_nearest(tree, 1, query_tree).distances[:, 0], expected_distances, atol=1e-5)


def test_nearest_among_uses_input_order_at_map_coordinates():
    xyz, reference_xyz = np.split(POINT_SETS["random"] + [7e5, 6.6e6, 300], 2)
    expected_distances, expected_indices = cKDTree(reference_xyz).query(xyz)
    indices, distances = find_nearest_among(xyz, reference_xyz)
    assert np.array_equal(indices, expected_indices)
    assert np.allclose(distances, expected_distances, atol=1e-5)
