import numpy as np
import pytest

import pointprior

SINGLE_SETTING = {"strengths": 25, "neighbours": 10, "falloffs": 1, "penalties": 1}


def test_sweep_measures_each_setting_and_writes_figure(simulated_truth, tmp_path):
    figure_path = tmp_path / "sweep.png"
    rows = pointprior.sweep(
        simulated_truth, figure_path, strengths="0,25", neighbours="10,20", falloffs=1, penalties="1,20"
    )
    assert [(row["neighbours"], row["penalty"]) for row in rows[::2]] == [(10, 1), (20, 1), (10, 20)]
    assert rows[1]["overall_accuracy"] > rows[0]["overall_accuracy"]
    assert rows[1]["before_over_after"] > 1
    assert figure_path.stat().st_size > 10_000


def test_sweep_row_equals_refine_with_the_same_knowledge(simulated_truth, unlabelled_cloud, tmp_path):
    knowledge_path = tmp_path / "potts.toml"
    knowledge_path.write_text("format = 1\n[smoothing]\nstrength = 25\nneighbours = 10\nfalloff = 1\ndefault_cost = 1")
    [row] = pointprior.sweep(simulated_truth, knowledge=knowledge_path, **SINGLE_SETTING)
    result = pointprior.refine(unlabelled_cloud, knowledge=knowledge_path)
    assert row["overall_accuracy"] == pointprior.evaluate(result, simulated_truth).overall_accuracy


def test_knowledge_may_name_a_model(simulated_truth):
    [row] = pointprior.sweep(simulated_truth, knowledge="default", **SINGLE_SETTING)
    [estimated_row] = pointprior.sweep(simulated_truth, **SINGLE_SETTING)
    assert row["overall_accuracy"] != estimated_row["overall_accuracy"]


def test_true_labels_are_neither_locked_nor_scored_where_withheld(simulated_truth):
    [expected_row] = pointprior.sweep(simulated_truth, **SINGLE_SETTING)
    locked_cloud = simulated_truth.with_attributes({"locked": np.ones(len(simulated_truth), np.uint8)})
    assert pointprior.sweep(locked_cloud, **SINGLE_SETTING) == [expected_row]

    withheld_cloud = simulated_truth.with_attributes({"withheld": simulated_truth.labels == 6})
    [row] = pointprior.sweep(withheld_cloud, **SINGLE_SETTING)
    assert "f1_6" in expected_row
    assert "f1_6" not in row


def test_unlabelled_cloud_is_refused(unlabelled_cloud):
    with pytest.raises(pointprior.InputError, match="no true classes"):
        pointprior.sweep(unlabelled_cloud)
