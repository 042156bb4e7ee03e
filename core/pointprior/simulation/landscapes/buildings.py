"""Single buildings and their roofs."""

import math

import numpy as np

from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.primitives import ClassCode, Shape
from pointprior.simulation.landscapes.world import World

_FOUNDATION_DEPTH = 2.0
_MAX_ROOF_RISE = 7.0
_MAX_SITE_RELIEF = 22.0
_MAX_CLUTTER_COUNT = 45
_MIN_DETAIL_DENSITY = 0.7  # below this, small roof details are too rarely hit to be worth generating
_STOREY_HEIGHT = 3.0


def prepare_site(world: World, footprint: Rectangle, grading_probability: float = 0.5) -> float | None:
    """Occupy `footprint` and return the floor elevation, or `None` if the site is occupied or too steep."""
    terrain = world.terrain
    if not terrain.is_rectangle_free(footprint):
        return None
    heights = terrain.get_corner_heights(footprint)
    if max(heights) - min(heights) > _MAX_SITE_RELIEF:
        return None
    floor = max(heights) - world.draw_uniform(0, min(max(heights) - min(heights), 1.5))
    if world.draw_bernoulli(grading_probability):
        floor = sum(heights) / len(heights)
        terrain.grade_rectangle(
            footprint.expand_sides(world.draw_uniform(0.5, 4)), floor, world.draw_log_uniform(0.5, 8)
        )
    terrain.occupy_rectangle(footprint)
    return floor


def add_walls(world: World, footprint: Rectangle, top: float, **properties: float) -> None:
    """Add a building volume from below the terrain up to the elevation `top`."""
    bottom = min(*world.terrain.get_corner_heights(footprint), top) - _FOUNDATION_DEPTH
    world.add_box(ClassCode.BUILDING, footprint, bottom, top, **properties)


def add_pitched_building(world: World, footprint: Rectangle, eaves: float, pitch: float) -> None:
    """Add walls up to the elevation `eaves`, and a gabled, hipped or mansard roof with chimneys and dormers."""
    roof = footprint.expand_sides(world.draw_item([0, world.draw_uniform(0.2, 0.9)]))
    rise = min(pitch * roof.width / 2, _MAX_ROOF_RISE)
    ridge_half_width = roof.width * world.draw_uniform(0.2, 0.38) if world.draw_bernoulli(0.08) else 0.0
    pitch = rise / (roof.width / 2 - ridge_half_width)
    ridge_half_length = max(roof.length - roof.width, 0) / 2 + ridge_half_width
    is_hipped = roof.length >= roof.width and world.draw_bernoulli(0.35)
    reflectance = world.draw_reflectance()
    add_walls(world, footprint, eaves)
    world.add_box(
        ClassCode.BUILDING,
        roof,
        eaves - 0.2,
        eaves + rise,
        pitch=pitch,
        hip=pitch if is_hipped else 0.0,
        ridge_half_length=ridge_half_length,
        ridge_half_width=ridge_half_width,
        roughness=world.draw_log_uniform(0.003, 0.03),
        reflectance=reflectance,
    )
    if world.density < _MIN_DETAIL_DENSITY:
        return
    u_range = min(ridge_half_length, 0.4 * roof.length) if is_hipped else 0.4 * roof.length
    for _ in range(min(world.random.poisson(footprint.area / world.draw_uniform(30, 150)), 8)):
        u = world.draw_uniform(-u_range, u_range)
        v = roof.width * world.draw_uniform(-0.33, 0.33)
        surface = eaves + rise - pitch * max(abs(v) - ridge_half_width, 0)
        if world.draw_bernoulli(0.55):
            chimney = footprint.create_child(u, v, world.draw_uniform(0.45, 1), world.draw_uniform(0.45, 1.3))
            world.add_box(ClassCode.BUILDING, chimney, surface - 1, surface + world.draw_uniform(0.6, 1.9))
        else:
            dormer = footprint.create_child(u, v, world.draw_uniform(1.3, 4), 0.3 * roof.width).swap_axes()
            top = surface + 0.15 * pitch * roof.width
            dormer_pitch = world.draw_item([0, pitch])
            world.add_box(ClassCode.BUILDING, dormer, eaves, top, pitch=dormer_pitch, reflectance=reflectance)


def add_flat_building(world: World, footprint: Rectangle, top: float, clutter_per_area: float | None = None) -> None:
    """Add a flat-roofed volume, possibly with a parapet, with `clutter_per_area` roof objects per square metre."""
    add_walls(
        world,
        footprint,
        top,
        pitch=world.draw_item([0, 0, world.draw_uniform(0.005, 0.03)]),
        roughness=world.draw_log_uniform(0.002, 0.02),
    )
    if world.draw_bernoulli(0.5):
        parapet_top = top + world.draw_uniform(0.2, 1.3)
        for edge in footprint.list_edges(0.3):
            world.add_box(ClassCode.BUILDING, edge, top - 1, parapet_top, reflectance=0.9)
    if clutter_per_area is None:
        clutter_per_area = world.draw_log_uniform(0.001, 0.05)
    add_roof_clutter(world, footprint, top, clutter_per_area)


def add_roof_clutter(world: World, roof: Rectangle, elevation: float, count_per_area: float) -> None:
    """Add plant rooms, ducts, water tanks, solar panels and aerials."""
    if world.density < _MIN_DETAIL_DENSITY:
        count_per_area /= 4
    max_size = min(0.45 * min(roof.length, roof.width), 9)
    for _ in range(min(world.random.poisson(roof.area * count_per_area), _MAX_CLUTTER_COUNT)):
        length = world.draw_log_uniform(0.6, max(max_size, 0.7))
        width = world.draw_log_uniform(0.6, max(max_size, 0.7))
        u = (roof.length - length) * world.draw_uniform(-0.48, 0.48)
        v = (roof.width - width) * world.draw_uniform(-0.48, 0.48)
        item = roof.create_child(u, v, length, width)
        kind = world.random.random()
        if kind < 0.6:
            top = elevation + world.draw_uniform(0.3, 1.2 + min(length, width, 3))
            world.add_box(ClassCode.BUILDING, item, elevation - 0.5, top, roughness=world.draw_log_uniform(0.005, 0.1))
        elif kind < 0.75:
            tank = item._replace(length=min(length, 2.2), width=min(length, 2.2))
            top = elevation + world.draw_uniform(0.8, 2.4)
            world.add_box(ClassCode.BUILDING, tank, elevation - 0.5, top, shape=Shape.CYLINDER)
        elif kind < 0.87:
            world.add_box(ClassCode.BUILDING, item, elevation + 0.6, elevation + 0.7, slope_v=min(1 / width, 0.6))
        elif kind < 0.95:  # pipework or a pergola
            top = elevation + world.draw_uniform(0.8, 2.6)
            world.add_box(ClassCode.BUILDING, item, elevation, top, extinction=0.8, opacity=0.4)
        else:
            world.add_post(ClassCode.BUILDING, item.x, item.y, elevation, elevation + world.draw_uniform(1.5, 5), 0.04)


def add_house(world: World, footprint: Rectangle, pitch: float, height: float) -> None:
    """Add a house with up to two wings, if its site is free. A `pitch` of 0 gives flat roofs."""
    wings = []
    for _ in range(world.draw_integer(0, 2)):
        u = footprint.length * world.draw_uniform(-0.5, 0.5)
        v = footprint.width * world.draw_uniform(-0.55, 0.55)
        wing = footprint.create_child(u, v, world.draw_uniform(3, 7), footprint.width * world.draw_uniform(0.6, 1.2))
        if world.terrain.is_rectangle_free(wing):
            wings.append(wing.swap_axes())
    floor = prepare_site(world, footprint)
    if floor is None:
        return
    _add_volume(world, footprint, floor + height, pitch)
    for wing in wings:
        world.terrain.occupy_rectangle(wing)
        _add_volume(world, wing, floor + world.draw_uniform(2.3, max(height, 2.4)), world.draw_item([0, pitch, pitch]))


def add_tower(world: World, footprint: Rectangle, floor: float, height: float) -> None:
    """Add a high-rise with setbacks or wings, and possibly balconies."""
    top = floor + height
    style = world.draw_weighted({"slab": 3, "setback": 1.5, "cross": 1.5, "round": 0.4})
    if style == "round":
        add_walls(world, footprint, top, shape=Shape.CYLINDER)
    elif style == "cross":
        add_flat_building(world, footprint._replace(width=0.5 * footprint.width), top)
        add_flat_building(world, footprint._replace(length=0.55 * footprint.length), top - world.draw_uniform(0, 4))
    elif style == "setback":
        add_flat_building(world, footprint, floor + height * world.draw_uniform(0.5, 0.9))
        add_flat_building(world, footprint.expand_sides(-0.15 * min(footprint.length, footprint.width)), top)
    else:
        add_flat_building(world, footprint, top)
        if world.draw_bernoulli(0.7):
            add_balconies(world, footprint, floor, top)
    core = footprint.create_child(0, 0, 0.3 * footprint.length, 0.3 * footprint.width)
    world.add_box(ClassCode.BUILDING, core, top - 1, top + world.draw_uniform(2, 7))


def add_balconies(world: World, footprint: Rectangle, floor: float, top: float) -> None:
    """Add a slab on each storey that projects from both long facades, with porous railings."""
    slab = footprint._replace(
        length=footprint.length * world.draw_uniform(0.4, 1), width=footprint.width + world.draw_uniform(0.6, 3.4)
    )
    for elevation in np.arange(floor + _STOREY_HEIGHT, top - 2, _STOREY_HEIGHT).tolist():
        world.add_box(ClassCode.BUILDING, slab, elevation, elevation + 0.2, opacity=0.8, reflectance=0.8)
    extinction = world.draw_log_uniform(0.1, 0.7)
    world.add_box(ClassCode.BUILDING, slab, floor + _STOREY_HEIGHT, top - 1, extinction=extinction, opacity=0.4)


def add_hall(world: World, footprint: Rectangle) -> None:
    """Add a large low building with a flat, gabled, saw-tooth or vaulted roof, if its site is free."""
    floor = prepare_site(world, footprint, grading_probability=0.9)
    if floor is None:
        return
    eaves = floor + world.draw_log_uniform(2.8, 16)
    style = world.draw_weighted({"flat": 5, "stepped": 2, "gabled": 2, "bays": 1.2, "saw_tooth": 1.2, "vaults": 0.8})
    if style == "flat":
        add_flat_building(world, footprint, eaves, world.draw_item([0, world.draw_log_uniform(0.0005, 0.01)]))
        return
    if style == "stepped":
        for part in footprint.split_lengthwise(footprint.length / world.draw_integer(2, 4)):
            part = part._replace(width=part.width * world.draw_uniform(0.7, 1))
            add_flat_building(world, part, eaves + world.draw_uniform(0, 6), world.draw_log_uniform(0.0005, 0.01))
        return
    if style == "gabled":
        pitch = min(world.draw_log_uniform(0.03, 0.35), 2 * _MAX_ROOF_RISE / footprint.width)
        add_walls(world, footprint, eaves + pitch * footprint.width / 2, pitch=pitch, roughness=0.012)
        return
    add_walls(world, footprint, eaves)
    reflectance = world.draw_reflectance()
    rise_ratio = world.draw_uniform(0.12, 0.42)
    for piece in footprint.split_lengthwise(world.draw_uniform(5, 11 if style == "saw_tooth" else 22)):
        bay = piece.swap_axes()
        rise = rise_ratio * bay.width
        if style == "saw_tooth":
            tooth = {"slope_v": rise_ratio, "reflectance": reflectance}
            world.add_box(ClassCode.BUILDING, bay, eaves - rise / 2, eaves + rise / 2, **tooth)
        elif style == "bays":
            world.add_box(ClassCode.BUILDING, bay, eaves, eaves + rise / 2, pitch=rise_ratio, reflectance=reflectance)
        else:
            vault = {"shape": Shape.PARABOLIC_VAULT, "reflectance": reflectance}
            world.add_box(ClassCode.BUILDING, bay, eaves, eaves + 0.7 * rise, **vault)


def add_curved_building(world: World, footprint: Rectangle) -> None:
    """Add a vault, a dome or an A-frame, whose eaves usually reach the ground, if its site is free."""
    shape = world.draw_weighted(
        {Shape.ROUND_VAULT: 2, Shape.PARABOLIC_VAULT: 2.5, Shape.DOME: 1.2, Shape.PARABOLOID: 1, Shape.BOX: 0.6}
    )
    is_round = shape in (Shape.DOME, Shape.PARABOLOID)
    if is_round:
        footprint = footprint._replace(length=min(footprint.length, footprint.width * world.draw_uniform(1, 1.5)))
    floor = prepare_site(world, footprint, grading_probability=1)
    if floor is None:
        return
    wall_height = 0.0 if world.draw_bernoulli(0.65) else world.draw_uniform(1, 8)
    rise = min(footprint.width * world.draw_uniform(0.17, 0.5), 28)
    eaves = floor + wall_height
    if wall_height:
        add_walls(world, footprint, eaves, shape=Shape.CYLINDER if is_round else Shape.BOX)
    pitch = 2 * rise / footprint.width if shape == Shape.BOX else 0.0
    roughness = world.draw_log_uniform(0.002, 0.03)
    world.add_box(
        ClassCode.BUILDING, footprint, eaves - 0.1, eaves + rise, shape=shape, pitch=pitch, roughness=roughness
    )


def add_tanks(world: World, area: Rectangle) -> None:
    """Add a row of cylindrical tanks or silos."""
    diameter = min(world.draw_log_uniform(5, 35), area.width, area.length)
    height = world.draw_uniform(6, 24)
    for piece in area.split_lengthwise(1.25 * diameter):
        tank = piece._replace(length=diameter, width=diameter)
        floor = prepare_site(world, tank, grading_probability=1)
        if floor is not None:
            add_walls(world, tank, floor + height, shape=Shape.CYLINDER)
            world.add_box(ClassCode.BUILDING, tank, floor + height, floor + height + 0.12 * diameter, shape=Shape.CONE)


def add_canopy(world: World, footprint: Rectangle, floor: float, height: float) -> None:
    """Add a roof on posts, without walls."""
    pitch = world.draw_item([0, world.draw_uniform(0.03, 0.25)])
    eaves = floor + height
    top = eaves + 0.3 + pitch * footprint.width / 2
    opacity = world.draw_item([1, 1, 1, 0.6])
    world.add_box(ClassCode.BUILDING, footprint, eaves, top, pitch=pitch, opacity=opacity, roughness=0.01)
    for piece in footprint.split_lengthwise(8):
        world.add_post(ClassCode.BUILDING, piece.x, piece.y, floor, eaves, 0.12)


def add_embedded_building(world: World, footprint: Rectangle) -> None:
    """Add a building whose flat roof is level with the hillside along the edge at positive v."""
    terrain = world.terrain
    if not terrain.is_rectangle_free(footprint):
        return
    roof = terrain.get_height(*footprint.locate_point(0, footprint.width / 2))
    floor = min(*terrain.get_corner_heights(footprint), roof - world.draw_uniform(2.8, 8))
    forecourt_depth = world.draw_uniform(3, 14)
    side_clearance = world.draw_item([0, world.draw_uniform(2, 8)])
    excavation = footprint.create_child(
        0, -forecourt_depth / 2 - 0.5, footprint.length + 2 * side_clearance, footprint.width + forecourt_depth - 1
    )
    terrain.grade_rectangle(excavation, floor, world.draw_log_uniform(0.6, 10))
    terrace_depth = world.draw_uniform(3, 10)
    terrace = footprint.create_child(0, (footprint.width + terrace_depth) / 2 - 0.5, footprint.length, terrace_depth)
    terrain.occupy_rectangle(footprint.expand_sides(-0.8))
    terrain.grade_rectangle(terrace, roof - world.draw_uniform(0.03, 0.3), world.draw_log_uniform(0.8, 10))
    terrain.occupy_rectangle(footprint)
    add_walls(world, footprint, roof, roughness=0.005)
    add_roof_clutter(world, footprint, roof, world.draw_item([0, 0.005]))


def add_ramped_building(world: World, footprint: Rectangle) -> float | None:
    """Add a building whose flat roof is reached by a ramp on fill. Return the roof's elevation if the site was free."""
    terrain = world.terrain
    floor = prepare_site(world, footprint, grading_probability=1)
    if floor is None:
        return None
    height = world.draw_uniform(2.8, 9)
    roof = floor + height
    edge = world.draw_item(footprint.list_edges(0))
    width = min(world.draw_log_uniform(4, 16), edge.length)
    length = height / world.draw_uniform(0.08, 0.25)
    u = (edge.length - width) * world.draw_uniform(-0.5, 0.5)
    ramp = edge.create_child(u, -length / 2, width, length).swap_axes()
    if world.draw_bernoulli(0.3):  # alongside the wall
        ramp = edge.create_child(edge.length * world.draw_uniform(-0.5, 0) - length / 2, -width / 2, length, width)
    terrain.grade_rectangle(ramp, floor + height / 2, world.draw_item([0.65, 15]), gradient=height / length)
    terrain.paint_rectangle(ramp, world.draw_pavement())
    terrain.occupy_rectangle(ramp)
    add_walls(world, footprint, roof, roughness=0.005)
    return roof


def add_irregular_house(world: World, footprint: Rectangle, height: float) -> None:
    """Add a skewed house with a sheet roof or a cluttered slab, which may overlap its neighbours."""
    top = world.terrain.get_height(footprint.x, footprint.y) + height
    top = max(top, max(world.terrain.get_corner_heights(footprint)) + 0.8)
    skew = world.draw_uniform(-0.2, 0.2)
    if world.draw_bernoulli(0.5):
        slope = world.draw_uniform(-0.25, 0.25)
        pitch = world.draw_item([0, 0, world.draw_uniform(0.15, 0.5)])
        roughness = world.draw_log_uniform(0.01, 0.05)
        add_walls(world, footprint, top + 0.5, skew=skew, slope_v=slope, pitch=pitch, roughness=roughness)
        add_roof_clutter(world, footprint, top + 0.3, 0.012)
        return
    add_walls(world, footprint, top, skew=skew, roughness=0.012)
    add_roof_clutter(world, footprint, top, 0.06)
    if world.draw_bernoulli(0.5):
        part = world.draw_item(footprint.list_edges(min(footprint.length, footprint.width) / 2))
        storey_top = top + world.draw_uniform(1, 3)
        world.add_box(ClassCode.BUILDING, part, top - 0.5, storey_top, slope_v=math.copysign(0.1, skew), roughness=0.03)


def _add_volume(world: World, footprint: Rectangle, eaves: float, pitch: float) -> None:
    if pitch:
        add_pitched_building(world, footprint, eaves, pitch)
    else:
        add_flat_building(world, footprint, eaves)
