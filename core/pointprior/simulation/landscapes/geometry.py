"""Rectangles and curves in the horizontal plane."""

import math
from typing import Any, NamedTuple

import numpy as np


def rotate_vector(x: Any, y: Any, angle: float) -> tuple[Any, Any]:
    """Rotate scalars or arrays anticlockwise about the origin."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    return x * cos - y * sin, x * sin + y * cos


def compute_ramp(values: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """Return 0 where `values` <= 0, rising linearly to 1 at `width`."""
    return np.clip(values / width, 0, 1)


class Rectangle(NamedTuple):
    """Centred on (x, y). Its local axes are u along `heading` and v to the left."""

    x: float
    y: float
    length: float
    width: float
    heading: float = 0.0

    @property
    def area(self) -> float:
        return self.length * self.width

    @property
    def radius(self) -> float:
        return math.hypot(self.length, self.width) / 2

    def locate_point(self, u: Any, v: Any) -> tuple[Any, Any]:
        dx, dy = rotate_vector(u, v, self.heading)
        return self.x + dx, self.y + dy

    def project_point(self, x: Any, y: Any) -> tuple[Any, Any]:
        return rotate_vector(x - self.x, y - self.y, -self.heading)

    def create_child(self, u: float, v: float, length: float, width: float) -> "Rectangle":
        """Return a parallel rectangle centred on the local position (u, v)."""
        x, y = self.locate_point(u, v)
        return Rectangle(x, y, length, width, self.heading)

    def expand_sides(self, distance: float) -> "Rectangle":
        return Rectangle(self.x, self.y, self.length + 2 * distance, self.width + 2 * distance, self.heading)

    def swap_axes(self) -> "Rectangle":
        """Return the same area, with local axes rotated by a right angle."""
        return Rectangle(self.x, self.y, self.width, self.length, self.heading + math.pi / 2)

    def list_corners(self) -> list[tuple[float, float]]:
        signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
        return [self.locate_point(u_sign * self.length / 2, v_sign * self.width / 2) for u_sign, v_sign in signs]

    def list_edges(self, depth: float) -> list["Rectangle"]:
        """Return a strip of `depth` inside each side. The v axis of each points inwards."""
        edges = []
        rectangle = self
        for _ in range(4):
            edges.append(rectangle.create_child(0, (depth - rectangle.width) / 2, rectangle.length, depth))
            rectangle = rectangle.swap_axes()
        return edges

    def split_lengthwise(self, piece_length: float) -> list["Rectangle"]:
        """Return equal pieces of about `piece_length`."""
        piece_count = max(round(self.length / piece_length), 1)
        length = self.length / piece_count
        centres = [(index + 0.5) * length - self.length / 2 for index in range(piece_count)]
        return [self.create_child(u, 0, length, self.width) for u in centres]


class Curve(NamedTuple):
    """The graph of a sine and a kink over the straight axis through (x, y).

    A station is a distance along that axis, and an offset is a distance to the left of the curve.
    """

    x: float
    y: float
    heading: float
    amplitude: float = 0.0
    wavenumber: float = 0.0
    phase: float = 0.0
    kink_slope: float = 0.0

    def project_point(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the station and the offset of each point, to first order in the offset."""
        u, v = rotate_vector(x - self.x, y - self.y, -self.heading)
        slope = self._compute_slope(u)
        secant = np.sqrt(1 + slope * slope)
        offset = (v - self._compute_deflection(u)) / secant
        return u + offset * slope / secant, offset

    def locate_point(self, station: Any, offset: Any = 0.0) -> tuple[Any, Any]:
        angle = np.arctan(self._compute_slope(station))
        u = station - offset * np.sin(angle)
        v = self._compute_deflection(station) + offset * np.cos(angle)
        dx, dy = rotate_vector(u, v, self.heading)
        return self.x + dx, self.y + dy

    def compute_heading(self, station: float) -> float:
        return self.heading + math.atan(self._compute_slope(station))

    def create_chord(self, start: float, end: float, offset: float, width: float) -> Rectangle:
        """Return the rectangle between two stations, centred at `offset`."""
        start_x, start_y = self.locate_point(start, offset)
        end_x, end_y = self.locate_point(end, offset)
        length = math.hypot(end_x - start_x, end_y - start_y)
        heading = math.atan2(end_y - start_y, end_x - start_x)
        return Rectangle(float(start_x + end_x) / 2, float(start_y + end_y) / 2, length, width, heading)

    def _compute_deflection(self, u: Any) -> Any:
        wave = np.sin(self.wavenumber * u + self.phase) - math.sin(self.phase)
        return self.amplitude * wave + self.kink_slope * np.abs(u)

    def _compute_slope(self, u: Any) -> Any:
        wave_slope = self.amplitude * self.wavenumber * np.cos(self.wavenumber * u + self.phase)
        return wave_slope + self.kink_slope * np.sign(u)
