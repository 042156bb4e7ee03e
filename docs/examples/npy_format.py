"""NPY: a structured numpy array with the fields x, y and z, and one field per dimension."""

from collections.abc import Generator, Iterable
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.crs import Crs, parse_units
from pointprior.io.dimension_names import AXES
from pointprior.io.format import Format, OutputTarget, Writer
from pointprior.io.options import ReadOptions
from pointprior.io.source import FileCoordinates, FileSource, RecordChunk, get_crs, get_file_xyz
from pointprior.io.text.header import format_units_label, parse_header_units
from pointprior.runtime.errors import InputError, OutputError

_UNITS_PREFIX = "units_xy_"  # of a field whose name states the units, as in a text table
_PARSER_ERRORS = (ValueError, TypeError, EOFError, SyntaxError, TokenError)


class NpySource(FileSource):
    def __init__(self, path: Path, options: ReadOptions, projection_origin: np.ndarray | None = None) -> None:
        super().__init__(path, options, projection_origin)
        with self.translate_errors(*_PARSER_ERRORS):
            self._rows = np.load(path, mmap_mode="r", allow_pickle=False)
        self._names = self._rows.dtype.names or ()
        if self._rows.ndim != 1 or not set(AXES) <= set(self._names):
            raise InputError(f"{path}: has the fields {list(self._names)}; save one row per point, with x, y and z")
        self.point_count = len(self._rows)

    def read_declared_crs(self) -> Crs:
        units = parse_header_units(self._names)
        return Crs(units=parse_units(units)) if units else Crs()

    def read_records(self, chunk_size: int) -> Generator[RecordChunk]:
        names = [name for name in self._names if name not in AXES and not name.startswith(_UNITS_PREFIX)]
        for start in range(0, max(self.point_count, 1), chunk_size):
            rows = np.array(self._rows[start : start + chunk_size])
            xyz = np.column_stack([rows[axis] for axis in AXES])
            yield FileCoordinates(xyz), {name: rows[name] for name in names}


def check_npy_output(chunk: Cloud, target: OutputTarget) -> None:
    for name in chunk.dimensions:
        if chunk[name].ndim != 1 or chunk[name].dtype.hasobject:
            raise OutputError(f"NPY cannot hold the dimension '{name}', which is not one number per point; remove it")


def write_npy(stream: BinaryIO, chunks: Iterable[Cloud], target: OutputTarget) -> None:
    tables = []
    for chunk in chunks:
        columns = dict(zip(AXES, get_file_xyz(chunk).T, strict=True))
        columns |= {name: chunk[name] for name in chunk.dimensions}
        units = get_crs(chunk).units
        if not units.is_metric:
            columns[format_units_label(units)] = np.ones(len(chunk), np.uint8)
        tables.append(np.rec.fromarrays(list(columns.values()), names=list(columns)))
    np.save(stream, np.concatenate(tables), allow_pickle=False)


FORMAT = Format((".npy",), NpySource, Writer(check_npy_output, write_npy), is_generic=True)
