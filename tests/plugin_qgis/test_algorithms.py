from pathlib import Path
from urllib.request import url2pathname

import numpy as np
import pyogrio
import pytest

import pointprior
from pointprior.io.reading import read_provenance
from pointprior.knowledge.loader import load_knowledge
from pointprior.models.model_file import load_model
from pointprior.stages.registry import STAGES
from support.hosts import mislabel_buildings


@pytest.fixture(scope="module")
def plain_path(unlabelled_cloud, tmp_path_factory):
    """A file without extra dimensions, which QGIS can load."""
    path = tmp_path_factory.mktemp("tuiles é") / "plain tile.laz"
    pointprior.write(pointprior.Cloud(unlabelled_cloud.xyz, {"intensity": unlabelled_cloud["intensity"]}), path)
    return path


def test_classify_matches_api_and_reports_errors(qgis, plain_path, tmp_path):
    output_path = tmp_path / "out.laz"
    assert qgis.run_algorithm("classify", INPUT=plain_path, OUTPUT=output_path)["OUTPUT"] == str(output_path)
    np.testing.assert_array_equal(pointprior.read(output_path).labels, pointprior.classify(plain_path).labels)
    assert "tick Replace the output" in qgis.run_algorithm("classify", INPUT=plain_path, OUTPUT=output_path)
    error = qgis.run_algorithm("classify", INPUT=plain_path, OUTPUT=tmp_path / "b.laz", LOCK="biulding")
    assert "did you mean 'building'" in error
    assert list(plain_path.parent.glob("*.laz")) == [plain_path]


def test_file_that_qgis_refuses_is_refined_to_copc_and_evaluated(qgis, tile_path, tmp_path):
    knowledge_path = tmp_path / "survey.toml"
    knowledge_path.write_text("[smoothing]\nneighbours = 6\n")
    options = {"STRENGTH": 60, "EXTRAS": "changed", "KNOWLEDGE_FILE": knowledge_path}
    written_path = qgis.run_algorithm("refine", INPUT=tile_path, OUTPUT=tmp_path / "out.laz", **options)["OUTPUT"]
    assert written_path == str(tmp_path / "out.copc.laz")
    assert "changed" in pointprior.read(written_path)
    pointprior.refine(tile_path, tmp_path / "expected.laz", strength=60, knowledge=knowledge_path)
    report_path = tmp_path / "report.html"
    scores = qgis.run_algorithm("evaluate", INPUT=written_path, TRUTH=tmp_path / "expected.laz", OUTPUT=report_path)
    assert scores["OVERALL_ACCURACY"] == 100
    assert "<html" in report_path.read_text(encoding="utf-8")


def test_desktop_session_loads_styled_layers(qgis, unlabelled_cloud, tmp_path):
    pointprior.write(pointprior.Cloud(unlabelled_cloud.xyz), tmp_path / "in.laz")
    result = qgis.run_scenario("run_desktop_session", tmp_path / "in.laz", tmp_path)
    point_count, class_names = result["refined"]
    assert point_count == len(unlabelled_cloud)
    assert {"ground", "building"} <= set(class_names), "Refine inherits the scheme of Classify"
    assert result["features"] == [len(unlabelled_cloud), "relative_elevation"]
    assert result["is_temporary_layer_editable"]
    assert "labels changed" in result["log"]
    assert "ground: " in result["log"]
    assert "{" not in result["log"]
    assert "Cancelled" in result["cancelled_log"]
    assert not list(tmp_path.glob("*cancelled*"))


def test_dialogs_list_what_fits_selected_model(qgis):
    result = qgis.run_scenario("inspect_dialogs")
    assert "pointprior" in result["found_providers"]
    assert {*STAGES, "spread", "terrain", "fit", "train", "evaluate"} <= result["algorithms"].keys()
    assert all(result["algorithms"].values()), "each has an icon"
    help_path = Path(url2pathname(result["help_url"].removeprefix("file:")))
    assert "Locked classes" in help_path.read_text(encoding="utf-8")
    default_choices = result["choices_by_model"]["default"]
    hessigheim_choices = result["choices_by_model"]["hessigheim"]
    assert {"asprs", "hessigheim"} & set(default_choices["knowledge"]) == {"asprs"}
    assert {"asprs", "hessigheim"} & set(hessigheim_choices["knowledge"]) == {"hessigheim"}
    assert "2  ground" in default_choices["classes"]
    assert "2  vehicle" in hessigheim_choices["classes"]
    assert result["lock"] == "2,9"
    assert result["models_in_other_dialogs"] == ["default", "default"]


def test_fit_train_and_spread_write_their_files(qgis, simulated_truth, tmp_path):
    truth_path = tmp_path / "truth.laz"
    pointprior.write(simulated_truth, truth_path)
    qgis.run_algorithm("fit", INPUT=truth_path, OUTPUT=tmp_path / "fitted.toml", FOLDS=2, INGREDIENTS="smoothing")
    assert load_knowledge(tmp_path / "fitted.toml").smoothing.strength > 0
    qgis.run_algorithm("train", INPUT=truth_path, OUTPUT=tmp_path / "mine.safetensors", STEPS=2)
    assert 6 in load_model(tmp_path / "mine.safetensors").config.codes

    refined_path = tmp_path / "refined.laz"
    refined = pointprior.refine(truth_path, refined_path).cloud
    assert "not the truth" in qgis.run_algorithm("fit", INPUT=refined_path, OUTPUT=tmp_path / "circular.toml")
    centre = refined.xyz[np.flatnonzero(refined.labels == 2)[100]]
    corrected_mask = np.linalg.norm(refined.xyz - centre, axis=1) < 0.5
    edited = refined.with_attributes({"classification": np.where(corrected_mask, 20, refined.labels)})
    pointprior.write(edited, tmp_path / "edited.copc.laz")
    results = qgis.run_algorithm(
        "spread", INPUT=tmp_path / "edited.copc.laz", PREVIOUS=refined_path, OUTPUT=tmp_path / "spread.laz"
    )
    spread = pointprior.read(results["OUTPUT"])
    np.testing.assert_array_equal(spread["locked"] != 0, spread.labels == 20)
    assert np.count_nonzero(spread.labels == 20) > corrected_mask.sum()


def test_audit_terrain_and_virtual_point_cloud_load_styled_layers(qgis, simulated_truth, tmp_path):
    survey = pointprior.Cloud(simulated_truth.xyz, {"classification": mislabel_buildings(simulated_truth)})
    pointprior.write(survey, tmp_path / "survey.laz")
    western_mask = survey.xyz[:, 0] < np.median(survey.xyz[:, 0])
    (tmp_path / "tiles").mkdir()
    pointprior.write(survey.select(western_mask), tmp_path / "tiles" / "west.copc.laz")
    pointprior.write(survey.select(~western_mask), tmp_path / "tiles" / "east.laz")

    result = qgis.run_scenario("run_delivery_session", tmp_path)
    assert result["review_feature_count"] > 0
    assert result["review_renderer"] == "RuleRenderer"
    assert result["terrain_renderers"] == {"OUTPUT": "hillshade", "DSM": "hillshade"}
    assert result["virtual_layer"] == ["vpc", len(survey)]
    assert "ground" in result["virtual_class_names"]
    assert sum(len(pointprior.read(tmp_path / "out" / name)) for name in ("west.laz", "east.laz")) == len(survey)
    exported_layer_path = read_provenance(tmp_path / "with water.laz")["options"]["water"]
    assert pyogrio.read_info(exported_layer_path)["features"] == 1, "the layer's filter applies"
