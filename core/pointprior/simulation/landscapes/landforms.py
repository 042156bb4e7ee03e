"""Natural and artificial landforms. All of them are ground."""

import math

import numpy as np
from scipy import ndimage

from pointprior.simulation.landscapes.fences import add_fence
from pointprior.simulation.landscapes.geometry import Curve, Rectangle, compute_ramp, rotate_vector
from pointprior.simulation.landscapes.terrain import Surface
from pointprior.simulation.landscapes.world import World

_MIN_ROCK_SLOPE = 1.3
_MAX_BOULDER_COUNT = 1200
_FENCE_PIECE_LENGTH = 12.0


def add_hills(world: World, slope: float) -> None:
    """Add a tilt and rolling relief with a typical `slope`, and microrelief."""
    terrain = world.terrain
    tilt_distances, _ = rotate_vector(terrain.x, terrain.y, world.draw_angle())
    tilt_fraction = world.draw_uniform(0.1, 1)
    terrain.heights += slope * tilt_fraction * tilt_distances
    wavelength = world.draw_log_uniform(100, 450)
    amplitude = slope * (1.15 - tilt_fraction) * wavelength / 7
    terrain.heights += amplitude * world.draw_noise(wavelength, 3, persistence=world.draw_uniform(0.15, 0.35))
    microrelief = world.draw_log_uniform(0.005, 0.05) + slope * world.draw_uniform(0, 0.35)
    terrain.heights += microrelief * world.draw_noise(world.draw_log_uniform(5, 16), 2)


def add_hillside(world: World, slope: float) -> None:
    """Add a hillside that rises along the layout's y axis."""
    add_hills(world, slope * world.draw_uniform(0.1, 0.4))
    world.terrain.heights += slope * world.terrain.y


def add_mountain(world: World) -> None:
    """Add steep slopes with gullies, and usually a sharp ridge or a V-shaped valley through the origin."""
    terrain = world.terrain
    slope = world.draw_uniform(0.35, 1.15)
    if world.draw_bernoulli(0.65):
        add_hills(world, slope * world.draw_uniform(0.1, 0.5))
        offsets = _draw_rough_offsets(world, world.draw_curve((0, 0)), world.draw_log_uniform(0.3, 4))
        flank_slopes = slope * np.where(offsets > 0, 1, world.draw_uniform(0.4, 1.5))
        crest_radius = world.draw_log_uniform(0.1, 8)
        direction = -1 if world.draw_bernoulli(0.75) else 1
        terrain.heights += direction * flank_slopes * (np.hypot(offsets, crest_radius) - crest_radius)
    else:
        add_hills(world, slope)
    wavelength = world.draw_log_uniform(35, 140)
    crease_depth = world.draw_sign() * wavelength * world.draw_uniform(0.01, 0.09)
    terrain.heights += crease_depth * np.abs(world.draw_noise(wavelength, 3, persistence=0.3))
    if world.draw_bernoulli(0.5):
        add_outcrops(world)


def add_outcrops(world: World) -> None:
    """Add patches of craggy rock."""
    terrain = world.terrain
    weights = compute_ramp(world.draw_noise(world.draw_log_uniform(25, 90), 2) - world.draw_uniform(-0.3, 1), 0.5)
    wavelength = world.draw_log_uniform(5, 22)
    crags = world.draw_noise(wavelength, 3, persistence=0.45)
    crags = np.tanh(world.draw_uniform(0.7, 4) * crags) + 0.3 * crags
    terrain.heights += weights * wavelength * world.draw_uniform(0.04, 0.16) * crags
    terrain.paint_mask(weights > 0.5, _draw_rock(world))


def add_cliff(world: World, height: float) -> np.ndarray:
    """Add a rock face through the origin, below a plateau. Return the signed distance from its foot."""
    terrain = world.terrain
    offsets = _draw_rough_offsets(world, world.draw_curve((0, 0)), world.draw_log_uniform(0.6, 9))
    if world.draw_bernoulli(0.25):  # a headland or a mesa
        radius = world.side * world.draw_uniform(0.25, 0.7)
        offsets = radius - np.hypot(terrain.x, terrain.y - radius) + 0.12 * radius * world.draw_noise(radius, 4)
    heights = height * np.exp(world.draw_uniform(0, 0.3) * world.draw_noise(120))
    terrain.heights += heights * _draw_rock_profile(world, offsets, height)
    if world.draw_bernoulli(0.6):
        talus_height = height * world.draw_uniform(0.08, 0.35)
        terrain.heights += talus_height * compute_ramp(offsets + 1.6 * talus_height, 1.6 * talus_height) ** 1.4
    if world.draw_bernoulli(0.6):
        add_boulders(world, (offsets < 2) & (offsets > -world.draw_uniform(6, 25)))
    expose_rock(world)
    return offsets


def add_gorge(world: World, axis: Curve, depth: float, floor_half_width: float) -> np.ndarray:
    """Cut a gorge along `axis`. Return the signed distance from the edge of its floor, which is negative inside."""
    terrain = world.terrain
    distances = np.abs(_draw_rough_offsets(world, axis, world.draw_log_uniform(0.5, 3))) - floor_half_width
    floor = terrain.get_height(0, 0) - depth
    if world.draw_bernoulli(0.5):
        profile = _draw_rock_profile(world, distances, depth)
    else:
        profile = np.sin(np.pi / 2 * compute_ramp(distances, depth * world.draw_uniform(1, 2.6)))
    terrain.heights[...] = floor + (terrain.heights - floor) * profile
    expose_rock(world)
    return distances


def add_quarry(world: World) -> None:
    """Cut a pit with benches, and add spoil heaps."""
    terrain = world.terrain
    radius = world.side * world.draw_uniform(0.12, 0.3)
    distances = np.hypot(terrain.x, terrain.y * world.draw_uniform(0.4, 1)) - radius
    distances += radius * world.draw_uniform(0.1, 0.3) * world.draw_noise(2.5 * radius, 5, persistence=0.33)
    bench_height = world.draw_log_uniform(3, 18)
    bench_count = world.draw_integer(1, 4)
    floor = terrain.get_height(0, 0) - bench_height * bench_count * world.draw_uniform(0.6, 1)
    face_width = max(bench_height / world.draw_log_uniform(1.2, 8), terrain.cell_size)
    period = face_width + world.draw_uniform(3, 18)
    bench_indices, bench_offsets = np.divmod(np.maximum(distances, 0), period)
    pit = floor + bench_height * (bench_indices + compute_ramp(bench_offsets, face_width))
    pit += np.maximum(distances - period * (bench_count + 1), 0) * 2
    pit += world.draw_uniform(0.02, 0.2) * world.draw_noise(9, 2)
    is_excavated = pit < terrain.heights
    np.minimum(terrain.heights, pit, out=terrain.heights, casting="same_kind")
    terrain.paint_mask(is_excavated, _draw_rock(world))
    terrain.max_plant_heights[is_excavated] = world.draw_item([0, 0, 2, 8])
    for _ in range(world.draw_integer(0, 6)):
        add_mound(world)
    add_boulders(world, is_excavated & (world.draw_noise(25) > 0.8))


def add_mound(world: World) -> None:
    """Add a bare conical or flat-topped heap."""
    terrain = world.terrain
    x, y = world.draw_position()
    top_size = world.draw_log_uniform(0.5, 25)
    top = Rectangle(x, y, top_size, top_size * world.draw_uniform(0.1, 1), world.draw_angle())
    height = world.draw_log_uniform(1, 9)
    terrain.grade_rectangle(top, terrain.get_height(x, y) + height, world.draw_uniform(0.45, 0.9))
    if world.draw_bernoulli(0.5):
        terrain.paint_rectangle(top.expand_sides(height), _draw_rock(world))


def add_boulders(world: World, mask: np.ndarray) -> None:
    """Raise the terrain by half ellipsoids at random nodes of `mask`."""
    terrain = world.terrain
    candidates = np.flatnonzero(mask & ~terrain.is_occupied)
    count = int(len(candidates) * terrain.cell_size**2 * world.draw_log_uniform(0.002, 0.05))
    if count == 0:
        return
    max_size = world.draw_log_uniform(1.5, 6)
    relief = np.zeros_like(terrain.heights)
    for node in world.random.choice(candidates, min(count, _MAX_BOULDER_COUNT)):
        length = world.draw_log_uniform(0.7, max_size)
        width = length * world.draw_uniform(0.5, 1)
        boulder = Rectangle(float(terrain.x.flat[node]), float(terrain.y.flat[node]), length, width, world.draw_angle())
        window = terrain.get_window(boulder)
        u, v = boulder.project_point(terrain.x[window], terrain.y[window])
        profile = np.sqrt(np.maximum(1 - (2 * u / length) ** 2 - (2 * v / width) ** 2, 0))
        relief[window] = np.maximum(relief[window], width * world.draw_uniform(0.25, 0.6) * profile)
    terrain.heights += relief
    terrain.paint_mask(relief > 0, _draw_rock(world))


def add_terraces(world: World) -> None:
    """Quantise the heights into treads and risers that follow the contours."""
    terrain = world.terrain
    smooth_heights = ndimage.uniform_filter(terrain.heights, int(6 / terrain.cell_size), mode="nearest")
    slopes = np.maximum(np.hypot(*np.gradient(smooth_heights, terrain.cell_size)), 0.02)
    step_height = min(max(float(np.median(slopes)) * world.draw_log_uniform(4, 22), 0.6), 6)
    riser_width = max(step_height / world.draw_log_uniform(1, 12), terrain.cell_size)
    levels = smooth_heights / step_height
    levels += world.draw_uniform(0, 0.35) * np.sin(levels * world.draw_uniform(1, 2.3))
    step_indices, fractions = np.divmod(levels, 1)
    riser_fractions = np.minimum(riser_width * slopes / step_height, 1)
    terraced = step_height * (step_indices + compute_ramp(fractions, riser_fractions))
    weights = world.draw_uniform(0.8, 1) * compute_ramp(world.draw_noise(150) + world.draw_uniform(0.5, 3), 0.3)
    terrain.heights += weights * (terraced - terrain.heights)


def add_retaining_wall(world: World, position: tuple[float, float], heading: float | None = None) -> None:
    """Raise one side of a straight, curved or bent line across the whole scene."""
    terrain = world.terrain
    line = world.draw_curve(position, heading)
    if world.draw_bernoulli(0.4):
        line = Curve(line.x, line.y, line.heading, kink_slope=world.draw_sign() * world.draw_uniform(0.2, 1.2))
    stations, offsets = line.project_point(terrain.x, terrain.y)
    height = world.draw_log_uniform(1, 14)
    width = max(height / world.draw_log_uniform(4, 40), terrain.cell_size)
    taper = np.clip(1 + stations * world.draw_item([0, 0, world.draw_uniform(-0.02, 0.02)]), 0, 1.6)
    terrain.heights += height * taper * compute_ramp(offsets, width)
    if world.draw_bernoulli(0.35):
        starts = np.arange(-world.radius, world.radius, _FENCE_PIECE_LENGTH)
        setback = width + 1.5 * terrain.cell_size
        add_fence(world, [line.create_chord(start, start + _FENCE_PIECE_LENGTH, setback, 0) for start in starts])


def add_linear_earthwork(world: World, position: tuple[float, float] | None, height: float) -> None:
    """Add a dyke, or a ditch if `height` is negative."""
    terrain = world.terrain
    _, offsets = world.draw_curve(position).project_point(terrain.x, terrain.y)
    bank_width = max(abs(height) / world.draw_log_uniform(0.3, 1.4), terrain.cell_size)
    half_width = abs(height) * world.draw_uniform(0.1, 0.9)
    relief = height * compute_ramp(half_width + bank_width - np.abs(offsets), bank_width)
    terrain.heights += np.where(terrain.is_occupied, 0, relief)


def add_sunken_court(world: World) -> None:
    """Add a paved rectangular pit with vertical walls, which may have a ramp."""
    terrain = world.terrain
    x, y = world.draw_position()
    court = Rectangle(x, y, world.draw_log_uniform(8, 60), world.draw_log_uniform(6, 35))
    if not terrain.is_rectangle_free(court):
        return
    depth = world.draw_uniform(1.5, 8)
    floor = min(terrain.get_corner_heights(court)) - depth
    terrain.grade_rectangle(court, floor, side_slope=20)
    if world.draw_bernoulli(0.5):
        ramp_length = depth / world.draw_uniform(0.1, 0.25)
        ramp = court.create_child((court.length + ramp_length) / 2, 0, ramp_length, world.draw_uniform(3, 6))
        terrain.grade_rectangle(ramp, floor + depth / 2, side_slope=20, gradient=depth / ramp_length)
    terrain.paint_rectangle(court, world.draw_pavement())
    terrain.occupy_rectangle(court.expand_sides(1))


def expose_rock(world: World) -> None:
    """Give steep terrain a rock surface."""
    world.terrain.paint_mask(world.terrain.compute_slopes() > _MIN_ROCK_SLOPE, _draw_rock(world))


def _draw_rock(world: World) -> Surface:
    return Surface(world.draw_log_uniform(0.5, 1.6), roughness=world.draw_log_uniform(0.01, 0.07))


def _draw_rough_offsets(world: World, curve: Curve, amplitude: float) -> np.ndarray:
    _, offsets = curve.project_point(world.terrain.x, world.terrain.y)
    noise = world.draw_noise(max(10 * amplitude, 15), 4, persistence=world.draw_uniform(0.3, 0.5))
    return offsets + amplitude * (noise - noise[world.terrain.find_node(0, 0)])


def _draw_rock_profile(world: World, offsets: np.ndarray, height: float) -> np.ndarray:
    """Return values that rise from 0 to 1 at positive `offsets`, over faces separated by irregular ledges."""
    face_count = world.draw_integer(1, 4)
    total_width = min(height / math.tan(math.radians(world.draw_uniform(52, 87))), 0.3 * world.side)
    profile = np.zeros_like(offsets)
    start = 0.0
    for fraction in world.random.dirichlet([2] * face_count):
        face_width = max(float(fraction) * total_width, world.terrain.cell_size)
        displacement = world.draw_uniform(0.1, 1.2) * world.draw_noise(world.draw_log_uniform(4, 16), 2, 0.5)
        profile += float(fraction) * compute_ramp(offsets - start + displacement, face_width)
        start += face_width + world.draw_log_uniform(0.3, 4)
    return profile
