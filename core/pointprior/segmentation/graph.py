"""The neighbour graph of a voxel sample, on which all segmentations run."""

from typing import NamedTuple

import numpy as np

from pointprior.segmentation.components import Segments, find_components
from pointprior.segmentation.scale import SegmentScale
from pointprior.spatial.constants import RADIUS_TOLERANCE
from pointprior.spatial.kdtree import build_kdtree
from pointprior.spatial.neighbours import Neighbours, find_nearest_others
from pointprior.spatial.voxel_grid import sample_voxels

NEIGHBOUR_COUNT = 12

_SAMPLE_SEED = 0


class SampleGraph(NamedTuple):
    """One node for each occupied voxel, with its nearest other nodes at any distance."""

    xyz: np.ndarray
    """The coordinates of the nodes."""
    node_indices: np.ndarray
    """The node of each input point."""
    neighbours: Neighbours
    scale: SegmentScale

    def get_edge_mask(self, gap_factor: float = 1.0) -> np.ndarray:
        """Return the mask of the edges that are at most `gap_factor` times as long as `scale.max_gap`."""
        return self.neighbours.distances <= gap_factor * self.scale.max_gap + RADIUS_TOLERANCE

    def find_components(self, node_mask: np.ndarray | None = None, gap_factor: float = 1.0) -> Segments:
        """Return the connected components of the nodes. A node outside `node_mask` is a component of its own."""
        edge_mask = self.get_edge_mask(gap_factor)
        if node_mask is not None:
            edge_mask &= node_mask[:, None] & node_mask[self.neighbours.indices]
        return find_components(self.neighbours.indices, edge_mask)

    def dilate_mask(self, node_mask: np.ndarray, gap_factor: float = 1.0) -> np.ndarray:
        """Return `node_mask` with the nodes that share an edge with it, in either direction."""
        edge_mask = self.get_edge_mask(gap_factor)
        dilated_mask = node_mask | (edge_mask & node_mask[self.neighbours.indices]).any(axis=1)
        dilated_mask[self.neighbours.indices[edge_mask & node_mask[:, None]]] = True
        return dilated_mask

    def to_point_segments(self, node_segments: Segments) -> Segments:
        """Convert segments of the nodes to segments of the input points."""
        return Segments(node_segments.indices[self.node_indices], node_segments.segment_count)


def build_sample_graph(xyz: np.ndarray, scale: SegmentScale) -> SampleGraph:
    """Return the graph of `xyz`, which may be in map coordinates and must not be empty."""
    sample = sample_voxels(xyz, scale.voxel_size, _SAMPLE_SEED)
    sample_xyz = xyz[sample.point_indices]
    # The tree breaks distance ties by index, so it is built from an order that depends only on the coordinates.
    sorted_voxels = np.lexsort(sample_xyz.T)
    origin = np.round(sample_xyz[sorted_voxels[len(sorted_voxels) // 2]])
    tree = build_kdtree(sample_xyz[sorted_voxels] - origin)

    voxels_by_node = sorted_voxels[tree.order]
    nodes_by_voxel = np.empty(len(voxels_by_node), np.int32)
    nodes_by_voxel[voxels_by_node] = np.arange(len(voxels_by_node))
    neighbours = find_nearest_others(tree, NEIGHBOUR_COUNT)
    return SampleGraph(sample_xyz[voxels_by_node], nodes_by_voxel[sample.voxel_indices], neighbours, scale)
