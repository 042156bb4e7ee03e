"""Computes the rasters from the cell statistics, in two parallel passes over the blocks."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointprior.elevation.block_store import BlockStore
from pointprior.elevation.gaps import fill_wide_gaps
from pointprior.elevation.geotiff import RasterWriter
from pointprior.elevation.grid import Window
from pointprior.elevation.surfaces import SurfaceSettings, compute_block_surfaces
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array
from pointprior.runtime.progress import Progress
from pointprior.runtime.thread_pool import parallel_map

BYTES_PER_WINDOW_CELL = 900
"""The peak memory of a block whose every cell is a vertex, nearly all of it Qhull's."""


class CellCounts(NamedTuple):
    terrain: int
    """The cells of the DTM that have a value."""
    coverage: int
    """The cells outside the voids."""


class _StoredBlock(NamedTuple):
    core: Window
    terrain: ArrayHandle
    surface: ArrayHandle | None
    coverage_mask: ArrayHandle


def write_blocks(
    cells: BlockStore,
    extent: Window,
    settings: SurfaceSettings,
    writer: RasterWriter,
    store: ArrayStore,
    max_threads: int,
    progress: Progress,
) -> CellCounts:
    """Write every block that may have a value. `store` holds the blocks between the passes."""
    gap_vertices = BlockStore(store)

    def compute_block(core: Window) -> _StoredBlock:
        surfaces = compute_block_surfaces(cells, core, settings)
        gap_vertices.add_records(surfaces.gap_vertices)
        surface = None if surfaces.surface is None else store.put(surfaces.surface.astype(np.float32).ravel())
        terrain = store.put(surfaces.terrain.astype(np.float32).ravel())
        return _StoredBlock(core, terrain, surface, store.put(surfaces.coverage_mask.ravel()))

    def finish_block(block: _StoredBlock) -> CellCounts:
        shape = block.core.shape
        terrain = load_array(block.terrain).reshape(shape).astype(np.float64)
        coverage_mask = load_array(block.coverage_mask).reshape(shape).copy()
        fill_wide_gaps(terrain, coverage_mask, block.core, gap_vertices, settings)
        rasters = {"dtm": terrain.astype(np.float32)}
        if block.surface is not None:
            # On a slope, a cell's highest point may be lower than the terrain at its centre.
            rasters["dsm"] = np.fmax(load_array(block.surface).reshape(shape), rasters["dtm"])
            rasters["chm"] = rasters["dsm"] - rasters["dtm"]
        writer.write_window(block.core, rasters)
        return CellCounts(int(np.isfinite(terrain).sum()), int(coverage_mask.sum()))

    blocks = _map_with_progress("surfaces", compute_block, _list_cores(cells, extent, settings), max_threads, progress)
    counts = _map_with_progress("gaps", finish_block, blocks, max_threads, progress)
    return CellCounts(*np.sum(counts, axis=0).tolist())


def _list_cores(cells: BlockStore, extent: Window, settings: SurfaceSettings) -> list[Window]:
    """Return the blocks that have points or are closer to one than a void's radius, cropped to `extent`."""
    radius = math.ceil(settings.void_radius)
    windows = [Window.from_block(block).expand(radius).intersect(extent) for block in cells.blocks]
    blocks = sorted({block for window in windows for block in window.iterate_blocks()})
    return [Window.from_block(block).intersect(extent) for block in blocks]


def _map_with_progress[Item, Result](
    stage_name: str, function: Callable[[Item], Result], items: list[Item], max_threads: int, progress: Progress
) -> list[Result]:
    progress_lock = threading.Lock()
    finished_count = 0

    def process_item(item: Item) -> Result:
        nonlocal finished_count
        result = function(item)
        with progress_lock:
            finished_count += 1
            progress.report(finished_count / len(items))
        return result

    with progress.track_stage(stage_name):
        return parallel_map(process_item, items, max_threads, progress.cancel)
