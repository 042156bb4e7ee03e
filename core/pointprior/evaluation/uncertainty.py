"""Finds the locations of a result that most need a visual check."""

from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import MISSING_INDEX, ClassIndex
from pointprior.evaluation.comparison import Comparison
from pointprior.io.source import get_file_xyz
from pointprior.spatial.voxel_grid import compute_voxel_indices

_NEIGHBOUR_COUNT = 10
_UNCERTAINTY_THRESHOLD = 0.5
_CELL_SIZE_METRES = 8.0
_MAX_LOCATION_COUNT = 8


class ReviewLocation(NamedTuple):
    xy: np.ndarray
    """In metres, for the map."""
    file_xyz: np.ndarray
    """In the file's own coordinates."""
    point_count: int
    """The number of uncertain points in its grid cell."""
    code: int
    """Their most frequent label."""


def compute_label_uncertainty(comparison: Comparison) -> np.ndarray:
    """Return 1 minus each label's probability or, without probabilities, the fraction of neighbours that disagree."""
    labels = comparison.labels["after"]
    prediction = comparison.prediction
    if prediction is None:
        neighbour_indices = comparison.cloud.get_neighbours(_NEIGHBOUR_COUNT).indices
        disagreement_counts = (labels[neighbour_indices] != labels[:, None]).sum(axis=1)
        return disagreement_counts / max(neighbour_indices.shape[1], 1)

    class_indices = ClassIndex(prediction.codes).to_indices(labels)
    label_scores = prediction.probabilities[np.arange(len(labels)), class_indices]
    label_probabilities = label_scores / prediction.probabilities.sum(axis=1)
    has_probability = (class_indices != MISSING_INDEX) & ~prediction.unscored_mask
    return np.where(has_probability, 1 - label_probabilities, 0)


def find_review_locations(comparison: Comparison, uncertainty: np.ndarray) -> list[ReviewLocation]:
    """Return a central uncertain point of each of the grid cells that have the most."""
    cloud = comparison.cloud
    is_uncertain = uncertainty > _UNCERTAINTY_THRESHOLD
    cell_indices, cell_count = compute_voxel_indices(cloud.xyz, _CELL_SIZE_METRES, np.inf)
    uncertain_counts = np.bincount(cell_indices[is_uncertain], minlength=cell_count)
    location_count = min(_MAX_LOCATION_COUNT, int(np.count_nonzero(uncertain_counts)))

    locations = []
    for cell_index in np.argsort(-uncertain_counts, kind="stable")[:location_count]:
        point_indices = np.flatnonzero(is_uncertain & (cell_indices == cell_index))
        xyz = cloud.xyz[point_indices]
        distances_to_median = np.abs(xyz - np.median(xyz, axis=0)).sum(axis=1)
        central_index = point_indices[distances_to_median.argmin()]
        central_point = cloud.cloud.select(cloud.tree.order[[central_index]])
        code = int(np.bincount(comparison.labels["after"][point_indices]).argmax())
        location = ReviewLocation(cloud.xyz[central_index, :2], get_file_xyz(central_point)[0], len(xyz), code)
        locations.append(location)
    return locations
