"""Turns an action's output into the change that the host applies to a cloud."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.runtime.errors import InputError
from pointprior_cloudcompare.child.colour_scale import build_colour_scale
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.protocol import (
    LABEL_FIELD,
    ORIGINAL_LABEL_FIELD,
    PREVIOUS_LABEL_FIELD,
    RECORD_KEY,
    RUN_LABEL_FIELD,
    UNITS_KEY,
    SavedChange,
)

_MAX_LEGACY_CODE = 31
_FIRST_EXTENDED_POINT_FORMAT = 6


def create_metadata(units: str | None, provenance: Mapping[str, Any] | None = None) -> dict[str, str]:
    metadata = {}
    if units:
        metadata[UNITS_KEY] = units
    if provenance is not None:
        metadata[RECORD_KEY] = json.dumps(provenance)
    return metadata


def save_field_change(
    remote: RemoteCloud,
    fields: Mapping[str, np.ndarray],
    metadata: dict[str, str],
    deleted_fields: Sequence[str] = (),
) -> SavedChange:
    """Save `fields` in the job directory. The host displays the first."""
    field_files = {}
    for field_index, (name, values) in enumerate(fields.items()):
        field_files[name] = f"result{remote.index}-{field_index}.npy"
        np.save(remote.job.directory / field_files[name], values)
    return SavedChange(
        field_files=field_files,
        deleted_fields=list(deleted_fields),
        metadata=metadata,
        displayed_field=next(iter(fields)),
        colour_scale=None,
    )


def save_label_change(
    remote: RemoteCloud,
    cloud: Cloud,
    labels: np.ndarray,
    scheme: ClassScheme,
    other_fields: Mapping[str, np.ndarray],
    metadata: dict[str, str],
    deleted_fields: Sequence[str] = (),
) -> SavedChange:
    """Save new `labels` for `cloud`, and display them in class colours. The first change keeps the original labels."""
    _check_codes_fit_format(remote, cloud.labels, labels)
    fields = {LABEL_FIELD: labels, **other_fields}
    if LABEL_FIELD in cloud and RUN_LABEL_FIELD not in cloud and ORIGINAL_LABEL_FIELD not in cloud:
        fields[ORIGINAL_LABEL_FIELD] = cloud.labels
    change = save_field_change(remote, fields, metadata, deleted_fields)
    change["colour_scale"] = build_colour_scale(np.flatnonzero(np.bincount(labels)).tolist(), scheme)
    return change


def create_run_fields(cloud: Cloud, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return the fields that record a run which replaces the labels of `cloud` with `labels`."""
    fields = {RUN_LABEL_FIELD: labels}
    if LABEL_FIELD in cloud:
        fields[PREVIOUS_LABEL_FIELD] = cloud.labels
    return fields


def _check_codes_fit_format(remote: RemoteCloud, old_labels: np.ndarray, new_labels: np.ndarray) -> None:
    """In point formats 0 to 5, CloudCompare saves a code above 31 as 31 (2.13), or saves every label as 0 (2.14)."""
    max_code = new_labels.max(initial=0)
    if max_code <= max(old_labels.max(initial=0), _MAX_LEGACY_CODE):
        return
    if remote.point_format is None:
        if not remote.description["has_las_metadata"] and remote.description["source_path"] is None:
            raise InputError(
                f"{remote.name}: class {max_code} needs LAS point format 6 or higher, and the cloud's is unknown; "
                "pass the file that it was loaded from as `source`"
            )
    elif remote.point_format < _FIRST_EXTENDED_POINT_FORMAT:
        raise InputError(
            f"{remote.name}: class {max_code} does not fit its LAS point format, {remote.point_format}; "
            "map it to a lower code, or save the cloud as LAS 1.4 in point format 6 and open that file"
        )
