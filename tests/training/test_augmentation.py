import numpy as np
import pytest

from pointprior.data.class_scheme import ClassScheme
from pointprior.training.augmentation import outliers, relief, sensor
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.augmentation.scene import SCENE_AUGMENTATIONS, augment_scene
from pointprior.training.labelled_points import LabelledPoints, build_class_mask

CODES = (1, 2, 3, 4, 5, 6, 7, 9, 14, 15, 17, 18)
ROLES = ClassRoles.from_scheme(ClassScheme.load("asprs"), CODES)


@pytest.fixture(scope="module")
def points(simulated_truth):
    mask_table = np.array([build_class_mask(CODES, [code]) for code in range(256)])
    dimensions = {name: simulated_truth[name] for name in ("intensity", "return_number", "number_of_returns")}
    return LabelledPoints(simulated_truth.xyz - simulated_truth.xyz[0], dimensions, mask_table[simulated_truth.labels])


def assert_consistent(points):
    assert len(points) > 100
    assert np.isfinite(points.xyz).all()
    assert {len(values) for values in (points.class_masks, *points.dimensions.values())} == {len(points)}


@pytest.mark.parametrize("augmentation", SCENE_AUGMENTATIONS, ids=lambda function: function.__name__)
def test_an_augmentation_gives_consistent_points_and_leaves_its_input(augmentation, points):
    original_xyz = points.xyz.copy()
    results = [augmentation(points, ROLES, np.random.default_rng(seed)) for seed in range(4)]
    for result in results:
        assert_consistent(result)
    assert any(not np.array_equal(result.xyz, original_xyz) for result in results)
    assert np.array_equal(points.xyz, original_xyz)


def test_scenes_are_reproducible(points):
    for seed in range(25):
        first, second = (augment_scene(points, 15, ROLES, np.random.default_rng(seed)) for _ in range(2))
        assert_consistent(first)
        assert np.array_equal(first.xyz, second.xyz)


def create_plane(class_mask):
    plan = np.random.default_rng(0).uniform(0, 40, (8000, 2))
    return LabelledPoints(np.column_stack([plan, np.zeros(8000)]), {}, np.full(8000, class_mask))


@pytest.mark.parametrize("seed", range(6))
def test_noise_lies_clear_of_the_surface(seed):
    plane = create_plane(ROLES.ground)
    low = outliers.add_low_noise(plane, ROLES, np.random.default_rng(seed))
    high = outliers.add_high_noise(plane, ROLES, np.random.default_rng(seed))
    assert np.quantile(low.xyz[low.class_masks == ROLES.low_noise, 2], 0.95) < -1
    assert np.quantile(high.xyz[high.class_masks == ROLES.high_noise, 2], 0.05) > 8


@pytest.mark.parametrize("augmentation", [relief.add_hills, relief.add_ridge, relief.add_step, relief.add_terraces])
def test_water_stays_level(augmentation):
    assert not augmentation(create_plane(ROLES.water), ROLES, np.random.default_rng(0)).xyz[:, 2].any()


def test_photogrammetry_has_no_lidar_dimensions(points):
    assert not sensor.convert_to_photogrammetry(points, ROLES, np.random.default_rng(0)).dimensions
