import numpy as np
import pytest

from pointprior.data.metrics import Scores, compute_confusion_matrix


def test_scores_match_hand_computed_values():
    truth = np.array([2, 2, 2, 6, 6, -1])
    predicted = np.array([2, 2, 6, 6, 9, 2])
    scores = Scores(compute_confusion_matrix(truth, predicted))
    assert scores.codes == [2, 6, 9]
    assert scores.overall_accuracy == 60
    assert scores.precision[scores.codes] == pytest.approx([100, 50, 0])
    assert scores.recall[scores.codes] == pytest.approx([200 / 3, 50, 0])
    assert scores.mean_f1 == pytest.approx((80 + 50) / 2)
    assert scores.mean_iou == pytest.approx((200 / 3 + 100 / 3) / 2)
    assert scores.to_dict()["confusion"]["counts"] == [[2, 1, 0], [0, 1, 1], [0, 0, 0]]


def test_empty_confusion_matrix_scores_zero():
    scores = Scores(np.zeros((256, 256), int))
    assert (scores.overall_accuracy, scores.mean_f1, scores.mean_iou) == (0, 0, 0)
