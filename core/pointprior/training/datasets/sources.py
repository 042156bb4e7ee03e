"""Lists the clouds that a recipe names, without reading them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.io.directory import expand_paths
from pointprior.io.options import ReadOptions
from pointprior.io.reading import read_cloud
from pointprior.runtime.errors import InputError
from pointprior.simulation.survey import simulate
from pointprior.simulation.training_scenes import simulate_training_scene
from pointprior.training.augmentation.draws import draw_log_uniform
from pointprior.training.datasets import benchmarks
from pointprior.training.datasets.manifest import LabelSets, read_manifest
from pointprior.training.recipe import DataConfig

type Role = Literal["train", "manifest", "simulated", "validation"]

_SIMULATED_POINT_COUNT = 150_000
_SIMULATED_SIDES = (50.0, 300.0)  # metres
_TRAINING_SEEDS = (2**31, 2**32)  # lower seeds are left to users, whose scenes must not be training data


class DataSource(NamedTuple):
    name: str
    """The resolved path of a file or directory, or the description of a simulated scene."""
    role: Role
    site: str
    label_sets: LabelSets
    read: Callable[[], Cloud]


def _check_exists(path: Path, recipe_key: str) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file or directory; check `{recipe_key}` in the recipe")


def _get_reader(path: Path, data: DataConfig) -> Callable[[], Cloud]:
    if data.layout in benchmarks.TABLE_COLUMNS and path.suffix.lower() not in (".las", ".laz"):
        return partial(benchmarks.read_table, path, benchmarks.TABLE_COLUMNS[data.layout])
    return partial(read_cloud, path, ReadOptions(units=data.units))


def _list_readers(paths: Sequence[Path], data: DataConfig) -> dict[Path, Callable[[], Cloud]]:
    if not data.layout.startswith("s3dis"):
        return {path: _get_reader(path, data) for path in expand_paths(paths)}
    groups = {area: benchmarks.list_s3dis_rooms(area) for area in paths}
    if data.layout == "s3dis_rooms":
        groups = {room: [room] for rooms in groups.values() for room in rooms}
    return {path: partial(benchmarks.read_s3dis_rooms, path, rooms) for path, rooms in groups.items()}


def _list_files(data: DataConfig, role: Literal["train", "validation"], scheme: ClassScheme) -> list[DataSource]:
    paths = [Path(name) for name in (data.train if role == "train" else data.validation)]
    for path in paths:
        _check_exists(path, role)
    label_sets = {scheme.get_code(label): tuple(scheme.get_codes(*names)) for label, names in data.label_sets.items()}
    readers = _list_readers(paths, data)
    return [DataSource(str(path.resolve()), role, str(path), label_sets, read) for path, read in readers.items()]


def _list_manifest_files(data: DataConfig, scheme: ClassScheme) -> list[DataSource]:
    sources = []
    for path, site, label_sets in read_manifest(Path(data.manifest), scheme) if data.manifest else ():
        _check_exists(path, "manifest")
        sources.append(DataSource(str(path.resolve()), "manifest", site, label_sets, _get_reader(path, data)))
    return sources


def list_simulated_scenes(data: DataConfig, scheme: ClassScheme, seed: int) -> list[DataSource]:
    random = np.random.default_rng(seed)
    town_scheme: Literal["asprs", "hessigheim"] = "hessigheim" if scheme.get_name(10) == "chimney" else "asprs"
    sources = []
    for index in range(data.simulated_scenes):
        density = draw_log_uniform(random, *sorted(data.simulated_density))
        scene_seed = int(random.integers(*_TRAINING_SEEDS))
        read: Callable[[], Cloud] = partial(simulate, _SIMULATED_POINT_COUNT, density, scene_seed, town_scheme)
        if data.simulated_landscapes == "all":
            side = float(np.clip(np.sqrt(_SIMULATED_POINT_COUNT / density), *_SIMULATED_SIDES))
            read = partial(simulate_training_scene, side, density, scene_seed)
        name = f"simulated scene {index}"
        sources.append(DataSource(name, "simulated", name, {}, read))
    return sources


def list_sources(data: DataConfig, scheme: ClassScheme, seed: int) -> list[DataSource]:
    """Return the training files, the simulated scenes and the validation files, in that order."""
    training = _list_files(data, "train", scheme) + _list_manifest_files(data, scheme)
    validation = _list_files(data, "validation", scheme)
    if not training and not data.simulated_scenes:
        raise InputError("the recipe names no data; list labelled files or directories under `train` in [data]")
    shared_names = {source.name for source in training} & {source.name for source in validation}
    if shared_names:
        raise InputError(f"{min(shared_names)}: is in both `train` and `validation`; keep it in one")
    return training + list_simulated_scenes(data, scheme, seed) + validation
