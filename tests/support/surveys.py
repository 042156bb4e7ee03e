"""Helpers for tests of tiling and batches."""

import mmap
import os
import time

import numpy as np

import pointprior

TIMEOUT_SECONDS = 300
SENSOR_DIMENSIONS = ("intensity", "return_number", "number_of_returns")


def read_directory(directory):
    """Return the content of each file directly in `directory`, by name."""
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def get_statuses(batch):
    return [tile["status"] for tile in batch.tiles]


def wait_until(condition, process):
    """Return when `condition()` holds. Fail if `process` exits first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def move_cloud(cloud, offset):
    return pointprior.Cloud(cloud.xyz + offset, {name: cloud[name] for name in cloud.dimensions})


def split_into_strips(cloud, strip_count):
    """Return the point indices of adjacent strips, from west to east."""
    return np.array_split(np.argsort(cloud.xyz[:, 0], kind="stable"), strip_count)


def write_clouds(directory, clouds_by_name):
    for name, cloud in clouds_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pointprior.write(cloud, directory / name)
    return directory


def write_strips(directory, cloud, strip_count):
    strips = split_into_strips(cloud, strip_count)
    return write_clouds(directory, {f"{index}.laz": cloud.select(strip) for index, strip in enumerate(strips)})


def append_points(cloud, xyz):
    """Return an unlabelled cloud with the sensor dimensions of `cloud`, and extra points at `xyz`."""
    attributes = {name: np.concatenate([cloud[name], np.resize(cloud[name], len(xyz))]) for name in SENSOR_DIMENSIONS}
    return pointprior.Cloud(np.concatenate([cloud.xyz, xyz]), attributes)


def emulate_windows_mmap(monkeypatch):
    """Make `mmap.mmap` rewind the file, as CPython does on Windows."""
    create_mapping = mmap.mmap

    def rewind_and_map(file_descriptor, *arguments, **keywords):
        os.lseek(file_descriptor, 0, os.SEEK_SET)
        return create_mapping(file_descriptor, *arguments, **keywords)

    monkeypatch.setattr(mmap, "mmap", rewind_and_map)
