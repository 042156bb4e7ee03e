"""Map layers as the inputs of every labelling stage, of tiled runs and of batches."""

import sys

import numpy as np
import pytest

import pointprior
from pointprior.knowledge.loader import parse_knowledge
from pointprior.map_layers.layer_set import MapLayerSet
from pointprior.runtime.errors import InputError, OutputError
from pointprior.runtime.options import describe_options
from pointprior.stages.registry import STAGES, create_stage
from support.map_scenes import BUILDING, GROUND, ORIGIN, ROOF_BOUNDS, create_roof_scene, write_boxes, write_dtm

SCENE, ROOF_MASK = create_roof_scene()


@pytest.fixture
def footprint_path(tmp_path):
    return write_boxes(tmp_path / "buildings.shp", ROOF_BOUNDS)


def assert_roof_is_building(labels):
    assert np.mean(labels[ROOF_MASK] == BUILDING) > 0.95
    assert not np.any(labels[~ROOF_MASK] == BUILDING)


@pytest.mark.parametrize("stage_name", ["classify", "refine", "audit"])
def test_options_are_marked_as_layers(stage_name):
    options = describe_options(STAGES[stage_name].options_model)
    layer_kinds = {option.name: option.layer_kind for option in options if option.layer_kind}
    assert layer_kinds == {"buildings": "vector", "water": "vector", "dtm": "raster"}


def test_classify_command_takes_all_layers(tmp_path, run_cli, footprint_path):
    water_path = write_boxes(tmp_path / "water.gpkg", (0, 38, 48, 48))
    dtm_path = write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2] - 2)
    layer_arguments = ["--buildings", footprint_path, "--water", water_path, "--dtm", dtm_path]
    input_path = SCENE.write_las(tmp_path / "scene.las")
    exit_code, stdout, stderr = run_cli("classify", input_path, tmp_path / "output.las", *layer_arguments)
    assert exit_code == 0, stderr
    assert "the DTM was raised by 2.00 m" in stdout + stderr
    labels = pointprior.read(tmp_path / "output.las").labels
    assert_roof_is_building(labels)
    assert np.mean(labels[SCENE.xyz[:, 1] > 38] == 9) > 0.95


def test_audit_takes_a_footprint(tmp_path):
    scene, wrong_mask = create_roof_scene()
    labelled_bounds = [(2, 2, 46, 13), (2, 34, 46, 46)]
    for bounds in labelled_bounds:
        scene.raise_box(bounds, 5.0, BUILDING)
    cloud = scene.create_cloud().with_attributes({"classification": scene.predicted.astype(np.uint8)})
    path = write_boxes(tmp_path / "buildings.gpkg", ROOF_BOUNDS, *labelled_bounds)
    labels = pointprior.audit(cloud, buildings=path, water=write_boxes(tmp_path / "water.gpkg", (0, 0, 1, 1))).labels
    assert np.mean(labels[wrong_mask] == BUILDING) > 0.95


def test_layer_needs_refinement_and_a_class(footprint_path):
    with pytest.raises(InputError, match=r"`buildings` .* has no effect when `refine` is off"):
        create_stage("classify", {"buildings": footprint_path, "refine": False})
    scheme = '[scheme]\nclasses = [{code = 2, name = "ground"}, {code = 6, name = "hut"}]\n'
    with pytest.raises(InputError, match="class building, which the class scheme lacks; list its `classes`"):
        pointprior.refine(SCENE.create_cloud(), buildings=footprint_path, knowledge=parse_knowledge(scheme))
    knowledge = parse_knowledge(f'{scheme}[map_layers.buildings]\nclasses = ["hut"]')
    assert_roof_is_building(
        pointprior.refine(SCENE.create_cloud(), buildings=footprint_path, knowledge=knowledge).labels
    )


def test_tiles_agree_with_the_whole_cloud(footprint_path):
    whole = pointprior.refine(SCENE.create_cloud(), buildings=footprint_path)
    tiled = pointprior.refine(SCENE.create_cloud(), buildings=footprint_path, tile_points=1000)
    assert tiled.report["tiles"] > 1
    assert np.array_equal(tiled.labels, whole.labels)


@pytest.mark.parametrize("is_named_by_knowledge", [False, True])
def test_output_never_replaces_a_layer(tmp_path, is_named_by_knowledge):
    layer_path = write_boxes(tmp_path / "map.gpkg", ROOF_BOUNDS)
    content = layer_path.read_bytes()
    knowledge_path = tmp_path / "knowledge.toml"
    knowledge_path.write_text('[map_layers.buildings]\npath = "map.gpkg|layerid=0"')
    options = {"knowledge": knowledge_path} if is_named_by_knowledge else {"buildings": f"{layer_path}|layerid=0"}
    input_path = SCENE.write_las(tmp_path / "scene.las")
    with pytest.raises(OutputError, match="is the input"):
        pointprior.refine(input_path, layer_path, overwrite=True, **options)
    with pytest.raises(OutputError, match="is the input"):
        pointprior.audit(input_path, review=layer_path, overwrite=True, **options)
    assert layer_path.read_bytes() == content


def test_batch_resumes_until_a_layer_changes(tmp_path, footprint_path):
    input_directory = tmp_path / "input"
    input_directory.mkdir()
    west_mask = SCENE.xyz[:, 0] < 20
    SCENE.write_las(input_directory / "west.las", mask=west_mask)
    SCENE.write_las(input_directory / "east.las", mask=~west_mask)

    def run_batch():
        batch = pointprior.batch(
            "refine", input_directory, tmp_path / "output", buildings=footprint_path, overwrite=True
        )
        labels = np.empty(len(west_mask), np.uint8)
        labels[west_mask] = pointprior.read(tmp_path / "output" / "west.las").labels
        labels[~west_mask] = pointprior.read(tmp_path / "output" / "east.las").labels
        return {report["status"] for report in batch.tiles}, labels

    statuses, labels = run_batch()
    assert statuses == {"done"}
    assert_roof_is_building(labels)
    assert run_batch()[0] == {"skipped"}
    footprint_path.with_suffix(".prj").touch()
    assert run_batch()[0] == {"done"}
    write_boxes(footprint_path, (1, 1, 5, 5), (40, 40, 45, 45))
    statuses, labels = run_batch()
    assert statuses == {"done"}
    assert np.all(labels == GROUND)


def test_child_process_gives_the_same_labels_and_errors(tmp_path, footprint_path, monkeypatch):
    expected = pointprior.refine(SCENE.create_cloud(), buildings=footprint_path).labels
    monkeypatch.setattr(MapLayerSet, "child_interpreter", sys.executable)
    assert np.array_equal(pointprior.refine(SCENE.create_cloud(), buildings=footprint_path).labels, expected)
    with pytest.raises(InputError, match="is empty"):
        pointprior.refine(SCENE.create_cloud(), buildings=write_boxes(tmp_path / "empty.gpkg"))
