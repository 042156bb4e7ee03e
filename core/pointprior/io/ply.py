"""PLY. Faces, comments and unmodified vertex properties are kept. The output is always binary."""

import io
import json
import re
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import plyfile

from pointprior.data.cloud import Cloud
from pointprior.io.colour import convert_to_8_bit, find_colour_scales
from pointprior.io.columns import (
    MAX_EXACT_INTEGER,
    Columns,
    ColumnTable,
    convert_to_numbers,
    flatten_dimensions,
    open_column_table,
)
from pointprior.io.crs import Crs, parse_units
from pointprior.io.dimension_names import AXES, COLOUR_BANDS, create_unique_name, sanitize_name, standardize_names
from pointprior.io.format import Format, OutputTarget, Writer
from pointprior.io.options import ReadOptions
from pointprior.io.provenance import decode_provenance
from pointprior.io.source import FileRecords, FileSource, RecordChunk, get_crs, get_file_xyz, get_provenance
from pointprior.runtime.errors import InputError, OutputError

_SCALAR_PREFIX = "scalar_"  # CloudCompare loads these properties as scalar fields without asking
_UNITS_PREFIX = "pointprior units "
_PROVENANCE_PREFIX = "pointprior provenance "
_MAX_COMMENT_LENGTH = 900  # CloudCompare refuses lines of more than 1,024 characters
_MAX_HEADER_SIZE = 2**20
_HEADER_END = re.compile(rb"end_header[ \t]*(\r\n|\n|\r)")
_SUBSTITUTE_TYPES = {"i8": "f8", "u8": "f8", "f2": "f4"}  # for the types that PLY lacks
_PARSER_ERRORS = (plyfile.PlyParseError, ValueError, OverflowError, KeyError, IndexError)


@dataclass(frozen=True, eq=False)
class PlyVertices(FileRecords):
    """Vertices of a PLY file. A selection keeps only their coordinates, since faces refer to vertex indices."""

    document: plyfile.PlyData
    property_names: dict[str, str]
    """The property that holds each dimension."""
    vertices: np.ndarray

    @property
    def xyz(self) -> np.ndarray:
        return np.column_stack([self.vertices[self.property_names[axis]] for axis in AXES]).astype(np.float64)


class _NormalizedHeaderStream(io.BufferedReader):
    """A PLY file whose header reads as strict ASCII without trailing blanks, which plyfile requires."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        prefix = super().read(_MAX_HEADER_SIZE)
        end = _HEADER_END.search(prefix)
        is_crlf = b"\r\n" in prefix[: end.start()] if end else False
        header_size = end.end() if end else 0
        if end and end[1] == b"\r\n" and not is_crlf and b"\r" in prefix[: end.start()]:
            header_size -= 1  # the line feed is the first byte of the data
        lines = [line.strip() for line in prefix[:header_size].removeprefix(b"\xef\xbb\xbf").splitlines()]
        self.header_lines = [
            line.decode(errors="replace").encode("ascii", "backslashreplace") for line in lines if line
        ]
        self.data_size = self.seek(0, io.SEEK_END) - header_size
        self._header = io.BytesIO(b"".join(line + b"\n" for line in self.header_lines))
        self.seek(header_size)

    def read(self, size: int | None = -1, /) -> bytes:
        return self._header.read(size) or super().read(size)

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._header.readline(size) or super().readline(size)


class PlySource(FileSource):
    """A PLY file. Binary vertices without list properties are streamed; any other file is read whole."""

    def __init__(self, path: Path, options: ReadOptions, projection_origin: np.ndarray | None = None) -> None:
        super().__init__(path, options, projection_origin)
        with self.translate_errors(*_PARSER_ERRORS), _NormalizedHeaderStream(path) as stream:
            _check_element_counts(stream)
            self._document = plyfile.PlyData.read(stream, mmap="r")
        properties = list(self._document["vertex"].data.dtype.names or ()) if "vertex" in self._document else []
        self._property_names: dict[str, str] = {}
        for name, property_name in zip(standardize_names(properties), properties, strict=True):
            self._property_names[create_unique_name(name, self._property_names)] = property_name
        if not set(AXES) <= set(self._property_names) or any(self._is_list(axis) for axis in AXES):
            raise InputError(f"{path}: has no vertices with x, y and z; export it again as a point cloud")
        self.point_count = len(self._document["vertex"].data)
        payload = "".join(self._get_comments(_PROVENANCE_PREFIX))
        self.provenance = decode_provenance([payload.encode()])

    def _is_list(self, name: str) -> bool:
        return isinstance(self._document["vertex"].ply_property(self._property_names[name]), plyfile.PlyListProperty)

    def _get_comments(self, prefix: str) -> list[str]:
        return [comment.removeprefix(prefix) for comment in self._document.comments if comment.startswith(prefix)]

    def read_declared_crs(self) -> Crs:
        comments = self._get_comments(_UNITS_PREFIX)
        return Crs(units=parse_units(comments[-1])) if comments else Crs()

    def _read_vertices(self, start: int, count: int) -> np.ndarray:
        data: np.ndarray = self._document["vertex"].data
        if not isinstance(data, np.memmap):
            return data[start : start + count]
        with self.translate_errors():  # reading through the map would make the whole file resident
            return np.fromfile(self.path, data.dtype, count, offset=data.offset + start * data.itemsize)

    def read_records(self, chunk_size: int) -> Generator[RecordChunk]:
        for start in range(0, max(self.point_count, 1), chunk_size):
            vertices = self._read_vertices(start, min(chunk_size, self.point_count - start))
            dimensions = {}
            for name, property_name in self._property_names.items():
                if name not in AXES and not self._is_list(name):
                    values = vertices[property_name]
                    dimensions[name] = values.astype(values.dtype.newbyteorder("="), copy=False)
            yield PlyVertices(self._document, self._property_names, vertices), dimensions


def _check_element_counts(stream: _NormalizedHeaderStream) -> None:
    """plyfile allocates each element before it reads it, so a damaged count must be caught first."""
    if not stream.header_lines:
        raise ValueError("no end_header line")
    for line in stream.header_lines:
        fields = line.split()
        if fields[0] == b"element" and fields[-1].isdigit() and int(fields[-1]) > stream.data_size:
            raise ValueError(f"the header counts {int(fields[-1]):,} elements in {stream.data_size:,} bytes")


def check_ply_output(chunk: Cloud, target: OutputTarget) -> None:
    _get_properties(chunk)


def write_ply(stream: BinaryIO, chunks: Iterable[Cloud], target: OutputTarget) -> None:
    """The header states the vertex count and the types, so all chunks are collected in a table first."""
    remaining_chunks = iter(chunks)
    first_chunk = next(remaining_chunks)
    records = first_chunk.source_records
    is_conversion = not isinstance(records, PlyVertices)
    document = records.document if isinstance(records, PlyVertices) else plyfile.PlyData()
    with open_column_table(target.path.parent) as table:
        for chunk in chain([first_chunk], remaining_chunks):
            table.append(_get_properties(chunk))
        colour_scales = find_colour_scales(table, trust_uint16=False) if is_conversion else {}
        dtype = np.dtype(
            [(name, "u1" if name in colour_scales else _get_ply_type(table, name)) for name in table.names]
        )

        vertex_element = _describe_vertices(np.empty(0, dtype), document)
        elements = [vertex_element if element.name == "vertex" else element for element in document.elements]
        elements = elements or [vertex_element]
        comments = _create_comments(first_chunk, document.comments, is_conversion)
        header = plyfile.PlyData(elements, byte_order="<", comments=comments, obj_info=document.obj_info).header
        stream.write(header.replace("\nelement vertex 0\n", f"\nelement vertex {table.row_count}\n").encode() + b"\n")
        for element in elements:
            if element is not vertex_element:
                _write_element_data(stream, element)
                continue
            for columns in table.iterate_chunks():
                _write_element_data(stream, _describe_vertices(_pack_vertices(columns, dtype, colour_scales), document))


def _get_properties(chunk: Cloud) -> Columns:
    """Return the vertex properties of the output by name."""
    records = chunk.source_records
    if isinstance(records, PlyVertices):
        properties = {}
        for name, property_name in records.property_names.items():
            values = records.vertices[property_name]
            if name in chunk.modified_dimensions:
                modified = convert_to_numbers(flatten_dimensions(chunk, [name]), "PLY")[name]
                properties[property_name] = modified.astype(np.promote_types(values.dtype, modified.dtype))
            elif name not in chunk.dropped_dimensions:
                properties[property_name] = values
        added_names = [name for name in chunk.modified_dimensions if name not in records.property_names]
    else:
        properties = dict(zip(AXES, get_file_xyz(chunk).T, strict=True))
        added_names = chunk.dimensions

    for name, values in convert_to_numbers(flatten_dimensions(chunk, added_names, AXES), "PLY").items():
        if values.dtype.kind in "iu" and values.itemsize == 8 and len(values):
            largest = max(values.max().item(), -values.min().item())
            if largest > MAX_EXACT_INTEGER:
                raise OutputError(f"PLY cannot hold the value {largest} of '{name}' exactly; write LAS or a text table")
        is_colour = name.lower() in COLOUR_BANDS
        property_name = name.lower() if is_colour else _SCALAR_PREFIX + sanitize_name(name, ascii_only=True)
        properties[create_unique_name(property_name, properties)] = values
    return properties


def _get_ply_type(table: ColumnTable, name: str) -> np.dtype:
    dtype = table.get_dtype(name)
    return np.dtype(_SUBSTITUTE_TYPES.get(dtype.str[1:], dtype))


def _pack_vertices(columns: Columns, dtype: np.dtype, colour_scales: Mapping[str, int]) -> np.ndarray:
    vertices = np.empty(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        vertices[name] = convert_to_8_bit(values, colour_scales[name]) if name in colour_scales else values
    return vertices


def _create_comments(chunk: Cloud, source_comments: list[str], is_conversion: bool) -> list[str]:
    comments = list(source_comments)
    units = get_crs(chunk).units
    if is_conversion and not units.is_metric:
        comments.append(_UNITS_PREFIX + units.to_text())
    provenance = get_provenance(chunk) if is_conversion else chunk.provenance
    if provenance:
        comments = [comment for comment in comments if not comment.startswith(_PROVENANCE_PREFIX)]
        comments += _format_provenance(provenance)
    return comments


def _format_provenance(provenance: Mapping[str, Any]) -> list[str]:
    """Return JSON in several comments. It has no blanks, since readers strip them from the ends of a comment."""
    entries = {key: value for key, value in provenance.items() if key != "knowledge"}
    text = json.dumps(entries, separators=(",", ":")).replace(" ", r"\u0020")
    starts = range(0, len(text), _MAX_COMMENT_LENGTH)
    return [_PROVENANCE_PREFIX + text[start : start + _MAX_COMMENT_LENGTH] for start in starts]


def _describe_vertices(vertices: np.ndarray, document: plyfile.PlyData) -> plyfile.PlyElement:
    if "vertex" not in document:
        return plyfile.PlyElement.describe(vertices, "vertex")
    source = document["vertex"]
    lists = [item for item in source.properties if isinstance(item, plyfile.PlyListProperty)]
    length_types = {item.name: item.len_dtype for item in lists}
    value_types = {item.name: item.val_dtype for item in lists}
    return plyfile.PlyElement.describe(vertices, "vertex", length_types, value_types, source.comments)


def _write_element_data(stream: BinaryIO, element: plyfile.PlyElement) -> None:
    document = plyfile.PlyData([element], byte_order="<")
    buffer = io.BytesIO()
    document.write(buffer)
    stream.write(buffer.getbuffer()[len(document.header) + 1 :])


FORMAT = Format((".ply",), PlySource, Writer(check_ply_output, write_ply))
