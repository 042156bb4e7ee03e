"""Interpolates the terrain across wide gaps in the ground, which may span several blocks.

Every vertex of a wide triangle is on the boundary of a gap. A Delaunay triangle remains one when other vertices are
removed, so triangulating those few vertices gives the wide triangles of the whole dataset.
"""

import math

import numpy as np

from pointprior.elevation.block_store import BlockStore
from pointprior.elevation.grid import Window
from pointprior.elevation.surfaces import VERTEX_DTYPE, SurfaceSettings
from pointprior.elevation.triangulation import build_alpha_shape

_RADIUS_GROWTH_FACTOR = 5


def fill_wide_gaps(
    terrain: np.ndarray, coverage_mask: np.ndarray, core: Window, gap_vertices: BlockStore, settings: SurfaceSettings
) -> None:
    """Interpolate the NaN cells of `terrain` inside `coverage_mask`, in place. The buffer grows while any remain."""
    radius = settings.narrow_gap_radius
    while radius < settings.max_gap_radius:
        rows, columns = np.nonzero(coverage_mask & np.isnan(terrain))
        if not len(rows):
            return
        radius = min(radius * _RADIUS_GROWTH_FACTOR, settings.max_gap_radius)
        remaining = Window(
            core.west + int(columns.min()),
            core.south + int(rows.min()),
            core.west + int(columns.max()) + 1,
            core.south + int(rows.max()) + 1,
        )
        vertices = _load_vertices(gap_vertices, remaining.expand(math.ceil(2 * radius) + 1), core)
        build_alpha_shape(vertices, radius).fill_cells(terrain, coverage_mask)


def _load_vertices(gap_vertices: BlockStore, window: Window, core: Window) -> np.ndarray:
    """Return the vertices inside `window`, with x and y in cells from the corner of `core`."""
    parts = [part[window.contains(part["column"], part["row"])] for part in gap_vertices.iterate_records(window)]
    records = np.concatenate([np.empty(0, VERTEX_DTYPE), *parts])
    x = records["column"] - core.west + records["offsets"][:, 0]
    y = records["row"] - core.south + records["offsets"][:, 1]
    return np.column_stack([x, y, records["z"]])
