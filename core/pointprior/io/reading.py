"""Reading point clouds of any registered format."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pointprior.data.cloud import MAX_POINTS, Cloud
from pointprior.io.options import ReadOptions
from pointprior.io.registry import FORMATS, find_format
from pointprior.io.source import CHUNK_POINTS, CloudSource, Source, get_file_xyz
from pointprior.runtime.errors import InputError

__all__ = [
    "CHUNK_POINTS",
    "Source",
    "get_output_read_options",
    "open_source",
    "read_all",
    "read_cloud",
    "read_projection_origin",
    "read_provenance",
]


def open_source(
    source: Cloud | str | Path, options: ReadOptions | None = None, projection_origin: np.ndarray | None = None
) -> Source:
    """Open a cloud or a file. A file with an unregistered extension is opened as LAS, which has a signature.

    The files of one survey must share `projection_origin` if they are in degrees or in Web Mercator.
    """
    if isinstance(source, Cloud):
        return CloudSource(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is not a point cloud; give a path or a pointprior.Cloud")
    path = Path(source)
    file_format = find_format(path) or FORMATS["las"]
    return file_format.reader(path, options or ReadOptions(), projection_origin)


def read_all(source: Source) -> Cloud:
    """Read all the points of `source` into one cloud."""
    if source.point_count > MAX_POINTS:
        raise InputError(
            f"{source.name}: has {source.point_count:,} points, more than the {MAX_POINTS:,} that are loaded at once; "
            "split it into tiles"
        )
    return next(source.read_chunks(MAX_POINTS))


def read_cloud(path: str | Path, options: ReadOptions | None = None) -> Cloud:
    """Read a file into one cloud, in metres."""
    return read_all(open_source(path, options))


def read_provenance(source: Cloud | str | Path, options: ReadOptions | None = None) -> Mapping[str, Any]:
    """Return the record of the last pointprior run on `source`; {} if there is none."""
    return open_source(source, options).provenance


def read_projection_origin(paths: Iterable[Path], options: ReadOptions) -> np.ndarray | None:
    """Return the first point of the first readable, non-empty file, in file coordinates. `paths` share one CRS."""
    for path in paths:
        with suppress(InputError):
            first_chunk = next(open_source(path, options).read_chunks(1))
            if len(first_chunk):
                return np.array(get_file_xyz(first_chunk)[0])
    return None


def get_output_read_options(source: Cloud | str | Path, output: Path, options: ReadOptions) -> ReadOptions:
    """Return the options that read the existing file `output`, which was written from `source`, as it was written."""
    opened = open_source(source, options)
    units_text = options.units
    if isinstance(source, Cloud):
        # The option does not apply to a cloud, whose file may have been read with any units.
        units_text = opened.crs.units.to_text()
    return ReadOptions(units=units_text, columns=opened.get_output_columns(output))
