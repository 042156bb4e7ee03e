import shutil

import numpy as np
import pytest
import torch

import pointprior
from pointprior.models.batch import build_batch
from pointprior.models.model_file import load_model
from pointprior.models.network import Network, load_network
from pointprior.training import rehearsal
from pointprior.training.weight_transfer import transfer_weights


@pytest.fixture
def no_rehearsal(monkeypatch):
    monkeypatch.setattr(rehearsal, "_MAX_SCENE_COUNT", 0)


def test_the_scheme_and_the_classes_are_inherited(recipe, simulated_truth, tmp_path):
    """The tiles label cars as 64, and have neither water nor bridges."""
    labels = np.where(simulated_truth.labels == 1, 64, simulated_truth.labels).astype(np.uint8)
    pointprior.write(simulated_truth.with_attributes({"classification": labels}), recipe.data.train[0], overwrite=True)
    validation_path = shutil.copy(recipe.data.train[0], tmp_path / "validation.laz")  # so that class 64 is scored
    data = {"scheme": None, "validation": [str(validation_path)]}
    training = {"steps": 60, "batch": 4, "crop_voxels": 1000, "learning_rate": 0.002}
    result = pointprior.train(recipe.with_overrides(start_from="default", data=data, training=training))
    initial = load_model("default").config
    assert result.model.config.scheme == initial.scheme
    assert set(result.model.config.codes) == {*initial.codes, 64}
    assert result.scores.f1[2] > 90

    for landscape, code in (("overpass", 17), ("lake", 9)):
        truth = pointprior.simulate(40_000, 5, seed=0, landscape=landscape)
        initial_recall, recall = (
            np.mean(pointprior.classify(truth, model=model, keep_unknown=False).labels[truth.labels == code] == code)
            for model in ("default", result.path)
        )
        assert recall > 0.8 * initial_recall > 0


@pytest.mark.usefixtures("no_rehearsal")
def test_a_model_that_scores_below_its_start_is_not_delivered(recipe, tmp_path):
    with pytest.raises(pointprior.PointpriorError, match="lowered the validation mean F1"):
        pointprior.train(recipe.with_overrides(start_from="default", training={"learning_rate": 0.3}))
    assert [path.name for path in tmp_path.iterdir()] == ["labelled.laz"]


def test_added_inputs_leave_the_predictions_unchanged():
    initial = load_model("hessigheim")
    config = initial.config.model_copy(update={"inputs": (*initial.config.inputs, "linearity_60cm", "temperature")})
    network = Network(config).eval()
    transfer_weights(initial, network, config)
    random = np.random.default_rng(0)
    xyz = random.uniform(0, 5, (2000, 3))
    widths = {"relative_elevation": 1, "colour": 3, "intensity": 1, "returns": 2}
    inputs = {name: random.random((2000, width), np.float32) for name, width in widths.items()}
    extended_inputs = inputs | {"temperature": random.random((2000, 1), np.float32)}
    with torch.inference_mode():
        expected = load_network(initial)(build_batch(xyz, inputs, initial.config, 0)[0])
        assert torch.allclose(network(build_batch(xyz, extended_inputs, config, 0)[0]), expected, atol=1e-3)


@pytest.mark.usefixtures("no_rehearsal")
def test_corrections_alone_teach_a_class_and_keep_the_others(simulated_truth, tmp_path):
    """The user relabels 400 medium-vegetation points as other. All unlocked labels are deliberately wrong."""
    truth = simulated_truth.labels
    before = pointprior.classify(simulated_truth, refine=False, keep_unknown=False).labels
    corrected_indices = np.random.default_rng(0).permutation(np.flatnonzero((truth == 4) & (before == 4)))[:400]
    locked = np.zeros(len(truth), np.uint8)
    locked[corrected_indices] = 1
    edited = simulated_truth.with_attributes(
        {"classification": np.where(locked, 1, 9).astype(np.uint8), "locked": locked}
    )
    pointprior.write(edited, tmp_path / "edited.laz")
    model = tmp_path / "model.safetensors"
    data = {"train": [str(tmp_path / "edited.laz")], "corrections_only": True}
    training = {"steps": 60, "batch": 4, "crop_voxels": 1000, "validations": 1, "learning_rate": 0.002}
    pointprior.train({"output": str(model), "start_from": "default", "data": data, "training": training})
    after = pointprior.classify(simulated_truth, model=model, refine=False, keep_unknown=False).labels
    assert np.mean(after[corrected_indices] == 1) > 0.5
    assert all(np.mean(after[before == code] == code) > 0.95 for code in (2, 6))
    assert load_model(model).config.codes == load_model("default").config.codes
    assert load_model(model).config.knowledge


def test_corrections_only_names_what_it_lacks(recipe, run_cli, tmp_path):
    arguments = "train", recipe.data.train[0], "--output", tmp_path / "model.safetensors", "--corrections-only"
    assert "start_from" in run_cli(*arguments)[2]
    assert "nonzero `locked`" in run_cli(*arguments, "--start-from", "default")[2]
