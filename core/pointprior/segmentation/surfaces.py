"""Smooth surfaces: region growing with a smoothness constraint, as connected components.

A node is *planar* if a plane fits its neighbourhood. Two planar neighbours are joined if their planes agree. A node at
a ridge or an edge is not planar; it joins the surface of a neighbour in whose plane it lies, but connects nothing.
"""

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.runtime.thread_pool import parallel_range
from pointprior.segmentation.components import Segments, find_components
from pointprior.segmentation.graph import SampleGraph, build_sample_graph
from pointprior.segmentation.local_shapes import LocalShapes, compute_local_shapes
from pointprior.segmentation.scale import SegmentScale

_MAX_THICKNESS_RATIO = 0.22  # of the third standard deviation to the second
_MIN_WIDTH_RATIO = 0.25  # of the second standard deviation to the first; a narrower neighbourhood is a line
_MIN_NORMAL_COSINE = float(np.cos(np.radians(15)))
_PLANE_TOLERANCE_GAPS = 0.16  # 12 cm in a dense cloud
_SURFACE_GAP_FACTOR = 1.5  # agreeing planes justify a longer edge than proximity alone
_BORDER_RING_COUNT = 3
_NO_PLANE = -1


def segment_surfaces(xyz: np.ndarray, scale: SegmentScale) -> Segments:
    """Group the points by smooth surface. A voxel that lies on no surface is a segment of its own."""
    if not len(xyz):
        return Segments(np.empty(0, np.int32), 0)
    graph = build_sample_graph(xyz, scale)
    return graph.to_point_segments(find_surfaces(graph, compute_local_shapes(graph)))


def find_surfaces(graph: SampleGraph, shapes: LocalShapes) -> Segments:
    """Return the smooth surface of each node of `graph`."""
    length, width, thickness = shapes.deviations.T
    planar_mask = (thickness < _MAX_THICKNESS_RATIO * width) & (width > _MIN_WIDTH_RATIO * length)
    neighbour_indices = graph.neighbours.indices
    tolerance = _PLANE_TOLERANCE_GAPS * graph.scale.max_gap
    geometry = (graph.xyz, shapes.normals, neighbour_indices, graph.get_edge_mask(_SURFACE_GAP_FACTOR), tolerance)

    smooth_edge_mask = np.zeros(neighbour_indices.shape, bool)
    parallel_range(_join_planar_nodes, len(graph.xyz), *geometry, planar_mask, smooth_edge_mask)
    # An isolated planar node, which foliage has many of, is treated like any other node.
    plane_nodes = np.where(smooth_edge_mask.any(axis=1), np.arange(len(graph.xyz)), _NO_PLANE)
    has_incoming_edge = np.zeros(len(graph.xyz), bool)
    has_incoming_edge[neighbour_indices[smooth_edge_mask]] = True
    plane_nodes[has_incoming_edge] = np.flatnonzero(has_incoming_edge)
    for _ in range(_BORDER_RING_COUNT):
        next_plane_nodes = plane_nodes.copy()
        parallel_range(_join_border_nodes, len(graph.xyz), *geometry, plane_nodes, next_plane_nodes, smooth_edge_mask)
        plane_nodes = next_plane_nodes
    return find_components(neighbour_indices, smooth_edge_mask)


@inline_kernel
def _compute_plane_distance(xyz: np.ndarray, normals: np.ndarray, plane_node: int, node: int) -> float:
    distance = 0.0
    for axis in range(3):
        distance += (xyz[node, axis] - xyz[plane_node, axis]) * normals[plane_node, axis]
    return abs(distance)


@kernel
def _join_planar_nodes(
    start: int,
    stop: int,
    xyz: np.ndarray,
    normals: np.ndarray,
    neighbour_indices: np.ndarray,
    edge_mask: np.ndarray,
    tolerance: float,
    planar_mask: np.ndarray,
    smooth_edge_mask: np.ndarray,
) -> None:
    """Mark the edges between planar nodes that have similar normals and lie in each other's plane."""
    for node in range(start, stop):
        if not planar_mask[node]:
            continue
        for rank in range(neighbour_indices.shape[1]):
            neighbour = neighbour_indices[node, rank]
            if not (edge_mask[node, rank] and planar_mask[neighbour]):
                continue
            cosine = 0.0
            for axis in range(3):
                cosine += normals[node, axis] * normals[neighbour, axis]
            smooth_edge_mask[node, rank] = (
                abs(cosine) > _MIN_NORMAL_COSINE
                and _compute_plane_distance(xyz, normals, node, neighbour) < tolerance
                and _compute_plane_distance(xyz, normals, neighbour, node) < tolerance
            )


@kernel
def _join_border_nodes(
    start: int,
    stop: int,
    xyz: np.ndarray,
    normals: np.ndarray,
    neighbour_indices: np.ndarray,
    edge_mask: np.ndarray,
    tolerance: float,
    plane_nodes: np.ndarray,
    next_plane_nodes: np.ndarray,
    smooth_edge_mask: np.ndarray,
) -> None:
    """Join each node that has no plane to the one neighbour whose plane is closest, and give it that plane.

    `plane_nodes` holds the planar node whose plane each node uses.
    """
    for node in range(start, stop):
        if plane_nodes[node] != _NO_PLANE:
            continue
        best_rank = -1
        best_distance = tolerance
        for rank in range(neighbour_indices.shape[1]):
            plane_node = plane_nodes[neighbour_indices[node, rank]]
            if plane_node == _NO_PLANE or not edge_mask[node, rank]:
                continue
            distance = _compute_plane_distance(xyz, normals, plane_node, node)
            if distance < best_distance:
                best_rank = rank
                best_distance = distance
        if best_rank >= 0:
            smooth_edge_mask[node, best_rank] = True
            next_plane_nodes[node] = plane_nodes[neighbour_indices[node, best_rank]]
