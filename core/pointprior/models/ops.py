"""Layers and neighbourhood operations for backbones. Each uses a CPU kernel where one applies, and torch otherwise."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointprior.models.cpu_kernels import dispatch
from pointprior.models.cpu_kernels.dispatch import NEGATIVE_SLOPE, OFFSET_COMPRESSION
from pointprior.models.cpu_kernels.gather import GatherFunction
from pointprior.models.cpu_kernels.linear import LinearFunction, apply_fused_linear
from pointprior.models.cpu_kernels.max_pool import MaxPoolFunction
from pointprior.models.pyramid import Level
from pointprior.runtime.simd import LANE_COUNT
from pointprior.runtime.torch_threads import map_blocks

_BATCH_NORM_MOMENTUM = 0.03
_MAX_KERNEL_WEIGHT_COUNT = 1 << 17  # torch's matrix product is faster for larger layers
_VALUES_PER_BLOCK = 1 << 17  # the intermediate tensors of a block fit in the CPU cache
_MIN_POINTS_PER_BLOCK = 64


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation that also trains on a single row, as the coarsest level of a small crop has."""

    def __init__(self, width: int) -> None:
        super().__init__(width, momentum=_BATCH_NORM_MOMENTUM)

    def forward(self, features: Tensor) -> Tensor:
        if len(features) > 1:
            return super().forward(features)
        # One row has no variance, so use the running statistics and do not update them.
        return functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, training=False, eps=self.eps
        )


class Dense(nn.Module):
    """A linear layer, batch norm and an optional leaky ReLU. In evaluation mode the norm is folded into the weights."""

    def __init__(self, input_width: int, output_width: int, activate: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(input_width, output_width, bias=False)
        self.norm = BatchNorm(output_width)
        self.activate = activate

    def forward(self, features: Tensor) -> Tensor:
        if self._can_fuse(features):
            weight, bias = self._fold_norm()
            return apply_fused_linear(features, weight, bias, self._negative_slope)
        if self.norm.training:
            output = self.norm(apply_linear(features, self.linear.weight))
        else:
            weight, bias = self._fold_norm()
            output = apply_linear(features, weight.T) + bias
        return apply_leaky_relu(output) if self.activate else output

    def forward_concatenated(self, features: Tensor, table: Tensor, indices: Tensor) -> Tensor:
        """Apply the layer to `cat([features, table[indices]])`. The fused path projects `table` before gathering."""
        if not self._can_fuse(features):
            return self(torch.cat([features, gather(table, indices)], 1))
        weight, bias = self._fold_norm()
        feature_width = features.shape[1]
        projected_table = apply_fused_linear(table, weight[feature_width:])
        addend = (projected_table, indices)
        return apply_fused_linear(features, weight[:feature_width], bias, self._negative_slope, addend)

    def forward_residual(self, features: Tensor, shortcut: Tensor) -> Tensor:
        """Return `leaky_relu(self(features) + shortcut)`. The layer must have `activate=False`."""
        if not self._can_fuse(features):
            return apply_leaky_relu(self(features) + shortcut)
        weight, bias = self._fold_norm()
        addend = (shortcut, torch.arange(len(features), dtype=torch.int32))
        return apply_fused_linear(features, weight, bias, NEGATIVE_SLOPE, addend)

    @property
    def _negative_slope(self) -> float:
        return NEGATIVE_SLOPE if self.activate else 1.0

    def _can_fuse(self, features: Tensor) -> bool:
        is_inference = not self.norm.training and not torch.is_grad_enabled()
        return is_inference and _can_use_linear_kernel(features, self.linear.weight)

    def _fold_norm(self) -> tuple[Tensor, Tensor]:
        """Return the (inputs, outputs) weight and the bias of the linear layer followed by the norm."""
        norm = self.norm
        assert norm.running_var is not None
        assert norm.running_mean is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        return self.linear.weight.T * scale, norm.bias - scale * norm.running_mean


def _can_use_linear_kernel(features: Tensor, weight: Tensor) -> bool:
    return dispatch.can_use_cpu_kernels(features) and weight.numel() <= _MAX_KERNEL_WEIGHT_COUNT


def apply_linear(features: Tensor, weight: Tensor) -> Tensor:
    """Return `features @ weight.T`."""
    if _can_use_linear_kernel(features, weight):
        return LinearFunction.apply(features, weight)
    return functional.linear(features, weight)


def apply_leaky_relu(features: Tensor) -> Tensor:
    """Apply the networks' leaky ReLU in place."""
    return functional.leaky_relu(features, NEGATIVE_SLOPE, inplace=True)


class _SoftmaxSumFunction(torch.autograd.Function):
    """The closed-form gradient makes fewer passes over memory than autograd's."""

    @staticmethod
    def forward(context: Any, scores: Tensor, values: Tensor) -> Tensor:
        weights = scores.softmax(0)
        output = (weights * values).sum(0)
        context.save_for_backward(weights, values, output)
        return output

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, Tensor]:
        weights, values, output = context.saved_tensors
        value_gradient = weights * output_gradients[0]
        score_gradient = (values - output).mul_(value_gradient)
        return score_gradient, value_gradient


def softmax_sum(scores: Tensor, values: Tensor) -> Tensor:
    """Return `(scores.softmax(0) * values).sum(0)`."""
    return _SoftmaxSumFunction.apply(scores, values)


def gather(features: Tensor, indices: Tensor) -> Tensor:
    """Return `features[indices]` for (points, channels) features and indices of any shape."""
    flat_indices = indices.reshape(-1)
    if features.requires_grad and dispatch.can_use_cpu_kernels(features):
        rows = GatherFunction.apply(features, flat_indices)
    else:
        rows = features.index_select(0, flat_indices)
    return rows.view(*indices.shape, features.shape[1])


def map_neighbourhoods(function: Callable[[slice], Tensor], indices: Tensor, channel_count: int) -> Tensor:
    """Concatenate `function(block)` over cache-sized blocks of the points of a (neighbours, points) table."""
    neighbour_count, point_count = indices.shape
    block_size = max(_VALUES_PER_BLOCK // (neighbour_count * channel_count), _MIN_POINTS_PER_BLOCK)
    return map_blocks(function, point_count, block_size, indices.device)


def max_pool(features: Tensor, indices: Tensor) -> Tensor:
    """Return `features[indices].amax(0)`."""
    channel_count = features.shape[1]
    if dispatch.can_use_cpu_kernels(features) and channel_count % LANE_COUNT == 0:
        return MaxPoolFunction.apply(features, indices)
    return map_neighbourhoods(lambda block: gather(features, indices[:, block]).amax(0), indices, channel_count)


def upsample(coarse_features: Tensor, level: Level) -> Tensor:
    """Interpolate the features of the next, coarser level at the points of `level`."""
    neighbour_features = gather(coarse_features, level.upsample_indices)
    weights = level.upsample_weights[..., None].to(neighbour_features.dtype)
    return (neighbour_features * weights).sum(0)


def compute_neighbour_offsets(level: Level, block: slice) -> Tensor:
    """Return the (neighbours, points, 3) offsets from the points in `block` to their neighbours."""
    return gather(level.points, level.neighbour_indices[:, block]) - level.points[block]


def compute_lengths(offsets: Tensor) -> Tensor:
    """Return the Euclidean norm over the last axis, which is kept with size 1."""
    return offsets.square().sum(-1, keepdim=True).sqrt()


def compress_by_distance(values: Tensor, distances: Tensor) -> Tensor:
    """Bound the position values of distant neighbours, so that sparse data stays in the trained range."""
    return values / (1 + OFFSET_COMPRESSION * distances)
