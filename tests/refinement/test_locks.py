import numpy as np
import pytest

import pointprior
from pointprior.refinement.locks import GROUND_TRUTH_LOCKS, Locks
from support.refinement import build_prediction, create_grid, refine_labels


@pytest.mark.parametrize("command_name", ["refine", "classify"])
def test_withheld_locked_and_unknown_labels_are_kept(command_name, unlabelled_cloud):
    command = getattr(pointprior, command_name)
    group = np.arange(len(unlabelled_cloud)) % 50
    labels = np.select([group == 0, group == 1, group == 2, group == 3], [6, 5, 3, 40], 1).astype(np.uint8)
    cloud = unlabelled_cloud.with_attributes({"classification": labels, "withheld": group == 0, "Locked": group == 1})
    result = command(cloud, lock="3")
    assert np.array_equal(result.labels[group < 4], labels[group < 4])
    assert result.report["kept"] == (group < 4).sum()
    assert 40 not in command(cloud, keep_unknown=False).labels


def test_locked_points_attract_their_neighbours_and_withheld_points_do_not():
    xyz = create_grid(20, 20)
    flagged_mask = np.arange(400) % 7 == 0
    dimensions = {"prob_2": np.full(400, 0.55), "prob_9": np.full(400, 0.45), "classification": flagged_mask * 9}
    with_locked = pointprior.refine(pointprior.Cloud(xyz, dimensions | {"locked": flagged_mask}))
    with_withheld = pointprior.refine(pointprior.Cloud(xyz, dimensions | {"withheld": flagged_mask}))
    assert (with_locked.labels == 9).all()
    assert np.array_equal(with_withheld.labels == 9, flagged_mask)


@pytest.mark.parametrize(
    ("locks", "is_kept"),
    [(Locks(), False), (Locks(suppressed_codes=(9,)), True), (Locks(keep_unknown=False, suppressed_codes=(9,)), False)],
)
def test_labels_of_a_suppressed_class_are_kept_and_do_not_spread(locks, is_kept):
    water_mask = np.arange(100) % 10 > 0
    probabilities = np.tile([0.5, 0.5], (100, 1))
    prediction = build_prediction(create_grid(10, 10), probabilities, [2, 9], {"classification": water_mask * 9}, locks)
    labels = refine_labels(prediction, "calibration.offsets.9 = -50\nsmoothing.strength = 1000")
    assert np.array_equal(labels, np.where(water_mask & is_kept, 9, 2))


def test_ground_truth_locks_keep_only_withheld_and_unscored_points():
    dimensions = {"classification": [6, 64, 6, 6], "locked": [1, 0, 0, 0], "withheld": [0, 0, 1, 0]}
    probabilities = [[0.9, 0.1], [0.9, 0.1], [0.9, 0.1], [0, 0]]
    prediction = build_prediction(create_grid(2, 2), probabilities, [2, 6], dimensions, GROUND_TRUTH_LOCKS)
    assert refine_labels(prediction, "").tolist() == [2, 2, 6, 6]
