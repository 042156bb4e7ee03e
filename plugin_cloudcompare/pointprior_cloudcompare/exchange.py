"""Runs an action in the engine: supplies the arrays that it requests, and applies its changes to the clouds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointprior_bridge.client import create_job_directory, run_job
from pointprior_bridge.protocol import ProgressCallback

from .changes import CloudChange, apply_changes
from .host_cloud import HostCloud
from .protocol import CHILD_MODULE, SavedChange

_MAX_EXACT_FLOAT32_INTEGER = 2**24


class _SavedFields(Mapping[str, np.ndarray]):
    """Loads a field's file on each access."""

    def __init__(self, directory: Path, file_names: dict[str, str]) -> None:
        self._directory = directory
        self._file_names = file_names

    def __getitem__(self, name: str) -> np.ndarray:
        return np.load(self._directory / self._file_names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._file_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._file_names)

    def __len__(self) -> int:
        return len(self._file_names)


def run_in_engine(
    action: str,
    clouds: Sequence[HostCloud],
    options: dict[str, Any] | None,
    on_progress: ProgressCallback | None,
    on_view_request: Callable[[dict[str, Any]], None] | None = None,
    apply: Callable[[Sequence[CloudChange]], None] = apply_changes,
) -> dict[str, Any]:
    """Run `action` on `clouds`, and return its result. After a failure or a cancellation, no cloud has changed.

    Args:
        action: The name of a stage or of another action.
        clouds: The selected clouds.
        options: The action's options, or None to ask for them in a dialog.
        on_progress: Called many times a second. It cancels by returning False.
        on_view_request: Called with each request that concerns the host's windows.
        apply: Applies the changes.
    """
    with create_job_directory() as directory:

        def handle_request(request: dict[str, Any]) -> None:
            if request["name"] == "read_array":
                save_requested_array(clouds[request["cloud_index"]], request, directory)
            elif on_view_request is not None:
                on_view_request(request)

        parameters = {"action": action, "clouds": [cloud.describe() for cloud in clouds], "options": options}
        result = run_job(CHILD_MODULE, parameters, directory, on_progress=on_progress, on_request=handle_request)
        if "changes" in result:
            saved_changes = zip(clouds, result["changes"], strict=True)
            apply([_load_change(cloud, saved, directory) for cloud, saved in saved_changes if saved is not None])
    return result


def save_requested_array(cloud: HostCloud, request: dict[str, Any], directory: Path) -> None:
    if request["array"] == "points":
        values = cloud.read_points()
    elif request["array"] == "colours":
        values = cloud.read_colours()
    else:
        values = narrow_to_float32(cloud.read_field(request["field_name"]))
    temporary_path = directory / "partial.npy"
    np.save(temporary_path, values)
    temporary_path.replace(directory / request["file"])


def narrow_to_float32(values: np.ndarray) -> np.ndarray:
    """Convert a field to float32 if that loses no precision.

    CloudCompare 2.14 stores float32 differences from a float64 offset. Only a field whose offset is large compared
    with its range, such as GPS time, needs float64.
    """
    if values.dtype != np.float64 or not len(values):
        return values
    minimum = values.min()
    maximum = values.max()
    magnitude = max(maximum, -minimum)
    if magnitude <= min(2 * (maximum - minimum), _MAX_EXACT_FLOAT32_INTEGER):
        return values.astype(np.float32)
    return values


def _load_change(cloud: HostCloud, saved: SavedChange, directory: Path) -> CloudChange:
    return CloudChange(
        cloud,
        _SavedFields(directory, saved["field_files"]),
        saved["deleted_fields"],
        saved["metadata"],
        saved["displayed_field"],
        saved["colour_scale"],
    )
