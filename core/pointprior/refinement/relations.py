"""Finds the pairs of points for which the relations `near` and `above` hold."""

from typing import NamedTuple

import numpy as np

from pointprior.knowledge.rule_parser import Relation
from pointprior.knowledge.schema import DEFAULT_RELATION_DISTANCE
from pointprior.spatial.constants import RADIUS_TOLERANCE
from pointprior.spatial.hashing import hash_points
from pointprior.spatial.kdtree import build_kdtree
from pointprior.spatial.neighbours import find_nearest, find_nearest_others
from pointprior.spatial.voxel_grid import compute_argmin_per_cell, compute_voxel_indices

MAX_NEIGHBOURS = 12  # of a relation with a distance
NEAREST_NEIGHBOURS = 8  # of `near` without a distance
MIN_HEIGHT_DIFFERENCE = 0.2  # metres, for `above`

_HEIGHT_TOLERANCE = 2e-4  # metres; float32 rounding must not decide for a difference of exactly 0.2 m
_COLUMN_Z_SCALE = 0.02  # compresses z, so that the nearest neighbours of a point lie in a vertical column
_MIN_COLUMN_VOXEL_HEIGHT = 0.5  # metres


class RelatedPairs(NamedTuple):
    """Arrays of shape (neighbours, points). A point's weights sum to 1, and are 0 where the relation does not hold."""

    neighbour_indices: np.ndarray
    x_weights: np.ndarray  # with the point as x, and its neighbour as y
    y_weights: np.ndarray  # with the point as y, and its neighbour as x


def find_related_pairs(xyz: np.ndarray, relations: tuple[Relation, ...]) -> RelatedPairs:
    """Return each point's neighbours for which all `relations` hold."""
    relations_by_kind = {relation.kind: relation for relation in relations}
    near = relations_by_kind.get("near")
    above = relations_by_kind.get("above")
    horizontal_distance = (above and above.distance) or DEFAULT_RELATION_DISTANCE
    if near is None:
        neighbour_indices = _find_candidates(xyz, horizontal_distance, in_column=True)
    else:
        neighbour_indices = _find_candidates(xyz, near.distance, in_column=False)

    coordinates = np.ascontiguousarray((xyz - xyz[0]).T, np.float32)
    dx, dy, dz = (values[neighbour_indices] - values for values in coordinates)
    related_mask = neighbour_indices != np.arange(len(xyz))
    if near is not None and near.distance is not None:
        related_mask &= dx * dx + dy * dy + dz * dz <= (near.distance + RADIUS_TOLERANCE) ** 2
    if above is None:
        weights = _normalize_weights(related_mask)
        return RelatedPairs(neighbour_indices, weights, weights)

    related_mask &= dx * dx + dy * dy <= (horizontal_distance + RADIUS_TOLERANCE) ** 2
    height_difference = MIN_HEIGHT_DIFFERENCE + _HEIGHT_TOLERANCE
    upper_weights = _normalize_weights(related_mask & (dz < -height_difference))
    lower_weights = _normalize_weights(related_mask & (dz > height_difference))
    if above.upper_variable == "x":
        return RelatedPairs(neighbour_indices, upper_weights, lower_weights)
    return RelatedPairs(neighbour_indices, lower_weights, upper_weights)


def _find_candidates(xyz: np.ndarray, radius: float | None, in_column: bool) -> np.ndarray:
    """Return indices of shape (neighbours, points).

    With a `radius`, the neighbours come from a voxel sample, so that they span the radius at any point density.
    """
    z_scale = _COLUMN_Z_SCALE if in_column else 1
    local_xyz = (xyz - np.round(xyz[len(xyz) // 2])) * [1, 1, z_scale]
    tree = build_kdtree(local_xyz)
    if radius is None:
        indices = tree.order[find_nearest_others(tree, NEAREST_NEIGHBOURS).indices]
    else:
        voxel_width = radius / 2
        voxel_height = max(radius, _MIN_COLUMN_VOXEL_HEIGHT) if in_column else voxel_width
        voxel_indices, voxel_count = compute_voxel_indices(xyz, voxel_width, voxel_height)
        sample_indices = compute_argmin_per_cell(voxel_indices, voxel_count, hash_points(xyz, 0))
        sample_tree = build_kdtree(local_xyz[sample_indices])
        indices = sample_indices[sample_tree.order][find_nearest(sample_tree, MAX_NEIGHBOURS, tree).indices]
    neighbour_indices = np.empty(indices.shape[::-1], np.int32)
    neighbour_indices[:, tree.order] = indices.T
    return neighbour_indices


def _normalize_weights(related_mask: np.ndarray) -> np.ndarray:
    return related_mask / np.maximum(related_mask.sum(0), 1).astype(np.float32)
