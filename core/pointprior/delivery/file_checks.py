"""Checks the header of a written LAS file against a profile."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointprior.delivery.profile import LasRequirements
from pointprior.delivery.report import Check
from pointprior.io.las.crs_records import WKT
from pointprior.io.las.header import ADJUSTED_GPS_TIME_BIT, WKT_BIT, RawLasHeader
from pointprior.io.las.header_parser import parse_header
from pointprior.io.registry import FORMATS, find_format
from pointprior.runtime.errors import OutputError

type _Outcome = tuple[bool, str]
"""Whether the header meets a requirement, and a description of what it has."""

_CRS_USER_ID = WKT[0]
_COMPOUND_KEYWORD = "COMPD_CS"
_WKT1_KEYWORDS = (_COMPOUND_KEYWORD, "PROJCS", "GEOGCS")
_NO_DOWNGRADE_REMEDY = "a conversion that may lose data is never made, so convert the file with another tool"


def check_las_extension(path: Path, profile_name: str) -> None:
    """Raise `OutputError` unless `path` names a LAS, LAZ or COPC file."""
    if find_format(path) not in (FORMATS["las"], FORMATS["copc"]):
        raise OutputError(f"{path}: the profile {profile_name} requires a LAS file; end the name with .laz or .las")


def check_las_file(requirements: LasRequirements, path: Path | None) -> Iterator[Check]:
    """Yield a check for each requirement. `path` is None if a host or a later call writes the file."""
    header = None
    if path is not None:
        with path.open("rb") as stream:
            header = parse_header(stream).header
    for key, required_value in requirements.model_dump(exclude_defaults=True).items():
        name, check_header = _HEADER_CHECKS[key]
        if header is None:
            yield Check(name=name, status="unknown", detail="this run did not write the file")
        else:
            is_met, detail = check_header(header, required_value)
            yield Check(name=name, status="pass" if is_met else "fail", detail=detail)


def _check_version(header: RawLasHeader, required_version: str) -> _Outcome:
    version = f"{header['major_version']}.{header['minor_version']}"
    if version == required_version:
        return True, version
    return False, f"{version}, not {required_version}; {_NO_DOWNGRADE_REMEDY}"


def _check_point_format(header: RawLasHeader, point_formats: tuple[int, ...]) -> _Outcome:
    if header.point_format_id in point_formats:
        return True, str(header.point_format_id)
    return False, f"{header.point_format_id}, not one of {list(point_formats)}; {_NO_DOWNGRADE_REMEDY}"


def _check_compression(header: RawLasHeader, must_be_compressed: bool) -> _Outcome:
    description = "LAZ" if header.is_compressed else "uncompressed"
    if header.is_compressed == must_be_compressed:
        return True, description
    return False, f"{description}; end the output's name with {'.laz' if must_be_compressed else '.las'}"


def _check_crs(header: RawLasHeader, requirement: str) -> _Outcome:
    remedy = "assign the CRS to the input"
    records = [record for record in header.records if record.key[0] == _CRS_USER_ID and record.data.strip(b"\0")]
    if not records:
        return False, f"the file has none; {remedy}"
    if requirement == "any":
        return True, "the file has one"
    wkt_record = header.find_record(WKT)
    if wkt_record is None or not header["global_encoding"] & WKT_BIT:
        return False, f"the header does not declare a WKT record; {remedy} as WKT"
    if len(records) > 1:
        return False, f"the file has {len(records)} CRS records, not one; {remedy} as WKT only"
    keyword = wkt_record.data.decode(errors="replace").partition("[")[0].strip()
    if keyword not in _WKT1_KEYWORDS:
        return False, f"the record is not a georeferenced CRS in the WKT of OGC 2001; {remedy} in that form"
    if requirement == "compound_wkt" and keyword != _COMPOUND_KEYWORD:
        return False, f"the WKT has no vertical CRS; {remedy} as a compound CRS"
    return True, f"one WKT record ({keyword})"


def _check_gps_time(header: RawLasHeader, must_be_adjusted: bool) -> _Outcome:
    is_adjusted = bool(header["global_encoding"] & ADJUSTED_GPS_TIME_BIT)
    description = f"the header declares {'adjusted standard GPS time' if is_adjusted else 'GPS week time'}"
    if is_adjusted == must_be_adjusted:
        return True, description
    return False, f"{description}; convert the input's times, which needs the GPS week"


def _check_scale(header: RawLasHeader, required_scale: float) -> _Outcome:
    scales = header.get_array("scales")
    description = ", ".join(f"{scale:g}" for scale in scales)
    if np.allclose(scales, required_scale, atol=0):
        return True, description
    return False, f"{description}, not {required_scale:g}; coordinates are never changed, so rescale the input"


def _check_file_source_id(header: RawLasHeader, required_id: int) -> _Outcome:
    source_id = header["file_source_id"]
    if source_id == required_id:
        return True, str(source_id)
    return False, f"{source_id}, not {required_id}; set it in the input"


_HEADER_CHECKS: dict[str, tuple[str, Callable[[RawLasHeader, Any], _Outcome]]] = {
    "version": ("LAS version", _check_version),
    "point_formats": ("point format", _check_point_format),
    "compressed": ("compression", _check_compression),
    "crs": ("CRS", _check_crs),
    "adjusted_gps_time": ("GPS time", _check_gps_time),
    "scale": ("coordinate scale", _check_scale),
    "file_source_id": ("file source ID", _check_file_source_id),
}
"""For each key of `LasRequirements`, the name of its check and its function."""
