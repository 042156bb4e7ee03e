"""The `map_layers` table, and the rules that test a layer."""

import numpy as np
import pytest
import shapely

import pointprior
from pointprior.knowledge.loader import load_knowledge, parse_knowledge, serialize_knowledge
from pointprior.runtime.errors import InputError
from support.map_scenes import BUILDING, GROUND, ORIGIN, ROOF_BOUNDS, TREE, Scene, write_dtm, write_geometries

ZONE = shapely.box(*ROOF_BOUNDS)
LINE = shapely.LineString([(-100, 20), (100, 20)])


def write_knowledge(directory, rule, tables='[map_layers.zones]\npath = "zones.gpkg"'):
    path = directory / "knowledge.toml"
    path.write_text(f'scheme = "asprs"\n{tables}\n[[rules]]\nrule = "{rule}"\nweight = 20\nsoftness = 0.001\n')
    return path


@pytest.mark.parametrize(
    ("condition", "geometry", "select_points"),
    [
        ("inside(x, zones)", ZONE, lambda points: shapely.contains(ZONE, points)),
        ("not inside(x, Zones)", ZONE, lambda points: ~shapely.contains(ZONE, points)),
        ("distance(x, zones) < -3", ZONE, lambda points: shapely.contains(ZONE.buffer(-3), points)),
        ("distance(x, zones) <= 4", LINE, lambda points: shapely.distance(LINE, points) <= 4),
        ("distance(x, zones) > 22", LINE, lambda points: shapely.distance(LINE, points) > 22),
        ("distance(x, zones) < 9", ZONE.centroid, lambda points: shapely.distance(ZONE.centroid, points) < 9),
    ],
)
def test_rule_selects_points_by_a_layer(tmp_path, condition, geometry, select_points):
    scene = Scene()
    write_geometries(tmp_path / "zones.gpkg", [geometry])
    knowledge_path = write_knowledge(tmp_path, f"{condition} -> high_vegetation(x)")
    labels = pointprior.refine(scene.create_cloud(), knowledge=knowledge_path).labels
    expected_mask = select_points(shapely.points(scene.xyz[:, :2]))
    assert expected_mask.mean() > 0.03
    assert np.mean((labels != GROUND) != expected_mask) < 0.002


def test_rule_tests_the_height_above_the_dtm(tmp_path):
    scene = Scene()
    raised_mask = scene.raise_box(ROOF_BOUNDS, 4.0, TREE)
    knowledge_path = write_knowledge(tmp_path, "height(x, dtm) > 3 -> !high_vegetation(x)", "")
    dtm_path = write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2])
    labels = pointprior.refine(scene.create_cloud(), knowledge=knowledge_path, dtm=dtm_path).labels
    assert not np.any(labels[raised_mask] == TREE)
    assert np.all(labels[~raised_mask] == GROUND)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("inside(x, zone)", "line 5, column 19: unknown map layer 'zone'; did you mean 'zones'"),
        ("inside(x, zones) > 1", r"write inside\(x, zones\) without a number"),
        ("distance(x, zones)", r"as in distance\(x, zones\) < 5"),
        ("distance(x, zones, 2) < 5", "remove the third argument"),
        ("distance(x, zones) < 5000", "the distance 5000 is out of range"),
        ("inside(x, dtm)", "inside does not apply to 'dtm'"),
        ("height(x, zones) > 1", "height does not apply to 'zones'"),
        ("inside(zones, x)", "unknown variable 'zones'"),
    ],
)
def test_invalid_rule_is_located(tmp_path, condition, message):
    with pytest.raises(InputError, match=message):
        load_knowledge(write_knowledge(tmp_path, f"{condition} -> building(x)"))


def test_dimensions_named_like_the_predicates_stay_dimensions():
    knowledge = parse_knowledge('rules = ["distance(x) > 2 & inside(x) > 0 -> class_6(x)"]')
    assert knowledge.features == ["distance", "inside"]


def test_rule_without_its_layer_is_refused(tmp_path):
    cloud = Scene().create_cloud()
    with pytest.raises(InputError, match="uses the map layer `water`, which has no file; set `water`"):
        pointprior.refine(cloud, knowledge=write_knowledge(tmp_path, "inside(x, water) -> water(x)"))
    with pytest.raises(InputError, match=r"`zones` .*zones.gpkg\) does not exist"):
        pointprior.refine(cloud, knowledge=write_knowledge(tmp_path, "inside(x, zones) -> water(x)"))


def test_sweep_explains_that_it_reads_no_layer(tmp_path):
    scene = Scene()
    cloud = scene.create_cloud().with_attributes({"classification": np.full(len(scene.xyz), BUILDING, np.uint8)})
    with pytest.raises(InputError, match="this command reads no map layer"):
        pointprior.sweep(cloud, knowledge=write_knowledge(tmp_path, "inside(x, zones) -> water(x)"))


def test_paths_are_relative_to_the_file_and_survive_serialisation(tmp_path):
    tables = '[map_layers.zones]\npath = "maps/town.gpkg|layername=a/b"\n[map_layers.dtm]\naccuracy = 0.5'
    knowledge = load_knowledge(write_knowledge(tmp_path, "inside(x, zones) -> building(x)", tables))
    assert knowledge.map_layers["zones"].path == f"{tmp_path / 'maps' / 'town.gpkg'}|layername=a/b"
    assert parse_knowledge(serialize_knowledge(knowledge), tmp_path / "other" / "copy.toml") == knowledge


def test_knowledge_without_layers_is_written_without_the_table():
    assert "map_layers" not in serialize_knowledge(parse_knowledge("layers = 2"))
