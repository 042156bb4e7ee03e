"""The menu in a fake CloudCompare, with the real engine and the real dialogs in its process."""

import sys

import numpy as np
import pyproj
import pytest

import pointprior
from pointprior.auditing.findings import rank_findings
from pointprior.knowledge.loader import load_knowledge
from pointprior.models.model_file import load_model
from pointprior_bridge.catalog import load_user_resources
from support.clouds import label_by_argmax
from support.fake_cloudcompare import FakePyccCloud, Field213, Field214
from support.hosts import mislabel_buildings, requires_posix

pytestmark = requires_posix

METRIC_EPSG = 2154
FEET_EPSG = 2222
BUILDING = 6


def create_entity(cloud, field_class=Field214, epsg=METRIC_EPSG, **arguments):
    entity = FakePyccCloud(cloud, field_class, **arguments)
    entity.metadata["LAS.projection"] = f"Coordinate System WKT: {pyproj.CRS(epsg).to_wkt()}"
    return entity


def assert_fields_equal(entity, expected_fields):
    fields = entity.read_fields()
    assert fields.keys() == expected_fields.keys()
    for name, expected_values in expected_fields.items():
        np.testing.assert_array_equal(fields[name], expected_values, err_msg=name)


def list_legend_texts(entity):
    return [label.attrib["text"] for label in entity.displayed_field.colour_scale.iter("label")]


@pytest.fixture(scope="module")
def bare_cloud(unlabelled_cloud):
    return unlabelled_cloud.without_dimensions(name for name in unlabelled_cloud.dimensions if name.startswith("prob_"))


@pytest.fixture(scope="module")
def small_cloud(simulated_truth):
    return simulated_truth.select(np.argsort(simulated_truth.xyz[:, 0])[:3000])


@pytest.mark.parametrize(
    ("field_class", "scale", "next_action"), [(Field213, 1, "Refine"), (Field214, 0.5, "Classify")]
)
def test_corrections_and_their_spread_survive_next_run(
    field_class, scale, next_action, run_menu_item, pycc, bare_cloud
):
    entity = create_entity(bare_cloud, field_class, scale=scale)
    assert run_menu_item("Classify", [entity], {"probabilities": next_action == "Refine"}) == ""
    labels = entity.read_labels()
    assert np.mean(labels == pointprior.classify(bare_cloud).labels) >= 0.999
    assert entity.displayed_field.name == "Classification"
    assert entity.displayed_field.has_range
    assert entity.is_field_shown
    assert entity.is_legend_shown
    assert pycc.redraw_count > 0
    assert "6 building" in list_legend_texts(entity)

    centre = bare_cloud.xyz[np.flatnonzero(labels == BUILDING)[100]]
    distances = np.linalg.norm(bare_cloud.xyz - centre, axis=1)
    corrected_mask = (distances < 0.5) & (labels == BUILDING)
    entity.edit_labels(np.where(corrected_mask, 1, labels))
    assert run_menu_item("Spread", [entity], {"reach": "2"}) == ""
    spread_labels = entity.read_labels()
    propagated_mask = (spread_labels != labels) & ~corrected_mask
    np.testing.assert_array_equal(entity.read_fields()["locked"], corrected_mask | propagated_mask)
    assert propagated_mask.sum() > corrected_mask.sum()
    assert distances[propagated_mask].max() < 2.5
    assert set(spread_labels[propagated_mask | corrected_mask]) == {1}

    assert run_menu_item(next_action, [entity]) == ""
    assert set(entity.read_labels()[propagated_mask | corrected_mask]) == {1}
    np.testing.assert_array_equal(entity.read_fields()["previous_class"], spread_labels)
    assert "6 building" in list_legend_texts(entity)


def test_refine_matches_api_on_each_selected_cloud(run_menu_item, unlabelled_cloud):
    clouds = [unlabelled_cloud.select(slice(None, None, 2)), unlabelled_cloud]
    entities = [create_entity(cloud) for cloud in clouds]
    assert run_menu_item("Refine", entities) == ""
    for entity, cloud in zip(entities, clouds, strict=True):
        assert np.mean(entity.read_labels() == pointprior.refine(cloud).labels) >= 0.999


def test_runs_keep_original_labels_and_can_be_undone(run_menu_item, pycc, small_cloud):
    entity = create_entity(small_cloud)
    initial_fields = entity.read_fields()
    assert run_menu_item("Classify", [entity]) == ""
    classified_fields = entity.read_fields()
    assert not [name for name in classified_fields if name.startswith("prob_")], "another classifier's scores are stale"
    assert run_menu_item("Refine", [entity], {"class_map": "ground=water"}) == ""
    np.testing.assert_array_equal(entity.read_fields()["original_class"], small_cloud.labels)
    assert 9 in entity.read_labels()

    assert run_menu_item("Undo", [entity]) == ""
    assert_fields_equal(entity, classified_fields)
    assert "undid 'Refine'" in pycc.console_lines[-1]
    assert run_menu_item("Undo", [entity]) == ""
    assert_fields_equal(entity, initial_fields)
    assert "no action to undo" in run_menu_item("Undo", [entity])


def test_undo_keeps_later_manual_edits(run_menu_item, small_cloud):
    entity = create_entity(small_cloud)
    assert run_menu_item("Refine", [entity]) == ""
    edited_mask = np.arange(len(small_cloud)) < 10
    entity.edit_labels(np.where(edited_mask, 20, entity.read_labels()))
    assert run_menu_item("Undo", [entity]) == ""
    np.testing.assert_array_equal(entity.read_labels(), np.where(edited_mask, 20, small_cloud.labels))


def test_relabel_locks_points_of_chosen_classes(run_menu_item, small_cloud):
    entity = create_entity(small_cloud)
    ground_mask = small_cloud.labels == 2
    assert run_menu_item("Relabel", [entity], {"new_class": 9, "classes": [2]}) == ""
    np.testing.assert_array_equal(entity.read_labels(), np.where(ground_mask, 9, small_cloud.labels))
    np.testing.assert_array_equal(entity.read_fields()["locked"], ground_mask)
    assert "9 water" in list_legend_texts(entity)
    assert run_menu_item("Classify", [entity]) == ""
    assert set(entity.read_labels()[ground_mask]) == {9}
    np.testing.assert_array_equal(entity.read_fields()["original_class"], small_cloud.labels)


def test_review_applies_accepted_objects_and_locks_decided_ones(run_menu_item, pycc, simulated_truth):
    labels = mislabel_buildings(simulated_truth)
    survey = simulated_truth.with_attributes({"classification": labels})
    entity = create_entity(survey)
    assert run_menu_item("Review", [entity], {"review keys": "RBARF"}) == ""
    changed_mask = entity.read_labels() != labels
    locked_mask = entity.read_fields()["locked"] > 0
    worst_finding = rank_findings(pointprior.audit(survey).findings)[0]
    assert changed_mask.sum() == pytest.approx(worst_finding["point_count"], rel=0.02)
    assert set(entity.read_labels()[changed_mask]) == {worst_finding["proposed_code"]}
    assert locked_mask[changed_mask].all()
    assert (locked_mask & ~changed_mask).any(), "the second object was rejected"
    assert any("1 were relabelled and 1 kept their class" in line for line in pycc.console_lines)
    minimum, maximum = pycc.zoomed_boxes[0]
    assert ((entity.points()[changed_mask] >= minimum) & (entity.points()[changed_mask] <= maximum)).all()
    assert run_menu_item("Undo", [entity]) == ""
    np.testing.assert_array_equal(entity.read_labels(), labels)


def test_audit_writes_review_layer_for_each_cloud(run_menu_item, small_cloud, tmp_path):
    entities = [create_entity(small_cloud) for _ in range(2)]
    assert run_menu_item("Audit", entities, {"review": str(tmp_path / "review.gpkg")}) == ""
    assert sorted(path.name for path in tmp_path.glob("*.gpkg")) == ["review-2.gpkg", "review.gpkg"]
    np.testing.assert_array_equal(entities[0].read_fields()["original_class"], small_cloud.labels)


def test_removing_working_fields_keeps_labels_and_file_fields(run_menu_item, small_cloud):
    entity = create_entity(small_cloud)
    initial_fields = entity.read_fields()
    assert run_menu_item("Refine", [entity], {"extras": ["entropy"]}) == ""
    assert run_menu_item("Compute", [entity], {"features": ["planarity"]}) == ""
    working_fields = entity.read_fields()
    assert run_menu_item("Remove working fields", [entity]) == ""
    assert_fields_equal(entity, initial_fields | {"Classification": working_fields["Classification"]})
    assert entity.displayed_field.name == "Classification"
    assert run_menu_item("Undo", [entity]) == ""
    assert_fields_equal(entity, working_fields)


def test_units_come_from_crs_or_from_user(run_menu_item, small_cloud):
    cloud_in_feet = pointprior.Cloud(small_cloud.xyz / 0.3048)
    expected_counts = pointprior.features(small_cloud, features="neighbour_count").cloud["neighbour_count"]
    answers = {"features": ["neighbour_count"], "radius": "1"}
    entity_with_crs = create_entity(cloud_in_feet, Field213, epsg=FEET_EPSG)
    entity_without_crs = FakePyccCloud(cloud_in_feet)
    assert run_menu_item("Compute", [entity_with_crs], answers) == ""
    assert "choose them under Units" in run_menu_item("Compute", [entity_without_crs], answers)
    assert run_menu_item("Compute", [entity_without_crs], answers | {"units": "ft"}) == ""
    assert run_menu_item("Compute", [entity_without_crs], answers) == "", "the units are asked for once"
    for entity in (entity_with_crs, entity_without_crs):
        assert np.mean(entity.read_fields()["neighbour_count"] == expected_counts) > 0.98
        assert entity.displayed_field.name == "neighbour_count"


def test_fit_train_and_evaluate_write_their_files(run_menu_item, pycc, engine_directory, simulated_truth, tmp_path):
    entity = create_entity(simulated_truth)
    initial_fields = entity.read_fields()
    fit_answers = {"output": str(tmp_path / "clé"), "folds": "2", "ingredients": ["calibration", "smoothing"]}
    assert run_menu_item("Fit", [entity], fit_answers) == ""
    assert load_knowledge(tmp_path / "clé.toml").smoothing.strength > 0
    model_path = tmp_path / "mine.safetensors"
    assert run_menu_item("Train", [entity], {"output": str(model_path), "start_from": "", "steps": "2"}) == ""
    assert BUILDING in load_model(model_path).config.codes
    assert_fields_equal(entity, initial_fields)
    assert [resource["name"] for resource in load_user_resources()] == [str(model_path), str(tmp_path / "clé.toml")]

    prediction = label_by_argmax(simulated_truth)
    entity.addScalarField("prediction", prediction.labels)
    report_path = tmp_path / "report.html"
    evaluate_answers = {"field": "prediction", "truth": "Classification", "output": str(report_path)}
    assert run_menu_item("Evaluate", [entity], evaluate_answers) == ""
    assert (engine_directory / "opened.txt").read_text() == report_path.as_uri()
    expected_accuracy = pointprior.evaluate(prediction, simulated_truth).overall_accuracy
    assert f"Overall accuracy {expected_accuracy:.2f} %" in pycc.console_lines[-2]


@pytest.mark.parametrize("action", ["Fit", "Train"])
def test_own_output_is_refused_as_truth(action, run_menu_item, small_cloud, tmp_path):
    entity = create_entity(small_cloud)
    for _ in range(2):
        assert run_menu_item("Refine", [entity]) == ""
    answers = {"output": str(tmp_path / "learned")}
    for field_name in ("Classification", "pointprior_labels", "previous_class"):
        error = run_menu_item(action, [entity], answers | {"truth": field_name, "reviewed": True})
        assert "own output" in error
    entity.edit_labels(np.where(np.arange(len(small_cloud)) < 33, 20, entity.read_labels()))
    assert "I have checked every label" in run_menu_item(action, [entity], answers | {"truth": "Classification"})
    assert not list(tmp_path.glob("learned*"))


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [
        ("escape", ""),
        ("cancel the start", ""),
        ("cancel the work", ""),
        ("mesh", "Select point clouds"),
        ("no selection", "Select point clouds"),
        ("no earlier run", "run Classify or Refine"),
        ("no labels", "classify it first"),
        ("no memory", "no memory"),
        ("legacy format", "does not fit its LAS point format"),
        ("no engine", "Install or repair the engine"),
        ("crash", "doctor"),
    ],
)
def test_failure_leaves_clouds_unchanged(failure, expected_error, run_menu_item, pycc, small_cloud, monkeypatch):
    entities = [create_entity(small_cloud, Field213) for _ in range(2)]
    entities[1].metadata["LAS.point_format"] = 0
    pycc.is_cancel_requested = failure == "cancel the start"
    if failure == "no memory":
        entities[1].max_field_count = len(entities[1].fields) + 1
    elif failure == "no engine":
        monkeypatch.setenv("POINTPRIOR_ENGINE", "/moved/python")
    elif failure == "no labels":
        entities[1].fields.clear()
    initial_fields = [entity.read_fields() for entity in entities]
    selection = {"mesh": [*entities, object()], "no selection": []}.get(failure, entities)
    answers = {"class_map": "2=40"} if failure == "legacy format" else failure

    error = run_menu_item("Spread" if failure == "no earlier run" else "Refine", selection, answers)
    if expected_error:
        assert expected_error in error
    else:
        assert error == ""
        assert "Cancelled" in pycc.console_lines[-1]
    for entity, fields in zip(entities, initial_fields, strict=True):
        assert_fields_equal(entity, fields)


def test_installation_needs_no_engine_and_prefers_local_wheels(run_menu_item, pycc, engine_directory, monkeypatch):
    calls = []

    def install_engine(build, wheel_directory, on_progress):
        assert on_progress("installing packages", 0.5)
        calls.append((build.title, wheel_directory))
        return {"self-test": "passed"}

    monkeypatch.delenv("POINTPRIOR_ENGINE")
    monkeypatch.setattr(sys.modules["pointprior_cloudcompare.menu"], "install_engine", install_engine)
    wheel_directory = engine_directory / "settings" / "pointprior" / "wheels"
    assert run_menu_item("Install or repair the engine (NVIDIA GPU, up to", []) == ""
    wheel_directory.mkdir(parents=True)
    assert run_menu_item("Install or repair the engine (CPU, up to", []) == ""
    assert calls == [("NVIDIA GPU", None), ("CPU", wheel_directory)]
    assert "self-test: passed" in pycc.console_lines[-1]
