"""Conversion of user-defined GeoTIFF keys to WKT by GDAL, whose conversion PDAL also uses."""

import struct
import warnings

from pointprior.io.crs.geokeys import (
    ASCII_TAG,
    DIRECTORY_TAG,
    DOUBLES_TAG,
    KEY_ENTRY,
    USER_DEFINED,
    GeoKey,
    GeoKeys,
    ModelType,
)
from pointprior.io.crs.units import METRES_PER_UNIT

_TIFF_HEADER = struct.Struct("<2sHI")
_TIFF_MAGIC = 42
_FIELD = struct.Struct("<HHI4s")  # tag, type, count, value or offset
_INLINE_SIZE = 4
_ASCII = 2
_SHORT = 3
_DOUBLE = 12
_TYPE_SIZES = {_ASCII: 1, _SHORT: 2, _DOUBLE: 8}
# Width, height, bits per sample, photometric interpretation, strip offset and strip size of a one-pixel image.
_IMAGE_FIELDS = {256: 1, 257: 1, 258: 8, 262: 1, 273: _TIFF_HEADER.size, 279: 1}
_GEOTIFF_VERSION = (1, 1, 0)


def convert_geokeys_to_wkt(keys: GeoKeys) -> str:
    """Return the horizontal CRS of `keys` as WKT, or "" if GDAL finds none."""
    import rasterio

    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        try:
            with rasterio.MemoryFile(_create_tiff(keys)) as file, file.open() as dataset:
                return str(dataset.crs.to_wkt(version="WKT2_2019")) if dataset.crs else ""
        except (rasterio.errors.RasterioError, ValueError):
            return ""


def _create_horizontal_directory(keys: GeoKeys) -> bytes:
    """Return the horizontal keys. A known unit is given by its size, which `_create_tiff` appends to the doubles.

    For an uncommon unit code, the libgeotiff in rasterio's wheel prints that it cannot find PROJ's database.
    """
    model_type = ModelType.PROJECTED if keys.is_projected else keys.get_code(GeoKey.MODEL_TYPE) or ModelType.GEOGRAPHIC
    by_key = {entry[0]: entry for entry in keys.entries if entry[0] < GeoKey.VERTICAL_CRS}
    by_key[GeoKey.MODEL_TYPE] = (GeoKey.MODEL_TYPE, 0, 1, model_type)
    if keys.horizontal_factor not in (None, *METRES_PER_UNIT.values()):
        size_index = len(keys.doubles) // _TYPE_SIZES[_DOUBLE]
        by_key[GeoKey.LINEAR_UNIT] = (GeoKey.LINEAR_UNIT, 0, 1, USER_DEFINED)
        by_key[GeoKey.LINEAR_UNIT_SIZE] = (GeoKey.LINEAR_UNIT_SIZE, DOUBLES_TAG, 1, size_index)
    entries = sorted(by_key.values())
    return b"".join(KEY_ENTRY.pack(*entry) for entry in [(*_GEOTIFF_VERSION, len(entries)), *entries])


def _create_tiff(keys: GeoKeys) -> bytes:
    """Return a one-pixel TIFF file that holds `keys`: header, pixel, field values, then the field directory."""
    fields = [(tag, _SHORT, struct.pack("<H", value)) for tag, value in _IMAGE_FIELDS.items()]
    fields.append((DIRECTORY_TAG, _SHORT, _create_horizontal_directory(keys)))
    whole_size = len(keys.doubles) // _TYPE_SIZES[_DOUBLE] * _TYPE_SIZES[_DOUBLE]
    fields.append((DOUBLES_TAG, _DOUBLE, keys.doubles[:whole_size] + struct.pack("<d", keys.horizontal_factor or 1.0)))
    if keys.text:
        fields.append((ASCII_TAG, _ASCII, keys.text.replace(b"\0", b"|") + b"\0"))

    body = bytearray(2)
    directory = bytearray(struct.pack("<H", len(fields)))
    for tag, field_type, data in fields:
        value = data
        if len(data) > _INLINE_SIZE:
            value = struct.pack("<I", _TIFF_HEADER.size + len(body))
            body += data + bytes(len(data) % 2)
        directory += _FIELD.pack(tag, field_type, len(data) // _TYPE_SIZES[field_type], value)
    next_directory_offset = bytes(4)
    return (
        _TIFF_HEADER.pack(b"II", _TIFF_MAGIC, _TIFF_HEADER.size + len(body)) + body + directory + next_directory_offset
    )
