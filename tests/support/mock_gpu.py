"""A mock GPU that computes on the CPU and refuses what CUDA refuses: mixing devices, and numpy access to its memory.

It checks the device of each tensor in the thread that installed it. It says nothing about speed or rounding.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from pointprior.stages import predictor_cache

GPU_TENSOR_PROPERTIES = {"device": torch.device("cuda", 0), "is_cuda": True}
CROSS_DEVICE_FUNCTIONS = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as"}


def is_on_gpu(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "on_gpu")


def mark_on_gpu(value):
    if isinstance(value, Tensor):
        value.untyped_storage().on_gpu = True
    return value


def is_cuda_device(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def check_devices(function_name, arguments, tensors):
    """Fail if a function that has a GPU tensor among its `tensors` also has a CPU tensor where CUDA allows none."""
    if function_name in CROSS_DEVICE_FUNCTIONS:
        return
    cpu_tensors = [tensor for tensor in tensors if tensor.ndim and not is_on_gpu(tensor)]
    if function_name in ("__getitem__", "__setitem__") and is_on_gpu(arguments[0]):
        # The indices may be on the CPU; an assigned value may not.
        assigned_value = arguments[-1] if function_name == "__setitem__" else None
        cpu_tensors = [tensor for tensor in cpu_tensors if tensor is assigned_value]
    assert not cpu_tensors, f"{function_name} mixes CPU and GPU tensors"


class MockGpu(TorchFunctionMode):
    call_count = 0
    kernel_error = None
    """If set, every call on the GPU raises it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        kwargs = kwargs or {}
        values = tree_leaves((args, kwargs))
        tensors = [value for value in values if isinstance(value, Tensor) and not value.is_meta]
        has_gpu_tensor = any(map(is_on_gpu, tensors))
        uses_gpu = has_gpu_tensor or any(map(is_cuda_device, values))
        if name in ("device", "_parse_to") or not uses_gpu:
            return function(*args, **kwargs)

        self.call_count += 1
        if self.kernel_error is not None:
            raise self.kernel_error
        if name == "__get__" and function.__self__.__name__ in GPU_TENSOR_PROPERTIES:
            return GPU_TENSOR_PROPERTIES[function.__self__.__name__]
        if name == "cpu":
            return args[0].clone()
        assert name not in ("numpy", "__array__"), "numpy cannot read GPU memory"
        if has_gpu_tensor:
            check_devices(name, args, tensors)
        args, kwargs = tree_map(lambda value: "cpu" if is_cuda_device(value) else value, (args, kwargs))
        result = function(*args, **kwargs)
        if name in ("to", "as_tensor") and not has_gpu_tensor:
            result = result.clone()
        return result if name == "copy_" else tree_map(mark_on_gpu, result)


@contextmanager
def install_mock_gpu(monkeypatch):
    """Make torch report one CUDA device, and yield its `MockGpu`."""
    torch.optim.AdamW([torch.zeros(1)])  # triggers lazy imports, which must not run under the mock
    monkeypatch.setattr(predictor_cache, "_cached_predictors", {})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *args, **kwargs: True)
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False))
    with MockGpu() as mock:
        yield mock
