"""Railways: tracks, overhead contact lines, trains and stations."""

import numpy as np

from pointprior.simulation.landscapes.buildings import add_canopy
from pointprior.simulation.landscapes.geometry import Curve, Rectangle
from pointprior.simulation.landscapes.primitives import ClassCode, Segment, Shape
from pointprior.simulation.landscapes.roads import Alignment, build_roadbed, list_stations, plan_alignment
from pointprior.simulation.landscapes.terrain import Surface
from pointprior.simulation.landscapes.world import World

TRACK_SPACING = 4.5

_HALF_GAUGE = 0.75
_PIECE_LENGTH = 6.0
_CONTACT_WIRE_HEIGHT = 5.5
_PIECES_PER_CATENARY_SPAN = 8


def add_railway(world: World, alignment: Alignment, max_fill_height: float = 9.0) -> None:
    """Add as many tracks as fit the width of `alignment`."""
    build_roadbed(world, alignment, _draw_ballast(world), max_fill_height)
    track_count = max(int(2 * alignment.half_width / TRACK_SPACING), 1)
    is_electrified = world.draw_bernoulli(0.55)
    for track_index in range(track_count):
        _add_track(world, alignment, (track_index - (track_count - 1) / 2) * TRACK_SPACING, is_electrified)


def add_station(world: World) -> None:
    """Add level tracks along the layout's x axis, with platforms, canopies and possibly a train shed."""
    terrain = world.terrain
    platform_count = world.draw_integer(1, 2 + int(world.side / 70))
    platform_width = world.draw_uniform(4, 9)
    period = platform_width + 2 * TRACK_SPACING - 1
    half_width = (platform_count * period + 2 * TRACK_SPACING) / 2
    alignment = plan_alignment(world, Curve(0, 0, 0), half_width, 50)
    level = alignment.get_elevation(0)
    alignment = alignment._replace(elevations=np.full_like(alignment.elevations, level))
    build_roadbed(world, alignment, _draw_ballast(world), max_fill_height=np.inf)
    length = world.draw_uniform(70, 300)
    platform_level = level + world.draw_uniform(0.4, 1.1)
    is_electrified = world.draw_bernoulli(0.7)
    has_train_shed = world.draw_bernoulli(0.25)
    surface_index = terrain.register_surface(world.draw_pavement())
    for platform_index in range(platform_count):
        offset = (platform_index - (platform_count - 1) / 2) * period
        platform = Rectangle(0, offset, length, platform_width)
        window, is_inside = terrain.rasterize_rectangle(platform)
        terrain.heights[window][is_inside] = platform_level
        terrain.surface_indices[window][is_inside] = surface_index
        if world.draw_bernoulli(0.75):
            canopy = platform._replace(length=length * world.draw_uniform(0.3, 0.9))
            add_canopy(world, canopy, platform_level, world.draw_uniform(3.2, 5))
        for side in (-1, 1):
            _add_track(world, alignment, offset + side * (platform_width / 2 + 1.8), is_electrified)
    if has_train_shed:
        shed_length = min(length, world.side) * world.draw_uniform(0.3, 0.6)
        shed = Rectangle(world.draw_uniform(-20, 20), 0, shed_length, 2 * half_width)
        top = level + 8 + half_width * world.draw_uniform(0.15, 0.6)
        world.add_box(ClassCode.BUILDING, shed, level + 7, top, shape=Shape.PARABOLIC_VAULT, opacity=0.9)


def _draw_ballast(world: World) -> Surface:
    return Surface(world.draw_log_uniform(0.4, 1.1), roughness=world.draw_uniform(0.015, 0.04))


def _add_track(world: World, alignment: Alignment, offset: float, is_electrified: bool) -> None:
    stations = np.array(list_stations(world, alignment, _PIECE_LENGTH))
    if len(stations) == 0:
        return
    stations = np.arange(stations[0] - _PIECE_LENGTH, stations[-1] + 2 * _PIECE_LENGTH, _PIECE_LENGTH)
    elevations = np.interp(stations, alignment.stations, alignment.elevations)
    x, y = alignment.curve.locate_point(stations, offset)
    for rail_offset in (offset - _HALF_GAUGE, offset + _HALF_GAUGE):
        rail = np.column_stack([*alignment.curve.locate_point(stations, rail_offset), elevations + 0.12])
        is_on_ground = elevations - world.terrain.heights[world.terrain.find_nodes(x, y)] < 0.6
        rail_codes = np.where(is_on_ground, ClassCode.GROUND, ClassCode.BRIDGE)[1:]
        start_x, start_y, start_z = rail[:-1].T
        end_x, end_y, end_z = rail[1:].T
        world.segments.append(Segment(rail_codes, start_x, start_y, start_z, end_x, end_y, end_z, 0.035, 0.3, 0.4))
    if is_electrified:
        span_fractions = np.arange(len(stations)) / _PIECES_PER_CATENARY_SPAN % 1
        messenger_heights = 1.4 - 4 * span_fractions * (1 - span_fractions)
        for heights in (0, messenger_heights):
            wire = np.column_stack([x, y, elevations + _CONTACT_WIRE_HEIGHT + heights])
            world.add_segments(ClassCode.WIRE, wire[:-1], wire[1:], 0.008, world.draw_uniform(0.2, 0.9))
        mast_offset = offset + np.copysign(TRACK_SPACING / 2, offset)
        for station in stations[::_PIECES_PER_CATENARY_SPAN].tolist():
            base = alignment.get_elevation(station)
            mast_x, mast_y = alignment.curve.locate_point(station, mast_offset)
            track_x, track_y = alignment.curve.locate_point(station, offset)
            world.add_post(ClassCode.POLE, mast_x, mast_y, base - 1, base + 8, 0.13)
            world.segments.append(Segment(ClassCode.POLE, mast_x, mast_y, base + 6, track_x, track_y, base + 6.9, 0.05))
    if world.draw_bernoulli(0.25):
        _add_train(world, alignment, offset)


def _add_train(world: World, alignment: Alignment, offset: float) -> None:
    carriage_length = world.draw_uniform(13, 26)
    height = world.draw_uniform(3.3, 4.3)
    first_station = world.side * world.draw_uniform(-0.6, 0.2)
    reflectance = world.draw_reflectance()
    for carriage_index in range(world.draw_integer(2, 8)):
        start = first_station + carriage_index * carriage_length
        carriage = alignment.curve.create_chord(start, start + carriage_length - 0.9, offset, 2.9)
        base = alignment.get_elevation(start + carriage_length / 2)
        world.add_box(
            ClassCode.VEHICLE,
            carriage,
            base + 0.6,
            base + height,
            slope_u=alignment.get_gradient(start + carriage_length / 2),
            pitch=0.6,
            ridge_half_width=0.7,
            roughness=0.03,
            reflectance=reflectance,
        )
