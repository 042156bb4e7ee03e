"""The undo history of the menu's actions. The replaced fields are kept in anonymous temporary files."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

import numpy as np

from pointprior_bridge.errors import EngineError

from .changes import CloudChange, apply_changes
from .host_cloud import HostCloud
from .protocol import ADDED_FIELDS_KEY, LABEL_FIELD, LOCK_FIELD

MAX_UNDO_STEPS = 10

_EDITABLE_FIELDS = (LABEL_FIELD, LOCK_FIELD)
"""Undo keeps what the user has changed in these fields since the action."""


class _FieldArchive:
    """Named arrays in a file that the operating system deletes when it is closed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (open for the life of the archive)
        self.offsets: dict[str, int] = {}

    def __del__(self) -> None:
        self._file.close()

    def write_array(self, name: str, values: np.ndarray) -> None:
        self.offsets[name] = self._file.tell()
        np.save(self._file, values)

    def read_array(self, name: str) -> np.ndarray:
        self._file.seek(self.offsets[name])
        return np.load(self._file)


class _Snapshot:
    """What is needed to reverse one change. It must be created before the change is applied."""

    def __init__(self, title: str, change: CloudChange) -> None:
        cloud = change.cloud
        self.title = title
        self._point_count = cloud.point_count
        self._colour_scale = change.colour_scale
        self._metadata = {key: cloud.get_metadata(key) or "" for key in (ADDED_FIELDS_KEY, *change.metadata)}
        self._new_names = [name for name in change.fields if name not in cloud.field_names]
        self._old_values = _FieldArchive()
        self._written_values = _FieldArchive()
        for name in cloud.field_names:
            if name in change.fields or name in change.deleted_fields:
                self._old_values.write_array(name, cloud.read_field(name))
        for name in _EDITABLE_FIELDS:
            if name in change.fields:
                self._written_values.write_array(name, change.fields[name])

    def create_reverse_change(self, cloud: HostCloud) -> CloudChange:
        if cloud.point_count != self._point_count:
            raise EngineError(
                f"{cloud.name} had {self._point_count:,} points at '{self.title}' and has {cloud.point_count:,}, "
                "so that action cannot be undone."
            )
        fields = {name: self._old_values.read_array(name) for name in self._old_values.offsets}
        for name in self._written_values.offsets:
            if name in cloud.field_names:
                current_values = cloud.read_field(name)
                edited_mask = current_values != self._written_values.read_array(name)
                if edited_mask.any():
                    fields[name] = np.where(edited_mask, current_values, fields.get(name, 0))
        return CloudChange(
            cloud,
            fields,
            deleted_fields=[name for name in self._new_names if name not in fields],
            metadata=self._metadata,
            displayed_field=LABEL_FIELD if LABEL_FIELD in fields else None,
            colour_scale=self._colour_scale,
        )


class UndoHistory:
    """The last `MAX_UNDO_STEPS` actions. Each step has a snapshot for each of its clouds, by unique ID."""

    def __init__(self) -> None:
        self._steps: list[dict[int, _Snapshot]] = []

    def apply_changes(self, title: str, changes: Sequence[CloudChange]) -> None:
        """Apply `changes` as one step called `title`."""
        if not changes:
            return
        step = {change.cloud.entity.getUniqueID(): _Snapshot(title, change) for change in changes}
        apply_changes(changes)
        self._steps.append(step)
        del self._steps[:-MAX_UNDO_STEPS]

    def undo_last_action(self, clouds: Sequence[HostCloud]) -> list[str]:
        """Reverse the last action on each of `clouds`, and return the title of each."""
        steps = [self._find_last_step(cloud) for cloud in clouds]
        cloud_ids = [cloud.entity.getUniqueID() for cloud in clouds]
        snapshots = [step[cloud_id] for step, cloud_id in zip(steps, cloud_ids, strict=True)]
        apply_changes(
            [snapshot.create_reverse_change(cloud) for snapshot, cloud in zip(snapshots, clouds, strict=True)]
        )
        for step, cloud_id in zip(steps, cloud_ids, strict=True):
            del step[cloud_id]
        self._steps = [step for step in self._steps if step]
        return [snapshot.title for snapshot in snapshots]

    def _find_last_step(self, cloud: HostCloud) -> dict[int, _Snapshot]:
        for step in reversed(self._steps):
            if cloud.entity.getUniqueID() in step:
                return step
        raise EngineError(
            f"{cloud.name} has no action to undo. The history holds the last {MAX_UNDO_STEPS} actions of this session."
        )
