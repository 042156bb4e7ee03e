"""Point Transformer v1 (Zhao et al., 2021): vector self-attention among nearest neighbours."""

from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from pointprior.models import ops
from pointprior.models.backbones.base import Backbone
from pointprior.models.config import BackboneConfig, BackboneSize, ModelConfig
from pointprior.models.geometry_backends.base import SpatialIndex
from pointprior.models.ops import BatchNorm, Dense
from pointprior.models.pyramid import Level, build_levels, downsample_by_distance

_CHANNELS_PER_ATTENTION_WEIGHT = 8
_POSITION_HIDDEN_WIDTH = 8
_UPSAMPLE_NEIGHBOUR_COUNT = 3


def _compress_offsets(offsets: Tensor) -> Tensor:
    return ops.compress_by_distance(offsets, ops.compute_lengths(offsets))


class TransformerBlock(nn.Module):
    """A residual block around y_i = Σ_j softmax_j(γ(k_j − q_i + δ_ij)) ⊙ (v_j + δ_ij).

    γ is `attention_mlp` and δ is `position_encoder`.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        group_count = width // _CHANNELS_PER_ATTENTION_WEIGHT
        self.input_projection = Dense(width, width)
        self.output_projection = Dense(width, width, activate=False)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.position_encoder = nn.Sequential(
            nn.Linear(3, _POSITION_HIDDEN_WIDTH), nn.ReLU(inplace=True), nn.Linear(_POSITION_HIDDEN_WIDTH, width)
        )
        self.attention_mlp = nn.Sequential(
            nn.ReLU(), nn.Linear(width, group_count), nn.ReLU(inplace=True), nn.Linear(group_count, group_count)
        )
        self.norm = BatchNorm(width)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        projected = self.input_projection(features)
        queries = self.query(projected)
        keys = self.key(projected)
        values = self.value(projected)

        def attend_block(block: slice) -> Tensor:
            neighbour_indices = level.neighbour_indices[:, block]
            offsets = _compress_offsets(ops.compute_neighbour_offsets(level, block))
            position_embeddings = self.position_encoder(offsets)
            relations = ops.gather(keys, neighbour_indices) - queries[block] + position_embeddings
            weights = self.attention_mlp(relations).softmax(0).repeat(1, 1, _CHANNELS_PER_ATTENTION_WEIGHT)
            return (weights * (ops.gather(values, neighbour_indices) + position_embeddings)).sum(0)

        attended = ops.map_neighbourhoods(attend_block, level.neighbour_indices, features.shape[1])
        residual = self.output_projection(self.norm(attended).relu())
        return (features + residual).relu()


class TransitionDown(nn.Module):
    """Max pooling of a linear layer on each neighbour's features and offset."""

    def __init__(self, input_width: int, output_width: int) -> None:
        super().__init__()
        self.feature_projection = Dense(input_width, output_width, activate=False)
        self.offset_projection = nn.Linear(3, output_width, bias=False)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        projected = self.feature_projection(features)  # once per point, instead of once per neighbour

        def pool_block(block: slice) -> Tensor:
            neighbour_features = ops.gather(projected, level.pool_indices[:, block])
            offset_features = self.offset_projection(_compress_offsets(level.pool_offsets[:, block]))
            return (neighbour_features + offset_features).amax(0)

        return ops.map_neighbourhoods(pool_block, level.pool_indices, projected.shape[1]).relu()


class PointTransformer(Backbone):
    presets: ClassVar[Mapping[BackboneSize, BackboneConfig]] = {
        "compact": BackboneConfig(
            name="pointtransformer",
            widths=(16, 32, 64, 96, 128),
            neighbour_counts=(8, 8, 12, 12, 12),
            downsampling_ratios=(1, 4, 4, 4, 4),
            block_counts=(1, 1, 1, 1, 1),
            stem_width=16,
        ),
        "standard": BackboneConfig(
            name="pointtransformer",
            widths=(32, 48, 80, 128, 160),
            neighbour_counts=(8, 8, 12, 12, 12),
            downsampling_ratios=(1, 4, 4, 4, 4),
            block_counts=(1, 1, 1, 1, 1),
            stem_width=16,
        ),
        "paper": BackboneConfig(
            name="pointtransformer",
            widths=(32, 64, 128, 256, 512),
            neighbour_counts=(8, 16, 16, 16, 16),
            downsampling_ratios=(1, 4, 4, 4, 4),
            block_counts=(1, 2, 3, 5, 2),
            stem_width=32,
        ),
    }

    def __init__(self, input_width: int, config: BackboneConfig) -> None:
        super().__init__(input_width, config)
        widths = config.widths
        width_pairs = list(pairwise(widths))
        self.stem = Dense(input_width, widths[0])
        self.transitions_down = nn.ModuleList(TransitionDown(fine, coarse) for fine, coarse in width_pairs)
        self.encoder = nn.ModuleList(
            nn.ModuleList(TransformerBlock(width) for _ in range(block_count))
            for width, block_count in zip(widths, config.block_counts, strict=True)
        )
        self.context_mlp = nn.Sequential(nn.Linear(widths[-1], widths[-1]), nn.ReLU())
        self.bottleneck = Dense(2 * widths[-1], widths[-1])
        self.upsample_projections = nn.ModuleList(Dense(coarse, fine) for fine, coarse in width_pairs)
        self.skip_projections = nn.ModuleList(Dense(fine, fine) for fine, _ in width_pairs)
        self.decoder = nn.ModuleList(TransformerBlock(width) for width in widths)
        self.output_width = widths[0]

    @staticmethod
    def build_pyramid(spatial_index: SpatialIndex, point_hashes: Tensor, config: ModelConfig) -> list[Level]:
        return build_levels(
            spatial_index,
            point_hashes,
            config,
            downsample=downsample_by_distance,
            upsample_neighbour_count=_UPSAMPLE_NEIGHBOUR_COUNT,
            needs_pool_offsets=True,
        )

    def forward(self, features: Tensor, levels: list[Level]) -> Tensor:
        features = self.stem(features)
        skip_features = []
        for depth, level in enumerate(levels):
            if depth > 0:
                features = self.transitions_down[depth - 1](features, level)
            for block in self.encoder[depth].children():
                features = block(features, level)
            skip_features.append(features)

        # A neighbourhood mean replaces the paper's global mean, which would depend on the crop's size.
        context = self.context_mlp(ops.gather(features, levels[-1].neighbour_indices).mean(0))
        features = self.bottleneck(torch.cat([features, context], 1))
        features = self.decoder[-1](features, levels[-1])

        for depth in reversed(range(len(levels) - 1)):
            skipped = self.skip_projections[depth](skip_features[depth])
            upsampled = ops.upsample(self.upsample_projections[depth](features), levels[depth])
            features = self.decoder[depth](skipped + upsampled, levels[depth])
        return features
