"""The landscape kernels, against reference implementations that sample each pulse densely."""

import numpy as np
import pytest
from scipy import ndimage

from pointprior.simulation.landscapes import ray_casting
from pointprior.simulation.landscapes.primitives import ClassCode, Segment, Shape, Solid, stack_primitives

BINS_PER_SIDE = 30
GRID_MINIMUM = -15.0
SAMPLE_ELEVATIONS = np.arange(16, -4, -0.01)
GROUND_ELEVATION = -4


def create_pulses(random, beam_radius):
    """Return one pulse in each 1 m bin, with a random slant, and an echo buffer that holds level ground."""
    pulse_count = BINS_PER_SIDE**2
    rows, columns = np.divmod(np.arange(pulse_count), BINS_PER_SIDE)
    slant_x, slant_y = random.uniform(-0.4, 0.4, 2).tolist()
    pulses = ray_casting.Pulses(
        x=GRID_MINIMUM + rows + random.random(pulse_count),
        y=GRID_MINIMUM + columns + random.random(pulse_count),
        is_in_gap=np.zeros(pulse_count, bool),
        bin_offsets=np.arange(pulse_count + 1),
        bins_per_side=BINS_PER_SIDE,
        bin_size=1.0,
        min_x=GRID_MINIMUM,
        min_y=GRID_MINIMUM,
        slant_x=slant_x,
        slant_y=slant_y,
        beam_radius=beam_radius,
    )
    echoes = np.zeros((pulse_count, ray_casting.ECHO_SLOT_COUNT), ray_casting.ECHO_DTYPE)
    echoes["z"] = -np.inf
    echoes["z"][:, 0] = GROUND_ELEVATION
    return pulses, echoes


def contains_points(solid, x, y, z):
    cos = np.cos(solid.heading)
    sin = np.sin(solid.heading)
    v = (y - solid.y) * cos - (x - solid.x) * sin
    u = (x - solid.x) * cos + (y - solid.y) * sin - solid.skew * v
    height = solid.top - solid.bottom
    w = z - solid.bottom - solid.slope_u * u - solid.slope_v * v
    pitch_drop = solid.pitch * np.maximum(np.abs(v) - solid.ridge_half_width, 0)
    hip_drop = solid.hip * np.maximum(np.abs(u) - solid.ridge_half_length, 0)
    a = u / solid.half_length
    b = v / solid.half_width
    t = w / height
    is_in_box = (np.abs(a) <= 1) & (np.abs(b) <= 1) & (w >= 0) & (w <= height - np.maximum(pitch_drop, hip_drop))
    quadrics = {
        Shape.BOX: lambda: True,
        Shape.ELLIPSOID: lambda: a**2 + b**2 + (2 * t - 1) ** 2 <= 1,
        Shape.DOME: lambda: a**2 + b**2 + t**2 <= 1,
        Shape.PARABOLOID: lambda: a**2 + b**2 <= 1 - t,
        Shape.CONE: lambda: np.hypot(a, b) <= 1 - t,
        Shape.CYLINDER: lambda: a**2 + b**2 <= 1,
        Shape.ROUND_VAULT: lambda: b**2 + t**2 <= 1,
        Shape.PARABOLIC_VAULT: lambda: b**2 <= 1 - t,
    }
    return is_in_box & quadrics[solid.shape]()


@pytest.mark.parametrize("shape", Shape)
def test_hard_solid_echoes_at_first_sample_inside(shape):
    random = np.random.default_rng(shape)
    solid = Solid(
        ClassCode.BUILDING,
        x=1.0,
        y=-2.0,
        bottom=1.0,
        top=random.uniform(6, 12),
        half_length=random.uniform(5, 8),
        half_width=random.uniform(3, 5),
        heading=random.uniform(0, np.pi),
        shape=shape,
        pitch=0.5,
        hip=0.7,
        ridge_half_length=3,
        ridge_half_width=1,
        slope_u=0.15,
        slope_v=-0.1,
        skew=0.2,
    )
    pulses, echoes = create_pulses(random, beam_radius=0.0)
    texture = np.ones((ray_casting.TEXTURE_SIZE,) * 3, np.float32)
    ray_casting.cast_solids(stack_primitives([solid], Solid._fields), pulses, echoes, texture, random)
    x = pulses.x[:, None] + pulses.slant_x * SAMPLE_ELEVATIONS
    y = pulses.y[:, None] + pulses.slant_y * SAMPLE_ELEVATIONS
    is_inside = contains_points(solid, x, y, SAMPLE_ELEVATIONS)
    is_hit = is_inside.any(axis=1)
    assert is_hit.sum() > 30
    assert np.allclose(echoes["z"][is_hit, 0], SAMPLE_ELEVATIONS[is_inside.argmax(axis=1)][is_hit], atol=0.011)
    max_grazing_count = 1  # a chord shorter than the sample spacing
    assert np.sum(echoes["z"][~is_hit, 0] != GROUND_ELEVATION) <= max_grazing_count


@pytest.mark.parametrize("seed", range(4))
def test_segment_echoes_from_pulses_within_its_radius(seed):
    random = np.random.default_rng(seed)
    start = np.array([-8.0, -5.0, 2.0])
    end = np.array([7.0, 6.0, 11.0])
    pulses, echoes = create_pulses(random, beam_radius=0.3)
    segments = stack_primitives([Segment(ClassCode.WIRE, *start, *end, radius=0.4)], Segment._fields)
    ray_casting.cast_segments(segments, pulses, echoes, random)
    x, y, z = np.linspace(start, end, 4000).T
    distances = np.hypot(pulses.x[:, None] + pulses.slant_x * z - x, pulses.y[:, None] + pulses.slant_y * z - y)
    is_hit = (echoes["code"] == ClassCode.WIRE).any(axis=1)
    assert np.array_equal(is_hit, distances.min(axis=1) < 0.7)
    assert np.abs(echoes["z"].max(axis=1) - z[distances.argmin(axis=1)])[is_hit].max() < 0.7


@pytest.mark.parametrize("seed", range(4))
def test_terrain_intersection_lies_on_bilinear_surface(seed):
    random = np.random.default_rng(seed)
    heights = (10 * ndimage.gaussian_filter(random.standard_normal((60, 60)), 2)).astype(np.float32)
    rows, columns = random.uniform(10, 50, (2, 500))
    row_slant, column_slant = random.uniform(-0.5, 0.5, 2).tolist()
    elevations = ray_casting.intersect_terrain(heights, rows, columns, row_slant, column_slant)
    positions = [rows + row_slant * elevations, columns + column_slant * elevations]
    assert np.allclose(elevations, ndimage.map_coordinates(heights, positions, order=1), atol=0.02)


@pytest.mark.parametrize(
    ("partial_elevations", "ground_reflectance", "max_return_count", "expected"),
    [
        ([], 1, 5, [1, 0, 0, 0]),
        ([], 0, 5, [0, 0, 0, 0]),
        ([9, 8.5, 4], 1, 5, [3, 1, 0, 2]),
        ([9, 6, 3], 1, 2, [2, 1, 0, 0]),
        ([0.5, -1], 1, 5, [0, 1, 0, 0]),
    ],
)
def test_returns_respect_dead_zone_and_maximum(partial_elevations, ground_reflectance, max_return_count, expected):
    echoes = np.zeros((1, ray_casting.ECHO_SLOT_COUNT), ray_casting.ECHO_DTYPE)
    echoes["z"] = -np.inf
    echoes["z"][0, : len(partial_elevations) + 1] = [0, *partial_elevations]
    echoes["reflectance"][0, 0] = ground_reflectance
    return_numbers, return_counts = ray_casting.number_returns(echoes, 1.0, max_return_count)
    assert return_numbers[0, :4].tolist() == expected
    assert return_counts[0] == max(expected)
