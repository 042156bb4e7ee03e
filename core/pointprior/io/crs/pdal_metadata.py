"""The units of a LAS file inside a PDAL pipeline, where pyproj cannot be loaded."""

import base64
from collections.abc import Mapping
from typing import Any

from pointprior.io.crs import wkt
from pointprior.io.crs.definition import get_units_of_vertical_crs
from pointprior.io.crs.geokeys import ASCII_TAG, DIRECTORY_TAG, DOUBLES_TAG, GeoKeys
from pointprior.io.crs.projjson import get_projjson_units, get_vertical_factor, has_horizontal_axes, has_location
from pointprior.io.crs.units import Units

_USER_IDS = ("LASF_Projection", "liblas")
_WKT2_RECORD_ID = 4224
_WKT_RECORD_ID = 2112
_WKT_BIT = 16


def get_las_metadata_units(metadata: Mapping[str, Any]) -> Units | None:
    """Return the units of a LAS file, or None if its records state none.

    PDAL's SRS comes from one record alone, and omits the GeoTIFF unit keys. This adds what the other records state,
    with the priorities of `merge_crs_records`.

    Args:
        metadata: The metadata of `readers.las`, with `global_encoding`, `vlr_<n>` and `srs`.
    """
    payloads = _get_payloads(metadata)
    keys = GeoKeys(*(payloads.get(tag, b"") for tag in (DIRECTORY_TAG, DOUBLES_TAG, ASCII_TAG)))
    text = payloads.get(_WKT2_RECORD_ID, payloads.get(_WKT_RECORD_ID, b"")).decode(errors="replace").strip("\0 ")
    has_wkt_bit = int(metadata.get("global_encoding", 0)) & _WKT_BIT
    is_wkt_first = bool(text) and (has_wkt_bit or _WKT2_RECORD_ID in payloads or not keys.has_location)
    crs = metadata.get("srs", {}).get("json") or {}
    units = get_projjson_units(crs)

    # For GeoTIFF keys without a projection, PDAL reports a local CRS in metres whether or not they state a unit.
    is_stated = has_horizontal_axes(crs) if is_wkt_first else has_location(crs)
    pdal_horizontal = units.horizontal if is_stated else None
    if is_wkt_first:
        horizontal = wkt.find_projected_factor(text) or pdal_horizontal or keys.horizontal_factor
        vertical = wkt.find_vertical_factor(text) or keys.vertical_factor or get_vertical_factor(crs)
    else:
        horizontal = keys.horizontal_factor or pdal_horizontal or wkt.find_projected_factor(text)
        vertical = keys.vertical_factor or get_vertical_factor(crs) or wkt.find_vertical_factor(text)
    if units.kind == "angular":
        return units._replace(vertical=vertical or 1.0)
    if horizontal is None:
        return get_units_of_vertical_crs(vertical)
    return Units(horizontal, vertical or horizontal, units.kind)


def _get_payloads(metadata: Mapping[str, Any]) -> dict[int, bytes]:
    """Return the first payload of each CRS record, by record ID."""
    payloads: dict[int, bytes] = {}
    for name, record in metadata.items():
        if name.startswith("vlr_") and isinstance(record, Mapping) and record.get("user_id") in _USER_IDS:
            payloads.setdefault(int(record["record_id"]), base64.b64decode(record.get("data", "")))
    return payloads
