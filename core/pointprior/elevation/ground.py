"""Selects the ground among unlabelled points, tile by tile, by their height above the estimated terrain."""

import threading
from collections.abc import Callable
from importlib import import_module

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.data.point_records import cloud_to_records
from pointprior.elevation.options import TerrainOptions
from pointprior.execution.memory_budget import count_concurrent_tiles
from pointprior.execution.point_index import BUFFER_POINT, GridBounds, PointIndex
from pointprior.execution.tiling import split_into_tiles
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.statistics import CloudStatistics
from pointprior.point_features.terrain.constants import TERRAIN_CONTEXT_WIDTH
from pointprior.point_features.terrain.context import thin_terrain_context
from pointprior.point_features.terrain.outliers import find_outliers
from pointprior.runtime.progress import Progress
from pointprior.runtime.thread_pool import parallel_map

_GROUND_TOLERANCE = 0.15
"""A point within this many metres of the estimated terrain is ground."""
_BUFFER_WIDTH = 20.0
"""Metres around a tile with all their points. The terrain context lies beyond."""

_HEIGHT_FEATURE = "relative_elevation"
_BYTES_PER_POINT = 240


def import_terrain_network() -> None:
    """Import torch and the network, which only unlabelled inputs need."""
    import_module("pointprior.point_features.terrain.estimation")


def estimate_ground(
    index: PointIndex,
    statistics: CloudStatistics,
    options: TerrainOptions,
    add_points: Callable[[np.ndarray, np.ndarray], None],
    progress: Progress,
) -> None:
    """Call `add_points(xyz, ground_mask)`, from any thread, for the points of `index` that are no buffer or noise."""
    cores = split_into_tiles(index, index.extent, options.tile_points, _BUFFER_WIDTH)
    context_index = index.derive_index(thin_records) if len(cores) > 1 else None
    max_point_count = max(index.count_points(core.expand(_BUFFER_WIDTH)) for core in cores)
    progress_lock = threading.Lock()
    finished_count = 0

    def process_tile(core: GridBounds) -> None:
        nonlocal finished_count
        bounds = core.expand(_BUFFER_WIDTH)
        records, input_indices = index.query(bounds)
        xyz = np.ascontiguousarray(records["xyz"])
        heights = _compute_heights(xyz, _load_context(context_index, bounds), statistics.density)
        ground_mask = np.abs(heights) <= _GROUND_TOLERANCE
        output_mask = (input_indices != BUFFER_POINT) & core.contains(xyz)
        if options.needs_surface:
            cloud = FeatureCloud(Cloud(xyz), statistics, features={_HEIGHT_FEATURE: heights})
            low_mask, high_mask = find_outliers(cloud)
            output_mask &= ~cloud.unsort(low_mask | high_mask)
        add_points(xyz[output_mask], ground_mask[output_mask])
        with progress_lock:
            finished_count += 1
            progress.report(finished_count / len(cores))

    concurrent_tiles = count_concurrent_tiles(max_point_count * _BYTES_PER_POINT, 0, options)
    parallel_map(process_tile, cores, concurrent_tiles, progress.cancel)


def thin_records(records: np.ndarray) -> np.ndarray:
    """Return the points that the terrain estimate needs as context."""
    return cloud_to_records(Cloud(thin_terrain_context(records["xyz"])), [])


def _compute_heights(xyz: np.ndarray, context_xyz: np.ndarray, density: float) -> np.ndarray:
    """A `FeatureCloud` gives the same values, but builds a k-d tree that the terrain does not need."""
    from pointprior.point_features.terrain.estimation import compute_terrain_features

    all_xyz = np.round(np.concatenate([xyz, context_xyz]), 3)
    features = compute_terrain_features(all_xyz, np.ones(len(all_xyz), bool), density, [_HEIGHT_FEATURE], len(xyz))
    return features[_HEIGHT_FEATURE]


def _load_context(context_index: PointIndex | None, bounds: GridBounds) -> np.ndarray:
    """Return the terrain context points around `bounds`."""
    if context_index is None:
        return np.empty((0, 3))
    records, _ = context_index.query(bounds.expand(TERRAIN_CONTEXT_WIDTH))
    xyz = thin_terrain_context(records["xyz"])
    return xyz[~bounds.contains(xyz)]
