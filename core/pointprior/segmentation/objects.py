"""Connected objects: Euclidean clustering."""

import numpy as np

from pointprior.segmentation.components import Segments
from pointprior.segmentation.graph import build_sample_graph
from pointprior.segmentation.scale import SegmentScale


def segment_objects(xyz: np.ndarray, scale: SegmentScale) -> Segments:
    """Group the points that a chain of steps of at most `scale.max_gap` connects, to the precision of a voxel."""
    if not len(xyz):
        return Segments(np.empty(0, np.int32), 0)
    graph = build_sample_graph(xyz, scale)
    return graph.to_point_segments(graph.find_components())
