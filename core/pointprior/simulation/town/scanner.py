"""A LiDAR model: flight strips of slanted pulses in scan lines, with occlusion, multiple returns and range noise."""

from typing import NamedTuple

import numpy as np

from pointprior.simulation.town.block import Block
from pointprior.simulation.town.ray_casting import ECHO_DTYPE, MAX_ECHOES_PER_PULSE, cast_pulses, number_returns
from pointprior.simulation.town.solids import SOLID_DTYPE, Material

_SPARE_PULSE_COUNT = 64
_MAX_PULSE_BUFFER = 12.0  # metres; tall objects and hills displace slanted echoes horizontally
_TERRAIN_INTERSECTION_ITERATIONS = 4
_STRIP_OFFSET_SIGMAS = [0.06, 0.06, 0.015]
_DETECTION_GAIN = 3  # an echo is detected with probability `_DETECTION_GAIN * reflectance`

# Indexed by ground surface: grass, road, soil, water.
_WATER_SURFACE_INDEX = 3
_SURFACE_ROUGHNESS = np.array([0.03, 0.002, 0.02, 0.01])
_MIN_SURFACE_REFLECTANCE = [0.7, 0.35, 0.7, 0.005]
_MAX_SURFACE_REFLECTANCE = [1.8, 1.2, 1.5, 0.2]

_MATERIAL_COLOURS = {
    Material.GRASS: (105, 135, 70),
    Material.ROAD: (125, 125, 128),
    Material.SOIL: (150, 120, 85),
    Material.ROOF: (160, 85, 65),
    Material.FACADE: (200, 190, 170),
    Material.CHIMNEY: (130, 90, 80),
    Material.VEHICLE: (140, 140, 160),
    Material.FURNITURE: (120, 110, 100),
    Material.WALL: (165, 160, 150),
    Material.WIRE: (80, 80, 80),
    Material.WATER: (50, 70, 80),
    Material.BRIDGE: (130, 130, 130),
    Material.HERBS: (110, 140, 70),
    Material.SHRUB: (75, 110, 55),
    Material.TREE: (60, 95, 50),
}
_PALETTE = np.array([_MATERIAL_COLOURS[material] for material in Material])
_COLOUR_SCALE_TO_16_BITS = 257


class Scan(NamedTuple):
    xyz: np.ndarray
    materials: np.ndarray
    height_above_ground: np.ndarray
    dimensions: dict[str, np.ndarray]


class _Returns(NamedTuple):
    xyz: np.ndarray
    echoes: np.ndarray
    return_numbers: np.ndarray
    return_counts: np.ndarray
    pulse_keys: np.ndarray
    """A uniform random number shared by the returns of a pulse, so that thinning removes whole pulses."""

    def select(self, selection: np.ndarray) -> "_Returns":
        return _Returns(*(values[selection] for values in self))


class _PulseGrid(NamedTuple):
    """Parallel pulses that cross the horizontal plane at `reference_height` on a jittered lattice."""

    positions: np.ndarray
    lattice_to_pulse: np.ndarray
    """The pulse index of each lattice node, or -1."""
    world_to_lattice: np.ndarray
    reference_height: float
    slant: np.ndarray
    """The horizontal displacement of a pulse per metre of height."""


def scan_block(block: Block, point_count: int, random: np.random.Generator) -> Scan:
    """Return exactly `point_count` returns inside `block`."""
    strip_count = int(random.integers(1, 4))
    solids = np.array(block.solids, SOLID_DTYPE)
    pulses_per_strip = (point_count + _SPARE_PULSE_COUNT) / strip_count
    strips: list[_Returns] = []
    while len(strips) < strip_count or sum(len(strip.xyz) for strip in strips) < point_count:
        strips.append(_scan_strip(block, solids, pulses_per_strip, random))
    returns = _Returns(*(np.concatenate(values) for values in zip(*strips, strict=True)))
    kept_indices = np.argpartition(returns.pulse_keys, max(point_count - 1, 0))[:point_count]
    returns = returns.select(np.sort(kept_indices))
    x, y, z = returns.xyz.T
    height_above_ground = z - block.terrain.compute_height(x, y)
    return Scan(returns.xyz, returns.echoes["material"], height_above_ground, _simulate_dimensions(returns, random))


def _simulate_dimensions(returns: _Returns, random: np.random.Generator) -> dict[str, np.ndarray]:
    point_count = len(returns.xyz)
    speckle_sigma = random.uniform(0.08, 0.3)
    brightness = returns.echoes["reflectance"] * random.lognormal(0, speckle_sigma, point_count)
    partial_energy = random.uniform(0.3, 1.4, point_count) / returns.return_counts
    energy_fraction = np.where(returns.return_counts > 1, partial_energy, 1.0)
    colours = _PALETTE[returns.echoes["material"]] * (0.6 + 0.4 * brightness[:, None])
    colours += random.normal(0, 8, (point_count, 3))
    red, green, blue = (np.clip(colours, 0, 255).T * _COLOUR_SCALE_TO_16_BITS).astype(np.uint16)
    return {
        "intensity": np.clip(1000 * brightness * energy_fraction, 1, 65535).astype(np.uint16),
        "return_number": returns.return_numbers,
        "number_of_returns": returns.return_counts,
        "red": red,
        "green": green,
        "blue": blue,
    }


def _scan_strip(block: Block, solids: np.ndarray, pulse_count: float, random: np.random.Generator) -> _Returns:
    grid = _create_pulse_grid(block, pulse_count, random)
    echoes = _create_ground_echoes(block, grid, random)
    beam_radius = random.uniform(0.04, 0.2)
    passes_foliage = random.random(len(grid.positions)) < block.gap_fraction
    cast_pulses(
        solids,
        grid.positions,
        passes_foliage,
        grid.lattice_to_pulse,
        grid.world_to_lattice,
        block.centre,
        grid.reference_height,
        grid.slant,
        beam_radius,
        echoes,
        random,
    )
    dead_zone = random.uniform(0.5, 2.2) * (1 + block.leaf_density * random.random())
    return_numbers, return_counts = number_returns(echoes, dead_zone)
    is_recorded = return_numbers > 0
    pulse_indices = np.nonzero(is_recorded)[0]
    echoes = echoes[is_recorded]
    xy = grid.positions[pulse_indices] + grid.slant * (echoes["z"][:, None] - grid.reference_height)
    xyz = np.column_stack([xy, echoes["z"]])
    noise = random.normal(0, random.uniform(0.006, 0.025), xyz.shape)
    xyz += noise + random.normal(0, _STRIP_OFFSET_SIGMAS)
    is_inside = _compute_chebyshev_norm(xyz[:, :2] - block.centre) < block.side / 2
    is_detected = random.random(len(xyz)) < _DETECTION_GAIN * echoes["reflectance"]
    pulse_keys = random.random(len(grid.positions))[pulse_indices]
    returns = _Returns(xyz, echoes, return_numbers[is_recorded], return_counts[pulse_indices], pulse_keys)
    return returns.select(is_inside & is_detected)


def _create_pulse_grid(block: Block, pulse_count: float, random: np.random.Generator) -> _PulseGrid:
    reference_height = float(block.terrain.compute_height(*block.centre))
    spacing = block.side / np.sqrt(pulse_count) * random.uniform(0.7, 1.4) ** np.array([1, -1])
    heading = random.uniform(0, np.pi)
    azimuth, off_nadir_angle = random.uniform([0, 0.03], [2 * np.pi, 0.5])
    axes = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    slant = np.tan(off_nadir_angle) * np.array([np.cos(azimuth), np.sin(azimuth)])
    half_extent = block.side / 2 + min(_MAX_PULSE_BUFFER, block.side)
    half_shape = np.ceil(half_extent * np.abs(axes).sum(1) / spacing).astype(int)
    lattice = np.mgrid[-half_shape[0] : half_shape[0] + 1, -half_shape[1] : half_shape[1] + 1].reshape(2, -1).T
    offsets = (lattice + random.uniform(-0.3, 0.3, lattice.shape)) * spacing @ axes
    is_emitted = _compute_chebyshev_norm(offsets) < half_extent
    lattice_to_pulse = np.where(is_emitted, np.cumsum(is_emitted) - 1, -1).reshape(2 * half_shape + 1)
    positions = offsets[is_emitted] + block.centre
    return _PulseGrid(positions, lattice_to_pulse, axes / spacing[:, None], reference_height, slant)


def _create_ground_echoes(block: Block, grid: _PulseGrid, random: np.random.Generator) -> np.ndarray:
    """Return an echo buffer for each pulse, with the ground echo in its first slot."""
    pulse_count = len(grid.positions)
    z = np.full(pulse_count, grid.reference_height)
    for _ in range(_TERRAIN_INTERSECTION_ITERATIONS):
        x = grid.positions[:, 0] + grid.slant[0] * (z - grid.reference_height)
        y = grid.positions[:, 1] + grid.slant[1] * (z - grid.reference_height)
        z = block.terrain.compute_height(x, y)
    materials = block.get_ground_materials(x, y)
    surface_indices = np.minimum(materials, _WATER_SURFACE_INDEX)
    roughness = _SURFACE_ROUGHNESS[surface_indices] * random.uniform(0.3, 1.3)
    echoes = np.zeros((pulse_count, MAX_ECHOES_PER_PULSE), ECHO_DTYPE)
    echoes["z"] = -np.inf
    ground_echoes = echoes[:, 0]
    ground_echoes["z"] = z + roughness * random.normal(size=pulse_count)
    ground_echoes["material"] = materials
    ground_echoes["ends_pulse"] = True
    ground_echoes["reflectance"] = random.uniform(_MIN_SURFACE_REFLECTANCE, _MAX_SURFACE_REFLECTANCE)[surface_indices]
    return echoes


def _compute_chebyshev_norm(offsets: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(offsets[:, 0]), np.abs(offsets[:, 1]))
