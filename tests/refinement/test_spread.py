import numpy as np
import pytest

import pointprior
from pointprior.refinement.spread import UNBOUNDED_REACH
from pointprior.segmentation.objects import segment_objects
from pointprior.segmentation.scale import SegmentScale
from support.objects import CODES, ORIGIN, create_object_scene
from support.refinement import create_grid

POSITIONS = {"roof": [10, 8, 7.5], "tree": [29, 11, 9], "car": [12, 26, 1.5], "wire": [10, 44, 9.5]}


def correct_object(scene, name, wrong_code, **dimensions):
    """Mislabel an object, and correct 20 of its points. Return the cloud and the earlier labels."""
    earlier = np.where(scene.get_mask(name), wrong_code, scene.labels)
    labels = earlier.copy()
    labels[scene.find_nearest(POSITIONS[name], scene.get_mask(name), 20)] = CODES[name]
    return scene.create_cloud(labels, **dimensions), earlier


@pytest.mark.parametrize(
    ("name", "wrong_code", "max_outside_count"),
    [
        ("roof", 1, 0),
        ("roof", 2, 0),
        ("roof", 5, 10),  # the points of the touching tree that lie in the roof's plane
        ("tree", 1, 0),
        ("tree", 6, 10),  # the corner of the roof inside the crown
        ("car", 2, 0),
        ("car", 6, 0),
        ("wire", 5, 0),
        ("wire", 15, 0),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_twenty_corrections_relabel_their_object(seed, name, wrong_code, max_outside_count):
    scene = create_object_scene(seed)
    cloud, earlier = correct_object(scene, name, wrong_code)
    labels = pointprior.spread(cloud, earlier).labels
    object_mask = scene.get_mask(name)
    assert (labels[object_mask] == CODES[name]).mean() >= 0.9
    assert (labels != earlier)[~object_mask].sum() <= max_outside_count


@pytest.mark.parametrize("wrong_code", [1, 6, 9])
def test_patch_of_ground_is_relabelled_without_the_objects_on_it(wrong_code):
    scene = create_object_scene()
    patch_mask = scene.get_mask("ground") & (np.linalg.norm((scene.xyz - ORIGIN)[:, :2] - [15, 22], axis=1) < 9)
    earlier = np.where(patch_mask, wrong_code, scene.labels)
    labels = earlier.copy()
    labels[scene.find_nearest([16, 22, 0], patch_mask, 20)] = 2
    result = pointprior.spread(scene.create_cloud(labels), earlier)
    assert (result.labels[patch_mask] == 2).mean() > 0.99
    assert np.array_equal(result.labels[~patch_mask], earlier[~patch_mask])


def test_real_building_is_relabelled_from_twenty_points(data_directory):
    cloud = pointprior.read(data_directory / "ign/val/town_77055_627755.laz")
    building_indices = np.flatnonzero(cloud.labels == 6)
    buildings = segment_objects(cloud.xyz[building_indices], SegmentScale(0.3, 1.5, 0.3))
    object_indices = building_indices[buildings.indices == buildings.count_members().argmax()]
    earlier = cloud.labels.copy()
    earlier[object_indices] = 1
    distances = np.linalg.norm(cloud.xyz[object_indices] - [770_565, 6_277_515, 37], axis=1)
    labels = earlier.copy()
    labels[object_indices[np.argsort(distances)[:20]]] = 6

    changed_mask = pointprior.spread(cloud.with_attributes({"classification": labels}), earlier).labels != earlier
    assert len(object_indices) > 17_000
    assert changed_mask[object_indices].mean() >= 0.9
    assert changed_mask.sum() == changed_mask[object_indices].sum()


def test_flat_roof_is_separated_from_the_slope_that_it_joins():
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 60, (2, 20_000))
    roof_mask = (x > 10) & (x < 40) & (y > 15) & (y < 45)
    xyz = np.column_stack([x, y, np.where(roof_mask, 8, 0.2 * x) + random.normal(0, 0.02, len(x))])
    earlier = np.full(len(x), 2)
    labels = np.where(np.hypot(x - 20, y - 30) < 1, 6, 2)
    result = pointprior.spread(pointprior.Cloud(xyz, {"classification": labels}), earlier)
    assert (result.labels[roof_mask] == 6).mean() >= 0.9
    assert (result.labels[(x > 42) | (y < 12) | (y > 48)] == 2).all()


def test_object_with_two_wrong_labels_is_relabelled():
    scene = create_object_scene()
    cloud, _ = correct_object(scene, "roof", 1)
    is_odd = np.arange(len(cloud)) % 2 == 1
    earlier = np.where(scene.get_mask("roof"), np.where(is_odd, 1, 17), scene.labels)
    labels = pointprior.spread(scene.create_cloud(np.where(cloud.labels == 6, 6, earlier)), earlier).labels
    assert (labels[scene.get_mask("roof")] == 6).mean() >= 0.9


@pytest.mark.parametrize(("reach", "expected_reach"), [(None, UNBOUNDED_REACH), (6, 6)])
def test_correction_on_open_terrain_stops_at_the_reach(reach, expected_reach):
    scene = create_object_scene()
    earlier = scene.labels
    labels = earlier.copy()
    corrected_index = scene.find_nearest([35, 22, 0], scene.get_mask("ground"), 1)[0]
    labels[corrected_index] = 9
    changed_mask = pointprior.spread(scene.create_cloud(labels), earlier, reach=reach).labels != earlier
    distances = np.linalg.norm(scene.xyz - scene.xyz[corrected_index], axis=1)
    assert expected_reach - 0.2 < distances[changed_mask].max() < expected_reach + 0.001


def test_reach_limits_an_object():
    scene = create_object_scene()
    cloud, earlier = correct_object(scene, "roof", 1)
    changed_mask = pointprior.spread(cloud, earlier, reach=3).labels != earlier
    assert 3 < np.linalg.norm(scene.xyz[changed_mask] - ORIGIN - POSITIONS["roof"], axis=1).max() < 4.5


def test_correction_spreads_only_to_nearby_points_with_the_same_earlier_label():
    xyz = create_grid(40, 40)
    earlier = np.where(xyz[:, 0] < 4.3, 6, 2).astype(np.uint8)
    corrected_mask = np.linalg.norm(xyz - [4, 4, 0], axis=1) < 0.25
    cloud = pointprior.Cloud(xyz, {"classification": np.where(corrected_mask, 5, earlier)})
    result = pointprior.spread(cloud, earlier, reach=1.5)

    changed_mask = result.labels != cloud.labels
    assert np.array_equal(result["locked"] > 0, corrected_mask | changed_mask)
    assert changed_mask.sum() > 10
    assert (result.labels[changed_mask] == 5).all()
    assert (earlier[changed_mask] == 6).all()
    assert np.linalg.norm(xyz[changed_mask] - [4, 4, 0], axis=1).max() < 1.75


def test_nearest_correction_decides_between_two_classes():
    scene = create_object_scene()
    cloud, earlier = correct_object(scene, "roof", 1)
    labels = cloud.labels.copy()
    labels[scene.find_nearest([22, 8, 7.5], scene.get_mask("roof"), 20)] = 17
    result = pointprior.spread(scene.create_cloud(labels), earlier)
    x = scene.xyz[:, 0] - ORIGIN[0]
    assert (result.labels[scene.get_mask("roof") & (x < 15)] == 6).mean() > 0.95
    assert (result.labels[scene.get_mask("roof") & (x > 17)] == 17).mean() > 0.95


@pytest.mark.parametrize("flag", ["locked", "withheld"])
def test_flagged_points_do_not_follow(flag):
    scene = create_object_scene()
    flagged_mask = scene.get_mask("roof") & (scene.xyz[:, 0] > ORIGIN[0] + 20)
    cloud, earlier = correct_object(scene, "roof", 1, **{flag: flagged_mask.view(np.uint8)})
    labels = pointprior.spread(cloud, earlier).labels
    assert (labels[flagged_mask] == 1).all()
    assert (labels[scene.get_mask("roof") & ~flagged_mask] == 6).mean() > 0.95


def test_points_that_followed_keep_their_label_in_the_next_refinement():
    scene = create_object_scene()
    cloud, earlier = correct_object(scene, "roof", 5)
    scores = {f"prob_{code}": np.where(earlier == code, 0.99, 0.002).astype(np.float32) for code in np.unique(earlier)}
    spread_cloud = pointprior.spread(cloud.with_attributes(scores), earlier)
    changed_mask = spread_cloud.labels != earlier
    assert changed_mask.sum() > 1000
    assert (pointprior.refine(spread_cloud).labels[changed_mask] == 6).all()


def test_result_does_not_depend_on_the_point_order():
    cloud, earlier = correct_object(create_object_scene(), "roof", 5)
    order = np.random.default_rng(0).permutation(len(cloud))
    expected_labels = pointprior.spread(cloud, earlier).labels[order]
    assert np.array_equal(pointprior.spread(cloud.select(order), earlier[order]).labels, expected_labels)


@pytest.mark.parametrize("point_count", [0, 1, 2])
def test_tiny_cloud(point_count):
    cloud = pointprior.Cloud(
        np.eye(3)[:point_count] * 100, {"classification": np.array([6, 1], np.uint8)[:point_count]}
    )
    result = pointprior.spread(cloud, np.ones(point_count))
    assert result.labels.tolist() == [6, 1][:point_count]
    assert result["locked"].tolist() == [1, 0][:point_count]


def test_progress_callback_cancels():
    cloud, earlier = correct_object(create_object_scene(), "roof", 1)
    with pytest.raises(pointprior.Cancelled):
        pointprior.spread(cloud, earlier, progress=lambda stage, fraction: False)


def test_earlier_labels_of_another_length_are_refused():
    with pytest.raises(pointprior.InputError, match="3 points but 2 earlier labels"):
        pointprior.spread(pointprior.Cloud(np.eye(3)), np.zeros(2))
