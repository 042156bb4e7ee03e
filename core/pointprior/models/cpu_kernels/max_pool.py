"""Max pooling over gathered rows, without materialising the gathered tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointprior.models.cpu_kernels.dispatch import to_array
from pointprior.runtime.jit import kernel
from pointprior.runtime.simd import (
    LANE_COUNT,
    broadcast_scalar,
    compute_maximum,
    load_vector,
    select_if_greater,
    store_vector,
)
from pointprior.runtime.thread_pool import parallel_range

_POINTS_PER_CHUNK = 16384


class MaxPoolFunction(torch.autograd.Function):
    """`features[indices].amax(0)` for (neighbours, points) indices and a width that is a multiple of `LANE_COUNT`."""

    @staticmethod
    def forward(context: Any, features: Tensor, indices: Tensor) -> Tensor:
        output = np.empty((indices.shape[1], features.shape[1]), np.float32)
        context.argmax = np.empty_like(output)  # float32, so that it is selected in the same vectors as the values
        context.indices = to_array(indices)
        context.feature_shape = features.shape
        arguments = (to_array(features), context.indices, output, context.argmax)
        parallel_range(_pool_forward, len(output), *arguments, chunk_size=_POINTS_PER_CHUNK)
        return torch.from_numpy(output)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, None]:
        feature_gradient = np.zeros(context.feature_shape, np.float32)
        _pool_backward(to_array(output_gradients[0]), context.indices, context.argmax, feature_gradient)
        return torch.from_numpy(feature_gradient), None


@kernel
def _pool_forward(
    start: int, stop: int, features: np.ndarray, indices: np.ndarray, output: np.ndarray, argmax: np.ndarray
) -> None:
    width = features.shape[1]
    for point in range(start, stop):
        for channel in range(0, width, LANE_COUNT):
            maximum = load_vector(features, indices[0, point] * width + channel)
            maximum_rank = broadcast_scalar(0.0)
            for rank in range(1, len(indices)):
                value = load_vector(features, indices[rank, point] * width + channel)
                maximum_rank = select_if_greater(value, maximum, broadcast_scalar(rank), maximum_rank)
                maximum = compute_maximum(value, maximum)
            store_vector(output, point * width + channel, maximum)
            store_vector(argmax, point * width + channel, maximum_rank)


@kernel
def _pool_backward(
    output_gradient: np.ndarray, indices: np.ndarray, argmax: np.ndarray, feature_gradient: np.ndarray
) -> None:
    for point in range(len(output_gradient)):
        for channel in range(output_gradient.shape[1]):
            source_point = indices[int(argmax[point, channel]), point]
            feature_gradient[source_point, channel] += output_gradient[point, channel]
