"""When the CPU kernels apply, how tensors are passed to them, and the constants that they share with the torch path."""

import numpy as np
import torch
from torch import Tensor

NEGATIVE_SLOPE = 0.2
"""Of every leaky ReLU."""

OFFSET_COMPRESSION = 0.25
"""A neighbour's offset is divided by `1 + OFFSET_COMPRESSION * distance`."""


def can_use_cpu_kernels(tensor: Tensor) -> bool:
    """Return whether `tensor` is float32 on a CPU, outside autocast."""
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def to_array(tensor: Tensor) -> np.ndarray:
    """Return a C-contiguous array, which shares the memory of a contiguous `tensor`."""
    return tensor.detach().contiguous().numpy()
