"""Where the jobs of a batch run. The local backend runs them one after another, each on all cores."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pointprior.execution.batch_files import BatchFile
from pointprior.execution.result import FileReport
from pointprior.runtime.errors import Cancelled, PointpriorError
from pointprior.runtime.progress import Progress


class JobContext(NamedTuple):
    """What a backend provides to a job."""

    progress: Progress
    select_device: Callable[[], str]


type Jobs = Mapping[BatchFile, tuple[Any, ...]]
"""The arguments of each file's job."""


class Backend(Protocol):
    def run_jobs[T](self, task: Callable[..., T], jobs: Jobs, progress: Progress) -> dict[BatchFile, T | Exception]:
        """Call `task(file, context, *arguments)` for each job, and return each result or `PointpriorError`."""


class LocalBackend:
    def run_jobs[T](self, task: Callable[..., T], jobs: Jobs, progress: Progress) -> dict[BatchFile, T | Exception]:
        results: dict[BatchFile, T | Exception] = {}

        def forward_progress(step: str, fraction: float) -> None:
            job_fraction = fraction if step == "tiles" else 0.0
            progress.report((len(results) + job_fraction) / len(jobs))

        for file, arguments in jobs.items():
            progress.report(len(results) / len(jobs))
            context = JobContext(Progress(forward_progress), lambda: "auto")
            results[file] = call_isolated(file.input_path, task, file, context, *arguments)
        return results


def call_isolated[T](input_path: Path, function: Callable[..., T], *arguments: Any) -> T | PointpriorError:
    """Return the result or the error of a call, so that one bad file does not stop the rest of the batch."""
    try:
        return function(*arguments)
    except Cancelled:
        raise
    except PointpriorError as error:
        return error.with_traceback(None)  # the traceback would keep the file's arrays alive
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        return PointpriorError(f"{input_path}: failed ({cause}); run it on its own for a traceback")


class JobRunner:
    """Runs jobs on a backend, and keeps the report on each file that is finished or has failed."""

    def __init__(self, backend: Backend, progress: Progress) -> None:
        self.progress = progress
        self.reports: dict[BatchFile, FileReport] = {}
        self.errors: dict[BatchFile, Exception] = {}
        self._backend = backend

    def run_jobs[T](self, step: str, task: Callable[..., T], jobs: Jobs) -> dict[BatchFile, T]:
        """Return the results of the jobs that succeed, in the order of `jobs`, and record the failures."""
        if not jobs:
            return {}
        with self.progress.track_stage(step):
            outcomes = self._backend.run_jobs(task, jobs, self.progress)
        results: dict[BatchFile, T] = {}
        for file in jobs:
            outcome = outcomes[file]
            if isinstance(outcome, Exception):
                self.record_failure(file, outcome)
            else:
                results[file] = outcome
        return results

    def record_failure(self, file: BatchFile, error: Exception) -> None:
        self.errors[file] = error
        self.reports[file] = FileReport(input=str(file.input_path), status="failed", error=str(error))
