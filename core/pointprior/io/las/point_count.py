"""Verification of a LAS header's point count against the point data."""

import io
from typing import BinaryIO, NamedTuple

import lazrs
import numpy as np

from pointprior.io.las.header import FIRST_EXTENDED_FORMAT, LASZIP, RawLasHeader
from pointprior.runtime.errors import InputError

_POINTWISE_COMPRESSOR = 1  # LASzip 1.x, which has no chunks
_OFFSET_SIZE = 8
_TABLE_VERSION_SIZE = 4
_TABLE_HEADER_SIZE = 8  # version and chunk count
_MAX_EMPTY_LAZ_DATA_SIZE = 32
_MAX_POINTS_PER_COMPRESSED_BYTE = 10_000
# The arithmetic coder ends a chunk with a few bytes that the decoder does not need.
_MAX_UNUSED_CHUNK_BYTES = 16
# A record after the counted ones is a point if it lies within this many extents of the header's bounds.
_BOUNDS_TOLERANCE = 10


class CountRange(NamedTuple):
    """The inclusive range in which the point data proves the point count to be."""

    minimum: int
    maximum: int


def is_pointwise_compressed(header: RawLasHeader) -> bool:
    return get_laszip_payload(header)[:1] == bytes([_POINTWISE_COMPRESSOR])


def get_laszip_payload(header: RawLasHeader) -> bytes:
    record = header.find_record(LASZIP)
    if record is None:
        raise ValueError("the points are compressed, but the LASzip VLR is missing")
    return record.data


def verify_point_count(stream: BinaryIO, header: RawLasHeader, data_end: int, notes: list[str]) -> int:
    """Return the declared point count that agrees with the point data, which ends at or before `data_end`.

    Raises:
        EOFError: Points are missing.
        InputError: The file has points that the header does not count.
    """
    declared_counts = [header["legacy_point_count"]]
    if header["minor_version"] >= 4:
        declared_counts.insert(0, header["point_count"])
    declared_counts = [count for count in declared_counts if count] or [0]
    measure = _measure_compressed_data if header.is_compressed else _measure_uncompressed_data
    ranges = []
    for count in declared_counts:
        ranges.append(measure(stream, header, data_end, count))
        if ranges[-1].minimum <= count <= ranges[-1].maximum:
            if header["minor_version"] >= 4 and count != header["point_count"]:
                notes.append(f"the 64-bit point count is {header['point_count']:,}; the legacy count {count:,} is used")
            if _sum_return_counts(header) > count:
                notes.append(f"the header's counts by return exceed its {count:,} points")
            return count
    count = declared_counts[0]
    if count > ranges[0].maximum:
        raise EOFError(f"the header counts {count:,} points but at most {ranges[0].maximum:,} are there")
    raise InputError(
        f"the header counts {count:,} points but at least {ranges[0].minimum:,} are there; "
        "repair the header, for example with lasinfo -repair"
    )


def _sum_return_counts(header: RawLasHeader) -> int:
    field_name = "return_counts" if header["minor_version"] >= 4 else "legacy_return_counts"
    return sum(header.get_array(field_name).tolist())


def _measure_uncompressed_data(stream: BinaryIO, header: RawLasHeader, data_end: int, count: int) -> CountRange:
    start = header["point_data_offset"]
    point_size = header["point_size"]
    capacity = (data_end - start) // point_size
    if count >= capacity:
        return CountRange(capacity, capacity)
    stream.seek(start + count * point_size)
    is_point = _is_point_record(stream.read(point_size), header, count)
    return CountRange(capacity if is_point else count, capacity)


def _is_point_record(record: bytes, header: RawLasHeader, count: int) -> bool:
    """Tell an uncounted point from padding and from other trailing data."""
    if len(set(record)) == 1:
        return False
    if count == 0:
        return not record[2:].startswith(b"LASF_")  # an interrupted writer leaves neither a count nor bounds
    with np.errstate(over="ignore", invalid="ignore"):
        xyz = np.frombuffer(record, "<i4", 3) * header.get_array("scales") + header.get_array("offsets")
        low, high = header.bounds
        tolerance = _BOUNDS_TOLERANCE * max((high - low).max(), 1)
        return bool(((low - tolerance <= xyz) & (xyz <= high + tolerance)).all())


def _measure_compressed_data(stream: BinaryIO, header: RawLasHeader, data_end: int, count: int) -> CountRange:
    start = header["point_data_offset"]
    data_size = data_end - start
    if count == 0 and data_size <= _MAX_EMPTY_LAZ_DATA_SIZE:
        return CountRange(0, 0)
    payload = get_laszip_payload(header)
    laszip = lazrs.LazVlr(payload)
    if laszip.item_size() != header["point_size"]:
        raise ValueError(f"the LASzip VLR has records of {laszip.item_size()} bytes, not {header['point_size']}")
    capacity = data_size * _MAX_POINTS_PER_COMPRESSED_BYTE
    if is_pointwise_compressed(header):
        return CountRange(1, capacity)  # missing points are detected while they are decoded

    _check_chunk_table(stream, start, data_end)
    stream.seek(start)
    table = lazrs.read_chunk_table(stream, laszip)
    if sum(size for _, size in table) > data_size:
        raise ValueError("the LAZ chunk table exceeds the point data")
    maximum = sum(point_count for point_count, _ in table)
    if laszip.uses_variable_size_chunks() or not table:
        return CountRange(maximum, min(maximum, capacity))

    # With a fixed chunk size, the table does not state how full the last chunk is.
    last_capacity, last_size = table[-1]
    preceding_count = maximum - last_capacity
    stream.seek(start + _OFFSET_SIZE + sum(size for _, size in table[:-1]))
    if header.point_format_id >= FIRST_EXTENDED_FORMAT:
        stream.seek(laszip.item_size(), io.SEEK_CUR)
        exact_count = preceding_count + int.from_bytes(stream.read(4), "little")
        return CountRange(exact_count, min(exact_count, capacity))
    maximum = min(maximum, capacity)
    is_suspect = preceding_count < count < min(_sum_return_counts(header), maximum)
    if is_suspect and _has_unused_data(stream.read(last_size), count - preceding_count, payload):
        return CountRange(count + 1, maximum)
    return CountRange(preceding_count + 1, maximum)


def _check_chunk_table(stream: BinaryIO, start: int, data_end: int) -> None:
    """lazrs aborts the process if a damaged chunk count makes it allocate too much memory."""
    stream.seek(start)
    table_offset = int.from_bytes(stream.read(_OFFSET_SIZE), "little", signed=True)
    if table_offset <= start:  # a writer that cannot seek puts the offset at the end of the file
        stream.seek(-_OFFSET_SIZE, io.SEEK_END)
        table_offset = int.from_bytes(stream.read(_OFFSET_SIZE), "little", signed=True)
    if not start < table_offset <= data_end - _TABLE_HEADER_SIZE:
        raise EOFError("the LAZ chunk table is missing")
    stream.seek(table_offset + _TABLE_VERSION_SIZE)
    chunk_count = int.from_bytes(stream.read(_TABLE_HEADER_SIZE - _TABLE_VERSION_SIZE), "little")
    if chunk_count > data_end - start:
        raise ValueError(f"the LAZ chunk table counts {chunk_count:,} chunks")


def _has_unused_data(chunk: bytes, point_count: int, laszip_payload: bytes) -> bool:
    """Return whether `point_count` points can be decoded without the end of `chunk`, which then holds more."""
    shortened = chunk[:-_MAX_UNUSED_CHUNK_BYTES]
    output = bytearray(point_count * lazrs.LazVlr(laszip_payload).item_size())
    try:
        lazrs.decompress_points_with_chunk_table(shortened, laszip_payload, output, [(point_count, len(shortened))])
    except lazrs.LazrsError:
        return False
    return True
