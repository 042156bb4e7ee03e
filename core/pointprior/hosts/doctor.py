"""Checks the installation by classifying a small simulated scene."""

import importlib.metadata
import platform
import shutil
import sys
from typing import Any

import psutil
import torch

import pointprior
from pointprior.hosts.job import Job
from pointprior.runtime.errors import PointpriorError
from pointprior.runtime.progress import ProgressCallback
from pointprior.runtime.thread_pool import THREAD_COUNT

_REQUIRED_LIBRARIES = ("numpy", "numba", "scipy", "torch", "thinqpbo", "laspy", "lazrs", "pyproj")
_OPTIONAL_LIBRARY_PURPOSES = {
    "PySide6-Essentials": "the CloudCompare dialogs",
    "pye57": "E57 files",
    "distributed": "a Dask scheduler",
}
_SCENE_POINT_COUNT = 20_000
_SCENE_SEED = 5
_MIN_OVERALL_ACCURACY = 85


def check_installation(progress: ProgressCallback | None) -> dict[str, str]:
    """Return the status of each component. That of `self-test` starts with "passed" or "FAILED"."""
    statuses = {
        "self-test": _run_self_test(progress),
        "pointprior": pointprior.__version__,
        "python": f"{platform.python_version()} at {sys.executable}",
        "system": platform.platform(),
        "threads": str(THREAD_COUNT),
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        "gpu": _describe_gpus(),
        "pdal": shutil.which("pdal") or "not on the PATH; only pipelines need it",
    }
    for name in (*_REQUIRED_LIBRARIES, *_OPTIONAL_LIBRARY_PURPOSES):
        statuses[name] = _describe_library(name)
    return statuses


def run_job(job: Job) -> dict[str, Any]:
    """Check the installation for a host. A failed self-test is an error."""
    statuses = check_installation(job.report_progress)
    if not statuses["self-test"].startswith("passed"):
        raise PointpriorError(f"{sys.executable}: the self-test {statuses['self-test']}; install the engine again")
    return {"components": statuses}


def _run_self_test(progress: ProgressCallback | None) -> str:
    truth = pointprior.simulate(_SCENE_POINT_COUNT, seed=_SCENE_SEED)
    result = pointprior.classify(truth, keep_unknown=False, progress=progress)
    accuracy = pointprior.evaluate(result, truth).overall_accuracy
    verdict = "passed" if accuracy > _MIN_OVERALL_ACCURACY else "FAILED"
    return f"{verdict}: {accuracy:.1f} % overall accuracy on a simulated scene"


def _describe_gpus() -> str:
    if not torch.version.cuda:
        return "none; this build of torch has no CUDA"
    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return ", ".join(names) or "none found"


def _describe_library(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return f"not installed; it is needed for {_OPTIONAL_LIBRARY_PURPOSES.get(name, 'every command')}"
