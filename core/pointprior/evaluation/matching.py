"""Matches the points of two clouds by position, whatever their order."""

from collections.abc import Iterator

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.data.point_records import cloud_to_records, records_to_cloud
from pointprior.execution.memory_budget import open_array_store
from pointprior.execution.point_index import GridBounds, PointIndex
from pointprior.execution.tiling import split_into_tiles
from pointprior.io.reading import CHUNK_POINTS, Source
from pointprior.runtime.array_store import ArrayStore
from pointprior.runtime.errors import InputError
from pointprior.spatial.neighbours import find_nearest_among
from pointprior.stages.options import TileOptions

POSITION_TOLERANCE = 0.011
"""Metres on each axis. Saving a cloud with a scale of 0.01 moves a point by less."""

_SORT_DECIMALS = 4
_TIE_BREAK_DIMENSIONS = ("gps_time", "return_number", "intensity")
"""They order points that have equal coordinates."""


def has_same_positions(xyz: np.ndarray, other_xyz: np.ndarray) -> bool:
    """Return whether the rows of the two arrays agree within `POSITION_TOLERANCE`."""
    if xyz.shape != other_xyz.shape:
        return False
    return bool(np.abs(xyz - other_xyz).max(initial=0) <= POSITION_TOLERANCE)


def check_point_counts(name: str, point_count: int, other_name: str, other_point_count: int) -> None:
    if point_count != other_point_count:
        raise InputError(
            f"{name} has {point_count:,} points but {other_name} has {other_point_count:,}; compare the same points"
        )


def match_points(cloud: Cloud, other: Cloud) -> np.ndarray:
    """Return, for each point of `cloud`, the index of the same point in `other`.

    Raises:
        InputError: One cloud has a point that the other lacks.
    """
    check_point_counts(cloud.name, len(cloud), other.name, len(other))
    indices = _match_by_sorting(cloud, other)
    if indices is None:
        indices = _match_by_distance(cloud, other)
        _match_by_distance(other, cloud)
    return indices


def match_labels_by_tile(
    result: Source, truth: Source, options: TileOptions
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the result's labels and the true labels of the same points, a tile at a time, in bounded memory."""
    first_chunks = [next(source.read_chunks(1)) for source in (result, truth)]
    tie_breaks = [name for name in _TIE_BREAK_DIMENSIONS if all(name in chunk for chunk in first_chunks)]
    with open_array_store(result.point_count, options, None) as store:
        result_index = _build_point_index(result, tie_breaks, store)
        truth_index = _build_point_index(truth, tie_breaks, store)
        for bounds in split_into_tiles(result_index, result_index.extent, options.tile_points, 0):
            result_tile = _query_cloud(result_index, bounds, result.name)
            truth_tile = _query_cloud(truth_index, bounds, truth.name)
            indices = _match_by_sorting(result_tile, truth_tile)
            if indices is None:
                # Rounding may have moved a point across the tile's edge.
                expanded_bounds = bounds.expand(POSITION_TOLERANCE)
                _match_by_distance(truth_tile, _query_cloud(result_index, expanded_bounds, result.name))
                truth_tile = _query_cloud(truth_index, expanded_bounds, truth.name)
                indices = _match_by_distance(result_tile, truth_tile)
            yield result_tile.labels, truth_tile.labels[indices]


def _build_point_index(source: Source, tie_breaks: list[str], store: ArrayStore) -> PointIndex:
    point_index = PointIndex(store)
    offset = 0
    for chunk in source.read_chunks(CHUNK_POINTS):
        dimensions = {name: chunk[name] for name in tie_breaks}
        dimensions["classification"] = chunk.labels
        point_index.add(cloud_to_records(Cloud(chunk.xyz, dimensions), list(dimensions)), offset)
        offset += len(chunk)
    return point_index


def _query_cloud(point_index: PointIndex, bounds: GridBounds, name: str) -> Cloud:
    records, _ = point_index.query(bounds)
    return records_to_cloud(records, name)


def _match_by_sorting(cloud: Cloud, other: Cloud) -> np.ndarray | None:
    """Return None unless the clouds have the same positions once both are sorted."""
    if len(cloud) != len(other):
        return None
    if has_same_positions(cloud.xyz, other.xyz):
        return np.arange(len(cloud))
    tie_breaks = [name for name in _TIE_BREAK_DIMENSIONS if name in cloud and name in other]
    indices = np.empty(len(cloud), np.int64)
    indices[_compute_sort_order(cloud, tie_breaks)] = _compute_sort_order(other, tie_breaks)
    return indices if has_same_positions(cloud.xyz, other.xyz[indices]) else None


def _compute_sort_order(cloud: Cloud, tie_breaks: list[str]) -> np.ndarray:
    secondary_keys = [cloud[name] for name in tie_breaks]
    coordinate_keys = np.round(cloud.xyz, _SORT_DECIMALS).T
    return np.lexsort([*secondary_keys, *coordinate_keys])


def _match_by_distance(cloud: Cloud, other: Cloud) -> np.ndarray:
    """Rounding to another scale changes the sort order, but leaves each point nearest to its own copy."""
    if len(other):
        indices = find_nearest_among(cloud.xyz, other.xyz).indices
        if has_same_positions(cloud.xyz, other.xyz[indices]):
            return indices
    raise InputError(
        f"{cloud.name} and {other.name} do not have the same points (to {POSITION_TOLERANCE * 100:.0f} cm); "
        "check the tile, the CRS and the units"
    )
