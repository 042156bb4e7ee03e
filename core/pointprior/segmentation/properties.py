"""The size of each segment, and what it touches.

No property decreases when a segment gains points, so that of a segment cut by a tile border is a lower bound.
"""

import numpy as np

from pointprior.runtime.jit import kernel
from pointprior.segmentation.components import Segments
from pointprior.spatial.constants import RADIUS_TOLERANCE
from pointprior.spatial.neighbours import find_nearest_among
from pointprior.spatial.voxel_grid import compute_voxel_indices

# The longest of 8 evenly spaced projections is within 2 % of the diameter.
_LENGTH_ANGLES = np.linspace(0, np.pi, 8, endpoint=False)
_LENGTH_DIRECTIONS = np.column_stack([np.cos(_LENGTH_ANGLES), np.sin(_LENGTH_ANGLES), np.zeros_like(_LENGTH_ANGLES)])
_VERTICAL_DIRECTION = np.array([[0.0, 0.0, 1.0]])


def compute_plan_areas(xyz: np.ndarray, segments: Segments, cell_width: float) -> np.ndarray:
    """Return the area, in m², of the horizontal grid cells that each segment occupies."""
    # With the segment index as z, each segment has a layer of voxels to itself.
    layered_xyz = np.column_stack([xyz[:, :2], segments.indices])
    cell_indices, cell_count = compute_voxel_indices(layered_xyz, cell_width, 1.0)
    segments_by_cell = np.empty(cell_count, np.int32)
    segments_by_cell[cell_indices] = segments.indices
    return np.bincount(segments_by_cell, minlength=segments.segment_count) * cell_width**2


def compute_heights(xyz: np.ndarray, segments: Segments) -> np.ndarray:
    """Return the vertical distance, in metres, from the lowest to the highest point of each segment."""
    return _compute_extents(xyz, segments.indices, segments.segment_count, _VERTICAL_DIRECTION)[:, 0]


def compute_lengths(xyz: np.ndarray, segments: Segments) -> np.ndarray:
    """Return the largest horizontal distance, in metres, between two points of each segment."""
    return _compute_extents(xyz, segments.indices, segments.segment_count, _LENGTH_DIRECTIONS).max(axis=1)


def find_touching_segments(xyz: np.ndarray, segments: Segments, other_xyz: np.ndarray, max_gap: float) -> np.ndarray:
    """Return the mask of the segments that have a point within `max_gap` metres of a point of `other_xyz`."""
    if not len(xyz) or not len(other_xyz):
        return np.zeros(segments.segment_count, bool)
    touching_mask = find_nearest_among(xyz, other_xyz).distances <= max_gap + RADIUS_TOLERANCE
    return segments.count_members(touching_mask) > 0


@kernel
def _compute_extents(
    xyz: np.ndarray, segment_indices: np.ndarray, segment_count: int, directions: np.ndarray
) -> np.ndarray:
    """Return the range of each segment's projection onto each direction, with shape (segments, directions)."""
    minima = np.full((segment_count, len(directions)), np.inf)
    maxima = np.full((segment_count, len(directions)), -np.inf)
    for point in range(len(xyz)):
        segment = segment_indices[point]
        for direction in range(len(directions)):
            projection = 0.0
            for axis in range(3):
                projection += xyz[point, axis] * directions[direction, axis]
            minima[segment, direction] = min(minima[segment, direction], projection)
            maxima[segment, direction] = max(maxima[segment, direction], projection)
    return maxima - minima
