"""Overhead lines: supports, sagging conductors and the corridors beneath them."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pointprior.simulation.landscapes.geometry import Rectangle, rotate_vector
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.supports import (
    Support,
    draw_lattice_tower,
    draw_mast,
    draw_monopole,
    draw_pole,
    draw_portal,
    draw_slim_pylon,
)
from pointprior.simulation.landscapes.world import World

_WIRE_PIECE_LENGTH = 4.0
_MIN_GROUND_CLEARANCE = 4.0
_MIN_BUNDLED_HEIGHT = 25.0
_TWIN_BUNDLE = [(-0.2, 0.0), (0.2, 0.0)]  # the (v, h) offsets of the subconductors
_QUAD_BUNDLE = [(-0.22, 0.0), (0.22, 0.0), (-0.22, -0.45), (0.22, -0.45)]
_MIN_POINTS_PER_METRE = 0.3
_AIRBORNE_BEAM_WIDTH = 0.2
_DRONE_BEAM_WIDTH = 0.05
_MIN_DRONE_DENSITY = 40.0
_MAX_SPARSE_DENSITY = 3.0


class Station(NamedTuple):
    """The placement of one support."""

    x: float
    y: float
    base: float
    heading: float
    scale: float = 1.0

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Convert rows of template coordinates (u, v, h) to layout coordinates."""
        dx, dy = rotate_vector(points[:, 0], points[:, 1], self.heading)
        return np.column_stack([self.x + dx, self.y + dy, self.base + self.scale * points[:, 2]])


def draw_support(world: World) -> Support:
    """Return a template of any type. Dense surveys favour slim pylons, and sparse ones large towers."""
    weights = {draw_pole: 2.0, draw_slim_pylon: 2.0, draw_lattice_tower: 3.0, draw_portal: 1.0, draw_monopole: 0.5}
    if world.density > _MIN_DRONE_DENSITY:
        weights[draw_slim_pylon] = 7.0
    elif world.density < _MAX_SPARSE_DENSITY:
        weights[draw_lattice_tower] = 7.0
    return world.draw_weighted(weights)(world)


def add_power_corridor(world: World, position: tuple[float, float]) -> None:
    """Add a line with a support at `position`, and possibly parallel lines."""
    heading = world.draw_angle()
    bend = world.draw_uniform(-0.6, 0.6) if world.draw_bernoulli(0.3) else 0.0
    support = draw_support(world)
    is_cleared = world.draw_bernoulli(0.65)
    x, y = position
    for line_index in range(world.draw_weighted({1: 6, 2: 2, 3: 1})):
        if line_index:
            previous_height = support.height
            support = support if world.draw_bernoulli(0.5) else draw_support(world)
            separation = (previous_height + support.height) * world.draw_uniform(0.4, 0.65)
            dx, dy = rotate_vector(world.draw_uniform(-20, 20), separation, heading)
            x += dx
            y += dy
        add_overhead_line(world, support, _plan_route(world, support, (x, y), heading, bend), is_cleared)


def add_overhead_line(world: World, support: Support, stations: list[Station], is_cleared: bool = False) -> None:
    """Add `support` at each of `stations`, and conductors between them.

    Plants stay below the conductors. If `is_cleared`, a corridor around them has only low plants.
    """
    for station in stations:
        _place_support(world, support, station)
    attachments = [(0.0, v, h) for v, h in support.attachments]
    if support.height > _MIN_BUNDLED_HEIGHT and world.draw_bernoulli(0.5):
        bundle = world.draw_item([_TWIN_BUNDLE, _QUAD_BUNDLE])
        attachments = [(u, v + dv, h + dh) for u, v, h in attachments for dv, dh in bundle]
    conductor_count = len(attachments)
    attachments += [(0.0, v, h) for v, h in support.earth_attachments]
    points = np.array(attachments)
    beam_width = _DRONE_BEAM_WIDTH if world.density > _MIN_DRONE_DENSITY else _AIRBORNE_BEAM_WIDTH
    min_visibility = min(_MIN_POINTS_PER_METRE / (world.density * beam_width), 1)
    visibility = world.draw_uniform(0.6, 1) if world.draw_bernoulli(0.6) else world.draw_log_uniform(min_visibility, 1)
    radius = world.draw_uniform(0.006, 0.018)
    sag_ratio = world.draw_uniform(0.012, 0.04)
    half_width = float(np.abs(points[:, 1]).max())
    half_width += support.height * world.draw_uniform(0.2, 0.6) if is_cleared else world.draw_uniform(1, 4)
    max_plant_height = world.draw_log_uniform(0.6, 6) if is_cleared else math.inf
    for start, end in pairwise(stations):
        wires = _compute_wires(world, start.transform_points(points), end.transform_points(points), sag_ratio)
        for wire_index, wire in enumerate(wires):
            is_near = world.terrain.contains_point(wire[1:, 0], wire[1:, 1])
            wire_visibility = visibility if wire_index < conductor_count else 0.6 * visibility
            world.add_segments(ClassCode.WIRE, wire[:-1][is_near], wire[1:][is_near], radius, wire_visibility)
        _limit_plants(world, wires, half_width, max_plant_height)


def add_mast(world: World) -> None:
    x, y = world.draw_position()
    if world.terrain.is_point_free(x, y):
        _place_support(world, draw_mast(world), Station(x, y, world.terrain.get_height(x, y), world.draw_angle()))


def _plan_route(
    world: World, support: Support, position: tuple[float, float], heading: float, bend: float
) -> list[Station]:
    """Return stations from `position` to beyond the scene in both directions. The line turns by `bend` there."""
    terrain = world.terrain
    stations = [Station(*position, terrain.get_height(*position), heading)]
    for direction in (1, -1):
        leg_heading = heading + direction * bend / 2
        distance = 0.0
        while distance < world.radius + math.hypot(*position):
            distance += support.span * world.draw_uniform(0.75, 1.2)
            dx, dy = rotate_vector(direction * distance, 0, leg_heading)
            x = position[0] + dx
            y = position[1] + dy
            scale = world.draw_uniform(0.9, 1.12)
            stations.append(Station(x, y, terrain.get_height(x, y), leg_heading, scale))
        stations.reverse()
    is_on_free_terrain = [
        terrain.is_point_free(station.x, station.y) or not terrain.contains_point(station.x, station.y)
        for station in stations
    ]
    return [station for station, is_free in zip(stations, is_on_free_terrain, strict=True) if is_free]


def _place_support(world: World, support: Support, station: Station) -> None:
    terrain = world.terrain
    if not terrain.contains_point(station.x, station.y):
        return
    members = np.array(support.members)
    starts = station.transform_points(members[:, 0:3])
    ends = station.transform_points(members[:, 3:6])
    world.add_segments(ClassCode.POLE, starts, ends, members[:, 6], visibility=world.draw_uniform(0.55, 1))
    clearing_size = 0.35 * support.height
    window, is_inside = terrain.rasterize_rectangle(Rectangle(station.x, station.y, clearing_size, clearing_size))
    limits = terrain.max_plant_heights[window]
    limits[is_inside] = np.minimum(limits[is_inside], world.draw_uniform(0.5, 4))


def _compute_wires(world: World, starts: np.ndarray, ends: np.ndarray, sag_ratio: float) -> np.ndarray:
    """Return the vertices of a parabola for each wire, with the sag reduced where the terrain is too near."""
    length = float(np.linalg.norm(ends[0] - starts[0]))
    fractions = np.linspace(0, 1, int(length / _WIRE_PIECE_LENGTH) + 4)
    wires = starts[:, None] + fractions[None, :, None] * (ends - starts)[:, None]
    sag_profile = 4 * fractions * (1 - fractions)
    clearances = (wires[..., 2] - world.terrain.heights[world.terrain.find_nodes(wires[..., 0], wires[..., 1])]).min(0)
    max_sag = ((clearances - _MIN_GROUND_CLEARANCE)[1:-1] / sag_profile[1:-1]).min()
    sag = max(min(sag_ratio * length, max_sag), 0.003 * length)
    wires[..., 2] -= sag * world.random.uniform(0.9, 1.05, (len(wires), 1)) * sag_profile
    return wires


def _limit_plants(world: World, wires: np.ndarray, half_width: float, max_plant_height: float) -> None:
    terrain = world.terrain
    start_x, start_y, _ = wires[:, 0].mean(0).tolist()
    end_x, end_y, _ = wires[:, -1].mean(0).tolist()
    length = math.hypot(end_x - start_x, end_y - start_y)
    heading = math.atan2(end_y - start_y, end_x - start_x)
    corridor = Rectangle((start_x + end_x) / 2, (start_y + end_y) / 2, length + half_width, 2 * half_width, heading)
    window, is_inside = terrain.rasterize_rectangle(corridor)
    stations, _ = corridor.project_point(terrain.x[window][is_inside], terrain.y[window][is_inside])
    wire_heights = np.interp(stations, np.linspace(-length / 2, length / 2, wires.shape[1]), wires[..., 2].min(0))
    headroom = wire_heights - terrain.heights[window][is_inside] - world.draw_uniform(0.7, 4)
    limits = terrain.max_plant_heights[window]
    limits[is_inside] = np.minimum(limits[is_inside], headroom.clip(0, max_plant_height))
