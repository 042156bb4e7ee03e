"""An encoder-decoder backbone of EdgeConv blocks."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor, nn

from pointprior.models import ops
from pointprior.models.backbones.base import Backbone
from pointprior.models.config import BackboneConfig, BackboneSize, ModelConfig
from pointprior.models.geometry_backends.base import SpatialIndex
from pointprior.models.pyramid import Level, build_levels, downsample_by_hash

LEVEL_COUNT = 4
OFFSET_WIDTH = 3


def _create_preset(width: int) -> BackboneConfig:
    return BackboneConfig(
        name="edgeconv",
        widths=(width,) * LEVEL_COUNT,
        neighbour_counts=(16,) * LEVEL_COUNT,
        downsampling_ratios=(1, 4, 4, 4),
        block_counts=(1,) * LEVEL_COUNT,
        stem_width=width,
    )


class EdgeConv(nn.Module):
    """Adds to each point the largest message from its neighbours."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.message = ops.Dense(width + OFFSET_WIDTH, width)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        offsets = ops.compute_neighbour_offsets(level, slice(None))  # (neighbours, points, 3)
        differences = ops.gather(features, level.neighbour_indices) - features
        edge_features = torch.cat([differences, offsets], dim=2)
        messages = self.message(edge_features.flatten(0, 1)).unflatten(0, offsets.shape[:2])
        return features + messages.amax(0)


class EdgeConvNet(Backbone):
    presets: ClassVar[Mapping[BackboneSize, BackboneConfig]] = {
        "compact": _create_preset(16),
        "standard": _create_preset(32),
        "paper": _create_preset(64),
    }

    def __init__(self, input_width: int, config: BackboneConfig) -> None:
        super().__init__(input_width, config)
        self.output_width = config.stem_width
        self.stem = ops.Dense(input_width, config.stem_width)
        self.blocks = nn.ModuleList(EdgeConv(width) for width in config.widths)

    @staticmethod
    def build_pyramid(spatial_index: SpatialIndex, point_hashes: Tensor, config: ModelConfig) -> list[Level]:
        return build_levels(
            spatial_index,
            point_hashes,
            config,
            downsample=downsample_by_hash,
            upsample_neighbour_count=1,
            needs_pool_offsets=False,
        )

    def forward(self, features: Tensor, levels: list[Level]) -> Tensor:
        encoded = [self.blocks[0](self.stem(features), levels[0])]
        for block, level in zip(self.blocks[1:], levels[1:], strict=True):
            encoded.append(block(ops.max_pool(encoded[-1], level.pool_indices), level))
        features = encoded.pop()
        for level in reversed(levels[:-1]):
            features = encoded.pop() + ops.upsample(features, level)
        return features
