import numpy as np
import pytest

import pointprior
from pointprior.knowledge.loader import parse_knowledge, serialize_knowledge
from support.objects import create_object_scene
from support.refinement import build_prediction

CLASSIFIER_CODES = [1, 2, 5, 6, 14, 15]


@pytest.fixture(scope="module")
def scene():
    return create_object_scene()


def create_knowledge(text):
    return parse_knowledge(f'scheme = "detailed"\n{text}')


def create_probabilities(labels):
    """Each point's second choice is class 1, and that of class 1 is ground."""
    second_choices = np.where(labels == 1, 2, 1)
    return 0.8 * (labels[:, None] == CLASSIFIER_CODES) + 0.19 * (second_choices[:, None] == CLASSIFIER_CODES) + 0.002


def refine_labels(scene, labels, text, **options):
    scores = create_probabilities(labels)
    cloud = scene.create_cloud(np.zeros(len(labels)))
    knowledge = create_knowledge(text)
    return pointprior.refine(cloud, scores=scores, codes=CLASSIFIER_CODES, knowledge=knowledge, **options).labels


@pytest.mark.parametrize(
    ("call", "name", "expected_value"),
    [
        ("object_area(x, building)", "roof", 240),
        ("object_height(x, building)", "roof", 3),
        ("object_length(x, building)", "roof", np.hypot(20, 12)),
        ("surface_area(x, building)", "roof", 120),
        ("object_height(x, vegetation)", "far_tree", 6),
        ("object_length(x, other)", "car", np.hypot(4.4, 1.8)),
    ],
)
def test_object_properties_match_the_scene(scene, call, name, expected_value):
    knowledge = create_knowledge(f'rules = ["{call} < 6 -> !building(x)"]')
    prediction = build_prediction(scene.xyz, create_probabilities(scene.labels), CLASSIFIER_CODES)
    [values] = prediction.get_features(knowledge.rule_features, knowledge.scheme).values()
    values = prediction.cloud.unsort(values)
    assert np.median(values[scene.get_mask(name)]) == pytest.approx(expected_value, rel=0.15)
    assert np.isnan(values[scene.get_mask("ground")]).all()


def test_rule_removes_a_building_with_too_little_roof(scene):
    labels = refine_labels(
        scene, scene.labels, 'rules = [{ rule = "building(x) -> object_area(x, building) > 8", weight = 2 }]'
    )
    assert (labels[scene.get_mask("shed")] == 1).all()
    assert (labels == scene.labels)[~scene.get_mask("shed")].mean() > 0.999


def test_rule_removes_a_wire_that_touches_the_ground(scene):
    predicted_labels = np.where(scene.get_mask("pole"), 14, scene.labels)
    labels = refine_labels(
        scene, predicted_labels, 'rules = [{ rule = "touches(x, wire, ground) -> !wire(x)", weight = 2 }]'
    )
    assert np.array_equal(labels, np.where(scene.get_mask("pole"), 1, scene.labels))


def test_tiles_do_not_change_the_objects(scene):
    text = """
        rules = [{ rule = "object_length(x, building) < 20 -> !building(x)", weight = 2 }]
        assignments = [{ source = ["building"], target = "bridge", when = "object_area(x, building) > 60" }]
    """
    labels = refine_labels(scene, scene.labels, text)
    assert (labels[scene.get_mask("roof")] == 17).mean() > 0.99
    assert np.array_equal(refine_labels(scene, scene.labels, text, tile_points=2000), labels)


def test_tile_buffer_covers_the_threshold():
    knowledge = create_knowledge('rules = ["object_length(x, wire) < 45 -> !wire(x)"]')
    assert knowledge.object_radius == pytest.approx(45, abs=0.001)


def test_assignments_add_classes_that_the_classifier_lacks_in_order(scene):
    text = """
        [[assignments]]
        source = ["other", "building"]
        target = "vehicle"
        when = "height(x) < 3 & (other(x) | object_area(x, building) < 10)"
        [[assignments]]
        source = ["vehicle"]
        target = "fence"
        when = "height(x) > 2"
        [[assignments]]
        source = ["tower"]
        target = 200
    """
    conditions = [scene.get_mask("car", "other_car"), scene.get_mask("shed"), scene.get_mask("pole")]
    assert np.array_equal(
        refine_labels(scene, scene.labels, text), np.select(conditions, np.uint8([80, 81, 200]), scene.labels)
    )


def test_undefined_property_satisfies_neither_a_comparison_nor_its_negation(scene):
    for condition in ("object_area(x, building) > 5", "!(object_area(x, building) > 5)"):
        text = f'assignments = [{{ source = ["ground"], target = "road", when = "{condition}" }}]'
        assert np.array_equal(refine_labels(scene, scene.labels, text), scene.labels)


def test_assignment_respects_locks_and_frozen_classes(scene):
    knowledge = create_knowledge('assignments = [{ source = ["other"], target = "vehicle" }]')
    cloud = scene.create_cloud(scene.labels, locked=scene.get_mask("car").view(np.uint8))
    expected_labels = np.where(scene.get_mask("other_car"), 80, scene.labels)
    assert np.array_equal(pointprior.refine(cloud, knowledge=knowledge).labels, expected_labels)
    assert np.array_equal(pointprior.refine(cloud, knowledge=knowledge, freeze="vehicle").labels, scene.labels)


def test_rule_about_a_missing_class_is_still_left_out(scene):
    labels = refine_labels(scene, scene.labels, 'rules = [{ rule = "other(x) -> vehicle(x)", weight = 5 }]')
    assert np.array_equal(labels, scene.labels)


def test_dimension_with_the_name_of_a_property_is_still_a_dimension():
    assert create_knowledge('rules = ["object_area(x) < 6 -> !building(x)"]').features == ["object_area"]


def test_assignments_survive_serialisation():
    knowledge = create_knowledge(
        'assignments = [{ source = ["other"], target = 80, when = "touches(x, other, ground)" }]'
    )
    assert parse_knowledge(serialize_knowledge(knowledge)) == knowledge
    assert knowledge.assigned_codes == [80]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("object_area(x, bilding) < 6", r"line 2, column 74: .*bilding"),
        ("object_area(x, building)", "give one class and a comparison"),
        ("object_area(x, building, ground) < 6", "give one class and a comparison"),
        ("object_area(x, building, 2) < 6", "takes no number"),
        ("object_area(building, x) < 6", "unknown variable 'building'"),
        ("touches(x, ground)", "a variable and two classes"),
        ("touches(x, wire, ground) > 1", "a variable and two classes"),
        ("near(x, y, ground)", "third argument"),
        ("!near(x, y)", "a condition tests one point"),
        ("ground(y)", "a condition tests one point"),
        ("inside(x, roads)", "map layer"),
    ],
)
def test_invalid_condition_is_refused(condition, message):
    with pytest.raises(pointprior.InputError, match=message):
        create_knowledge(f'assignments = [{{ source = ["other"], target = 80, when = "{condition}" }}]')


@pytest.mark.parametrize(
    ("condition", "message"), [("object_area(x) < 6", "needs the class"), ("hieght(x) < 6", "assignment 1, column 1")]
)
def test_unknown_feature_in_a_condition_is_refused(scene, condition, message):
    with pytest.raises(pointprior.InputError, match=message):
        refine_labels(scene, scene.labels, f'assignments = [{{ source = [1], target = 80, when = "{condition}" }}]')


def test_group_as_target_is_refused():
    with pytest.raises(pointprior.InputError, match="noise"):
        create_knowledge('assignments = [{ source = ["other"], target = "noise" }]')
