"""Selects the whole object that a few seed points lie on, from candidates that may include other objects.

The shape at the seeds decides what the object is:

- on a line: that line, without the foliage or the poles that it touches;
- on a large smooth surface: that surface, the surfaces of the same structure, and the small parts attached to them;
- elsewhere, as in a tree or on a car: the connected candidates that lie on no large surface.

Terrain and forest are connected without being objects. Such a selection is reported as unbounded.
"""

from typing import NamedTuple

import numpy as np

from pointprior.point_features.height import compute_height_above_lowest
from pointprior.segmentation.components import Segments
from pointprior.segmentation.graph import SampleGraph, build_sample_graph
from pointprior.segmentation.lines import find_linear_nodes, find_lines
from pointprior.segmentation.local_shapes import compute_local_shapes
from pointprior.segmentation.objects import segment_objects
from pointprior.segmentation.properties import compute_plan_areas
from pointprior.segmentation.scale import SegmentScale
from pointprior.segmentation.surfaces import find_surfaces
from pointprior.spatial.kdtree import build_kdtree
from pointprior.spatial.neighbours import find_nearest_among
from pointprior.spatial.voxel_grid import compute_argmin_per_cell, compute_voxel_indices

MAX_UNRAISED_AREA = 2000.0
"""In m². A larger selection is unbounded, unless it is a structure that stands above its surroundings."""

_MAJORITY = 0.5
_MIN_SURFACE_AREA = 10.0  # m²; more than the roof of a car
_MIN_SURFACE_NODES = 12
_MAX_WALL_NORMAL_Z = 0.35  # a slope of 70°
_SEED_GROUP_GAPS = 4.0
_MIN_SEED_FRACTION = 0.15  # a surface with fewer of a group's seeds was selected by accident
_MIN_DROP = 1.5  # metres
_DROP_RADIUS_GAPS = 1.5
_MIN_DROP_PERIMETER_FRACTION = 0.25
_ATTACHMENT_GAP_FACTOR = 2.0
_ATTACHMENT_ROUNDS = 3
_MIN_COVERED_FRACTION = 0.8
_FACADE_RADIUS_GAPS = 0.7
_SUPERSTRUCTURE_RADIUS_GAPS = 2.5
_MAX_SUPERSTRUCTURE_HEIGHT = 3.0  # metres; chimneys and dormers, but no crown of a tree
_MAX_SUPERSTRUCTURE_FRACTION = 0.05  # of the nodes of the roof
_MAX_FRAGMENT_NODES = 10
_MIN_OPEN_SIDES = 3  # a building at a corner of the cloud reaches two
_BORDER_GAPS = 2.0
_FACE_FIT_RADIUS_GAPS = 4.0
_MIN_FACE_COSINE = float(np.cos(np.radians(4)))


class Selection(NamedTuple):
    point_mask: np.ndarray
    """The candidates that belong to the object."""
    is_bounded: bool
    """False if the points are terrain or forest, of which the seeds can only mean a part."""


def group_seeds(seed_xyz: np.ndarray, scale: SegmentScale) -> list[np.ndarray]:
    """Return the indices of each spatial group of seeds. One group is meant for one object."""
    groups = segment_objects(seed_xyz, scale._replace(max_gap=_SEED_GROUP_GAPS * scale.max_gap))
    return np.split(np.argsort(groups.indices, kind="stable"), np.cumsum(groups.count_members())[:-1])


class ObjectSelector:
    """Segments the candidates once, for any number of selections.

    Args:
        xyz: The candidates. There must be at least one.
        context_xyz: All points of the same region, including the candidates.
        scale: The scale of the dataset.
    """

    def __init__(self, xyz: np.ndarray, context_xyz: np.ndarray, scale: SegmentScale) -> None:
        self._scale = scale
        self._graph = build_sample_graph(xyz, scale)
        self._region_bounds = np.array([context_xyz[:, :2].min(axis=0), context_xyz[:, :2].max(axis=0)])
        self._drop_mask = _find_drops(self._graph, context_xyz)

        shapes = compute_local_shapes(self._graph)
        self._normals = shapes.normals
        self._linear_mask = find_linear_nodes(shapes)
        self._lines = find_lines(self._graph, shapes)
        self._surfaces = find_surfaces(self._graph, shapes)
        surface_indices = self._surfaces.indices
        node_area = max(scale.voxel_size, scale.cell_width / 2) ** 2
        self._min_surface_nodes = max(_MIN_SURFACE_AREA / node_area, _MIN_SURFACE_NODES)
        is_large = self._surfaces.count_members() >= self._min_surface_nodes
        self._surface_mask = is_large[surface_indices]
        is_wall = self._surfaces.compute_fractions(shapes.normals[:, 2] < _MAX_WALL_NORMAL_Z) > _MAJORITY
        self._wall_mask = self._surface_mask & is_wall[surface_indices]
        self._raised_mask = self._surface_mask & self._find_raised(self._surfaces)[surface_indices]
        self._parts = self._graph.find_components(~self._surface_mask)

    def select_object(self, seed_indices: np.ndarray) -> Selection:
        """Return the object of one group of seeds, given as indices of candidates."""
        seed_mask = np.zeros(len(self._graph.xyz), bool)
        seed_mask[self._graph.node_indices[seed_indices]] = True
        if self._linear_mask[seed_mask].mean() > _MAJORITY:
            selection = Selection(self._lines.expand_mask(seed_mask), is_bounded=True)
        elif self._surface_mask[seed_mask].mean() > _MAJORITY:
            selection = self._select_surfaces(seed_mask)
        else:
            selection = self._select_volume(seed_mask)
        return Selection(selection.point_mask[self._graph.node_indices], selection.is_bounded)

    # The methods below take and return masks of nodes.

    def _select_surfaces(self, seed_mask: np.ndarray) -> Selection:
        """Return the largest bounded one of: the structure, the seeds' surfaces, and the seeds' flat face."""
        seed_counts = self._surfaces.count_members(seed_mask & self._surface_mask)
        min_seed_count = min(_MIN_SEED_FRACTION * seed_counts.sum(), seed_counts.max())
        seeded_mask = (seed_counts >= min_seed_count)[self._surfaces.indices]
        if self._is_open(seeded_mask):
            # A flat roof that a ramp or a hillside leads onto is smoothly connected to the terrain.
            face_mask = self._select_face(seed_mask & seeded_mask, seeded_mask)
            if self._is_raised(face_mask) and not self._is_open(face_mask):
                return Selection(self._attach_parts(face_mask), is_bounded=True)
            return Selection(seeded_mask, is_bounded=False)

        is_structure = self._is_raised(seeded_mask) or bool(self._wall_mask[seeded_mask].any())
        if is_structure:
            object_mask = self._grow_structure(seeded_mask)
        else:
            level_mask = self._surface_mask & ~self._wall_mask & ~self._raised_mask
            object_mask = self._graph.find_components(level_mask | seeded_mask).expand_mask(seeded_mask)
        if self._is_open(object_mask):
            # Kerbs and banks split the terrain into many surfaces, each of which is small.
            return Selection(seeded_mask, is_bounded=True) if is_structure else Selection(object_mask, is_bounded=False)
        if is_structure:
            return Selection(self._attach_parts(object_mask), is_bounded=True)
        return Selection(self._attach_fragments(object_mask), is_bounded=True)

    def _grow_structure(self, seeded_mask: np.ndarray) -> np.ndarray:
        """Add the connected walls and raised surfaces. The terrain is neither, so the growth stops at it."""
        roof_mask = self._raised_mask & ~self._wall_mask
        # A ridge or a parapet between two surfaces lies on neither.
        joint_mask = self._graph.dilate_mask(roof_mask | self._wall_mask) & ~self._surface_mask
        member_mask = seeded_mask | self._wall_mask | roof_mask
        return member_mask & self._graph.find_components(member_mask | joint_mask).expand_mask(seeded_mask)

    def _select_face(self, seed_mask: np.ndarray, surface_mask: np.ndarray) -> np.ndarray:
        """Return the connected part of `surface_mask` that has the orientation of the surface at the seeds."""
        xyz = self._graph.xyz
        seed_distances = find_nearest_among(xyz, xyz[seed_mask]).distances
        fit_mask = surface_mask & (seed_distances <= _FACE_FIT_RADIUS_GAPS * self._scale.max_gap)
        normal = np.median(self._normals[fit_mask], axis=0)
        parallel_mask = surface_mask & (self._normals @ normal > _MIN_FACE_COSINE * np.linalg.norm(normal))
        face_mask = self._graph.find_components(parallel_mask).expand_mask(fit_mask)

        # The normals are unreliable around roof furniture and at the eaves.
        remainders = self._graph.find_components(surface_mask & ~face_mask)
        is_hole = remainders.count_members() < self._min_surface_nodes
        gap_mask = surface_mask & (is_hole[remainders.indices] | self._drop_mask)
        for _ in range(_ATTACHMENT_ROUNDS):
            face_mask = face_mask | (gap_mask & self._graph.dilate_mask(face_mask))
        return face_mask

    def _select_volume(self, seed_mask: np.ndarray) -> Selection:
        volume_mask = ~self._surface_mask
        # A car or a tree that is mislabelled as a building must not take the facade that it touches.
        facade_mask = self._find_facades()
        if facade_mask[seed_mask].mean() < _MAJORITY:
            volume_mask &= ~facade_mask
        object_mask = self._graph.find_components(volume_mask).expand_mask(seed_mask & volume_mask) | seed_mask
        if self._is_open(object_mask, may_be_structure=False):
            return Selection(object_mask, is_bounded=False)
        return Selection(self._attach_fragments(object_mask) & volume_mask, is_bounded=True)

    def _find_facades(self) -> np.ndarray:
        """Return the nodes below the outline of any raised surface."""
        roof_mask = self._remove_protrusions(self._raised_mask & ~self._wall_mask)
        if not roof_mask.any():
            return roof_mask
        distances, heights = self._measure_offsets(roof_mask)
        return (distances <= _FACADE_RADIUS_GAPS * self._scale.max_gap) & (heights <= 0)

    def _measure_offsets(self, roof_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's horizontal distance to the nearest node of `roof_mask`, and its height above it."""
        xyz = self._graph.xyz
        plan_xyz = xyz * [1, 1, 0]
        nearest = find_nearest_among(plan_xyz, plan_xyz[roof_mask])
        return nearest.distances, xyz[:, 2] - xyz[roof_mask, 2][nearest.indices]

    def _attach_parts(self, structure_mask: np.ndarray) -> np.ndarray:
        """Add the segments that lie within the outline of a structure: chimneys, balconies, sparse facades."""
        roof_mask = structure_mask & ~self._wall_mask
        outline_mask = roof_mask if roof_mask.any() else structure_mask
        distances, heights = self._measure_offsets(outline_mask)
        # A superstructure hides the roof below it, so it is farther from a point of the roof than a facade is.
        is_small = self._parts.count_members() < _MAX_SUPERSTRUCTURE_FRACTION * outline_mask.sum()
        radius_gaps = np.where(
            (heights > 0) & is_small[self._parts.indices], _SUPERSTRUCTURE_RADIUS_GAPS, _FACADE_RADIUS_GAPS
        )
        covered_mask = distances <= radius_gaps * self._scale.max_gap
        covered_mask &= heights < _MAX_SUPERSTRUCTURE_HEIGHT

        is_part_covered = self._parts.compute_fractions(covered_mask) >= _MIN_COVERED_FRACTION
        attachable_mask = is_part_covered[self._parts.indices] & covered_mask & ~self._surface_mask
        components = self._graph.find_components(structure_mask | attachable_mask, _ATTACHMENT_GAP_FACTOR)
        return self._remove_protrusions(components.expand_mask(structure_mask))

    def _remove_protrusions(self, object_mask: np.ndarray) -> np.ndarray:
        """Remove the nodes that are surrounded by other parts, such as the leaves that lie in the plane of a roof."""
        foreign_mask = ~object_mask & ~self._surface_mask
        foreign_edge_mask = (
            self._graph.get_edge_mask(_ATTACHMENT_GAP_FACTOR) & foreign_mask[self._graph.neighbours.indices]
        )
        return object_mask & (foreign_edge_mask.mean(axis=1) <= _MAJORITY)

    def _attach_fragments(self, object_mask: np.ndarray) -> np.ndarray:
        """Add the nearby groups of a few nodes, such as the sparse returns inside and below a crown."""
        is_fragment = self._parts.count_members() <= _MAX_FRAGMENT_NODES
        fragment_mask = is_fragment[self._parts.indices] & ~self._surface_mask
        for _ in range(_ATTACHMENT_ROUNDS):
            nearby_mask = self._graph.dilate_mask(object_mask, _ATTACHMENT_GAP_FACTOR)
            object_mask = object_mask | self._parts.expand_mask(nearby_mask & fragment_mask)
        return object_mask

    def _find_raised(self, segments: Segments) -> np.ndarray:
        """Return the mask of the segments that have a vertical drop along a sufficient part of their outline."""
        xyz = self._graph.xyz
        cell_width = self._scale.cell_width
        areas = compute_plan_areas(xyz, segments, cell_width)
        drop_segments = Segments(segments.indices[self._drop_mask], segments.segment_count)
        drop_areas = compute_plan_areas(xyz[self._drop_mask], drop_segments, cell_width)
        drop_lengths = drop_areas / (_DROP_RADIUS_GAPS * self._scale.max_gap)
        square_perimeters = 4 * np.sqrt(areas)
        return drop_lengths > _MIN_DROP_PERIMETER_FRACTION * square_perimeters

    def _is_raised(self, node_mask: np.ndarray) -> bool:
        return bool(self._find_raised(Segments(node_mask.astype(np.int32), 2))[1])

    def _is_open(self, node_mask: np.ndarray, may_be_structure: bool = True) -> bool:
        """Return whether the nodes span the region, or cover a large area without being raised."""
        xyz = self._graph.xyz[node_mask]
        bounds = np.array([xyz[:, :2].min(axis=0), xyz[:, :2].max(axis=0)])
        open_side_count = np.count_nonzero(np.abs(bounds - self._region_bounds) < _BORDER_GAPS * self._scale.max_gap)
        if open_side_count >= _MIN_OPEN_SIDES:
            return True
        _, cell_count = compute_voxel_indices(xyz, self._scale.cell_width, np.inf)
        if cell_count * self._scale.cell_width**2 <= MAX_UNRAISED_AREA:
            return False
        return not (may_be_structure and self._is_raised(node_mask))


def _find_drops(graph: SampleGraph, context_xyz: np.ndarray) -> np.ndarray:
    """Return the mask of the nodes that have a much lower point beside or below them, as at the eaves of a roof."""
    cell_indices, cell_count = compute_voxel_indices(context_xyz, graph.scale.voxel_size, np.inf)
    lowest_xyz = context_xyz[compute_argmin_per_cell(cell_indices, cell_count, context_xyz[:, 2].copy())]
    tree = build_kdtree(np.concatenate([graph.xyz, lowest_xyz]) - np.round(graph.xyz[0]))
    drops = np.empty(tree.size, np.float32)
    drops[tree.order] = compute_height_above_lowest(tree, _DROP_RADIUS_GAPS * graph.scale.max_gap)
    return drops[: len(graph.xyz)] > max(_MIN_DROP, graph.scale.max_gap)
