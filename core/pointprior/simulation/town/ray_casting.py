"""Kernels that intersect parallel pulses with solids.

In a solid's frame, a pulse is the line (u + du h, v + dv h, h), parameterised by the height h above the solid's centre.
Each solid visits only the lattice nodes in its shadow. Each pulse keeps its highest echoes, in descending order.
"""

from typing import Any

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.simulation.town.solids import HARD_EXTINCTION, Material

MAX_ECHOES_PER_PULSE = 9
ECHO_DTYPE = np.dtype([("z", "f4"), ("material", "u1"), ("ends_pulse", "?"), ("reflectance", "f4")], align=True)

_RIM_ECHO_PROBABILITY = 0.8
_PARALLEL_TOLERANCE = 1e-9
_MIN_HALF_SIZE = 0.02
_ROOF = int(Material.ROOF)
_FACADE = int(Material.FACADE)
_SHRUB = int(Material.SHRUB)

type _Chord = tuple[float, float, bool]
"""The heights at which a pulse enters and leaves a solid, and whether it enters through the top."""


@inline_kernel
def _clip_chord(chord: _Chord, rate: float, limit: float, is_top_face: bool) -> _Chord:
    """Restrict `chord` to the heights h with `rate * h <= limit`."""
    top, bottom, enters_top = chord
    if rate > _PARALLEL_TOLERANCE:
        if limit / rate < top:
            return limit / rate, bottom, is_top_face
        return chord
    if rate < -_PARALLEL_TOLERANCE:
        return top, max(bottom, limit / rate), enters_top
    if limit < 0:
        return top, np.inf, enters_top
    return chord


@inline_kernel
def _compute_chord(solid: Any, u: float, v: float, du: float, dv: float, dilation: float) -> _Chord:
    """Intersect a pulse with `solid`, widened horizontally by `dilation`. A miss has top <= bottom."""
    half_length = max(solid["half_length"] + dilation, _MIN_HALF_SIZE)
    half_width = max(solid["half_width"] + dilation, _MIN_HALF_SIZE)
    half_height = solid["half_height"]
    if solid["is_ellipsoid"]:
        quadratic = (du / half_length) ** 2 + (dv / half_width) ** 2 + 1 / half_height**2
        half_linear = u * du / half_length**2 + v * dv / half_width**2
        constant = (u / half_length) ** 2 + (v / half_width) ** 2 - 1
        root = np.sqrt(max(half_linear * half_linear - quadratic * constant, 0.0))
        return (-half_linear + root) / quadratic, (-half_linear - root) / quadratic, True
    chord = (half_height, -half_height, True)
    pitch = solid["pitch"]
    hip = solid["hip"]
    for sign in (-1.0, 1.0):
        chord = _clip_chord(chord, sign * du, half_length - sign * u, False)
        chord = _clip_chord(chord, sign * dv, half_width - sign * v, False)
        chord = _clip_chord(chord, 1 + pitch * sign * dv, half_height - pitch * sign * v, True)
        chord = _clip_chord(chord, 1 + hip * sign * du, half_height - hip * (sign * u - half_length + half_width), True)
    return chord


@inline_kernel
def _insert_echo(echoes: np.ndarray, z: float, material: int, ends_pulse: bool, reflectance: float) -> None:
    slot = MAX_ECHOES_PER_PULSE - 1
    if z > echoes[slot]["z"]:
        while slot and echoes[slot - 1]["z"] < z:
            echoes[slot] = echoes[slot - 1]
            slot -= 1
        echo = echoes[slot]
        echo["z"] = z
        echo["material"] = material
        echo["ends_pulse"] = ends_pulse
        echo["reflectance"] = reflectance


@inline_kernel
def _compute_clump_depth(solid: Any, u: float, v: float) -> float:
    """Return the depth of the foliage below the surface of `solid`, which is correlated between adjacent pulses."""
    frequency = 1 + 2.5 * (solid["x"] % 1)
    amplitude = 0.1 * min(solid["half_height"], solid["half_width"], 2) * (1 + solid["y"] % 1)
    u *= frequency
    v *= frequency
    return amplitude * (1 + np.sin(u + 2 * np.sin(0.8 * v)) * np.sin(1.1 * v + 2 * np.sin(0.6 * u)))


@kernel
def _intersect_solid(
    solid: Any,
    u: float,
    v: float,
    du: float,
    dv: float,
    beam_radius: float,
    passes_foliage: bool,
    echoes: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Insert the echoes of one pulse from `solid`. The beam's rim can echo from an edge that its core misses."""
    is_hard = solid["extinction"] >= HARD_EXTINCTION
    is_foliage = not is_hard and solid["material"] >= _SHRUB
    passes_through = passes_foliage and is_foliage
    for is_rim in (True, False):
        if is_rim and not (is_hard and random.random() < _RIM_ECHO_PROBABILITY):
            continue
        dilation = 0.0
        if is_hard:
            dilation = beam_radius if is_rim else -beam_radius / 2
        top, bottom, enters_top = _compute_chord(solid, u, v, du, dv, dilation)
        material = _FACADE if solid["material"] == _ROOF and not enters_top else solid["material"]
        if is_foliage and top > bottom:
            top -= _compute_clump_depth(solid, u + du * top, v + dv * top)
        while top > bottom:
            top -= random.exponential(1 / solid["extinction"])
            if top <= bottom:
                break
            ends_pulse = not (is_rim or passes_through) and random.random() < solid["opacity"]
            _insert_echo(echoes, solid["z"] + top, material, ends_pulse, solid["reflectance"])
            if ends_pulse or is_hard or passes_through:
                break


@kernel
def cast_pulses(
    solids: np.ndarray,
    positions: np.ndarray,
    passes_foliage: np.ndarray,
    lattice_to_pulse: np.ndarray,
    world_to_lattice: np.ndarray,
    centre: np.ndarray,
    reference_height: float,
    slant: np.ndarray,
    beam_radius: float,
    echoes: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Insert the echoes from all `solids` into `echoes`, which has one row per pulse."""
    for solid in solids:
        cos = np.cos(solid["heading"])
        sin = np.sin(solid["heading"])
        shadow_x = solid["x"] - slant[0] * (solid["z"] - reference_height)
        shadow_y = solid["y"] - slant[1] * (solid["z"] - reference_height)
        du = slant[0] * cos + slant[1] * sin
        dv = slant[1] * cos - slant[0] * sin
        starts = [0, 0]
        stops = [0, 0]
        for axis in range(2):
            scale_x = world_to_lattice[axis, 0]
            scale_y = world_to_lattice[axis, 1]
            node_count = lattice_to_pulse.shape[axis]
            middle = scale_x * (shadow_x - centre[0]) + scale_y * (shadow_y - centre[1]) + node_count // 2
            radius = solid["half_length"] * abs(scale_x * cos + scale_y * sin)
            radius += solid["half_width"] * abs(scale_y * cos - scale_x * sin)
            slant_radius = solid["half_height"] * abs(scale_x * slant[0] + scale_y * slant[1])
            radius += slant_radius + 1 + beam_radius * np.hypot(scale_x, scale_y)
            starts[axis] = max(int(middle - radius), 0)
            stops[axis] = min(int(middle + radius) + 1, node_count)
        for row in range(starts[0], stops[0]):
            for column in range(starts[1], stops[1]):
                pulse = lattice_to_pulse[row, column]
                if pulse < 0:
                    continue
                dx = positions[pulse, 0] - shadow_x
                dy = positions[pulse, 1] - shadow_y
                u = dx * cos + dy * sin
                v = dy * cos - dx * sin
                _intersect_solid(solid, u, v, du, dv, beam_radius, passes_foliage[pulse], echoes[pulse], random)


@kernel
def number_returns(echoes: np.ndarray, dead_zone: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the return number of each echo (0 if it is not recorded) and the number of returns of each pulse.

    An echo less than `dead_zone` metres below the previous return is not recorded.
    """
    return_numbers = np.zeros(echoes.shape, np.uint8)
    return_counts = np.zeros(len(echoes), np.uint8)
    for pulse in range(len(echoes)):
        previous_z = np.inf
        for slot in range(MAX_ECHOES_PER_PULSE):
            echo = echoes[pulse, slot]
            if -np.inf < echo["z"] < previous_z - dead_zone:
                return_counts[pulse] += 1
                return_numbers[pulse, slot] = return_counts[pulse]
                previous_z = echo["z"]
            if echo["ends_pulse"]:
                break
    return return_numbers, return_counts
