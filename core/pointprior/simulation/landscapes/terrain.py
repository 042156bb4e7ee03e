"""The raster terrain of a landscape: heights, surface types and occupancy."""

import math
from typing import Any, NamedTuple

import numpy as np

from pointprior.simulation.landscapes.geometry import Rectangle, rotate_vector

BUFFER = 14.0
"""The width of the terrain beyond each side of the scene."""

_MIN_CELL_SIZE = 0.2
_MAX_CELL_SIZE = 0.8
_MAX_NODES_PER_SIDE = 1000
_SPLINE_NOISE_SIGMA = 0.48  # of unit white noise after bicubic B-spline interpolation
_OCTAVE_RATIO = 2.6
_MAX_EARTHWORK_WIDTH = 25.0

type Window = tuple[slice, slice]


class Surface(NamedTuple):
    """A type of ground surface, with its layer of grass or crop."""

    reflectance: float
    roughness: float = 0.0
    herb_height: float = 0.0
    herb_cover: float = 0.0
    """The probability that a pulse echoes from the herb layer."""
    herb_variation: float = 0.5
    """From 0 for a crop of uniform height to 1 for patchy weeds."""
    row_spacing: float = 0.0
    """The period of crop rows or furrows along the layout's x axis; 0 for none."""


class Terrain:
    """Square rasters over the scene and its buffer.

    The rasters are aligned with scene coordinates, in which the scene is [0, side]². Generators use layout coordinates,
    which have their origin at `origin` and are rotated by `heading`. `x` and `y` are those of each raster node.
    """

    def __init__(self, side: float, density: float, origin: tuple[float, float], heading: float) -> None:
        self.side = side
        self.origin = origin
        self.heading = heading
        extent = side + 2 * BUFFER
        cell_size = min(max(1 / math.sqrt(density), _MIN_CELL_SIZE), _MAX_CELL_SIZE)
        self.cell_size = max(cell_size, extent / _MAX_NODES_PER_SIDE)
        self.node_count = math.ceil(extent / self.cell_size) + 1
        axis = np.arange(self.node_count, dtype=np.float32) * self.cell_size - BUFFER
        self.x, self.y = self.transform_to_layout(axis[:, None], axis[None, :])
        self.heights = np.zeros(self.x.shape, np.float32)
        self.surfaces = [Surface(reflectance=1.0)]
        self.surface_indices = np.zeros(self.x.shape, np.int32)
        """Indices into `surfaces`; 0 where no surface has been assigned."""
        self.is_water = np.zeros(self.x.shape, bool)
        self.is_occupied = np.zeros(self.x.shape, bool)
        self.max_plant_heights = np.full(self.x.shape, np.inf, np.float32)

    def transform_to_layout(self, scene_x: Any, scene_y: Any) -> tuple[Any, Any]:
        return rotate_vector(scene_x - self.origin[0], scene_y - self.origin[1], -self.heading)

    def transform_to_scene(self, x: Any, y: Any) -> tuple[Any, Any]:
        dx, dy = rotate_vector(x, y, self.heading)
        return self.origin[0] + dx, self.origin[1] + dy

    def contains_point(self, x: Any, y: Any, buffer: float = BUFFER) -> Any:
        """Return whether layout positions are within `buffer` of the scene."""
        scene_x, scene_y = self.transform_to_scene(x, y)
        centre = self.side / 2
        return (abs(scene_x - centre) < centre + buffer) & (abs(scene_y - centre) < centre + buffer)

    def find_node(self, x: float, y: float) -> tuple[int, int]:
        """Return the index of the raster node nearest to a layout position."""
        scene_x, scene_y = self.transform_to_scene(x, y)
        last_index = self.node_count - 1
        row = int((scene_x + BUFFER) / self.cell_size + 0.5)
        column = int((scene_y + BUFFER) / self.cell_size + 0.5)
        return min(max(row, 0), last_index), min(max(column, 0), last_index)

    def find_nodes(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.find_scene_nodes(*self.transform_to_scene(x, y))

    def find_scene_nodes(self, scene_x: np.ndarray, scene_y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = ((scene_x + BUFFER) / self.cell_size + 0.5).astype(np.intp)
        columns = ((scene_y + BUFFER) / self.cell_size + 0.5).astype(np.intp)
        return rows.clip(0, self.node_count - 1), columns.clip(0, self.node_count - 1)

    def get_height(self, x: float, y: float) -> float:
        return float(self.heights[self.find_node(x, y)])

    def get_corner_heights(self, rectangle: Rectangle) -> list[float]:
        return [self.get_height(x, y) for x, y in rectangle.list_corners()]

    def is_point_free(self, x: float, y: float) -> bool:
        return self.contains_point(x, y) and not self.is_occupied[self.find_node(x, y)]

    def is_rectangle_free(self, rectangle: Rectangle) -> bool:
        """Return whether `rectangle` overlaps the rasters and no occupied node."""
        window, is_inside = self.rasterize_rectangle(rectangle)
        return bool(is_inside.any()) and not self.is_occupied[window][is_inside].any()

    def compute_slopes(self) -> np.ndarray:
        gradient_x, gradient_y = np.gradient(self.heights, self.cell_size)
        return np.sqrt(gradient_x * gradient_x + gradient_y * gradient_y)

    def rasterize_rectangle(self, rectangle: Rectangle) -> tuple[Window, np.ndarray]:
        """Return a window of the rasters, and the mask of `rectangle` in it."""
        window = self.get_window(rectangle)
        u, v = rectangle.project_point(self.x[window], self.y[window])
        return window, (np.abs(u) <= rectangle.length / 2) & (np.abs(v) <= rectangle.width / 2)

    def get_window(self, rectangle: Rectangle) -> Window:
        """Return the slices of the rasters that contain `rectangle`."""
        cos = abs(math.cos(rectangle.heading + self.heading))
        sin = abs(math.sin(rectangle.heading + self.heading))
        half_extents = (
            (rectangle.length * cos + rectangle.width * sin) / 2,
            (rectangle.length * sin + rectangle.width * cos) / 2,
        )
        slices = []
        for centre, half_extent in zip(self.transform_to_scene(rectangle.x, rectangle.y), half_extents, strict=True):
            start = int((centre - half_extent + BUFFER) / self.cell_size)
            stop = int((centre + half_extent + BUFFER) / self.cell_size) + 2
            slices.append(slice(max(start, 0), max(stop, 0)))
        return slices[0], slices[1]

    def register_surface(self, surface: Surface) -> int:
        self.surfaces.append(surface)
        return len(self.surfaces) - 1

    def paint_mask(self, mask: np.ndarray, surface: Surface) -> None:
        self.surface_indices[mask & ~self.is_occupied] = self.register_surface(surface)

    def paint_rectangle(self, rectangle: Rectangle, surface: Surface) -> None:
        window, is_inside = self.rasterize_rectangle(rectangle)
        self.surface_indices[window][is_inside & ~self.is_occupied[window]] = self.register_surface(surface)

    def occupy_rectangle(self, rectangle: Rectangle) -> None:
        window, is_inside = self.rasterize_rectangle(rectangle)
        self.is_occupied[window] |= is_inside

    def grade_rectangle(self, rectangle: Rectangle, level: float, side_slope: float, gradient: float = 0.0) -> None:
        """Cut and fill unoccupied terrain to the plane `level + gradient * u`, with banks of `side_slope`."""
        max_change = max(abs(height - level) for height in self.get_corner_heights(rectangle))
        max_change += abs(gradient) * rectangle.length / 2
        bank_width = min(2 * max_change / side_slope + 1, _MAX_EARTHWORK_WIDTH)
        window = self.get_window(rectangle.expand_sides(bank_width))
        u, v = rectangle.project_point(self.x[window], self.y[window])
        half_length = rectangle.length / 2
        distance = np.hypot(np.maximum(np.abs(u) - half_length, 0), np.maximum(np.abs(v) - rectangle.width / 2, 0))
        plane = level + gradient * np.clip(u, -half_length, half_length)
        # The banks steepen towards `bank_width`, so that they meet the terrain however steep it is.
        tolerance = side_slope * distance / np.maximum(1 - (distance / bank_width) ** 6, 1e-3)
        graded = np.clip(self.heights[window], plane - tolerance, plane + tolerance)
        np.copyto(self.heights[window], graded, where=~self.is_occupied[window])

    def draw_noise(self, random: np.random.Generator, wavelength: float) -> np.ndarray:
        """Return a smooth random raster with unit variance and features of about `wavelength`."""
        knot_spacing = max(wavelength / 3, self.cell_size) / self.cell_size
        positions = np.arange(self.node_count) / knot_spacing + random.random()
        knots = positions.astype(np.intp)
        t = (positions - knots).astype(np.float32)[:, None]
        weights = ((1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, -3 * t**3 + 3 * t**2 + 3 * t + 1, t**3)
        knot_count = knots[-1] + len(weights)
        noise = random.standard_normal((knot_count, knot_count), np.float32) / _SPLINE_NOISE_SIGMA
        for _ in range(2):
            noise = np.ascontiguousarray(noise.T)
            noise = np.asarray(sum(weight / 6 * noise[knots + index] for index, weight in enumerate(weights)))
        return noise

    def draw_fractal(
        self, random: np.random.Generator, wavelength: float, octave_count: int, persistence: float = 0.4
    ) -> np.ndarray:
        """Return a sum of noise rasters, each with a shorter wavelength and `persistence` times the amplitude."""
        fractal = self.draw_noise(random, wavelength)
        for octave in range(1, octave_count):
            fractal += persistence**octave * self.draw_noise(random, wavelength / _OCTAVE_RATIO**octave)
        return fractal
