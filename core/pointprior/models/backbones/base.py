"""The interface of a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from torch import Tensor, nn

from pointprior.models.config import BackboneConfig, BackboneSize, ModelConfig
from pointprior.models.geometry_backends.base import SpatialIndex
from pointprior.models.pyramid import Level


class Backbone(nn.Module, ABC):
    """Maps the features of a voxel sample to embeddings.

    A point's embedding must depend only on points that the pyramid's tables connect it to, because crops are
    concatenated in training. It must not depend on absolute coordinates, because each crop has its own origin.
    """

    presets: ClassVar[Mapping[BackboneSize, BackboneConfig]]
    """The hyperparameters for each `BackboneSize`."""

    output_width: int
    """The channel count of the embeddings. The subclass's constructor sets it."""

    def __init__(self, input_width: int, config: BackboneConfig) -> None:
        super().__init__()

    @staticmethod
    @abstractmethod
    def build_pyramid(spatial_index: SpatialIndex, point_hashes: Tensor, config: ModelConfig) -> list[Level]:
        """Build the levels that `forward` reads, usually with `pyramid.build_levels`.

        Args:
            spatial_index: The voxel sample, which becomes the first level in the same order.
            point_hashes: A seeded uniform value in [0, 1) for each point, to use instead of a random generator.
            config: The model's configuration.
        """

    @abstractmethod
    def forward(self, features: Tensor, levels: list[Level]) -> Tensor:
        """Map (voxels, `input_width`) features to (voxels, `output_width`) embeddings."""
