"""Selection of the torch device."""

import logging

import torch

from pointprior.runtime.errors import InputError

logger = logging.getLogger(__name__)


def select_device(name: str) -> torch.device:
    """Return the device for `name`: `auto`, `cpu`, `cuda` or `cuda:<index>`.

    `auto` selects the GPU if there is one and this torch build can run on it. If it cannot, a warning is logged.

    Raises:
        InputError: If `name` is not a device, or names a GPU that is absent or unusable.
    """
    if name == "auto":
        warning = get_device_warning(name)
        if warning is not None:
            logger.warning(warning)
            return torch.device("cpu")
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"`device` must be auto, cpu, cuda or cuda:<index>, got '{name}'") from None
    if device.type == "cuda":
        _check_gpu(device)
    return device


def get_device_warning(name: str) -> str | None:
    """Return the warning that `select_device(name)` logs when it falls back to the CPU, or `None` if it does not."""
    if name != "auto" or not torch.cuda.is_available():
        return None
    failure = _probe_gpu(torch.device("cuda"))
    if failure is None:
        return None
    return (
        f"torch {torch.__version__} cannot run on the GPU ({failure}), so the CPU is used; "
        "install a torch build that supports this GPU, or set `device` to cpu"
    )


def _check_gpu(device: torch.device) -> None:
    gpu_count = torch.cuda.device_count()
    if (device.index or 0) >= gpu_count:
        raise InputError(
            f"there is no device '{device}': torch finds {gpu_count} CUDA devices; "
            "set `device` to cpu, or run `pointprior doctor` to check CUDA"
        )
    failure = _probe_gpu(device)
    if failure is not None:
        raise InputError(
            f"torch {torch.__version__} cannot run on device '{device}' ({failure}); "
            "install a torch build that supports this GPU, or set `device` to cpu"
        )


def _probe_gpu(device: torch.device) -> str | None:
    """Run a kernel on `device`, and return the first line of the error if it fails.

    `torch.cuda.is_available()` is true even if the build has no kernels for the GPU's compute capability.
    """
    try:
        torch.ones(1, device=device).add(1).cpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0]
    return None
