"""The state of a landscape under construction."""

import math

import numpy as np

from pointprior.simulation.landscapes.geometry import Curve, Rectangle
from pointprior.simulation.landscapes.primitives import ClassCode, Segment, Solid
from pointprior.simulation.landscapes.terrain import BUFFER, Surface, Terrain
from pointprior.simulation.sampling import Sampler

_DARK_MATERIAL_PROBABILITY = 0.04  # wet or black surfaces, which lose echoes as water does
_MAX_SUBJECT_OFFSET = 0.25  # from the scene's centre, as a fraction of its side


class World(Sampler):
    """A terrain and the primitives on it, in layout coordinates. The subject of a landscape is at the origin."""

    def __init__(self, side: float, density: float, random: np.random.Generator) -> None:
        super().__init__(random)
        self.side = side
        self.density = density
        origin_x = side * (0.5 + self.draw_uniform(-_MAX_SUBJECT_OFFSET, _MAX_SUBJECT_OFFSET))
        origin_y = side * (0.5 + self.draw_uniform(-_MAX_SUBJECT_OFFSET, _MAX_SUBJECT_OFFSET))
        self.terrain = Terrain(side, density, (origin_x, origin_y), self.draw_angle())
        self.radius = math.sqrt(2) * (side * (0.5 + _MAX_SUBJECT_OFFSET) + BUFFER)
        """An upper bound on the distance from the origin to any raster node."""
        self.solids: list[Solid] = []
        self.segments: list[Segment] = []
        self.is_leaf_on = self.draw_bernoulli(0.7)
        self.foliage_reflectance = self.draw_log_uniform(0.5, 1.4)
        self.gap_fraction = self.draw_log_uniform(0.04, 0.55)
        """The mean fraction of pulses that foliage cannot terminate."""
        self.water_return_fraction = 1.0

    def draw_position(self) -> tuple[float, float]:
        """Return a uniformly distributed position in the scene."""
        return self.terrain.transform_to_layout(self.draw_uniform(0, self.side), self.draw_uniform(0, self.side))

    def draw_count(self, per_hectare: float) -> int:
        return int(self.random.poisson(per_hectare * self.side**2 / 10_000))

    def draw_curve(self, position: tuple[float, float] | None = None, heading: float | None = None) -> Curve:
        """Return a straight or gently winding curve. `position` and `heading` are random by default."""
        x, y = self.draw_position() if position is None else position
        if heading is None:
            heading = self.draw_angle()
        if self.draw_bernoulli(0.35):
            return Curve(x, y, heading)
        wavenumber = 2 * math.pi / self.draw_log_uniform(220, 900)
        max_slope = self.draw_uniform(0.1, 0.6)
        return Curve(x, y, heading, max_slope / wavenumber, wavenumber, self.draw_angle())

    def draw_noise(self, wavelength: float, octave_count: int = 1, persistence: float = 0.4) -> np.ndarray:
        return self.terrain.draw_fractal(self.random, wavelength, octave_count, persistence)

    def draw_reflectance(self) -> float:
        """Return the reflectance of an artificial material, relative to that of grass."""
        if self.draw_bernoulli(_DARK_MATERIAL_PROBABILITY):
            return self.draw_log_uniform(0.02, 0.15)
        return self.draw_log_uniform(0.2, 1.8)

    def draw_pavement(self) -> Surface:
        return Surface(min(0.7 * self.draw_reflectance(), 1.1), roughness=self.draw_uniform(0, 0.008))

    def add_box(self, code: ClassCode, footprint: Rectangle, bottom: float, top: float, **properties: float) -> None:
        """Add a solid over `footprint`. `properties` are further fields of `Solid`."""
        if "reflectance" not in properties:
            properties["reflectance"] = self.draw_reflectance()
        x, y, length, width, heading = footprint
        self.solids.append(Solid(code, x, y, bottom, top, length / 2, width / 2, heading, **properties))

    def add_post(self, code: ClassCode, x: float, y: float, bottom: float, top: float, radius: float) -> None:
        self.segments.append(Segment(code, x, y, bottom, x, y, top, radius, self.draw_log_uniform(0.2, 1)))

    def add_segments(
        self, code: ClassCode, starts: np.ndarray, ends: np.ndarray, radius: float | np.ndarray, visibility: float = 1.0
    ) -> None:
        """Add a segment from each row (x, y, z) of `starts` to the same row of `ends`."""
        start_x, start_y, start_z = starts.T
        end_x, end_y, end_z = ends.T
        reflectance = self.draw_log_uniform(0.15, 1)
        segments = Segment(code, start_x, start_y, start_z, end_x, end_y, end_z, radius, reflectance, visibility)
        self.segments.append(segments)
