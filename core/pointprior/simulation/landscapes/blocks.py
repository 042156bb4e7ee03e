"""The contents of the blocks between streets."""

from collections.abc import Callable

import numpy as np

from pointprior.simulation.landscapes import buildings
from pointprior.simulation.landscapes.fences import add_fence, add_hedge
from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.street_furniture import add_small_object
from pointprior.simulation.landscapes.vehicles import add_car_park, add_storage_yard, park_vehicle
from pointprior.simulation.landscapes.world import World

_MAX_PLOT_DEPTH = 40.0


def add_house_plot(world: World, plot: Rectangle, pitch: float) -> None:
    """Add a house, with a boundary, a car, a shed and garden objects. The street is at negative v."""
    terrain = world.terrain
    if not terrain.contains_point(plot.x, plot.y):
        return
    length = min(plot.length * world.draw_uniform(0.45, 0.85), 22)
    width = min(plot.width * 0.55, world.draw_uniform(6.5, 12))
    v = (width - plot.width) / 2 + world.draw_uniform(0.05, 0.3) * plot.width
    house = plot.create_child((plot.length - length) * world.draw_uniform(-0.3, 0.3), v, length, width)
    if world.draw_bernoulli(0.25):
        house = house._replace(heading=house.heading + world.draw_uniform(-0.5, 0.5))
    house_pitch = pitch * world.draw_uniform(0.75, 1.25) if world.draw_bernoulli(0.87) else 0.0
    buildings.add_house(world, house, house_pitch, world.draw_log_uniform(2.5, 8))
    if world.draw_bernoulli(0.5):
        u = plot.length * world.draw_uniform(-0.35, 0.35)
        shed = plot.create_child(u, 0.38 * plot.width, world.draw_uniform(2.5, 7), world.draw_uniform(2, 4))
        floor = buildings.prepare_site(world, shed, grading_probability=0)
        if floor is not None:
            buildings.add_walls(world, shed, floor + world.draw_uniform(2.2, 3.2), pitch=world.draw_item([0, 0.35]))
    front, side, rear, _ = plot.list_edges(0.6)
    if world.draw_bernoulli(0.55):
        add_fence(world, [edge for edge in (front, side, rear) if world.draw_bernoulli(0.7)])
    elif world.draw_bernoulli(0.6):
        add_hedge(world, [edge for edge in (front, side, rear) if world.draw_bernoulli(0.6)])
    drive_x, drive_y = plot.locate_point(1.8 - plot.length / 2, 3.5 - plot.width / 2)
    if world.draw_bernoulli(0.45) and terrain.is_point_free(drive_x, drive_y):
        park_vehicle(world, drive_x, drive_y, plot.swap_axes().heading)
    for _ in range(world.draw_integer(0, 2)):
        u = plot.length * world.draw_uniform(-0.5, 0.5)
        add_small_object(world, *plot.locate_point(u, plot.width * world.draw_uniform(-0.5, 0.5)))


def _fill_with_houses(world: World, block: Rectangle) -> None:
    pitch = world.draw_uniform(0.28, 1.1)
    frontage = world.draw_uniform(13, 32)
    occupancy = world.draw_uniform(0.65, 1)
    for row in block.list_edges(min(block.width / 2, _MAX_PLOT_DEPTH))[::2]:
        for plot in row.split_lengthwise(frontage):
            if world.draw_bernoulli(occupancy):
                add_house_plot(world, plot, pitch)


def _fill_with_perimeter_buildings(world: World, block: Rectangle) -> None:
    """Add attached buildings around a courtyard, which may hold low annexes."""
    depth = min(world.draw_uniform(8, 17), 0.42 * min(block.length, block.width))
    height = world.draw_log_uniform(5.5, 26)
    height_variation = world.draw_uniform(0.02, 0.4)
    pitched_fraction = world.draw_item([0, 0.5, 0.9, 1])
    pitch = world.draw_uniform(0.3, 1.2)
    frontage = world.draw_log_uniform(6, 30)
    for edge in block.list_edges(depth):
        for plot in edge.create_child(depth / 2, 0, edge.length - depth, depth).split_lengthwise(frontage):
            extra_depth = depth * world.draw_uniform(-0.2, 0.1)
            footprint = plot.create_child(0, extra_depth / 2, plot.length, depth + extra_depth)
            floor = buildings.prepare_site(world, footprint.expand_sides(-1), grading_probability=0)
            if floor is None:
                continue
            eaves = floor + height * (1 + height_variation * world.draw_uniform(-1, 1))
            if world.draw_bernoulli(pitched_fraction):
                buildings.add_pitched_building(world, footprint, eaves, pitch)
            else:
                buildings.add_flat_building(world, footprint, eaves)
            if eaves - floor > 8 and world.draw_bernoulli(0.35):
                buildings.add_balconies(world, footprint, floor, eaves)
    courtyard = block.expand_sides(-depth)
    for _ in range(int(courtyard.area / 90 * world.draw_uniform(0, 1) ** 2)):
        annex = _draw_child(world, courtyard, world.draw_uniform(4, 15), world.draw_uniform(4, 12))
        if world.terrain.is_point_free(annex.x, annex.y):
            top = max(world.terrain.get_corner_heights(annex)) + world.draw_log_uniform(2.5, height)
            buildings.add_flat_building(world, annex, top)
            world.terrain.occupy_rectangle(annex)


def _fill_with_towers(world: World, block: Rectangle) -> None:
    for plot in block.split_lengthwise(world.draw_uniform(28, 55)):
        tower = _draw_child(world, plot, world.draw_uniform(14, 45), world.draw_uniform(12, 28))
        floor = buildings.prepare_site(world, tower)
        if floor is not None:
            buildings.add_tower(world, tower, floor, world.draw_log_uniform(14, 120))


def _fill_with_podium(world: World, block: Rectangle) -> None:
    podium = _draw_child(world, block, block.length * world.draw_uniform(0.7, 1), block.width * 0.9)
    floor = buildings.prepare_site(world, podium)
    if floor is None:
        _fill_with_perimeter_buildings(world, block)
        return
    roof = floor + world.draw_log_uniform(2.8, 16)
    buildings.add_flat_building(world, podium, roof)
    for plot in podium.split_lengthwise(world.draw_uniform(30, 70)):
        length = min(plot.length * world.draw_uniform(0.35, 0.7), 45)
        tower = _draw_child(world, plot, length, min(plot.width * world.draw_uniform(0.3, 0.7), 32))
        buildings.add_tower(world, tower, roof, world.draw_log_uniform(10, 105))


def _fill_with_irregular_houses(world: World, block: Rectangle) -> None:
    terrain = world.terrain
    size = world.draw_uniform(5, 10)
    occupancy = world.draw_uniform(0.8, 1)
    max_height = world.draw_uniform(4.5, 12)
    max_rotation = world.draw_uniform(0, 0.3)
    footprints = []
    for row in block.swap_axes().split_lengthwise(size * world.draw_uniform(1, 1.7)):
        for plot in row.swap_axes().split_lengthwise(size * world.draw_uniform(0.75, 1.2)):
            if world.draw_bernoulli(occupancy) and terrain.is_point_free(plot.x, plot.y):
                length = plot.length * world.draw_uniform(0.8, 1.15)
                width = plot.width * world.draw_uniform(0.7, 1.1)
                x, y = plot.locate_point(world.draw_uniform(-0.7, 0.7), world.draw_uniform(-1, 1))
                footprints.append(
                    Rectangle(x, y, length, width, plot.heading + max_rotation * world.draw_uniform(-1, 1))
                )
    for footprint in footprints:
        buildings.add_irregular_house(world, footprint, world.draw_uniform(2.4, max_height))
        terrain.occupy_rectangle(footprint)


def _fill_with_hall(world: World, block: Rectangle) -> None:
    yard_depth = block.width * world.draw_uniform(0.15, 0.45)
    length = block.length * world.draw_uniform(0.55, 0.95)
    buildings.add_hall(world, block.create_child(0, yard_depth / 2, length, block.width - yard_depth - 4))
    add_yard = world.draw_item([add_car_park, add_storage_yard])
    add_yard(world, block.list_edges(yard_depth)[0].expand_sides(-1))
    if world.draw_bernoulli(0.4):
        add_fence(world, block.list_edges(0.3))


def _fill_with_curved_building(world: World, block: Rectangle) -> None:
    width = min(world.draw_log_uniform(9, 60), 0.9 * block.width)
    buildings.add_curved_building(world, _draw_child(world, block, block.length * world.draw_uniform(0.5, 0.9), width))


def _fill_with_canopies(world: World, block: Rectangle) -> None:
    """Add a forecourt with canopies, as at a petrol or bus station."""
    forecourt = block.expand_sides(-1)
    if not world.terrain.is_rectangle_free(forecourt):
        return
    add_car_park(world, forecourt)
    floor = float(np.max(world.terrain.get_corner_heights(forecourt)))
    height = world.draw_uniform(3, 7)
    for row in forecourt.swap_axes().split_lengthwise(world.draw_uniform(14, 35)):
        canopy = row.swap_axes()
        canopy = _draw_child(world, canopy, canopy.length * world.draw_uniform(0.3, 0.9), 0.55 * canopy.width)
        buildings.add_canopy(world, canopy, floor, height)


def _fill_with_car_park(world: World, block: Rectangle) -> None:
    add_car_park(world, block.expand_sides(-1.5))


def _fill_with_park(world: World, block: Rectangle) -> None:
    """Leave the block to the land cover, with a few objects and possibly a fence."""
    for _ in range(world.draw_integer(0, 8)):
        position = _draw_child(world, block, 0, 0)
        add_small_object(world, position.x, position.y)
    if world.draw_bernoulli(0.4):
        add_fence(world, block.list_edges(0.5))


def _draw_child(world: World, area: Rectangle, length: float, width: float) -> Rectangle:
    """Return a random rectangle inside `area`, reduced to fit."""
    length = min(length, area.length)
    width = min(width, area.width)
    u = (area.length - length) * world.draw_uniform(-0.5, 0.5)
    v = (area.width - width) * world.draw_uniform(-0.5, 0.5)
    return area.create_child(u, v, length, width)


BLOCK_TYPES: dict[str, Callable[[World, Rectangle], None]] = {
    "houses": _fill_with_houses,
    "perimeter": _fill_with_perimeter_buildings,
    "towers": _fill_with_towers,
    "podium": _fill_with_podium,
    "irregular": _fill_with_irregular_houses,
    "hall": _fill_with_hall,
    "curved": _fill_with_curved_building,
    "tanks": buildings.add_tanks,
    "canopies": _fill_with_canopies,
    "car_park": _fill_with_car_park,
    "park": _fill_with_park,
}
