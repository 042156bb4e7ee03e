"""The grid of cells in the input's CRS, and its division into blocks. Both are aligned to the CRS's origin."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from pointprior.io.crs import Units

BLOCK_CELLS = 512
MAX_CELL_INDEX = 2**31 - 2**20
"""Leaves room for a buffer in int32."""

_EARTH_RADIUS = 6_378_137.0
# In cells. A point on a cell's border stays in the cell to its north-east, despite rounding in a conversion of units.
_BORDER_TOLERANCE = 1e-6

type BlockKey = tuple[int, int]
"""A block's column and row."""


class Grid(NamedTuple):
    """Cell (column, row) starts at x = column × `cell_width` and y = row × `cell_height`, so rows run northwards."""

    cell_width: float
    """In the file's units, as is `cell_height`."""
    cell_height: float

    @classmethod
    def from_resolution(cls, resolution: float, units: Units, reference_y: float) -> Self:
        """Return the grid whose cells are `resolution` metres wide on the ground.

        Degrees and Web Mercator have that scale at the whole degree of latitude that is nearest to `reference_y`.
        """
        size = resolution / units.horizontal
        if units.kind == "linear":
            return cls(size, size)
        if units.kind == "angular":
            scale = _compute_parallel_scale(reference_y * units.horizontal)
            return cls(size / _EARTH_RADIUS / scale, size / _EARTH_RADIUS)
        scale = _compute_parallel_scale(math.atan(math.sinh(reference_y * units.horizontal / _EARTH_RADIUS)))
        return cls(size / scale, size / scale)

    def convert_to_cells(self, file_xyz: np.ndarray) -> np.ndarray:
        """Return `file_xyz` with x and y as fractional columns and rows."""
        cell_xyz = file_xyz / [self.cell_width, self.cell_height, 1]
        cell_xyz += [_BORDER_TOLERANCE, _BORDER_TOLERANCE, 0]
        return cell_xyz


def _compute_parallel_scale(latitude: float) -> float:
    whole_degrees = min(round(abs(math.degrees(latitude))), 89)
    return math.cos(math.radians(whole_degrees))


class Window(NamedTuple):
    """A rectangle of cells, without column `east` and row `north`. Its arrays have the shape (row, column)."""

    west: int
    south: int
    east: int
    north: int

    @classmethod
    def from_block(cls, block: BlockKey) -> Self:
        west = block[0] * BLOCK_CELLS
        south = block[1] * BLOCK_CELLS
        return cls(west, south, west + BLOCK_CELLS, south + BLOCK_CELLS)

    @classmethod
    def from_points(cls, cell_xyz: np.ndarray) -> Self:
        """Return the rectangle that covers points in cell coordinates.

        A tile often has points exactly on its eastern and northern borders. They do not add a column or a row.
        """
        west, south = (math.floor(cell_xyz[:, axis].min()) for axis in range(2))
        east, north = (math.ceil(cell_xyz[:, axis].max() - 2 * _BORDER_TOLERANCE) for axis in range(2))
        return cls(west, south, east, north)

    @property
    def shape(self) -> tuple[int, int]:
        return self.north - self.south, self.east - self.west

    def expand(self, cell_count: int) -> Self:
        return type(self)(
            self.west - cell_count, self.south - cell_count, self.east + cell_count, self.north + cell_count
        )

    def intersect(self, other: Self) -> Self:
        west, south = map(max, self[:2], other[:2])
        east, north = map(min, self[2:], other[2:])
        return type(self)(west, south, east, north)

    def merge(self, other: Self) -> Self:
        """Return the bounding rectangle of both."""
        west, south = map(min, self[:2], other[:2])
        east, north = map(max, self[2:], other[2:])
        return type(self)(west, south, east, north)

    def crop_array(self, values: np.ndarray, inner: Self) -> np.ndarray:
        """Return the view of this window's `values` that covers `inner`."""
        return values[
            inner.south - self.south : inner.north - self.south, inner.west - self.west : inner.east - self.west
        ]

    def contains(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (self.west <= columns) & (columns < self.east) & (self.south <= rows) & (rows < self.north)

    def iterate_blocks(self) -> Iterator[BlockKey]:
        """Yield the blocks that intersect this window."""
        for block_row in range(self.south // BLOCK_CELLS, (self.north - 1) // BLOCK_CELLS + 1):
            for block_column in range(self.west // BLOCK_CELLS, (self.east - 1) // BLOCK_CELLS + 1):
                yield block_column, block_row
