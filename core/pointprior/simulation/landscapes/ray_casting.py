"""Kernels that intersect the parallel pulses of one strip with a terrain, solids and segments.

A pulse is the line (x + slant_x z, y + slant_y z, z), so it is identified by its position (x, y) at z = 0. Pulses are
sorted into square bins by that position, and each primitive visits only the bins in its shadow.

Each pulse has a row of echoes. Slot 0 holds the highest echo that terminates the pulse, which is initially the ground.
The other slots hold the highest partial echoes in descending order.
"""

from typing import Any, NamedTuple

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.simulation.landscapes.primitives import ClassCode, Shape

ECHO_SLOT_COUNT = 7
ECHO_DTYPE = np.dtype([("z", "f4"), ("reflectance", "f4"), ("code", "u1")], align=True)
TEXTURE_SIZE = 64

_VEGETATION = int(ClassCode.HIGH_VEGETATION)
_BOX = int(Shape.BOX)
_EPSILON = 1e-9
_MIN_MARCH_STEP = 0.4
_MARCH_STEP_FRACTION = 0.6
_BISECTION_COUNT = 7
_RIM_ECHO_PROBABILITY = 0.7
_PARTIAL_ECHO_DEPTH = 0.6  # the path after a partial echo in which no other echo is generated
_GAP_EXTINCTION_RATIO = 0.5
_INTERIOR_VOID_FRACTION = 0.8  # of a porous solid with a clumping of 1, whose surface is entirely void
_CLUMP_FLATTENING = 1.8  # the width of a clump of foliage divided by its height

# By Shape: (k_u, k_2, k_1, k_0) of k_u a² + b² + k_2 t² + k_1 t + k_0 <= 0. a and b are u and v scaled to [-1, 1], and
# t is the height scaled to [0, 1].
_QUADRIC_COEFFICIENTS = np.array(
    [
        [0.0, 0.0, 0.0, -1.0],
        [1.0, 4.0, -4.0, 0.0],
        [1.0, 1.0, 0.0, -1.0],
        [1.0, 0.0, 1.0, -1.0],
        [1.0, -1.0, 2.0, -1.0],
        [1.0, 0.0, 0.0, -1.0],
        [0.0, 1.0, 0.0, -1.0],
        [0.0, 0.0, 1.0, -1.0],
    ]
)


class Pulses(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    is_in_gap: np.ndarray
    """Whether foliage cannot terminate the pulse."""
    bin_offsets: np.ndarray
    """The index of the first pulse of each bin in row-major order, followed by the pulse count."""
    bins_per_side: int
    bin_size: float
    min_x: float
    min_y: float
    slant_x: float
    slant_y: float
    beam_radius: float


type _Interval = tuple[float, float]
type _Line = tuple[float, float]
"""A coordinate along a pulse, as its value at z = 0 and its derivative by z."""


@inline_kernel
def _interpolate_height(heights: np.ndarray, row: float, column: float) -> float:
    limit = len(heights) - 1.001
    row = min(max(row, 0.0), limit)
    column = min(max(column, 0.0), limit)
    i = int(row)
    j = int(column)
    near = heights[i, j] + (heights[i, j + 1] - heights[i, j]) * (column - j)
    far = heights[i + 1, j] + (heights[i + 1, j + 1] - heights[i + 1, j]) * (column - j)
    return near + (far - near) * (row - i)


@kernel
def intersect_terrain(
    heights: np.ndarray, rows: np.ndarray, columns: np.ndarray, row_slant: float, column_slant: float
) -> np.ndarray:
    """Return the elevation at which each pulse meets the bilinear surface `heights`. Positions are in raster cells."""
    elevations = np.empty(len(rows))
    start = heights.max() + _MIN_MARCH_STEP
    for pulse in range(len(rows)):
        row = rows[pulse]
        column = columns[pulse]
        above = below = start
        while True:
            clearance = below - _interpolate_height(heights, row + row_slant * below, column + column_slant * below)
            if clearance <= 0:
                break
            above = below
            below -= max(_MARCH_STEP_FRACTION * clearance, _MIN_MARCH_STEP)
        height = below
        for _ in range(_BISECTION_COUNT):
            middle = (above + below) / 2
            height = _interpolate_height(heights, row + row_slant * middle, column + column_slant * middle)
            if middle > height:
                above = middle
            else:
                below = middle
        elevations[pulse] = min(max(height, below), above)
    return elevations


@inline_kernel
def _clip_interval(interval: _Interval, value: float, rate: float, limit: float) -> _Interval:
    """Restrict `interval` to the z with `value + rate * z <= limit`. An empty interval has bottom >= top."""
    bottom, top = interval
    if rate > _EPSILON:
        return bottom, min(top, (limit - value) / rate)
    if rate < -_EPSILON:
        return max(bottom, (limit - value) / rate), top
    if value > limit:
        return np.inf, top
    return interval


@inline_kernel
def _clip_to_quadric(interval: _Interval, shape: int, a: _Line, b: _Line, t: _Line) -> _Interval:
    k_u = _QUADRIC_COEFFICIENTS[shape, 0]
    k_2 = _QUADRIC_COEFFICIENTS[shape, 1]
    k_1 = _QUADRIC_COEFFICIENTS[shape, 2]
    k_0 = _QUADRIC_COEFFICIENTS[shape, 3]
    quadratic = k_u * a[1] * a[1] + b[1] * b[1] + k_2 * t[1] * t[1]
    linear = 2 * (k_u * a[0] * a[1] + b[0] * b[1] + k_2 * t[0] * t[1]) + k_1 * t[1]
    constant = k_u * a[0] * a[0] + b[0] * b[0] + k_2 * t[0] * t[0] + k_1 * t[0] + k_0
    if abs(quadratic) < _EPSILON:
        return _clip_interval(interval, constant, linear, 0.0)
    bottom, top = interval
    root = np.sqrt(max(linear * linear - 4 * quadratic * constant, 0.0))
    if quadratic < 0:  # a pulse steeper than a cone's flank stays inside it
        return bottom, min(top, (root - linear) / (2 * quadratic))
    return max(bottom, (-root - linear) / (2 * quadratic)), min(top, (root - linear) / (2 * quadratic))


@inline_kernel
def _intersect_solid(solid: Any, u: _Line, v: _Line, w: _Line, dilation: float) -> _Interval:
    """Return the elevations between which a pulse is inside `solid`, widened horizontally by `dilation`.

    w is the height above the solid's sheared bottom.
    """
    half_length = max(solid["half_length"] + dilation, 0.01)
    half_width = max(solid["half_width"] + dilation, 0.01)
    height = max(solid["top"] - solid["bottom"], 0.01)
    interval = _clip_interval((-np.inf, np.inf), w[0], w[1], height)
    interval = _clip_interval(interval, -w[0], -w[1], 0.0)
    for sign in (-1.0, 1.0):
        interval = _clip_interval(interval, sign * u[0], sign * u[1], half_length)
        interval = _clip_interval(interval, sign * v[0], sign * v[1], half_width)
        if solid["pitch"] > 0:
            pitch = sign * solid["pitch"]
            limit = height + solid["pitch"] * solid["ridge_half_width"]
            interval = _clip_interval(interval, w[0] + pitch * v[0], w[1] + pitch * v[1], limit)
        if solid["hip"] > 0:
            hip = sign * solid["hip"]
            limit = height + solid["hip"] * solid["ridge_half_length"]
            interval = _clip_interval(interval, w[0] + hip * u[0], w[1] + hip * u[1], limit)
    if solid["shape"] == _BOX or interval[0] >= interval[1]:
        return interval
    a = (u[0] / half_length, u[1] / half_length)
    b = (v[0] / half_width, v[1] / half_width)
    t = (w[0] / height, w[1] / height)
    return _clip_to_quadric(interval, int(solid["shape"]), a, b, t)


@inline_kernel
def _insert_echo(echoes: np.ndarray, pulse: int, z: float, primitive: Any, is_terminal: bool) -> None:
    if z <= echoes[pulse, 0]["z"]:
        return
    slot = 0
    if not is_terminal:
        slot = ECHO_SLOT_COUNT - 1
        if z <= echoes[pulse, slot]["z"]:
            return
        while slot > 1 and echoes[pulse, slot - 1]["z"] < z:
            echoes[pulse, slot] = echoes[pulse, slot - 1]
            slot -= 1
    echo = echoes[pulse, slot]
    echo["z"] = z
    echo["reflectance"] = primitive["reflectance"]
    echo["code"] = int(primitive["code"])


@inline_kernel
def _find_bin_range(pulses: Pulses, low: float, high: float, minimum: float) -> tuple[int, int]:
    """Return the start and stop of the bins that overlap [low, high] on the axis that begins at `minimum`."""
    start = int(np.floor((low - minimum) / pulses.bin_size))
    stop = int(np.floor((high - minimum) / pulses.bin_size)) + 1
    return min(max(start, 0), pulses.bins_per_side), min(max(stop, 0), pulses.bins_per_side)


@inline_kernel
def _sample_texture(texture: np.ndarray, x: float, y: float, z: float) -> float:
    mask = TEXTURE_SIZE - 1
    return texture[int(np.floor(x)) & mask, int(np.floor(y)) & mask, int(np.floor(z)) & mask]


@kernel
def cast_solids(
    solids: np.ndarray, pulses: Pulses, echoes: np.ndarray, texture: np.ndarray, random: np.random.Generator
) -> None:
    """Insert the echoes from `solids`.

    The rim of a beam can echo from a hard edge that its core misses. In a porous solid, candidate echoes follow a
    Poisson process, and are accepted where the periodic `texture` exceeds a threshold that is highest at the surface.
    """
    slant_x = pulses.slant_x
    slant_y = pulses.slant_y
    for solid in solids:
        cos = np.cos(solid["heading"])
        sin = np.sin(solid["heading"])
        half_length = solid["half_length"] + abs(solid["skew"]) * solid["half_width"] + pulses.beam_radius
        half_width = solid["half_width"] + pulses.beam_radius
        half_height = (solid["top"] - solid["bottom"]) / 2
        middle = solid["bottom"] + half_height
        sheared_half_height = half_height + abs(solid["slope_u"]) * half_length + abs(solid["slope_v"]) * half_width
        shadow_x = solid["x"] - slant_x * middle
        shadow_y = solid["y"] - slant_y * middle
        radius_x = half_length * abs(cos) + half_width * abs(sin) + sheared_half_height * abs(slant_x)
        radius_y = half_length * abs(sin) + half_width * abs(cos) + sheared_half_height * abs(slant_y)
        first_row, stop_row = _find_bin_range(pulses, shadow_x - radius_x, shadow_x + radius_x, pulses.min_x)
        first_column, stop_column = _find_bin_range(pulses, shadow_y - radius_y, shadow_y + radius_y, pulses.min_y)
        v_rate = slant_y * cos - slant_x * sin
        u_rate = slant_x * cos + slant_y * sin - solid["skew"] * v_rate
        w_rate = 1 - solid["slope_u"] * u_rate - solid["slope_v"] * v_rate
        min_radius = min(solid["half_width"], half_height)
        surface_depth = 0.1 + 0.35 * min_radius
        texture_scale = 1 / min(0.06 + 0.08 * min_radius, 0.33)
        void_fraction = _INTERIOR_VOID_FRACTION * solid["clumping"]
        clump_extinction = solid["extinction"] / (1 - void_fraction)
        for row in range(first_row, stop_row):
            first_pulse = pulses.bin_offsets[row * pulses.bins_per_side + first_column]
            stop_pulse = pulses.bin_offsets[row * pulses.bins_per_side + stop_column]
            for pulse in range(first_pulse, stop_pulse):
                floor = echoes[pulse, 0]["z"]
                if floor >= middle + sheared_half_height:
                    continue
                dx = pulses.x[pulse] - solid["x"]
                dy = pulses.y[pulse] - solid["y"]
                v = (dy * cos - dx * sin, v_rate)
                u = (dx * cos + dy * sin - solid["skew"] * v[0], u_rate)
                w = (-solid["bottom"] - solid["slope_u"] * u[0] - solid["slope_v"] * v[0], w_rate)
                if solid["extinction"] == 0:
                    rim_bottom, rim_top = _intersect_solid(solid, u, v, w, pulses.beam_radius / 2)
                    if rim_top <= max(rim_bottom, floor):
                        continue
                    bottom, top = _intersect_solid(solid, u, v, w, -pulses.beam_radius / 2)
                    if top > max(bottom, floor):
                        z = top + solid["roughness"] * random.standard_normal()
                        _insert_echo(echoes, pulse, z, solid, random.random() < solid["opacity"])
                    elif random.random() < _RIM_ECHO_PROBABILITY:
                        _insert_echo(echoes, pulse, rim_top, solid, False)
                    continue
                bottom, top = _intersect_solid(solid, u, v, w, 0.0)
                bottom = max(bottom, floor)
                is_in_gap = pulses.is_in_gap[pulse] and solid["code"] == _VEGETATION
                extinction = clump_extinction * _GAP_EXTINCTION_RATIO if is_in_gap else clump_extinction
                z = top
                while z > bottom:
                    z -= random.standard_exponential() / extinction
                    if z <= bottom:
                        break
                    threshold = void_fraction + (solid["clumping"] - void_fraction) * np.exp((z - top) / surface_depth)
                    x = (pulses.x[pulse] + slant_x * z) * texture_scale
                    y = (pulses.y[pulse] + slant_y * z) * texture_scale
                    if _sample_texture(texture, x, y, z * texture_scale * _CLUMP_FLATTENING) < threshold:
                        continue
                    is_terminal = not is_in_gap and random.random() < solid["opacity"]
                    _insert_echo(echoes, pulse, z, solid, is_terminal)
                    if is_terminal or is_in_gap:
                        break
                    z -= _PARTIAL_ECHO_DEPTH


@kernel
def cast_segments(segments: np.ndarray, pulses: Pulses, echoes: np.ndarray, random: np.random.Generator) -> None:
    """Insert the echoes from `segments`. The thicker a segment is against the beam, the more pulses it terminates."""
    for segment in segments:
        start_x = segment["start_x"] - pulses.slant_x * segment["start_z"]
        start_y = segment["start_y"] - pulses.slant_y * segment["start_z"]
        end_x = segment["end_x"] - pulses.slant_x * segment["end_z"]
        end_y = segment["end_y"] - pulses.slant_y * segment["end_z"]
        radius = segment["radius"] + pulses.beam_radius
        opacity = (segment["radius"] / radius) ** 1.5
        low_x = min(start_x, end_x) - radius
        low_y = min(start_y, end_y) - radius
        first_row, stop_row = _find_bin_range(pulses, low_x, max(start_x, end_x) + radius, pulses.min_x)
        first_column, stop_column = _find_bin_range(pulses, low_y, max(start_y, end_y) + radius, pulses.min_y)
        direction_x = end_x - start_x
        direction_y = end_y - start_y
        squared_length = max(direction_x * direction_x + direction_y * direction_y, _EPSILON)
        for row in range(first_row, stop_row):
            first_pulse = pulses.bin_offsets[row * pulses.bins_per_side + first_column]
            stop_pulse = pulses.bin_offsets[row * pulses.bins_per_side + stop_column]
            for pulse in range(first_pulse, stop_pulse):
                dx = pulses.x[pulse] - start_x
                dy = pulses.y[pulse] - start_y
                nearest = (dx * direction_x + dy * direction_y) / squared_length
                squared_distance = dx * dx + dy * dy - nearest * nearest * squared_length
                if squared_distance >= radius * radius:
                    continue
                half_range = np.sqrt((radius * radius - squared_distance) / squared_length)
                low = max(nearest - half_range, 0.0)
                high = min(nearest + half_range, 1.0)
                if low >= high or random.random() >= segment["visibility"]:
                    continue
                fraction = low + (high - low) * random.random()
                z = segment["start_z"] + fraction * (segment["end_z"] - segment["start_z"])
                _insert_echo(echoes, pulse, z, segment, random.random() < opacity)


@kernel
def number_returns(echoes: np.ndarray, dead_zone: float, max_return_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the return number of each echo (0 if it is not recorded) and the number of returns of each pulse.

    An echo is not recorded if it has no reflectance or is less than `dead_zone` below the previous return. The last
    of the `max_return_count` returns is reserved for the terminal echo.
    """
    return_numbers = np.zeros(echoes.shape, np.uint8)
    return_counts = np.zeros(len(echoes), np.uint8)
    for pulse in range(len(echoes)):
        terminal = echoes[pulse, 0]
        previous_z = np.inf
        count = 0
        for slot in range(1, ECHO_SLOT_COUNT):
            z = echoes[pulse, slot]["z"]
            if z <= terminal["z"] or count == max_return_count - 1:
                break
            if z < previous_z - dead_zone:
                count += 1
                return_numbers[pulse, slot] = count
                previous_z = z
        if terminal["reflectance"] > 0 and terminal["z"] < previous_z - dead_zone:
            count += 1
            return_numbers[pulse, 0] = count
        return_counts[pulse] = count
    return return_numbers, return_counts
