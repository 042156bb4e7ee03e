import json
import subprocess
import sys

import numpy as np
import pytest

import pointprior
from pointprior.knowledge.loader import parse_knowledge
from pointprior.models.model_file import load_model
from pointprior.training import trainer
from pointprior.training.model_card import escape_markdown
from support.training import format_small_schedule


def cancel_after_first_checkpoint(stage, fraction):
    return stage != "training" or fraction < 0.6


def count_steps(recipe):
    reports = []
    result = pointprior.train(recipe, overwrite=True, progress=lambda *report: reports.append(report))
    return len([fraction for stage, fraction in reports if stage == "training" and fraction]), result


@pytest.mark.parametrize("kind", ["randlanet", "pointtransformer"])
def test_a_network_learns_with_rules_and_its_file_is_complete(kind, recipe, simulated_truth, tmp_path):
    training = {"steps": 70, "knowledge": ["smoothing"]}
    result = pointprior.train(recipe.with_overrides(network={"kind": kind, "rules": "asprs"}, training=training))
    classified = pointprior.classify(simulated_truth, model=result.path, keep_unknown=False)
    assert pointprior.evaluate(classified, simulated_truth).overall_accuracy > 85
    config = load_model(result.path).config
    assert parse_knowledge(config.rules).rules[0].weight != 1.0
    assert config.card == (tmp_path / "model.card.md").read_text(encoding="utf-8")
    assert len(list(tmp_path.iterdir())) == 4
    assert len(pointprior.classify(simulated_truth.select(slice(1)), model=result.path).labels) == 1


def test_a_resumed_run_ends_with_the_weights_of_an_uninterrupted_run(recipe):
    expected = pointprior.train(recipe).model.weights
    with pytest.raises(pointprior.Cancelled):
        pointprior.train(recipe, overwrite=True, progress=cancel_after_first_checkpoint)
    step_count, result = count_steps(recipe)
    assert step_count == 3
    assert all(np.array_equal(expected[name], result.model.weights[name]) for name in expected)


def test_changed_tiles_do_not_resume_a_stale_checkpoint(recipe, simulated_truth):
    with pytest.raises(pointprior.Cancelled):
        pointprior.train(recipe, progress=cancel_after_first_checkpoint)
    pointprior.write(simulated_truth.select(slice(25_000)), recipe.data.train[0], overwrite=True)
    assert count_steps(recipe)[0] == 6


@pytest.mark.skipif(sys.platform != "linux", reason="spawned workers take seconds to start")
def test_worker_processes_give_the_same_weights(recipe):
    recipe = recipe.with_overrides(data={"augmented_scenes": 3})
    expected = pointprior.train(recipe).model.weights
    weights = pointprior.train(recipe.with_overrides(training={"workers": 2}), overwrite=True).model.weights
    assert all(np.array_equal(expected[name], weights[name]) for name in expected)


def fail_steps(monkeypatch, failing_steps):
    compute_loss = trainer.Trainer._compute_loss

    def compute_invalid_loss(self, module, batch):
        return compute_loss(self, module, batch) * (np.nan if self.history.step in failing_steps else 1)

    monkeypatch.setattr(trainer.Trainer, "_compute_loss", compute_invalid_loss)


def test_one_invalid_loss_is_skipped(recipe, monkeypatch):
    fail_steps(monkeypatch, {3})
    result = pointprior.train(recipe)
    assert result.history.step == 6
    assert all(np.isfinite(values).all() for values in result.model.weights.values())


def test_divergence_keeps_the_checkpoint(recipe, monkeypatch, tmp_path):
    fail_steps(monkeypatch, {3, 4, 5})
    with pytest.raises(pointprior.PointpriorError, match="diverged at step 6"):
        pointprior.train(recipe)
    assert len(list(tmp_path.glob(".*.checkpoint"))) == 1
    monkeypatch.undo()
    assert count_steps(recipe)[0] == 3


def test_one_small_crop_per_step_trains(recipe):
    assert pointprior.train(recipe.with_overrides(training={"batch": 1, "crop_voxels": 300})).history.step == 6


def test_a_time_budget_that_allows_few_steps_delivers_no_model(recipe, tmp_path):
    with pytest.raises(pointprior.PointpriorError, match="allowed only 1 step"):
        pointprior.train(recipe.with_overrides(training={"steps": 10**6, "minutes": 1e-6}))
    assert [path.name for path in tmp_path.iterdir()] == ["labelled.laz"]


def test_early_stopping(recipe):
    training = {"steps": 50, "validations": 50, "patience": 1, "learning_rate": 1e-9}
    assert pointprior.train(recipe.with_overrides(training=training)).history.step < 50


def test_a_model_names_a_missing_input_and_notes_a_foreign_density(recipe, simulated_truth):
    path = pointprior.train(recipe.with_overrides(network={"inputs": ["colour"], "optional": []})).path
    with pytest.raises(pointprior.InputError, match="colour"):
        pointprior.classify(pointprior.Cloud(simulated_truth.xyz), model=path)
    sparse_cloud = simulated_truth.select(slice(None, None, 60))
    assert "far outside" in pointprior.classify(sparse_cloud, model=path).report["notes"][0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training": {"learning_rate": 1e30}}, "diverged"),
        ({"training": {"step": 5}}, "did you mean 'steps'"),
        ({"data": {"classes": ["ground", "water"]}}, "has no water"),
        ({"data": {"train": []}}, "names no data"),
        ({"data": {"label_sets": {"1": ["bilding"]}}}, "did you mean 'building'"),
        ({"network": {"inputs": ["planarty"]}}, "did you mean 'planarity'"),
        ({"start_from": "default", "network": {"kind": "pointtransformer"}}, "`kind` is 'pointtransformer'"),
        ({"start_from": "default", "network": {"size": "paper"}}, "`size` is 'paper'"),
    ],
)
def test_invalid_recipes(overrides, message, recipe):
    with pytest.raises(pointprior.PointpriorError, match=message):
        pointprior.train(recipe.with_overrides(**overrides))


def test_the_output_cannot_replace_the_initial_model(recipe):
    path = pointprior.train(recipe).path
    original_bytes = path.read_bytes()
    with pytest.raises(pointprior.OutputError, match="input"):
        pointprior.train(recipe.with_overrides(start_from=str(path)), overwrite=True)
    assert path.read_bytes() == original_bytes


def test_names_stay_text_in_the_card(recipe, tmp_path):
    scheme = tmp_path / "scheme.toml"
    scheme.write_text('classes = [{ code = 2, name = "<script>a|b</script>" }]')
    card = pointprior.train(recipe.with_overrides(data={"scheme": str(scheme)})).model.config.card
    assert r"| 2 | \<script\>a\|b\</script\> |" in card
    assert escape_markdown("low_vegetation _x_\n[a](b)") == r"low_vegetation \_x\_ \[a\](b)"


def test_two_processes(recipe, tmp_path):
    text = f'output = "model.safetensors"\n[data]\ntrain = ["labelled.laz"]\n{format_small_schedule()}'
    (tmp_path / "recipe.toml").write_text(text)
    torchrun = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    torchrun += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    command = [sys.executable, *torchrun.split(), "-m", "pointprior", "train", tmp_path / "recipe.toml"]
    subprocess.run(command, check=True, timeout=300)
    assert "6 steps" in load_model(tmp_path / "model.safetensors").config.card


def test_ablation(recipe, run_cli, tmp_path):
    network = '[network]\ninputs = ["intensity", "planarity"]\nrules = "asprs"'
    text = f'output = "m.safetensors"\n[data]\ntrain = ["labelled.laz"]\n{network}\n{format_small_schedule()}'
    (tmp_path / "recipe.toml").write_text(text)
    table = json.loads(run_cli("ablate", tmp_path / "recipe.toml", "--output", tmp_path / "runs", "--json")[1])
    assert [len(runs) for runs in table.values()] == [1, 1, 1, 1]
    assert load_model(tmp_path / "runs" / "randlanet-network-0.safetensors").config.inputs == ("intensity",)
