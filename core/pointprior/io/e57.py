"""E57 (ASTM E2807), read-only: all the scans in order, each transformed by its pose.

A point that the scanner marked as invalid is withheld, and the index of its scan is its point source ID.
pye57 is an optional dependency, so it is imported only when a file is opened.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pointprior.data.point_records import concatenate_records
from pointprior.io.colour import MAX_8_BIT, MAX_16_BIT
from pointprior.io.crs import Crs, Units, parse_crs
from pointprior.io.format import Format
from pointprior.io.options import ReadOptions
from pointprior.io.source import FileCoordinates, FileSource, RecordChunk
from pointprior.runtime.errors import InputError

_CARTESIAN_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL_FIELDS = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
# The E57 field and the LAS type of each dimension.
_DIMENSIONS = {
    "intensity": ("intensity", "u2"),
    "red": ("colorRed", "u2"),
    "green": ("colorGreen", "u2"),
    "blue": ("colorBlue", "u2"),
    "gps_time": ("timeStamp", "f8"),
    "return_number": ("returnIndex", "u1"),
    "number_of_returns": ("returnCount", "u1"),
}
_LIMITS_STRUCTURES = {
    "intensity": "intensityLimits",
    "colorRed": "colorLimits",
    "colorGreen": "colorLimits",
    "colorBlue": "colorLimits",
}
_BUFFER_POINTS = 200_000


class E57Source(FileSource):
    def __init__(self, path: Path, options: ReadOptions, projection_origin: np.ndarray | None = None) -> None:
        super().__init__(path, options, projection_origin)
        if not find_spec("pye57"):
            raise InputError(f"{path}: reading E57 needs the pye57 package; run pip install pye57")
        with self._open_file() as file:
            scans = [file.get_header(index) for index in range(file.scan_count)]
            self.point_count = sum(scan.point_count for scan in scans)
            fields = {field for scan in scans for field in scan.point_fields}
            has_crs = file.root.isDefined("coordinateMetadata")
            self._crs_text: str = file.root["coordinateMetadata"].value() if has_crs else ""
        dimensions = [(name, dtype) for name, (field, dtype) in _DIMENSIONS.items() if field in fields]
        self._dtype = np.dtype([("xyz", "f8", (3,)), ("withheld", "u1"), ("point_source_id", "u2"), *dimensions])

    @contextmanager
    def _open_file(self) -> Iterator[Any]:
        import pye57

        # Opening the path first gives the operating system's error for a missing or unreadable file.
        with self.translate_errors(pye57.libe57.E57Exception), self.path.open("rb"), pye57.E57(str(self.path)) as file:
            yield file

    def read_declared_crs(self) -> Crs:
        """The standard allows only metres, so a CRS in other units does not describe the coordinates."""
        crs = parse_crs(self._crs_text)
        if crs.units.is_metric or self.options.units:
            return crs.with_units(Units())
        note = f"the CRS is in {crs.units.to_text()}, but E57 specifies metres; set units if the coordinates are not"
        return Crs(units=Units(notes=(note,)))

    def read_records(self, chunk_size: int) -> Generator[RecordChunk]:
        with self._open_file() as file, closing(self._read_scans(file)) as parts:
            pending = [np.empty(0, self._dtype)]
            for start in range(0, max(self.point_count, 1), chunk_size):
                while sum(map(len, pending)) < min(chunk_size, self.point_count - start):
                    part = next(parts, None)
                    if part is None:
                        raise InputError(f"has fewer than its {self.point_count:,} points; copy or export it again")
                    pending.append(part)
                records = concatenate_records(pending)
                pending = [records[chunk_size:]]
                records = records[:chunk_size]
                yield FileCoordinates(records["xyz"]), {name: records[name] for name in (self._dtype.names or ())[1:]}

    def _read_scans(self, file: Any) -> Generator[np.ndarray]:
        for scan_index in range(file.scan_count):
            scan = file.get_header(scan_index)
            if scan.point_count:
                yield from self._read_scan(file, scan, scan_index)

    def _read_scan(self, file: Any, scan: Any, scan_index: int) -> Generator[np.ndarray]:
        from pye57.utils import convert_spherical_to_cartesian

        is_cartesian = _CARTESIAN_FIELDS[0] in scan.point_fields
        axis_fields = _CARTESIAN_FIELDS if is_cartesian else _SPHERICAL_FIELDS
        invalid_field = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
        optional_fields = {invalid_field, *(field for field, _ in _DIMENSIONS.values())} & set(scan.point_fields)
        limits = {field: _read_limits(file, scan, field) for field in optional_fields & set(_LIMITS_STRUCTURES)}
        rotation, translation = _read_pose(scan.node)

        with closing(_read_fields(file, scan, [*axis_fields, *optional_fields])) as buffers:
            for values in buffers:
                xyz = np.column_stack([values[field] for field in axis_fields])
                records = np.zeros(len(xyz), self._dtype)
                records["withheld"] = ~np.isfinite(xyz).all(axis=1) | (values.get(invalid_field, 0) > 0)
                xyz = np.nan_to_num(xyz, posinf=0, neginf=0)
                if not is_cartesian:
                    xyz = convert_spherical_to_cartesian(xyz)
                records["xyz"] = file.to_global(xyz, rotation, translation)
                records["point_source_id"] = scan_index
                for name, (field, _) in _DIMENSIONS.items():
                    if field in values:
                        records[name] = _convert_to_las_range(field, np.nan_to_num(values[field]), limits)
                yield records


def _read_fields(file: Any, scan: Any, fields: Iterable[str]) -> Generator[dict[str, np.ndarray]]:
    """Yield the values of `fields` as float64 views of buffers that the next iteration overwrites."""
    from pye57 import libe57

    arrays = {field: np.empty(_BUFFER_POINTS) for field in fields}
    buffers = libe57.VectorSourceDestBuffer()
    for field, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, field, array, _BUFFER_POINTS, True, True))
    reader = scan.points.reader(buffers)
    try:
        while count := reader.read():
            yield {field: array[:count] for field, array in arrays.items()}
    finally:
        reader.close()


def _read_number(structure: Any, name: str, default: float = 0.0) -> float:
    if not structure.isDefined(name):
        return default
    node = structure[name]
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())


def _read_pose(scan_node: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the quaternion and the translation. Their elements are read by name, since their order is free."""
    rotation = np.array([1.0, 0.0, 0.0, 0.0])
    translation = np.zeros(3)
    if scan_node.isDefined("pose") and scan_node["pose"].isDefined("rotation"):
        quaternion = np.array([_read_number(scan_node["pose"]["rotation"], name) for name in "wxyz"])
        rotation = quaternion if quaternion.any() else rotation
    if scan_node.isDefined("pose") and scan_node["pose"].isDefined("translation"):
        translation = np.array([_read_number(scan_node["pose"]["translation"], name) for name in "xyz"])
    return rotation, translation


def _read_limits(file: Any, scan: Any, field: str) -> tuple[float, float]:
    """Return the declared range of an intensity or colour field, or else the usual range that holds its values."""
    structure_name = _LIMITS_STRUCTURES[field]
    if scan.node.isDefined(structure_name):
        minimum = _read_number(scan.node[structure_name], f"{field}Minimum")
        maximum = _read_number(scan.node[structure_name], f"{field}Maximum")
        if minimum < maximum:
            return minimum, maximum
    minimum = 0.0
    maximum = 1.0
    for values in _read_fields(file, scan, [field]):
        finite_values = np.nan_to_num(values[field], posinf=0, neginf=0)
        minimum = min(minimum, finite_values.min())
        maximum = max(maximum, finite_values.max())
    return minimum, next((limit for limit in (1, MAX_8_BIT, MAX_16_BIT) if maximum <= limit), maximum)


def _convert_to_las_range(field: str, values: np.ndarray, limits: dict[str, tuple[float, float]]) -> np.ndarray:
    if field == "returnIndex":
        return values + 1
    if field not in limits:
        return values
    minimum, maximum = limits[field]
    is_las_intensity = field == "intensity" and minimum >= 0 and 1 < maximum <= MAX_16_BIT
    if not is_las_intensity:
        minimum = min(minimum, 0)  # zero stays zero, so that scans with different limits keep their proportions
        values = (values - minimum) / (max(maximum, 1) - minimum) * MAX_16_BIT
    return np.clip(np.rint(values), 0, MAX_16_BIT)


FORMAT = Format((".e57",), E57Source)
