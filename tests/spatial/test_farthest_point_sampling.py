from scipy.spatial import cKDTree

from pointprior.spatial.farthest_point_sampling import sample_farthest_points
from pointprior.spatial.kdtree import build_kdtree
from support.point_sets import POINT_SETS


def test_samples_match_the_reference_loop():
    tree = build_kdtree(POINT_SETS["random"])
    expected = [0]
    while len(expected) < 100:
        distances, _ = cKDTree(tree.points[expected]).query(tree.points)
        expected.append(int(distances.argmax()))
    assert sample_farthest_points(tree, 100).tolist() == expected


def test_sampling_stops_when_only_duplicates_remain():
    assert len(sample_farthest_points(build_kdtree(POINT_SETS["duplicates"]), 100)) == 7
