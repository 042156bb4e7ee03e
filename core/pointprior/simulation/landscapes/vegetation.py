"""Trees and shrubs, generated in batches as porous solids."""

import math

import numpy as np

from pointprior.simulation.landscapes.primitives import ClassCode, Segment, Shape, Solid
from pointprior.simulation.landscapes.world import World

_MAX_PLANT_COUNT = 30_000
_MIN_DENSITY_FOR_BRANCHES = 8.0
_MAX_DENSITY_FOR_SIMPLE_CROWNS = 1.5

type Positions = tuple[np.ndarray, np.ndarray]


def draw_positions(world: World, mask: np.ndarray, spacing: float) -> Positions:
    """Return a Poisson sample of the nodes of `mask`, with one position per `spacing`² square metres."""
    terrain = world.terrain
    candidates = np.flatnonzero(mask)
    count = min(world.random.poisson(len(candidates) * (terrain.cell_size / spacing) ** 2), _MAX_PLANT_COUNT)
    nodes = candidates[world.random.integers(0, max(len(candidates), 1), count)]
    return terrain.x.flat[nodes].astype(np.float64), terrain.y.flat[nodes].astype(np.float64)


def draw_grid_positions(world: World, mask: np.ndarray, spacing_x: float, spacing_y: float, jitter: float) -> Positions:
    """Return the positions of a grid inside `mask`, each displaced by up to `jitter` times the spacing."""
    axis_x = np.arange(-world.radius, world.radius, spacing_x)
    axis_y = np.arange(-world.radius, world.radius, spacing_y)
    x, y = (coordinates.ravel() for coordinates in np.meshgrid(axis_x, axis_y))
    x = x + spacing_x * world.random.uniform(-jitter, jitter, len(x))
    y = y + spacing_y * world.random.uniform(-jitter, jitter, len(y))
    is_kept = world.terrain.contains_point(x, y) & mask[world.terrain.find_nodes(x, y)]
    return x[is_kept], y[is_kept]


def add_broadleaf_trees(
    world: World,
    positions: Positions,
    height: float,
    crown_radius: float,
    height_variation: float = 0.2,
    is_evergreen: bool = False,
) -> None:
    """Add trees whose crowns are a core and several lobes."""
    random = world.random
    x, y, bases, heights = _place_plants(world, positions, height, height_variation)
    count = len(x)
    radii = crown_radius * heights / height * random.uniform(0.8, 1.2, count)
    depths = np.minimum(heights * world.draw_uniform(0.4, 0.9), 3.5 * radii) * random.uniform(0.8, 1.1, count)
    tops = bases + heights
    if is_evergreen:
        extinction = world.draw_log_uniform(0.9, 4)
    elif world.is_leaf_on:
        extinction = world.draw_log_uniform(0.45, 4)
    else:
        extinction = world.draw_log_uniform(0.12, 0.5)
    has_leaves = is_evergreen or world.is_leaf_on
    crowns = Solid(
        ClassCode.HIGH_VEGETATION,
        x,
        y,
        bottom=tops - depths,
        top=tops,
        half_length=radii * random.uniform(0.6, 1, count),
        half_width=radii * random.uniform(0.6, 1, count),
        heading=random.uniform(0, math.pi, count),
        reflectance=world.foliage_reflectance * random.lognormal(0 if has_leaves else -0.5, 0.15, count),
        shape=Shape.ELLIPSOID,
        extinction=extinction * random.lognormal(0, 0.3, count),
        opacity=world.draw_uniform(0.2, 0.7) if has_leaves else world.draw_uniform(0.08, 0.3),
        clumping=world.draw_uniform(0.7, 1),
    )
    world.solids.append(crowns)
    forks = tops - 0.85 * depths
    trunks = Segment(ClassCode.HIGH_VEGETATION, x, y, bases, x, y, tops - depths / 2, 0.011 * heights, visibility=0.6)
    world.segments.append(trunks)
    lobe_count = 2 if world.density < _MAX_DENSITY_FOR_SIMPLE_CROWNS else world.draw_integer(3, 7)
    for _ in range(lobe_count):
        azimuths = random.uniform(0, 2 * math.pi, count)
        elevations = random.uniform(-0.4, 1.1, count)
        lobe_x = x + 0.75 * radii * np.cos(elevations) * np.cos(azimuths)
        lobe_y = y + 0.75 * radii * np.cos(elevations) * np.sin(azimuths)
        lobe_z = tops - depths / 2 + 0.38 * depths * np.sin(elevations)
        lobe_radii = radii * random.uniform(0.28, 0.58, count)
        half_heights = lobe_radii * random.uniform(0.6, 1.1, count)
        lobes = crowns._replace(
            x=lobe_x,
            y=lobe_y,
            bottom=lobe_z - half_heights,
            top=lobe_z + half_heights,
            half_length=lobe_radii * 1.15,
            half_width=lobe_radii,
            heading=azimuths,
        )
        world.solids.append(lobes)
        if world.density > _MIN_DENSITY_FOR_BRANCHES and not has_leaves:
            branches = trunks._replace(start_z=forks, end_x=lobe_x, end_y=lobe_y, end_z=lobe_z, radius=0.004 * heights)
            world.segments.append(branches)


def add_conifers(
    world: World, positions: Positions, height: float, crown_radius: float, height_variation: float = 0.18
) -> None:
    """Add spruces with conical crowns, or pines with short rounded crowns on bare trunks."""
    random = world.random
    x, y, bases, heights = _place_plants(world, positions, height, height_variation)
    count = len(x)
    is_spruce = world.draw_bernoulli(0.6)
    crown_fraction = world.draw_uniform(0.55, 0.95) if is_spruce else world.draw_uniform(0.25, 0.6)
    radii = crown_radius * heights / height * random.uniform(0.85, 1.25, count)
    tops = bases + heights
    crowns = Solid(
        ClassCode.HIGH_VEGETATION,
        x,
        y,
        bottom=tops - heights * crown_fraction * random.uniform(0.8, 1.05, count),
        top=tops,
        half_length=radii,
        half_width=radii * random.uniform(0.8, 1, count),
        heading=random.uniform(0, math.pi, count),
        reflectance=0.75 * world.foliage_reflectance * random.lognormal(0, 0.12, count),
        shape=Shape.CONE if is_spruce else Shape.PARABOLOID,
        extinction=world.draw_log_uniform(0.6, 3) * random.lognormal(0, 0.25, count),
        opacity=world.draw_uniform(0.2, 0.65),
        clumping=world.draw_uniform(0.7, 1),
    )
    world.solids.append(crowns)
    trunks = Segment(ClassCode.HIGH_VEGETATION, x, y, bases, x, y, tops - 0.5, 0.007 * heights, visibility=0.5)
    world.segments.append(trunks)


def add_shrubs(world: World, positions: Positions, height: float, radius: float) -> None:
    """Add domes of foliage that follow the slope of the terrain."""
    random = world.random
    x, y, bases, heights = _place_plants(world, positions, height, 0.35)
    count = len(x)
    radii = radius * np.sqrt(heights / height) * random.uniform(0.6, 1.3, count)
    terrain = world.terrain
    slope_x = (terrain.heights[terrain.find_nodes(x + radii, y)] - bases) / radii
    slope_y = (terrain.heights[terrain.find_nodes(x, y + radii)] - bases) / radii
    shrubs = Solid(
        ClassCode.HIGH_VEGETATION,
        x,
        y,
        bottom=bases - 0.15 * heights,
        top=bases + heights,
        half_length=radii * random.uniform(0.7, 1.3, count),
        half_width=radii,
        reflectance=world.foliage_reflectance * random.lognormal(0, 0.18, count),
        shape=Shape.DOME,
        slope_u=slope_x.clip(-0.8, 0.8),
        slope_v=slope_y.clip(-0.8, 0.8),
        skew=random.uniform(-0.5, 0.5, count),
        extinction=world.draw_log_uniform(1, 7) * random.lognormal(0, 0.3, count),
        opacity=world.draw_uniform(0.45, 0.85),
        clumping=world.draw_uniform(0.5, 1),
    )
    world.solids.append(shrubs)


def add_mixed_trees(world: World, positions: Positions) -> None:
    """Add solitary trees of three random species and sizes."""
    species_indices = world.random.integers(0, 3, len(positions[0]))
    for species_index in range(3):
        is_species = species_indices == species_index
        species_positions = (positions[0][is_species], positions[1][is_species])
        height = world.draw_log_uniform(4, 24)
        if world.draw_bernoulli(0.25):
            add_conifers(world, species_positions, height, height * world.draw_uniform(0.1, 0.28), 0.3)
        else:
            add_broadleaf_trees(world, species_positions, height, height * world.draw_uniform(0.22, 0.5), 0.3)


def _place_plants(
    world: World, positions: Positions, height: float, height_variation: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return x, y, ground elevation and height of the plants that are on free terrain and within its height limit."""
    terrain = world.terrain
    x, y = positions
    nodes = terrain.find_nodes(x, y)
    heights = height * np.exp(height_variation * world.random.standard_normal(len(x)).clip(-2.5, 1.6))
    limits = terrain.max_plant_heights[nodes]
    is_kept = ~terrain.is_occupied[nodes] & (limits > 0.5 * heights) & terrain.contains_point(x, y)
    heights = np.minimum(heights, limits)
    return x[is_kept], y[is_kept], terrain.heights[nodes][is_kept].astype(np.float64), heights[is_kept]
