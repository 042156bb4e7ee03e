"""Lakes, ponds, rivers and the sea."""

import numpy as np

from pointprior.simulation.landscapes.geometry import Curve, Rectangle, compute_ramp
from pointprior.simulation.landscapes.primitives import ClassCode, Shape
from pointprior.simulation.landscapes.terrain import Surface
from pointprior.simulation.landscapes.world import World

_SHORE_BAND_WIDTH = 2.0
_SHORE_LEVEL_PERCENTILE = 15


def add_water(world: World, shore_distances: np.ndarray, wave_height: float = 0.0, has_quay: bool = False) -> None:
    """Flood the nodes with negative `shore_distances` to one level, and shape the banks above that level."""
    terrain = world.terrain
    is_water = (shore_distances < 0) & ~terrain.is_occupied
    is_shore = np.abs(shore_distances) < _SHORE_BAND_WIDTH
    if not is_water.any() or not is_shore.any():
        return
    bank_height = world.draw_uniform(0.8, 3.5) if has_quay else world.draw_log_uniform(0.15, 2.5)
    bank_slope = 20 if has_quay else world.draw_log_uniform(0.06, 1.2)
    level = float(np.percentile(terrain.heights[is_shore], _SHORE_LEVEL_PERCENTILE)) - bank_height
    distances = np.maximum(shore_distances, 0)
    rise = bank_slope * distances * np.exp(0.4 * world.draw_noise(30, 2))
    lowest = level + np.minimum(rise, bank_height * (1 + 0.1 * world.draw_noise(20, 2)).clip(0.3))
    highest = level + rise + 0.04 * distances**2
    np.copyto(terrain.heights, np.clip(terrain.heights, lowest, highest), where=~terrain.is_occupied)
    if wave_height > 0:
        wavelength = wave_height * world.draw_uniform(20, 50) + 2
        swell = np.sin(2 * np.pi / wavelength * shore_distances + 1.5 * world.draw_noise(4 * wavelength))
        waves = wave_height / 2 * (0.7 * swell + 0.4 * world.draw_noise(wavelength / 2, 2))
        terrain.heights += np.where(is_water, waves * compute_ramp(-shore_distances, 3), 0)
    if not has_quay and world.draw_bernoulli(0.4):
        reeds = Surface(1.0, 0.02, world.draw_uniform(0.5, 2.5), world.draw_uniform(0.4, 0.9))
        terrain.paint_mask(distances < world.draw_uniform(1, 5) * (1 + world.draw_noise(30)), reeds)
    terrain.paint_mask(is_water, Surface(1.0, roughness=world.draw_log_uniform(0.002, 0.025)))
    terrain.is_water |= is_water
    terrain.is_occupied |= is_water
    world.water_return_fraction = world.draw_item([1, world.draw_uniform(0.2, 1), world.draw_log_uniform(0.003, 0.2)])


def add_lake(world: World, position: tuple[float, float], radius: float) -> None:
    """Add a lake with an irregular shore, and possibly islands."""
    terrain = world.terrain
    distances = np.hypot(terrain.x - position[0], (terrain.y - position[1]) * world.draw_uniform(0.6, 1.4)) - radius
    noise = world.draw_noise(radius * world.draw_uniform(1.2, 3), 4, persistence=world.draw_uniform(0.2, 0.42))
    noise -= max(float(noise[terrain.find_node(*position)]), 0)
    wave_height = world.draw_log_uniform(0.03, 0.2) if world.draw_bernoulli(0.2) else 0.0
    add_water(world, distances + radius * world.draw_uniform(0.1, 0.4) * noise, wave_height)


def add_river(world: World, axis: Curve, half_width: float, has_quay: bool = False) -> None:
    _, offsets = axis.project_point(world.terrain.x, world.terrain.y)
    distances = np.abs(offsets) - half_width
    if not has_quay:
        distances += half_width * world.draw_uniform(0.03, 0.3) * world.draw_noise(5 * half_width + 10, 3)
    add_water(world, distances, has_quay=has_quay)


def add_boats(world: World) -> None:
    """Add a pontoon with moored boats, wherever that is on water."""
    terrain = world.terrain
    x, y = world.draw_position()
    pontoon = Rectangle(x, y, world.draw_uniform(20, 90), world.draw_uniform(1.5, 3), world.draw_angle())
    boat_length = world.draw_log_uniform(5, 16)
    for berth in pontoon.split_lengthwise(boat_length * 0.42):
        if not terrain.is_water[terrain.find_node(berth.x, berth.y)]:
            continue
        level = terrain.get_height(berth.x, berth.y)
        world.add_box(ClassCode.OTHER, berth, level, level + 0.5, reflectance=0.8)
        for side in (-1, 1):
            length = boat_length * world.draw_uniform(0.7, 1.1)
            hull = berth.create_child(0, side * (length + berth.width) / 2, length * 0.32, length).swap_axes()
            if world.draw_bernoulli(0.3) or not terrain.is_water[terrain.find_node(hull.x, hull.y)]:
                continue
            deck = level + 0.1 * length
            world.add_box(ClassCode.OTHER, hull, level, deck, shape=Shape.CYLINDER, roughness=0.08)
            cabin = hull.create_child(0, 0, 0.4 * hull.length, 0.65 * hull.width)
            world.add_box(ClassCode.OTHER, cabin, deck, deck + world.draw_uniform(0.4, 1.6), pitch=0.2, roughness=0.05)
            if world.draw_bernoulli(0.4):
                world.add_post(ClassCode.OTHER, hull.x, hull.y, deck, deck + 1.1 * length, 0.06)
