"""Progress and file names for an action that processes the selected clouds in turn."""

from pathlib import Path

from pointprior.runtime.progress import ProgressCallback
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud


def create_cloud_progress(remote: RemoteCloud, cloud_count: int) -> ProgressCallback:
    """Return a callback that adds the position of `remote` among several clouds to the stage name."""
    suffix = f", cloud {remote.index + 1} of {cloud_count}" if cloud_count > 1 else ""
    return lambda stage, fraction: remote.job.report_progress(stage + suffix, fraction)


def get_cloud_output_path(remote: RemoteCloud, output: str) -> Path:
    """Return `output` for the first cloud, and a numbered path for each other one."""
    path = Path(output).absolute()
    return path if remote.index == 0 else path.with_stem(f"{path.stem}-{remote.index + 1}")
