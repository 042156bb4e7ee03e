"""Vector layers in any format and CRS, and the messages for those that cannot be used."""

import numpy as np
import pyogrio
import pytest
import shapely

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.knowledge.loader import parse_knowledge
from pointprior.map_layers import layer_set
from pointprior.runtime.errors import InputError
from support.map_scenes import (
    BUILDING,
    FEET_CRS,
    GROUND,
    ORIGIN,
    ROOF_BOUNDS,
    SCENE_CRS,
    create_roof_scene,
    write_boxes,
    write_geometries,
)

SCENE, ROOF_MASK = create_roof_scene()
DISTANT_BOUNDS = (5000, 5000, 5010, 5010)


@pytest.fixture(scope="module")
def scene_path(tmp_path_factory):
    return SCENE.write_las(tmp_path_factory.mktemp("scene") / "scene.las")


def assert_roof_is_corrected(result):
    assert np.mean(result.labels[ROOF_MASK] == BUILDING) > 0.98
    assert np.all(result.labels[~ROOF_MASK] == GROUND)


def assert_refused_before_the_work(source, message, **options):
    steps = set()
    with pytest.raises(InputError, match=message):
        pointprior.refine(source, progress=lambda step, fraction: steps.add(step), **options)
    assert steps <= {"reading"}


@pytest.mark.parametrize(
    ("cloud_crs", "layer_crs", "file_name"),
    [
        (SCENE_CRS, SCENE_CRS, "map.fgb"),
        (SCENE_CRS, "EPSG:4326", "map.geojson"),
        (SCENE_CRS, FEET_CRS, "map.shp"),
        (FEET_CRS, "EPSG:3857", "mäp of town.gpkg"),
        (FEET_CRS, FEET_CRS, "map.gdb"),
        ("EPSG:4269", SCENE_CRS, "map.shp.zip"),
        ("EPSG:4269", "EPSG:4269", "map.gpkg"),
    ],
)
def test_any_format_and_crs(tmp_path, cloud_crs, layer_crs, file_name):
    layer_path = write_boxes(tmp_path / file_name, ROOF_BOUNDS, crs=layer_crs)
    result = pointprior.refine(SCENE.write_las(tmp_path / "scene.las", cloud_crs), buildings=layer_path)
    assert_roof_is_corrected(result)
    assert not any("map layer" in note for note in result.report["notes"])


@pytest.mark.parametrize("layer_crs", [SCENE_CRS, None])
def test_cloud_without_crs_is_taken_to_be_in_that_of_the_layer(tmp_path, layer_crs):
    path = write_boxes(tmp_path / "map.gpkg", ROOF_BOUNDS, crs=layer_crs)
    result = pointprior.refine(SCENE.create_cloud(), buildings=path)
    assert_roof_is_corrected(result)
    assert any("`buildings`" in note and "CRS" in note for note in result.report["notes"])


def test_cloud_without_crs_and_a_layer_in_other_coordinates(tmp_path):
    path = write_boxes(tmp_path / "map.geojson", ROOF_BOUNDS, crs="EPSG:4326")
    assert_refused_before_the_work(SCENE.create_cloud(), "does not overlap.*the cloud has no CRS", buildings=path)


@pytest.mark.parametrize("file_name", ["map.shp", "map.gpkg"])
def test_layer_without_crs_is_refused(scene_path, tmp_path, file_name):
    path = write_boxes(tmp_path / file_name, ROOF_BOUNDS, crs=None)
    assert_refused_before_the_work(scene_path, r"`buildings`.* has no CRS.*\[map_layers.buildings\]", buildings=path)


def test_cad_outlines_take_their_crs_from_the_knowledge(scene_path, tmp_path):
    path = write_geometries(tmp_path / "map.dxf", [shapely.LineString(shapely.box(*ROOF_BOUNDS).exterior)], crs=None)
    knowledge = parse_knowledge(f'[map_layers.buildings]\ncrs = "{SCENE_CRS}"')
    assert_roof_is_corrected(pointprior.refine(scene_path, buildings=path, knowledge=knowledge))
    knowledge = parse_knowledge('[map_layers.buildings]\ncrs = "state plane"')
    assert_refused_before_the_work(scene_path, "invalid `crs` 'state plane'", buildings=path, knowledge=knowledge)


def test_invalid_missing_and_mixed_geometries_are_tolerated(scene_path, tmp_path):
    bow_tie = shapely.Polygon([(2, 2), (8, 8), (8, 2), (2, 8)])
    collection = shapely.GeometryCollection([shapely.MultiPolygon([shapely.box(*ROOF_BOUNDS)]), shapely.Point(40, 40)])
    path = write_geometries(tmp_path / "map.gpkg", [bow_tie, None, shapely.Polygon(), collection])
    assert_roof_is_corrected(pointprior.refine(scene_path, buildings=path))


def test_selection_among_several_layers(scene_path, tmp_path):
    path = write_boxes(tmp_path / "map.gpkg", DISTANT_BOUNDS, layer="parks")
    write_boxes(path, ROOF_BOUNDS, layer="roofs")
    assert_refused_before_the_work(scene_path, r"has 2 layers; choose one of parks, roofs", buildings=path)
    assert_refused_before_the_work(scene_path, "has no layer 'roof'", buildings=f"{path}|layername=roof")
    assert_refused_before_the_work(scene_path, "unsupported parameter 'subset=a'", buildings=f"{path}|subset=a")
    assert_roof_is_corrected(pointprior.refine(scene_path, buildings=f"{path}|layername=roofs"))
    assert_roof_is_corrected(pointprior.refine(scene_path, buildings=f"{path}|layerid=1"))
    write_boxes(path, ROOF_BOUNDS, layer="Buildings")
    assert_roof_is_corrected(pointprior.refine(scene_path, buildings=path))


def test_unusable_layers_are_refused_before_the_work(scene_path, tmp_path):
    damaged_path = tmp_path / "damaged.gpkg"
    damaged_path.write_text("not a database")
    messages_by_path = {
        tmp_path / "missing.gpkg": "does not exist",
        "": "does not exist",
        damaged_path: "cannot be read",
        write_boxes(tmp_path / "empty.gpkg"): "is empty",
        write_boxes(tmp_path / "distant.gpkg", DISTANT_BOUNDS): "does not overlap .* x 705000 to 705010",
        write_geometries(tmp_path / "rivers.gpkg", [shapely.LineString([(0, 0), (9, 9)])]): "has LineString features",
    }
    for path, message in messages_by_path.items():
        assert_refused_before_the_work(scene_path, f"`water` .* {message}", water=path)


def test_layer_around_the_cloud_gives_a_note(scene_path, tmp_path):
    path = write_boxes(tmp_path / "map.gpkg", DISTANT_BOUNDS, np.subtract(DISTANT_BOUNDS, 9000))
    result = pointprior.refine(scene_path, water=path)
    assert "the map layer `water` has no feature in the area of the cloud" in result.report["notes"]


def test_missing_extra_is_named(scene_path, tmp_path, monkeypatch):
    monkeypatch.setattr(layer_set, "find_spec", lambda name: None)
    path = write_boxes(tmp_path / "map.gpkg", ROOF_BOUNDS)
    assert_refused_before_the_work(scene_path, r"needs pyogrio and shapely.*pointprior\[gis\]", buildings=path)


def test_only_the_window_is_read(scene_path, tmp_path, monkeypatch):
    distant_boxes = [np.add(DISTANT_BOUNDS, 20 * index) for index in range(500)]
    path = write_boxes(tmp_path / "map.gpkg", ROOF_BOUNDS, *distant_boxes)
    read_features = pyogrio.raw.read
    feature_counts = []

    def count_features(*arguments, **options):
        result = read_features(*arguments, **options)
        feature_counts.append(len(result[2]))
        return result

    monkeypatch.setattr(pyogrio.raw, "read", count_features)
    assert_roof_is_corrected(pointprior.refine(scene_path, buildings=path))
    assert set(feature_counts) == {1}


@pytest.mark.parametrize("point_count", [0, 1, 3])
def test_tiny_clouds(tmp_path, point_count):
    scores = {"prob_2": np.full(point_count, 0.9), "prob_6": np.full(point_count, 0.1)}
    cloud = Cloud(ORIGIN + [20, 20, 0] + np.eye(3)[:point_count] * 0.1, scores)
    path = write_boxes(tmp_path / "map.gpkg", ROOF_BOUNDS)
    assert pointprior.refine(cloud, buildings=path).labels.tolist() == [GROUND] * point_count
    assert len(pointprior.refine(cloud, water=path).labels) == point_count
