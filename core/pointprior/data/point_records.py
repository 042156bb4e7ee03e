"""Points as structured arrays with one record per point, the form in which tiles are stored and queried."""

from collections.abc import Sequence

import numpy as np

from pointprior.data.cloud import Cloud

_CACHE_RESIDENT_RECORDS = 8192
"""The records of one parallel chunk stay in the CPU cache from the first dimension to the last."""


def cloud_to_records(cloud: Cloud, dimensions: Sequence[str]) -> np.ndarray:
    """Return records with the field `xyz` and one field for each of `dimensions`."""
    from pointprior.runtime.thread_pool import parallel_range

    arrays = {"xyz": cloud.xyz} | {name: cloud[name] for name in dimensions}
    records = np.empty(len(cloud), [(name, values.dtype, values.shape[1:]) for name, values in arrays.items()])

    def copy_range(start: int, stop: int) -> None:
        for name, values in arrays.items():
            records[name][start:stop] = values[start:stop]

    parallel_range(copy_range, len(records), chunk_size=_CACHE_RESIDENT_RECORDS)
    return records


def records_to_cloud(records: np.ndarray, name: str) -> Cloud:
    """Return the cloud of records that `cloud_to_records` made."""
    dimension_names = (records.dtype.names or ())[1:]
    return Cloud(np.ascontiguousarray(records["xyz"]), {key: records[key] for key in dimension_names}, name)


def take_records(records: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `records[indices]`, for indices that are in range."""
    from pointprior.runtime.thread_pool import parallel_range

    source = _view_as_bytes(records)
    taken = np.empty(len(indices), source.dtype)

    def take_range(start: int, stop: int) -> None:
        np.take(source, indices[start:stop], out=taken[start:stop], mode="clip")

    parallel_range(take_range, len(indices))
    return taken.view(records.dtype)


def concatenate_records(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return `np.concatenate(parts)`."""
    dtype = parts[0].dtype
    if any(part.dtype != dtype for part in parts):
        return np.concatenate(parts)
    return np.concatenate([_view_as_bytes(part) for part in parts]).view(dtype)


def _view_as_bytes(records: np.ndarray) -> np.ndarray:
    """numpy copies structured arrays field by field, and opaque records with one memcpy."""
    return records.view(f"V{records.itemsize}")
