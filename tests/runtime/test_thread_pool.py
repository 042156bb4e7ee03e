import gc
import threading
import time
import weakref

import numpy as np
import pytest

from pointprior.runtime import thread_pool
from pointprior.runtime.thread_pool import parallel_map, parallel_range

TIMEOUT_SECONDS = 30


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    """A new pool for two cores."""
    monkeypatch.setattr(thread_pool, "THREAD_COUNT", 2)
    pool = thread_pool.ThreadPool()
    monkeypatch.setattr(thread_pool, "_get_thread_pool", lambda: pool)
    yield pool
    pool._executor.shutdown()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_nested_calls_preserve_order():
    def map_inner(first, second):
        return parallel_map(lambda third: (first, second, third), range(3))

    results = parallel_map(lambda first: parallel_map(lambda second: map_inner(first, second), range(4)), range(9))
    assert results == [[[(i, j, k) for k in range(3)] for j in range(4)] for i in range(9)]


def test_each_item_is_processed_exactly_once():
    processed_items = []
    parallel_map(processed_items.append, range(5000))
    assert sorted(processed_items) == list(range(5000))


def test_parallel_range_covers_range_in_fixed_chunks():
    chunks = parallel_range(lambda *arguments: arguments, 10, "argument", chunk_size=4)
    assert chunks == [(0, 4, "argument"), (4, 8, "argument"), (8, 10, "argument")]


def test_limit_of_one_thread_keeps_items_on_caller():
    def get_thread_id(_):
        time.sleep(0.001)  # Releases the GIL, so that a pool thread could take the next item.
        return threading.get_ident()

    thread_pool.limit_thread_count(1)
    assert set(parallel_map(get_thread_id, range(20), max_threads=2)) == {threading.get_ident()}


def test_nested_call_is_serial_while_all_cores_are_busy():
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def is_nested_call_serial(_):
        barrier.wait()
        thread_ids = set(parallel_map(lambda _: threading.get_ident(), range(200)))
        barrier.wait()
        return thread_ids == {threading.get_ident()}

    assert parallel_map(is_nested_call_serial, range(2)) == [True, True]


@pytest.mark.parametrize("last_item_runs_on_caller", [True, False])
def test_last_item_uses_idle_core(pool, last_item_runs_on_caller):
    start_barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    nested_barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    caller_id = threading.get_ident()

    def process_item(_):
        start_barrier.wait()
        if (threading.get_ident() == caller_id) != last_item_runs_on_caller:
            return []
        wait_until(lambda: pool._blocked_thread_ids or not pool._active_futures)
        return parallel_map(lambda _: nested_barrier.wait(), range(2))  # Completes only on two threads.

    assert sorted(map(sorted, parallel_map(process_item, range(2)))) == [[], [0, 1]]


@pytest.mark.parametrize("error_type", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("caller_fails", [True, False])
def test_no_item_starts_after_error(pool, caller_fails, error_type):
    start_barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    failure_event = threading.Event()
    caller_id = threading.get_ident()
    started_items = []
    finished_items = []

    def process_item(item):
        started_items.append(item)
        start_barrier.wait()
        if (threading.get_ident() == caller_id) == caller_fails:
            raise error_type
        assert failure_event.wait(TIMEOUT_SECONDS)
        finished_items.append(item)

    with pytest.raises(error_type):
        parallel_map(process_item, range(1000), on_failure=failure_event.set)
    assert sorted(started_items) == [0, 1]
    assert len(finished_items) == 1
    pool._executor.shutdown()
    assert not pool._active_futures
    assert not pool._blocked_thread_ids


def test_error_in_nested_call_propagates_and_releases_pool(pool):
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda outer: parallel_map(lambda inner: 1 / (outer + inner), range(2)), range(1000))
    pool._executor.shutdown()
    assert not pool._active_futures
    assert not pool._blocked_thread_ids


def test_results_are_freed_without_garbage_collection(pool):
    gc.disable()
    try:
        references = list(map(weakref.ref, parallel_map(np.zeros, range(4))))
        pool._executor.shutdown()
        assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()
