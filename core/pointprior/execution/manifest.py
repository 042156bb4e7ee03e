"""The state that a batch keeps in its output directory, so that it can resume."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from pointprior.runtime.atomic_file import (
    open_atomic_output,
    remove_stale_temporary_files,
    translate_write_errors,
    write_text_atomically,
)
from pointprior.runtime.errors import OutputError

STATE_DIRECTORY_NAME = ".pointprior"
_DIGEST_LENGTH = 24


def get_file_fingerprint(path: Path) -> list[Any]:
    """Return the name, size and modification time of a file."""
    status = path.stat()
    return [path.name, status.st_size, status.st_mtime_ns]


def compute_digest(*values: Any) -> str:
    """Return a short hash of JSON-like values."""
    return hashlib.sha256(json.dumps(values, default=repr).encode()).hexdigest()[:_DIGEST_LENGTH]


class RunToken(NamedTuple):
    """Tells a job on another machine whether its run still owns the output directory."""

    path: Path
    value: str

    def is_active(self) -> bool:
        with suppress(FileNotFoundError):
            return self.path.read_text() == self.value
        return False

    def revoke(self) -> None:
        self.path.unlink(missing_ok=True)


class BatchManifest(NamedTuple):
    """JSON records and numpy archives in the state directory, each under a name."""

    output_directory: Path

    @property
    def state_directory(self) -> Path:
        return self.output_directory / STATE_DIRECTORY_NAME

    def create_token(self) -> RunToken:
        """Return a token that is active while `lock` is held with it."""
        return RunToken(self.state_directory / "run.token", uuid.uuid4().hex)

    @contextmanager
    def lock(self, token: RunToken) -> Iterator[None]:
        """Admit one run at a time. The operating system releases the lock of a run that is killed."""
        file_lock = filelock.FileLock(self.state_directory / "run.lock", timeout=0)
        with translate_write_errors(self.output_directory):
            self.state_directory.mkdir(parents=True, exist_ok=True)
            try:
                file_lock.acquire()
            except filelock.Timeout:
                message = "another run is writing there; wait for it, or choose another output directory"
                raise OutputError(f"{self.output_directory}: {message}") from None
        try:
            remove_stale_temporary_files(self.state_directory)
            write_text_atomically(token.path, token.value, overwrite=True)
            yield
        finally:
            token.revoke()
            file_lock.release()

    def read_record(self, name: str) -> dict[str, Any]:
        """Return the record called `name`; empty if it is missing or damaged."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.state_directory / f"{name}.json").read_text()))
        return {}

    def write_record(self, name: str, record: Mapping[str, Any]) -> None:
        write_text_atomically(self.state_directory / f"{name}.json", json.dumps(record, indent=1), overwrite=True)

    def has_arrays(self, name: str) -> bool:
        return self._get_archive_path(name).is_file()

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self._get_archive_path(name)) as archive:
            return dict(archive)

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        with open_atomic_output(self._get_archive_path(name), overwrite=True) as stream:
            np.savez(stream, allow_pickle=False, **arrays)

    def remove_arrays(self, prefix: str, kept_names: frozenset[str] = frozenset()) -> None:
        """Remove the archives whose names start with `prefix`, except `kept_names`."""
        for path in self.state_directory.glob(f"{prefix}*.npz"):
            if path.stem not in kept_names:
                path.unlink(missing_ok=True)

    def _get_archive_path(self, name: str) -> Path:
        return self.state_directory / f"{name}.npz"
