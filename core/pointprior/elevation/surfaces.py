"""Computes the terrain and the surface of one block, as far as a narrow buffer determines them."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from pointprior.elevation.block_store import BlockStore
from pointprior.elevation.cells import CellPoints, load_window_cells
from pointprior.elevation.grid import Window
from pointprior.elevation.triangulation import build_alpha_shape
from pointprior.runtime.jit import kernel

VERTEX_DTYPE = np.dtype([("column", np.int32), ("row", np.int32), ("offsets", np.float64, 2), ("z", np.float64)])

_NARROW_GAP_RADIUS = 4.0  # metres
_MIN_NARROW_GAP_CELLS = 8
_MAX_NARROW_GAP_CELLS = 64
# The triangle that holds the centre of a cell beside a gap has its vertices within this many cells of the gap.
_VERTEX_RING_CELLS = 2
_GRADIENT_REGULARISATION = 0.02  # cells²; limits the gradient between two centroids that nearly coincide
_NEIGHBOURHOOD_CELL_COUNT = 9


class SurfaceSettings(NamedTuple):
    """All lengths are in cells."""

    void_radius: float
    """An empty circle of this radius is a void."""
    narrow_gap_radius: float
    """The largest circumradius of a ground triangle in `compute_block_surfaces`."""
    max_gap_radius: float
    """The largest circumradius of any ground triangle."""
    needs_surface: bool

    @classmethod
    def from_metres(cls, resolution: float, min_void_width: float, max_gap: float, needs_surface: bool) -> Self:
        max_gap_radius = max_gap / 2 / resolution
        narrow_gap_radius = min(max(_NARROW_GAP_RADIUS / resolution, _MIN_NARROW_GAP_CELLS), _MAX_NARROW_GAP_CELLS)
        void_radius = min_void_width / 2 / resolution
        return cls(void_radius, min(narrow_gap_radius, max_gap_radius), max_gap_radius, needs_surface)

    @property
    def surface_gap_radius(self) -> float:
        """The largest circumradius of a surface triangle. Its vertices may be anywhere in their cells."""
        return self.void_radius + _VERTEX_RING_CELLS

    @property
    def buffer(self) -> int:
        return math.ceil(2 * max(self.narrow_gap_radius, self.surface_gap_radius)) + _VERTEX_RING_CELLS + 1


class BlockSurfaces(NamedTuple):
    """The rasters have the shape of the block's core, and NaN where they have no value."""

    terrain: np.ndarray
    surface: np.ndarray | None
    coverage_mask: np.ndarray
    """The cells outside the voids."""
    gap_vertices: np.ndarray
    """The core's centroids on the boundary of a gap that is not narrow, as records of `VERTEX_DTYPE`."""


def compute_block_surfaces(cells: BlockStore, core: Window, settings: SurfaceSettings) -> BlockSurfaces:
    window = core.expand(settings.buffer)
    ground, highest = load_window_cells(cells, window)
    coverage_mask = compute_coverage_mask(highest.mask, settings.void_radius)

    plane_heights = _evaluate_local_planes(*ground)
    vertex_mask = _find_cells_near_gaps(ground.mask, _VERTEX_RING_CELLS)
    beside_gap_mask = _find_cells_near_gaps(ground.mask, 1)
    terrain = np.where(beside_gap_mask, np.nan, plane_heights)
    alpha_shape = build_alpha_shape(ground.select_vertices(vertex_mask), settings.narrow_gap_radius)
    alpha_shape.fill_cells(terrain, coverage_mask)
    # The centre of a cell on the boundary of a wide gap may lie outside all narrow triangles.
    terrain = np.where(np.isnan(terrain), plane_heights, terrain)

    gap_vertex_mask = np.zeros(window.shape, bool)
    gap_vertex_mask[vertex_mask] = alpha_shape.boundary_mask
    gap_vertices = _create_vertex_records(ground, gap_vertex_mask & beside_gap_mask, window)
    surface = _compute_surface(highest, coverage_mask, settings) if settings.needs_surface else None
    return BlockSurfaces(
        terrain=window.crop_array(terrain, core),
        surface=None if surface is None else window.crop_array(surface, core),
        coverage_mask=window.crop_array(coverage_mask, core),
        gap_vertices=gap_vertices[core.contains(gap_vertices["column"], gap_vertices["row"])],
    )


def compute_coverage_mask(occupied_mask: np.ndarray, void_radius: float) -> np.ndarray:
    """Return the cells that no empty disc of `void_radius` cells reaches: a morphological closing."""
    if not occupied_mask.any():
        return occupied_mask
    void_centre_mask = ndimage.distance_transform_edt(~occupied_mask) > void_radius
    if not void_centre_mask.any():
        return np.ones_like(occupied_mask)
    return ndimage.distance_transform_edt(~void_centre_mask) > void_radius


def _compute_surface(highest: CellPoints, coverage_mask: np.ndarray, settings: SurfaceSettings) -> np.ndarray:
    """Return the z of each cell's highest point, interpolated in the empty cells of `coverage_mask`."""
    surface = np.where(highest.mask, highest.z, np.nan)
    vertices = highest.select_vertices(_find_cells_near_gaps(highest.mask, 1))
    build_alpha_shape(vertices, settings.surface_gap_radius).fill_cells(surface, coverage_mask)
    return surface


def _find_cells_near_gaps(occupied_mask: np.ndarray, max_distance: int) -> np.ndarray:
    """Return the occupied cells that have an empty one within `max_distance` rows and columns."""
    return occupied_mask & ~ndimage.minimum_filter(occupied_mask, 2 * max_distance + 1)


def _create_vertex_records(ground: CellPoints, mask: np.ndarray, window: Window) -> np.ndarray:
    rows, columns = np.nonzero(mask)
    records = np.empty(len(rows), VERTEX_DTYPE)
    records["column"] = columns + window.west
    records["row"] = rows + window.south
    records["offsets"] = np.column_stack([ground.x_offsets[mask], ground.y_offsets[mask]])
    records["z"] = ground.z[mask]
    return records


@kernel
def _evaluate_local_planes(mask: np.ndarray, x_offsets: np.ndarray, y_offsets: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the height, at each cell's centre, of the plane through its point that best fits the adjacent points.

    The mean z of a cell is biased on a slope, because its points' centroid is not at its centre. Where all eight
    adjacent cells have a point, the height is clamped to the range of the nine, so that it cannot overshoot a step.
    """
    row_count, column_count = mask.shape
    heights = np.full(mask.shape, np.nan)
    for row in range(1, row_count - 1):
        for column in range(1, column_count - 1):
            if not mask[row, column]:
                continue
            sum_xx = sum_yy = _GRADIENT_REGULARISATION
            sum_xy = sum_xz = sum_yz = min_dz = max_dz = 0.0
            point_count = 0
            for other_row in range(row - 1, row + 2):
                for other_column in range(column - 1, column + 2):
                    if not mask[other_row, other_column]:
                        continue
                    dx = other_column - column + x_offsets[other_row, other_column] - x_offsets[row, column]
                    dy = other_row - row + y_offsets[other_row, other_column] - y_offsets[row, column]
                    dz = z[other_row, other_column] - z[row, column]
                    sum_xx += dx * dx
                    sum_xy += dx * dy
                    sum_yy += dy * dy
                    sum_xz += dx * dz
                    sum_yz += dy * dz
                    min_dz = min(min_dz, dz)
                    max_dz = max(max_dz, dz)
                    point_count += 1
            determinant = sum_xx * sum_yy - sum_xy * sum_xy
            x_gradient = (sum_yy * sum_xz - sum_xy * sum_yz) / determinant
            y_gradient = (sum_xx * sum_yz - sum_xy * sum_xz) / determinant
            correction = x_gradient * (0.5 - x_offsets[row, column]) + y_gradient * (0.5 - y_offsets[row, column])
            if point_count == _NEIGHBOURHOOD_CELL_COUNT:
                correction = min(max(correction, min_dz), max_dz)
            heights[row, column] = z[row, column] + correction
    return heights
