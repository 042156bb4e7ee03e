"""One CRS from the WKT, WKT2 and GeoTIFF records of a file.

Each record is converted to PROJJSON. The first record with horizontal axes gives the horizontal CRS. If it has no
height axis, the first record that has one gives the vertical CRS.
"""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from pointprior.io.crs import projjson, wkt
from pointprior.io.crs.geokeys import GeoKey, GeoKeys, ModelType
from pointprior.io.crs.geotiff import convert_geokeys_to_wkt
from pointprior.io.crs.projjson import ProjJson
from pointprior.io.crs.units import (
    NO_CRS_NOTE,
    RADIANS_PER_DEGREE,
    UNREADABLE_CRS_NOTE,
    Units,
    is_same_unit,
    parse_units,
)

_WEB_MERCATOR_CODE = 3857
_CACHE_SIZE = 64
_WKT_START = re.compile(r"\w+\s*\[")
_AUTHORITY_CODE_OR_PROJ_STRING = re.compile(r"\w+:[\w+:]+|\+proj=.*")
# The factors of the various feet differ by less than this, and are no conflict.
_CONFLICT_TOLERANCE = 1e-4
_PARAMETER_DECIMALS = 6


@dataclass(frozen=True)
class Crs:
    """The coordinate reference system of a source.

    Attributes:
        wkt: The merged definition; "" if there is none.
        units: The units in effect. The `units` option overrides those of `wkt`.
        is_complete: False if the records define a location that `wkt` does not represent.
    """

    wkt: str = ""
    units: Units = Units(notes=(NO_CRS_NOTE,), is_assumed=True)  # noqa: RUF009
    is_complete: bool = True

    @property
    def is_known(self) -> bool:
        """Whether the coordinates are georeferenced."""
        return not self.identity.startswith("unknown:")

    @cached_property
    def identity(self) -> str:
        """A string that is equal for equivalent CRSs with equal units, however their files spell them."""
        return f"{_identify_wkt(self.wkt)}:{self.units.to_text()}"

    def with_units(self, units: Units) -> "Crs":
        return replace(self, units=units)


def parse_crs(text: str) -> Crs:
    """Parse WKT, WKT2 or an authority code such as "EPSG:2154". Text that cannot be parsed gives a note."""
    return merge_crs_records((text,))


def create_crs(units: Units) -> Crs:
    """Return a CRS that states `units`, and no location."""
    if units.kind == "web-mercator":
        horizontal = _load_projjson(f"EPSG:{_WEB_MERCATOR_CODE}")
    elif units.kind == "angular":
        horizontal = projjson.create_geographic_crs(units.horizontal)
    else:
        horizontal = projjson.create_local_crs(units.horizontal)
    return Crs(_format_wkt(_add_vertical_crs(horizontal, projjson.create_vertical_crs(units.vertical))), units)


@lru_cache(maxsize=_CACHE_SIZE)
def merge_crs_records(records: tuple[str | GeoKeys, ...], units_override: str | None = None) -> Crs:
    """Merge `records`, which are WKT strings or GeoTIFF keys in descending order of priority.

    Raises:
        InputError: The CRS is geocentric and `units_override` is None, or `units_override` is invalid.
    """
    records = tuple(record for record in records if (record.values if isinstance(record, GeoKeys) else record))
    definitions = [
        _convert_geokeys(record) if isinstance(record, GeoKeys) else _parse_wkt(record) for record in records
    ]
    horizontal_definitions = [crs for crs in definitions if projjson.has_horizontal_axes(crs)]
    horizontal_definitions.sort(key=lambda crs: not projjson.has_location(crs))
    merged = _merge_definitions(horizontal_definitions, definitions)

    if units_override:
        units = parse_units(units_override)
    elif horizontal_definitions:
        units = projjson.get_projjson_units(merged)
        units = units._replace(notes=_describe_unit_conflicts(units, definitions))
    else:
        is_unreadable = any(isinstance(record, str) or record.has_location for record in records)
        default_units = Units(notes=(UNREADABLE_CRS_NOTE if is_unreadable else NO_CRS_NOTE,), is_assumed=True)
        units = get_units_of_vertical_crs(projjson.get_vertical_factor(merged)) or default_units

    has_located_keys = any(isinstance(record, GeoKeys) and record.has_location for record in records)
    is_complete = projjson.has_location(merged) or not has_located_keys
    if not horizontal_definitions:
        return Crs("", units, is_complete)
    for record, definition in zip(records, definitions, strict=True):
        if not isinstance(record, str) or not _WKT_START.match(record):
            continue
        if definition is merged and _load_projjson(record) == merged:  # neither merged nor repaired
            return Crs(record, units, is_complete)
    return Crs(_format_wkt(merged), units, is_complete)


def get_units_of_vertical_crs(vertical_factor: float | None) -> Units | None:
    """Return the units of a file that states only the unit of z, if that is not the metre."""
    if vertical_factor is None or vertical_factor == 1:
        return None
    note = "the CRS states only the unit of z, so x and y are taken to have it too; set units if they do not"
    return Units(vertical_factor, vertical_factor, notes=(note,))


def _merge_definitions(horizontal_definitions: list[ProjJson], definitions: list[ProjJson]) -> ProjJson:
    verticals = [vertical for vertical in map(projjson.get_vertical_crs, definitions) if vertical]
    if not horizontal_definitions:
        return verticals[0] if verticals else {}
    horizontal = horizontal_definitions[0]
    return _add_vertical_crs(horizontal, verticals[0]) if verticals else horizontal


def _add_vertical_crs(horizontal: ProjJson, vertical: ProjJson) -> ProjJson:
    """Return the compound of the two, or `horizontal` itself if `vertical` adds no information to it."""
    if projjson.get_vertical_factor(horizontal) or projjson.is_geocentric(horizontal):
        return horizontal
    implied_factor = projjson.get_projjson_units(horizontal).vertical
    is_implied = is_same_unit(projjson.get_vertical_factor(vertical) or implied_factor, implied_factor)
    if is_implied and vertical.get("name") == "unknown":
        return horizontal
    return projjson.create_compound_crs(horizontal, vertical)


def _describe_unit_conflicts(units: Units, definitions: list[ProjJson]) -> tuple[str, ...]:
    for crs in definitions:
        if not projjson.has_horizontal_axes(crs) or projjson.is_geocentric(crs):
            continue
        other = projjson.get_projjson_units(crs)
        vertical = projjson.get_vertical_factor(crs) or units.vertical
        if max(abs(other.horizontal / units.horizontal - 1), abs(vertical / units.vertical - 1)) > _CONFLICT_TOLERANCE:
            conflict = f"the CRS records disagree on the units ({units.to_text()} and {other.to_text()})"
            return (f"{conflict}; the former are used, so set units if they are wrong",)
    return ()


def _load_projjson(text: str) -> ProjJson:
    """Return the CRS that pyproj finds in `text`, or {}."""
    if "[" not in text and not _AUTHORITY_CODE_OR_PROJ_STRING.fullmatch(text.strip()):
        return {}  # PROJ would search its database for a CRS with a similar name
    import pyproj

    try:
        return dict(pyproj.CRS.from_user_input(text).to_json_dict())
    except (pyproj.exceptions.CRSError, ValueError):
        return {}


def _format_wkt(crs: ProjJson) -> str:
    """Return WKT1, which LAS 1.4 specifies, or WKT2 for a CRS that WKT1 cannot express."""
    import pyproj

    for version in ("WKT1_GDAL", "WKT2_2019"):
        try:
            return str(pyproj.CRS.from_json_dict(crs).to_wkt(version))
        except pyproj.exceptions.CRSError:
            continue
    return ""


def _parse_wkt(text: str) -> ProjJson:
    """Parse `text`. If it is defective, return as much of it as can be recovered."""
    crs = _load_projjson(text)
    if projjson.get_vertical_factor(crs):
        return crs
    crs = _load_projjson(wkt.balance_brackets(text)) or crs
    if not crs and (horizontal_factor := wkt.find_projected_factor(text)):
        crs = projjson.create_local_crs(horizontal_factor)
    vertical_factor = wkt.find_vertical_factor(text)
    if vertical_factor and projjson.has_horizontal_axes(crs):
        return _add_vertical_crs(crs, projjson.create_vertical_crs(vertical_factor))
    return crs


def _convert_geokeys(keys: GeoKeys) -> ProjJson:
    horizontal = _convert_horizontal_geokeys(keys)
    vertical = _convert_vertical_geokeys(keys)
    if not projjson.has_horizontal_axes(horizontal):
        return vertical
    if keys.vertical_factor and projjson.get_vertical_factor(horizontal):
        return projjson.replace_length_unit(horizontal, keys.vertical_factor, is_vertical=True)
    return _add_vertical_crs(horizontal, vertical) if vertical else horizontal


def _convert_horizontal_geokeys(keys: GeoKeys) -> ProjJson:
    code = keys.get_code(GeoKey.PROJECTED_CRS if keys.is_projected else GeoKey.GEODETIC_CRS)
    crs = _load_projjson(f"EPSG:{code}") if code else {}
    if code and not crs:
        crs = _load_projjson(f"ESRI:{code}")
    if keys.has_location and (not crs or keys.get_code(GeoKey.MODEL_TYPE) == ModelType.GEOCENTRIC):
        crs = _load_projjson(convert_geokeys_to_wkt(keys))
    if not projjson.has_location(crs):
        if keys.get_code(GeoKey.MODEL_TYPE) == ModelType.GEOGRAPHIC and not keys.is_projected:
            return projjson.create_geographic_crs(RADIANS_PER_DEGREE)
        return projjson.create_local_crs(keys.horizontal_factor) if keys.horizontal_factor else {}
    if keys.horizontal_factor and not projjson.is_geographic(crs):
        return projjson.replace_length_unit(crs, keys.horizontal_factor, is_vertical=False)
    return crs


def _convert_vertical_geokeys(keys: GeoKeys) -> ProjJson:
    code = keys.get_code(GeoKey.VERTICAL_CRS)
    crs = _load_projjson(f"EPSG:{code}") if code else {}
    factor = keys.vertical_factor
    if crs.get("type") == "VerticalCRS":
        return projjson.replace_length_unit(crs, factor, is_vertical=True) if factor else crs
    if factor is None:
        return {}
    # GeoTIFF 1.0 put datum codes, such as 5103 for NAVD88, in the key of the vertical CRS.
    names = [_get_vertical_datum_name(datum_code) for datum_code in (keys.get_code(GeoKey.VERTICAL_DATUM), code)]
    return projjson.create_vertical_crs(factor, next((name for name in names if name != "unknown"), "unknown"))


def _get_vertical_datum_name(code: int | None) -> str:
    import pyproj

    try:
        datum = pyproj.crs.Datum.from_epsg(code or 0)
    except pyproj.exceptions.CRSError:
        return "unknown"
    return str(datum.name) if "Vertical" in datum.type_name else "unknown"


@lru_cache(maxsize=_CACHE_SIZE)
def _identify_wkt(text: str) -> str:
    """Return the horizontal CRS's authority code, or else a digest of its parameters, and the vertical datum."""
    crs = _load_projjson(text)
    if not projjson.has_location(crs):
        return "unknown"
    import pyproj

    horizontal = pyproj.CRS.from_json_dict(projjson.get_components(crs)[0]).to_2d()
    if authority := horizontal.to_authority():
        name = ":".join(authority)
    else:
        operation = horizontal.coordinate_operation
        parameters: dict[str, float] = {}
        for parameter in operation.params if operation else ():
            if isinstance(parameter.value, float):
                parameters[parameter.name] = round(parameter.value, _PARAMETER_DECIMALS)
        datum_name = horizontal.datum.name if horizontal.datum else ""
        description = json.dumps([datum_name, operation and operation.method_name, parameters], sort_keys=True)
        name = hashlib.sha256(description.encode()).hexdigest()[:16]
    vertical = projjson.get_vertical_crs(crs) or {}
    vertical_datum = vertical.get("datum", {}).get("name", "unknown")
    return name if vertical_datum == "unknown" else f"{name}+{vertical_datum}"
