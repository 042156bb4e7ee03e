"""A layer corrects a classifier where the points agree with it, and nowhere else."""

import numpy as np
import pytest

import pointprior
from pointprior.knowledge.loader import parse_knowledge
from pointprior.refinement.map_evidence.terms import EvidenceTerm, add_evidence
from support.map_scenes import (
    BRIDGE,
    BUILDING,
    GROUND,
    ORIGIN,
    ROOF_BOUNDS,
    TREE,
    WATER,
    Scene,
    create_roof_scene,
    write_boxes,
    write_dtm,
)

POND_BOUNDS = (10, 10, 38, 38)


def refine_scene(scene, knowledge_text="", confidence=0.999, **options):
    knowledge = parse_knowledge(f'scheme = "asprs"\n{knowledge_text}\n[smoothing]\nstrength = 30\n')
    return pointprior.refine(scene.create_cloud(confidence), knowledge=knowledge, **options).labels


@pytest.fixture
def footprint_path(tmp_path):
    return write_boxes(tmp_path / "buildings.gpkg", ROOF_BOUNDS)


@pytest.mark.parametrize("shift", [(0, 0), (1, 0), (-0.7, 0.7)])
@pytest.mark.parametrize("confidence", [0.8, 1.0])
def test_footprint_corrects_a_roof_and_not_the_ground_beside_it(tmp_path, shift, confidence):
    scene, roof_mask = create_roof_scene()
    path = write_boxes(tmp_path / "buildings.gpkg", np.add(ROOF_BOUNDS, shift * 2))
    labels = refine_scene(scene, confidence=confidence, buildings=path)
    assert np.mean(labels[roof_mask] == BUILDING) > 0.98
    assert np.all(labels[~roof_mask] == GROUND)


def test_roof_that_meets_a_hillside_is_building(footprint_path):
    scene = Scene()
    roof_mask = scene.select_box(ROOF_BOUNDS)
    scene.xyz[:, 2] += 0.25 * np.where(roof_mask, ROOF_BOUNDS[2], scene.xyz[:, 0])
    labels = refine_scene(scene, buildings=footprint_path)
    assert np.mean(labels[roof_mask] == BUILDING) > 0.95
    assert np.mean(labels[~roof_mask] == GROUND) > 0.99


def test_tree_over_a_roof_stays_a_tree(footprint_path):
    scene, roof_mask = create_roof_scene()
    crown_indices = scene.add_crown((20, 22, 8), radius=3)
    labels = refine_scene(scene, confidence=0.7, buildings=footprint_path)
    assert np.all(labels[crown_indices] == TREE)
    assert np.mean(labels[np.flatnonzero(roof_mask)] == BUILDING) > 0.98


@pytest.mark.parametrize("site", ["cleared", "overgrown", "hill", "viaduct"])
def test_footprint_without_a_building_creates_none(footprint_path, site):
    scene = Scene()
    if site == "overgrown":
        scene.add_crown((23, 23, 6), radius=5, point_count=1500)
    elif site == "hill":
        scene.xyz[:, 2] += 6 * np.exp(-(np.hypot(*(scene.xyz[:, :2] - 23).T) ** 2) / 80)
    elif site == "viaduct":
        scene.raise_box((-1, 16, 50, 30), 7.0, BRIDGE)
    assert np.array_equal(refine_scene(scene, confidence=0.8, buildings=footprint_path), scene.predicted)


def test_building_that_the_map_lacks_stays_a_building(tmp_path):
    scene = Scene()
    scene.raise_box(ROOF_BOUNDS, 4.0, BUILDING)
    path = write_boxes(tmp_path / "buildings.gpkg", (-20, -20, -10, -10), (60, 60, 70, 70))
    assert np.array_equal(refine_scene(scene, confidence=0.8, buildings=path), scene.predicted)


@pytest.mark.parametrize(
    "knowledge_text",
    ["[map_layers.buildings]\nweight = 0", "[map_layers.buildings]\nweight = 0.2", 'protect = ["ground"]'],
)
def test_low_weight_or_protection_keeps_the_classifier_label(footprint_path, knowledge_text):
    scene, _ = create_roof_scene()
    assert np.all(refine_scene(scene, knowledge_text, buildings=footprint_path) == GROUND)


def test_rule_overrules_a_layer(footprint_path):
    scene, _ = create_roof_scene()
    rule = '[[rules]]\nrule = "inside(x, buildings) -> !building(x)"\nweight = 20'
    assert not np.any(refine_scene(scene, rule, buildings=footprint_path)[scene.select_box(ROOF_BOUNDS)] == BUILDING)


def test_locked_points_keep_their_label(footprint_path):
    scene, roof_mask = create_roof_scene()
    cloud = scene.create_cloud().with_attributes({"classification": np.full(len(roof_mask), GROUND, np.uint8)})
    assert np.all(pointprior.refine(cloud, buildings=footprint_path, lock=GROUND).labels == GROUND)


def create_pond_scene():
    scene = Scene()
    pond_mask = scene.raise_box(POND_BOUNDS, -0.8, GROUND)
    return scene, pond_mask


def test_water_outline_takes_the_level_surface_only(tmp_path):
    scene, pond_mask = create_pond_scene()
    pond_mask &= ~scene.raise_box((20, 20, 25, 25), 0.6, GROUND)  # an island that the map lacks
    pond_mask &= ~scene.raise_box((30, 0, 34, 50), 3.0, BRIDGE)
    labels = refine_scene(scene, water=write_boxes(tmp_path / "water.gpkg", np.add(POND_BOUNDS, 0.7)))
    assert np.mean(labels[pond_mask] == WATER) > 0.97
    assert np.array_equal(labels[~pond_mask], scene.predicted[~pond_mask])


def test_water_outline_on_a_slope_creates_no_water(tmp_path):
    scene = Scene()
    scene.xyz[:, 2] += 0.08 * scene.xyz[:, 0]
    assert np.all(refine_scene(scene, water=write_boxes(tmp_path / "water.gpkg", POND_BOUNDS)) == GROUND)


@pytest.mark.parametrize("evidence", ["probabilities", "labels"])
def test_layer_assigns_a_class_that_the_classifier_lacks(tmp_path, evidence):
    scene, pond_mask = create_pond_scene()
    scene.raise_box((0, 0, 8, 48), 4.0, BUILDING)
    cloud = scene.create_cloud(codes=(GROUND, BUILDING))
    cloud = cloud.with_attributes({"classification": scene.predicted.astype(np.uint8)})
    path = write_boxes(tmp_path / "water.gpkg", POND_BOUNDS)
    result = pointprior.refine(cloud, water=path, evidence=evidence, probabilities=True, extras="confidence")
    assert np.mean(result.labels[pond_mask] == WATER) > 0.98
    assert np.array_equal(result.labels[~pond_mask], scene.predicted[~pond_mask])
    assert result.codes == [GROUND, BUILDING]
    assert result.probabilities.shape == (len(cloud), 2)


def test_dtm_corrects_a_plateau_and_keeps_a_roof(tmp_path):
    scene = Scene()
    plateau_mask = scene.raise_box((34, -1, 50, 50), 6.0, BUILDING)
    roof_mask = scene.raise_box((8, 10, 20, 24), 6.0, BUILDING)
    path = write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2] + 6.0 * (x > 34))
    labels = refine_scene(scene, dtm=path)
    assert np.mean(labels[plateau_mask] == GROUND) > 0.95
    assert np.all(labels[roof_mask] == BUILDING)


@pytest.mark.parametrize("height", [-3.0, 3.0])
def test_earthworks_newer_than_the_dtm_stay_ground(tmp_path, height):
    scene = Scene()
    scene.raise_box(ROOF_BOUNDS, height, GROUND)
    path = write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2])
    assert np.all(refine_scene(scene, confidence=0.99, dtm=path) == GROUND)


def test_dtm_does_not_turn_water_into_ground(tmp_path):
    scene = Scene()
    scene.predicted[scene.select_box(POND_BOUNDS)] = WATER
    path = write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2])
    assert np.array_equal(refine_scene(scene, confidence=0.7, dtm=path) == WATER, refine_scene(scene, "", 0.7) == WATER)


def test_evidence_matches_its_formula():
    probabilities = np.array([[0.7, 0.2, 0.1], [0.5, 0.25, 0.25]], np.float32)
    log_probabilities = np.log(probabilities)
    add_evidence(log_probabilities, [2, 5, 6], [6], EvidenceTerm(np.array([0]), 1.5, [2]), weight=2)
    expected = probabilities.copy()
    expected[0, 2] = 0.1 * np.exp(3) + 0.01 * np.expm1(3) * 0.7
    np.testing.assert_allclose(np.exp(log_probabilities), expected, rtol=1e-5)
