"""What one pass over a dataset collects. The summaries of its parts merge to the same sample in any order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.cloud import Cloud
from pointprior.data.point_records import concatenate_records, records_to_cloud, take_records
from pointprior.point_features.statistics import COLOUR_DIMENSIONS, CloudStatistics, compute_statistics
from pointprior.spatial.hashing import compute_patch_ranks
from pointprior.stages.schema import CloudSchema

MAX_SAMPLE_POINTS = 300_000


@dataclass(frozen=True, eq=False)
class DatasetSummary:
    """The input of `Stage.prepare`."""

    schema: CloudSchema
    """It has the stage's input dimensions only."""
    sample_points: np.ndarray
    """Records of whole square patches at full density, chosen by a hash of their position."""
    label_counts: np.ndarray
    """The number of points of each class code."""
    bounds: np.ndarray
    """The minimum x, y, z and the maximum x, y, z, in metres."""
    max_colour: float

    @classmethod
    def from_records(cls, schema: CloudSchema, records: np.ndarray, labels: np.ndarray) -> Self:
        """Summarize one chunk."""
        coordinates = [records["xyz"][:, axis] for axis in range(3)]
        minima = [values.min(initial=np.inf) for values in coordinates]
        maxima = [values.max(initial=-np.inf) for values in coordinates]
        colour_names = [name for name in records.dtype.names or () if name.lower() in COLOUR_DIMENSIONS]
        return cls(
            schema=schema.with_record_dimensions(records),
            sample_points=_sample_patches(records),
            label_counts=np.bincount(labels, minlength=CODE_COUNT),
            bounds=np.array([minima, maxima]),
            max_colour=max((float(np.nanmax(records[name], initial=0)) for name in colour_names), default=0.0),
        )

    def merge(self, other: Self) -> Self:
        """Return the summary of both parts."""
        minima = np.minimum(self.bounds[0], other.bounds[0])
        maxima = np.maximum(self.bounds[1], other.bounds[1])
        return type(self)(
            schema=self.schema,
            sample_points=_sample_patches(concatenate_records([self.sample_points, other.sample_points])),
            label_counts=self.label_counts + other.label_counts,
            bounds=np.array([minima, maxima]),
            max_colour=max(self.max_colour, other.max_colour),
        )

    @property
    def name(self) -> str:
        return self.schema.cloud.name

    @property
    def point_count(self) -> int:
        return int(self.label_counts.sum())

    def get_sample_cloud(self) -> Cloud:
        return records_to_cloud(self.sample_points, self.name)

    def compute_statistics(self) -> CloudStatistics:
        """Return the statistics that all tiles share."""
        statistics = compute_statistics(self.get_sample_cloud(), self.max_colour)
        if not self.point_count:
            return statistics
        min_z, max_z = self.bounds[:, 2].tolist()
        return statistics._replace(z_range=(min_z, max_z))


def _sample_patches(records: np.ndarray) -> np.ndarray:
    if len(records) <= MAX_SAMPLE_POINTS:
        return records
    ranks = compute_patch_ranks(records["xyz"])
    max_rank = np.partition(ranks, MAX_SAMPLE_POINTS - 1)[MAX_SAMPLE_POINTS - 1]
    indices = np.concatenate([np.flatnonzero(ranks < max_rank), np.flatnonzero(ranks == max_rank)])
    return take_records(records, indices[:MAX_SAMPLE_POINTS])
