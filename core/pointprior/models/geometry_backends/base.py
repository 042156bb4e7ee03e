"""The interface of a geometry backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from torch import Tensor

from pointprior.spatial.voxel_grid import GridOperations


class SpatialIndex(ABC):
    """Points, reordered for exact searches. All indices and results are in the order of `points`."""

    points: Tensor
    """(points, 3) float32."""
    order: Tensor
    """The input index of each row of `points`."""

    @abstractmethod
    def __init__(self, centred_points: Tensor) -> None:
        """Index at least one point. The coordinates must be near the origin, because they are cast to float32."""

    def select(self, indices: Tensor) -> Self:
        """Return a new index whose input is `points[indices]`."""
        return type(self)(self.points.index_select(0, indices))

    @abstractmethod
    def find_nearest(self, k: int, queries: Self) -> tuple[Tensor, Tensor]:
        """Return the (queries, min(k, points)) int32 indices and the distances of the nearest points, nearest first."""

    @abstractmethod
    def compute_covariance_features(self, names: Sequence[str], radius: float) -> Tensor:
        """Return the (names, points) values of members of `COVARIANCE_FEATURES`."""

    @abstractmethod
    def sample_farthest_points(self, sample_count: int) -> Tensor:
        """Return the indices of a farthest-point sample of at most `sample_count` points."""


class GeometryBackend(NamedTuple):
    grid: GridOperations[Tensor]
    build_index: Callable[[Tensor], SpatialIndex]
