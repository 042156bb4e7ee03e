"""Lines, such as wires: chains of nodes with collinear neighbourhoods."""

import numpy as np

from pointprior.segmentation.components import Segments, find_components
from pointprior.segmentation.graph import SampleGraph
from pointprior.segmentation.local_shapes import LocalShapes

_MAX_WIDTH_RATIO = 0.25  # of the second standard deviation to the first
_MIN_NODE_COUNT = 5  # any two points are collinear
_LINE_GAP_FACTOR = 6.0  # many pulses miss a wire
_LINE_TOLERANCE_GAPS = 0.5


def find_linear_nodes(shapes: LocalShapes) -> np.ndarray:
    """Return the mask of the nodes whose neighbourhood is much longer than it is wide."""
    if len(shapes.deviations) < _MIN_NODE_COUNT:
        return np.zeros(len(shapes.deviations), bool)
    return shapes.deviations[:, 1] < _MAX_WIDTH_RATIO * shapes.deviations[:, 0]


def find_lines(graph: SampleGraph, shapes: LocalShapes) -> Segments:
    """Join each linear node to the neighbours that lie on its line. Any other node connects nothing."""
    linear_nodes = np.flatnonzero(find_linear_nodes(shapes))
    offsets = graph.xyz[graph.neighbours.indices[linear_nodes]] - graph.xyz[linear_nodes, None]
    line_distances = np.linalg.norm(np.cross(offsets, shapes.directions[linear_nodes, None]), axis=2)
    edge_mask = np.zeros(graph.neighbours.indices.shape, bool)
    edge_mask[linear_nodes] = line_distances < _LINE_TOLERANCE_GAPS * graph.scale.max_gap
    return find_components(graph.neighbours.indices, edge_mask & graph.get_edge_mask(_LINE_GAP_FACTOR))
