"""Road vehicles, car parks and storage yards."""

import math

import numpy as np

from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.world import World

_PARKING_BAY_WIDTH = 2.6
_PARKING_AISLE_PERIOD = 16.5
_MAX_VEHICLES_PER_CAR_PARK = 500


def add_vehicle(
    world: World, x: float, y: float, heading: float, base: float, slope: float = 0.0, lorry_fraction: float = 0.0
) -> None:
    """Add a car, a van or a lorry whose wheels are at the elevation `base`."""
    reflectance = world.draw_log_uniform(0.08, 1.8)
    properties = {"reflectance": reflectance, "slope_u": slope}
    if world.draw_bernoulli(lorry_fraction):
        body = Rectangle(x, y, world.draw_uniform(7, 14), 2.5, heading)
        world.add_box(ClassCode.VEHICLE, body, base + 0.6, base + world.draw_uniform(2.8, 4), **properties)
        cab = body.create_child(body.length / 2 + 1.3, 0, 2.1, 2.4)
        cab_base = base + slope * body.length / 2
        world.add_box(ClassCode.VEHICLE, cab, cab_base + 0.4, cab_base + world.draw_uniform(2.5, 3.5), **properties)
        return
    is_van = world.draw_bernoulli(0.15)
    length = world.draw_uniform(4.8, 6.8) if is_van else world.draw_uniform(3.6, 5.2)
    height = world.draw_uniform(1.9, 2.7) if is_van else world.draw_uniform(1.38, 1.8)
    body = Rectangle(x, y, length, world.draw_uniform(1.68, 2), heading)
    bonnet = base + min(0.66 * height, 1.2)
    world.add_box(
        ClassCode.VEHICLE, body, base + 0.25, bonnet, pitch=0.12, hip=0.25, ridge_half_length=0.3 * length, **properties
    )
    cabin_length = length * (0.85 if is_van else world.draw_uniform(0.62, 0.76))
    cabin = body.create_child(
        -world.draw_uniform(0.2, 0.5) * (length - cabin_length), 0, cabin_length, body.width - 0.1
    )
    world.add_box(
        ClassCode.VEHICLE,
        cabin,
        base + 0.5,
        base + height,
        pitch=1.8,
        ridge_half_width=0.36 * body.width,
        hip=0.6,
        ridge_half_length=cabin_length / 2 - 0.8,
        roughness=0.02,
        opacity=0.9,
        **properties,
    )


def park_vehicle(world: World, x: float, y: float, heading: float, lorry_fraction: float = 0.0) -> None:
    """Add a vehicle that stands on the terrain, unless that is steep or outside the rasters."""
    terrain = world.terrain
    if not terrain.contains_point(x, y):
        return
    heights = terrain.get_corner_heights(Rectangle(x, y, 4, 1.6, heading))
    if max(heights) - min(heights) < 1:
        slope = (heights[1] + heights[2] - heights[0] - heights[3]) / 8
        add_vehicle(world, x, y, heading, sum(heights) / 4, slope, lorry_fraction)


def add_car_park(world: World, area: Rectangle) -> None:
    """Pave and level `area`, and add rows of cars and lamp posts."""
    terrain = world.terrain
    if not terrain.is_rectangle_free(area):
        return
    level = float(np.mean(terrain.get_corner_heights(area)))
    gradient = world.draw_item([0, world.draw_uniform(-0.02, 0.02)])
    terrain.grade_rectangle(area, level, world.draw_log_uniform(0.3, 2), gradient)
    terrain.paint_rectangle(area, world.draw_pavement())
    terrain.occupy_rectangle(area)
    occupancy = min(world.draw_uniform(0, 0.95), _MAX_VEHICLES_PER_CAR_PARK * 22 / area.area)
    lamp_height = world.draw_uniform(5, 14)
    for v in np.arange(6 - area.width / 2, area.width / 2 - 5, _PARKING_AISLE_PERIOD).tolist():
        for bay in area.split_lengthwise(_PARKING_BAY_WIDTH):
            for row_offset in (-2.6, 2.6):
                if world.draw_bernoulli(occupancy):
                    x, y = bay.locate_point(0, v + row_offset + world.draw_uniform(-0.3, 0.3))
                    park_vehicle(world, x, y, area.heading + world.draw_sign() * math.pi / 2)
            if world.draw_bernoulli(0.05):
                x, y = bay.locate_point(0, v)
                world.add_post(ClassCode.POLE, x, y, level - 2, level + lamp_height, 0.09)
                lantern = Rectangle(x, y, 1.4, 0.4, area.heading)
                world.add_box(ClassCode.POLE, lantern, level + lamp_height - 0.2, level + lamp_height)


def add_storage_yard(world: World, area: Rectangle) -> None:
    """Pave `area`, and add lorries and stacks of goods."""
    terrain = world.terrain
    if not terrain.is_rectangle_free(area):
        return
    level = float(np.mean(terrain.get_corner_heights(area)))
    terrain.grade_rectangle(area, level, 0.7)
    terrain.paint_rectangle(area, world.draw_pavement())
    terrain.occupy_rectangle(area)
    for bay in area.split_lengthwise(4):
        if world.draw_bernoulli(0.35):
            park_vehicle(world, *bay.locate_point(0, 0.25 * area.width), area.heading + math.pi / 2, lorry_fraction=0.9)
        for _ in range(world.draw_integer(0, 2)):
            v = -area.width * world.draw_uniform(0.05, 0.45)
            stack = bay.create_child(0, v, world.draw_uniform(1, 2.5), world.draw_log_uniform(1, 6))
            world.add_box(ClassCode.OTHER, stack, level, level + world.draw_uniform(0.5, 2.6), roughness=0.05)
