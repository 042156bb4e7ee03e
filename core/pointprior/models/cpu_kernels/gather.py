"""A row gather whose gradient is a sequential scatter-add, which is faster than torch's for narrow rows."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointprior.models.cpu_kernels.dispatch import to_array
from pointprior.runtime.jit import kernel


class GatherFunction(torch.autograd.Function):
    """`features[indices]` for one-dimensional indices."""

    @staticmethod
    def forward(context: Any, features: Tensor, indices: Tensor) -> Tensor:
        context.indices = indices
        context.feature_shape = features.shape
        return features.index_select(0, indices)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor, None]:
        feature_gradient = np.zeros(context.feature_shape, np.float32)
        _scatter_add_rows(to_array(output_gradients[0]), to_array(context.indices), feature_gradient)
        return torch.from_numpy(feature_gradient), None


@kernel
def _scatter_add_rows(rows: np.ndarray, indices: np.ndarray, output: np.ndarray) -> None:
    for row in range(len(indices)):
        source = rows[row]
        target = output[indices[row]]
        for channel in range(len(source)):
            target[channel] += source[channel]
