"""The LAS and LAZ writer."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import lazrs
import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.format import OutputTarget
from pointprior.io.las.conversion import check_las_conversion, convert_to_las_chunks
from pointprior.io.las.encoder import LasEncoder, get_las_points
from pointprior.io.las.header import EXTERNAL_WAVEFORM_BIT
from pointprior.io.las.lazrs_guard import guard_lazrs_call
from pointprior.io.las.points import LasPoints
from pointprior.runtime.atomic_file import check_output_path, open_atomic_output
from pointprior.runtime.errors import OutputError

_EXTENDED_WAVEFORM_FORMATS = (9, 10)
_WAVEFORM_EXTENSIONS = (".wdp", ".wdz", ".WDP", ".WDZ")


def check_las_output(chunk: Cloud, target: OutputTarget) -> None:
    points = chunk.source_records
    if not isinstance(points, LasPoints):
        check_las_conversion(chunk)
        return
    LasEncoder(chunk, target.max_code)
    if _is_laz(target.path):
        _check_scanner_channels(points)
    if waveform_paths := _find_waveform_paths(points, target.path):
        check_output_path(waveform_paths[1], target.overwrite)


def write_las(stream: BinaryIO, chunks: Iterable[Cloud], target: OutputTarget) -> None:
    compress = _is_laz(target.path)
    with convert_to_las_chunks(chunks, target.path.parent) as las_chunks:
        first_chunk = next(las_chunks)
        waveform_paths = _find_waveform_paths(get_las_points(first_chunk), target.path)
        encoder = LasEncoder(first_chunk, target.max_code)
        laszip = encoder.write_prefix(stream, compress=compress)
        compressor = lazrs.ParLasZipCompressor(stream, laszip) if compress else None
        for chunk in chain([first_chunk], las_chunks):
            data = encoder.encode(chunk).view(np.uint8).data
            if compressor is None:
                stream.write(data)
            else:
                _check_scanner_channels(get_las_points(chunk))
                with guard_compressor():
                    compressor.compress_many(data)
        if compressor is not None:
            with guard_compressor():
                compressor.done()
    encoder.write_suffix(stream)
    if waveform_paths:
        with waveform_paths[0].open("rb") as source, open_atomic_output(waveform_paths[1], target.overwrite) as copy:
            shutil.copyfileobj(source, copy)


@contextmanager
def guard_compressor() -> Iterator[None]:
    """Guard a call of a lazrs compressor, which reports a failed write as `LazrsError`."""
    try:
        with guard_lazrs_call():
            yield
    except lazrs.LazrsError as error:
        raise OSError(str(error)) from None


def _is_laz(path: Path) -> bool:
    return path.suffix.lower() == ".laz"


def _check_scanner_channels(points: LasPoints) -> None:
    layout = points.layout
    if (
        layout.format_id in _EXTENDED_WAVEFORM_FORMATS
        and layout.read_dimension(points.records, "scanner_channel").any()
    ):
        raise OutputError("lazrs corrupts the waveform fields of several scanner channels; write .las instead")


def _find_waveform_paths(points: LasPoints, output: Path) -> tuple[Path, Path] | None:
    """Return the source's external waveform file, and the path of the copy that `output` needs."""
    if points.path is None or not points.raw_header["global_encoding"] & EXTERNAL_WAVEFORM_BIT:
        return None
    for extension in _WAVEFORM_EXTENSIONS:
        source = points.path.with_suffix(extension)
        copy = output.with_suffix(extension)
        if source.is_file():
            return None if copy.exists() and copy.samefile(source) else (source, copy)
    return None
