import json
import subprocess
import sys

import numpy as np
import pytest
from pydantic import Field

import pointprior
from pointprior.io.reading import read_provenance
from pointprior.stages.features import FeatureOptions, FeaturesStage
from pointprior.stages.registry import STAGES


@pytest.fixture
def run_successfully(run_cli, tmp_path, monkeypatch):
    """A function that runs a command in `tmp_path`, checks that it exits with 0, and returns its stdout."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        exit_code, stdout, stderr = run_cli(*arguments)
        assert exit_code == 0, stderr
        return stdout

    return run_command


def list_imported_modules(*arguments):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from pointprior.cli import main; main()"
    return set(subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split())


def test_classify_equals_network_then_refine(run_successfully):
    run_successfully("simulate", "truth.laz", "--points", 20_000)
    run_successfully("classify", "truth.laz", "raw.laz", "--no-refine", "--probabilities")
    run_successfully("refine", "raw.laz", "two steps.laz", "--knowledge", "default")
    report = json.loads(run_successfully("classify", "truth.laz", "one step.laz", "--json"))
    assert report["points"] == sum(report["classes"].values()) == 20_000
    assert np.mean(pointprior.read("one step.laz").labels == pointprior.read("two steps.laz").labels) >= 0.9999

    scores = json.loads(run_successfully("evaluate", "one step.laz", "--truth", "truth.laz", "--json"))
    assert scores["overall_accuracy"] > 95
    assert "building" in run_successfully("evaluate", "one step.laz", "--truth", "truth.laz")


def test_directory_run_reports_failed_file_and_exits_with_1(unlabelled_cloud, run_cli, tmp_path):
    (tmp_path / "tiles").mkdir()
    pointprior.write(unlabelled_cloud.select(slice(2000)), tmp_path / "tiles" / "good.laz")
    (tmp_path / "tiles" / "bad.laz").write_text("not a point cloud")
    exit_code, stdout, stderr = run_cli("refine", tmp_path / "tiles", tmp_path / "out")
    assert exit_code == 1
    assert "1 done, 0 already finished, 1 failed" in stdout
    assert "bad.laz" in stderr


def test_registered_stage_becomes_a_command(tile_path, run_successfully, monkeypatch):
    class ShapeOptions(FeatureOptions):
        smooth_edges: bool = Field(True, description="An option of this stage only.")

    class ShapeStage(FeaturesStage):
        name = "shapes"
        description = "A stage that the command line does not name."
        options_model = ShapeOptions

    monkeypatch.setitem(STAGES, ShapeStage.name, ShapeStage)
    assert ShapeStage.description in run_successfully("--help")
    assert "An option of this stage only. Default: true." in " ".join(run_successfully("shapes", "--help").split())
    run_successfully("shapes", tile_path, "out.laz", "--no-smooth-edges", "--features", "planarity")
    assert read_provenance("out.laz")["options"] == {"smooth_edges": False, "features": ["planarity"]}


def test_spread_propagates_corrections_within_reach(run_successfully):
    x, y = np.mgrid[0:20:0.25, 0:10:0.25].reshape(2, -1)
    xyz = np.column_stack([x, y, np.zeros_like(x)])
    previous_labels = np.where(x < 15, 2, 5).astype(np.uint8)
    distances = np.hypot(x - 5, y - 5)
    is_corrected = distances < 0.6
    corrected_labels = np.where(is_corrected, 9, previous_labels).astype(np.uint8)
    pointprior.write(pointprior.Cloud(xyz[::-1], {"classification": previous_labels[::-1]}), "previous.laz")
    pointprior.write(pointprior.Cloud(xyz, {"classification": corrected_labels}), "edited.laz")

    arguments = ["edited.laz", "out.laz", "--previous", "previous.laz", "--reach", 3, "--json"]
    report = json.loads(run_successfully("spread", *arguments))
    result = pointprior.read("out.laz")
    is_relabelled = result.labels != corrected_labels
    assert np.array_equal(result["locked"] != 0, is_corrected | is_relabelled)
    assert report["corrected"] == is_corrected.sum()
    assert report["relabelled"] == is_relabelled.sum() > 0
    assert (result.labels[is_relabelled] == 9).all()
    assert distances[is_relabelled].max() < 3.6
    expected = pointprior.spread(pointprior.read("edited.laz"), previous_labels, reach=3)
    assert np.array_equal(result.labels, expected.labels)


def test_doctor_passes(run_successfully):
    assert json.loads(run_successfully("doctor", "--json"))["self-test"].startswith("passed")


def test_models_lists_and_describes_resources(run_successfully):
    assert "hessigheim" in run_successfully("models")
    assert "Etalab" in run_successfully("models", "default")
    assert "[smoothing]" in run_successfully("models", "default", "--knowledge")


def test_version_is_printed(run_successfully):
    assert run_successfully("--version") == f"pointprior {pointprior.__version__}\n"


def test_help_imports_neither_numba_nor_torch():
    assert not {"torch", "numba"} & list_imported_modules("refine", "--help")


def test_refine_and_evaluate_do_not_import_torch(tile_path, tmp_path):
    assert "torch" not in list_imported_modules("refine", tile_path, tmp_path / "out.laz")
    assert "torch" not in list_imported_modules("evaluate", tmp_path / "out.laz", "--report", tmp_path / "out.html")
