"""Finds the roofs that building footprints confirm.

A roof is a smooth surface that stands above the ground around its footprint, and that ends where the footprint does.
The test is on whole surfaces, so it tolerates a shifted outline. A crown is not smooth, a cleared site is not raised,
and a viaduct continues beyond the outline, so none of them passes.
"""

import numpy as np
from scipy.spatial import KDTree

from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import format_feature_name
from pointprior.refinement.height import compute_height
from pointprior.segmentation.components import find_components
from pointprior.spatial.voxel_grid import compute_argmin_per_cell, compute_voxel_indices

# Lengths are in metres.
_PLANE_POINT_COUNT = 14  # the expected number of points within the radius of a local plane
_MIN_PLANE_POINT_COUNT = 5
_MIN_PLANE_RADIUS = 0.6
_MAX_PLANE_RADIUS = 4.0
_MAX_ROUGHNESS = 0.07  # the RMS distance to the local plane, at a radius of zero
_ROUGHNESS_PER_RADIUS = 0.03
_MIN_NORMAL_Z = 0.3  # steeper surfaces are walls
_NEIGHBOUR_COUNT = 10
_MIN_NORMAL_COSINE = np.cos(np.radians(20))
_MAX_PLANE_OFFSET = 0.2

_MIN_GROUND_PROBABILITY = 0.7
_MIN_POINT_HEIGHT = 0.5
_SEARCH_MARGIN = 5.0  # beyond the accuracy, within which a surface is followed
_MIN_AREA = 4.0  # m²
_MIN_SURFACE_POINT_COUNT = 5
_MIN_MEAN_HEIGHT = 1.5
_MIN_INSIDE_FRACTION = 0.5
_MIN_NEAR_FRACTION = 0.85

# A surface that the classifier takes for ground must also have a wall, unlike a hilltop.
_MAX_UNWALLED_GROUND_PROBABILITY = 0.3
_MIN_WALL_HEIGHT = 1.5
_WALL_CELL_COUNT = 16  # the nearest cells, one plane radius wide, in which the foot of a wall is sought
_MAX_TERRAIN_SLOPE = 1.0
_MIN_WALL_LENGTH_RATIO = 0.3  # of the square root of the surface's area

_GROWTH_ITERATIONS = 6
_GROWTH_RADII = 1.5  # the step, in plane radii
_MAX_GROWTH_OFFSET = 0.15
_MIN_GROWTH_COSINE = np.cos(np.radians(8))


class RoofFinder:
    """All arrays are in the tree order of `cloud`.

    Args:
        cloud: The points.
        distances: The signed distance to the footprints.
        accuracy: The largest error of their outlines.
        ground_probability: The classifier's.

    Attributes:
        heights: Above the ground outside the footprints, which a roof that is predicted as ground cannot raise.
    """

    def __init__(
        self, cloud: FeatureCloud, distances: np.ndarray, accuracy: float, ground_probability: np.ndarray
    ) -> None:
        self._cloud = cloud
        self._distances = distances
        self._accuracy = accuracy
        self._ground_probability = ground_probability
        self._density = cloud.statistics.density
        self.heights = compute_height(cloud, (ground_probability > _MIN_GROUND_PROBABILITY) & (distances > accuracy))

        radius = np.sqrt(_PLANE_POINT_COUNT / (np.pi * self._density))
        self._radius = round(float(np.clip(radius, _MIN_PLANE_RADIUS, _MAX_PLANE_RADIUS)), 1)
        names = ("normal_x", "normal_y", "normal_z", "surface_variation", "eigenvalue_sum", "neighbour_count")
        *normal_components, variation, variance, counts = cloud.get_features(
            format_feature_name(name, self._radius) for name in names
        )
        self._normals = np.column_stack(normal_components)
        max_roughness = _MAX_ROUGHNESS + _ROUGHNESS_PER_RADIUS * self._radius
        self._smooth_mask = (variation * variance < max_roughness**2) & (counts >= _MIN_PLANE_POINT_COUNT)

    def find_roofs(self) -> np.ndarray:
        """Return the mask of the roof points."""
        candidate_mask = self._smooth_mask & (self._normals[:, 2] > _MIN_NORMAL_Z) & self._cloud.usable_mask
        candidate_mask &= (self.heights > _MIN_POINT_HEIGHT) & (self._distances < self._accuracy + _SEARCH_MARGIN)
        candidate_indices = np.flatnonzero(candidate_mask)
        roof_mask = np.zeros(len(self._cloud), bool)
        if not len(candidate_indices):
            return roof_mask
        surface_indices = self._segment_surfaces(candidate_indices)
        is_roof = self._select_roof_surfaces(candidate_indices, surface_indices)
        roof_mask[candidate_indices[is_roof[surface_indices]]] = True
        roof_mask &= self._distances < self._accuracy
        return self._grow_roofs(roof_mask)

    def _segment_surfaces(self, point_indices: np.ndarray) -> np.ndarray:
        """Return the surface index of each of `point_indices`. Neighbours that share a plane are connected."""
        local_indices = np.full(len(self._cloud), -1, np.int32)
        local_indices[point_indices] = np.arange(len(point_indices))
        neighbour_indices = self._cloud.get_neighbours(_NEIGHBOUR_COUNT).indices[point_indices]
        local_neighbours = local_indices[neighbour_indices]
        edge_mask = local_neighbours >= 0
        for rank, neighbours in enumerate(neighbour_indices.T):
            edge_mask[:, rank] &= self._compute_cosines(point_indices, neighbours) > _MIN_NORMAL_COSINE
            edge_mask[:, rank] &= self._compute_plane_offsets(neighbours, point_indices) < _MAX_PLANE_OFFSET
        return find_components(local_neighbours, edge_mask).indices

    def _select_roof_surfaces(self, point_indices: np.ndarray, surface_indices: np.ndarray) -> np.ndarray:
        """Return, for each surface, whether it is a roof."""
        point_counts = np.bincount(surface_indices)

        def compute_means(values: np.ndarray) -> np.ndarray:
            return np.bincount(surface_indices, values[point_indices]) / point_counts

        areas = point_counts / self._density
        is_roof = (areas >= _MIN_AREA) & (point_counts >= _MIN_SURFACE_POINT_COUNT)
        is_roof &= compute_means(self.heights) > _MIN_MEAN_HEIGHT
        is_roof &= compute_means(self._distances < 0) > _MIN_INSIDE_FRACTION
        is_roof &= compute_means(self._distances < self._accuracy) > _MIN_NEAR_FRACTION

        needs_wall = is_roof & (compute_means(self._ground_probability) > _MAX_UNWALLED_GROUND_PROBABILITY)
        if needs_wall.any():
            # The smooth points end one plane radius from a wall, and those within the next radius are counted.
            wall_mask = np.zeros(len(self._cloud), bool)
            tested_indices = point_indices[needs_wall[surface_indices]]
            wall_mask[tested_indices] = self._find_wall_tops(tested_indices)
            wall_lengths = compute_means(wall_mask) * areas / self._radius
            is_roof &= ~needs_wall | (wall_lengths > _MIN_WALL_LENGTH_RATIO * np.sqrt(areas))
        return is_roof

    def _find_wall_tops(self, point_indices: np.ndarray) -> np.ndarray:
        """Return whether a point nearby is lower than any natural slope allows, for each of `point_indices`."""
        xyz = self._cloud.xyz[self._cloud.usable_mask]
        cell_indices, cell_count = compute_voxel_indices(xyz, self._radius, np.inf)
        lowest_xyz = xyz[compute_argmin_per_cell(cell_indices, cell_count, np.ascontiguousarray(xyz[:, 2]))]
        tested_xyz = self._cloud.xyz[point_indices]
        neighbour_ranks = np.arange(1, min(_WALL_CELL_COUNT, cell_count) + 1)
        distances, nearest_indices = KDTree(lowest_xyz[:, :2]).query(tested_xyz[:, :2], k=neighbour_ranks)
        drops = tested_xyz[:, 2, None] - lowest_xyz[nearest_indices, 2]
        return (drops > np.maximum(_MIN_WALL_HEIGHT, _MAX_TERRAIN_SLOPE * distances + _MIN_WALL_HEIGHT / 2)).any(axis=1)

    def _grow_roofs(self, roof_mask: np.ndarray) -> np.ndarray:
        """Extend each roof along its plane: to its edges and ridges, and to where it meets the land."""
        xyz = self._cloud.xyz
        is_raised = self.heights > _MIN_POINT_HEIGHT
        allowed_mask = (self._distances < 0) | (is_raised & (self._distances < self._accuracy))
        front_indices = np.flatnonzero(roof_mask)
        for _ in range(_GROWTH_ITERATIONS):
            if not len(front_indices):
                break
            candidate_indices = np.flatnonzero(allowed_mask & ~roof_mask)
            _, nearest = KDTree(xyz[front_indices], balanced_tree=False).query(
                xyz[candidate_indices], distance_upper_bound=_GROWTH_RADII * self._radius
            )
            found_mask = nearest < len(front_indices)
            candidate_indices = candidate_indices[found_mask]
            seed_indices = front_indices[nearest[found_mask]]
            is_coplanar = self._compute_plane_offsets(candidate_indices, seed_indices) < _MAX_GROWTH_OFFSET
            is_parallel = self._compute_cosines(candidate_indices, seed_indices) > _MIN_GROWTH_COSINE
            roof_mask[candidate_indices[is_coplanar]] = True
            front_indices = candidate_indices[is_coplanar & is_parallel & self._smooth_mask[candidate_indices]]
        return roof_mask

    def _compute_cosines(self, first_indices: np.ndarray, second_indices: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self._normals[first_indices], self._normals[second_indices])

    def _compute_plane_offsets(self, point_indices: np.ndarray, plane_indices: np.ndarray) -> np.ndarray:
        """Return the distance of each point to the tangent plane of another."""
        offsets = self._cloud.xyz[point_indices] - self._cloud.xyz[plane_indices]
        return np.abs(np.einsum("ij,ij->i", offsets, self._normals[plane_indices]))
