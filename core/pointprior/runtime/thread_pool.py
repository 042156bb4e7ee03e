"""Runs kernels in parallel on one persistent thread pool.

The calling thread always processes items itself, and pool threads join it only while a core is idle. Calls can
therefore nest without deadlock or oversubscription: when several tiles run at once each kernel is serial, and when only
the last tile remains its kernels use every core.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import numba

THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS
DEFAULT_CHUNK_SIZE = 65536


def limit_thread_count(count: int) -> None:
    """Use at most `count` threads in all later calls in this process, such as one of several worker processes."""
    global THREAD_COUNT
    THREAD_COUNT = min(THREAD_COUNT, count)


class ThreadPool:
    """Threads that persist between calls, because starting a thread takes longer than many kernels do."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(THREAD_COUNT, "pointprior")
        self._active_futures: set[Future[None]] = set()
        self._blocked_thread_ids: set[int] = set()

    def submit_if_idle(self, job: Callable[[], None]) -> Future[None] | None:
        """Start `job` on a pool thread if a core is idle; otherwise return `None`."""
        # The caller occupies one core, unless some thread is blocked in `wait_for_future`.
        capacity = THREAD_COUNT if self._blocked_thread_ids else THREAD_COUNT - 1
        if len(self._active_futures) >= capacity:
            return None
        future = self._executor.submit(job)
        self._active_futures.add(future)
        future.add_done_callback(self._active_futures.discard)
        return future

    def wait_for_future(self, future: Future[None]) -> None:
        """Block until `future` is done. The calling thread's core counts as idle meanwhile."""
        try:
            self._blocked_thread_ids.add(threading.get_ident())
            future.result()
        finally:
            self._blocked_thread_ids.discard(threading.get_ident())


@cache
def _get_thread_pool() -> ThreadPool:
    return ThreadPool()


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool object but none of its threads.
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


class _ParallelMap[Item, Result]:
    """The shared state of one call of `parallel_map`."""

    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        max_threads: int,
        on_failure: Callable[[], None] | None,
    ) -> None:
        self._function = function
        self._max_threads = max_threads
        self._on_failure = on_failure
        self._pool = _get_thread_pool()
        self._queue = deque(enumerate(items))
        self._results: list[Any] = [None] * len(self._queue)
        self._errors: list[BaseException] = []
        self._futures: list[Future[None]] = []

    def compute_results(self) -> list[Result]:
        self._process_queue(is_caller=True)
        self._join_workers()
        if self._errors:
            raise self._errors[0]
        return self._results

    def _process_queue(self, is_caller: bool = False) -> None:
        try:
            for index, item in self._pop_items():
                if is_caller:
                    self._start_workers()
                self._results[index] = self._function(item)
        except BaseException as error:
            self._record_failure(error)

    def _pop_items(self) -> Iterator[tuple[int, Item]]:
        with suppress(IndexError):  # `popleft` is atomic, whereas a separate test for emptiness would race.
            while True:
                yield self._queue.popleft()

    def _start_workers(self) -> None:
        missing_worker_count = self._max_threads - 1 - len(self._futures)
        for _ in range(min(missing_worker_count, len(self._queue))):
            future = self._pool.submit_if_idle(self._process_queue)
            if future is not None:
                self._futures.append(future)

    def _join_workers(self) -> None:
        for future in self._futures:
            while not (future.cancel() or future.done()):
                try:
                    self._pool.wait_for_future(future)
                except KeyboardInterrupt as error:
                    self._record_failure(error)

    def _record_failure(self, error: BaseException) -> None:
        self._errors.append(error)
        self._queue.clear()
        if self._on_failure is not None:
            self._on_failure()


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    max_threads: int | None = None,
    on_failure: Callable[[], None] | None = None,
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, using at most `max_threads` threads.

    After an exception or Ctrl-C no further item starts, and `on_failure` is called so that it can cancel the running
    ones. The first exception is raised once they have all returned.
    """
    thread_count = min(max_threads or THREAD_COUNT, THREAD_COUNT)
    return _ParallelMap(function, items, thread_count, on_failure).compute_results()


def parallel_range[Result](
    function: Callable[..., Result], count: int, *arguments: Any, chunk_size: int = DEFAULT_CHUNK_SIZE
) -> list[Result]:
    """Call `function(start, stop, *arguments)` for each chunk of `range(count)`.

    The chunks do not depend on the thread count, so neither does the result.
    """

    def process_chunk(start: int) -> Result:
        return function(start, min(start + chunk_size, count), *arguments)

    return parallel_map(process_chunk, range(0, count, chunk_size))
