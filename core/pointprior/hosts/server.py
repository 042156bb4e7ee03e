"""Runs a host's jobs one after another, until the host exits. See `pointprior_bridge.protocol`.

An unforeseen exception ends the process, so that no later job runs in a damaged state. The host reports the last line
of the traceback.
"""

import gc
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import pointprior
from pointprior.hosts.job import Job
from pointprior.runtime.errors import Cancelled, InputError, PointpriorError
from pointprior.runtime.garbage_collection import defer_full_collections
from pointprior.runtime.jit import notify_on_compile
from pointprior_bridge.protocol import PROTOCOL_VERSION

_COMPILE_STAGE = "compiling for this machine, which happens once"


def serve_jobs() -> None:
    os.chdir(sys.prefix)  # Windows cannot delete the working directory of an idle server.
    for line in sys.stdin:
        job = Job(Path(json.loads(line)))
        _process_job(job)
        if job.has_host_exited:
            shutil.rmtree(job.directory, ignore_errors=True)
            return
        _release_memory()


def _process_job(job: Job) -> None:
    """Send exactly one final message."""
    try:
        job.send_message("result", result=_call_handler(job))
    except Cancelled:
        job.send_message("cancelled")
    except (PointpriorError, OSError) as error:
        job.send_message("error", text=str(error))
    except MemoryError:
        job.send_message("error", text="Out of memory. Lower the memory limit, or work on a part of the cloud.")


def _call_handler(job: Job) -> dict[str, Any]:
    """Return the handler's result, with the logged warnings added to its `notes`."""
    plugin_protocol = job.description["protocol_version"]
    if plugin_protocol != PROTOCOL_VERSION:
        raise InputError(
            f"the plugin uses protocol {plugin_protocol}, but the engine, version {pointprior.__version__}, uses "
            f"protocol {PROTOCOL_VERSION}; install the engine again from this plugin"
        )
    with (
        chdir(job.description["working_directory"]),
        defer_full_collections(),
        notify_on_compile(lambda: _report_compilation(job)),
        _collect_warnings() as records,
    ):
        result = import_module(job.description["module"]).run_job(job)
        warnings = [record.getMessage() for record in records]
    result["notes"] = list(dict.fromkeys([*result.get("notes", ()), *warnings]))
    return result


def _report_compilation(job: Job) -> None:
    job.report_progress(_COMPILE_STAGE, 0.0)


@contextmanager
def _collect_warnings() -> Iterator[list[logging.LogRecord]]:
    handler = BufferingHandler(capacity=sys.maxsize)
    handler.setLevel(logging.WARNING)
    logger = logging.getLogger("pointprior")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


def _release_memory() -> None:
    """Free the job's arrays. What survives is frozen, so that later collections skip numba's and torch's objects."""
    gc.collect()
    gc.freeze()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


if __name__ == "__main__":
    serve_jobs()
    os._exit(0)  # Unloading torch would take half a second.
