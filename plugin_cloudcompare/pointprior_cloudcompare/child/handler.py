"""The entry point of a job from CloudCompare or CloudComPy."""

from typing import Any

from pointprior.hosts.job import Job
from pointprior.runtime.errors import InputError
from pointprior_cloudcompare.child.actions.registry import find_action
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud


def run_job(job: Job) -> dict[str, Any]:
    """Run the job's `action` on its `clouds`. If its `options` are None, a dialog asks for them."""
    action_name = job.parameters["action"]
    options = job.parameters["options"]
    remotes = [RemoteCloud(job, index) for index in range(len(job.parameters["clouds"]))]
    if options is not None:
        return find_action(action_name)(job, remotes, options)
    try:
        from pointprior_cloudcompare.child.dialogs.session import run_interactively
    except ImportError as error:
        raise InputError(f"the dialogs cannot start ({error}); run pip install PySide6-Essentials") from None
    return run_interactively(job, action_name, remotes)
