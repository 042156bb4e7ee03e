"""Single labelled scenes for training. Their x and y are in [0, side]."""

from collections.abc import Callable

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.simulation.landscapes.catalogue import LANDSCAPES
from pointprior.simulation.landscapes.generator import MIN_WORLD_SIDE
from pointprior.simulation.landscapes.power_lines import add_power_corridor
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.scanner import Scanner
from pointprior.simulation.landscapes.world import World
from pointprior.simulation.sampling import Sampler

type HeightFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

_SECOND_CORRIDOR_PROBABILITY = 0.25


def simulate_training_scene(side: float, density: float, seed: int, landscape: str | None = None) -> Cloud:
    """Generate one square scene with the codes of `ClassCode`, intensity, return numbers and `point_source_id`.

    Args:
        side: The side of the square in metres, at least 50.
        density: Points per square metre. The scene has about `side**2 * density` points, or fewer if most of
            it is water that returns no echoes.
        seed: The random seed.
        landscape: A key of `LANDSCAPES`. By default it is drawn according to the training weights.

    Raises:
        InputError: If `side` or `density` is out of range, or `landscape` is unknown.
    """
    _check_scene_size(side, density, MIN_WORLD_SIDE)
    random = np.random.default_rng(seed)
    if landscape is None:
        landscape = Sampler(random).draw_weighted({name: kind.training_weight for name, kind in LANDSCAPES.items()})
    if landscape not in LANDSCAPES:
        raise InputError(format_unknown_name("landscape", landscape, list(LANDSCAPES)))
    world = World(side, density, random)
    LANDSCAPES[landscape].build(world)
    scanner = Scanner(world, np.zeros(2), side)
    scan = scanner.scan_window(scanner.estimate_pulse_density(density))
    provenance = {"simulated": seed, "landscape": landscape}
    return Cloud(scan.xyz, scan.get_dimensions(), f"a simulated {landscape} scene", provenance=provenance)


def simulate_power_lines(
    ground_height: HeightFunction, side: float, density: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Generate only the returns from poles, pylons and conductors, to be added to another cloud.

    Args:
        ground_height: Returns the terrain's elevation for one-dimensional arrays of x and y in [0, side].
        side: The side of the square in metres.
        density: Pulses per square metre.
        random: The source of all random draws.

    Returns:
        The coordinates, and the class codes: 14 for wires and 15 for supports. Both can be empty at low densities.

    Raises:
        InputError: If `side` or `density` is not positive, or `ground_height` returns a value that is not finite.
    """
    _check_scene_size(side, density, min_side=1.0)
    world = World(side, density, random)
    terrain = world.terrain
    scene_x, scene_y = terrain.transform_to_scene(terrain.x.astype(np.float64), terrain.y.astype(np.float64))
    heights = np.asarray(ground_height(scene_x.ravel().clip(0, side), scene_y.ravel().clip(0, side)), np.float64)
    if not np.isfinite(heights).all():
        raise InputError("`ground_height` returned NaN or infinity; fill the gaps in the terrain first.")
    mean_height = heights.mean()
    terrain.heights.flat = heights - mean_height
    add_power_corridor(world, (0.0, 0.0))
    if world.draw_bernoulli(_SECOND_CORRIDOR_PROBABILITY):
        add_power_corridor(world, world.draw_position())
    scan = Scanner(world, np.zeros(2), side).scan_window(density)
    is_power_line = np.isin(scan.classification, [ClassCode.WIRE, ClassCode.POLE])
    xyz = scan.xyz[is_power_line]
    xyz[:, 2] += mean_height
    return xyz, scan.classification[is_power_line]


def _check_scene_size(side: float, density: float, min_side: float) -> None:
    if not min_side <= side < np.inf:
        raise InputError(f"`side` must be finite and >= {min_side:g} m, got {side}.")
    if not 0 < density < np.inf:
        raise InputError(f"`density` must be finite and > 0, got {density}.")
