"""`spread`: extends manual corrections to the whole objects that they lie on."""

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.refinement.options import SpreadOptions
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.segmentation.scale import SegmentScale
from pointprior.segmentation.selection import ObjectSelector, group_seeds
from pointprior.spatial.constants import GRID_SHIFT
from pointprior.spatial.neighbours import find_nearest_among
from pointprior.spatial.voxel_grid import compute_voxel_indices, estimate_density

UNBOUNDED_REACH = 2.0
"""The default reach, in metres, on terrain and in forest."""
SEARCH_DISTANCE = 200.0
"""An object is searched for at least this far from its corrections, in metres."""

_SEARCH_CELL_WIDTH = 50.0  # metres
_MIN_SOURCE_FRACTION = 0.15  # a label with fewer of the corrections was selected by accident


def find_corrected_points(cloud: Cloud, earlier: np.ndarray) -> np.ndarray:
    """Return the mask of the points whose label differs from `earlier`. NaN in `earlier` means unchanged."""
    if np.shape(earlier) != (len(cloud),):
        raise InputError(
            f"{cloud.name}: has {len(cloud):,} points but {np.size(earlier):,} earlier labels; give one per point"
        )
    return (cloud.labels != earlier) & ~np.isnan(earlier)


def spread_corrections(
    cloud: Cloud, earlier: np.ndarray, options: SpreadOptions, *, progress: ProgressCallback | None = None
) -> Cloud:
    """Give each object that has corrected points their label, and lock the corrected and the relabelled points.

    Only points that have the corrections' earlier label change, and no locked or withheld point does. If corrections
    to different classes select the same point, the nearest correction decides.
    """
    earlier = np.asarray(earlier)
    corrected_mask = find_corrected_points(cloud, earlier)
    locked_mask = cloud.get_flag_mask("locked") | corrected_mask
    labels = cloud.labels.copy()
    reporter = Progress(progress)
    with reporter.track_stage("objects"):
        if corrected_mask.any():
            propagator = _Propagator(cloud, earlier, corrected_mask, options.reach)
            editable_mask = ~locked_mask & ~cloud.get_flag_mask("withheld")
            labels = propagator.propagate_labels(editable_mask, reporter)
    # The classifier's scores contradict the new labels, so a later refinement would revert them without a lock.
    locked_mask |= labels != cloud.labels
    return cloud.with_attributes({"classification": labels, "locked": locked_mask.view(np.uint8)})


class _Propagator:
    def __init__(self, cloud: Cloud, earlier: np.ndarray, corrected_mask: np.ndarray, reach: float | None) -> None:
        self._xyz = np.round(cloud.xyz, 3)
        self._labels = cloud.labels
        self._earlier_labels = np.where(corrected_mask, earlier, cloud.labels)
        self._corrected_mask = corrected_mask
        self._reach = reach
        self._scale = SegmentScale.from_density(estimate_density(self._xyz))

    def propagate_labels(self, editable_mask: np.ndarray, progress: Progress) -> np.ndarray:
        """Return the new label of every point."""
        labels = self._labels.copy()
        correction_distances = np.full(len(labels), np.inf, np.float32)
        corrections = self._group_corrections()
        for done_count, seed_indices in enumerate(corrections):
            progress.report(done_count / len(corrections))
            point_indices, distances = self._select_points(seed_indices)
            is_nearest = editable_mask[point_indices] & (distances < correction_distances[point_indices])
            labels[point_indices[is_nearest]] = self._labels[seed_indices[0]]
            correction_distances[point_indices[is_nearest]] = distances[is_nearest]
        return labels

    def _group_corrections(self) -> list[np.ndarray]:
        """Return the indices of the corrected points, grouped by their new label and the earlier labels around them.

        One object may have had several wrong labels, while a correction elsewhere concerns only one of them.
        """
        seeds_by_error: dict[tuple[int, frozenset[float]], list[np.ndarray]] = {}
        for code in np.unique(self._labels[self._corrected_mask]).tolist():
            corrected_indices = np.flatnonzero(self._corrected_mask & (self._labels == code))
            for group in group_seeds(self._xyz[corrected_indices], self._scale):
                seed_indices = corrected_indices[group]
                earlier_labels = self._earlier_labels[seed_indices]
                source_codes, counts = np.unique(earlier_labels, return_counts=True)
                source_codes = source_codes[counts >= min(_MIN_SOURCE_FRACTION * counts.sum(), counts.max())]
                error = (code, frozenset(source_codes.tolist()))
                seeds_by_error.setdefault(error, []).append(seed_indices[np.isin(earlier_labels, source_codes)])
        return [np.concatenate(groups) for groups in seeds_by_error.values()]

    def _select_points(self, seed_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the points that follow these corrections, and their distances to the nearest one."""
        region_mask = _find_search_region(self._xyz, seed_indices)
        source_mask = np.isin(self._earlier_labels, np.unique(self._earlier_labels[seed_indices]))
        candidate_indices = np.flatnonzero(region_mask & source_mask)
        candidate_xyz = self._xyz[candidate_indices]
        selector = ObjectSelector(candidate_xyz, self._xyz[region_mask], self._scale)

        bounded_mask = np.zeros(len(candidate_indices), bool)
        unbounded_mask = np.zeros(len(candidate_indices), bool)
        candidate_seeds = np.searchsorted(candidate_indices, seed_indices)
        for group in group_seeds(self._xyz[seed_indices], self._scale):
            selection = selector.select_object(candidate_seeds[group])
            selected_mask = bounded_mask if selection.is_bounded else unbounded_mask
            selected_mask |= selection.point_mask

        distances = find_nearest_among(candidate_xyz, self._xyz[seed_indices]).distances
        if self._reach is None:
            selected_mask = bounded_mask | (unbounded_mask & (distances < UNBOUNDED_REACH))
        else:
            selected_mask = (bounded_mask | unbounded_mask) & (distances < self._reach)
        return candidate_indices[selected_mask], distances[selected_mask]


def _find_search_region(xyz: np.ndarray, seed_indices: np.ndarray) -> np.ndarray:
    """Return the mask of the points in the grid cells that are near a cell with a seed."""
    cell_indices, cell_count = compute_voxel_indices(xyz, _SEARCH_CELL_WIDTH, np.inf)
    cell_points = np.empty(cell_count, np.int64)
    cell_points[cell_indices] = np.arange(len(xyz))
    cell_corners = np.floor((xyz[cell_points] + GRID_SHIFT) / _SEARCH_CELL_WIDTH) * _SEARCH_CELL_WIDTH * [1, 1, 0]
    seed_corners = cell_corners[np.unique(cell_indices[seed_indices])]
    max_corner_distance = SEARCH_DISTANCE + np.sqrt(2) * _SEARCH_CELL_WIDTH
    return (find_nearest_among(cell_corners, seed_corners).distances <= max_corner_distance)[cell_indices]
