"""The LAS and LAZ reader."""

import struct
from collections.abc import Callable, Generator
from pathlib import Path
from typing import BinaryIO

import lazrs
import numpy as np

from pointprior.io.crs import Crs
from pointprior.io.las.crs_records import read_crs
from pointprior.io.las.extra_bytes import parse_extra_dimensions
from pointprior.io.las.header import FIRST_EXTENDED_FORMAT, PROVENANCE, SIGNATURE
from pointprior.io.las.header_parser import parse_header
from pointprior.io.las.lazrs_guard import guard_lazrs_call
from pointprior.io.las.point_count import get_laszip_payload, is_pointwise_compressed, verify_point_count
from pointprior.io.las.points import LasDimensions, LasPoints, PointLayout
from pointprior.io.options import ReadOptions
from pointprior.io.provenance import decode_provenance
from pointprior.io.source import FileSource, RecordChunk
from pointprior.runtime.errors import InputError

_PARSER_ERRORS = (EOFError, ValueError, OverflowError, struct.error, lazrs.LazrsError)
# The parallel decompressor allocates a buffer of the declared chunk size.
_MAX_PARALLEL_CHUNK_POINTS = 10_000_000


class LasSource(FileSource):
    """A LAS or LAZ file. Opening it checks the header against the file's size and chunk table."""

    def __init__(self, path: Path, options: ReadOptions, projection_origin: np.ndarray | None = None) -> None:
        super().__init__(path, options, projection_origin)
        with self.translate_errors(*_PARSER_ERRORS), path.open("rb") as stream:
            if stream.read(len(SIGNATURE)) != SIGNATURE:
                raise InputError("not a LAS or LAZ file; export it as LAZ, PLY, E57 or text, with that extension")
            self.raw_header, data_end, self.notes = parse_header(stream)
            self.layout = self._create_layout()
            with guard_lazrs_call():
                self.point_count = verify_point_count(stream, self.raw_header, data_end, self.notes)
        self.provenance = decode_provenance(self.raw_header.get_payloads(PROVENANCE))

    def _create_layout(self) -> PointLayout:
        header = self.raw_header
        standard = PointLayout(header.point_format_id)
        extra_size = header["point_size"] - standard.standard_size
        if extra_size < 0:
            raise ValueError(f"records of {header['point_size']} bytes are too short for format {standard.format_id}")
        if standard.format_id >= FIRST_EXTENDED_FORMAT and header["minor_version"] < 4:
            self.notes.append(f"point format {standard.format_id} needs LAS 1.4, not 1.{header['minor_version']}")
        extra_dimensions = parse_extra_dimensions(header, extra_size, standard.reserved_names, self.notes)
        return PointLayout(standard.format_id, extra_dimensions)

    def read_declared_crs(self) -> Crs:
        return read_crs(self.raw_header, self.options.units)

    def get_bounds(self) -> np.ndarray | None:
        """Return the header's bounds, unless they are evidently unset."""
        bounds = self.raw_header.bounds
        if self.point_count and np.isfinite(bounds).all() and (bounds[0, :2] < bounds[1, :2]).all():
            return bounds
        return super().get_bounds()

    def read_records(self, chunk_size: int) -> Generator[RecordChunk]:
        with self.translate_errors(*_PARSER_ERRORS), self.path.open("rb") as stream:
            with guard_lazrs_call():
                fill_buffer = self._open_point_data(stream)
            for start in range(0, max(self.point_count, 1), chunk_size):
                records = np.empty(min(chunk_size, self.point_count - start), self.layout.dtype)
                with guard_lazrs_call():
                    fill_buffer(records.view(np.uint8))
                yield LasPoints(self.raw_header, self.layout, records, self.path), LasDimensions(self.layout, records)

    def _open_point_data(self, stream: BinaryIO) -> Callable[[np.ndarray], object]:
        """Return a function that fills a byte array with the next records."""

        def read_uncompressed(buffer: np.ndarray) -> None:
            if stream.readinto(buffer) != buffer.nbytes:  # type: ignore[attr-defined]
                raise EOFError("the file shrank while it was read")

        stream.seek(self.raw_header["point_data_offset"])
        if not (self.raw_header.is_compressed and self.point_count):
            return read_uncompressed
        payload = get_laszip_payload(self.raw_header)
        laszip = lazrs.LazVlr(payload)
        has_huge_chunks = not laszip.uses_variable_size_chunks() and laszip.chunk_size() > _MAX_PARALLEL_CHUNK_POINTS
        is_sequential = has_huge_chunks or is_pointwise_compressed(self.raw_header)
        decompressor_type = lazrs.LasZipDecompressor if is_sequential else lazrs.ParLasZipDecompressor
        return decompressor_type(stream, payload).decompress_many
