"""The audit's method, with given probabilities in place of a network."""

import numpy as np
import pytest

import pointprior
from pointprior.auditing.pipeline import AuditSettings, audit_labels
from pointprior.auditing.proposals import create_smoothing
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.refinement.locks import Locks
from pointprior.runtime.progress import Progress

NETWORK_CODES = [1, 2, 3, 4, 5, 6]
GROUND, LOW_VEGETATION, HIGH_VEGETATION, BUILDING = 2, 3, 5, 6
DENSITY = 4
NETWORK_CONFIDENCE = 0.995
WIDTH = 60


def find_disc(xyz, x, y, radius):
    return np.hypot(xyz[:, 0] - x, xyz[:, 1] - y) < radius


@pytest.fixture(scope="module", params=[0, 1])
def scene(request):
    """Flat ground with a row of four roofs, a row of four crowns and a strip of shrubs."""
    rng = np.random.default_rng(request.param)
    xyz = rng.uniform(0, [WIDTH, WIDTH, 0.05], (DENSITY * WIDTH**2, 3))
    truth = np.full(len(xyz), GROUND, np.uint8)
    for x in (8, 23, 38, 53):
        roof_mask = np.abs(xyz[:, :2] - [x, 10]).max(axis=1) < 6
        xyz[roof_mask, 2] += 6
        truth[roof_mask] = BUILDING
        crown_mask = find_disc(xyz, x, 50, 6) & (rng.random(len(xyz)) < 0.8)
        xyz[crown_mask, 2] = rng.uniform(8, 10, crown_mask.sum())
        truth[crown_mask] = HIGH_VEGETATION
    shrub_mask = (xyz[:, 1] > 58) & (rng.random(len(xyz)) < 0.5)
    xyz[shrub_mask, 2] += 0.35
    truth[shrub_mask] = LOW_VEGETATION
    return xyz, truth


def run_audit(xyz, labels, predicted_codes, locked_codes=(), **dimensions):
    points = pointprior.Cloud(xyz, {"classification": labels.astype(np.uint8), **dimensions})
    cloud = FeatureCloud(points, features={"relative_elevation": xyz[:, 2].astype(np.float32)})
    other_probability = (1 - NETWORK_CONFIDENCE) / (len(NETWORK_CODES) - 1)
    probabilities = np.where(np.equal.outer(predicted_codes, NETWORK_CODES), NETWORK_CONFIDENCE, other_probability)
    settings = AuditSettings(
        network_codes=NETWORK_CODES,
        scheme=pointprior.ClassScheme.load("asprs"),
        survey_codes=np.unique(labels).tolist(),
        locks=Locks(locked_codes, keep_unknown=False),
        smoothing=create_smoothing(DENSITY),
    )
    result = audit_labels(cloud, cloud.sort(np.log(probabilities, dtype=np.float32)), settings, Progress())
    output_labels, confidence = result.select_labels(0.5)
    assert ((confidence >= 0.5) & (confidence <= 1)).all()
    return cloud.unsort(output_labels)


def keep_standard_codes(truth):
    return truth


def leave_objects_unclassified(truth):
    return np.where(truth == GROUND, GROUND, 1)


def leave_vegetation_unclassified(truth):
    return np.where(np.isin(truth, (LOW_VEGETATION, HIGH_VEGETATION)), 1, truth)


def label_all_objects_as_vegetation(truth):
    return np.where(truth == BUILDING, HIGH_VEGETATION, truth)


def thin_ground(truth):
    return np.where((truth == GROUND) & (np.random.default_rng(2).random(len(truth)) < 0.6), 1, truth)


def use_private_codes(truth):
    return truth + 100


CONVENTIONS = [
    keep_standard_codes,
    leave_objects_unclassified,
    leave_vegetation_unclassified,
    label_all_objects_as_vegetation,
    thin_ground,
    use_private_codes,
]


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_correct_labels_are_unchanged_in_any_convention(scene, convention):
    xyz, truth = scene
    labels = convention(truth)
    assert np.array_equal(run_audit(xyz, labels, truth), labels)


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_roof_patch_gets_the_surveys_own_code(scene, convention):
    xyz, truth = scene
    expected = convention(truth)
    labels = expected.copy()
    labels[find_disc(xyz, 23, 10, 4)] = expected[truth == GROUND].max()
    assert np.array_equal(run_audit(xyz, labels, truth), expected)


@pytest.mark.parametrize(
    ("true_code", "wrong_code", "x", "y", "radius"),
    [
        (BUILDING, GROUND, 23, 10, 9),
        (BUILDING, HIGH_VEGETATION, 23, 10, 4),
        (BUILDING, 1, 23, 10, 9),
        (HIGH_VEGETATION, BUILDING, 38, 50, 7),
        (HIGH_VEGETATION, GROUND, 38, 50, 4),
        (GROUND, BUILDING, 30, 30, 5),
        (GROUND, HIGH_VEGETATION, 30, 30, 5),
        (GROUND, 1, 30, 30, 5),
    ],
)
def test_patches_and_whole_objects_are_corrected(scene, true_code, wrong_code, x, y, radius):
    xyz, truth = scene
    labels = np.where(find_disc(xyz, x, y, radius) & (truth == true_code), wrong_code, truth)
    assert np.array_equal(run_audit(xyz, labels, truth), truth)


def test_speckle_is_corrected(scene):
    xyz, truth = scene
    labels = truth.copy()
    labels[::150] = np.where(truth[::150] == BUILDING, GROUND, BUILDING)
    assert np.mean(run_audit(xyz, labels, truth)[::150] == truth[::150]) > 0.9


@pytest.mark.parametrize(("predicted_code", "x", "y"), [(HIGH_VEGETATION, 23, 10), (BUILDING, 30, 30)])
def test_network_error_inside_a_uniformly_labelled_surface_changes_nothing(scene, predicted_code, x, y):
    xyz, truth = scene
    predicted_codes = np.where(find_disc(xyz, x, y, 4), predicted_code, truth)
    assert np.array_equal(run_audit(xyz, truth, predicted_codes), truth)


def test_network_that_misses_a_whole_class_changes_nothing(scene):
    xyz, truth = scene
    assert np.array_equal(run_audit(xyz, truth, label_all_objects_as_vegetation(truth)), truth)


@pytest.mark.parametrize("lock", ["class", "locked", "withheld"])
def test_locked_points_keep_a_wrong_label(scene, lock):
    xyz, truth = scene
    patch_mask = find_disc(xyz, 23, 10, 4)
    labels = np.where(patch_mask, GROUND, truth)
    keywords = {"locked_codes": [GROUND]} if lock == "class" else {lock: patch_mask.astype(np.uint8)}
    assert np.array_equal(run_audit(xyz, labels, truth, **keywords), labels)
