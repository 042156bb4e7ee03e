"""RandLA-Net (Hu et al., 2020): local spatial encoding, attentive pooling and dilated residual blocks.

The relative position encoding has a neighbour's offset and distance, but not the paper's absolute coordinates. A
prediction is therefore independent of the crop's origin, and one pass with a buffer replaces repeated voting.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointprior.models import ops
from pointprior.models.backbones.base import Backbone
from pointprior.models.config import BackboneConfig, BackboneSize, ModelConfig
from pointprior.models.cpu_kernels import attentive_pooling, dispatch
from pointprior.models.cpu_kernels.relative_positions import POSITION_WIDTH, compute_relative_positions
from pointprior.models.geometry_backends.base import SpatialIndex
from pointprior.models.ops import Dense
from pointprior.models.pyramid import Level, build_levels, downsample_by_hash


def encode_relative_positions(level: Level) -> Tensor:
    """Return the (neighbours, points, 4) compressed offset and distance of each neighbour."""
    if dispatch.can_use_cpu_kernels(level.points):
        return compute_relative_positions(level.points, level.neighbour_indices)
    offsets = ops.compute_neighbour_offsets(level, slice(None))
    distances = ops.compute_lengths(offsets)
    return ops.compress_by_distance(torch.cat([offsets, distances], -1), distances)


class AttentivePooling(nn.Module):
    """Pools, per channel, the concatenation of each neighbour's features and position embedding.

    Each of the two has `width // 2` channels.
    """

    def __init__(self, width: int, output_width: int) -> None:
        super().__init__()
        self.position_encoder = nn.Linear(POSITION_WIDTH, width // 2)
        self.score = nn.Linear(width, width, bias=False)
        self.output_projection = Dense(width, output_width)

    def forward(self, features: Tensor, neighbour_indices: Tensor, positions: Tensor) -> Tensor:
        has_kernel_shape = attentive_pooling.is_shape_supported(len(neighbour_indices), 2 * features.shape[1])
        if has_kernel_shape and dispatch.can_use_cpu_kernels(features):
            pooled = self.pool_with_kernel(features, neighbour_indices, positions)
        else:
            pooled = self.pool_with_torch(features, neighbour_indices, positions)
        return self.output_projection(pooled)

    def pool_with_torch(self, features: Tensor, neighbour_indices: Tensor, positions: Tensor) -> Tensor:
        """The reference implementation, which also runs on GPUs."""

        def pool_block(block: slice) -> Tensor:
            position_embeddings = ops.apply_leaky_relu(self.position_encoder(positions[:, block]))
            values = torch.cat([ops.gather(features, neighbour_indices[:, block]), position_embeddings], -1)
            return ops.softmax_sum(self.score(values), values)

        return ops.map_neighbourhoods(pool_block, neighbour_indices, 2 * features.shape[1])

    def pool_with_kernel(self, features: Tensor, neighbour_indices: Tensor, positions: Tensor) -> Tensor:
        half_width = features.shape[1]
        position_layer = torch.vstack([self.position_encoder.weight.T, self.position_encoder.bias])
        padded_position_layer = functional.pad(position_layer, (half_width, 0))
        padded_features = functional.pad(features, (0, half_width))
        feature_scores = ops.apply_linear(features, self.score.weight[:, :half_width])
        position_score_weight = self.score.weight[:, half_width:].T
        return attentive_pooling.AttentivePoolingFunction.apply(
            neighbour_indices, positions, padded_features, feature_scores, padded_position_layer, position_score_weight
        )


class DilatedResidualBlock(nn.Module):
    """Two attentive poolings and a shortcut. The output has `2 * width` channels."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.input_projection = Dense(input_width, width // 2)
        self.first_pooling = AttentivePooling(width, width // 2)
        self.second_pooling = AttentivePooling(width, width)
        self.output_projection = Dense(width, 2 * width, activate=False)
        self.shortcut = Dense(input_width, 2 * width, activate=False)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        positions = encode_relative_positions(level)
        hidden = self.input_projection(features)
        hidden = self.first_pooling(hidden, level.neighbour_indices, positions)
        hidden = self.second_pooling(hidden, level.neighbour_indices, positions)
        return self.output_projection.forward_residual(hidden, self.shortcut(features))


class RandLANet(Backbone):
    presets: ClassVar[Mapping[BackboneSize, BackboneConfig]] = {
        "compact": BackboneConfig(
            name="randlanet",
            widths=(16, 32, 64, 96, 128),
            neighbour_counts=(8, 12, 16, 16, 16),
            downsampling_ratios=(1, 4, 4, 4, 4),
            block_counts=(1, 1, 1, 1, 1),
            stem_width=32,
        ),
        "standard": BackboneConfig(
            name="randlanet",
            widths=(16, 48, 80, 128, 160),
            neighbour_counts=(8, 12, 16, 16, 16),
            downsampling_ratios=(1, 4, 4, 4, 4),
            block_counts=(1, 1, 1, 1, 1),
            stem_width=32,
        ),
        "paper": BackboneConfig(
            name="randlanet",
            widths=(16, 64, 128, 256, 512),
            neighbour_counts=(16, 16, 16, 16, 16),
            downsampling_ratios=(1, 4, 4, 4, 4),
            block_counts=(1, 1, 1, 1, 1),
            stem_width=8,
        ),
    }

    def __init__(self, input_width: int, config: BackboneConfig) -> None:
        super().__init__(input_width, config)
        level_widths = [2 * width for width in config.widths]
        block_input_widths = [config.stem_width, *level_widths[:-1]]
        self.stem = Dense(input_width, config.stem_width)
        self.encoder = nn.ModuleList(map(DilatedResidualBlock, block_input_widths, config.widths))
        self.bottleneck = Dense(level_widths[-1], level_widths[-1])
        self.decoder = nn.ModuleList(
            Dense(fine_width + coarse_width, fine_width) for fine_width, coarse_width in pairwise(level_widths)
        )
        self.output_width = level_widths[0]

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
        features = self.stem(features)
        skip_features = []
        for depth, (block, level) in enumerate(zip(self.encoder, levels, strict=True)):
            if depth > 0:
                features = ops.max_pool(features, level.pool_indices)
            features = block(features, level)
            skip_features.append(features)
        features = self.bottleneck(features)
        for depth in reversed(range(len(levels) - 1)):
            layer = cast(Dense, self.decoder[depth])
            features = layer.forward_concatenated(skip_features[depth], features, levels[depth].upsample_indices[0])
        return features
