"""COPC 1.0 (https://copc.io): LAZ 1.4 whose chunks are the nodes of an octree. It is read like any other LAZ."""

import io
import struct
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import BinaryIO

import lazrs
import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.format import Format, OutputTarget, Writer
from pointprior.io.las import octree
from pointprior.io.las.conversion import check_las_conversion, convert_to_las_chunks
from pointprior.io.las.encoder import LasEncoder
from pointprior.io.las.header import EVLR_HEADER, Vlr
from pointprior.io.las.octree import Cube, NodeKey
from pointprior.io.las.points import LasPoints
from pointprior.io.las.reader import LasSource
from pointprior.io.las.writer import guard_compressor
from pointprior.runtime.array_store import open_disk_store
from pointprior.runtime.errors import OutputError

_MAX_POINT_FORMAT = 8
_NODES_PER_BATCH = 16
_CHUNK_TABLE_OFFSET_SIZE = 8
_INFO_KEY = (b"copc", 1)
_HIERARCHY_KEY = (b"copc", 1000)
_INFO = struct.Struct("<5d2Q2d88x")  # centre, half size, spacing, hierarchy offset and size, GPS time range
_HIERARCHY_ENTRY = struct.Struct("<4iQ2i")  # key, offset, byte count, point count


def check_copc_output(chunk: Cloud, target: OutputTarget) -> None:
    if not isinstance(chunk.source_records, LasPoints):
        check_las_conversion(chunk)
    elif LasEncoder(chunk, target.max_code, is_copc=True).layout.format_id > _MAX_POINT_FORMAT:
        raise OutputError(
            f"COPC cannot hold the waveforms of point format {chunk.source_records.layout.format_id}; "
            "write .las or .laz"
        )


def write_copc(stream: BinaryIO, chunks: Iterable[Cloud], target: OutputTarget) -> None:
    directory = target.path.parent
    with convert_to_las_chunks(chunks, directory) as las_chunks, open_disk_store(directory) as store:
        first_chunk = next(las_chunks)
        encoder = LasEncoder(first_chunk, target.max_code, is_copc=True)
        parts = [store.put(encoder.encode(first_chunk))]
        parts += [store.put(encoder.encode(chunk)) for chunk in las_chunks]

        header = encoder.header
        scales = header.get_array("scales")
        low, high = encoder.totals.get_bounds(header)
        side = (high - low).max() + np.abs(scales).max()
        with np.errstate(over="ignore"):
            root = Cube(NodeKey(), (low - header.get_array("offsets")) / scales, side / scales)
        header.vlrs.insert(0, Vlr(*_INFO_KEY, b"COPC info", bytes(_INFO.size)))
        laszip = encoder.write_prefix(stream, compress=True, variable_chunks=True)
        keys = _compress_nodes(stream, laszip, octree.iterate_nodes(root, parts, store))

    hierarchy_offset = stream.seek(0, io.SEEK_END) + EVLR_HEADER.size
    hierarchy = _create_hierarchy(stream, laszip, keys, header["point_data_offset"])
    header.evlrs.insert(0, Vlr(*_HIERARCHY_KEY, b"EPT hierarchy", hierarchy))
    centre = low + side / 2
    spacing = side / octree.NODE_POINTS**0.5
    gps_time_range = encoder.totals.get_gps_time_range()
    info = _INFO.pack(*centre, side / 2, spacing, hierarchy_offset, len(hierarchy), *gps_time_range)
    header.vlrs[0] = header.vlrs[0]._replace(data=info)
    stream.seek(0)
    header.write_prefix(stream)
    encoder.write_suffix(stream)


def _compress_nodes(
    stream: BinaryIO, laszip: lazrs.LazVlr, nodes: Iterator[tuple[NodeKey, np.ndarray]]
) -> list[NodeKey]:
    """Write each node as one LAZ chunk, and return the keys in file order."""
    compressor = lazrs.ParLasZipCompressor(stream, laszip)
    keys = []
    with guard_compressor():
        compressor.reserve_offset_to_chunk_table()
    for batch in batched(nodes, _NODES_PER_BATCH):
        keys += [key for key, _ in batch]
        with guard_compressor():
            compressor.compress_chunks([records.tobytes() for _, records in batch])
    with guard_compressor():
        compressor.done()
    return keys


def _create_hierarchy(stream: BinaryIO, laszip: lazrs.LazVlr, keys: list[NodeKey], point_data_offset: int) -> bytes:
    """Return a single hierarchy page, from the chunk table that the compressor wrote."""
    if not keys:
        return _HIERARCHY_ENTRY.pack(*NodeKey(), 0, 0, 0)
    stream.seek(point_data_offset)
    with guard_compressor():
        table = lazrs.read_chunk_table(stream, laszip)
    entries = []
    offset = point_data_offset + _CHUNK_TABLE_OFFSET_SIZE
    for key, (point_count, byte_count) in zip(keys, table, strict=False):
        entries.append(_HIERARCHY_ENTRY.pack(*key, offset, byte_count, point_count))
        offset += byte_count
    return b"".join(entries)


FORMAT = Format((".copc.laz",), LasSource, Writer(check_copc_output, write_copc), preserves_order=False)
