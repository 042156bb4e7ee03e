import numpy as np
import pytest
from scipy.spatial import KDTree

import pointprior
from pointprior.knowledge.loader import parse_knowledge
from pointprior.refinement.pipeline import refine_prediction
from support.clouds import get_probabilities, label_by_argmax
from support.refinement import build_prediction, create_grid, refine_labels

SMOOTHING = "[smoothing]\nstrength = 100\n"


def create_grid_with_outlier(dimensions=None):
    """Return a prediction of class 2 on a grid, except for point 55, which is of class 6."""
    probabilities = np.tile([0.9, 0.1], (100, 1))
    probabilities[55] = [0.2, 0.8]
    return build_prediction(create_grid(10, 10), probabilities, [2, 6], dimensions)


def test_reported_energy_matches_equation_5(unlabelled_cloud, tmp_path):
    cloud = unlabelled_cloud.select(slice(3000))
    path = tmp_path / "knowledge.toml"
    path.write_text("[smoothing]\nstrength = 0.3\nfalloff = 0.4\nunreliable = [[2, 6]]\ncosts.2.5 = 0.05")
    result = pointprior.refine(cloud, knowledge=path)

    codes, probabilities = get_probabilities(cloud)
    costs = 1 - np.eye(256)
    costs[[2, 6], [6, 2]] = 20
    costs[[2, 5], [5, 2]] = 0.05
    distances, neighbours = KDTree(cloud.xyz).query(cloud.xyz, k=range(2, 12))
    for key, labels in (("energy_before", label_by_argmax(cloud).labels), ("energy_after", result.labels)):
        unary = np.minimum(-64 * np.log2(probabilities[labels[:, None] == codes].astype(float)), 2048).sum()
        pairwise = (0.3 * np.exp(-distances / 0.4) * costs[labels[:, None], labels[neighbours]]).sum()
        assert result.report[key] - unary == pytest.approx(pairwise, rel=0.005)


def test_core_energies_sum_to_the_total_energy():
    random = np.random.default_rng(0)
    prediction = build_prediction(random.random((500, 3)) * 4, random.dirichlet([1, 1, 1], 500), [1, 2, 6])
    knowledge = parse_knowledge("[smoothing]\nstrength = 10\nabove.2.6 = 1.5")
    whole = refine_prediction(prediction, knowledge)
    core_sets = np.array_split(random.permutation(500), 3)
    reports = [refine_prediction(prediction, knowledge, core_indices=indices).solver_report for indices in core_sets]
    for key in ("energy_before", "energy_after"):
        assert sum(report[key] for report in reports) == pytest.approx(whole.solver_report[key], rel=1e-12)
    assert whole.build_energy().evaluate(whole.class_indices) == whole.solver_report["energy_after"]


def test_tiled_energy_matches_untiled_energy(unlabelled_cloud):
    untiled = pointprior.refine(unlabelled_cloud).report
    tiled = pointprior.refine(unlabelled_cloud, tile_points=4000).report
    assert tiled["tiles"] > 4
    for key in ("energy_before", "energy_after"):
        assert tiled[key] == pytest.approx(untiled[key], rel=0.01)


@pytest.mark.parametrize(("shield", "expected_label"), [("", 2), ("shield.6 = 0.5", 2), ("shield.6 = 0.02", 6)])
def test_shield_preserves_an_isolated_point(shield, expected_label):
    labels = refine_labels(create_grid_with_outlier(), SMOOTHING + shield)
    assert labels[55] == expected_label
    assert (np.delete(labels, 55) == 2).all()


def test_shield_scales_the_pairwise_energy():
    prediction = create_grid_with_outlier()
    energies = []
    for fraction in (0, 0.25, 1):
        knowledge = parse_knowledge(f"{SMOOTHING}shield.6 = {fraction}")
        energies.append(refine_prediction(prediction, knowledge).solver_report["energy_before"])
    assert (energies[1] - energies[0]) / (energies[2] - energies[0]) == pytest.approx(0.25, rel=0.01)


@pytest.mark.parametrize(
    ("contrast", "outlier_intensity", "expected_label"),
    [("", 200, 2), ("contrast.intensity = 10", 200, 6), ("contrast.intensity = 10", 101, 2)],
)
def test_contrast_preserves_a_point_whose_feature_differs(contrast, outlier_intensity, expected_label):
    intensity = np.full(100, 100, np.uint16)
    intensity[55] = outlier_intensity
    assert refine_labels(create_grid_with_outlier({"intensity": intensity}), SMOOTHING + contrast)[55] == expected_label


@pytest.mark.parametrize(
    ("above", "expected_upper_labels"), [("", [2, 6]), ("above.2.6 = 2", [6, 6]), ("above.6.2 = 2", [2, 2])]
)
def test_above_penalises_one_vertical_order(above, expected_upper_labels):
    """Two vertical pairs, far apart. Each upper point is 60 % sure of the class that its lower point does not have."""
    xyz = [[0, 0, 0], [0, 0, 0.1], [50, 0, 0], [50, 0, 0.1]]
    probabilities = [[0, 1], [0.6, 0.4], [1, 0], [0.4, 0.6]]
    # The unary margin is 37. A cost of 1 gives an edge the energy 27, and a cost of 2 gives it 54.
    knowledge = f"[smoothing]\nstrength = 15\nneighbours = 1\n{above}"
    labels = refine_labels(build_prediction(xyz, probabilities, [2, 6]), knowledge)
    assert labels[[0, 2]].tolist() == [6, 2]
    assert labels[[1, 3]].tolist() == expected_upper_labels


def test_protected_class_neither_gains_nor_loses_points():
    for protected_code in (2, 6):
        labels = refine_labels(create_grid_with_outlier(), f"protect = [{protected_code}]\n{SMOOTHING}")
        assert np.flatnonzero(labels == 6).tolist() == [55]
