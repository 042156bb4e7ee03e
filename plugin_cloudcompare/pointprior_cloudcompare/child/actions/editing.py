"""The actions for correcting labels by hand: Relabel and Spread."""

from typing import Any

import numpy as np

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.hosts.job import Job
from pointprior.hosts.spread_file import SpreadFileOptions
from pointprior.hosts.summary import format_spread_counts
from pointprior.runtime.errors import InputError
from pointprior.stages.options import SchemeSource
from pointprior_cloudcompare.child.actions.multiple_clouds import create_cloud_progress
from pointprior_cloudcompare.child.corrections import create_lock_fields, find_corrections
from pointprior_cloudcompare.child.options import RelabelOptions
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.child.results import create_metadata, create_run_fields, save_label_change
from pointprior_cloudcompare.protocol import LABEL_FIELD, RUN_LABEL_FIELD, SavedChange

_FALLBACK_SCHEME = "asprs"


def select_scheme(remote: RemoteCloud, scheme: SchemeSource | None = None) -> ClassScheme:
    """Return `scheme`, else the scheme of the cloud's last run, else ASPRS."""
    if scheme is None and remote.scheme.classes:
        return remote.scheme
    return ClassScheme.load(scheme or _FALLBACK_SCHEME)


def save_manual_labels(
    remote: RemoteCloud, cloud: Cloud, labels: np.ndarray, decided_mask: np.ndarray, scheme: ClassScheme
) -> SavedChange:
    """Save `labels` as the user's corrections, which Spread propagates, and lock the points in `decided_mask`."""
    fields = create_lock_fields(cloud, decided_mask)
    if RUN_LABEL_FIELD not in cloud:
        fields[RUN_LABEL_FIELD] = cloud.labels
    return save_label_change(remote, cloud, labels, scheme, fields, metadata={})


def relabel_clouds(job: Job, remotes: list[RemoteCloud], values: dict[str, Any]) -> dict[str, Any]:
    options = RelabelOptions.from_mapping(values)
    job_result: dict[str, Any] = {"changes": [], "reports": [], "summary": []}
    for remote in remotes:
        cloud = remote.load_cloud()
        scheme = select_scheme(remote, options.scheme)
        new_code = scheme.get_code(options.new_class)
        if options.classes:
            selected_mask = np.isin(cloud.labels, scheme.get_codes(*options.classes))
        else:
            selected_mask = np.ones(len(cloud), bool)
        labels = np.where(selected_mask, np.uint8(new_code), cloud.labels)
        selected_count = int(selected_mask.sum())
        job_result["changes"].append(save_manual_labels(remote, cloud, labels, selected_mask, scheme))
        job_result["reports"].append({"relabelled": int((labels != cloud.labels).sum()), "locked": selected_count})
        job_result["summary"].append(f"{remote.name}: locked {selected_count:,} points as {scheme.get_name(new_code)}.")
    return job_result


def check_earlier_run(remotes: list[RemoteCloud]) -> None:
    for remote in remotes:
        if RUN_LABEL_FIELD not in remote.field_names:
            raise InputError(
                f"{remote.name}: has no field {RUN_LABEL_FIELD} to find your corrections by; "
                "run Classify or Refine and then correct labels, or use Relabel"
            )


def spread_corrections(job: Job, remotes: list[RemoteCloud], values: dict[str, Any]) -> dict[str, Any]:
    options = SpreadFileOptions.from_mapping(values)
    check_earlier_run(remotes)
    job_result: dict[str, Any] = {"changes": [], "reports": [], "summary": []}
    for remote in remotes:
        cloud = remote.load_cloud(options.units)
        progress = create_cloud_progress(remote, len(remotes))
        labels = pointprior.spread(cloud, cloud[RUN_LABEL_FIELD], reach=options.reach, progress=progress).labels
        corrected_mask = find_corrections(cloud)
        propagated_mask = labels != cloud.labels

        fields = create_run_fields(cloud, labels) | create_lock_fields(cloud, corrected_mask | propagated_mask)
        change = save_label_change(remote, cloud, labels, select_scheme(remote), fields, create_metadata(options.units))
        correction_count = int(corrected_mask.sum())
        propagated_count = int(propagated_mask.sum())
        job_result["changes"].append(change)
        job_result["reports"].append({"corrections": correction_count, "relabelled": propagated_count})
        job_result["summary"].append(f"{remote.name}: {format_spread_counts(correction_count, propagated_count)}")
    if not any(report["corrections"] for report in job_result["reports"]):
        raise InputError(f"no label has changed since the last run; correct some points in {LABEL_FIELD} first")
    return job_result
