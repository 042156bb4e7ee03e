import numpy as np
import pytest

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.refinement.class_scores import list_score_dimensions
from support.clouds import get_probabilities, label_by_argmax
from support.refinement import create_grid

MYRIA3D_NAMES = {
    1: "Other",
    2: "ground",
    3: "low_vegetation",
    4: "medium_vegetation",
    5: "vegetation",
    6: "building",
    9: "water",
    14: "wire",
    17: "bridge",
}


def refine_grid_labels(labels, **options):
    cloud = pointprior.Cloud(create_grid(40, 40), {"classification": labels.astype(np.uint8)})
    return pointprior.refine(cloud, **options).labels


def create_two_class_labels(first_code=2, second_code=6):
    return np.where(np.arange(1600) < 800, first_code, second_code)


def test_every_kind_of_class_scores_gives_the_same_labels(unlabelled_cloud, tmp_path):
    codes, probabilities = get_probabilities(unlabelled_cloud)
    columns = dict(zip(codes.tolist(), probabilities.T, strict=True))
    coordinates = pointprior.Cloud(unlabelled_cloud.xyz)
    np.save(tmp_path / "scores.npy", probabilities[:, ::-1])
    results = [
        pointprior.refine(coordinates, scores=tmp_path / "scores.npy", codes=codes[::-1]),
        pointprior.refine(coordinates, scores=np.log(probabilities) + 3, codes=codes),
    ]
    for dimensions in (
        {f"logit_{code}": np.log(column) for code, column in columns.items()},
        {f"Prob_{code}": 100 * column for code, column in columns.items()},
        {MYRIA3D_NAMES[code]: column for code, column in columns.items()},
    ):
        results.append(pointprior.refine(coordinates.with_attributes(dimensions)))
    expected = pointprior.refine(unlabelled_cloud).labels
    for result in results:
        assert np.mean(result.labels == expected) > 0.9995


def test_labels_improve_and_improve_more_with_a_confidence(unlabelled_cloud, simulated_truth):
    labelled = pointprior.Cloud(unlabelled_cloud.xyz, {"classification": label_by_argmax(unlabelled_cloud).labels})
    with_confidence = labelled.with_attributes({"confidence": get_probabilities(unlabelled_cloud)[1].max(1)})
    results = [labelled, pointprior.refine(labelled), pointprior.refine(with_confidence)]
    accuracies = [pointprior.evaluate(result, simulated_truth).overall_accuracy for result in results]
    assert accuracies[0] < accuracies[1] < accuracies[2]


@pytest.mark.parametrize("scheme", [None, "asprs"])
@pytest.mark.parametrize("reserved_code", [0, 7, 8, 12, 18])
@pytest.mark.parametrize("reserved_fraction", [0.05, 0.9])
def test_reserved_codes_neither_gain_nor_lose_points(scheme, reserved_code, reserved_fraction):
    reserved_mask = np.random.default_rng(0).random(1600) < reserved_fraction
    labels = np.where(reserved_mask, reserved_code, create_two_class_labels())
    refined = refine_grid_labels(labels, scheme=scheme, keep_unknown=False)
    assert np.array_equal(refined == reserved_code, reserved_mask)
    assert np.mean(refined == labels) > 0.99


def test_labelled_region_of_a_mostly_unlabelled_cloud_is_refined():
    expected = np.zeros(1600, np.uint8)
    expected[:120] = 2
    expected[-120:] = 6
    labels = expected.copy()
    labels[60] = 6
    assert np.array_equal(refine_grid_labels(labels, strength=200), expected)


def test_scheme_makes_reserved_codes_ordinary_classes():
    expected = create_two_class_labels(0, 7)
    labels = expected.copy()
    labels[[220, 1380]] = [7, 0]
    assert np.array_equal(refine_grid_labels(labels, scheme="hessigheim"), expected)


def test_single_class_among_reserved_codes_is_unchanged():
    labels = create_two_class_labels(0, 2)
    assert np.array_equal(refine_grid_labels(labels, knowledge="asprs"), labels)


@pytest.mark.parametrize(
    ("dimensions", "options", "message"),
    [
        ({"prob_2": [1, np.nan], "prob_6": [1, 1]}, {}, "'prob_2' is nan, and 1 point"),
        ({"prob_2": [1, -2], "prob_6": [1, 1]}, {}, "negative, down to -2"),
        ({"prob_2": [1, 1], "probability_2": [1, 1]}, {}, "class 2 has two columns"),
        ({"prob_2": [1, 1]}, {}, "scores for 1 class"),
        ({"classification": [1, 1]}, {}, "no labels to refine"),
        ({"classification": [2, 6], "confidence": [0.5, 80]}, {}, "between 0 and 1, got 80"),
        ({"classification": [2, 6]}, {"evidence": "logits"}, "has no logits"),
        ({}, {"scores": np.ones((2, 3)), "codes": "2,6"}, "3 columns, but `codes` lists 2"),
    ],
)
def test_invalid_scores_are_refused(dimensions, options, message):
    with pytest.raises(pointprior.InputError, match=message):
        pointprior.refine(pointprior.Cloud(np.eye(3)[:2], dimensions), **options)


def test_score_dimensions_are_listed_even_if_their_class_is_unknown():
    expected = ["prob_2", "Probability tree", "logit_6", "ground", "building"]
    cloud = pointprior.Cloud(np.eye(3), dict.fromkeys([*expected, "intensity", "problem"], np.ones(3)))
    assert list_score_dimensions(cloud, ClassScheme()) == expected
