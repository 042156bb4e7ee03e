"""Coordinate reference systems and units, for the readers, the writers and the hosts.

Importing this package does not import pyproj, whose bundled PROJ aborts a host process that has loaded another PROJ.
Only `parse_crs`, `merge_crs_records`, `create_crs` and `Crs.identity` load it.
"""

from pointprior.io.crs.definition import Crs, create_crs, merge_crs_records, parse_crs
from pointprior.io.crs.geokeys import GeoKeys
from pointprior.io.crs.inference import infer_units
from pointprior.io.crs.pdal_metadata import get_las_metadata_units
from pointprior.io.crs.projjson import get_projjson_units
from pointprior.io.crs.units import METRES_PER_UNIT, NO_CRS_NOTE, Units, parse_units

__all__ = [
    "METRES_PER_UNIT",
    "NO_CRS_NOTE",
    "Crs",
    "GeoKeys",
    "Units",
    "create_crs",
    "get_las_metadata_units",
    "get_projjson_units",
    "infer_units",
    "merge_crs_records",
    "parse_crs",
    "parse_units",
]
