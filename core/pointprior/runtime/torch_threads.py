"""Runs torch's CPU operations in blocks on pointprior's thread pool instead of on torch's own threads.

Torch's threads synchronise by spinning. When another process occupies one core, every small operation then costs a
scheduler time slice, and a run becomes about a hundred times slower. One thread per operation also makes floating-point
sums independent of the core count.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from pointprior.runtime.thread_pool import parallel_map


class _ThreadLimit:
    """Reference-counts the limit, so that the last of several concurrent users restores torch's setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._original_thread_count = 1

    def acquire(self) -> None:
        with self._lock:
            if self._reference_count == 0:
                self._original_thread_count = torch.get_num_threads()
            self._reference_count += 1
            torch.set_num_threads(1)

    def release(self) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                torch.set_num_threads(self._original_thread_count)


_THREAD_LIMIT = _ThreadLimit()


@contextmanager
def use_single_torch_thread() -> Iterator[None]:
    """Limit each torch operation to one thread within the block."""
    _THREAD_LIMIT.acquire()
    try:
        yield
    finally:
        _THREAD_LIMIT.release()


def map_blocks(
    function: Callable[[slice], Tensor], count: int, block_size: int, device: torch.device, axis: int = 0
) -> Tensor:
    """Apply `function` to slices of `range(count)` that fit the CPU cache, and concatenate the results on `axis`.

    On a GPU, and when gradients are enabled, `function` receives a single slice of all points.
    """
    if torch.is_grad_enabled() or device.type != "cpu" or count <= block_size:
        return function(slice(None))

    def process_block(start: int) -> Tensor:
        with torch.inference_mode():
            return function(slice(start, start + block_size))

    return torch.cat(parallel_map(process_block, range(0, count, block_size)), axis)
