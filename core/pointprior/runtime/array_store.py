"""Storage for intermediate arrays, in memory or in an anonymous temporary file.

The file has no directory entry, so the operating system reclaims it however the process ends.
"""

import mmap
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from pointprior.runtime.errors import StorageError


class FileRegion(NamedTuple):
    """The location of a one-dimensional array in a store's file."""

    file: IO[bytes]
    position_lock: AbstractContextManager[object]
    offset: int
    length: int
    dtype: np.dtype


type ArrayHandle = np.ndarray | FileRegion


def load_array(handle: ArrayHandle) -> np.ndarray:
    """Return the array behind `handle`. A file region is memory-mapped, and resident only while the result lives."""
    if not isinstance(handle, FileRegion):
        return handle
    byte_count = handle.length * handle.dtype.itemsize
    with handle.position_lock:
        mapping = mmap.mmap(handle.file.fileno(), byte_count, access=mmap.ACCESS_READ, offset=handle.offset)
    return np.frombuffer(mapping, handle.dtype)


class ArrayStore:
    """A thread-safe, append-only store of one-dimensional arrays. Without `file`, the arrays stay in memory.

    On Windows, creating a memory map rewinds the file. Every write therefore seeks to an explicit offset, in an
    unbuffered file, and holds the lock that `load_array` takes.
    """

    def __init__(self, file: IO[bytes] | None = None, directory: Path | None = None) -> None:
        self._file = file
        self._directory = directory
        self._end_offset = 0
        self._position_lock = threading.Lock()

    @property
    def is_on_disk(self) -> bool:
        return self._file is not None

    def put(self, array: np.ndarray) -> ArrayHandle:
        """Store `array`, and return the handle that `load_array` takes."""
        if self._file is None or not len(array):
            return array
        unwritten = np.ascontiguousarray(array).view(np.uint8).data
        with self._position_lock, _translate_os_errors(self._directory):
            padding = -self._end_offset % mmap.ALLOCATIONGRANULARITY
            offset = self._file.seek(self._end_offset + padding)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            self._end_offset = offset + array.nbytes
        return FileRegion(self._file, self._position_lock, offset, len(array), array.dtype)


@contextmanager
def open_disk_store(directory: Path | None) -> Iterator[ArrayStore]:
    """Open a store backed by a temporary file in `directory`, or in the system's temporary directory."""
    with ExitStack() as stack:
        with _translate_os_errors(directory):
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0, prefix=".pointprior-", dir=directory))
        yield ArrayStore(file, directory)


@contextmanager
def _translate_os_errors(directory: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write temporary data ({error.strerror or error})"
        raise StorageError(f"{directory or tempfile.gettempdir()}: {cause}; free about 100 bytes per point") from None
