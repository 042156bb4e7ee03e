"""Inspection and editing of a CRS in PROJJSON (https://proj.org/specifications/projjson.html), without pyproj."""

import copy
from typing import Any

from pointprior.io.crs.units import (
    METRES_PER_UNIT,
    RADIANS_PER_DEGREE,
    UNREADABLE_CRS_NOTE,
    Units,
    correct_unit_factor,
    is_length_unit,
    is_same_unit,
)
from pointprior.runtime.errors import InputError

type ProjJson = dict[str, Any]

_UNIT_NAMES = {"m": "metre", "ft": "foot", "us-ft": "US survey foot"}


def get_components(crs: ProjJson) -> list[ProjJson]:
    """Return the single CRSs in `crs`, horizontal first, without their datum shifts."""
    if "source_crs" in crs:
        return get_components(crs["source_crs"])
    if "components" in crs:
        return [single for component in crs["components"] for single in get_components(component)]
    return [crs]


def _get_axes(crs: ProjJson) -> list[ProjJson]:
    return [axis for single in get_components(crs) for axis in single.get("coordinate_system", {}).get("axis", ())]


def _get_unit_factor(axis: ProjJson) -> float:
    unit = axis.get("unit", "metre")
    if isinstance(unit, dict):
        return correct_unit_factor(unit.get("name", ""), float(unit.get("conversion_factor", 1.0)))
    return RADIANS_PER_DEGREE if unit == "degree" else 1.0


def get_vertical_factor(crs: ProjJson) -> float | None:
    """Return the metres per unit of the height axis, or None if `crs` has no height axis."""
    factors = [_get_unit_factor(axis) for axis in _get_axes(crs) if axis["direction"] == "up"]
    return factors[0] if factors and is_length_unit(factors[0]) else None


def has_horizontal_axes(crs: ProjJson) -> bool:
    axes = _get_axes(crs)
    return len(axes) >= 2 and is_length_unit(_get_unit_factor(axes[0]))


def has_location(crs: ProjJson) -> bool:
    """Return whether `crs` georeferences x and y, and does not merely state their unit."""
    return has_horizontal_axes(crs) and get_components(crs)[0].get("type") != "EngineeringCRS"


def is_geographic(crs: ProjJson) -> bool:
    return bool(get_components(crs)[0].get("coordinate_system", {}).get("subtype") == "ellipsoidal")


def is_geocentric(crs: ProjJson) -> bool:
    return any(axis["direction"].startswith("geocentric") for axis in _get_axes(crs))


def get_projjson_units(crs: ProjJson) -> Units:
    """Return the units of `crs`. Without a height axis, z has the horizontal length unit.

    Raises:
        InputError: The CRS is geocentric.
    """
    vertical = get_vertical_factor(crs)
    if not has_horizontal_axes(crs):
        return Units(vertical=vertical or 1.0, notes=(UNREADABLE_CRS_NOTE,), is_assumed=True)
    if is_geocentric(crs):
        raise InputError(
            "the CRS is geocentric, so z is not the height; reproject the cloud to a map projection, "
            "or pass --units m if the CRS is wrong and z is the height"
        )
    horizontal = _get_unit_factor(_get_axes(crs)[0])
    if is_geographic(crs):
        return Units(horizontal, vertical or 1.0, "angular")
    method_name = get_components(crs)[0].get("conversion", {}).get("method", {}).get("name", "")
    return Units(horizontal, vertical or horizontal, "web-mercator" if "Pseudo Mercator" in method_name else "linear")


def _create_length_unit(metres_per_unit: float) -> ProjJson:
    names = [_UNIT_NAMES[key] for key, factor in METRES_PER_UNIT.items() if is_same_unit(factor, metres_per_unit)]
    return {"type": "LinearUnit", "name": names[0] if names else "unknown", "conversion_factor": metres_per_unit}


def _create_axis(name: str, direction: str, unit: ProjJson | str) -> ProjJson:
    return {"name": name, "abbreviation": name[0], "direction": direction, "unit": unit}


def replace_length_unit(crs: ProjJson, metres_per_unit: float, *, is_vertical: bool) -> ProjJson:
    """Return `crs` with another unit on its height axis, or on its horizontal axes.

    Projection parameters carry their own units, so the projection is unchanged. A changed CRS loses its authority
    code, from which other software would restore the original unit.
    """
    edited = copy.deepcopy(crs)
    for single in get_components(edited):
        for axis in single.get("coordinate_system", {}).get("axis", ()):
            if (axis["direction"] == "up") != is_vertical:
                continue
            if not is_same_unit(_get_unit_factor(axis), metres_per_unit):
                axis["unit"] = _create_length_unit(metres_per_unit)
                for identified in (single, edited):
                    identified.pop("id", None)
                    identified.pop("ids", None)
            elif isinstance(axis.get("unit"), dict):
                axis["unit"]["conversion_factor"] = metres_per_unit  # PROJJSON rounds it to 15 digits
    return edited


def create_local_crs(metres_per_unit: float) -> ProjJson:
    """Return an engineering CRS, which states a unit and no location."""
    unit = _create_length_unit(metres_per_unit)
    axes = [_create_axis("Easting", "east", unit), _create_axis("Northing", "north", unit)]
    return {
        "type": "EngineeringCRS",
        "name": "unknown",
        "datum": {"name": "unknown"},
        "coordinate_system": {"subtype": "Cartesian", "axis": axes},
    }


def create_geographic_crs(radians_per_unit: float) -> ProjJson:
    """Return a geographic CRS on the WGS 84 ellipsoid, with an unknown datum."""
    is_degree = is_same_unit(radians_per_unit, RADIANS_PER_DEGREE)
    unit = {"type": "AngularUnit", "name": "degree" if is_degree else "unknown", "conversion_factor": radians_per_unit}
    axes = [_create_axis("Longitude", "east", unit), _create_axis("Latitude", "north", unit)]
    ellipsoid = {"name": "WGS 84", "semi_major_axis": 6378137, "inverse_flattening": 298.257223563}
    return {
        "type": "GeographicCRS",
        "name": "unknown",
        "datum": {"type": "GeodeticReferenceFrame", "name": "unknown", "ellipsoid": ellipsoid},
        "coordinate_system": {"subtype": "ellipsoidal", "axis": axes},
    }


def create_vertical_crs(metres_per_unit: float, datum_name: str = "unknown") -> ProjJson:
    axis = _create_axis("Height", "up", _create_length_unit(metres_per_unit))
    return {
        "type": "VerticalCRS",
        "name": datum_name,
        "datum": {"type": "VerticalReferenceFrame", "name": datum_name},
        "coordinate_system": {"subtype": "vertical", "axis": [axis]},
    }


def create_compound_crs(horizontal: ProjJson, vertical: ProjJson) -> ProjJson:
    names = [get_components(component)[0].get("name", "unknown") for component in (horizontal, vertical)]
    return {"type": "CompoundCRS", "name": " + ".join(names), "components": [horizontal, vertical]}


def get_vertical_crs(crs: ProjJson) -> ProjJson | None:
    """Return the vertical component of `crs`. The height axis of a 3D CRS gives one with an unknown datum."""
    factor = get_vertical_factor(crs)
    if factor is None:
        return None
    components = [single for single in get_components(crs) if single.get("type") == "VerticalCRS"]
    return components[0] if components else create_vertical_crs(factor)
