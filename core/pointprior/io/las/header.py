"""Everything in a LAS file except its points, held as the file's own bytes."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pointprior.io.provenance import PROVENANCE_RECORD_ID, PROVENANCE_USER_ID

type VlrKey = tuple[bytes, int]

LASZIP = (b"laszip encoded", 22204)
EXTRA_BYTES = (b"LASF_Spec", 4)
WAVEFORM_DATA = (b"LASF_Spec", 65535)
PROVENANCE = (PROVENANCE_USER_ID.encode(), PROVENANCE_RECORD_ID)

# Bits of the global encoding field.
ADJUSTED_GPS_TIME_BIT = 1
INTERNAL_WAVEFORM_BIT = 2
EXTERNAL_WAVEFORM_BIT = 4
WKT_BIT = 16
TIME_OFFSET_BIT = 64

COMPRESSION_BIT = 128
SIGNATURE = b"LASF"
HEADER_SIZES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375, 5: 393}
"""By minor version."""
FIRST_EXTENDED_FORMAT = 6
MAX_VLR_SIZE = 65535
_POINT_FORMAT_MASK = 63

# Offsets and types from the ASPRS LAS 1.5 specification.
_FIELDS = {
    "file_source_id": (4, "H"),
    "global_encoding": (6, "H"),
    "major_version": (24, "B"),
    "minor_version": (25, "B"),
    "header_size": (94, "H"),
    "point_data_offset": (96, "I"),
    "vlr_count": (100, "I"),
    "point_format": (104, "B"),
    "point_size": (105, "H"),
    "legacy_point_count": (107, "I"),
    "legacy_return_counts": (111, "5I"),
    "scales": (131, "3d"),
    "offsets": (155, "3d"),
    "bounds": (179, "6d"),
    "waveform_offset": (227, "Q"),
    "evlr_offset": (235, "Q"),
    "evlr_count": (243, "I"),
    "point_count": (247, "Q"),
    "return_counts": (255, "15Q"),
    "gps_time_bounds": (375, "2d"),
    "time_offset": (391, "H"),
}
VLR_HEADER = struct.Struct("<2s16sHH32s")
EVLR_HEADER = struct.Struct("<2s16sHQ32s")


class Vlr(NamedTuple):
    """A variable-length record, or an extended one."""

    user_id: bytes
    record_id: int
    description: bytes
    data: bytes
    reserved: bytes = b"\0\0"

    @property
    def key(self) -> VlrKey:
        return self.user_id.split(b"\0")[0].rstrip(), self.record_id

    def pack(self, record_header: struct.Struct) -> bytes:
        fields = (self.reserved, self.user_id, self.record_id, len(self.data), self.description)
        return record_header.pack(*fields) + self.data


@dataclass
class RawLasHeader:
    """The public header block, the VLRs, the padding before the points, and the EVLRs.

    `header[name]` reads or writes a scalar field of the block.
    """

    block: bytearray
    vlrs: list[Vlr] = field(default_factory=list)
    padding: bytes = b""
    evlrs: list[Vlr] = field(default_factory=list)

    def __getitem__(self, name: str) -> int:
        return int(self.get_array(name)[0])

    def __setitem__(self, name: str, value: Any) -> None:
        offset, field_format = _FIELDS[name]
        struct.pack_into("<" + field_format, self.block, offset, *np.atleast_1d(value).tolist())

    def get_array(self, name: str) -> np.ndarray:
        offset, field_format = _FIELDS[name]
        values = struct.unpack_from("<" + field_format, self.block, offset)
        return np.array(values, np.float64 if field_format.endswith("d") else np.uint64)

    @property
    def point_format_id(self) -> int:
        return self["point_format"] & _POINT_FORMAT_MASK

    @property
    def is_compressed(self) -> bool:
        return self["point_format"] > _POINT_FORMAT_MASK

    @property
    def bounds(self) -> np.ndarray:
        """The minimum and the maximum of x, y and z, with shape (2, 3)."""
        return self.get_array("bounds").reshape(3, 2).T[::-1]

    @property
    def records(self) -> list[Vlr]:
        return self.vlrs + self.evlrs

    def find_record(self, key: VlrKey) -> Vlr | None:
        return next((record for record in self.records if record.key == key), None)

    def get_payloads(self, key: VlrKey) -> list[bytes]:
        return [record.data for record in self.records if record.key == key]

    def remove_records(self, predicate: Callable[[Vlr], bool]) -> None:
        self.vlrs = [record for record in self.vlrs if not predicate(record)]
        self.evlrs = [record for record in self.evlrs if not predicate(record)]

    def set_minor_version(self, minor_version: int) -> None:
        """Resize the block for `minor_version`. User-defined bytes after the standard fields are kept."""
        old_size = HEADER_SIZES[self["minor_version"]]
        new_size = HEADER_SIZES[minor_version]
        self.block[:old_size] = self.block[:old_size][:new_size].ljust(new_size, b"\0")
        self["minor_version"] = minor_version

    def write_prefix(self, stream: BinaryIO) -> None:
        """Write everything that precedes the points."""
        records = b"".join(record.pack(VLR_HEADER) for record in self.vlrs) + self.padding
        self["header_size"] = len(self.block)
        self["vlr_count"] = len(self.vlrs)
        self["point_data_offset"] = len(self.block) + len(records)
        stream.write(self.block + records)

    def write_suffix(self, stream: BinaryIO) -> None:
        """Append the EVLRs, then rewrite the block with their offsets."""
        end = stream.seek(0, io.SEEK_END)
        minor_version = self["minor_version"]
        if minor_version >= 4:
            self["evlr_offset"] = end if self.evlrs else 0
            self["evlr_count"] = len(self.evlrs)
        waveform_offset = 0
        for record in self.evlrs:
            if record.record_id == WAVEFORM_DATA[1] or minor_version == 3:
                waveform_offset = stream.tell()
            stream.write(record.pack(EVLR_HEADER))
        if minor_version >= 3:
            self["waveform_offset"] = waveform_offset
            if not waveform_offset:
                self["global_encoding"] &= ~INTERNAL_WAVEFORM_BIT
        stream.seek(0)
        stream.write(self.block)
