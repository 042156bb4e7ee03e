"""Runs the jobs of a batch on the workers of a Dask scheduler. They must see the files under the same paths."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pointprior
from pointprior.execution.backend import JobContext, Jobs, call_isolated
from pointprior.execution.batch_files import BatchFile
from pointprior.execution.manifest import RunToken
from pointprior.runtime.errors import Cancelled, InputError, PointpriorError
from pointprior.runtime.progress import Progress

if TYPE_CHECKING:
    from distributed import Client, Future

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 15
WORKER_TIMEOUT_SECONDS = 600
"""How long a run waits while the scheduler has no worker. A job queue may start them late."""
STOP_TIMEOUT_SECONDS = 120
"""How long an interrupted run waits for its jobs to stop."""
_POLL_INTERVAL_SECONDS = 0.1


@contextmanager
def connect_dask_backend(address: str, token: RunToken) -> Iterator[DaskBackend]:
    """Connect to the scheduler at `address`. Jobs stop at their next progress report once `token` is inactive."""
    if not find_spec("distributed"):
        raise InputError("`scheduler` needs the Dask library; run pip install distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers ({error}); check `scheduler`") from None
    with client:
        yield DaskBackend(client, address, token)


@dataclass(frozen=True)
class DaskBackend:
    client: Client
    address: str
    token: RunToken

    def run_jobs[T](self, task: Callable[..., T], jobs: Jobs, progress: Progress) -> dict[BatchFile, T | Exception]:
        from distributed import as_completed

        # As the result of a Dask task, the model is sent once to each worker, and again if that worker dies.
        shared_task = self.client.submit(_return_argument, task, pure=False)
        pending = {}
        for file, arguments in jobs.items():
            job = _Job(file, arguments, self.token, pointprior.__version__)
            pending[self.client.submit(_run_job, shared_task, job, pure=False)] = file
        completed = as_completed(pending, loop=self.client.loop)
        results: dict[BatchFile, T | Exception] = {}
        try:
            while pending:
                self._wait_for_workers(progress, len(results) / len(jobs))
                for future in completed.next_batch(block=False):
                    file = pending.pop(future)
                    results[file] = _get_job_result(future, file)
                progress.report(len(results) / len(jobs))
                if pending and not completed.has_ready():
                    time.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            if pending:
                self._stop_jobs(pending)
        return results

    def _count_workers(self) -> int:
        if self.client.status != "running":
            raise PointpriorError(f"{self.address}: the scheduler has stopped; run the same command again to resume")
        try:
            return len(self.client.nthreads())
        except OSError as error:
            message = f"the connection to the scheduler failed ({error}); run the same command again to resume"
            raise PointpriorError(f"{self.address}: {message}") from None

    def _wait_for_workers(self, progress: Progress, completed_fraction: float) -> None:
        if self._count_workers():
            return
        logger.warning("%s: the scheduler has no workers; waiting up to %d s", self.address, WORKER_TIMEOUT_SECONDS)
        deadline = time.monotonic() + WORKER_TIMEOUT_SECONDS
        while not self._count_workers():
            if time.monotonic() > deadline:
                raise PointpriorError(
                    f"{self.address}: the scheduler had no workers for {WORKER_TIMEOUT_SECONDS} s; "
                    f"start one with `dask worker {self.address}`, and run the same command again"
                )
            progress.report(completed_fraction)
            time.sleep(_POLL_INTERVAL_SECONDS)

    def _stop_jobs(self, futures: Collection[Future[Any]]) -> None:
        """Wait until no job can write any more. Cancelling a Dask future does not stop a job that is running."""
        self.token.revoke()
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not all(future.done() for future in futures) and self._count_workers():
            time.sleep(_POLL_INTERVAL_SECONDS)


@dataclass(frozen=True)
class _Job:
    file: BatchFile
    arguments: tuple[Any, ...]
    token: RunToken
    version: str


def _return_argument[T](argument: T) -> T:
    return argument


def _run_job[T](task: Callable[..., T], job: _Job) -> T | PointpriorError:
    path = job.file.input_path
    if job.version != pointprior.__version__:
        return PointpriorError(
            f"{path}: a worker has pointprior {pointprior.__version__}; install {job.version} on all"
        )
    if not job.token.is_active():
        cause = f"the run has ended, or a worker cannot read {job.token.path}"
        return PointpriorError(f"{path}: {cause}; give all workers the output directory under the same path")
    progress = Progress(lambda step, fraction: job.token.is_active())
    try:
        return call_isolated(path, task, job.file, JobContext(progress, _select_worker_device), *job.arguments)
    except Cancelled as error:
        return error


def _get_job_result(future: Future[Any], file: BatchFile) -> Any:
    if future.status == "finished":
        return future.result()
    cause = future.exception() if future.status == "error" else "the scheduler cancelled it"
    return PointpriorError(f"{file.input_path}: failed on the workers ({cause!s:.200}); run the batch again")


def assign_gpu(worker_address: str, workers: Mapping[str, Mapping[str, Any]], gpu_count: int) -> int:
    """Assign a host's GPUs to its workers round-robin, in the order of their names, which a restart keeps."""
    host = workers[worker_address]["host"]
    host_addresses = [address for address, worker in workers.items() if worker["host"] == host]
    host_addresses.sort(key=lambda address: str(workers[address]["name"]))
    return host_addresses.index(worker_address) % gpu_count


@cache
def _select_worker_device() -> str:
    import torch
    from distributed import get_client, get_worker

    gpu_count = torch.cuda.device_count()
    if gpu_count <= 1:
        return "auto"
    workers = get_client().scheduler_info(n_workers=-1)["workers"]
    return f"cuda:{assign_gpu(get_worker().address, workers, gpu_count)}"
