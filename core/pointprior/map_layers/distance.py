"""The signed horizontal distance from points to geometries."""

import numpy as np
import shapely
from scipy.spatial import KDTree

# Metres. The segment with the nearest midpoint is at most half of this farther than the nearest segment.
_SEGMENT_LENGTH = 0.25
_POINT_DIMENSION = 0
_LINE_DIMENSION = 1
_POLYGON_DIMENSION = 2
_MIN_SQUARED_LENGTH = 1e-18


def compute_signed_distances(geometries: np.ndarray, xy: np.ndarray, max_distance: float) -> np.ndarray:
    """Return each point's distance to the nearest of the single-part `geometries`, up to `max_distance`.

    Inside a polygon it is the negative distance to the outline. Polygons that touch count as one.
    """
    dimensions = shapely.get_dimensions(geometries)
    area = shapely.union_all(geometries[dimensions == _POLYGON_DIMENSION])
    outlines = shapely.get_rings(shapely.get_parts(area))
    inside_mask = shapely.contains_xy(area, xy)

    outline_segments = _split_into_segments(outlines)
    line_segments = _split_into_segments(geometries[dimensions == _LINE_DIMENSION])
    point_coordinates = shapely.get_coordinates(geometries[dimensions == _POINT_DIMENSION])
    point_segments = np.stack([point_coordinates, point_coordinates], axis=1)
    all_segments = np.concatenate([outline_segments, line_segments, point_segments])

    distances = np.empty(len(xy))
    distances[inside_mask] = -_measure_distances(outline_segments, xy[inside_mask], max_distance)
    distances[~inside_mask] = _measure_distances(all_segments, xy[~inside_mask], max_distance)
    return distances


def _split_into_segments(lines: np.ndarray) -> np.ndarray:
    """Return the end points of short segments, with the shape (segments, 2, 2)."""
    vertices, line_indices = shapely.get_coordinates(shapely.segmentize(lines, _SEGMENT_LENGTH), return_index=True)
    segments = np.stack([vertices[:-1], vertices[1:]], axis=1)
    return segments[line_indices[:-1] == line_indices[1:]]


def _measure_distances(segments: np.ndarray, xy: np.ndarray, max_distance: float) -> np.ndarray:
    distances = np.full(len(xy), max_distance, float)
    if not len(segments):
        return distances
    tree = KDTree(segments.mean(axis=1), balanced_tree=False)
    _, nearest_indices = tree.query(xy, distance_upper_bound=max_distance + _SEGMENT_LENGTH)
    found_mask = nearest_indices < len(segments)
    nearest = segments[nearest_indices[found_mask]]
    directions = nearest[:, 1] - nearest[:, 0]
    offsets = xy[found_mask] - nearest[:, 0]
    squared_lengths = np.maximum(np.einsum("ij,ij->i", directions, directions), _MIN_SQUARED_LENGTH)
    fractions = np.clip(np.einsum("ij,ij->i", offsets, directions) / squared_lengths, 0, 1)
    offsets -= fractions[:, None] * directions
    distances[found_mask] = np.minimum(np.hypot(offsets[:, 0], offsets[:, 1]), max_distance)
    return distances
