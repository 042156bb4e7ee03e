"""Changes the fields of several clouds, either all of them or none."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pointprior_bridge.errors import EngineError

from .host_cloud import HostCloud
from .protocol import ADDED_FIELDS_KEY, LABEL_FIELD, STANDARD_FIELDS

_STAGING_PREFIX = "pointprior staged "


@dataclass(frozen=True)
class CloudChange:
    cloud: HostCloud
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The fields to add or replace. A lazy mapping keeps only one array in memory."""
    deleted_fields: Sequence[str] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    displayed_field: str | None = None
    """None leaves the display as it is, unless a field is deleted."""
    colour_scale: str | None = None
    """The XML text of the colour scale for `displayed_field`."""


def apply_changes(changes: Sequence[CloudChange]) -> None:
    """Add all new fields under temporary names first, because that is the only step that can fail."""
    try:
        for change in changes:
            _stage_fields(change)
    except BaseException as error:
        for change in changes:
            for name in change.fields:
                change.cloud.delete_field(_STAGING_PREFIX + name)
        if isinstance(error, (MemoryError, RuntimeError)):
            raise EngineError("There is no memory for the new fields. Close other clouds, and try again.") from None
        raise
    for change in changes:
        _commit_change(change)


def list_added_fields(cloud: HostCloud) -> list[str]:
    """Return the fields of `cloud` that the plugin has added, other than the standard LAS fields."""
    recorded_names = json.loads(cloud.get_metadata(ADDED_FIELDS_KEY) or "[]")
    return [name for name in cloud.field_names if name in recorded_names]


def _stage_fields(change: CloudChange) -> None:
    for name, values in change.fields.items():
        if values.shape != (change.cloud.point_count,):  # CloudComPy would read past the end.
            raise EngineError(
                f"{change.cloud.name} has {change.cloud.point_count:,} points, but the result has {len(values):,}. "
                "Run the action again."
            )
        change.cloud.add_field(_STAGING_PREFIX + name, values)


def _commit_change(change: CloudChange) -> None:
    cloud = change.cloud
    new_names = [name for name in change.fields if name not in (*STANDARD_FIELDS.values(), *cloud.field_names)]
    added_names = [*list_added_fields(cloud), *new_names]
    for name in (*change.deleted_fields, *change.fields):
        cloud.delete_field(name)
    for name in change.fields:
        cloud.rename_field(_STAGING_PREFIX + name, name)
    for key, value in {ADDED_FIELDS_KEY: json.dumps(added_names), **change.metadata}.items():
        cloud.set_metadata(key, value)
    if change.displayed_field is not None:
        cloud.display_field(change.displayed_field, change.colour_scale)
    elif change.deleted_fields:
        cloud.display_field(LABEL_FIELD if LABEL_FIELD in cloud.field_names else None)
