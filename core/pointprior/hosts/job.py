"""The engine's end of one job of a host. See `pointprior_bridge.protocol`."""

import json
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from pointprior_bridge.protocol import CANCEL_FILE, JOB_FILE, MESSAGE_FILE, JobDescription, MessageType

_MIN_PROGRESS_INTERVAL_SECONDS = 0.05


class Job:
    """Its methods may be called from any thread."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.description: JobDescription = json.loads((directory / JOB_FILE).read_text(encoding="utf-8"))
        self.parameters = self.description["parameters"]
        self.stage = "starting"
        self.fraction = 0.0
        self._report_time = 0.0
        self._lock = threading.Lock()

    @property
    def has_host_exited(self) -> bool:
        return not psutil.pid_exists(self.description["host_pid"])

    @property
    def is_cancelled(self) -> bool:
        return (self.directory / CANCEL_FILE).exists() or self.has_host_exited

    def cancel(self) -> None:
        """Cancel from inside the engine, as the host would."""
        (self.directory / CANCEL_FILE).touch()

    def send_message(self, message_type: MessageType, **content: Any) -> None:
        line = json.dumps({"type": message_type, **content})
        with self._lock, (self.directory / MESSAGE_FILE).open("a", encoding="utf-8") as stream:
            stream.write(line + "\n")

    def send_request(self, name: str, **arguments: Any) -> None:
        """Ask the host to do something. The requests that a host understands are specific to its plugin."""
        self.send_message("request", request={"name": name, **arguments})

    def report_progress(self, stage: str, fraction: float) -> bool:
        """A `ProgressCallback` that forwards to the host."""
        now = time.monotonic()
        if stage != self.stage or now > self._report_time + _MIN_PROGRESS_INTERVAL_SECONDS:
            self.stage = stage
            self.fraction = float(fraction)
            self._report_time = now
            self.send_message("progress", stage=stage, fraction=self.fraction)
        return not self.is_cancelled
