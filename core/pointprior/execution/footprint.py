"""The area that a file covers, seen from above, and how two files meet."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from pointprior.spatial.constants import GRID_SHIFT
from pointprior.spatial.voxel_grid import compute_argmin_per_cell, compute_voxel_indices

CELL_SIZE = 2.0
"""In metres. A footprint keeps the lowest point of each cell."""

_REGION_BLOCK_SIZE = 512.0
_MIN_POINTS_PER_COVERAGE_CELL = 8
"""With this mean, a cell inside a file's area is rarely empty by chance."""
_MIN_DENSITY = 0.01
_MIN_STRAIGHT_FRACTION = 0.5
_MIN_INTERIOR_FRACTION = 0.25
_MAX_FRAGMENT_CELL_COUNT = 50
_MIN_FRAGMENT_AREA_RATIO = 4
_CONTACT_CELLS = 2
"""Two footprints touch where their points are at most this many coverage cells apart."""
_PLANE_POINT_COUNT = 6
_SLOPE_REGULARIZATION = 0.5
"""In m². It flattens the plane along a direction in which its points have no extent."""
_MAX_SURFACE_RESIDUAL = 1.5
"""In metres. It allows for slopes, walls and vegetation at the seam."""
_MIN_CONTINUOUS_FRACTION = 0.2
_MEDIAN_INTERVAL_FACTOR = 1.57
"""Times the interquartile range over √n, it is the half-width of a median's 95 % confidence interval."""
_INTENSITY = 3
"""The column of a footprint's points that follows x, y and z."""


class Seam(NamedTuple):
    """The relation between two files."""

    overlap_fraction: float
    """The larger of the fractions of each file's area that the other covers."""
    height_offset: float | None
    """The typical step, in metres, where they touch. None if they do not touch, or their surfaces do not continue."""
    intensity_ratio: float
    """The factor, at least 1, by which the intensity jumps where they touch."""


def find_lowest_points(xyz: np.ndarray) -> np.ndarray:
    """Return the index of the lowest point in each footprint cell."""
    cell_indices, cell_count = compute_voxel_indices(xyz, CELL_SIZE, np.inf)
    return compute_argmin_per_cell(cell_indices, cell_count, np.ascontiguousarray(xyz[:, 2]))


def compute_region_bounds(lowest_xyz: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the horizontal bounds of a file's points in each block of a coarse grid, with shape (blocks, 2, 2).

    Unlike the file's `bounds`, they exclude the empty area that a stray point or a diagonal corridor encloses.
    """
    block_indices, block_count = compute_voxel_indices(np.ascontiguousarray(lowest_xyz), _REGION_BLOCK_SIZE, np.inf)
    minima = np.full((block_count, 2), np.inf)
    maxima = np.full((block_count, 2), -np.inf)
    np.minimum.at(minima, block_indices, lowest_xyz[:, :2] - CELL_SIZE)
    np.maximum.at(maxima, block_indices, lowest_xyz[:, :2] + CELL_SIZE)
    return np.clip(np.stack([minima, maxima], axis=1), bounds[0, :2], bounds[1, :2])


def get_contact_distance(density: float) -> float:
    """Return the widest gap, in metres, across which a file of `density` points/m² touches another."""
    return _CONTACT_CELLS * _get_coverage_cell_size(density)


def compute_inside_mask(xyz: np.ndarray, bounds: np.ndarray, padding: float = 0.0) -> np.ndarray:
    """Return a mask of the points strictly inside the horizontal `bounds`, expanded by `padding` metres."""
    return ((xyz[:, :2] > bounds[0, :2] - padding) & (xyz[:, :2] < bounds[1, :2] + padding)).all(axis=1)


@dataclass(frozen=True, eq=False)
class Footprint:
    lowest_points: np.ndarray
    """The x, y, z and intensity of the lowest point in each cell. The intensity is 0 if the stage reads none."""
    bounds: np.ndarray
    """The minimum and the maximum coordinates of all the file's points."""
    density: float

    def compute_covered_mask(self, xyz: np.ndarray) -> np.ndarray:
        """Return a mask of the points that are inside the bounds, and in a cell that the file has points in."""
        return compute_inside_mask(xyz, self.bounds) & np.isin(self._compute_cell_keys(xyz), self._occupied_keys)

    def compute_overlap_mask(self, xyz: np.ndarray) -> np.ndarray:
        """Like `compute_covered_mask`, but without the cells on an oblique border, which an adjacent file shares."""
        mask = self.compute_covered_mask(xyz)
        covered_count = mask.sum()
        for steps in product((-1, 0, 1), repeat=2):
            shifted_xy = xyz[mask, :2] + np.array(steps) * _get_coverage_cell_size(self.density)
            beyond_sides = np.hstack([shifted_xy <= self.bounds[0, :2], shifted_xy >= self.bounds[1, :2]])
            mask[mask] = self.compute_covered_mask(shifted_xy) | beyond_sides[:, self._straight_sides].any(axis=1)
        # The cell at which an oblique border meets a straight side passes that test, even if the files only abut.
        return mask if mask.sum() >= _MIN_INTERIOR_FRACTION * covered_count else np.zeros_like(mask)

    @cached_property
    def _straight_sides(self) -> list[bool]:
        """Whether the west, south, east and north sides of the bounds are borders of the file, not mere tangents."""
        cell_size = _get_coverage_cell_size(self.density)
        is_straight = []
        for corner, axis in product(self.bounds, (0, 1)):
            side_points = self.lowest_points[np.abs(self.lowest_points[:, axis] - corner[axis]) < cell_size]
            covered_length = cell_size * len(np.unique(side_points[:, 1 - axis] // cell_size))
            is_straight.append(covered_length >= _MIN_STRAIGHT_FRACTION * np.ptp(self.bounds[:, 1 - axis]))
        return is_straight

    @cached_property
    def _occupied_keys(self) -> np.ndarray:
        return np.unique(self._compute_cell_keys(self.lowest_points))

    def _compute_cell_keys(self, xyz: np.ndarray) -> np.ndarray:
        cells = np.floor((xyz[:, :2] + GRID_SHIFT) / _get_coverage_cell_size(self.density)).astype(np.int64)
        return (cells[:, 0] << 32) + cells[:, 1]


def measure_seam(first: Footprint, second: Footprint) -> Seam:
    """Measure how much two footprints overlap, and whether the surface and its intensity continue across them."""
    contact_distance = get_contact_distance(min(first.density, second.density))
    first_points = _select_points_near(first, second, 2 * contact_distance)
    second_points = _select_points_near(second, first, 2 * contact_distance)
    if not len(first_points) or not len(second_points):
        return Seam(0.0, None, 1.0)
    overlap_fraction = max(_measure_covered_fraction(first, second), _measure_covered_fraction(second, first))
    forward = _compare_with_surface(first_points, second_points, contact_distance)
    backward = _compare_with_surface(second_points, first_points, contact_distance)
    residuals = np.concatenate([forward.height_residuals, -backward.height_residuals])
    if not len(residuals):
        return Seam(overlap_fraction, None, 1.0)
    # Under a closed canopy, even the lowest points of one file scatter by several metres.
    roughness = max(_measure_roughness(points, contact_distance) for points in (first_points, second_points))
    continuous_fraction = np.mean(np.abs(residuals) < _MAX_SURFACE_RESIDUAL + roughness)
    return Seam(
        overlap_fraction=overlap_fraction,
        height_offset=abs(float(np.median(residuals))) if continuous_fraction >= _MIN_CONTINUOUS_FRACTION else None,
        intensity_ratio=_estimate_ratio(np.concatenate([forward.log_ratios, -backward.log_ratios])),
    )


def _measure_covered_fraction(footprint: Footprint, other: Footprint) -> float:
    """Return the fraction of the cells of `footprint` that `other` covers."""
    points = _select_points_near(footprint, other, 0.0)
    cell_count = len(footprint.lowest_points)
    # A fragment on the border of a larger file shares most of its cells with that file, without overlapping it.
    is_fragment = cell_count <= min(_MAX_FRAGMENT_CELL_COUNT, len(other.lowest_points) / _MIN_FRAGMENT_AREA_RATIO)
    covered_mask = other.compute_overlap_mask(points) if is_fragment else other.compute_covered_mask(points)
    return int(covered_mask.sum()) / cell_count


def _get_coverage_cell_size(density: float) -> float:
    """Return the smallest multiple of `CELL_SIZE` whose cells hold enough points to show coverage."""
    min_size = math.sqrt(_MIN_POINTS_PER_COVERAGE_CELL / max(density, _MIN_DENSITY))
    return CELL_SIZE * math.ceil(min_size / CELL_SIZE)


def _select_points_near(footprint: Footprint, other: Footprint, distance: float) -> np.ndarray:
    return footprint.lowest_points[compute_inside_mask(footprint.lowest_points, other.bounds, distance)]


class _Comparison(NamedTuple):
    height_residuals: np.ndarray
    log_ratios: np.ndarray
    """Of the intensities, where both are positive."""


def _compare_with_surface(
    points: np.ndarray, surface_points: np.ndarray, max_distance: float, first_rank: int = 1
) -> _Comparison:
    """Compare the `points` within `max_distance` of a surface with its nearest points, from the `first_rank`-th."""
    from scipy.spatial import KDTree

    ranks = list(range(first_rank, min(first_rank + _PLANE_POINT_COUNT - 1, len(surface_points)) + 1))
    distances, indices = KDTree(surface_points[:, :2]).query(points[:, :2], ranks)
    contact_mask = distances[:, 0] <= max_distance
    points = points[contact_mask]
    neighbours = surface_points[indices[contact_mask]]
    intensities = np.column_stack([points[:, _INTENSITY], neighbours[:, 0, _INTENSITY]])
    intensities = intensities[(intensities > 0).all(axis=1)]
    return _Comparison(
        height_residuals=_compute_plane_residuals(points[:, :3], neighbours[:, :, :3]),
        log_ratios=np.log(intensities[:, 0] / intensities[:, 1]),
    )


def _compute_plane_residuals(xyz: np.ndarray, neighbour_xyz: np.ndarray) -> np.ndarray:
    """Return the height of each point above the least-squares plane through its neighbours."""
    centroids = neighbour_xyz.mean(axis=1)
    centred = neighbour_xyz - centroids[:, None]
    covariances = centred.transpose(0, 2, 1) @ centred
    slopes = np.linalg.solve(covariances[:, :2, :2] + _SLOPE_REGULARIZATION * np.eye(2), covariances[:, :2, 2:])
    offsets = xyz - centroids
    return offsets[:, 2] - (offsets[:, :2] * slopes[:, :, 0]).sum(axis=1)


def _measure_roughness(points: np.ndarray, max_distance: float) -> float:
    """Return the median distance, in metres, of `points` from the plane through their nearest others."""
    if len(points) <= _PLANE_POINT_COUNT:
        return 0.0
    residuals = _compare_with_surface(points, points, max_distance, first_rank=2).height_residuals
    return float(np.median(np.abs(residuals))) if len(residuals) else 0.0


def _estimate_ratio(log_ratios: np.ndarray) -> float:
    """Return the lower confidence bound of the median ratio or of its inverse, whichever is larger; at least 1."""
    if not len(log_ratios):
        return 1.0
    lower_quartile, median, upper_quartile = np.percentile(log_ratios, [25, 50, 75])
    half_width = _MEDIAN_INTERVAL_FACTOR * (upper_quartile - lower_quartile) / math.sqrt(len(log_ratios))
    return math.exp(max(abs(median) - half_width, 0.0))
