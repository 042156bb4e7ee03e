import json

import numpy as np
import pytest

import pointprior
from pointprior.evaluation import evaluate, matching

XYZ = np.arange(24).reshape(8, 3)


def create_cloud(labels, xyz=XYZ):
    return pointprior.Cloud(xyz, {"classification": np.asarray(labels)})


def write_tiles(directory, labels_by_name):
    for name, labels in labels_by_name.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pointprior.write(create_cloud(labels), path)
    return directory


def test_scores_equal_hand_computed_values():
    truth = create_cloud([2, 2, 2, 2, 6, 6, 3, 0])
    result = create_cloud([2, 2, 2, 6, 6, 9, 4, 2])
    scores = pointprior.evaluate(result, truth, ignore=[0], class_map={4: 3})
    assert scores.overall_accuracy == pytest.approx(500 / 7)
    assert [scores.precision[2], scores.recall[2], scores.iou[6]] == pytest.approx([100, 75, 100 / 3])
    assert scores.mean_f1 == pytest.approx((600 / 7 + 50 + 100) / 3)  # Class 9 is not in the truth.
    assert json.loads(json.dumps(scores.to_dict()))["confusion"]["counts"][2] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "expected_accuracy", "expected_point_count"),
    [
        ({}, 50, 8),
        ({"truth_map": "64=6"}, 62.5, 8),
        ({"class_map": "64=6"}, 75, 8),
        ({"truth_map": "64=6,8=7", "class_map": "7=2"}, 87.5, 8),
        ({"truth_map": "8=7", "ignore": "7"}, 400 / 6, 6),
        ({"truth_map": "8=7", "ignore": "8"}, 400 / 6, 6),
    ],
)
def test_truth_map_applies_to_truth_only_and_before_class_map(options, expected_accuracy, expected_point_count):
    truth = create_cloud([2, 2, 6, 8, 8, 64, 64, 64])
    result = create_cloud([2, 2, 6, 2, 2, 6, 6, 64])
    scores = pointprior.evaluate(result, truth, **options)
    assert scores.overall_accuracy == pytest.approx(expected_accuracy)
    assert scores.counts.sum() == expected_point_count


@pytest.mark.parametrize("tile_points", [4000, 1_000_000])
def test_points_are_matched_by_position(simulated_truth, tile_points, monkeypatch):
    monkeypatch.setattr(evaluate, "CHUNK_POINTS", 7000)
    monkeypatch.setattr(matching, "CHUNK_POINTS", 7000)
    # The first chunks agree, so the counts of the streaming pass must be discarded.
    order = np.arange(len(simulated_truth))
    np.random.default_rng(0).shuffle(order[15_000:])
    scores = pointprior.evaluate(simulated_truth.select(order), simulated_truth, tile_points=tile_points)
    assert scores.overall_accuracy == 100
    assert scores.counts.sum() == len(simulated_truth)

    rounded = create_cloud(simulated_truth.labels[order], simulated_truth.xyz[order].round(2))
    assert pointprior.evaluate(rounded, simulated_truth, tile_points=tile_points).overall_accuracy > 99.99


def test_clouds_with_other_points_are_refused(simulated_truth):
    raised = create_cloud(simulated_truth.labels, simulated_truth.xyz + np.array([0, 0, 0.05]))
    with pytest.raises(pointprior.InputError, match="do not have the same points"):
        pointprior.evaluate(raised, simulated_truth)


def test_directories_are_paired_by_relative_path(tmp_path):
    truth = write_tiles(tmp_path / "truth", {"east/a.las": [2] * 8, "west/a.las": [6] * 8, "B.las": [5] * 8})
    result = write_tiles(tmp_path / "result", {"east/a.laz": [2] * 8, "west/a.laz": [6] * 8, "b.laz": [1] * 8})
    scores = pointprior.evaluate(result, truth)
    assert scores.counts.sum() == 24
    assert scores.overall_accuracy == pytest.approx(200 / 3)


def test_result_directory_inside_truth_directory_is_not_truth(tmp_path):
    write_tiles(tmp_path, {"a.las": [2] * 8, "result/a.las": [2] * 4 + [6] * 4})
    assert pointprior.evaluate(tmp_path / "result", tmp_path).overall_accuracy == 50


@pytest.mark.parametrize(
    ("result_names", "truth_names", "expected_message"),
    [
        (["a.las"], ["a.las", "b.las", "east/c.las"], r"has no result for .*b\.las, .*c\.las"),
        (["a.las", "east/a.las"], ["a.las"], r"has no truth for .*east.a\.las"),
        (["a.las", "a.ply"], ["a.las"], r"a\.las and .*a\.ply would pair with the same file"),
    ],
)
def test_unpaired_files_are_named(result_names, truth_names, expected_message, tmp_path):
    result = write_tiles(tmp_path / "result", dict.fromkeys(result_names, [2] * 8))
    truth = write_tiles(tmp_path / "truth", dict.fromkeys(truth_names, [2] * 8))
    with pytest.raises(pointprior.InputError, match=expected_message):
        pointprior.evaluate(result, truth)


def test_one_result_file_against_a_directory_warns_of_the_other_files(tmp_path, caplog):
    result = write_tiles(tmp_path / "result", {"a.las": [2] * 8})
    truth = write_tiles(tmp_path / "truth", {"a.las": [2] * 8, "b.las": [6] * 8})
    assert pointprior.evaluate(result / "a.las", truth).overall_accuracy == 100
    assert "b.las" in caplog.text


def test_recorded_scheme_names_the_classes(unlabelled_cloud, simulated_truth):
    result = pointprior.refine(unlabelled_cloud, scheme="asprs", strength=0)
    scores = pointprior.evaluate(result, simulated_truth, ignore="building")
    assert scores.support[6] == 0
    assert scores.scheme.get_name(2) == "ground"
