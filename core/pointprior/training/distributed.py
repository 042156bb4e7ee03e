"""One training process, or several that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import distributed, nn

from pointprior.models.devices import select_device
from pointprior.training.recipe import TrainingConfig
from pointprior.training.workers import get_worker_count


class ProcessGroup(NamedTuple):
    rank: int
    size: int
    device: torch.device
    mixed_precision: bool
    worker_count: int
    """Data workers of each process."""

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def wrap_module(self, module: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(module) if self.size > 1 else module

    def all_reduce_mean(self, value: float) -> float:
        """Return the mean over the processes, so that all of them take the same decisions."""
        if self.size == 1:
            return value
        total = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(total)
        return float(total) / self.size


@contextmanager
def join_process_group(config: TrainingConfig) -> Iterator[ProcessGroup]:
    size = int(os.environ.get("WORLD_SIZE", 1))
    device = select_device(config.device)
    if size > 1 and device.type == "cuda":
        device = select_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    mixed_precision = has_bfloat16 if config.precision == "auto" else config.precision == "bfloat16"
    worker_count = get_worker_count(config.workers, device, int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if size == 1:
        yield ProcessGroup(0, 1, device, mixed_precision, worker_count)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(distributed.get_rank(), size, device, mixed_precision, worker_count)
    finally:
        distributed.destroy_process_group()
