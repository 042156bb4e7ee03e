"""Land cover: forests, scrub, orchards, crops and grass, assigned to parcels of the free terrain."""

from collections.abc import Callable, Mapping

import numpy as np

from pointprior.simulation.landscapes.fences import add_fence, add_hedge
from pointprior.simulation.landscapes.geometry import Rectangle
from pointprior.simulation.landscapes.terrain import Surface
from pointprior.simulation.landscapes.vegetation import (
    add_broadleaf_trees,
    add_conifers,
    add_mixed_trees,
    add_shrubs,
    draw_grid_positions,
    draw_positions,
)
from pointprior.simulation.landscapes.world import World

_MAX_PARCEL_COUNT = 7


def cover_land(world: World, weights: Mapping[str, float], parcel_count: int | None = None) -> None:
    """Divide the terrain into parcels, and give each a type of `COVER_TYPES` drawn according to `weights`."""
    terrain = world.terrain
    if parcel_count is None:
        parcel_count = world.draw_integer(1, min(2 + int(world.side / 45), _MAX_PARCEL_COUNT))
    parcel_indices = _draw_parcels(world, parcel_count)
    is_plantable = ~terrain.is_occupied & (terrain.compute_slopes() < world.draw_uniform(1.3, 3.5))
    for parcel_index in range(parcel_count):
        is_in_parcel = parcel_indices == parcel_index
        surface = COVER_TYPES[world.draw_weighted(weights)](world, is_in_parcel & is_plantable)
        terrain.surface_indices[is_in_parcel & (terrain.surface_indices == 0)] = terrain.register_surface(surface)


def add_field_boundary(world: World) -> None:
    """Add a fence, a hedge, a hedgerow or a row of trees at a random position."""
    x, y = world.draw_position()
    line = Rectangle(x, y, world.side * world.draw_uniform(0.3, 1.5), 0, world.draw_angle())
    style = world.draw_weighted({"fence": 3, "hedge": 1, "hedgerow": 2, "trees": 1.5})
    if style == "fence":
        add_fence(world, [line])
    elif style == "hedge":
        add_hedge(world, [line])
    elif style == "hedgerow":
        stations = np.arange(-line.length / 2, line.length / 2, 1.2)
        positions = line.locate_point(stations, world.random.normal(0, 0.6, len(stations)))
        add_shrubs(world, positions, world.draw_uniform(1.5, 5), world.draw_uniform(1, 2.2))
        add_mixed_trees(world, line.locate_point(stations[world.random.random(len(stations)) < 0.06], 0))
    else:
        height = world.draw_uniform(8, 26)
        radius = height * world.draw_uniform(0.12, 0.35)
        stations = np.arange(-line.length / 2, line.length / 2, radius * world.draw_uniform(1.3, 3))
        add_broadleaf_trees(world, line.locate_point(stations, 0), height, radius, 0.1)


def _draw_parcels(world: World, parcel_count: int) -> np.ndarray:
    """Return the index of the nearest of `parcel_count` random sites, in coordinates that may be warped."""
    terrain = world.terrain
    parcel_indices = np.zeros(terrain.x.shape, np.uint8)
    if parcel_count == 1:
        return parcel_indices
    x = terrain.x
    y = terrain.y
    if world.draw_bernoulli(0.6):
        x = x + world.draw_uniform(3, 16) * world.draw_noise(70, 2)
        y = y + world.draw_uniform(3, 16) * world.draw_noise(70, 2)
    min_squared_distances = np.full(x.shape, np.inf, np.float32)
    for parcel_index in range(parcel_count):
        site_x, site_y = world.draw_position()
        squared_distances = (x - site_x) ** 2 + (y - site_y) ** 2
        parcel_indices[squared_distances < min_squared_distances] = parcel_index
        min_squared_distances = np.minimum(min_squared_distances, squared_distances)
    return parcel_indices


def _draw_herb_layer(world: World, max_height: float, max_cover: float) -> Surface:
    return Surface(
        reflectance=world.draw_log_uniform(0.7, 1.7),
        roughness=world.draw_log_uniform(0.006, 0.035),
        herb_height=world.draw_log_uniform(0.12, max_height),
        herb_cover=world.draw_uniform(0, max_cover),
        herb_variation=world.draw_uniform(0.6, 1),
    )


def _add_scattered_shrubs(world: World, mask: np.ndarray, spacing: float) -> None:
    height = world.draw_log_uniform(0.7, 3.5)
    add_shrubs(world, draw_positions(world, mask, spacing), height, height * world.draw_uniform(0.6, 1.2))


def _cover_bare(world: World, mask: np.ndarray) -> Surface:
    if world.draw_bernoulli(0.5):
        _add_scattered_shrubs(world, mask, world.draw_log_uniform(10, 50))
    return Surface(world.draw_log_uniform(0.5, 1.6), roughness=world.draw_log_uniform(0.005, 0.05))


def _cover_lawn(world: World, mask: np.ndarray) -> Surface:
    add_mixed_trees(world, draw_positions(world, mask, world.draw_log_uniform(10, 40)))
    _add_scattered_shrubs(world, mask, world.draw_log_uniform(6, 25))
    return _draw_herb_layer(world, max_height=0.3, max_cover=0.2)


def _cover_paved(world: World, mask: np.ndarray) -> Surface:
    add_mixed_trees(world, draw_positions(world, mask, world.draw_log_uniform(15, 70)))
    return world.draw_pavement()


def _cover_meadow(world: World, mask: np.ndarray) -> Surface:
    add_mixed_trees(world, draw_positions(world, mask, world.draw_log_uniform(25, 150)))
    _add_scattered_shrubs(world, mask, world.draw_log_uniform(14, 90))
    return _draw_herb_layer(world, max_height=0.7, max_cover=0.7)


def _cover_field(world: World, _mask: np.ndarray) -> Surface:
    """Return ploughed soil, stubble or a crop."""
    row_spacing = world.draw_item([0, world.draw_uniform(0.7, 3)])
    soil = Surface(world.draw_log_uniform(0.5, 1.7), world.draw_log_uniform(0.004, 0.04), row_spacing=row_spacing)
    if world.draw_bernoulli(0.5):
        return soil
    return soil._replace(
        herb_height=world.draw_log_uniform(0.3, 2.8),
        herb_cover=world.draw_uniform(0.4, 0.97),
        herb_variation=world.draw_uniform(0.05, 0.3),
    )


def _cover_orchard(world: World, mask: np.ndarray) -> Surface:
    """Add fruit trees on a grid, or vines in rows."""
    if world.draw_bernoulli(0.35):
        positions = draw_grid_positions(world, mask, world.draw_uniform(2.2, 3.5), 1.2, 0.03)
        add_shrubs(world, positions, world.draw_uniform(1.2, 2), 0.55)
    else:
        spacing = world.draw_uniform(4, 10)
        positions = draw_grid_positions(world, mask, spacing, spacing * world.draw_uniform(0.6, 1), 0.05)
        radius = spacing * world.draw_uniform(0.22, 0.42)
        add_broadleaf_trees(world, positions, radius * world.draw_uniform(1.7, 2.8), radius, 0.1)
    return _draw_herb_layer(world, max_height=0.4, max_cover=0.4)


def _cover_scrub(world: World, mask: np.ndarray) -> Surface:
    mask = mask & (world.draw_noise(world.draw_log_uniform(12, 60), 2) > world.draw_uniform(-2, 0.5))
    for _ in range(2):
        height = world.draw_log_uniform(0.6, 4.5)
        radius = 0.6 + height * world.draw_uniform(0.4, 0.9)
        add_shrubs(world, draw_positions(world, mask, radius * world.draw_log_uniform(1.4, 5)), height, radius)
    add_mixed_trees(world, draw_positions(world, mask, world.draw_log_uniform(14, 70)))
    return _draw_herb_layer(world, max_height=0.9, max_cover=0.7)


def _draw_stand_positions(world: World, mask: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    if world.draw_bernoulli(0.5):
        mask = mask & (world.draw_noise(world.draw_log_uniform(20, 70)) > world.draw_uniform(-1.8, -0.3))
    return draw_grid_positions(world, mask, spacing, spacing, jitter=world.draw_item([0.15, 0.5, 0.6, 0.7]))


def _cover_broadleaf(world: World, mask: np.ndarray) -> Surface:
    height = world.draw_uniform(8, 32)
    radius = 1.2 + height * world.draw_uniform(0.1, 0.22)
    positions = _draw_stand_positions(world, mask, radius * world.draw_uniform(1.2, 2.2))
    add_broadleaf_trees(world, positions, height, radius, world.draw_uniform(0.06, 0.25))
    understorey = draw_positions(world, mask, radius * world.draw_uniform(1.6, 5))
    add_broadleaf_trees(world, understorey, 0.4 * height, 0.55 * radius, 0.35)
    if world.draw_bernoulli(0.35):
        add_conifers(world, draw_positions(world, mask, radius * world.draw_uniform(2, 5)), height, 0.7 * radius)
    _add_scattered_shrubs(world, mask, world.draw_log_uniform(3.5, 16))
    return _draw_herb_layer(world, max_height=1.0, max_cover=0.6)


def _cover_conifer(world: World, mask: np.ndarray) -> Surface:
    height = world.draw_log_uniform(6, 42)
    radius = 0.9 + height * world.draw_uniform(0.06, 0.16)
    positions = _draw_stand_positions(world, mask, radius * world.draw_log_uniform(1.1, 3))
    add_conifers(world, positions, height, radius, world.draw_uniform(0.06, 0.3))
    add_conifers(world, draw_positions(world, mask, radius * world.draw_uniform(2, 7)), 0.3 * height, 0.5 * radius, 0.4)
    _add_scattered_shrubs(world, mask, world.draw_log_uniform(4, 22))
    return _draw_herb_layer(world, max_height=0.8, max_cover=0.5)


def _cover_closed_canopy(world: World, mask: np.ndarray) -> Surface:
    """Add an evergreen canopy, with emergent trees and an understorey, that few pulses penetrate."""
    height = world.draw_uniform(10, 34)
    radius = 1.8 + height * world.draw_uniform(0.12, 0.2)
    canopy = draw_grid_positions(world, mask, 1.15 * radius, 1.15 * radius, 0.4)
    add_broadleaf_trees(world, canopy, height, radius, world.draw_uniform(0.04, 0.22), is_evergreen=True)
    emergents = draw_positions(world, mask, radius * world.draw_uniform(4, 12))
    add_broadleaf_trees(world, emergents, 1.3 * height, 1.4 * radius, is_evergreen=True)
    understorey = draw_grid_positions(world, mask, 0.9 * radius, 0.9 * radius, 0.5)
    add_broadleaf_trees(world, understorey, 0.45 * height, 0.75 * radius, 0.35, is_evergreen=True)
    add_shrubs(world, draw_positions(world, mask, world.draw_uniform(2.8, 5)), world.draw_uniform(1.5, 4), 2.4)
    world.gap_fraction = world.draw_log_uniform(0.003, 0.06)
    return _draw_herb_layer(world, max_height=1.4, max_cover=0.7)


COVER_TYPES: dict[str, Callable[[World, np.ndarray], Surface]] = {
    "bare": _cover_bare,
    "lawn": _cover_lawn,
    "paved": _cover_paved,
    "meadow": _cover_meadow,
    "field": _cover_field,
    "orchard": _cover_orchard,
    "scrub": _cover_scrub,
    "broadleaf": _cover_broadleaf,
    "conifer": _cover_conifer,
    "closed_canopy": _cover_closed_canopy,
}
"""Each function adds plants inside a mask and returns the surface beneath them."""
