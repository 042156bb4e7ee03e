import pytest

import pointprior
from pointprior.cli import demonstration


@pytest.fixture
def small_scenes(monkeypatch):
    for name, scene in demonstration.SCENES.items():
        monkeypatch.setitem(demonstration.SCENES, name, scene._replace(point_count=20_000))


@pytest.mark.usefixtures("small_scenes")
def test_demo_writes_scene_result_and_figure(run_cli, tmp_path):
    exit_code, stdout, stderr = run_cli("demo", tmp_path)
    assert exit_code == 0, stderr
    assert (tmp_path / "before_after.png").read_bytes().startswith(b"\x89PNG")
    [refined_row] = [line.split() for line in stdout.splitlines() if line.startswith("Refined")]
    scores = pointprior.evaluate(tmp_path / "classified.laz", tmp_path / "simulated.laz", class_map="14=1")
    assert refined_row[1] == f"{scores.overall_accuracy:.2f}"
    assert "prob_2" not in pointprior.read(tmp_path / "classified.laz")


@pytest.mark.usefixtures("small_scenes")
def test_hessigheim_demo_prints_each_step_and_its_model_warns_of_simulated_training(run_cli, tmp_path):
    _, stdout, _ = run_cli("demo", tmp_path, "--scheme", "hessigheim")
    for text in ("Network", "MRF, R = 1", "MRF, R = 20", "+ boost", "+ rules", "F1, chimney", "Edges off roof"):
        assert text in stdout
    _, _, stderr = run_cli("classify", tmp_path / "simulated.laz", tmp_path / "out.laz", "--model", "hessigheim")
    assert "only simulated scenes" in stderr


@pytest.mark.parametrize("seed", range(4))
def test_smoothing_raises_chimney_f1_and_penalty_reduces_unreliable_edges(seed):
    """The penalty and the boost raise the chimney F1 on most scenes only, so that is not asserted."""
    truth = pointprior.simulate(100_000, density=60, seed=seed, scheme="hessigheim")
    metrics = demonstration.measure_steps(demonstration.run_steps(truth, "hessigheim"), truth, "hessigheim")
    network = metrics["Network"]
    smoothed = metrics["MRF, R = 1"]
    penalized = metrics["MRF, R = 20"]
    assert smoothed["F1, chimney"] > network["F1, chimney"]
    assert smoothed["Edges off roof"] < network["Edges off roof"]
    assert penalized["Edges off roof"] < smoothed["Edges off roof"] / 2
    assert penalized["Edges off road"] < smoothed["Edges off road"]
