"""Distinguishes the user's labels from pointprior's own."""

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.hosts.learning import TruthOptions, check_truth_provenance
from pointprior.runtime.errors import InputError
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.protocol import (
    LABEL_FIELD,
    LOCK_FIELD,
    ORIGINAL_LABEL_FIELD,
    PREVIOUS_LABEL_FIELD,
    RUN_LABEL_FIELD,
)


def find_corrections(cloud: Cloud) -> np.ndarray:
    """Return the mask of the labels that the user has changed since the last run."""
    from pointprior.refinement.spread import find_corrected_points

    if RUN_LABEL_FIELD not in cloud:
        return np.zeros(len(cloud), bool)
    return find_corrected_points(cloud, cloud[RUN_LABEL_FIELD])


def create_lock_fields(cloud: Cloud, mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return the lock field with the points in `mask` added; no field if there are none."""
    if not mask.any():
        return {}
    locked_mask = cloud.get_flag_mask(LOCK_FIELD) | mask
    return {cloud.resolve_dimension_name(LOCK_FIELD) or LOCK_FIELD: locked_mask.view(np.uint8)}


def lock_manual_work(cloud: Cloud) -> Cloud:
    """Return the input of a stage: `cloud` with its corrections locked."""
    return cloud.with_attributes(create_lock_fields(cloud, find_corrections(cloud)))


def load_truth_cloud(remote: RemoteCloud, field_name: str, units: str | None, options: TruthOptions) -> Cloud:
    """Return the cloud with the field `field_name` as its labels. Refuse labels that pointprior wrote."""
    cloud = remote.load_cloud(units)
    field_name = cloud.require_dimension(field_name)
    truth = np.nan_to_num(cloud[field_name])
    if _is_own_output(cloud, field_name):
        raise InputError(
            f"{remote.name}: the field {field_name} is pointprior's own output, not the truth; "
            f"choose a field with true labels, such as {ORIGINAL_LABEL_FIELD}"
        )
    if field_name == LABEL_FIELD:
        check_truth_provenance(remote.name, remote.provenance, options)
    if truth.min() == truth.max():
        raise InputError(
            f"{remote.name}: every value of the field {field_name} is {truth.min():g}; "
            "choose a field with true labels, or leave this cloud out"
        )
    return cloud.with_attributes({LABEL_FIELD: truth})


def _is_own_output(cloud: Cloud, field_name: str) -> bool:
    """Whether the field holds the labels of a run, with no manual correction."""
    if RUN_LABEL_FIELD not in cloud:
        return False
    if field_name == PREVIOUS_LABEL_FIELD:
        return ORIGINAL_LABEL_FIELD not in cloud or not np.array_equal(cloud[field_name], cloud[ORIGINAL_LABEL_FIELD])
    if field_name == LABEL_FIELD:
        return not (find_corrections(cloud) | cloud.get_flag_mask(LOCK_FIELD)).any()
    return field_name == RUN_LABEL_FIELD
