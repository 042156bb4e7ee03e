"""The actions that learn from a field of true labels: Fit and Train."""

from pathlib import Path
from typing import Any

import numpy as np

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.hosts.job import Job
from pointprior.hosts.learning import fit_knowledge_file, train_model_file
from pointprior_cloudcompare.child.corrections import load_truth_cloud, lock_manual_work
from pointprior_cloudcompare.child.options import FitActionOptions, TrainActionOptions
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud

_TRAINING_DIMENSIONS = (
    "classification",
    "intensity",
    "return_number",
    "number_of_returns",
    "red",
    "green",
    "blue",
    "withheld",
    "locked",
)


def fit_knowledge(job: Job, remotes: list[RemoteCloud], values: dict[str, Any]) -> dict[str, Any]:
    options = FitActionOptions.from_mapping(values)
    clouds = [load_truth_cloud(remote, options.truth_field, options.units, options) for remote in remotes]
    return fit_knowledge_file(clouds, Path(options.output), options, options.overwrite, job)


def train_model(job: Job, remotes: list[RemoteCloud], values: dict[str, Any]) -> dict[str, Any]:
    """Training reads files, so each cloud is written to the job directory, in metres."""
    options = TrainActionOptions.from_mapping(values)
    tile_paths = []
    for remote in remotes:
        cloud = lock_manual_work(load_truth_cloud(remote, options.truth_field, options.units, options))
        dimensions = {name: np.nan_to_num(cloud[name]) for name in _TRAINING_DIMENSIONS if name in cloud}
        tile_paths.append(str(job.directory / f"cloud {remote.index + 1}.las"))
        pointprior.write(Cloud(cloud.xyz, dimensions), tile_paths[-1])
    metric_options = options.model_copy(update={"units": "m"})
    return train_model_file(tile_paths, Path(options.output), metric_options, options.overwrite, job)
