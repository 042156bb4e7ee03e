"""Runs data preparation in worker processes, so that it keeps up with a GPU."""

import sys
from collections.abc import Callable, Generator, Sequence

import torch
from torch.utils.data import DataLoader, Dataset

from pointprior.runtime.errors import PointpriorError
from pointprior.runtime.thread_pool import THREAD_COUNT, limit_thread_count

# Forked workers inherit the compiled kernels, and do not import the caller's script again.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def get_worker_count(requested_count: int | None, device: torch.device, process_count: int = 1) -> int:
    if requested_count is not None:
        return requested_count
    if device.type != "cuda" or _START_METHOD != "fork":
        return 0
    return max(THREAD_COUNT // process_count - 1, 1)


class _FunctionDataset[Item, Result](Dataset):
    def __init__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self._function = function
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Result | PointpriorError:
        try:
            return self._function(self._items[index])
        except PointpriorError as error:  # the loader would raise it with the worker's traceback as its message
            return error


def _return_unchanged[Result](result: Result) -> Result:
    return result


def _initialise_worker(_: int) -> None:
    limit_thread_count(1)


def map_in_workers[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int, pin_memory: bool = False
) -> Generator[Result]:
    """Yield `function(item)` in order. With `worker_count` 0 it runs in this process. It must not use CUDA."""
    if not worker_count:
        yield from map(function, items)
        return
    loader = DataLoader(
        _FunctionDataset(function, items),
        batch_size=None,
        num_workers=worker_count,
        collate_fn=_return_unchanged,
        pin_memory=pin_memory,
        worker_init_fn=_initialise_worker,
        multiprocessing_context=_START_METHOD,
        generator=torch.Generator(),  # leaves the caller's random state alone
        prefetch_factor=3,
    )
    for result in loader:
        if isinstance(result, PointpriorError):
            raise result
        yield result
