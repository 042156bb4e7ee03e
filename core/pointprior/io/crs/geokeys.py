"""The GeoTIFF keys of a LAS file (OGC GeoTIFF 1.1), parsed without pyproj."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from pointprior.io.crs.units import METRES_PER_UNIT, is_length_unit

DIRECTORY_TAG = 34735
DOUBLES_TAG = 34736
ASCII_TAG = 34737
USER_DEFINED = 32767

KEY_ENTRY = struct.Struct("<4H")  # key, tag that holds the value (0: the entry itself), count, value or index
_DOUBLE = struct.Struct("<d")


class GeoKey(IntEnum):
    MODEL_TYPE = 1024
    GEODETIC_CRS = 2048
    GEODETIC_DATUM = 2050
    ELLIPSOID = 2056
    SEMI_MAJOR_AXIS = 2057
    PROJECTED_CRS = 3072
    PROJECTION = 3074
    PROJECTION_METHOD = 3075
    LINEAR_UNIT = 3076
    LINEAR_UNIT_SIZE = 3077
    VERTICAL_CRS = 4096
    VERTICAL_DATUM = 4098
    VERTICAL_UNIT = 4099


class ModelType(IntEnum):
    PROJECTED = 1
    GEOGRAPHIC = 2
    GEOCENTRIC = 3


# The length units of GeoTIFF 1.0, section 6.3.1.3, and the later EPSG units that projected CRSs use.
_METRES_PER_EPSG_UNIT = {
    1025: 0.001,
    1033: 0.01,
    9001: METRES_PER_UNIT["m"],
    9002: METRES_PER_UNIT["ft"],
    9003: METRES_PER_UNIT["us-ft"],
    9005: 0.3047972654,  # Clarke's foot
    9014: 1.8288,  # fathom
    9030: 1852.0,  # nautical mile
    9031: 1.0000135965,  # German legal metre
    9033: 792 / 39.37,  # US survey chain
    9034: 7.92 / 39.37,  # US survey link
    9036: 1000.0,
    9037: 0.9143917962,  # Clarke's yard
    9038: 20.1166195164,  # Clarke's chain
    9039: 0.201166195164,  # Clarke's link
    9040: 36 / 39.370147,  # British yard (Sears 1922)
    9041: 12 / 39.370147,  # British foot (Sears 1922)
    9042: 792 / 39.370147,  # British chain (Sears 1922)
    9043: 7.92 / 39.370147,  # British link (Sears 1922)
    9080: 12 / 39.370142,  # Indian foot
    9084: 36 / 39.370142,  # Indian yard
    9094: 6378300 / 20926201,  # Gold Coast foot
    9095: 0.3048007491,  # British foot (1936)
    9096: 0.9144,  # yard
    9097: 20.1168,  # chain
    9098: 0.201168,  # link
    9301: 20.116756,  # British chain (Sears 1922 truncated)
}


@dataclass(frozen=True)
class GeoKeys:
    """The payloads of the three GeoTIFF records."""

    directory: bytes = b""
    doubles: bytes = b""
    text: bytes = b""

    @cached_property
    def entries(self) -> list[tuple[int, ...]]:
        """The entries after the directory's header, sorted, without padding and without dangling references."""
        whole_size = len(self.directory) // KEY_ENTRY.size * KEY_ENTRY.size
        capacities = {DOUBLES_TAG: len(self.doubles) // _DOUBLE.size, ASCII_TAG: len(self.text)}
        entries: dict[int, tuple[int, ...]] = {}
        for key, tag, count, value in KEY_ENTRY.iter_unpack(self.directory[KEY_ENTRY.size : whole_size]):
            if key and tag == 0:
                entries[key] = (key, tag, 1, value)
            elif key and count and value + count <= capacities.get(tag, 0):
                entries[key] = (key, tag, count, value)
        return sorted(entries.values())

    @cached_property
    def values(self) -> dict[int, float]:
        """The numeric value of each key. Keys with code 0, which means undefined, are left out."""
        values: dict[int, float] = {}
        for key, tag, _, value in self.entries:
            if tag == DOUBLES_TAG:
                (values[key],) = _DOUBLE.unpack_from(self.doubles, value * _DOUBLE.size)
            elif tag == 0 and value:
                values[key] = value
        return values

    def get_code(self, key: GeoKey) -> int | None:
        """Return the EPSG code in `key`, or None if the key is absent or user-defined."""
        value = self.values.get(key, USER_DEFINED)
        return int(value) if 0 < value < USER_DEFINED else None

    @property
    def is_projected(self) -> bool:
        model_type = self.get_code(GeoKey.MODEL_TYPE)
        if model_type == ModelType.PROJECTED or self.get_code(GeoKey.PROJECTED_CRS):
            return True
        projection_keys = {GeoKey.PROJECTED_CRS, GeoKey.PROJECTION, GeoKey.PROJECTION_METHOD, GeoKey.LINEAR_UNIT}
        return model_type is None and not projection_keys.isdisjoint(self.values)

    @property
    def has_location(self) -> bool:
        """Whether the keys georeference the coordinates, and do not merely state their units."""
        if self.is_projected:
            keys = (GeoKey.PROJECTED_CRS, GeoKey.PROJECTION, GeoKey.PROJECTION_METHOD)
            return any(self.get_code(key) for key in keys)
        keys = (GeoKey.GEODETIC_CRS, GeoKey.GEODETIC_DATUM, GeoKey.ELLIPSOID)
        return any(self.get_code(key) for key in keys) or GeoKey.SEMI_MAJOR_AXIS in self.values

    @property
    def horizontal_factor(self) -> float | None:
        """Metres per horizontal unit, if a unit key states it. It overrides the unit of an EPSG CRS."""
        code = self.get_code(GeoKey.LINEAR_UNIT)
        factor = _METRES_PER_EPSG_UNIT.get(code or 0) or self.values.get(GeoKey.LINEAR_UNIT_SIZE, 0)
        return factor if is_length_unit(factor) else None

    @property
    def vertical_factor(self) -> float | None:
        """Metres per vertical unit, if a unit key states it. It overrides the unit of an EPSG CRS."""
        if self.values.get(GeoKey.VERTICAL_UNIT) == USER_DEFINED:
            return self.horizontal_factor  # GeoTIFF has no key for the size of a vertical unit
        return _METRES_PER_EPSG_UNIT.get(self.get_code(GeoKey.VERTICAL_UNIT) or 0)
