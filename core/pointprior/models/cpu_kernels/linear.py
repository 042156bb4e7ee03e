"""Linear layers with many rows and few channels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointprior.models.cpu_kernels.dispatch import to_array
from pointprior.runtime.jit import kernel
from pointprior.runtime.simd import (
    BLOCK_ROW_COUNT,
    LANE_COUNT,
    accumulate_matrix_product,
    broadcast_scalar,
    compute_maximum,
    load_vector,
    store_vector,
)
from pointprior.runtime.thread_pool import parallel_range

_PANEL_ROW_COUNT = 64  # a panel of input rows stays in the L1 cache while all output channels are computed
_BLOCKS_PER_CHUNK = 4096
_GRADIENT_ROWS_PER_CHUNK = 8192


def apply_fused_linear(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    negative_slope: float = 1.0,
    addend: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Return `leaky_relu(features @ weight + bias + table[indices], negative_slope)`, without a gradient.

    `weight` is (inputs, outputs), and `addend` is `(table, indices)`.
    """
    rows = to_array(features)
    layer = _pack_layer(weight, bias)
    if addend is None:
        table = layer  # never read; it gives the kernel an argument of the right type
        indices = np.empty(0, np.int32)
    else:
        table = _pad_columns(addend[0], LANE_COUNT)
        indices = to_array(addend[1].int())

    output = np.empty((len(rows) + BLOCK_ROW_COUNT, layer.shape[1]), np.float32)
    block_count, remainder_count = divmod(len(rows), BLOCK_ROW_COUNT)
    arguments = (rows, layer, table, indices, negative_slope, output)
    parallel_range(_apply_layer, block_count, *arguments, chunk_size=_BLOCKS_PER_CHUNK)

    # The remaining rows are zero-padded to one block.
    remainder_start = block_count * BLOCK_ROW_COUNT
    last_block = np.zeros((BLOCK_ROW_COUNT, len(weight)), np.float32)
    last_block[:remainder_count] = rows[remainder_start:]
    _apply_layer(0, 1, last_block, layer, table, indices[remainder_start:], negative_slope, output[remainder_start:])
    return torch.from_numpy(output[: len(rows), : weight.shape[1]])


class LinearFunction(torch.autograd.Function):
    """`features @ weight.T`."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(features, weight)
        return apply_fused_linear(features, weight.T).contiguous()

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, Tensor]:
        features, weight = context.saved_tensors
        output_gradient = output_gradients[0].contiguous()
        output_width, input_width = weight.shape
        operands = (_pad_columns(features, BLOCK_ROW_COUNT), _pad_columns(output_gradient, LANE_COUNT))
        partial_sums = parallel_range(
            _multiply_transposed, len(features), *operands, chunk_size=_GRADIENT_ROWS_PER_CHUNK
        )
        weight_gradient = np.sum(partial_sums, 0)[:input_width, :output_width].T.copy()
        feature_gradient = apply_fused_linear(output_gradient, weight) if context.needs_input_grad[0] else None
        return feature_gradient, torch.from_numpy(weight_gradient)


def _pack_layer(weight: Tensor, bias: Tensor | None) -> np.ndarray:
    """Return `weight` with `bias` as an additional last row, zero-padded to a multiple of `LANE_COUNT` columns."""
    input_width, output_width = weight.shape
    padded_width = output_width + -output_width % LANE_COUNT
    layer = np.zeros((input_width + 1, padded_width), np.float32)
    layer[:input_width, :output_width] = weight.detach().numpy()
    if bias is not None:
        layer[input_width, :output_width] = to_array(bias)
    return layer


def _pad_columns(matrix: Tensor, multiple: int) -> np.ndarray:
    padding = -matrix.shape[1] % multiple
    return to_array(functional.pad(matrix, (0, padding)) if padding else matrix)


@kernel
def _apply_layer(
    first_block: int,
    stop_block: int,
    features: np.ndarray,
    layer: np.ndarray,
    table: np.ndarray,
    indices: np.ndarray,
    negative_slope: float,
    output: np.ndarray,
) -> None:
    """Compute a range of blocks of `BLOCK_ROW_COUNT` rows. Rows beyond the end of `indices` have no addend."""
    input_width = features.shape[1]
    width = output.shape[1]
    stop_row = stop_block * BLOCK_ROW_COUNT
    for panel_start in range(first_block * BLOCK_ROW_COUNT, stop_row, _PANEL_ROW_COUNT):
        for channel in range(0, width, LANE_COUNT):
            for block_start in range(panel_start, min(panel_start + _PANEL_ROW_COUNT, stop_row), BLOCK_ROW_COUNT):
                for row in range(block_start, block_start + BLOCK_ROW_COUNT):
                    initial_value = load_vector(layer, input_width * width + channel)
                    if row < len(indices):
                        initial_value = initial_value + load_vector(table, indices[row] * width + channel)
                    store_vector(output, row * width + channel, initial_value)
                block_offset = block_start * width + channel
                feature_offset = block_start * input_width
                accumulate_matrix_product(
                    output, block_offset, features, feature_offset, input_width, 1, layer, channel, input_width
                )
                for offset in range(block_offset, (block_start + BLOCK_ROW_COUNT) * width, width):
                    value = load_vector(output, offset)
                    store_vector(output, offset, compute_maximum(value, value * broadcast_scalar(negative_slope)))


@kernel
def _multiply_transposed(start: int, stop: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left[start:stop].T @ right[start:stop]`.

    The width of `left` is a multiple of `BLOCK_ROW_COUNT`, and that of `right` is a multiple of `LANE_COUNT`.
    """
    left_width = left.shape[1]
    right_width = right.shape[1]
    product = np.zeros((left_width, right_width), np.float32)
    for panel_start in range(start, stop, _PANEL_ROW_COUNT):
        right_panel = right[panel_start : min(panel_start + _PANEL_ROW_COUNT, stop)]
        for channel in range(0, right_width, LANE_COUNT):
            for row in range(0, left_width, BLOCK_ROW_COUNT):
                product_offset = row * right_width + channel
                left_offset = panel_start * left_width + row
                accumulate_matrix_product(
                    product, product_offset, left, left_offset, 1, left_width, right_panel, channel, len(right_panel)
                )
    return product
