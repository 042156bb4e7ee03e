import numpy as np
import pytest

import pointprior
from pointprior.knowledge.loader import parse_knowledge
from support.objects import create_object_scene
from support.refinement import create_grid

BANDS = 'scheme = "asprs"\nheight_bands = [{ classes = [3, 4, 5], limits = [0.5, 1.5] }]'


@pytest.mark.parametrize("options", [{}, {"strength": 10_000}, {"class_map": "5=2"}, {"tile_points": 1000}])
def test_frozen_class_neither_loses_nor_gains_points(options):
    xyz = create_grid(50, 50)
    random = np.random.default_rng(0)
    input_labels = random.choice([1, 2], len(xyz)).astype(np.uint8)
    predicted_labels = np.select([xyz[:, 0] < 4, xyz[:, 0] < 7], [2, 5], 6)
    scores = np.where(predicted_labels[:, None] == [2, 5, 6], 0.98, 0.01)
    cloud = pointprior.Cloud(xyz, {"classification": input_labels})

    labels = pointprior.refine(cloud, scores=scores, codes=[2, 5, 6], freeze=[2], **options).labels
    locked_labels = pointprior.refine(cloud, scores=scores, codes=[2, 5, 6], lock=[2], **options).labels
    assert np.array_equal(labels == 2, input_labels == 2)
    assert np.array_equal(labels, np.where(locked_labels == 2, input_labels, locked_labels))
    assert (locked_labels == 2).sum() > (input_labels == 2).sum()


def test_heights_are_measured_from_the_frozen_ground():
    ground_xyz = create_grid(30, 30)
    xyz = np.concatenate(
        [ground_xyz, ground_xyz[::2] + np.array([0.1, 0.1, 0.3]), ground_xyz[::9] + np.array([0.05, 0.05, 0.7])]
    )
    predicted_labels = np.where(xyz[:, 2] < 0.5, 2, 3)
    cloud = pointprior.Cloud(xyz, {"classification": np.where(xyz[:, 2] == 0, 2, 1).astype(np.uint8)})
    scores = np.where(predicted_labels[:, None] == [2, 3], 0.98, 0.02)
    result = pointprior.refine(cloud, scores=scores, codes=[2, 3], knowledge=parse_knowledge(BANDS), freeze="ground")
    assert np.array_equal(result.labels, np.select([xyz[:, 2] == 0, xyz[:, 2] < 0.5], [2, 1], 4))


@pytest.mark.parametrize("operation", [pointprior.classify, pointprior.audit])
def test_network_stages_keep_a_frozen_class_exact(operation):
    scene = create_object_scene(density=2)
    input_labels = np.where(scene.get_mask("roof"), 2, scene.labels)
    input_labels[scene.find_nearest([35, 20, 0], scene.get_mask("ground"), 100)] = 6
    labels = operation(scene.create_cloud(input_labels), freeze="ground").labels
    assert np.array_equal(labels == 2, input_labels == 2)
