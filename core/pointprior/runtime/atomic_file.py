"""Validates output paths, and writes each output completely or not at all.

An output is written to a hidden temporary file in its own directory, flushed to the disk, and renamed. The writer holds
a file lock meanwhile. The operating system releases the lock when the process dies, which is how
`remove_stale_temporary_files` distinguishes the file of a killed run from that of a running one.
"""

import errno
import io
import os
import platform
import re
import time
import uuid
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from pointprior.runtime.errors import OutputError, StorageError

_STORAGE_ERROR_NUMBERS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO}
_MAX_NAME_PREFIX_BYTES = 100
_TEMPORARY_NAME = re.compile(r"\.(?P<prefix>.*)\.(?P<host_id>[0-9a-f]{8})-[0-9a-f]{8}\.partial", re.DOTALL)
# Some network file systems do not share locks between hosts, so another host's file must also be this old.
_MIN_REMOTE_STALE_SECONDS = 7 * 24 * 3600


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `OutputError` or `StorageError` that names `path`."""
    try:
        yield
    except FileNotFoundError:
        raise OutputError(f"{path}: the directory {path.parent} does not exist; create it first") from None
    except OSError as error:
        cause = f"{path}: cannot be written ({error.strerror or error})"
        # numpy reports a short write as an OSError without an error number.
        if error.errno is None or error.errno in _STORAGE_ERROR_NUMBERS:
            raise StorageError(f"{cause}; check the disk's free space, or choose another disk") from None
        raise OutputError(f"{cause}; check the directory's permissions, or choose another directory") from None


def check_outputs_are_not_inputs(output_paths: Iterable[object], input_paths: Iterable[object]) -> None:
    """Raise `OutputError` if an output is the same file as an input. Items that are not paths are ignored."""
    inputs_by_identity = {
        _get_file_identity(path): path
        for path in _select_paths(input_paths)
        if os.path.exists(path)  # noqa: PTH110
    }
    for output_path in _select_paths(output_paths):
        input_path = inputs_by_identity.get(_get_file_identity(output_path))
        if input_path is not None:
            raise OutputError(
                f"{output_path}: is the input {input_path}, and an input is never replaced; choose another output name"
            )


def check_output_path(path: Path, overwrite: bool, input_paths: Iterable[object] = ()) -> None:
    """Raise `OutputError` before any processing if `path` cannot be written, or is one of `input_paths`."""
    check_output_paths([path], overwrite, input_paths)


def check_output_paths(paths: Iterable[object], overwrite: bool, input_paths: Iterable[object] = ()) -> None:
    """Apply `check_output_path` to all outputs of a command, and check that they are distinct files."""
    output_paths = _select_paths(paths)
    check_outputs_are_not_inputs(output_paths, input_paths)
    identities = set()
    for path in output_paths:
        identity = _get_file_identity(path)
        if identity in identities:
            raise OutputError(f"{path}: is given for two outputs; choose a different name for each")
        identities.add(identity)
        _check_writable(path, overwrite)


@contextmanager
def open_atomic_output(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a seekable binary stream whose content appears at `path` only if the block succeeds."""
    check_output_path(path, overwrite)
    temporary_path = create_temporary_path(path)
    with translate_write_errors(path), _own_temporary_file(temporary_path):
        raw_file = _ErrorRecordingFile(temporary_path, "x+")
        with io.BufferedRandom(raw_file) as stream:
            try:
                yield stream
            except Exception:
                raw_file.raise_recorded_error()
                raise
            stream.flush()
            raw_file.raise_recorded_error()
            os.fsync(stream.fileno())
        _commit_temporary_file(temporary_path, path, overwrite)


def write_text_atomically(path: Path, text: str, overwrite: bool) -> None:
    """Write `text` to `path` as UTF-8."""
    with open_atomic_output(path, overwrite) as stream:
        stream.write(text.encode())


def create_temporary_path(path: Path) -> Path:
    """Return a unique hidden path beside `path`. The file is not created."""
    unique_id = uuid.uuid4().hex[:8]
    return path.with_name(f".{_get_name_prefix(path.name)}.{_get_host_id()}-{unique_id}.partial")


def remove_stale_temporary_files(directory: Path, output_name: str | None = None) -> None:
    """Delete the temporary files that killed runs left in `directory`: those of `output_name`, or all."""
    for temporary_path in directory.glob(".*.partial"):
        match = _TEMPORARY_NAME.fullmatch(temporary_path.name)
        if match is None:
            continue
        if output_name is not None and match["prefix"] != _get_name_prefix(output_name):
            continue
        # filelock's Timeout, raised while the writer is alive, is an OSError.
        with suppress(OSError):
            age_seconds = time.time() - temporary_path.stat().st_mtime
            if match["host_id"] == _get_host_id() or age_seconds >= _MIN_REMOTE_STALE_SECONDS:
                with _own_temporary_file(temporary_path):
                    temporary_path.unlink()


class _ErrorRecordingFile(io.FileIO):
    """Records a failed write, because native encoders such as lazrs replace the `OSError` with their own error."""

    _write_error: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self._write_error = error
            raise

    def raise_recorded_error(self) -> None:
        if self._write_error is not None:
            raise self._write_error


@contextmanager
def _own_temporary_file(temporary_path: Path) -> Iterator[None]:
    """Hold the lock of `temporary_path` without waiting for it. Afterwards delete the file and its lock file."""
    lock_path = temporary_path.with_suffix(".lock")
    lock = FileLock(lock_path, timeout=0, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        temporary_path.unlink(missing_ok=True)
        with suppress(OSError):  # Windows refuses while another process is probing the lock.
            lock_path.unlink()


def _select_paths(items: Iterable[object]) -> list[Path]:
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def _get_file_identity(path: Path) -> Hashable:
    """Return a key that is equal for all names of one file: symbolic links, hard links and case variants."""
    with suppress(OSError, ValueError):
        status = path.stat()
        if status.st_ino != 0:  # Some network drives report 0 for every file.
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def _get_host_id() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"


def _get_name_prefix(name: str) -> str:
    """Truncate `name` so that a temporary name stays within the usual limit of 255 bytes."""
    return os.fsencode(name)[:_MAX_NAME_PREFIX_BYTES].decode(errors="ignore")


def _create_exists_error(path: Path) -> OutputError:
    return OutputError(f"{path}: already exists; choose another name, or pass --overwrite")


def _check_writable(path: Path, overwrite: bool) -> None:
    with translate_write_errors(path):
        if path.is_dir():
            raise OutputError(f"{path}: is a directory; give a file name")
        if path.exists() and not overwrite:
            raise _create_exists_error(path)
        probe_path = create_temporary_path(path)
        probe_path.touch(exist_ok=False)
        probe_path.unlink(missing_ok=True)


def _commit_temporary_file(temporary_path: Path, path: Path, overwrite: bool) -> None:
    if not overwrite:
        try:
            # Unlike a rename, a link fails if another run has created `path` since the check.
            os.link(temporary_path, path)
            return
        except OSError:  # FAT and some network shares have no hard links.
            if path.exists():
                raise _create_exists_error(path) from None
    temporary_path.replace(path)
