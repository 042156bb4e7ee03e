"""The kinds of landscape. Each function puts its subject at the origin and adds random surroundings."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointprior.simulation.landscapes import buildings, landforms, railways, roads, water
from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.land_cover import add_field_boundary, cover_land
from pointprior.simulation.landscapes.power_lines import add_mast, add_power_corridor
from pointprior.simulation.landscapes.settlements import add_scattered_buildings, add_street_grid
from pointprior.simulation.landscapes.street_furniture import add_small_object
from pointprior.simulation.landscapes.vehicles import add_car_park, add_vehicle
from pointprior.simulation.landscapes.world import World

_ORIGIN = (0.0, 0.0)

_RURAL_COVER = {"meadow": 3, "field": 3, "scrub": 2, "broadleaf": 2, "conifer": 1.3, "orchard": 1, "bare": 0.7}
_WILD_COVER = {"bare": 2, "meadow": 1.5, "scrub": 2.5, "broadleaf": 2, "conifer": 2, "closed_canopy": 0.6}
_ARID_COVER: dict[str, float] = {"bare": 4, "meadow": 1, "scrub": 1}
_SHORE_COVER = {"broadleaf": 3, "conifer": 3, "meadow": 2, "scrub": 1.5, "field": 1, "bare": 0.5}
_FARM_COVER = {"field": 5, "meadow": 2.5, "orchard": 2, "broadleaf": 0.7}
_GARDEN_COVER = {"lawn": 6, "meadow": 0.7, "broadleaf": 1, "scrub": 0.6, "conifer": 0.3}
_URBAN_COVER = {"paved": 4, "lawn": 3, "bare": 0.7, "broadleaf": 0.3}

_SUBURB_BLOCKS = {"houses": 8, "perimeter": 0.8, "park": 0.7, "hall": 0.5, "car_park": 0.3, "towers": 0.3}
_CITY_BLOCKS = {
    "perimeter": 5,
    "towers": 2.5,
    "podium": 2.5,
    "irregular": 1,
    "hall": 0.6,
    "park": 0.5,
    "car_park": 0.5,
    "canopies": 0.4,
    "curved": 0.3,
}
_OLD_TOWN_BLOCKS: dict[str, float] = {"perimeter": 3, "houses": 1}
_INFORMAL_BLOCKS = {"irregular": 8, "houses": 1, "towers": 0.7, "park": 0.5}
_INDUSTRIAL_BLOCKS = {"hall": 6, "curved": 1.3, "car_park": 1.3, "tanks": 0.7, "canopies": 0.7, "park": 0.7}


def _build_power_line(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.015, 0.45))
    if world.draw_bernoulli(0.15):
        landforms.add_terraces(world)
    add_power_corridor(world, _ORIGIN)
    if world.draw_bernoulli(0.15):
        add_power_corridor(world, world.draw_position())
    _add_countryside(world, _RURAL_COVER | {"scrub": 4, "broadleaf": 3, "conifer": 3}, power_line_probability=0)


def _build_cliff(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.01, 0.25))
    height = world.draw_log_uniform(5, 60)
    offsets = landforms.add_cliff(world, height)
    if world.draw_bernoulli(0.3):
        landforms.add_outcrops(world)
    if world.draw_bernoulli(0.35):
        water.add_water(world, offsets + world.draw_uniform(0, 0.4) * height + 2, world.draw_uniform(0, 0.7))
    if world.draw_bernoulli(0.2):
        _add_suburb(world, coverage=0.5)
    _add_countryside(world, world.draw_item([_WILD_COVER, _ARID_COVER]), road_probability=0.1)


def _build_quarry(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.03, 0.4))
    landforms.add_quarry(world)
    if world.draw_bernoulli(0.15):
        water.add_lake(world, _ORIGIN, 0.08 * world.side)
    _add_countryside(world, _RURAL_COVER, road_probability=0.1)


def _build_mountain(world: World) -> None:
    landforms.add_mountain(world)
    if world.draw_bernoulli(0.15):
        landforms.add_gorge(world, world.draw_curve(_ORIGIN), world.draw_log_uniform(8, 50), world.draw_uniform(2, 10))
    if world.draw_bernoulli(0.5):
        landforms.add_boulders(world, world.draw_noise(50) > 0)
    landforms.expose_rock(world)
    _add_countryside(world, world.draw_item([_WILD_COVER, _ARID_COVER]), road_probability=0.2)


def _build_terraces(world: World) -> None:
    landforms.add_hillside(world, world.draw_log_uniform(0.1, 0.7))
    landforms.add_terraces(world)
    if world.draw_bernoulli(0.3):
        add_scattered_buildings(world, world.draw_count(4))
    _add_countryside(world, {"field": 2, "orchard": 3, "meadow": 2, "bare": 2, "scrub": 1, "lawn": 1})


def _build_earthworks(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.004, 0.12))
    kind = world.draw_weighted({"wall": 5, "dyke": 1.5, "embankment": 1.5, "sunken_road": 1.5})
    if kind == "wall":
        landforms.add_retaining_wall(world, _ORIGIN, world.draw_item([0, None]))
        if world.draw_bernoulli(0.35):
            landforms.add_retaining_wall(world, world.draw_position(), world.draw_item([0, None]))
    elif kind == "dyke":
        landforms.add_linear_earthwork(world, _ORIGIN, world.draw_log_uniform(1.5, 10))
    else:
        alignment = roads.plan_alignment(world, world.draw_curve(_ORIGIN), world.draw_log_uniform(2, 10), 40)
        height = world.draw_log_uniform(1.5, 11) * (1 if kind == "embankment" else -1)
        _add_route(world, alignment._replace(elevations=alignment.elevations + height), math.inf)
    for _ in range(world.draw_integer(0, 2)):
        landforms.add_linear_earthwork(world, None, -world.draw_log_uniform(0.5, 3))
    for _ in range(world.draw_integer(0, 2)):
        world.draw_item([landforms.add_sunken_court, landforms.add_mound])(world)
    _add_surroundings(world, urban_probability=0.4)


def _build_hillside_town(world: World) -> None:
    landforms.add_hillside(world, world.draw_log_uniform(0.12, 0.65))
    if world.draw_bernoulli(0.35):
        landforms.add_terraces(world)
    max_size = min(0.5 * world.side, 70)
    for index in range(world.draw_integer(1, 2 + int(world.side / 80))):
        x, y = world.draw_position() if index else _ORIGIN
        footprint = Rectangle(x, y, world.draw_log_uniform(10, max_size), world.draw_log_uniform(8, 0.6 * max_size))
        buildings.add_embedded_building(world, footprint)
    if world.draw_bernoulli(0.65):
        weights = world.draw_item([_SUBURB_BLOCKS, _SUBURB_BLOCKS, _INFORMAL_BLOCKS, _OLD_TOWN_BLOCKS])
        add_street_grid(world, weights, world.draw_uniform(40, 65), world.draw_uniform(3.5, 7), 0.8)
    else:
        roads.add_country_road(world, heading=0)
        add_scattered_buildings(world, world.draw_count(world.draw_uniform(0, 8)))
    cover_land(world, _GARDEN_COVER | {"scrub": 2, "broadleaf": 2, "meadow": 2, "bare": 1})


def _build_suburb(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.004, 0.15))
    if world.draw_bernoulli(0.15):
        add_power_corridor(world, world.draw_position())
    _add_suburb(world, coverage=world.draw_uniform(0.6, 1.3))
    cover_land(world, _GARDEN_COVER)


def _build_city(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.003, 0.12))
    if world.draw_bernoulli(0.2):
        landforms.add_retaining_wall(world, world.draw_position(), heading=0)
    if world.draw_bernoulli(0.3):
        landforms.add_sunken_court(world)
    _add_city(world, subject_type=world.draw_weighted({"perimeter": 4, "podium": 3, "towers": 2}))
    cover_land(world, _URBAN_COVER)


def _build_informal_settlement(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.02, 0.4))
    add_street_grid(world, _INFORMAL_BLOCKS, world.draw_uniform(35, 75), world.draw_uniform(3, 8))
    cover_land(world, _URBAN_COVER | {"bare": 3, "scrub": 1})


def _build_industrial(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.003, 0.06))
    max_length = min(0.8 * world.side, 200)
    length = max_length * world.draw_uniform(0.4, 1)
    footprint = Rectangle(0, 0, length, length * world.draw_uniform(0.35, 0.9))
    kind = world.draw_weighted({"hall": 4, "curved": 3, "ramped": 2.5})
    if kind == "hall":
        buildings.add_hall(world, footprint)
    elif kind == "curved":
        buildings.add_curved_building(world, footprint._replace(width=min(footprint.width, world.draw_uniform(12, 70))))
    else:
        _add_roof_car_park(world, Rectangle(0, 0, 0.65 * footprint.length, 0.75 * footprint.width))
    add_car_park(world, footprint.create_child(0, -footprint.width / 2 - 22, length, 36))
    if world.draw_bernoulli(0.3):
        add_mast(world)
    coverage = world.draw_uniform(0.3, 1)
    add_street_grid(world, _INDUSTRIAL_BLOCKS, world.draw_log_uniform(55, 140), world.draw_uniform(6, 11), coverage)
    if world.draw_bernoulli(0.2):
        add_power_corridor(world, world.draw_position())
    cover_land(world, _URBAN_COVER | {"meadow": 3, "field": 1})


def _build_railway_station(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.003, 0.04))
    railways.add_station(world)
    if world.draw_bernoulli(0.4):
        curve = world.draw_curve((world.side * world.draw_uniform(-0.4, 0.4), 0), math.pi / 2)
        alignment = roads.plan_alignment(world, curve, world.draw_log_uniform(1.3, 7), 30)
        roads.add_road(world, roads.raise_alignment(alignment, world.terrain.get_height(0, 0) + 9, 45, 0.08), 6)
    _add_surroundings(world, urban_probability=0.9)


def _build_overpass(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.004, 0.08))
    lower = roads.plan_alignment(world, world.draw_curve(_ORIGIN, 0), world.draw_log_uniform(3, 15), 40)
    clearance = world.draw_uniform(5, 9)
    cutting_depth = clearance * world.draw_item([0, 1, 1, world.draw_uniform(0, 1)])
    crossing_heading = math.pi / 2 + world.draw_uniform(-0.7, 0.7)
    upper = roads.plan_alignment(
        world, world.draw_curve(_ORIGIN, crossing_heading), world.draw_log_uniform(1.6, 11), 30
    )
    lower = lower._replace(elevations=lower.elevations - cutting_depth)
    _add_route(world, lower, math.inf)
    upper = roads.raise_alignment(upper, lower.get_elevation(0) + clearance, lower.half_width + 12, 0.06)
    _add_route(world, upper, world.draw_item([math.inf, world.draw_uniform(2, 6)]) if cutting_depth < 3 else 2)
    _add_surroundings(world, urban_probability=0.4)


def _build_viaduct(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.004, 0.12))
    if world.draw_bernoulli(0.6):
        ground_road = roads.plan_alignment(world, world.draw_curve(_ORIGIN), world.draw_log_uniform(3, 14), 30)
        _add_route(world, ground_road, math.inf)
    elevation = world.terrain.get_height(*_ORIGIN)
    for index in range(world.draw_weighted({1: 3, 2: 1.5, 3: 0.5})):
        curve = world.draw_curve(world.draw_position() if index else _ORIGIN, None if index else 0)
        alignment = roads.plan_alignment(world, curve, world.draw_log_uniform(3, 13), 40)
        elevation += world.draw_log_uniform(5.5, 8 if index else 22)
        half_length = world.side * world.draw_uniform(0.05, 0.7)
        alignment = roads.raise_alignment(alignment, elevation, half_length, world.draw_uniform(0.04, 0.09))
        _add_route(world, alignment, world.draw_uniform(2, 5))
    _add_surroundings(world, urban_probability=0.55)


def _build_gorge(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.02, 0.2))
    depth = world.draw_log_uniform(8, min(0.5 * world.side, 75))
    crossing = world.draw_curve(_ORIGIN, math.pi / 2 + world.draw_uniform(-0.5, 0.5))
    alignment = roads.plan_alignment(world, crossing, world.draw_log_uniform(2, 9), 60)
    floor_distances = landforms.add_gorge(world, world.draw_curve(_ORIGIN, 0), depth, world.draw_log_uniform(3, 20))
    if world.draw_bernoulli(0.7):
        water.add_water(world, floor_distances + 1)
    lowered = alignment.elevations - depth * world.draw_uniform(0, 0.2)
    _add_route(world, alignment._replace(elevations=lowered), world.draw_uniform(2, 5))
    cover_land(world, _WILD_COVER | {"broadleaf": 4, "conifer": 4})


def _build_lake(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.005, 0.25))
    water.add_lake(world, _ORIGIN, world.side * world.draw_log_uniform(0.08, 0.42))
    for _ in range(world.draw_weighted({0: 3, 1: 1, 2: 0.5})):
        water.add_lake(world, world.draw_position(), world.draw_log_uniform(4, 0.2 * world.side))
    _add_countryside(world, _SHORE_COVER, road_probability=0.15)


def _build_river(world: World) -> None:
    is_urban = world.draw_bernoulli(0.35)
    landforms.add_hills(world, world.draw_log_uniform(0.003, 0.04 if is_urban else 0.15))
    half_width = world.draw_log_uniform(2.5, 0.22 * world.side)
    water.add_river(world, world.draw_curve(_ORIGIN, 0), half_width, has_quay=is_urban)
    if world.draw_bernoulli(0.7):
        curve = world.draw_curve(_ORIGIN, math.pi / 2 + world.draw_uniform(-0.4, 0.4))
        _add_route(world, roads.plan_alignment(world, curve, world.draw_log_uniform(1.3, 10), 14), 3.5)
    if is_urban:
        water.add_boats(world)
        _add_surroundings(world, urban_probability=1)
    else:
        _add_countryside(world, _SHORE_COVER, road_probability=0)


def _build_coast(world: World) -> None:
    terrain = world.terrain
    is_harbour = world.draw_bernoulli(0.35)
    landforms.add_hills(world, world.draw_log_uniform(0.003, 0.02 if is_harbour else 0.15))
    _, shore_distances = world.draw_curve(_ORIGIN, 0).project_point(terrain.x, terrain.y)
    if is_harbour:
        pier_distances = world.draw_uniform(3, 20) - np.abs(terrain.x - world.side * world.draw_uniform(-0.4, 0.4))
        pier_distances = np.minimum(pier_distances, shore_distances + world.draw_uniform(20, 120))
        water.add_water(world, np.maximum(shore_distances, pier_distances), world.draw_uniform(0, 0.15), has_quay=True)
        for _ in range(1 + world.draw_count(1.5)):
            water.add_boats(world)
        _add_surroundings(world, urban_probability=1)
        return
    shore_distances += world.draw_log_uniform(1, 14) * world.draw_noise(70, 4)
    terrain.heights += world.draw_log_uniform(0.01, 0.4) * np.maximum(shore_distances, 0)
    if world.draw_bernoulli(0.4):
        landforms.add_outcrops(world)
    water.add_water(world, shore_distances, world.draw_log_uniform(0.05, 1.2))
    terrain.max_plant_heights[shore_distances < world.draw_uniform(3, 30)] = 0
    if world.draw_bernoulli(0.5):
        landforms.add_boulders(world, shore_distances < 12)
    if world.draw_bernoulli(0.3):
        _add_suburb(world, coverage=0.7)
    cover_land(world, _ARID_COVER | {"scrub": 3, "lawn": 1, "conifer": 0.7})


def _build_forest(world: World) -> None:
    if world.draw_bernoulli(0.45):
        landforms.add_mountain(world)
    else:
        landforms.add_hills(world, world.draw_log_uniform(0.005, 0.35))
    if world.draw_bernoulli(0.15):
        roads.add_country_road(world)
    if world.draw_bernoulli(0.2):
        add_scattered_buildings(world, world.draw_integer(1, 4))
    if world.draw_bernoulli(0.55):
        cover_land(world, {"closed_canopy": 1}, world.draw_integer(1, 2))
    else:
        cover_land(world, {"broadleaf": 3, "conifer": 4, "scrub": 0.7, "meadow": 0.4})


def _build_farmland(world: World) -> None:
    landforms.add_hills(world, world.draw_log_uniform(0.001, 0.08))
    if world.draw_bernoulli(0.35):  # as level as a lake
        world.terrain.heights *= world.draw_uniform(0, 0.1)
    for _ in range(world.draw_integer(0, 3)):
        landforms.add_linear_earthwork(world, None, -world.draw_log_uniform(0.4, 1.8))
    if world.draw_bernoulli(0.25):
        add_car_park(world, Rectangle(0, 0, *(world.side * world.random.uniform(0.2, 0.6, 2)).tolist()))
    add_scattered_buildings(world, world.draw_integer(0, 4))
    for _ in range(world.draw_integer(0, 3)):
        add_field_boundary(world)
    _add_countryside(world, _FARM_COVER, road_probability=0.5, power_line_probability=0.3)


def _add_route(world: World, alignment: roads.Alignment, max_fill_height: float) -> None:
    """Add a road or, less often, a railway."""
    if alignment.half_width > railways.TRACK_SPACING / 2 and world.draw_bernoulli(0.2):
        railways.add_railway(world, alignment, max_fill_height)
    else:
        roads.add_road(world, alignment, max_fill_height)


def _add_roof_car_park(world: World, footprint: Rectangle) -> None:
    roof = buildings.add_ramped_building(world, footprint)
    if roof is None:
        return
    occupancy = world.draw_uniform(-0.4, 0.6)
    for bay in footprint.expand_sides(-2).split_lengthwise(2.7):
        for side in (-1, 1):
            if world.draw_bernoulli(occupancy):
                x, y = bay.locate_point(0, side * (bay.width / 2 - 1.5))
                add_vehicle(world, x, y, bay.swap_axes().heading, roof)


def _add_suburb(world: World, coverage: float) -> None:
    add_street_grid(world, _SUBURB_BLOCKS, world.draw_uniform(52, 85), world.draw_uniform(4.5, 9), coverage)


def _add_city(world: World, subject_type: str | None = None) -> None:
    block_size = world.draw_uniform(48, min(world.side, 95))
    add_street_grid(world, _CITY_BLOCKS, block_size, world.draw_log_uniform(5, 16), subject_type=subject_type)


def _add_surroundings(world: World, urban_probability: float) -> None:
    """Fill the free terrain with a city, an industrial estate, a suburb or countryside."""
    if not world.draw_bernoulli(urban_probability):
        _add_countryside(world, _RURAL_COVER, road_probability=0)
        return
    kind = world.draw_weighted({"city": 3, "industrial": 1, "suburb": 2})
    if kind == "city":
        _add_city(world)
    elif kind == "industrial":
        add_street_grid(world, _INDUSTRIAL_BLOCKS, world.draw_uniform(50, 90), 8)
    else:
        _add_suburb(world, coverage=0.9)
    cover_land(world, _GARDEN_COVER if kind == "suburb" else _URBAN_COVER)


def _add_countryside(
    world: World, cover_weights: dict[str, float], road_probability: float = 0.3, power_line_probability: float = 0.12
) -> None:
    if world.draw_bernoulli(road_probability):
        roads.add_country_road(world)
    if world.draw_bernoulli(0.35):
        add_scattered_buildings(world, 1 + world.draw_count(0.7))
    if world.draw_bernoulli(power_line_probability):
        add_power_corridor(world, world.draw_position())
    if world.draw_bernoulli(0.05):
        add_mast(world)
    for _ in range(world.draw_weighted({0: 3, 1: 1, 2: 1, 4: 0.5})):
        add_field_boundary(world)
    for _ in range(world.draw_count(0.4)):
        add_small_object(world, *world.draw_position())
    cover_land(world, cover_weights)


class LandscapeType(NamedTuple):
    build: Callable[[World], None]
    training_weight: float
    """The relative frequency among training scenes."""


LANDSCAPES = {
    "power_line": LandscapeType(_build_power_line, 13),
    "cliff": LandscapeType(_build_cliff, 6),
    "quarry": LandscapeType(_build_quarry, 3),
    "mountain": LandscapeType(_build_mountain, 6),
    "terraces": LandscapeType(_build_terraces, 3.5),
    "earthworks": LandscapeType(_build_earthworks, 6),
    "hillside_town": LandscapeType(_build_hillside_town, 6),
    "suburb": LandscapeType(_build_suburb, 5),
    "city": LandscapeType(_build_city, 7),
    "informal_settlement": LandscapeType(_build_informal_settlement, 3),
    "industrial": LandscapeType(_build_industrial, 8),
    "railway_station": LandscapeType(_build_railway_station, 2),
    "overpass": LandscapeType(_build_overpass, 4),
    "viaduct": LandscapeType(_build_viaduct, 4),
    "gorge": LandscapeType(_build_gorge, 3),
    "lake": LandscapeType(_build_lake, 5),
    "river": LandscapeType(_build_river, 4),
    "coast": LandscapeType(_build_coast, 2.5),
    "forest": LandscapeType(_build_forest, 6),
    "farmland": LandscapeType(_build_farmland, 3),
}
"""To add a landscape, add its function here and its name to `simulation.options.Landscape`."""
