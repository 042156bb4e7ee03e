"""Reads each source once and keeps its arrays on disk, so that memory follows the largest tile and not their number."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.point_features.statistics import COLOUR_DIMENSIONS
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress
from pointprior.spatial.voxel_grid import estimate_density
from pointprior.training.augmentation.sensor import STRIP_DIMENSION
from pointprior.training.datasets.sources import DataSource
from pointprior.training.labelled_points import LabelledPoints
from pointprior.training.workers import map_in_workers

_SENSOR_DIMENSIONS = ("intensity", "return_number", "number_of_returns", *COLOUR_DIMENSIONS, STRIP_DIMENSION)


@dataclass(frozen=True, eq=False)
class SourceTile:
    source: DataSource
    directory: Path
    dimension_names: tuple[str, ...]
    label_counts: np.ndarray
    """Point counts by the label in the file."""
    density: float

    @property
    def point_count(self) -> int:
        return int(self.label_counts.sum())

    def load_points(self) -> LabelledPoints:
        """Return the points, with the file's labels as the dimension `classification`."""
        return LabelledPoints.load(self.directory, self.dimension_names)

    def save_class_masks(self, class_masks: np.ndarray) -> None:
        LabelledPoints.save_class_masks(self.directory, class_masks)


def _check_labelled(cloud: Cloud) -> None:
    if len(cloud) < 2 or cloud.labels.min() == cloud.labels.max() < 2:
        raise InputError(f"{cloud.name}: has no labels to learn from; classify it first, or leave it out")


@dataclass(frozen=True)
class SourceCache:
    directory: Path
    dropped_codes: Sequence[int]
    dimension_names: Sequence[str]
    """The dimensions to keep if a source has them, in addition to the sensor's."""

    corrections_only: bool = False
    """Whether the labels of points that are not locked are replaced by 0."""

    def add_sources(self, sources: Sequence[DataSource], worker_count: int, progress: Progress) -> list[SourceTile]:
        simulated_sources = [source for source in sources if source.role == "simulated"]
        simulated_tiles = map_in_workers(self._add_source, simulated_sources, worker_count)
        tiles = []
        for source in sources:
            # Files are read in this process, because the LAZ decoder's thread pool does not survive a fork.
            tiles.append(next(simulated_tiles) if source.role == "simulated" else self._add_source(source))
            progress.report(len(tiles) / len(sources))
        return tiles

    def _add_source(self, source: DataSource) -> SourceTile:
        cloud = source.read()
        is_dropped = np.isin(cloud.labels, self.dropped_codes) | cloud.get_flag_mask("withheld")
        if is_dropped.any():
            cloud = cloud.select(~is_dropped)
        if source.role != "simulated" and self.corrections_only:
            cloud = cloud.with_attributes({"classification": cloud.labels * cloud.get_flag_mask("locked")})
        elif source.role != "simulated":
            _check_labelled(cloud)
        dimensions = {name: cloud[name] for name in (*_SENSOR_DIMENSIONS, *self.dimension_names) if name in cloud}
        dimensions["classification"] = cloud.labels
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        LabelledPoints(cloud.xyz, dimensions, np.zeros(len(cloud), np.uint64)).save(directory)
        label_counts = np.bincount(cloud.labels, minlength=256)
        return SourceTile(source, directory, tuple(dimensions), label_counts, estimate_density(np.round(cloud.xyz, 3)))
