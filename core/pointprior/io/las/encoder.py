"""The header and the point records of a LAS output. Whatever was not modified is copied bit for bit."""

import copy
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.columns import is_in_integer_range
from pointprior.io.las.crs_records import convert_crs_records_to_wkt
from pointprior.io.las.extra_bytes import ExtraDimension, create_extra_dimension, update_extra_bytes_record
from pointprior.io.las.header import (
    ADJUSTED_GPS_TIME_BIT,
    COMPRESSION_BIT,
    FIRST_EXTENDED_FORMAT,
    HEADER_SIZES,
    LASZIP,
    PROVENANCE,
    TIME_OFFSET_BIT,
    Vlr,
)
from pointprior.io.las.layout_request import LayoutRequest
from pointprior.io.las.points import LasPoints, PointLayout
from pointprior.io.las.totals import PointTotals
from pointprior.io.provenance import encode_provenance
from pointprior.runtime.errors import OutputError

MAX_LEGACY_CODE = 31
_EXTENDED_FORMATS = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
_SCAN_ANGLE_STEP = 0.006  # degrees
# Point formats 6 to 10 have flags for what these class codes mean in formats 0 to 5.
_FLAGS_BY_LEGACY_CODE = {8: "key_point", 12: "overlap"}
_TIME_OFFSET_UNIT = 10**6  # seconds
_ADJUSTED_GPS_TIME_OFFSET = 10**9  # seconds

# COPC's octree describes the input's bytes, and QGIS's record holds the statistics of the input's classes.
_STALE_USER_IDS = (b"copc", b"qgis")
_LASTOOLS_INDEX = (b"LAStools", 30)


def get_las_points(cloud: Cloud) -> LasPoints:
    if not isinstance(cloud.source_records, LasPoints):
        raise TypeError(f"`cloud.source_records` must be LasPoints, got {type(cloud.source_records).__name__}.")
    return cloud.source_records


def can_hold(dimension: laspy.DimensionInfo, values: np.ndarray) -> bool:
    """Return whether a standard dimension can hold `values` without rounding them to integers."""
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return values.dtype.kind in "biuf"
    return is_in_integer_range(values, dimension.min, dimension.max)


class LasEncoder:
    """Encodes chunks that come from one LAS source and have the same modified and dropped dimensions.

    Args:
        first_chunk: Determines the header.
        max_code: The largest class code to write. One above 31 upgrades point formats 0 to 5.
        is_copc: Produce LAS 1.4 with a point format of 6 or more and a 375-byte header, for reordered points.
    """

    def __init__(self, first_chunk: Cloud, max_code: int, *, is_copc: bool = False) -> None:
        points = get_las_points(first_chunk)
        self._source_layout = points.layout
        self._time_shift = 0
        self._predicted_codes = (first_chunk.provenance or {}).get("codes") or ()
        self.header = copy.deepcopy(points.raw_header)
        self.totals = PointTotals()

        format_id = points.layout.format_id
        if is_copc or max_code > MAX_LEGACY_CODE:
            format_id = _EXTENDED_FORMATS.get(format_id, format_id)
        request = LayoutRequest.from_provenance(first_chunk.provenance)
        format_id = request.select_point_format(format_id)
        self.layout = PointLayout(format_id, self._select_extra_dimensions(first_chunk, PointLayout(format_id)))

        self.header.remove_records(lambda record: record.key == LASZIP or record.key[0] in _STALE_USER_IDS)
        if is_copc or points.is_selection:
            self.header.remove_records(lambda record: record.key == _LASTOOLS_INDEX)
        has_legacy_header = format_id >= FIRST_EXTENDED_FORMAT and self.header["minor_version"] < 4
        if is_copc or has_legacy_header or request.is_las_1_4:
            self._convert_header_to_1_4(is_copc)
        if is_copc or has_legacy_header or format_id != points.layout.format_id:
            convert_crs_records_to_wkt(self.header, points.metadata.crs)
        update_extra_bytes_record(self.header, list(self.layout.extra_dimensions.values()))
        if first_chunk.provenance is not None:
            self.header.vlrs.append(Vlr(*PROVENANCE, b"model and settings", encode_provenance(first_chunk.provenance)))

    def _select_extra_dimensions(self, chunk: Cloud, standard: PointLayout) -> list[ExtraDimension]:
        """Return the source's extra dimensions that were not dropped, then the new ones."""
        modified_names = list(chunk.modified_dimensions)
        reserved_names = standard.reserved_names
        self._copied_names: dict[str, str] = {}
        dimensions = []
        for name, dimension in self._source_layout.extra_dimensions.items():
            if name in chunk.dropped_dimensions:
                continue
            # An upgraded point format may have a standard dimension of the same name.
            self._copied_names[name] = f"source_{name}" if name in reserved_names else name
            renamed = dimension.with_name(self._copied_names[name])
            dimensions.append(renamed.without_range() if name in modified_names else renamed)
        for name in modified_names:
            if name in self._copied_names or name in standard.standard_names:
                continue
            if name in reserved_names:
                raise OutputError(f"LAS reserves the dimension name '{name}'; rename the dimension")
            dimensions.append(create_extra_dimension(name, chunk[name]))
        return dimensions

    def _convert_header_to_1_4(self, is_copc: bool) -> None:
        header = self.header
        if header["minor_version"] > 4 and header["global_encoding"] & TIME_OFFSET_BIT:
            # LAS 1.4 has only the fixed offset of adjusted standard GPS time.
            self._time_shift = header["time_offset"] * _TIME_OFFSET_UNIT - _ADJUSTED_GPS_TIME_OFFSET
            header["global_encoding"] = header["global_encoding"] & ~TIME_OFFSET_BIT | ADJUSTED_GPS_TIME_BIT
        header.set_minor_version(4)
        if is_copc:  # its first VLR must be at offset 375
            header.padding += bytes(header.block[HEADER_SIZES[4] :])
            del header.block[HEADER_SIZES[4] :]

    def write_prefix(self, stream: BinaryIO, *, compress: bool, variable_chunks: bool = False) -> lazrs.LazVlr:
        """Write everything that precedes the points, and return the compression settings."""
        layout = self.layout
        self.header["point_format"] = layout.format_id | (COMPRESSION_BIT if compress else 0)
        self.header["point_size"] = layout.dtype.itemsize
        extra_size = layout.dtype.itemsize - layout.standard_size
        laszip = lazrs.LazVlr.new_for_compression(layout.format_id, extra_size, variable_chunks)
        if compress:
            self.header.vlrs.append(Vlr(*LASZIP, b"LAZ", bytes(laszip.record_data())))
        self.header.write_prefix(stream)
        return laszip

    def write_suffix(self, stream: BinaryIO) -> None:
        """Append the EVLRs, and store the totals of all encoded chunks in the header."""
        self.totals.update_header(self.header)
        self.header.write_suffix(stream)

    def encode(self, chunk: Cloud) -> np.ndarray:
        """Return the output records of `chunk`, and add them to `totals`."""
        records = self._copy_records(np.ascontiguousarray(get_las_points(chunk).records))
        for name in chunk.modified_dimensions:
            self._write_dimension(records, name, chunk.labels if name == "classification" else chunk[name])
        if self._source_layout.format_id < FIRST_EXTENDED_FORMAT <= self.layout.format_id:
            self._set_legacy_class_flags(records, chunk)
        if self._time_shift:
            records["gps_time"] += self._time_shift
        self.totals.add_records(self.layout, records)
        return records

    def _copy_records(self, source: np.ndarray) -> np.ndarray:
        source_layout = self._source_layout
        records = np.zeros(len(source), self.layout.dtype)
        source_bytes = source.view(np.uint8).reshape(len(source), source.itemsize)
        record_bytes = records.view(np.uint8).reshape(len(records), records.itemsize)
        is_same_format = self.layout.format_id == source_layout.format_id
        if is_same_format and len(self._copied_names) == len(source_layout.extra_dimensions):
            record_bytes[:, : source.itemsize] = source_bytes
            return records
        if is_same_format:
            record_bytes[:, : source_layout.standard_size] = source_bytes[:, : source_layout.standard_size]
        else:
            self._upgrade_standard_dimensions(source, records)
        for source_name, name in self._copied_names.items():
            records[name] = source[source_name]
        return records

    def _upgrade_standard_dimensions(self, source: np.ndarray, records: np.ndarray) -> None:
        for name in self._source_layout.point_format.dimension_names:
            values = self._source_layout.read_dimension(source, name)
            if name == "scan_angle_rank":
                records["scan_angle"] = np.rint(values / _SCAN_ANGLE_STEP)
            else:
                self.layout.write_standard_dimension(records, name, values)

    def _set_legacy_class_flags(self, records: np.ndarray, chunk: Cloud) -> None:
        """A code that the run's classifier predicts is an ordinary class of its scheme, and sets no flag."""
        source_codes = self._source_layout.read_dimension(get_las_points(chunk).records, "classification")
        for code, flag_name in _FLAGS_BY_LEGACY_CODE.items():
            if code in self._predicted_codes or flag_name in chunk.modified_dimensions:
                continue
            code_mask = source_codes == code
            if code_mask.any():
                flags = self.layout.read_dimension(records, flag_name) | code_mask
                self.layout.write_standard_dimension(records, flag_name, flags)

    def _write_dimension(self, records: np.ndarray, name: str, values: np.ndarray) -> None:
        name = self._copied_names.get(name, name)
        if name in self.layout.extra_dimensions:
            encoded = self.layout.extra_dimensions[name].encode(values)
            if encoded is not None:
                records[name] = encoded
                return
        elif can_hold(self.layout.point_format.dimension_by_name(name), values):
            self.layout.write_standard_dimension(records, name, values)
            return
        raise OutputError(f"the existing dimension '{name}' cannot hold its new values; rename or remove it first")
