import numpy as np
import pytest

from pointprior.knowledge.loader import parse_knowledge
from pointprior.point_features.terrain.surface import compute_height_above_ground
from pointprior.refinement.pipeline import refine_prediction
from support.refinement import build_prediction, create_grid, refine_labels

BANDS = """
scheme = "asprs"
height_bands = [{ classes = ["low_vegetation", "medium_vegetation", "high_vegetation"], limits = [0.5, 1.5] }]
"""
GROUND_POINTS = 900
HEIGHTS = np.array([0.3, 0.49, 0.51, 1.0, 1.49, 1.51, 4.0])
BAND_CODES = [3, 3, 4, 4, 4, 5, 5]


def create_column_prediction(codes, column_probabilities, dimensions=None):
    """Return a prediction for level ground, followed by one point at each of `HEIGHTS`. `codes` starts with 2."""
    column_xyz = np.column_stack([np.full((len(HEIGHTS), 2), 7.2), HEIGHTS])
    xyz = np.vstack([create_grid(30, 30, spacing=0.5), column_xyz])
    probabilities = np.zeros((len(xyz), len(codes)))
    probabilities[:GROUND_POINTS, 0] = 1
    probabilities[GROUND_POINTS:] = column_probabilities
    return build_prediction(xyz, probabilities, codes, dimensions)


def test_group_competes_with_its_total_probability():
    prediction = create_column_prediction([2, 3, 4, 5, 6], [0, 0.2, 0.2, 0.2, 0.4])
    assert (refine_labels(prediction, 'scheme = "asprs"')[GROUND_POINTS:] == 6).all()
    result = refine_prediction(prediction, parse_knowledge(BANDS))
    assert prediction.cloud.unsort(result.labels)[GROUND_POINTS:].tolist() == BAND_CODES
    label_probabilities = np.exp(result.log_probabilities[np.arange(len(result.labels)), result.class_indices])
    assert np.allclose(prediction.cloud.unsort(label_probabilities)[GROUND_POINTS:], 0.6)


def test_bands_that_the_classifier_lacks_are_assigned():
    prediction = create_column_prediction([2, 5], [0.1, 0.9])
    assert refine_labels(prediction, BANDS)[GROUND_POINTS:].tolist() == BAND_CODES


def test_group_that_the_classifier_lacks_changes_nothing():
    prediction = create_column_prediction([2, 6], [0.1, 0.9])
    assert (refine_labels(prediction, BANDS)[GROUND_POINTS:] == 6).all()


def test_locked_point_keeps_its_band():
    locked_mask = np.arange(GROUND_POINTS + len(HEIGHTS)) == GROUND_POINTS
    dimensions = {"locked": locked_mask, "classification": locked_mask * 5}
    prediction = create_column_prediction([2, 3, 4, 5], [0.1, 0.3, 0.3, 0.3], dimensions)
    assert refine_labels(prediction, BANDS)[GROUND_POINTS:].tolist() == [5, *BAND_CODES[1:]]


@pytest.mark.parametrize("strength", [0, 20, 60])
def test_final_labels_obey_the_limits_above_the_final_ground(strength):
    random = np.random.default_rng(0)
    xyz = random.random((4000, 3)) * [20, 20, 3]
    is_ground = np.arange(4000) < 2500
    xyz[is_ground, 2] = random.normal(0, 0.05, 2500)
    probabilities = random.dirichlet([1, 1, 1, 1], 4000) + np.outer(is_ground, [1.5, 0, 0, 0])
    prediction = build_prediction(xyz, probabilities / probabilities.sum(1, keepdims=True), [2, 3, 4, 5])
    knowledge = parse_knowledge(f"{BANDS}smoothing.strength = {strength}")
    labels = refine_prediction(prediction, knowledge).labels

    height = compute_height_above_ground(prediction.cloud.xyz, labels == 2, prediction.cloud.statistics.density)
    expected = 3 + (height > 0.5) + (height > 1.5)
    predicted_height = prediction.get_height(knowledge.scheme)
    assert np.any((3 + (predicted_height > 0.5) + (predicted_height > 1.5) != expected)[labels != 2])
    assert np.array_equal(labels[labels != 2], expected[labels != 2])
