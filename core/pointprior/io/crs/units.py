"""Conversion between file coordinates and metres."""

import math
from typing import Literal, NamedTuple

import numpy as np

from pointprior.runtime.errors import InputError

METRES_PER_UNIT = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
RADIANS_PER_DEGREE = math.pi / 180
NO_CRS_NOTE = "no CRS, so lengths are taken to be metres; set units if they are not"
UNREADABLE_CRS_NOTE = "the CRS cannot be parsed, so lengths are taken to be metres; set units if they are not"

# Separates the international foot from the US survey foot (2e-6), and tolerates the rounding in WKT.
_UNIT_TOLERANCE = 1e-7
_MIN_METRES_PER_UNIT = 1e-6
_MAX_METRES_PER_UNIT = 1e4
_WGS84_SEMI_MAJOR_AXIS = 6378137.0
_WGS84_ECCENTRICITY_SQUARED = 0.00669438
_ORIGIN_DECIMALS = 3  # of a radian, so that nearby origins give the same tangent plane
_INVERSE_ITERATIONS = 8

type UnitKind = Literal["linear", "angular", "web-mercator"]


def is_same_unit(first_factor: float, second_factor: float) -> bool:
    return math.isclose(first_factor, second_factor, rel_tol=_UNIT_TOLERANCE)


def is_length_unit(metres_per_unit: float) -> bool:
    """Return whether `metres_per_unit` is a plausible size for a unit of coordinates."""
    return _MIN_METRES_PER_UNIT <= metres_per_unit <= _MAX_METRES_PER_UNIT


def correct_unit_factor(unit_name: str, metres_per_unit: float) -> float:
    """Return the factor of a unit. Some writers give a unit that is named as a foot the factor 1."""
    name = unit_name.lower()
    if metres_per_unit != 1 or not ("foot" in name or "feet" in name):
        return metres_per_unit
    return METRES_PER_UNIT["us-ft" if "us" in name else "ft"]


class Units(NamedTuple):
    """The units of a file's coordinates.

    Attributes:
        horizontal: Metres per unit of x and y; radians per unit if `kind` is "angular".
        vertical: Metres per unit of z.
        kind: Angular and Web Mercator coordinates are projected on a local tangent plane.
        notes: The assumptions that were made, for the report.
        is_assumed: Nothing states the horizontal unit, and metres are the default.
    """

    horizontal: float = 1.0
    vertical: float = 1.0
    kind: UnitKind = "linear"
    notes: tuple[str, ...] = ()
    is_assumed: bool = False

    @property
    def is_metric(self) -> bool:
        return self.kind == "linear" and self.horizontal == 1 and self.vertical == 1

    def to_text(self) -> str:
        """Return "horizontal,vertical", as `parse_units` reads it."""
        if self.kind == "linear":
            horizontal = _format_length_unit(self.horizontal)
        elif self.kind == "web-mercator":
            horizontal = "web-mercator"
        else:
            horizontal = "degrees" if is_same_unit(self.horizontal, RADIANS_PER_DEGREE) else "grads"
        return f"{horizontal},{_format_length_unit(self.vertical)}"

    def to_metres(self, xyz: np.ndarray, projection_origin: np.ndarray | None = None) -> np.ndarray:
        """Convert `xyz` to metres in place, and return it.

        `projection_origin` is a point in file coordinates at which the tangent plane touches the ellipsoid. All parts
        of a survey must share it. The default is the first point.
        """
        if self.kind != "linear" and len(xyz):
            longitude, latitude = self._to_radians(xyz)
            if np.abs(latitude).max() > np.pi / 2 or np.abs(longitude).max() > 2 * np.pi:
                largest = np.abs(xyz[:, :2]).max(axis=0)
                raise InputError(
                    f"the CRS is in degrees but the coordinates are not (|x| reaches {largest[0]:g} and |y| "
                    f"{largest[1]:g}); set --units, or correct the CRS"
                )
            origin = self._get_tangent_point(xyz[0] if projection_origin is None else projection_origin)
            xyz[:, 0], xyz[:, 1] = _project_on_tangent_plane(longitude, latitude, origin)
        elif self.horizontal != 1:
            xyz[:, :2] *= self.horizontal
        if self.vertical != 1:
            xyz[:, 2] *= self.vertical
        return xyz

    def from_metres(self, xyz: np.ndarray, projection_origin: np.ndarray | None = None) -> np.ndarray:
        """Return the file coordinates that `to_metres` converts to `xyz` with the same `projection_origin`."""
        converted = xyz / [self.horizontal, self.horizontal, self.vertical]
        if self.kind == "linear":
            return converted
        if projection_origin is None:
            raise ValueError(f"`projection_origin` is required for {self.kind} coordinates, got None.")
        longitude, latitude = _unproject_from_tangent_plane(xyz, self._get_tangent_point(projection_origin))
        if self.kind == "web-mercator":
            longitude = longitude * _WGS84_SEMI_MAJOR_AXIS
            latitude = np.arcsinh(np.tan(latitude)) * _WGS84_SEMI_MAJOR_AXIS
        converted[:, 0] = longitude / self.horizontal
        converted[:, 1] = latitude / self.horizontal
        return converted

    def _get_tangent_point(self, projection_origin: np.ndarray) -> np.ndarray:
        return np.round(self._to_radians(projection_origin), _ORIGIN_DECIMALS)

    def _to_radians(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = xyz[..., 0] * self.horizontal
        y = xyz[..., 1] * self.horizontal
        if self.kind == "angular":
            return x, y
        return x / _WGS84_SEMI_MAJOR_AXIS, np.arctan(np.sinh(y / _WGS84_SEMI_MAJOR_AXIS))


def _project_on_tangent_plane(
    longitude: np.ndarray, latitude: np.ndarray, tangent_point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return east and north in metres. At 100 km from `tangent_point`, the length error is 0.01 %."""
    origin_longitude, origin_latitude = tangent_point
    normal_radius = _WGS84_SEMI_MAJOR_AXIS / np.sqrt(1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    axis_distance = normal_radius * np.cos(latitude)
    equator_distance = normal_radius * (1 - _WGS84_ECCENTRICITY_SQUARED) * np.sin(latitude)
    longitude_offset = longitude - origin_longitude
    east = axis_distance * np.sin(longitude_offset)
    meridian_component = axis_distance * np.cos(longitude_offset) * np.sin(origin_latitude)
    return east, equator_distance * np.cos(origin_latitude) - meridian_component


def _unproject_from_tangent_plane(xyz: np.ndarray, tangent_point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Invert `_project_on_tangent_plane` by fixed-point iteration, with the Jacobian of a sphere."""
    longitude = np.full(len(xyz), tangent_point[0])
    latitude = np.full(len(xyz), tangent_point[1])
    for _ in range(_INVERSE_ITERATIONS):
        east, north = _project_on_tangent_plane(longitude, latitude, tangent_point)
        longitude += (xyz[:, 0] - east) / (_WGS84_SEMI_MAJOR_AXIS * np.cos(latitude))
        latitude += (xyz[:, 1] - north) / _WGS84_SEMI_MAJOR_AXIS
    return longitude, latitude


_NON_LINEAR_UNITS = {
    "degrees": Units(RADIANS_PER_DEGREE, kind="angular"),
    "grads": Units(math.pi / 200, kind="angular"),
    "web-mercator": Units(kind="web-mercator"),
}


def parse_units(text: str) -> Units:
    """Parse one unit ("ft") or a horizontal and a vertical one ("degrees,m"). A number is metres per unit."""
    names = [name.strip() for name in text.lower().split(",")]
    non_linear = _NON_LINEAR_UNITS.get(names[0])
    if non_linear and len(names) == 1:
        return non_linear
    horizontal = non_linear.horizontal if non_linear else _parse_length_unit(names[0])
    vertical = _parse_length_unit(names[-1])
    if len(names) > 2 or horizontal is None or vertical is None:
        raise InputError(
            f"unknown units '{text}'; set `units` to m, ft, us-ft, degrees or a number of metres per unit, "
            "or to horizontal and vertical units as in ft,m"
        )
    return Units(horizontal, vertical, non_linear.kind if non_linear else "linear")


def _parse_length_unit(name: str) -> float | None:
    if name in METRES_PER_UNIT:
        return METRES_PER_UNIT[name]
    try:
        factor = float(name)
    except ValueError:
        return None
    return factor if is_length_unit(factor) else None


def _format_length_unit(metres_per_unit: float) -> str:
    for name, factor in METRES_PER_UNIT.items():
        if is_same_unit(metres_per_unit, factor):
            return name
    return np.format_float_positional(metres_per_unit, precision=12, trim="-")
