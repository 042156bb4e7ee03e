import numpy as np
import pytest

import pointprior
from pointprior.fitting import entry_point
from pointprior.knowledge.loader import load_knowledge, parse_knowledge
from support.clouds import clear_labels, label_by_argmax

QUICK_OPTIONS = {"folds": 2, "ingredients": "calibration,borders,smoothing"}
MINIMAL_OPTIONS = {"folds": 2, "ingredients": "calibration"}


@pytest.fixture(scope="module")
def small_truth():
    return pointprior.simulate(3000, seed=8, probabilities=True)


def test_fitted_knowledge_improves_another_scene(simulated_truth, run_cli, tmp_path):
    pointprior.write(pointprior.simulate(20_000, seed=8, probabilities=True), tmp_path / "labelled.laz")
    exit_code, stdout, _ = run_cli("fit", tmp_path / "labelled.laz", "--output", tmp_path / "fit.toml", "--folds", 2)
    assert exit_code == 0
    assert "expect about +" in stdout
    refined = pointprior.refine(clear_labels(simulated_truth), knowledge=tmp_path / "fit.toml")
    baseline = pointprior.evaluate(label_by_argmax(simulated_truth), simulated_truth)
    assert pointprior.evaluate(refined, simulated_truth).overall_accuracy > baseline.overall_accuracy + 3


def test_vegetation_limit_is_found_on_a_real_tile(data_directory):
    path = data_directory / "predicted" / "randlanet" / "town_77055_627760.laz"
    knowledge = pointprior.fit(path, scheme="asprs", **QUICK_OPTIONS).knowledge
    assert "height(x) > 1.5 -> !medium_vegetation(x)" in [rule.rule for rule in knowledge.rules]
    assert {"water", "bridge"} <= set(knowledge.protect)
    costs = knowledge.smoothing.build_pair_costs(knowledge.scheme, [2, 3, 9])
    assert costs[0, 1] < costs[0, 2] == costs[1, 2] == knowledge.smoothing.default_cost


def test_fit_to_a_perfect_classifier_changes_no_label(simulated_truth, tmp_path):
    perfect = label_by_argmax(simulated_truth)
    assert pointprior.fit(perfect, tmp_path / "fit.toml", **QUICK_OPTIONS).kept == []
    refined = pointprior.refine(clear_labels(simulated_truth), knowledge=tmp_path / "fit.toml")
    assert np.array_equal(refined.labels, perfect.labels)


def test_rule_weights_are_learned_unless_fixed(simulated_truth, tmp_path):
    true_rule = "height(x) > 0.4 -> !ground(x)"
    false_rule = "height(x) < 0.1 -> building(x)"
    fixed_rule = "z(x) < 0 -> wire(x)"
    start_path = tmp_path / "start.toml"
    start_path.write_text(
        f'scheme = "asprs"\nrules = ["{true_rule}", "{false_rule}", {{ rule = "{fixed_rule}", weight = 2 }}]'
    )
    pointprior.fit(simulated_truth, tmp_path / "fit.toml", knowledge=start_path, folds=2, ingredients="weights")
    weights = {rule.rule: np.mean(rule.weight) for rule in load_knowledge(tmp_path / "fit.toml").rules}
    assert weights[true_rule] > 1
    assert weights.get(false_rule, 0) < 0.1
    assert weights[fixed_rule] == 2


def test_true_class_that_the_classifier_lacks_counts_as_errors(simulated_truth):
    half = simulated_truth.select(simulated_truth.xyz[:, 0] < np.median(simulated_truth.xyz[:, 0]))
    labels = np.where(np.arange(len(half)) % 9, half.labels, 64)
    fit = pointprior.fit(half.with_attributes({"classification": labels}), folds=2)
    assert fit.expected.support[64] > 0
    assert fit.expected.f1[64] == 0
    assert fit.kept


def test_model_provides_the_probabilities(simulated_truth):
    labelled = pointprior.Cloud(simulated_truth.xyz, {"classification": simulated_truth.labels})
    assert pointprior.fit(labelled, model="default", ignore="wire", **QUICK_OPTIONS).before.overall_accuracy > 90


def test_locked_dimension_does_not_leak_the_truth(small_truth):
    locked = small_truth.with_attributes({"locked": np.ones(len(small_truth), np.uint8)})
    expected = pointprior.fit(small_truth, **QUICK_OPTIONS)
    assert np.array_equal(pointprior.fit(locked, **QUICK_OPTIONS).expected.counts, expected.expected.counts)


def test_withheld_points_are_not_scored(small_truth):
    withheld_mask = np.arange(len(small_truth)) % 3 == 0
    fit = pointprior.fit(small_truth.with_attributes({"withheld": withheld_mask}), **MINIMAL_OPTIONS)
    assert fit.before.counts.sum() == (~withheld_mask).sum()


def test_large_input_is_sampled_with_matching_probabilities(simulated_truth, monkeypatch):
    monkeypatch.setattr(entry_point, "MAX_FIT_POINTS", 10_000)
    scores = pointprior.fit(label_by_argmax(simulated_truth), **MINIMAL_OPTIONS).before
    assert 1000 < scores.counts.sum() <= 10_000
    assert scores.overall_accuracy == 100


def test_height_bands_of_the_initial_knowledge_are_retained(small_truth):
    start = parse_knowledge('scheme = "asprs"\nheight_bands = [{ classes = [3, 4, 5], limits = [0.5, 1.5] }]')
    for labelled in (small_truth, label_by_argmax(small_truth)):
        assert pointprior.fit(labelled, knowledge=start, **MINIMAL_OPTIONS).knowledge.height_bands == start.height_bands


@pytest.mark.parametrize("output_name", ["tiles/labelled.laz", "start.toml"])
def test_output_cannot_replace_an_input(output_name, small_truth, tmp_path):
    (tmp_path / "tiles").mkdir()
    pointprior.write(small_truth, tmp_path / "tiles" / "labelled.laz")
    (tmp_path / "start.toml").write_text('scheme = "asprs"')
    output_path = tmp_path / output_name
    original_bytes = output_path.read_bytes()
    with pytest.raises(pointprior.OutputError, match="is the input"):
        pointprior.fit(tmp_path / "tiles", output_path, overwrite=True, knowledge=tmp_path / "start.toml")
    assert output_path.read_bytes() == original_bytes


def test_scheme_is_inherited_from_the_provenance_record(small_truth, tmp_path):
    pointprior.refine(small_truth, tmp_path / "refined.laz", scheme="asprs")
    (tmp_path / "start.toml").write_text('rules = ["height(x) > 1 -> !ground(x)"]')
    fit = pointprior.fit(tmp_path / "refined.laz", knowledge=tmp_path / "start.toml", **MINIMAL_OPTIONS)
    assert fit.knowledge.scheme.get_name(6) == "building"
    with pytest.raises(pointprior.InputError, match="another class scheme"):
        pointprior.fit(tmp_path / "refined.laz", knowledge="hessigheim")


def test_model_name_is_accepted_as_initial_knowledge(small_truth):
    fit = pointprior.fit(small_truth, knowledge="default", **MINIMAL_OPTIONS)
    assert fit.knowledge.scheme.get_name(2) == "ground"
