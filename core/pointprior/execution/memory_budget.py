"""The memory limit of a run. It decides where intermediate arrays live and how many tiles run at once, never labels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import psutil

from pointprior.runtime.array_store import ArrayStore, open_disk_store
from pointprior.runtime.errors import InputError
from pointprior.stages.options import TileOptions

RESIDENT_BYTES_PER_POINT = 260
"""The cost of keeping a point and its results in memory between reading and writing."""
BASE_BYTES = 700_000_000
"""The interpreter, the libraries and the activations of one network crop."""

_DEFAULT_LIMIT_DIVISOR = 2
_RESIDENT_BUDGET_DIVISOR = 3
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_SLURM_UNIT_BYTES = 2**20


def get_memory_limit(options: TileOptions) -> int:
    """Return `options.memory`, or half the memory that this process may use."""
    return options.memory or get_available_memory() // _DEFAULT_LIMIT_DIVISOR


def get_available_memory() -> int:
    """Return the smallest of the physical memory, the cgroup limits and the SLURM allocation, in bytes."""
    return min([psutil.virtual_memory().total, *_read_cgroup_limits(), *_read_slurm_limits()])


@contextmanager
def open_array_store(point_count: int, options: TileOptions, directory: Path | None) -> Iterator[ArrayStore]:
    """Open a store in memory if the points fit in a third of the limit, and otherwise on disk in `directory`.

    Callers pass the output directory, because the system's temporary directory may be backed by memory.
    """
    resident_budget = (get_memory_limit(options) - BASE_BYTES) / _RESIDENT_BUDGET_DIVISOR
    if point_count <= options.tile_points or point_count * RESIDENT_BYTES_PER_POINT <= resident_budget:
        yield ArrayStore()
    else:
        with open_disk_store(directory) as store:
            yield store


def count_concurrent_tiles(tile_bytes: int, resident_point_count: int, options: TileOptions) -> int:
    """Return how many tiles of `tile_bytes` fit in the memory limit at once; at least 1.

    Raises:
        InputError: One tile exceeds an explicit `options.memory`.
    """
    if options.memory and tile_bytes + BASE_BYTES > options.memory:
        raise InputError(
            f"`memory` is {options.memory / 1e9:.2g} GB, but one tile needs about "
            f"{(tile_bytes + BASE_BYTES) / 1e9:.1f} GB; raise `memory` or lower `tile_points` ({options.tile_points})"
        )
    free_bytes = get_memory_limit(options) - BASE_BYTES - resident_point_count * RESIDENT_BYTES_PER_POINT
    return max(free_bytes // tile_bytes, 1)


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's cgroup and its ancestors, as containers, systemd and SLURM set them."""
    if not _CGROUP_MEMBERSHIP_PATH.is_file():
        return
    for line in _CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, group_name = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount = _CGROUP_ROOT
            file_names = ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):  # cgroup v1
            mount = _CGROUP_ROOT / "memory"
            file_names = ["memory.limit_in_bytes"]
        else:
            continue
        group = PurePosixPath(group_name.lstrip("/"))
        for ancestor in (group, *group.parents):
            for file_name in file_names:
                # A group outside the container's namespace has no file, and an unlimited one holds "max".
                with suppress(OSError, ValueError):
                    yield int((mount / ancestor / file_name).read_text())


def _read_slurm_limits() -> Iterator[int]:
    """Yield the job's allocation on this node. A cluster may enforce it by polling, with no cgroup."""
    node_bytes = _read_integer_variable("SLURM_MEM_PER_NODE") * _SLURM_UNIT_BYTES
    cpu_bytes = _read_integer_variable("SLURM_MEM_PER_CPU") * _SLURM_UNIT_BYTES
    for limit in (node_bytes, cpu_bytes * _read_integer_variable("SLURM_CPUS_ON_NODE")):
        if limit:  # 0 requests all of the node's memory
            yield limit


def _read_integer_variable(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0
