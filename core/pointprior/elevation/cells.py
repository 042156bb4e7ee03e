"""Reduces points to statistics per cell. They are integers, so the order in which they are merged has no effect."""

from typing import NamedTuple

import numpy as np

from pointprior.elevation.block_store import BlockStore
from pointprior.elevation.grid import Window
from pointprior.runtime.jit import kernel
from pointprior.spatial.voxel_grid import compute_voxel_indices

MAX_ELEVATION = 1e6
"""In the file's units. A packed point has 35 bits for z."""

_OFFSET_BITS = 14
_OFFSET_STEPS = 2**_OFFSET_BITS
"""The positions that a point can have along one side of its cell."""
_Z_STEPS_PER_UNIT = 10_000
_NO_POINT = np.iinfo(np.int64).min

_GROUND_COUNT, _SUM_X, _SUM_Y, _SUM_Z, _HIGHEST_POINT = range(5)
"""The columns of a cell's statistics. `_HIGHEST_POINT` packs z, x and y, so that its maximum selects one point."""
_STATISTIC_COUNT = 5
_CELL_DTYPE = np.dtype([("column", np.int32), ("row", np.int32), ("statistics", np.int64, _STATISTIC_COUNT)])


class CellPoints(NamedTuple):
    """At most one point for each cell of a window, as arrays of the window's shape."""

    mask: np.ndarray
    """The cells that have a point."""
    x_offsets: np.ndarray
    """From the cell's western border, in cells."""
    y_offsets: np.ndarray
    z: np.ndarray

    def select_vertices(self, mask: np.ndarray) -> np.ndarray:
        """Return the points of the cells `mask` as rows of x, y, z. x and y are cells from the window's corner."""
        rows, columns = np.nonzero(mask)
        return np.column_stack([columns + self.x_offsets[mask], rows + self.y_offsets[mask], self.z[mask]])


class WindowCells(NamedTuple):
    ground: CellPoints
    """The centroid of each cell's ground points."""
    highest: CellPoints


def reduce_to_cells(cell_xyz: np.ndarray, ground_mask: np.ndarray) -> np.ndarray:
    """Return a record for each cell that has points. `cell_xyz` comes from `Grid.convert_to_cells`."""
    cell_indices, cell_count = compute_voxel_indices(np.floor(cell_xyz), 1.0, np.inf)
    records = np.zeros(cell_count, _CELL_DTYPE)
    records["statistics"][:, _HIGHEST_POINT] = _NO_POINT
    _accumulate_points(cell_xyz, ground_mask, cell_indices, records["column"], records["row"], records["statistics"])
    return records


def load_window_cells(cells: BlockStore, window: Window) -> WindowCells:
    """Merge the records of `reduce_to_cells` that lie inside `window`."""
    statistics = np.zeros((_STATISTIC_COUNT, *window.shape), np.int64)
    statistics[_HIGHEST_POINT] = _NO_POINT
    for records in cells.iterate_records(window):
        # A copy is writable even if the store is on disk, so that numba compiles the kernel for one type only.
        _merge_records(
            records["column"] - window.west, records["row"] - window.south, records["statistics"].copy(), statistics
        )

    divisors = np.maximum(statistics[_GROUND_COUNT], 1)
    ground = CellPoints(
        mask=statistics[_GROUND_COUNT] > 0,
        x_offsets=_decode_offsets(statistics[_SUM_X] / divisors),
        y_offsets=_decode_offsets(statistics[_SUM_Y] / divisors),
        z=statistics[_SUM_Z] / divisors / _Z_STEPS_PER_UNIT,
    )
    packed_points = statistics[_HIGHEST_POINT]
    highest = CellPoints(
        mask=packed_points != _NO_POINT,
        x_offsets=_decode_offsets((packed_points >> _OFFSET_BITS) % _OFFSET_STEPS),
        y_offsets=_decode_offsets(packed_points % _OFFSET_STEPS),
        z=(packed_points >> 2 * _OFFSET_BITS) / _Z_STEPS_PER_UNIT,
    )
    return WindowCells(ground, highest)


def _decode_offsets(steps: np.ndarray) -> np.ndarray:
    return (steps + 0.5) / _OFFSET_STEPS


@kernel
def _accumulate_points(
    cell_xyz: np.ndarray,
    ground_mask: np.ndarray,
    cell_indices: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    statistics: np.ndarray,
) -> None:
    for point in range(len(cell_xyz)):
        cell = cell_indices[point]
        column = np.floor(cell_xyz[point, 0])
        row = np.floor(cell_xyz[point, 1])
        columns[cell] = column
        rows[cell] = row
        x = min(int((cell_xyz[point, 0] - column) * _OFFSET_STEPS), _OFFSET_STEPS - 1)
        y = min(int((cell_xyz[point, 1] - row) * _OFFSET_STEPS), _OFFSET_STEPS - 1)
        z = int(np.rint(cell_xyz[point, 2] * _Z_STEPS_PER_UNIT))
        packed_point = (z * _OFFSET_STEPS + x) * _OFFSET_STEPS + y
        statistics[cell, _HIGHEST_POINT] = max(statistics[cell, _HIGHEST_POINT], packed_point)
        if ground_mask[point]:
            statistics[cell, _GROUND_COUNT] += 1
            statistics[cell, _SUM_X] += x
            statistics[cell, _SUM_Y] += y
            statistics[cell, _SUM_Z] += z


@kernel
def _merge_records(columns: np.ndarray, rows: np.ndarray, records: np.ndarray, statistics: np.ndarray) -> None:
    _, row_count, column_count = statistics.shape
    for index in range(len(records)):
        row = rows[index]
        column = columns[index]
        if 0 <= row < row_count and 0 <= column < column_count:
            for field in range(_HIGHEST_POINT):
                statistics[field, row, column] += records[index, field]
            highest_point = max(statistics[_HIGHEST_POINT, row, column], records[index, _HIGHEST_POINT])
            statistics[_HIGHEST_POINT, row, column] = highest_point
