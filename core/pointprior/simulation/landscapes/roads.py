"""Roads and railways along curves, with their embankments, cuttings and bridges."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pointprior.simulation.landscapes.geometry import Curve
from pointprior.simulation.landscapes.power_lines import Station, add_overhead_line
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.street_furniture import add_lamp_post
from pointprior.simulation.landscapes.supports import draw_pole
from pointprior.simulation.landscapes.terrain import Surface
from pointprior.simulation.landscapes.vehicles import add_vehicle
from pointprior.simulation.landscapes.world import World

_DECK_PIECE_LENGTH = 5  # in stations, which are 1 m apart
_MIN_UNDERPASS_CLEARANCE = 2.5
_BANK_STEEPENING_DISTANCE = 25.0
_LANE_WIDTH = 3.3
_MAX_ROAD_GRADIENT = 0.2
_ROUTE_ATTEMPT_COUNT = 8
_MIN_CARRIAGEWAY_WIDTH = 4.0


class Alignment(NamedTuple):
    """The centre line of a road, with its elevation at stations 1 m apart."""

    curve: Curve
    half_width: float
    stations: np.ndarray
    elevations: np.ndarray

    def get_elevation(self, station: float) -> float:
        return float(np.interp(station, self.stations, self.elevations))

    def get_gradient(self, station: float) -> float:
        return (self.get_elevation(station + 2) - self.get_elevation(station - 2)) / 4


def plan_alignment(world: World, curve: Curve, half_width: float, smoothing_length: float) -> Alignment:
    """Return an alignment that follows the smoothed terrain, and stays above any water."""
    terrain = world.terrain
    stations = np.arange(-int(1.5 * world.radius), int(1.5 * world.radius), dtype=np.float64)
    nodes = terrain.find_nodes(*curve.locate_point(stations))
    heights = terrain.heights[nodes].astype(np.float64)
    if terrain.is_water[nodes].any():
        is_near_water = ndimage.maximum_filter1d(terrain.is_water[nodes], int(3 * smoothing_length) + 1)
        min_height = heights[terrain.is_water[nodes]].max() + world.draw_log_uniform(1.8, 7)
        heights = np.where(is_near_water, np.maximum(heights, min_height), heights)
    elevations = ndimage.gaussian_filter1d(heights, smoothing_length, mode="nearest")
    return Alignment(curve, half_width, stations, elevations)


def raise_alignment(alignment: Alignment, elevation: float, half_length: float, gradient: float) -> Alignment:
    """Return `alignment` at `elevation` or higher within `half_length` of station 0, with approach ramps."""
    ramp = elevation - gradient * np.maximum(np.abs(alignment.stations) - half_length, 0)
    elevations = ndimage.gaussian_filter1d(np.maximum(alignment.elevations, ramp), 6, mode="nearest")
    return alignment._replace(elevations=elevations)


def build_roadbed(world: World, alignment: Alignment, surface: Surface, max_fill_height: float) -> np.ndarray:
    """Cut and fill the terrain to `alignment`, and bridge water, other roads and fills above `max_fill_height`.

    Returns whether each station is on a bridge.
    """
    terrain = world.terrain
    is_bridge = _find_bridge_stations(world, alignment, max_fill_height)
    stations, offsets = alignment.curve.project_point(terrain.x, terrain.y)
    elevations = np.interp(stations, alignment.stations, alignment.elevations)
    abutment_distances = np.interp(stations, alignment.stations, ndimage.distance_transform_edt(is_bridge))
    edge_distances = np.abs(offsets) - alignment.half_width
    bank_distances = np.maximum(edge_distances - world.draw_uniform(0.3, 2), 0)
    bank_distances *= 1 + (bank_distances / _BANK_STEEPENING_DISTANCE) ** 2
    has_walls = world.draw_bernoulli(0.2)
    fill_slope = 15 if has_walls else world.draw_uniform(0.4, 0.8)
    cut_slope = 15 if has_walls else world.draw_log_uniform(0.45, 2.5)
    abutment_slope = world.draw_item([0.65, 8]) if not has_walls else 8
    camber = world.draw_uniform(0, 0.025) * np.minimum(np.abs(offsets), alignment.half_width)
    lowest = elevations - camber - fill_slope * bank_distances - abutment_slope * abutment_distances
    highest = elevations - camber + cut_slope * bank_distances - np.minimum(abutment_distances, 1)
    lowest[abutment_distances > _BANK_STEEPENING_DISTANCE] = -np.inf
    np.copyto(terrain.heights, np.minimum(np.maximum(terrain.heights, lowest), highest), where=~terrain.is_occupied)
    is_on_ground = abutment_distances < 0.5
    terrain.paint_mask((edge_distances < 0) & is_on_ground, surface)
    terrain.is_occupied |= (edge_distances < 1) & (is_on_ground | (elevations - terrain.heights < 12))
    is_beside_deck = (edge_distances < 4) & ~is_on_ground
    headroom = np.maximum(elevations - terrain.heights - 2, 0)
    np.copyto(terrain.max_plant_heights, np.minimum(terrain.max_plant_heights, headroom), where=is_beside_deck)
    if is_bridge.any():
        _add_bridge(world, alignment, is_bridge, surface.reflectance)
    return is_bridge


def add_road(world: World, alignment: Alignment, max_fill_height: float = 9.0) -> None:
    """Add a road with traffic, and possibly lamp posts, guard rails and an overhead line."""
    is_bridge = build_roadbed(world, alignment, world.draw_pavement(), max_fill_height)
    if 2 * alignment.half_width > _MIN_CARRIAGEWAY_WIDTH:
        _add_traffic(world, alignment)
    if world.draw_bernoulli(0.35):
        _add_road_lighting(world, alignment)
    if world.draw_bernoulli(0.25):
        _add_guard_rails(world, alignment, is_bridge)
    if world.draw_bernoulli(0.3) and not is_bridge.any():
        _add_roadside_line(world, alignment)


def add_country_road(world: World, heading: float | None = None) -> None:
    """Add a road along the first of several random curves that is not too steep, if there is one."""
    for _ in range(_ROUTE_ATTEMPT_COUNT):
        curve = world.draw_curve(heading=heading)
        alignment = plan_alignment(world, curve, world.draw_log_uniform(1.4, 5), world.draw_log_uniform(6, 35))
        is_visible = world.terrain.contains_point(*curve.locate_point(alignment.stations))
        if np.abs(np.gradient(alignment.elevations)[is_visible]).max() < _MAX_ROAD_GRADIENT:
            add_road(world, alignment)
            return


def list_stations(world: World, alignment: Alignment, spacing: float) -> list[float]:
    """Return stations `spacing` apart where the centre line is within the rasters."""
    stations = np.arange(alignment.stations[0] + world.draw_uniform(0, spacing), alignment.stations[-1], spacing)
    return stations[world.terrain.contains_point(*alignment.curve.locate_point(stations))].tolist()


def _find_bridge_stations(world: World, alignment: Alignment, max_fill_height: float) -> np.ndarray:
    terrain = world.terrain
    is_obstacle = np.zeros(len(alignment.stations), bool)
    for offset in (-alignment.half_width, alignment.half_width, 0):
        nodes = terrain.find_nodes(*alignment.curve.locate_point(alignment.stations, offset))
        clearances = alignment.elevations - terrain.heights[nodes]
        is_obstacle |= terrain.is_water[nodes] | (terrain.is_occupied[nodes] & (clearances > _MIN_UNDERPASS_CLEARANCE))
    is_obstacle = ndimage.maximum_filter1d(is_obstacle, world.draw_integer(3, 21))
    is_bridge = (is_obstacle & (clearances > 0.5)) | (clearances > max_fill_height)
    return ndimage.binary_opening(ndimage.binary_closing(is_bridge, np.ones(15)), np.ones(4))


def _add_bridge(world: World, alignment: Alignment, is_bridge: np.ndarray, reflectance: float) -> None:
    """Add the deck, its parapets or railings, and its piers."""
    terrain = world.terrain
    curve = alignment.curve
    thickness = world.draw_uniform(0.5, 1.2) + 0.08 * alignment.half_width
    deck_half_width = alignment.half_width + world.draw_uniform(0.3, 1.2)
    parapet_height = world.draw_uniform(0.7, 1.3)
    has_railings = world.draw_bernoulli(0.5)
    pieces_per_span = world.draw_integer(4, 10)
    has_deck = ndimage.maximum_filter1d(is_bridge, _DECK_PIECE_LENGTH + 2)
    for piece_index, index in enumerate(range(0, len(has_deck), _DECK_PIECE_LENGTH)):
        station = float(alignment.stations[index])
        if not has_deck[index] or not terrain.contains_point(*curve.locate_point(station)):
            continue
        start = station - _DECK_PIECE_LENGTH / 2 - 0.25
        end = station + _DECK_PIECE_LENGTH / 2 + 0.25
        deck = curve.create_chord(start, end, 0, 2 * deck_half_width)
        top = (alignment.get_elevation(start) + alignment.get_elevation(end)) / 2
        slope = (alignment.get_elevation(end) - alignment.get_elevation(start)) / deck.length
        world.add_box(ClassCode.BRIDGE, deck, top - thickness, top, slope_u=slope, pitch=0.015, reflectance=reflectance)
        for side in (-1, 1):
            edge = curve.create_chord(start, end, side * (deck_half_width - 0.2), 0.12 if has_railings else 0.35)
            properties = {"extinction": 2.5, "opacity": 0.3} if has_railings else {}
            parapet_top = top + parapet_height
            world.add_box(ClassCode.BRIDGE, edge, top - 0.3, parapet_top, slope_u=slope, reflectance=0.8, **properties)
        if piece_index % pieces_per_span == 0:
            pier = deck.create_child(0, 0, 1.6, 1.2 * alignment.half_width)
            bottom = min(terrain.get_height(pier.x, pier.y), top - thickness) - 3
            world.add_box(ClassCode.BRIDGE, pier, bottom, top - thickness)


def _add_traffic(world: World, alignment: Alignment) -> None:
    lane_count = max(int(2 * alignment.half_width / _LANE_WIDTH), 1)
    occupancy = world.draw_log_uniform(0.02, 0.5)
    for lane in range(lane_count):
        offset = (lane - (lane_count - 1) / 2) * _LANE_WIDTH
        for station in list_stations(world, alignment, 15):
            if world.draw_bernoulli(occupancy):
                x, y = alignment.curve.locate_point(station, offset)
                heading = alignment.curve.compute_heading(station)
                base = alignment.get_elevation(station) - 0.05
                add_vehicle(world, x, y, heading, base, alignment.get_gradient(station), lorry_fraction=0.14)


def _add_road_lighting(world: World, alignment: Alignment) -> None:
    height = world.draw_uniform(6, 13)
    sides = world.draw_item([(-1,), (1,), (-1, 1)])
    for station in list_stations(world, alignment, height * world.draw_uniform(2.8, 4.2)):
        for side in sides:
            x, y = alignment.curve.locate_point(station, side * (alignment.half_width + 0.3))
            arm_heading = alignment.curve.compute_heading(station) - side * math.pi / 2
            add_lamp_post(world, x, y, alignment.get_elevation(station), height, arm_heading)


def _add_guard_rails(world: World, alignment: Alignment, is_bridge: np.ndarray) -> None:
    """Add guard rails or, less often, noise barriers."""
    bottom, top = (0.0, world.draw_uniform(2, 4)) if world.draw_bernoulli(0.15) else (0.4, 0.78)
    for station in list_stations(world, alignment, _DECK_PIECE_LENGTH):
        if is_bridge[int(station - alignment.stations[0])]:
            continue
        base = alignment.get_elevation(station + _DECK_PIECE_LENGTH / 2)
        slope = alignment.get_gradient(station + _DECK_PIECE_LENGTH / 2)
        for side in (-1, 1):
            offset = side * (alignment.half_width + 0.2)
            rail = alignment.curve.create_chord(station, station + _DECK_PIECE_LENGTH, offset, 0.15)
            world.add_box(ClassCode.FENCE, rail, base + bottom, base + top, slope_u=slope, reflectance=0.7, opacity=0.7)


def _add_roadside_line(world: World, alignment: Alignment) -> None:
    pole = draw_pole(world)
    offset = world.draw_sign() * (alignment.half_width + world.draw_uniform(1, 4))
    stations = []
    for station in np.arange(alignment.stations[0], alignment.stations[-1], pole.span).tolist():
        x, y = alignment.curve.locate_point(station, offset)
        stations.append(Station(x, y, world.terrain.get_height(x, y), alignment.curve.compute_heading(station)))
    add_overhead_line(world, pole, stations)
