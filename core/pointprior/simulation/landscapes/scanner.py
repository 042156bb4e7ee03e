"""A LiDAR model for landscapes: overlapping strips, scan patterns, multiple returns and specular water."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pointprior.simulation.landscapes.geometry import rotate_vector
from pointprior.simulation.landscapes.primitives import ClassCode, Segment, Solid, stack_primitives
from pointprior.simulation.landscapes.ray_casting import (
    ECHO_DTYPE,
    ECHO_SLOT_COUNT,
    TEXTURE_SIZE,
    Pulses,
    cast_segments,
    cast_solids,
    intersect_terrain,
    number_returns,
)
from pointprior.simulation.landscapes.terrain import BUFFER, Surface
from pointprior.simulation.landscapes.world import World

_MIN_DRONE_DENSITY = 45.0
_MAX_SPARSE_DENSITY = 2.0
_CALIBRATION_PULSE_COUNT = 3000
_MIN_RETURNS_PER_PULSE = 0.5  # limits the pulse density on land when most of a scene is water without returns
_PULSES_PER_BIN = 2
_VEGETATION_HEIGHT_LIMITS = [0.1, 0.5, 1.5]  # the tops of ground, low vegetation and medium vegetation
_MIN_BRIDGE_CLEARANCE = 0.4  # a lower deck is ground
_MIN_DETECTABLE_REFLECTANCE = 0.12  # darker surfaces lose echoes in proportion
_INTENSITY_SCALE = 1000
_WATER_SHORE_CELLS = 2


class Scan(NamedTuple):
    xyz: np.ndarray
    """In scene coordinates."""
    classification: np.ndarray
    intensity: np.ndarray
    return_number: np.ndarray
    number_of_returns: np.ndarray
    point_source_id: np.ndarray

    def get_dimensions(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in self._asdict().items() if name != "xyz"}


class _Strip(NamedTuple):
    source_id: int
    heading: float
    slant_x: float
    slant_y: float
    relative_density: float
    swath_edge: float
    """The strip covers the points whose offset to the left of the scene's centre is below this."""
    nadir_offset: float
    gain: float


@cache
def _get_texture() -> np.ndarray:
    """Return periodic three-dimensional noise, uniformly distributed in [0, 1)."""
    white_noise = np.random.default_rng(0).standard_normal((TEXTURE_SIZE,) * 3, np.float32)
    noise = 4 * ndimage.gaussian_filter(white_noise, 2.5, mode="wrap")
    noise += ndimage.gaussian_filter(white_noise[::-1], 1.2, mode="wrap")
    ranks = noise.ravel().argsort().argsort()
    return (ranks / ranks.size).astype(np.float32).reshape(noise.shape)


class Scanner:
    """A random survey over a window of `world`: the square with `side` at the scene position `corner`."""

    def __init__(self, world: World, corner: np.ndarray, side: float) -> None:
        self.side = side
        self.centre_x, self.centre_y = (corner + side / 2).tolist()
        self.world = world
        self.terrain = world.terrain
        self.random = world.random
        self.is_drone = world.density > _MIN_DRONE_DENSITY and world.draw_bernoulli(0.7)
        if self.is_drone:
            self.beam_radius = world.draw_log_uniform(0.025, 0.09)
        else:
            self.beam_radius = world.draw_log_uniform(0.07, 0.2) * max(world.density / _MAX_SPARSE_DENSITY, 0.1) ** -0.1
        self.dead_zone = world.draw_log_uniform(0.45, 2.8)
        self.max_return_count = world.draw_weighted({2: 0.8, 3: 1.2, 4: 2, 5: 3, 7: 2})
        self.range_sigma = world.draw_log_uniform(0.005, 0.022)
        self.speckle_sigma = world.draw_uniform(0.05, 0.3)
        self.line_spacing_ratio = world.draw_log_uniform(0.6, 1.6 if world.draw_bernoulli(0.7) else 5)
        self.pattern_jitter = world.draw_log_uniform(0.05, 0.5) * (3 if self.is_drone else 1)
        self.is_zigzag = world.draw_bernoulli(0.3)
        self.water_reflectance = world.draw_log_uniform(0.04, 0.7)
        self.water_glint_width = world.draw_log_uniform(15, 150) if world.draw_bernoulli(0.45) else math.inf
        self.strips = self._draw_strips()
        self.patch_noise = world.draw_noise(world.draw_log_uniform(5, 25), octave_count=3, persistence=0.65)
        self.surface_table = np.array(self.terrain.surfaces, np.float32)
        self.is_near_shore = ndimage.maximum_filter(~self.terrain.is_water, 2 * _WATER_SHORE_CELLS + 1)
        self.solids = self._stack_solids()
        self.segments = self._stack_segments()
        self.min_z = float(self.terrain.heights.min())
        tops = (self.terrain.heights, self.solids["top"], self.segments["start_z"], self.segments["end_z"])
        self.max_z = max(float(values.max(initial=self.min_z)) for values in tops)

    def estimate_pulse_density(self, point_density: float) -> float:
        """Return the pulse density that gives about `point_density` returns per square metre."""
        calibration_scan = self.scan_window(_CALIBRATION_PULSE_COUNT / self.side**2)
        returns_per_pulse = len(calibration_scan.xyz) / _CALIBRATION_PULSE_COUNT
        return point_density / max(returns_per_pulse, _MIN_RETURNS_PER_PULSE)

    def scan_window(self, pulse_density: float) -> Scan:
        """Scan the window with `pulse_density` pulses per square metre where all strips overlap."""
        total = sum(strip.relative_density for strip in self.strips)
        scans = [self._scan_strip(strip, pulse_density * strip.relative_density / total) for strip in self.strips]
        return Scan(*(np.concatenate(values) for values in zip(*scans, strict=True)))

    def _draw_strips(self) -> list[_Strip]:
        world = self.world
        if self.is_drone:
            strip_count = world.draw_integer(3, 6)
        elif world.density < _MAX_SPARSE_DENSITY:
            strip_count = world.draw_integer(1, 2)
        else:
            strip_count = world.draw_integer(1 if world.density < _MIN_DRONE_DENSITY / 2 else 2, 4)
        flight_heading = world.draw_angle()
        max_scan_angle = world.draw_uniform(0.45, 0.7) if self.is_drone else world.draw_uniform(0.15, 0.48)
        forward_angle = world.draw_uniform(0.1, 0.3) if self.is_drone or world.draw_bernoulli(0.5) else 0.02
        strips = []
        for strip_index in range(strip_count):
            heading = flight_heading + math.pi * strip_index + world.draw_uniform(-0.05, 0.05)
            if world.draw_bernoulli(0.15):
                heading += math.pi / 2
            along_slant = math.tan(forward_angle) * world.draw_sign()
            across_slant = math.tan(max_scan_angle * world.draw_uniform(0.05, 1))
            slant_x, slant_y = rotate_vector(along_slant, across_slant, heading)
            is_partial = strip_index > 0 and world.draw_bernoulli(0.35)
            strip = _Strip(
                source_id=strip_index + 1,
                heading=heading,
                slant_x=slant_x,
                slant_y=slant_y,
                relative_density=world.draw_uniform(0.7, 1.3),
                swath_edge=self.side * world.draw_uniform(-0.3, 0.4) if is_partial else math.inf,
                nadir_offset=self.side * world.draw_uniform(-0.5, 0.5),
                gain=world.draw_log_uniform(0.88, 1.12),
            )
            strips.append(strip)
        return strips

    def _stack_solids(self) -> np.ndarray:
        """Return the solids in scene coordinates, highest first, so that occluded ones are skipped early."""
        solids = stack_primitives(self.world.solids, Solid._fields)
        solids["x"], solids["y"] = self.terrain.transform_to_scene(solids["x"], solids["y"])
        solids["heading"] += self.terrain.heading
        return solids[np.argsort(-solids["top"], kind="stable")]

    def _stack_segments(self) -> np.ndarray:
        segments = stack_primitives(self.world.segments, Segment._fields)
        for x_name, y_name in (("start_x", "start_y"), ("end_x", "end_y")):
            segments[x_name], segments[y_name] = self.terrain.transform_to_scene(segments[x_name], segments[y_name])
        return segments

    def _scan_strip(self, strip: _Strip, pulse_density: float) -> Scan:
        pulses, echoes = self._emit_pulses(strip, pulse_density)
        cast_solids(self.solids, pulses, echoes, _get_texture(), self.random)
        cast_segments(self.segments, pulses, echoes, self.random)
        self._drop_weak_echoes(echoes[:, 0])
        return_numbers, return_counts = number_returns(echoes, self.dead_zone, self.max_return_count)
        pulse_indices, slots = np.nonzero(return_numbers)
        z = echoes["z"][pulse_indices, slots].astype(np.float64)
        x = pulses.x[pulse_indices] + strip.slant_x * z
        y = pulses.y[pulse_indices] + strip.slant_y * z
        is_inside = (np.abs(x - self.centre_x) < self.side / 2) & (np.abs(y - self.centre_y) < self.side / 2)
        pulse_indices = pulse_indices[is_inside]
        slots = slots[is_inside]
        xyz = np.column_stack([x[is_inside], y[is_inside], z[is_inside]])
        recorded_echoes = echoes[pulse_indices, slots]
        labels = self._compute_labels(xyz, recorded_echoes["code"])
        xyz[:, 2] += self.random.normal(0, self.range_sigma, len(xyz))
        return_counts = return_counts[pulse_indices]
        return Scan(
            xyz=xyz,
            classification=labels,
            intensity=self._compute_intensities(strip, recorded_echoes, return_counts, is_partial=slots > 0),
            return_number=return_numbers[pulse_indices, slots],
            number_of_returns=return_counts,
            point_source_id=np.full(len(xyz), strip.source_id, np.uint16),
        )

    def _emit_pulses(self, strip: _Strip, pulse_density: float) -> tuple[Pulses, np.ndarray]:
        """Return the pulses that can echo inside the scene, sorted into bins, with their ground echoes."""
        x, y = self._draw_scan_pattern(strip, pulse_density)
        ground_z = self._intersect_terrain(x, y, strip.slant_x, strip.slant_y)
        ground_x = x + strip.slant_x * ground_z
        ground_y = y + strip.slant_y * ground_z
        _, lateral_offsets = rotate_vector(ground_x - self.centre_x, ground_y - self.centre_y, -strip.heading)
        is_kept = lateral_offsets < strip.swath_edge
        half_heights = (self.max_z - ground_z) / 2
        for offsets, slant in ((ground_x - self.centre_x, strip.slant_x), (ground_y - self.centre_y, strip.slant_y)):
            is_kept &= np.abs(offsets + slant * half_heights) < self.side / 2 + abs(slant) * half_heights
        indices = np.flatnonzero(is_kept)
        min_x = float(x.min())
        min_y = float(y.min())
        bin_size = math.sqrt(_PULSES_PER_BIN / pulse_density)
        bins_per_side = int(max(x.max() - min_x, y.max() - min_y) / bin_size) + 1
        bin_rows = ((x[indices] - min_x) / bin_size).astype(np.intp)
        bin_columns = ((y[indices] - min_y) / bin_size).astype(np.intp)
        bin_indices = bin_rows * bins_per_side + bin_columns
        bin_offsets = np.cumsum(np.bincount(bin_indices + 1, minlength=bins_per_side**2 + 1))
        indices = indices[np.argsort(bin_indices, kind="stable")]
        nodes = self.terrain.find_scene_nodes(ground_x[indices], ground_y[indices])
        gap_probabilities = self.world.gap_fraction * np.exp(0.6 * self.patch_noise[nodes] - 0.3)
        is_in_gap = self.random.random(len(indices)) < gap_probabilities
        pulses = Pulses(
            x[indices],
            y[indices],
            is_in_gap,
            bin_offsets,
            bins_per_side,
            bin_size,
            min_x,
            min_y,
            strip.slant_x,
            strip.slant_y,
            self.beam_radius,
        )
        echoes = self._create_ground_echoes(nodes, ground_z[indices])
        self._replace_water_echoes(echoes[:, 0], nodes, lateral_offsets[indices] - strip.nadir_offset)
        return pulses, echoes

    def _draw_scan_pattern(self, strip: _Strip, pulse_density: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions at z = 0 of scan lines that cover the scene at every elevation."""
        middle_z = (self.min_z + self.max_z) / 2
        half_relief = (self.max_z - self.min_z) / 2
        half_extent_x = self.side / 2 + abs(strip.slant_x) * half_relief
        half_extent_y = self.side / 2 + abs(strip.slant_y) * half_relief
        cos = abs(math.cos(strip.heading))
        sin = abs(math.sin(strip.heading))
        line_spacing = math.sqrt(self.line_spacing_ratio / pulse_density)
        pulse_spacing = line_spacing / self.line_spacing_ratio
        half_line_count = int((half_extent_x * cos + half_extent_y * sin) / line_spacing) + 2
        half_pulse_count = int((half_extent_x * sin + half_extent_y * cos) / pulse_spacing) + 2
        lines = np.arange(-half_line_count, half_line_count)[:, None]
        steps = np.arange(-half_pulse_count, half_pulse_count)[None, :]
        along = lines + self.random.normal(0, self.pattern_jitter / 2, lines.shape) + self.random.random()
        across = steps + self.random.random(lines.shape)
        swath_position = np.clip(strip.nadir_offset / self.side + 0.3 * steps / half_pulse_count, -1, 1)
        zigzag_amplitude = 0.5 if self.is_zigzag else 0.0
        along = along + zigzag_amplitude * swath_position * (1 - 2 * (lines % 2))
        x, y = rotate_vector(along * line_spacing, across * pulse_spacing, strip.heading)
        is_inside = (np.abs(x) < half_extent_x + line_spacing) & (np.abs(y) < half_extent_y + line_spacing)
        jitter = self.random.uniform(-1, 1, (2, np.count_nonzero(is_inside)))
        jitter *= self.pattern_jitter * min(line_spacing, pulse_spacing)
        centre_x = self.centre_x - strip.slant_x * middle_z
        centre_y = self.centre_y - strip.slant_y * middle_z
        return x[is_inside] + jitter[0] + centre_x, y[is_inside] + jitter[1] + centre_y

    def _intersect_terrain(self, x: np.ndarray, y: np.ndarray, slant_x: float, slant_y: float) -> np.ndarray:
        cell_size = self.terrain.cell_size
        rows = (x + BUFFER) / cell_size
        columns = (y + BUFFER) / cell_size
        return intersect_terrain(self.terrain.heights, rows, columns, slant_x / cell_size, slant_y / cell_size)

    def _create_ground_echoes(self, nodes: tuple[np.ndarray, np.ndarray], ground_z: np.ndarray) -> np.ndarray:
        """Return a row of echoes for each pulse, with those of the ground and its herb layer."""
        pulse_count = len(ground_z)
        surface = Surface(*self.surface_table[self.terrain.surface_indices[nodes]].T)
        patchiness = self.patch_noise[nodes]
        has_rows = surface.row_spacing > 0
        row_phases = 2 * np.pi * self.terrain.x[nodes] / np.where(has_rows, surface.row_spacing, 1)
        row_profile = np.where(has_rows, np.sin(row_phases), 0)
        echoes = np.zeros((pulse_count, ECHO_SLOT_COUNT), ECHO_DTYPE)
        echoes["z"] = -np.inf
        ground = echoes[:, 0]
        ground["z"] = ground_z + surface.roughness * (self.random.standard_normal(pulse_count) + 1.5 * row_profile)
        ground["code"] = ClassCode.GROUND
        reflectance = surface.reflectance * np.exp(0.1 * patchiness)
        ground["reflectance"] = reflectance
        cover = surface.herb_cover * (1 + 0.4 * surface.herb_variation * patchiness + 0.6 * row_profile)
        herb_pulses = np.flatnonzero(self.random.random(pulse_count) < cover)
        variation = np.asarray(surface.herb_variation)[herb_pulses]
        canopy_heights = np.asarray(surface.herb_height)[herb_pulses] * np.exp(
            0.45 * variation * patchiness[herb_pulses]
        )
        penetration = self.random.random(len(herb_pulses)) ** (4 - 3.2 * variation)
        slots = self.random.integers(0, 2, len(herb_pulses))  # terminal or partial
        echoes["z"][herb_pulses, slots] = ground_z[herb_pulses] + canopy_heights * (1 - 0.9 * penetration)
        echoes["code"][herb_pulses, slots] = ClassCode.HIGH_VEGETATION
        echoes["reflectance"][herb_pulses, slots] = reflectance[herb_pulses]
        return echoes

    def _replace_water_echoes(
        self, ground_echoes: np.ndarray, nodes: tuple[np.ndarray, np.ndarray], nadir_distances: np.ndarray
    ) -> None:
        """Make the echoes on water specular: mostly weak or absent, and frequent and bright near the nadir."""
        indices = np.flatnonzero(self.terrain.is_water[nodes])
        water_nodes = (nodes[0][indices], nodes[1][indices])
        return_fraction = self.world.water_return_fraction
        probabilities = return_fraction * np.exp(1.5 * (1 - return_fraction) * self.patch_noise[water_nodes])
        glint = np.zeros(len(indices))
        if math.isfinite(self.water_glint_width):
            glint = np.exp(-((nadir_distances[indices] / self.water_glint_width) ** 2))
        probabilities = probabilities + glint + 0.2 * self.is_near_shore[water_nodes]
        reflectance = self.water_reflectance * self.random.lognormal(2.5 * glint**4, 0.5)
        is_detected = self.random.random(len(indices)) < probabilities
        ground_echoes["code"][indices] = ClassCode.WATER
        ground_echoes["reflectance"][indices] = np.where(is_detected, reflectance, 0)

    def _drop_weak_echoes(self, terminal_echoes: np.ndarray) -> None:
        """Zero the reflectance of some echoes from dark surfaces. Water has its own detection model."""
        thresholds = _MIN_DETECTABLE_REFLECTANCE * self.random.random(len(terminal_echoes))
        is_weak = (terminal_echoes["reflectance"] < thresholds) & (terminal_echoes["code"] != ClassCode.WATER)
        terminal_echoes["reflectance"][is_weak] = 0

    def _compute_labels(self, xyz: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Split the vegetation by its height above the terrain, and relabel decks at ground level as ground."""
        indices = np.flatnonzero((codes == ClassCode.HIGH_VEGETATION) | (codes == ClassCode.BRIDGE))
        raster_positions = (xyz[indices, :2].T + BUFFER) / self.terrain.cell_size
        heights = xyz[indices, 2] - ndimage.map_coordinates(self.terrain.heights, raster_positions, order=1)
        vegetation_labels = ClassCode.GROUND + np.searchsorted(_VEGETATION_HEIGHT_LIMITS, heights)
        deck_labels = np.where(heights < _MIN_BRIDGE_CLEARANCE, ClassCode.GROUND, ClassCode.BRIDGE)
        labels = codes.copy()
        labels[indices] = np.where(codes[indices] == ClassCode.BRIDGE, deck_labels, vegetation_labels)
        return labels

    def _compute_intensities(
        self, strip: _Strip, echoes: np.ndarray, return_counts: np.ndarray, is_partial: np.ndarray
    ) -> np.ndarray:
        point_count = len(echoes)
        brightness = strip.gain * echoes["reflectance"] * self.random.lognormal(0, self.speckle_sigma, point_count)
        is_split = is_partial | (return_counts > 1) | (echoes["code"] == ClassCode.HIGH_VEGETATION)
        energy_fractions = np.where(is_split, self.random.uniform(0.3, 1.25, point_count) / return_counts, 1)
        return np.clip(_INTENSITY_SCALE * brightness * energy_fractions, 1, 65535).astype(np.uint16)
