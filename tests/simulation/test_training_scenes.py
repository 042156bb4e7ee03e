from typing import get_args

import numpy as np
import pytest

from pointprior.runtime.errors import InputError
from pointprior.simulation.landscapes import landforms, water
from pointprior.simulation.landscapes.catalogue import LANDSCAPES
from pointprior.simulation.landscapes.land_cover import cover_land
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.scanner import Scanner
from pointprior.simulation.landscapes.world import World
from pointprior.simulation.options import Landscape
from pointprior.simulation.training_scenes import simulate_power_lines, simulate_training_scene

SUBJECT_CODES = {
    "power_line": [ClassCode.WIRE, ClassCode.POLE],
    "hillside_town": [ClassCode.BUILDING],
    "city": [ClassCode.BUILDING],
    "industrial": [ClassCode.BUILDING],
    "overpass": [ClassCode.BRIDGE],
    "viaduct": [ClassCode.BRIDGE],
    "gorge": [ClassCode.BRIDGE],
    "lake": [ClassCode.WATER],
    "river": [ClassCode.WATER],
    "coast": [ClassCode.WATER],
}


def scan_world(world):
    return Scanner(world, np.zeros(2), world.side).scan_window(world.density)


def test_option_lists_every_landscape():
    assert get_args(Landscape) == ("town", *LANDSCAPES)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("landscape", LANDSCAPES)
def test_smallest_scene_is_valid_and_contains_its_subject(landscape):
    side = 50
    density = 4
    for seed in range(4):
        cloud = simulate_training_scene(side, density, seed, landscape)
        has_water = ClassCode.WATER in cloud.labels
        assert (0.1 if has_water else 0.85) < len(cloud) / (side**2 * density) < 1.15
        assert cloud.xyz[:, :2].min() >= 0
        assert cloud.xyz[:, :2].max() <= side
        assert {ClassCode.GROUND, *SUBJECT_CODES.get(landscape, [])} <= set(cloud.labels.tolist()) <= set(ClassCode)
        assert np.all(cloud["return_number"] <= cloud["number_of_returns"])
        for name in ("return_number", "intensity", "point_source_id"):
            assert cloud[name].min() >= 1


def test_random_scenes_cover_every_class_and_are_reproducible():
    clouds = [simulate_training_scene(120, 0.5, seed) for seed in range(25)]
    assert set(np.concatenate([cloud.labels for cloud in clouds]).tolist()) == set(ClassCode)
    assert np.array_equal(simulate_training_scene(120, 0.5, 0).xyz, clouds[0].xyz)


@pytest.mark.parametrize("seed", range(4))
def test_vegetation_is_split_by_height(seed):
    world = World(50, 4, np.random.default_rng(seed))
    cover_land(world, {"scrub": 1})
    scan = scan_world(world)
    range_noise = 0.12
    limits = {2: (-0.2, 0.2), 3: (0.1, 0.5), 4: (0.5, 1.5), 5: (1.5, np.inf)}
    for code, (low, high) in limits.items():
        heights = scan.xyz[scan.classification == code, 2]
        assert len(heights) > 0
        assert low - range_noise < heights.min()
        assert heights.max() < high + range_noise


@pytest.mark.parametrize("seed", range(4))
def test_few_pulses_reach_ground_under_closed_canopy(seed):
    world = World(60, 3, np.random.default_rng(seed))
    cover_land(world, {"closed_canopy": 1})
    scan = scan_world(world)
    ground_fraction = np.sum(scan.classification == ClassCode.GROUND) / np.sum(scan.return_number == 1)
    assert 0 < ground_fraction < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_river_is_level_and_below_its_banks(seed):
    world = World(60, 2, np.random.default_rng(seed))
    landforms.add_hills(world, 0.1)
    water.add_river(world, world.draw_curve((0, 0)), half_width=8)
    terrain = world.terrain
    water_heights = terrain.heights[terrain.is_water]
    assert np.ptp(water_heights) == 0
    assert terrain.heights[~terrain.is_water].min() >= water_heights[0]


@pytest.mark.parametrize("seed", range(6))
def test_power_lines_stand_on_given_terrain(seed):
    side = 60

    def compute_ground_height(x, y):
        assert min(x.min(), y.min()) >= 0
        assert max(x.max(), y.max()) <= side
        return 1500 + 0.3 * x - 0.1 * y

    xyz, codes = simulate_power_lines(compute_ground_height, side, 10, np.random.default_rng(seed))
    heights = xyz[:, 2] - compute_ground_height(xyz[:, 0], xyz[:, 1])
    assert set(codes.tolist()) == {ClassCode.WIRE, ClassCode.POLE}
    assert heights.min() > -0.2
    assert heights[codes == ClassCode.WIRE].min() > 2
    assert heights.max() < 80


def test_terrain_with_gaps_is_rejected():
    with pytest.raises(InputError, match="ground_height"):
        simulate_power_lines(lambda x, y: np.full(x.shape, np.nan), 50, 1, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("side", "density", "landscape", "message"),
    [(10, 1, None, "side"), (50, 0, None, "density"), (50, np.nan, None, "density"), (50, 1, "clif", "cliff")],
)
def test_invalid_argument_is_named(side, density, landscape, message):
    with pytest.raises(InputError, match=message):
        simulate_training_scene(side, density, 0, landscape)
