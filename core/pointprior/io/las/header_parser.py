"""Parsing of a LAS header. A harmless inconsistency is repaired and noted; a loss of data raises an exception."""

import io
import re
from typing import BinaryIO, NamedTuple

import numpy as np

from pointprior.io.las.header import (
    EVLR_HEADER,
    HEADER_SIZES,
    INTERNAL_WAVEFORM_BIT,
    VLR_HEADER,
    WAVEFORM_DATA,
    RawLasHeader,
    Vlr,
)

_MAX_POINT_FORMAT = 10
# Tells an EVLR from the point data or the padding that a stale offset may point at.
_PLAUSIBLE_USER_ID = re.compile(rb"[ -~\xa0-\xff]{3,}(\0.*)?", re.DOTALL)
_MAX_PLAUSIBLE_EVLR_SIZE = 2**40


class ParsedHeader(NamedTuple):
    """A header, the offset at which the point data must end, and the repairs that were made."""

    header: RawLasHeader
    point_data_end: int
    notes: list[str]


def parse_header(stream: BinaryIO) -> ParsedHeader:
    """Read the header, the VLRs and the EVLRs.

    Raises:
        EOFError: The file is truncated.
        ValueError: A field has a value with which the points cannot be decoded.
    """
    file_size = stream.seek(0, io.SEEK_END)
    notes: list[str] = []
    header = _read_block(stream, file_size, notes)
    _read_vlrs(stream, header, notes)
    point_data_end = _read_evlrs(stream, header, file_size, notes)
    return ParsedHeader(header, point_data_end, notes)


def _read_block(stream: BinaryIO, file_size: int, notes: list[str]) -> RawLasHeader:
    stream.seek(0)
    min_size = HEADER_SIZES[0]
    header = RawLasHeader(bytearray(stream.read(min_size)))
    if len(header.block) < min_size or header["point_data_offset"] > file_size:
        raise EOFError("the file ends before its first point")
    header_size = header["header_size"]
    if not min_size <= header_size <= header["point_data_offset"]:
        raise ValueError(f"the header size is {header_size}, and the points start at {header['point_data_offset']}")
    if header.point_format_id > _MAX_POINT_FORMAT:
        raise ValueError(f"the point format is {header.point_format_id}")
    scales = header.get_array("scales")
    offsets = header.get_array("offsets")
    if not (np.isfinite([scales, offsets]).all() and scales.all()):
        raise ValueError(f"the scales are {scales.tolist()} and the offsets {offsets.tolist()}")
    header.block += stream.read(header_size - min_size)

    version = f"{header['major_version']}.{header['minor_version']}"
    if header["major_version"] != 1 or header["minor_version"] not in HEADER_SIZES:
        header["major_version"] = 1
        header["minor_version"] = max(minor for minor, size in HEADER_SIZES.items() if size <= header_size)
        notes.append(f"LAS version {version} is unknown; the file is read as 1.{header['minor_version']}")
    standard_size = HEADER_SIZES[header["minor_version"]]
    if header_size < standard_size:
        header.block += bytes(standard_size - header_size)
        notes.append(f"the header has {header_size} bytes, where LAS {version} specifies {standard_size}")
    return header


def _read_vlrs(stream: BinaryIO, header: RawLasHeader, notes: list[str]) -> None:
    end = header["point_data_offset"]
    declared_count = header["vlr_count"]
    while len(header.vlrs) < declared_count and stream.tell() + VLR_HEADER.size <= end:
        record_header = stream.read(VLR_HEADER.size)
        if not any(record_header):
            stream.seek(-VLR_HEADER.size, io.SEEK_CUR)
            break
        reserved, user_id, record_id, size, description = VLR_HEADER.unpack(record_header)
        available_size = end - stream.tell()
        if size > available_size:
            notes.append(f"VLR {record_id} declares {size} bytes, but only {available_size} precede the points")
        header.vlrs.append(Vlr(user_id, record_id, description, stream.read(min(size, available_size)), reserved))
    if len(header.vlrs) < declared_count:
        notes.append(f"the header counts {declared_count:,} VLRs, but the file has {len(header.vlrs)}")
    header.padding = stream.read(end - stream.tell())


def _read_evlrs(stream: BinaryIO, header: RawLasHeader, file_size: int, notes: list[str]) -> int:
    """Read the EVLRs, and return the offset of the first one, or `file_size` if there is none."""
    minor_version = header["minor_version"]
    offsets = []
    if minor_version >= 4:
        offset = header["evlr_offset"]
        while len(header.evlrs) < header["evlr_count"]:
            record = _read_evlr(stream, offset, header["point_data_offset"], file_size)
            if record is None:
                notes.append(f"the header counts {header['evlr_count']:,} EVLRs, but the file has {len(header.evlrs)}")
                break
            header.evlrs.append(record)
            offsets.append(offset)
            offset = stream.tell()

    # The EVLR count of LAS 1.4 may or may not include the waveform record, and LAS 1.3 has no count.
    offset = header["waveform_offset"] if minor_version >= 3 else 0
    has_waveforms = any(record.record_id == WAVEFORM_DATA[1] for record in header.evlrs)
    if offset and header["global_encoding"] & INTERNAL_WAVEFORM_BIT and offset not in offsets and not has_waveforms:
        record = _read_evlr(stream, offset, header["point_data_offset"], file_size)
        if record is None:
            notes.append(f"the header points to waveform data at offset {offset:,}, but there is none")
        else:
            header.evlrs.append(record)
            offsets.append(offset)
    return min(offsets, default=file_size)


def _read_evlr(stream: BinaryIO, offset: int, min_offset: int, file_size: int) -> Vlr | None:
    """Return the EVLR at `offset`, or None if the offset is stale."""
    if not min_offset <= offset <= file_size - EVLR_HEADER.size:
        return None
    stream.seek(offset)
    reserved, user_id, record_id, size, description = EVLR_HEADER.unpack(stream.read(EVLR_HEADER.size))
    available_size = file_size - stream.tell()
    is_last_record = size == available_size and size > 0
    if not is_last_record and not (_PLAUSIBLE_USER_ID.fullmatch(user_id) and size < _MAX_PLAUSIBLE_EVLR_SIZE):
        return None
    if size > available_size:
        raise EOFError(f"EVLR {record_id} has {available_size:,} of its {size:,} bytes")
    return Vlr(user_id, record_id, description, stream.read(size), reserved)
