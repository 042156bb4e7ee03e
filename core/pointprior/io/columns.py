"""Dimensions as flat columns, for conversion between formats."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.dimension_names import create_unique_name
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array, open_disk_store
from pointprior.runtime.errors import OutputError

MAX_EXACT_INTEGER = 2**53
"""Not every larger integer is a float64."""

type Columns = dict[str, np.ndarray]


def flatten_dimensions(cloud: Cloud, names: Iterable[str], reserved_names: Iterable[str] = ()) -> Columns:
    """Return one column for each element of the dimensions `names`, under names that are distinct from all others."""
    reserved_names = list(reserved_names)
    columns: Columns = {}
    for name in names:
        values = cloud[name]
        if values.dtype == bool:
            values = values.view(np.uint8)
        if values.ndim == 1:
            elements = {name: values}
        else:
            flat_values = values.reshape(len(values), int(np.prod(values.shape[1:])))
            elements = {f"{name}_{index}": element for index, element in enumerate(flat_values.T)}
        for element_name, element in elements.items():
            columns[create_unique_name(element_name, [*reserved_names, *columns])] = element
    return columns


def convert_to_numbers(columns: Columns, format_name: str) -> Columns:
    """Return `columns` with identifiers, which a text table keeps as text, converted to integers.

    Raises:
        OutputError: A column holds other text.
    """
    return {name: _convert_column(name, values, format_name) for name, values in columns.items()}


def _convert_column(name: str, values: np.ndarray, format_name: str) -> np.ndarray:
    if values.dtype.kind in "iuf":
        return values
    if values.dtype.kind in "OUT":
        cells = values.astype(str).tolist()
        for dtype in (np.int64, np.uint64):
            try:
                return np.array([int(cell) for cell in cells], dtype)
            except (ValueError, OverflowError):
                continue
    raise OutputError(
        f"{format_name} cannot hold the text in '{name}'; write a text table, or name that column _ in --columns"
    )


def is_integral(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == np.rint(values)).all())


def is_in_integer_range(values: np.ndarray, minimum: int, maximum: int) -> bool:
    """Return whether all `values` are integers from `minimum` to `maximum`."""
    if values.dtype.kind not in "biuf":
        return False
    if not values.size:
        return True
    return is_integral(values) and minimum <= values.min().item() and values.max().item() <= maximum


class ColumnTable:
    """The columns of all the chunks of a cloud, for writers whose header depends on every value."""

    def __init__(self, store: ArrayStore) -> None:
        self._store = store
        self._chunks: list[dict[str, ArrayHandle]] = []
        self.row_count = 0

    @property
    def names(self) -> list[str]:
        return list(self._chunks[0])

    def append(self, columns: Mapping[str, np.ndarray]) -> None:
        """Add a chunk. The previous one moves to the store, so a table of one chunk is never written to disk."""
        if self._chunks:
            previous = self._chunks[-1]
            for name, values in previous.items():
                if isinstance(values, np.ndarray) and not values.dtype.hasobject:
                    previous[name] = self._store.put(values)
        self._chunks.append(dict(columns))
        self.row_count += len(next(iter(columns.values())))

    def iterate_chunks(self) -> Iterator[Columns]:
        for chunk in self._chunks:
            yield {name: load_array(handle) for name, handle in chunk.items()}

    def iterate_column(self, name: str) -> Iterator[np.ndarray]:
        for chunk in self._chunks:
            yield load_array(chunk[name])

    def get_dtype(self, name: str) -> np.dtype:
        """Return a type that holds the values of every chunk."""
        dtypes = {values.dtype.newbyteorder("=") for values in self.iterate_column(name)}
        for dtype in (np.dtype(np.int64), np.dtype(np.uint64)):  # promotion to float64 would round them
            if dtype in dtypes and self.is_in_integer_range(name, np.iinfo(dtype).min, np.iinfo(dtype).max):
                return dtype
        return np.result_type(*dtypes)

    def get_range(self, name: str) -> tuple[float, float]:
        """Return the minimum and the maximum of a column, ignoring NaN; (0, 0) for an empty one."""
        parts = [values for values in self.iterate_column(name) if len(values)]
        if not parts:
            return 0, 0
        minimum = np.fmin.reduce([np.fmin.reduce(values) for values in parts])
        maximum = np.fmax.reduce([np.fmax.reduce(values) for values in parts])
        return float(minimum), float(maximum)

    def is_in_integer_range(self, name: str, minimum: int, maximum: int) -> bool:
        return all(is_in_integer_range(values, minimum, maximum) for values in self.iterate_column(name))


@contextmanager
def open_column_table(directory: Path) -> Iterator[ColumnTable]:
    """Open an empty table whose temporary file is in `directory`."""
    with open_disk_store(directory) as store:
        yield ColumnTable(store)
