import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from pointprior.segmentation.graph import build_sample_graph
from pointprior.segmentation.objects import segment_objects
from pointprior.segmentation.scale import SegmentScale
from pointprior.segmentation.surfaces import segment_surfaces
from pointprior.spatial.constants import RADIUS_TOLERANCE
from support.objects import ORIGIN, create_object_scene

SCALE = SegmentScale.from_density(8)
SEGMENTERS = [segment_objects, segment_surfaces]


def is_same_partition(first, second):
    pair_count = len(np.unique(np.column_stack([first, second]), axis=0))
    return pair_count == len(np.unique(first)) == len(np.unique(second))


@pytest.mark.parametrize("seed", range(3))
def test_objects_equal_euclidean_clustering_of_the_voxel_sample(seed):
    xyz = ORIGIN + np.random.default_rng(seed).uniform(0, 15, (3000, 3)).round(3)
    graph = build_sample_graph(xyz, SCALE)
    tree = cKDTree(graph.xyz)
    edges = tree.sparse_distance_matrix(tree, SCALE.max_gap + RADIUS_TOLERANCE)
    expected_count, expected_indices = connected_components(edges, directed=False)

    objects = segment_objects(xyz, SCALE)
    assert 100 < objects.segment_count == expected_count
    assert is_same_partition(objects.indices, expected_indices[graph.node_indices])


@pytest.mark.parametrize("segment", SEGMENTERS)
@pytest.mark.parametrize("is_grid", [False, True])
def test_segments_do_not_depend_on_the_point_order(segment, is_grid):
    xyz = create_object_scene().xyz
    if is_grid:  # most distances are tied
        xyz = np.unique(np.round(xyz * 2) / 2, axis=0)
    order = np.random.default_rng(0).permutation(len(xyz))
    assert np.array_equal(segment(xyz[order], SCALE).indices, segment(xyz, SCALE).indices[order])


@pytest.mark.parametrize("segment", SEGMENTERS)
def test_segments_inside_a_tile_equal_those_of_the_whole_cloud(segment):
    scene = create_object_scene()
    tile_mask = scene.xyz[:, 1] < ORIGIN[1] + 22
    object_mask = scene.get_mask("roof", "shed", "tree")
    tile_indices = segment(scene.xyz[tile_mask], SCALE).indices[object_mask[tile_mask]]
    assert is_same_partition(tile_indices, segment(scene.xyz, SCALE).indices[object_mask])


@pytest.mark.parametrize("segment", SEGMENTERS)
@pytest.mark.parametrize(("point_count", "expected_count"), [(0, 0), (1, 1), (50, 1)])
def test_empty_and_coincident_points(segment, point_count, expected_count):
    segments = segment(np.tile(ORIGIN, (point_count, 1)), SCALE)
    assert segments.segment_count == expected_count
    assert np.array_equal(segments.indices, np.zeros(point_count))
