import numpy as np
import pytest

from pointprior.segmentation.graph import build_sample_graph
from pointprior.segmentation.local_shapes import compute_local_shapes
from pointprior.segmentation.scale import SegmentScale
from pointprior.segmentation.surfaces import segment_surfaces
from support.objects import ORIGIN, create_object_scene


def test_local_shapes_equal_the_eigendecomposition_of_numpy():
    xyz = ORIGIN + np.random.default_rng(0).uniform(0, 1, (500, 3)) * [20, 10, 2]
    graph = build_sample_graph(xyz, SegmentScale.from_density(2))
    members = np.column_stack([np.arange(len(graph.xyz)), graph.neighbours.indices])
    covariances = np.array([np.cov(graph.xyz[row].T, bias=True) for row in members])
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)

    shapes = compute_local_shapes(graph)
    np.testing.assert_allclose(shapes.deviations, np.sqrt(eigenvalues[:, ::-1]), atol=1e-4)
    np.testing.assert_allclose(np.abs((shapes.normals * eigenvectors[:, :, 0]).sum(1)), 1, atol=1e-4)
    np.testing.assert_allclose(np.abs((shapes.directions * eigenvectors[:, :, 2]).sum(1)), 1, atol=1e-4)


@pytest.mark.parametrize("density", [2, 8, 25])
@pytest.mark.parametrize("seed", range(2))
def test_ground_and_roof_faces_are_surfaces_and_foliage_is_not(seed, density):
    scene = create_object_scene(seed, density)
    surfaces = segment_surfaces(scene.xyz, SegmentScale.from_density(density))
    south_mask = scene.xyz[:, 1] < ORIGIN[1] + 11
    roof_mask = scene.get_mask("roof")
    for point_mask, own_mask in [
        (scene.get_mask("ground"), scene.get_mask("ground", "pole")),
        (roof_mask & south_mask, roof_mask),
        (roof_mask & ~south_mask, roof_mask),
    ]:
        surface_mask = surfaces.indices == surfaces.count_members(point_mask).argmax()
        assert surface_mask[point_mask].mean() > 0.85
        assert own_mask[surface_mask].mean() > 0.98
    tree_mask = scene.get_mask("far_tree")
    assert surfaces.count_members(tree_mask).max() < 0.2 * tree_mask.sum()
