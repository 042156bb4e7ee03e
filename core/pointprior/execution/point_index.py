"""A two-dimensional grid index over point records, in memory or on disk, with rectangle queries."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from pointprior.data.point_records import concatenate_records, take_records
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array
from pointprior.runtime.thread_pool import parallel_map
from pointprior.spatial.constants import GRID_SHIFT

CELL_SIZE = 1.0
"""In metres."""
BUFFER_POINT = -1
"""The index of a point that gets no result, because it belongs to another tile or file."""

_MAX_CELL_INDEX = 2**30
_HALF_WORD_BITS = 32
_LOW_HALF_MASK = 2**_HALF_WORD_BITS - 1


class GridBounds(NamedTuple):
    """A rectangle of whole cells. It excludes column `east` and row `north`."""

    west: int
    south: int
    east: int
    north: int

    @classmethod
    def from_bounds(cls, bounds: np.ndarray) -> Self:
        """Return the rectangle that covers `bounds`: the minimum and the maximum coordinates, in metres."""
        west, south, east, north = _compute_cell_indices(bounds[:, :2].ravel()).tolist()
        return cls(west, south, east + 1, north + 1)

    @classmethod
    def from_cells(cls, columns: np.ndarray, rows: np.ndarray) -> Self:
        return cls(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)

    def expand(self, metres: float) -> Self:
        cell_count = int(np.ceil(metres / CELL_SIZE))
        return type(self)(
            self.west - cell_count, self.south - cell_count, self.east + cell_count, self.north + cell_count
        )

    def intersects(self, other: Self) -> bool:
        columns_intersect = self.west < other.east and other.west < self.east
        return columns_intersect and self.south < other.north and other.south < self.north

    def contains(self, xyz: np.ndarray) -> np.ndarray:
        """Return a mask of the points inside."""
        return self.contains_cells(_compute_cell_indices(xyz[:, 0]), _compute_cell_indices(xyz[:, 1]))

    def contains_cells(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (self.west <= columns) & (columns < self.east) & (self.south <= rows) & (rows < self.north)


def compute_union_mask(rectangles: Iterable[GridBounds], xyz: np.ndarray) -> np.ndarray:
    """Return a mask of the points that are inside any of `rectangles`."""
    mask = np.zeros(len(xyz), bool)
    if not len(xyz):
        return mask
    columns = _compute_cell_indices(xyz[:, 0])
    rows = _compute_cell_indices(xyz[:, 1])
    for rectangle in filter(GridBounds.from_cells(columns, rows).intersects, rectangles):
        mask |= rectangle.contains_cells(columns, rows)
    return mask


class _SortedChunk(NamedTuple):
    """The records of one chunk, sorted by cell key: by column, and from south to north within a column."""

    records: ArrayHandle
    cell_keys: ArrayHandle
    chunk_indices: ArrayHandle
    """The index of each record in the chunk before sorting."""
    offset: int
    """The index of the chunk's first point in the input, or `BUFFER_POINT`."""
    occupied_columns: np.ndarray
    extent: GridBounds

    def find_ranges(self, bounds: GridBounds) -> np.ndarray:
        """Return the start and stop of the records inside `bounds`, with a row for each occupied column."""
        first, last = np.searchsorted(self.occupied_columns, [bounds.west, bounds.east])
        boundary_keys = _pack_keys(self.occupied_columns[first:last, None], np.array([bounds.south, bounds.north]))
        return np.searchsorted(load_array(self.cell_keys), boundary_keys)


class PointIndex:
    """Each added chunk is sorted on its own, so that building the index never needs all points in memory."""

    def __init__(self, store: ArrayStore) -> None:
        self._store = store
        self._chunks: list[_SortedChunk] = []

    @property
    def is_empty(self) -> bool:
        return not self._chunks

    @property
    def extent(self) -> GridBounds:
        extents = np.array([chunk.extent for chunk in self._chunks])
        return GridBounds(*extents[:, :2].min(axis=0).tolist(), *extents[:, 2:].max(axis=0).tolist())

    def add(self, records: np.ndarray, offset: int = BUFFER_POINT) -> None:
        """Add a chunk of the input that starts at point `offset`, or by default points of another file."""
        if len(records):
            self._chunks.append(self._sort_chunk(records, offset))

    def derive_index(self, transform: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return an index of the records that `transform` makes from each chunk's. They count as buffer points."""
        derived = type(self)(self._store)

        def transform_chunk(chunk: _SortedChunk) -> _SortedChunk | None:
            records = transform(load_array(chunk.records))
            return self._sort_chunk(records, BUFFER_POINT) if len(records) else None

        # One chunk at a time keeps a run that is short of memory within its limit.
        if self._store.is_on_disk:
            sorted_chunks = [transform_chunk(chunk) for chunk in self._chunks]
        else:
            sorted_chunks = parallel_map(transform_chunk, self._chunks)
        derived._chunks.extend(chunk for chunk in sorted_chunks if chunk is not None)
        return derived

    def count_points(self, bounds: GridBounds) -> int:
        """Return the number of the input's points inside `bounds`."""
        return sum(int(np.diff(ranges).sum()) for _, ranges in self._find_ranges(bounds, input_only=True))

    def query(self, bounds: GridBounds) -> tuple[np.ndarray, np.ndarray]:
        """Return the records inside `bounds` in the order in which they were added, and their indices in the input."""
        record_parts = [load_array(self._chunks[0].records)[:0].copy()]
        index_parts = [np.empty(0, np.int64)]
        for chunk, ranges in self._find_ranges(bounds, input_only=False):
            lengths = ranges[:, 1] - ranges[:, 0]
            positions = np.repeat(ranges[:, 1] - lengths.cumsum(), lengths) + np.arange(lengths.sum())
            chunk_indices = load_array(chunk.chunk_indices)[positions].astype(np.int64)
            # Sorting packed pairs is several times faster than argsort.
            packed_pairs = np.sort(chunk_indices << _HALF_WORD_BITS | positions)
            record_parts.append(take_records(load_array(chunk.records), packed_pairs & _LOW_HALF_MASK))
            if chunk.offset == BUFFER_POINT:
                index_parts.append(np.full(len(positions), BUFFER_POINT))
            else:
                index_parts.append((packed_pairs >> _HALF_WORD_BITS) + chunk.offset)
        return concatenate_records(record_parts), np.concatenate(index_parts)

    def shrink_bounds(self, bounds: GridBounds) -> GridBounds:
        """Return the bounding rectangle of the input's points inside `bounds`; `bounds` itself if there are none."""
        key_parts = [np.empty(0, np.int64)]
        for chunk, ranges in self._find_ranges(bounds, input_only=True):
            first_and_last_positions = ranges[ranges[:, 1] > ranges[:, 0]] - [0, 1]
            key_parts.append(load_array(chunk.cell_keys)[first_and_last_positions.ravel()])
        keys = np.concatenate(key_parts)
        return GridBounds.from_cells(*_unpack_keys(keys)) if len(keys) else bounds

    def _find_ranges(self, bounds: GridBounds, *, input_only: bool) -> Iterator[tuple[_SortedChunk, np.ndarray]]:
        for chunk in self._chunks:
            if chunk.extent.intersects(bounds) and not (input_only and chunk.offset == BUFFER_POINT):
                yield chunk, chunk.find_ranges(bounds)

    def _sort_chunk(self, records: np.ndarray, offset: int) -> _SortedChunk:
        columns = _compute_cell_indices(records["xyz"][:, 0])
        rows = _compute_cell_indices(records["xyz"][:, 1])
        keys = _pack_keys(columns, rows)
        order = np.argsort(keys)
        sorted_columns = columns[order]
        column_starts = np.flatnonzero(np.diff(sorted_columns, prepend=sorted_columns[0] - 1))
        return _SortedChunk(
            records=self._store.put(take_records(records, order)),
            cell_keys=self._store.put(keys[order]),
            chunk_indices=self._store.put(order.astype(np.int32)),
            offset=offset,
            occupied_columns=sorted_columns[column_starts],
            extent=GridBounds.from_cells(columns, rows),
        )


def _compute_cell_indices(coordinates: np.ndarray) -> np.ndarray:
    scaled = np.clip((coordinates + GRID_SHIFT) / CELL_SIZE, -_MAX_CELL_INDEX, _MAX_CELL_INDEX)
    return np.floor(scaled).astype(np.int64)


def _pack_keys(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (columns << _HALF_WORD_BITS) + rows


def _unpack_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = (keys + 2 ** (_HALF_WORD_BITS - 1)) >> _HALF_WORD_BITS  # rounds, because a row may be negative
    return columns, keys - (columns << _HALF_WORD_BITS)
