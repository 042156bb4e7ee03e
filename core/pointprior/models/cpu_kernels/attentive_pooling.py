"""RandLA-Net's attentive pooling. The reference implementation is `AttentivePooling.pool_with_torch`.

For a point with neighbours j, and per channel:

    value_j  = [features_j, leaky_relu(position_j @ position_weight + position_bias)]
    score_j  = value_j @ score_weight
    output   = Σ_j softmax_j(score_j) · value_j

The features' term of `score_j` is the same for every point that has neighbour j, so the caller computes it once per
point. The kernel computes the rest in two (neighbours, width) buffers that stay in the L1 cache. The backward pass
recomputes those buffers instead of storing them.

The concatenation in `value_j` is a sum of zero-padded rows, because its boundary can lie inside a vector.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointprior.models.cpu_kernels.dispatch import NEGATIVE_SLOPE, to_array
from pointprior.models.cpu_kernels.relative_positions import POSITION_WIDTH
from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.runtime.simd import (
    BLOCK_ROW_COUNT,
    LANE_COUNT,
    accumulate_matrix_product,
    accumulate_vector,
    broadcast_scalar,
    compute_exp,
    compute_maximum,
    load_broadcast,
    load_vector,
    select_if_greater,
    store_vector,
)
from pointprior.runtime.thread_pool import THREAD_COUNT, parallel_range

_FORWARD_POINTS_PER_CHUNK = 8192
_MIN_BACKWARD_POINTS_PER_CHUNK = 256
_MAX_BACKWARD_CHUNK_COUNT = 4


class PoolingOperands(NamedTuple):
    """The differentiable operands, or their gradients."""

    features: np.ndarray
    """(points, width); the second half of each row is zero."""
    feature_scores: np.ndarray
    """(points, width): the features' term of the scores."""
    position_layer: np.ndarray
    """(POSITION_WIDTH + 1, width): the position weight and then its bias; the first half of each row is zero."""
    position_score_weight: np.ndarray
    """(width / 2, width): the rows of the score weight that multiply the position embedding."""


def is_shape_supported(neighbour_count: int, width: int) -> bool:
    return width % LANE_COUNT == 0 and neighbour_count % BLOCK_ROW_COUNT == 0


class AttentivePoolingFunction(torch.autograd.Function):
    """Takes the neighbour indices, the relative positions, and then the fields of `PoolingOperands`."""

    @staticmethod
    def forward(context: Any, neighbour_indices: Tensor, positions: Tensor, *operand_tensors: Tensor) -> Tensor:
        operands = PoolingOperands(*(to_array(tensor) for tensor in operand_tensors))
        output = np.empty_like(operands.features)
        context.kernel_arguments = (operands, to_array(neighbour_indices), to_array(positions), output)
        parallel_range(_pool_forward, len(output), *context.kernel_arguments, chunk_size=_FORWARD_POINTS_PER_CHUNK)
        return torch.from_numpy(output)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        output_gradient = to_array(output_gradients[0])
        point_count = len(output_gradient)
        # Neighbours cross chunk boundaries, so each chunk accumulates into full-size gradients of its own.
        chunk_count = min(THREAD_COUNT, _MAX_BACKWARD_CHUNK_COUNT)
        chunk_size = max(math.ceil(point_count / chunk_count), _MIN_BACKWARD_POINTS_PER_CHUNK)
        chunk_gradients = parallel_range(
            _pool_backward, point_count, *context.kernel_arguments, output_gradient, chunk_size=chunk_size
        )
        gradients = [torch.from_numpy(sum(others, first)) for first, *others in zip(*chunk_gradients, strict=True)]
        return None, None, *gradients


@inline_kernel
def _compute_attention(
    point: int,
    operands: PoolingOperands,
    neighbour_indices: np.ndarray,
    positions: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill the (neighbours, width) `values` and softmax `weights` of one point."""
    neighbour_count, width = values.shape
    half_width = width // 2
    buffer_size = neighbour_count * width
    position_layer = operands.position_layer
    score_weight = operands.position_score_weight

    # Gather the values, and initialise the scores with the features' term.
    for rank in range(neighbour_count):
        neighbour_offset = neighbour_indices[rank, point] * width
        position_offset = (rank * positions.shape[1] + point) * POSITION_WIDTH
        for channel in range(0, width, LANE_COUNT):
            value = load_vector(operands.features, neighbour_offset + channel)
            if channel + LANE_COUNT > half_width:
                embedding = load_vector(position_layer, POSITION_WIDTH * width + channel)
                for component in range(POSITION_WIDTH):
                    coordinate = load_broadcast(positions, position_offset + component)
                    embedding = embedding + coordinate * load_vector(position_layer, component * width + channel)
                value = value + compute_maximum(embedding, embedding * broadcast_scalar(NEGATIVE_SLOPE))
            feature_score = load_vector(operands.feature_scores, neighbour_offset + channel)
            store_vector(values, rank * width + channel, value)
            store_vector(weights, rank * width + channel, feature_score)

    for channel in range(0, width, LANE_COUNT):
        # scores += values[:, half_width:] @ score_weight
        for row_offset in range(0, buffer_size, BLOCK_ROW_COUNT * width):
            embedding_offset = row_offset + half_width
            accumulate_matrix_product(
                weights, row_offset + channel, values, embedding_offset, width, 1, score_weight, channel, half_width
            )
        # Softmax over the neighbours, in place.
        max_score = load_vector(weights, channel)
        for offset in range(channel, buffer_size, width):
            max_score = compute_maximum(max_score, load_vector(weights, offset))
        total = broadcast_scalar(0.0)
        for offset in range(channel, buffer_size, width):
            weight = compute_exp(load_vector(weights, offset) - max_score)
            store_vector(weights, offset, weight)
            total = total + weight
        reciprocal_total = broadcast_scalar(1.0) / total
        for offset in range(channel, buffer_size, width):
            store_vector(weights, offset, load_vector(weights, offset) * reciprocal_total)


@kernel
def _pool_forward(
    start: int,
    stop: int,
    operands: PoolingOperands,
    neighbour_indices: np.ndarray,
    positions: np.ndarray,
    output: np.ndarray,
) -> None:
    neighbour_count = len(neighbour_indices)
    width = output.shape[1]
    values = np.empty((neighbour_count, width), np.float32)
    weights = np.empty((neighbour_count, width), np.float32)
    for point in range(start, stop):
        _compute_attention(point, operands, neighbour_indices, positions, values, weights)
        for channel in range(0, width, LANE_COUNT):
            total = broadcast_scalar(0.0)
            for offset in range(channel, neighbour_count * width, width):
                total = total + load_vector(weights, offset) * load_vector(values, offset)
            store_vector(output, point * width + channel, total)


@inline_kernel
def _backpropagate_positions(
    point: int,
    positions: np.ndarray,
    values: np.ndarray,
    transposed_score_weight: np.ndarray,
    score_gradients: np.ndarray,
    value_gradients: np.ndarray,
    gradients: PoolingOperands,
) -> None:
    """Accumulate one point's gradients of the position layer and its score weight. Overwrites `value_gradients`."""
    neighbour_count, width = values.shape
    half_width = width // 2
    buffer_size = neighbour_count * width
    for channel in range(0, width, LANE_COUNT):
        # gradients.position_score_weight += values[:, half_width:].T @ score_gradients
        for row in range(0, half_width, BLOCK_ROW_COUNT):
            accumulate_matrix_product(
                gradients.position_score_weight,
                row * width + channel,
                values,
                half_width + row,
                1,
                width,
                score_gradients,
                channel,
                neighbour_count,
            )
        if channel + LANE_COUNT <= half_width:  # this vector has no position channels
            continue

        # value_gradients += score_gradients @ transposed_score_weight
        for row_offset in range(0, buffer_size, BLOCK_ROW_COUNT * width):
            accumulate_matrix_product(
                value_gradients,
                row_offset + channel,
                score_gradients,
                row_offset,
                width,
                1,
                transposed_score_weight,
                channel,
                width,
            )

        # Backpropagate through the leaky ReLU, whose output has the sign of its input.
        zero = broadcast_scalar(0.0)
        bias_gradient = zero
        for offset in range(channel, buffer_size, width):
            value = load_vector(values, offset)
            derivative = select_if_greater(value, zero, broadcast_scalar(1.0), broadcast_scalar(NEGATIVE_SLOPE))
            embedding_gradient = load_vector(value_gradients, offset) * derivative
            store_vector(value_gradients, offset, embedding_gradient)
            bias_gradient = bias_gradient + embedding_gradient
        accumulate_vector(gradients.position_layer, POSITION_WIDTH * width + channel, bias_gradient)

        # gradients.position_layer[:4] += positions[:, point].T @ value_gradients
        # This is one block, because POSITION_WIDTH equals BLOCK_ROW_COUNT.
        accumulate_matrix_product(
            gradients.position_layer,
            channel,
            positions,
            point * POSITION_WIDTH,
            1,
            positions.shape[1] * POSITION_WIDTH,
            value_gradients,
            channel,
            neighbour_count,
        )


@kernel
def _pool_backward(
    start: int,
    stop: int,
    operands: PoolingOperands,
    neighbour_indices: np.ndarray,
    positions: np.ndarray,
    output: np.ndarray,
    output_gradient: np.ndarray,
) -> PoolingOperands:
    """Return the contribution of the points `start:stop` to the gradients of all operands."""
    gradients = PoolingOperands(
        np.zeros_like(operands.features),
        np.zeros_like(operands.feature_scores),
        np.zeros_like(operands.position_layer),
        np.zeros_like(operands.position_score_weight),
    )
    neighbour_count = len(neighbour_indices)
    width = output.shape[1]
    half_width = width // 2
    transposed_score_weight = np.zeros((width, width), np.float32)  # zero in the columns of the features
    for row in range(half_width):
        for column in range(width):
            transposed_score_weight[column, half_width + row] = operands.position_score_weight[row, column]
    values = np.empty((neighbour_count, width), np.float32)
    value_gradients = np.empty((neighbour_count, width), np.float32)
    score_gradients = np.empty((neighbour_count, width), np.float32)
    weights = value_gradients  # each weight is read once and then replaced by the gradient of its value

    for point in range(start, stop):
        _compute_attention(point, operands, neighbour_indices, positions, values, weights)
        for rank in range(neighbour_count):
            neighbour_offset = neighbour_indices[rank, point] * width
            for channel in range(0, width, LANE_COUNT):
                offset = rank * width + channel
                output_offset = point * width + channel
                value_gradient = load_vector(weights, offset) * load_vector(output_gradient, output_offset)
                score_gradient = value_gradient * (load_vector(values, offset) - load_vector(output, output_offset))
                store_vector(value_gradients, offset, value_gradient)
                store_vector(score_gradients, offset, score_gradient)
                accumulate_vector(gradients.features, neighbour_offset + channel, value_gradient)
                accumulate_vector(gradients.feature_scores, neighbour_offset + channel, score_gradient)
        _backpropagate_positions(
            point, positions, values, transposed_score_weight, score_gradients, value_gradients, gradients
        )
    return gradients
