"""Inference of units from the geometry of a cloud that has no CRS."""

import numpy as np

from pointprior.io.crs.units import METRES_PER_UNIT, RADIANS_PER_DEGREE, Units
from pointprior.runtime.errors import InputError

INFERENCE_POINT_COUNT = 200_000
"""Only this many leading points are examined, so that the result does not depend on the chunk size."""

_MIN_POINT_COUNT = 50
_EXTENT_PERCENTILES = (1, 99)
_MAX_LONGITUDE = 360
_MAX_LATITUDE = 90
_MAX_ANGULAR_EXTENT = 2.0
# A cloud in degrees is this much taller than wide; a mast or a borehole in metres is not.
_MIN_HEIGHT_TO_WIDTH_RATIO = 100
# A cloud narrower than this, and far from the origin, is in degrees even if it is flat.
_MAX_FLAT_ANGULAR_EXTENT = 0.005

# Scale is not observable from shape, so feet are told by a combination that is rare in metres: few points per square
# unit, and tall objects. Of 113 tiles, the limits refuse none in metres and 50 in feet.
_CELL_SIZE = 6.0
_MIN_POINTS_PER_CELL = 8
_MAX_DENSITY_IN_FEET = 4.0  # 43 points/m²
_OBJECT_HEIGHT_RANGE = (2.0, 250.0)  # above it are clouds and noise
_MIN_OBJECT_CELL_COUNT = 50
_OBJECT_HEIGHT_PERCENTILE = 90
_SUSPECT_OBJECT_HEIGHT = 30.0
_MAX_OBJECT_HEIGHT = 45.0
_MAX_TERRAIN_ELEVATION = 9000.0
_MIN_SHARED_CELL_FRACTION = 0.5

DEGREES_NOTE = "no CRS; x and y can only be degrees, and are read as longitude and latitude; set units if they are not"


def infer_units(xyz: np.ndarray, units: Units, name: str, point_count: int | None = None) -> Units:
    """Return the units of the file coordinates `xyz`: `units`, unless they are assumed and the geometry refutes them.

    `xyz` may be the first points of a cloud of `point_count` points.

    Raises:
        InputError: The coordinates are not metres, and their unit or axis order is ambiguous.
    """
    if not units.is_assumed or len(xyz) < _MIN_POINT_COUNT:
        return units
    sample = xyz[:INFERENCE_POINT_COUNT]
    if _is_angular(sample):
        max_y = np.abs(sample[:, 1]).max()
        if max_y > _MAX_LATITUDE:
            raise InputError(
                f"{name}: x and y can only be degrees, but y reaches {max_y:g} and is no latitude; "
                "swap them, as with --columns y,x,z, and pass --units degrees"
            )
        return Units(RADIANS_PER_DEGREE, units.vertical, "angular", (DEGREES_NOTE,))

    object_height = _measure_sparse_object_height(sample, point_count or len(xyz))
    elevation = np.median(sample[:, 2])
    remedy = "pass --units ft or --units us-ft, or --units m if they are metres"
    if object_height > _MAX_OBJECT_HEIGHT:
        evidence = f"its sparse points and objects {object_height:.0f} units tall"
        raise InputError(f"{name}: has no CRS, and {evidence} suggest feet; {remedy}")
    if _MAX_TERRAIN_ELEVATION < elevation < _MAX_TERRAIN_ELEVATION / METRES_PER_UNIT["ft"]:
        raise InputError(f"{name}: has no CRS, and its elevation of {elevation:.0f} units suggests feet; {remedy}")
    if object_height > _SUSPECT_OBJECT_HEIGHT:
        note = f"objects are {object_height:.0f} units tall, so the coordinates may be feet; if so, set units to ft"
        return units._replace(notes=(*units.notes, note))
    return units


def _measure_sparse_object_height(xyz: np.ndarray, point_count: int) -> float:
    """Return the height of the tall objects in `xyz`; 0 if there are too few, or if the cloud is too dense for feet."""
    cells = np.floor((xyz[:, :2] - xyz[:, :2].min(axis=0)) / _CELL_SIZE).astype(np.int64)
    keys = cells[:, 0] << 32 | cells[:, 1]
    _, counts = np.unique(keys, return_counts=True)
    filled_mask = counts >= _MIN_POINTS_PER_CELL
    if filled_mask.sum() < _MIN_OBJECT_CELL_COUNT:
        return 0.0
    density = np.median(counts[filled_mask]) / _CELL_SIZE**2
    if density <= _MAX_DENSITY_IN_FEET and point_count > len(xyz) and _is_shuffled(keys):
        density *= point_count / len(xyz)
    if density > _MAX_DENSITY_IN_FEET:
        return 0.0

    sorted_z = xyz[np.lexsort((xyz[:, 2], keys)), 2]
    ends = np.cumsum(counts)[filled_mask]
    starts = ends - counts[filled_mask]
    heights = sorted_z[ends - 2] - sorted_z[starts + 1]  # without each cell's extremes, which may be noise
    heights = heights[(heights > _OBJECT_HEIGHT_RANGE[0]) & (heights < _OBJECT_HEIGHT_RANGE[1])]
    return float(np.percentile(heights, _OBJECT_HEIGHT_PERCENTILE)) if len(heights) >= _MIN_OBJECT_CELL_COUNT else 0.0


def _is_shuffled(keys: np.ndarray) -> bool:
    """Return whether the points are a thinned sample of a larger cloud, and not a part of it at full density."""
    middle = len(keys) // 2
    return bool(np.isin(keys[middle:], keys[:middle]).mean() > _MIN_SHARED_CELL_FRACTION)


def _is_angular(xyz: np.ndarray) -> bool:
    if not np.abs(xyz[:, :2]).max() <= _MAX_LONGITUDE:
        return False
    low, high = np.percentile(xyz, _EXTENT_PERCENTILES, axis=0)
    extent = high - low
    width = extent[:2].max()
    if extent[:2].min() == 0 or width > _MAX_ANGULAR_EXTENT:
        return False
    is_far_from_origin = np.abs(low[:2]).max() > _MAX_ANGULAR_EXTENT
    is_tall = extent[2] > _MIN_HEIGHT_TO_WIDTH_RATIO * width
    return bool(is_tall or (is_far_from_origin and width < _MAX_FLAT_ANGULAR_EXTENT))
