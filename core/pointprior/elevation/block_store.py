"""Records that are grouped by block, in memory or on disk."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointprior.data.point_records import take_records
from pointprior.elevation import grid
from pointprior.elevation.grid import BlockKey, Window
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array


class _RecordRange(NamedTuple):
    records: ArrayHandle
    start: int
    stop: int


class BlockStore:
    """Holds records with the integer fields `column` and `row`. It is thread-safe.

    A query yields one part at a time, so its memory does not grow with the number of chunks that cover a block.
    """

    def __init__(self, store: ArrayStore) -> None:
        self._store = store
        self._ranges_by_block: dict[BlockKey, list[_RecordRange]] = {}
        self._lock = threading.Lock()

    @property
    def blocks(self) -> list[BlockKey]:
        """The blocks that have records."""
        return list(self._ranges_by_block)

    def add_records(self, records: np.ndarray) -> None:
        if not len(records):
            return
        block_columns = records["column"] // grid.BLOCK_CELLS
        block_rows = records["row"] // grid.BLOCK_CELLS
        order = np.lexsort((block_columns, block_rows))
        is_new_block = (np.diff(block_columns[order]) != 0) | (np.diff(block_rows[order]) != 0)
        starts = [0, *(np.flatnonzero(is_new_block) + 1).tolist()]
        handle = self._store.put(take_records(records, order))
        with self._lock:
            for start, stop in zip(starts, [*starts[1:], len(records)], strict=True):
                block = (int(block_columns[order[start]]), int(block_rows[order[start]]))
                self._ranges_by_block.setdefault(block, []).append(_RecordRange(handle, start, stop))

    def iterate_records(self, window: Window) -> Iterator[np.ndarray]:
        """Yield the records of the blocks that intersect `window`. Some may lie outside it."""
        for block in window.iterate_blocks():
            for record_range in self._ranges_by_block.get(block, ()):
                yield load_array(record_range.records)[record_range.start : record_range.stop]
