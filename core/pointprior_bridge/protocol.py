"""The protocol between a host and the engine's server.

The host creates a job directory, writes `JOB_FILE` there, and sends the directory's path to the server's standard
input as one line of JSON. The server appends one JSON object per line to `MESSAGE_FILE`; its `type` is a
`MessageType`. The host cancels by creating `CANCEL_FILE`. The server exits when its standard input closes.

Messages pass through a file because the host can poll it without a thread, which would stall inside CloudCompare.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypedDict

PROTOCOL_VERSION = 1
SERVER_MODULE = "pointprior.hosts.server"

JOB_FILE = "job.json"
MESSAGE_FILE = "messages.jsonl"
CANCEL_FILE = "cancel"

MessageType = Literal["progress", "request", "result", "error", "cancelled"]
"""`progress` has `stage` and `fraction`, `request` has `request`, `result` has `result`, and `error` has `text`."""

FINAL_MESSAGE_TYPES = ("result", "error", "cancelled")

ProgressCallback = Callable[[str, float], "bool | None"]
"""Receives the stage name and the completed fraction. Returning `False` cancels the job."""


class JobDescription(TypedDict):
    """The content of `JOB_FILE`."""

    protocol_version: int
    host_pid: int
    working_directory: str
    module: str
    """The engine module whose `run_job(job)` returns the result."""
    parameters: dict[str, Any]
