"""The class codes and geometric primitives of the landscapes."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

type Values = float | np.ndarray
"""One value, or one value for each primitive of a batch."""


class ClassCode(IntEnum):
    OTHER = 1
    GROUND = 2
    LOW_VEGETATION = 3
    MEDIUM_VEGETATION = 4
    HIGH_VEGETATION = 5
    BUILDING = 6
    WATER = 9
    WIRE = 14
    POLE = 15
    BRIDGE = 17
    VEHICLE = 80
    FENCE = 81


class Shape(IntEnum):
    """The quadric that is intersected with a solid's box. The axis of a vault runs along its length."""

    BOX = 0
    ELLIPSOID = 1
    DOME = 2
    PARABOLOID = 3
    CONE = 4
    CYLINDER = 5
    ROUND_VAULT = 6
    PARABOLIC_VAULT = 7


class Solid(NamedTuple):
    """A convex solid: the intersection of a sheared box, its roof planes and a quadric.

    Its local axes are u along `heading` and v to the left. `bottom` and `top` are elevations at (x, y).
    """

    code: Values
    x: Values
    y: Values
    bottom: Values
    top: Values
    half_length: Values
    half_width: Values
    heading: Values = 0.0
    reflectance: Values = 1.0
    shape: Values = Shape.BOX
    pitch: Values = 0.0
    """The downward slope of the top where |v| exceeds `ridge_half_width`."""
    hip: Values = 0.0
    """The downward slope of the top where |u| exceeds `ridge_half_length`."""
    ridge_half_length: Values = 0.0
    ridge_half_width: Values = 0.0
    slope_u: Values = 0.0
    """The vertical shear of the whole solid along u."""
    slope_v: Values = 0.0
    skew: Values = 0.0
    """The horizontal shear, which makes the footprint a parallelogram."""
    roughness: Values = 0.0
    """The standard deviation of the height of a hard surface."""
    extinction: Values = 0.0
    """Echoes per metre of path in a porous solid. 0 denotes a hard surface."""
    opacity: Values = 1.0
    """The probability that an echo terminates the pulse."""
    clumping: Values = 0.0
    """From 0 for a uniform porous solid to 1 for separate clumps of foliage."""


class Segment(NamedTuple):
    """A thin straight cylinder."""

    code: Values
    start_x: Values
    start_y: Values
    start_z: Values
    end_x: Values
    end_y: Values
    end_z: Values
    radius: Values
    reflectance: Values = 0.5
    visibility: Values = 1.0
    """The probability that a pulse that touches the segment echoes from it."""


def stack_primitives(primitives: list[Solid] | list[Segment], field_names: tuple[str, ...]) -> np.ndarray:
    """Return a structured array with one record per primitive. A batch has an array as its x coordinate."""
    scalar_rows = []
    tables = []
    for primitive in primitives:
        if isinstance(primitive[1], np.ndarray):
            tables.append(np.column_stack(np.broadcast_arrays(*primitive)))
        else:
            scalar_rows.append(primitive)
    tables.append(np.array(scalar_rows, np.float64).reshape(-1, len(field_names)))
    table = np.ascontiguousarray(np.concatenate(tables), np.float64)
    return table.view([(name, "f8") for name in field_names])[:, 0]
