"""The materials and the geometric primitive of the town."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

HARD_EXTINCTION = 1e6
"""The extinction of a hard surface, in echoes per metre."""


class Material(IntEnum):
    """Ground materials come first, and vegetation last."""

    GRASS = 0
    ROAD = 1
    SOIL = 2
    ROOF = 3
    FACADE = 4
    CHIMNEY = 5
    VEHICLE = 6
    FURNITURE = 7
    WALL = 8
    WIRE = 9
    WATER = 10
    BRIDGE = 11
    HERBS = 12
    SHRUB = 13
    TREE = 14


class Solid(NamedTuple):
    """A box with a pitched top, or an ellipsoid, centred on (x, y, z)."""

    x: float
    y: float
    z: float
    half_length: float
    half_width: float
    half_height: float
    heading: float
    pitch: float
    """The slope of the top across the width."""
    hip: float
    """The slope of the top along the length."""
    is_ellipsoid: bool
    material: Material
    reflectance: float
    extinction: float
    """The mean number of echoes per metre of path."""
    opacity: float
    """The probability that an echo terminates the pulse."""


_INTEGRAL_FIELD_TYPES = {"is_ellipsoid": "?", "material": "u1"}
SOLID_DTYPE = np.dtype([(name, _INTEGRAL_FIELD_TYPES.get(name, "f8")) for name in Solid._fields])
