"""The interface between a file format and the rest of the package."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pointprior.data.cloud import Cloud
from pointprior.io.source import FileSource


class OutputTarget(NamedTuple):
    """The final path of an output, and the largest class code that any of its chunks holds."""

    path: Path
    overwrite: bool
    max_code: int


class Writer(NamedTuple):
    """The functions that write a format.

    Attributes:
        check: Raises `OutputError` if a file with the dimensions and the CRS of a chunk cannot be written.
        write: Writes the chunks, of which there is at least one, to a seekable stream. They come from one source
            and have the same dimensions.
    """

    check: Callable[[Cloud, OutputTarget], None]
    write: Callable[[BinaryIO, Iterable[Cloud], OutputTarget], None]


class Format(NamedTuple):
    """A point cloud file format.

    Attributes:
        extensions: In lower case, with the leading dot. The longest extension that matches a file name wins.
        reader: The source class.
        writer: None if the format is read-only.
        preserves_order: Whether the writer keeps the order of the points.
        is_generic: Whether files that are not point clouds commonly have these extensions.
    """

    extensions: tuple[str, ...]
    reader: type[FileSource]
    writer: Writer | None = None
    preserves_order: bool = True
    is_generic: bool = False
