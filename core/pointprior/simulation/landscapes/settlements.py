"""Street grids, and scattered buildings."""

import math
from collections.abc import Mapping
from itertools import pairwise, product

import numpy as np

from pointprior.simulation.landscapes import buildings
from pointprior.simulation.landscapes.blocks import BLOCK_TYPES, add_house_plot
from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.power_lines import Station, add_overhead_line
from pointprior.simulation.landscapes.street_furniture import add_lamp_post, add_small_object
from pointprior.simulation.landscapes.supports import Support, draw_pole
from pointprior.simulation.landscapes.vegetation import add_broadleaf_trees
from pointprior.simulation.landscapes.vehicles import park_vehicle
from pointprior.simulation.landscapes.world import World

_MAX_STREET_GRADIENT = 0.28
_MAX_STREET_EARTHWORK = 5.0
_KERB_HEIGHT = 0.12
_PARKING_BAY_LENGTH = 5.8
_MIN_WIDTH_FOR_PARKING = 5.0


def add_street_grid(
    world: World,
    block_weights: Mapping[str, float],
    block_size: float,
    street_width: float,
    coverage: float = 1.0,
    subject_type: str | None = None,
) -> None:
    """Add streets and blocks on free terrain, with the origin inside a block.

    Each block has a type of `BLOCK_TYPES`, drawn according to `block_weights` unless it is at the origin and
    `subject_type` is given. About `coverage` of the blocks are built.
    """
    terrain = world.terrain
    street_xs = _draw_street_positions(world, block_size * world.draw_uniform(1.1, 1.8))
    street_ys = _draw_street_positions(world, block_size)
    pavement_width = world.draw_uniform(0.12, 0.35) * street_width
    blocks = []
    streets: set[Rectangle] = set()
    for (west, east), (south, north) in product(pairwise(street_xs), pairwise(street_ys)):
        cell = Rectangle((west + east) / 2, (south + north) / 2, east - west, north - south)
        is_subject = west < 0 < east and south < 0 < north
        if terrain.contains_point(cell.x, cell.y, cell.radius) and (is_subject or world.draw_bernoulli(coverage)):
            block_type = subject_type if is_subject and subject_type else world.draw_weighted(block_weights)
            blocks.append((block_type, cell.expand_sides(-street_width / 2 - pavement_width)))
            streets.update(Rectangle(cell.x, y, cell.length, street_width) for y in (south, north))
            streets.update(Rectangle(x, cell.y, cell.width, street_width, math.pi / 2) for x in (west, east))
    built_streets = _build_streets(world, sorted(streets), pavement_width)
    for block_type, block in blocks:
        BLOCK_TYPES[block_type](world, block)
    pole = draw_pole(world) if world.draw_bernoulli(0.45) else None
    for street in built_streets:
        _furnish_street(world, street, pavement_width, pole)


def add_scattered_buildings(world: World, count: int) -> None:
    """Add houses and barns at random positions."""
    pitch = world.draw_uniform(0.3, 1.1)
    for _ in range(count):
        x, y = world.draw_position()
        if world.draw_bernoulli(0.75):
            plot = Rectangle(x, y, world.draw_uniform(16, 32), world.draw_uniform(20, 35), world.draw_angle())
            add_house_plot(world, plot, pitch)
        else:
            barn = Rectangle(x, y, world.draw_uniform(15, 50), world.draw_uniform(8, 22), world.draw_angle())
            add_barn = world.draw_weighted({buildings.add_hall: 3, buildings.add_curved_building: 1})
            add_barn(world, barn)


def _draw_street_positions(world: World, spacing: float) -> list[float]:
    count = int(world.radius / (0.8 * spacing)) + 2
    steps = spacing * world.random.uniform(0.8, 1.25, 2 * count)
    positions = np.cumsum(steps)
    return (positions - positions[count] + steps[count] * world.draw_uniform(0.2, 0.8)).tolist()


def _build_streets(world: World, streets: list[Rectangle], pavement_width: float) -> list[Rectangle]:
    """Grade, pave and occupy those of `streets` that are free and not too steep, and return them."""
    terrain = world.terrain
    profiles = {}
    for street in streets:
        start, middle, end = (terrain.get_height(*street.locate_point(u * street.length, 0)) for u in (-0.5, 0, 0.5))
        level = (start + end) / 2
        gradient = (end - start) / street.length
        is_feasible = abs(gradient) < _MAX_STREET_GRADIENT and abs(middle - level) < _MAX_STREET_EARTHWORK
        if is_feasible and terrain.is_rectangle_free(street):
            profiles[street] = (level, gradient)
    side_slope = world.draw_log_uniform(0.4, 6)
    pavement = world.draw_pavement()
    for street, (level, gradient) in profiles.items():
        terrain.grade_rectangle(street.expand_sides(pavement_width), level, side_slope, gradient)
        terrain.paint_rectangle(street.expand_sides(pavement_width), pavement)
    asphalt_index = terrain.register_surface(world.draw_pavement())
    for street in profiles:
        window, is_inside = terrain.rasterize_rectangle(street._replace(length=street.length + street.width))
        is_inside &= ~terrain.is_occupied[window]
        terrain.heights[window][is_inside] -= _KERB_HEIGHT
        terrain.surface_indices[window][is_inside] = asphalt_index
        terrain.is_occupied[window] |= is_inside
    return list(profiles)


def _furnish_street(world: World, street: Rectangle, pavement_width: float, pole: Support | None) -> None:
    """Add parked vehicles, trees, lamp posts, small objects and an overhead line on `pole`."""
    terrain = world.terrain
    half_length = street.length / 2 - street.width
    kerb = street.width / 2 + min(0.7, pavement_width / 2)
    side = world.draw_sign()
    if pole is not None and world.draw_bernoulli(0.7):
        stations = []
        for u in np.linspace(-street.length / 2 + kerb, street.length / 2 + kerb, int(street.length / pole.span) + 2):
            x, y = street.locate_point(float(u), side * kerb)
            stations.append(Station(x, y, terrain.get_height(x, y), street.heading))
        add_overhead_line(world, pole, stations)
    if world.draw_bernoulli(0.6):
        height = world.draw_uniform(4, 11)
        for u in np.arange(-half_length, half_length, 3.6 * height).tolist():
            x, y = street.locate_point(u, -side * kerb)
            if terrain.contains_point(x, y):
                add_lamp_post(world, x, y, terrain.get_height(x, y), height, street.heading + side * math.pi / 2)
    for side in (-1, 1):
        occupancy = world.draw_uniform(-0.2, 0.95) if street.width > _MIN_WIDTH_FOR_PARKING else 0
        for u in np.arange(-half_length, half_length, _PARKING_BAY_LENGTH).tolist():
            if world.draw_bernoulli(occupancy):
                park_vehicle(world, *street.locate_point(u, side * (street.width / 2 - 1.1)), street.heading)
            if world.draw_bernoulli(0.06):
                add_small_object(world, *street.locate_point(u, side * (kerb + 0.5)))
        if world.draw_bernoulli(0.3):
            height = world.draw_log_uniform(5, 20)
            radius = height * world.draw_uniform(0.22, 0.42)
            tree_us = np.arange(-half_length, half_length, radius * world.draw_uniform(1.6, 4))
            add_broadleaf_trees(world, street.locate_point(tree_us, side * (kerb + 0.6)), height, radius, 0.15)
