"""A job for the server, whose behaviour its parameter `behaviour` selects."""

import logging
import os
import time
from pathlib import Path

from pointprior.runtime.errors import Cancelled, InputError


def run_job(job):
    behaviour = job.parameters["behaviour"]
    if behaviour == "fail":
        raise InputError("`strength` must be >= 0, got -1.")
    if behaviour == "crash":
        raise KeyError("an unforeseen key")
    if behaviour == "warn":
        logging.getLogger("pointprior.io").warning("a file was skipped")
    if behaviour == "wait for cancellation":
        while job.report_progress(f"waiting in {os.getpid()}", 0.5):
            time.sleep(0.01)
        raise Cancelled
    if behaviour == "hang":
        job.report_progress(f"waiting in {os.getpid()}", 0.5)
        time.sleep(600)
    return {"pid": os.getpid(), "working_directory": str(Path.cwd())}
