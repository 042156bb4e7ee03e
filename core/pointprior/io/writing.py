"""Writing point clouds of any registered format."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from pointprior.data.cloud import Cloud
from pointprior.io.format import OutputTarget, Writer
from pointprior.io.registry import find_format, get_output_extensions
from pointprior.runtime.atomic_file import check_output_path, open_atomic_output
from pointprior.runtime.errors import OutputError


def check_cloud_output(path: Path, overwrite: bool) -> None:
    """Raise `OutputError` if `path` is not writable, or has no extension of a writable format."""
    if not path.is_dir():
        _get_writer(path)
    check_output_path(path, overwrite)


def check_conversion(first_chunk: Cloud, path: Path, max_code: int) -> None:
    """Raise `OutputError` if the format of `path` cannot keep the CRS or the dimensions of `first_chunk`."""
    writer = _get_writer(path)
    with _prefix_errors(path):
        writer.check(first_chunk, OutputTarget(path, True, max_code))


def write_cloud(cloud: Cloud, path: str | Path, *, overwrite: bool = False) -> None:
    """Write `cloud` in the format of the extension of `path`. In its own format, all unmodified data is kept."""
    write_chunks([cloud], Path(path), overwrite, int(cloud.labels.max(initial=0)))


def write_chunks(chunks: Iterable[Cloud], path: Path, overwrite: bool, max_code: int) -> None:
    """Write one or more chunks of one source to `path`, atomically. No class code in them exceeds `max_code`."""
    check_cloud_output(path, overwrite)
    writer = _get_writer(path)
    target = OutputTarget(path, overwrite, max_code)
    with open_atomic_output(path, overwrite) as stream, _prefix_errors(path):
        remaining_chunks = iter(chunks)
        first_chunks = [next(remaining_chunks)]
        writer.check(first_chunks[0], target)
        writer.write(stream, chain(_pop_chunks(first_chunks), remaining_chunks), target)


def _pop_chunks(chunks: list[Cloud]) -> Iterator[Cloud]:
    """Yield and remove each chunk, so that its memory is released once it is written."""
    while chunks:
        yield chunks.pop(0)


def _get_writer(path: Path) -> Writer:
    file_format = find_format(path)
    if file_format is None or file_format.writer is None:
        raise OutputError(f"{path}: unknown format for output; end the name with {', '.join(get_output_extensions())}")
    return file_format.writer


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OutputError as error:
        if str(error.args[0]).startswith(str(path.parent)):
            raise
        raise type(error)(f"{path}: {error}") from None
