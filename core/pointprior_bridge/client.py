"""Runs jobs in the engine. See `protocol` for the messages.

One idle server is kept between jobs, so that only the first job waits for numba and torch to load. Concurrent jobs each
get their own server.
"""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from .discovery import build_child_environment, find_engine
from .errors import Cancelled, EngineError
from .protocol import (
    CANCEL_FILE,
    FINAL_MESSAGE_TYPES,
    JOB_FILE,
    MESSAGE_FILE,
    PROTOCOL_VERSION,
    SERVER_MODULE,
    JobDescription,
    ProgressCallback,
)

NO_WINDOW_FLAG = getattr(subprocess, "CREATE_NO_WINDOW", 0)

_POLL_INTERVAL_SECONDS = 0.01
_CANCEL_TIMEOUT_SECONDS = 3
_MAX_LOG_LINE_LENGTH = 300

Message = dict[str, Any]
RequestCallback = Callable[[dict[str, Any]], None]


class _Server:
    """A running `pointprior.hosts.server`."""

    def __init__(self, python: Path) -> None:
        self.python = python
        self._environment = build_child_environment(python)
        self._owner_pid = os.getpid()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        try:
            self._process = subprocess.Popen(
                [str(python), "-P", "-m", SERVER_MODULE],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                bufsize=0,
                env=self._environment,
                creationflags=NO_WINDOW_FLAG,
            )
        except OSError as error:
            self._log.close()
            raise EngineError(
                f"{python} does not start ({error.strerror}). Select the Python that pointprior is installed in."
            ) from None

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def is_reusable_for(self, python: Path) -> bool:
        """Whether a new server would be the same as this one. A forked host must not share its parent's."""
        is_same_engine = python == self.python and self._environment == build_child_environment(python)
        return is_same_engine and self._owner_pid == os.getpid() and self.is_running

    def submit_job(self, directory: Path) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # The server has exited, which the caller detects by polling.
            self._process.stdin.write(json.dumps(str(directory)).encode() + b"\n")

    def format_crash_message(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = lines[-1][:_MAX_LOG_LINE_LENGTH] if lines else "it may have run out of memory"
        return (
            f"The pointprior engine exited with code {self._process.returncode}: {cause}. "
            f'Repair the engine, or check it with "{self.python}" -m pointprior doctor'
        )

    def stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        self._process.kill()
        self._process.wait()
        self._log.close()


class _MessageReader:
    """Parses the complete lines that the server has appended to the message file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._partial_line = b""
        self.final_message: Message | None = None

    def read_messages(self) -> list[Message]:
        *lines, self._partial_line = (self._partial_line + self._stream.read()).split(b"\n")
        messages = [json.loads(line) for line in lines]
        if messages and messages[-1]["type"] in FINAL_MESSAGE_TYPES:
            self.final_message = messages[-1]
        return messages


_idle_servers: list[_Server] = []
_idle_servers_lock = threading.Lock()


def _acquire_server(python: Path) -> _Server:
    with _idle_servers_lock:
        server = _idle_servers.pop() if _idle_servers else None
    if server is not None:
        if server.is_reusable_for(python):
            return server
        server.stop()
    return _Server(python)


def _release_server(server: _Server) -> None:
    with _idle_servers_lock:
        if not _idle_servers:
            _idle_servers.append(server)
            return
    server.stop()


@atexit.register
def stop_engine() -> None:
    """Stop the idle server, which frees its memory. The next job starts another."""
    with _idle_servers_lock:
        while _idle_servers:
            _idle_servers.pop().stop()


@contextmanager
def create_job_directory() -> Iterator[Path]:
    """Yield a temporary directory for `run_job`. An `OSError` in the block becomes an `EngineError`."""
    try:
        with tempfile.TemporaryDirectory(prefix="pointprior-", ignore_cleanup_errors=True) as directory:
            yield Path(directory)
    except OSError as error:
        raise EngineError(
            f"Cannot write temporary files in {tempfile.gettempdir()} ({error.strerror or error}). Free space there."
        ) from None


def run_job(
    module: str,
    parameters: dict[str, Any],
    directory: Path,
    *,
    on_progress: ProgressCallback | None = None,
    on_request: RequestCallback | None = None,
    python: Path | None = None,
) -> dict[str, Any]:
    """Call `run_job` of the engine's `module`, and return its result.

    Args:
        module: The name of a module in the engine.
        parameters: The JSON-serialisable parameters of the job.
        directory: An empty directory from `create_job_directory`.
        on_progress: Called many times a second, so that the host can process its events. It cancels by returning False.
        on_request: Called with each request that the job makes of the host.
        python: The engine. Default: `find_engine()`.

    Raises:
        Cancelled: The user cancelled the job, in the host or in one of the engine's windows.
        EngineError: The job failed, or the engine is missing or crashed.
    """
    description = JobDescription(
        protocol_version=PROTOCOL_VERSION,
        host_pid=os.getpid(),
        working_directory=str(Path.cwd()),
        module=module,
        parameters=parameters,
    )
    (directory / JOB_FILE).write_text(json.dumps(description), encoding="utf-8")
    with (directory / MESSAGE_FILE).open("a+b") as stream:
        reader = _MessageReader(stream)
        server = _acquire_server(python or find_engine())
        try:
            server.submit_job(directory)
            message = _wait_for_final_message(server, reader, on_progress, on_request)
        finally:
            _finish_job(server, reader, directory)
    if message["type"] == "cancelled":
        raise Cancelled
    if message["type"] == "error":
        raise EngineError(message["text"])
    return message["result"]


def _wait_for_final_message(
    server: _Server, reader: _MessageReader, on_progress: ProgressCallback | None, on_request: RequestCallback | None
) -> Message:
    stage = "starting"
    fraction = 0.0
    while True:
        was_running = server.is_running  # Checked first, so that the last messages of an exiting server are read.
        for message in reader.read_messages():
            if message["type"] == "progress":
                stage = message["stage"]
                fraction = message["fraction"]
            elif message["type"] == "request" and on_request is not None:
                on_request(message["request"])
        if on_progress is not None and on_progress(stage, fraction) is False:
            raise Cancelled
        if reader.final_message is not None:
            return reader.final_message
        if not was_running:
            raise EngineError(server.format_crash_message())
        time.sleep(_POLL_INTERVAL_SECONDS)


def _finish_job(server: _Server, reader: _MessageReader, directory: Path) -> None:
    """Cancel the job if it is still running. Keep the server if it has ended the job, and otherwise kill it."""
    if reader.final_message is None:
        with suppress(OSError):
            (directory / CANCEL_FILE).touch()
        deadline = time.monotonic() + _CANCEL_TIMEOUT_SECONDS
        while reader.final_message is None and server.is_running and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)
            reader.read_messages()
    if reader.final_message is None:
        server.stop()
    else:
        _release_server(server)
