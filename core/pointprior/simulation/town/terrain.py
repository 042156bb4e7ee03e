"""The town's terrain: a sum of plane waves, optionally cut by straight channels."""

from typing import NamedTuple, Self

import numpy as np

type Coordinates = np.ndarray | float

_CHANNEL_SPACING = 600.0
_MIN_ROAD_CUTTING_DEPTH = 4.5
_MAX_SLOPE_FOR_CHANNEL = 0.04
_MEAN_ELEVATION = 120.0
_WAVELENGTHS = np.array([900, 310, 130, 47, 13, 150.0])  # the last wave forms banks
_RELATIVE_SLOPES = np.array([1, 0.8, 0.5, 0.25, 0.15, 0])
_CHANNEL_BED_WAVE_COUNT = 3


class Channel(NamedTuple):
    """Parallel straight rivers or road cuttings, `_CHANNEL_SPACING` metres apart."""

    normal_heading: float
    offset: float
    half_width: float
    bank_width: float
    depth: float
    has_water: bool

    @classmethod
    def create_random(cls, random: np.random.Generator) -> Self:
        normal_heading = random.uniform(0, np.pi)
        point_on_axis = random.uniform(10, 150, 2)
        offset = float(point_on_axis @ [np.cos(normal_heading), np.sin(normal_heading)])
        half_width, bank_width, depth = np.exp(random.uniform(np.log([3, 0.4, 1.5]), np.log([14, 9, 7])))
        has_water = bool(depth < _MIN_ROAD_CUTTING_DEPTH or random.random() < 0.5)
        return cls(normal_heading, offset, half_width, bank_width, depth, has_water)

    def compute_signed_distance(self, x: Coordinates, y: Coordinates) -> np.ndarray:
        """Return the signed distance of (x, y) from the nearest centre line."""
        distance = x * np.cos(self.normal_heading) + y * np.sin(self.normal_heading) - self.offset
        return (distance + _CHANNEL_SPACING / 2) % _CHANNEL_SPACING - _CHANNEL_SPACING / 2

    def project_to_axis(self, x: Coordinates, y: Coordinates) -> tuple[np.ndarray, np.ndarray]:
        distance = self.compute_signed_distance(x, y)
        return x - distance * np.cos(self.normal_heading), y - distance * np.sin(self.normal_heading)


class Terrain(NamedTuple):
    waves: np.ndarray
    """One row per wave: wave vector x, wave vector y, phase, amplitude and bank steepness (0 for a sine)."""
    channel: Channel | None

    @classmethod
    def create_random(cls, random: np.random.Generator) -> Self:
        wave_count = len(_WAVELENGTHS)
        wavelengths = _WAVELENGTHS * random.uniform(0.7, 1.4, wave_count)
        slopes = np.exp(random.uniform(np.log(0.01), np.log(0.3))) * _RELATIVE_SLOPES
        amplitudes = slopes * wavelengths / (2 * np.pi)
        amplitudes[-1] = random.choice([0, 0.4, 1.0])
        headings, phases = random.uniform(0, 2 * np.pi, (2, wave_count))
        wave_vectors = 2 * np.pi / wavelengths * np.array([np.cos(headings), np.sin(headings)])
        bank_steepness = np.zeros(wave_count)
        bank_steepness[-1] = random.uniform(6, 25)
        waves = np.column_stack([*wave_vectors, phases, amplitudes, bank_steepness])
        has_channel = slopes[0] < _MAX_SLOPE_FOR_CHANNEL and random.random() < 0.6
        return cls(waves, Channel.create_random(random) if has_channel else None)

    def compute_height(self, x: Coordinates, y: Coordinates) -> np.ndarray:
        land_height = _sum_waves(self.waves, x, y)
        channel = self.channel
        if channel is None:
            return land_height
        bed_height = _sum_waves(self.waves[:_CHANNEL_BED_WAVE_COUNT], *channel.project_to_axis(x, y)) - channel.depth
        distance_from_bed = np.abs(channel.compute_signed_distance(x, y)) - channel.half_width
        return bed_height + (land_height - bed_height) * np.clip(distance_from_bed / channel.bank_width, 0, 1)


def _sum_waves(waves: np.ndarray, x: Coordinates, y: Coordinates) -> np.ndarray:
    height = np.full(np.shape(x), _MEAN_ELEVATION)
    for wave_vector_x, wave_vector_y, phase, amplitude, bank_steepness in waves:
        wave = np.sin((wave_vector_x * x + wave_vector_y * y + phase).astype(np.float32))
        height += amplitude * (np.tanh(bank_steepness * wave) if bank_steepness else wave)
    return height
