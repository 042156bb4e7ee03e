"""The weighted neighbour graph of the MRF: equations 3 to 5 of Mei et al."""

from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.prediction import NOT_LOCKED, Prediction
from pointprior.runtime.jit import kernel
from pointprior.runtime.thread_pool import parallel_range

WEIGHT_SCALE = 512  # the integer weight of a one-way edge of zero length
LOCKED_EDGE_FACTOR = 3  # a locked point counts as this many neighbours

_MIN_EDGE_LENGTH = 1e-6  # metres; avoids dividing by zero for duplicate points


class Edges(NamedTuple):
    endpoints: np.ndarray  # shape (edges, 2)
    weights: np.ndarray


def build_edges(prediction: Prediction, knowledge: Knowledge) -> Edges:
    """Return each pair of neighbours once, with integer weights. Mutual neighbours get twice the weight."""
    smoothing = knowledge.smoothing
    neighbours = prediction.cloud.get_neighbours(smoothing.neighbours)
    chunks = parallel_range(
        _collect_edges,
        len(prediction.cloud),
        neighbours.indices,
        neighbours.distances,
        _compute_point_factors(prediction, knowledge),
        np.float32(smoothing.falloff),
    )
    endpoints = np.concatenate([chunk_endpoints for chunk_endpoints, _ in chunks])
    weights = np.concatenate([chunk_weights for _, chunk_weights in chunks])

    features = prediction.get_features(smoothing.contrast, knowledge.scheme)
    for name, scale in smoothing.contrast.items():
        values = features[name].astype(np.float32)
        differences = np.abs(np.nan_to_num(values[endpoints[:, 0]] - values[endpoints[:, 1]]))
        weights *= np.exp(-differences / np.float32(scale))
    if smoothing.above:
        endpoints, weights = _split_by_direction(Edges(endpoints, weights), prediction.cloud.tree.points)
    return Edges(endpoints, (weights + np.float32(0.5)).astype(np.int32))


def _compute_point_factors(prediction: Prediction, knowledge: Knowledge) -> np.ndarray:
    """Return each point's factor on the weights of its edges. A factor of 0 removes them."""
    factors_by_code = np.ones(CODE_COUNT, np.float32)
    for name, fraction in knowledge.smoothing.shield.items():
        factors_by_code[knowledge.scheme.get_codes(name)] = fraction
    factors_by_code[knowledge.scheme.get_codes(*knowledge.protect)] = 0
    point_factors = factors_by_code[prediction.codes][prediction.initial_labels]
    point_factors[prediction.locked_labels != NOT_LOCKED] = LOCKED_EDGE_FACTOR
    point_factors[prediction.excluded_mask] = 0
    return point_factors


def _split_by_direction(edges: Edges, xyz: np.ndarray) -> Edges:
    """Replace each edge with two opposite ones. The steeper it is, the more weight goes from upper to lower point."""
    offsets = xyz[edges.endpoints[:, 0]] - xyz[edges.endpoints[:, 1]]
    slope_sines = offsets[:, 2] / np.maximum(np.linalg.norm(offsets, axis=1), _MIN_EDGE_LENGTH)
    endpoints = np.stack([edges.endpoints, edges.endpoints[:, ::-1]], 1).reshape(-1, 2)
    weights = np.column_stack([edges.weights * (1 + slope_sines), edges.weights * (1 - slope_sines)]).ravel() / 2
    return Edges(endpoints, weights)


@kernel
def _collect_edges(
    start: int,
    stop: int,
    neighbour_indices: np.ndarray,
    neighbour_distances: np.ndarray,
    point_factors: np.ndarray,
    falloff: np.float32,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of the points from `start` to `stop`. The lower index of two mutual neighbours owns theirs."""
    neighbour_count = neighbour_indices.shape[1]
    capacity = (stop - start) * neighbour_count + 1
    endpoints = np.empty((capacity, 2), np.int32)
    weights = np.empty(capacity, np.float32)
    edge_count = 0
    for point in range(np.uint32(start), np.uint32(stop)):
        for rank in range(neighbour_count):
            neighbour = np.uint32(neighbour_indices[point, rank])
            distance = neighbour_distances[point, rank]
            is_mutual = False
            for reverse_rank in range(neighbour_count):
                is_mutual |= neighbour_indices[neighbour, reverse_rank] == point
            # The smaller factor below 1 attenuates the edge, and the larger factor above 1 amplifies it.
            attenuation = min(point_factors[point], point_factors[neighbour], 1)
            amplification = max(point_factors[point], point_factors[neighbour], 1)
            factor = attenuation * amplification
            # Branch-free: every edge is written, and one that is not counted is overwritten by the next.
            endpoints[edge_count, 0] = point
            endpoints[edge_count, 1] = neighbour
            weights[edge_count] = factor * np.float32(WEIGHT_SCALE * (1 + is_mutual)) * np.exp(-distance / falloff)
            edge_count += int((factor > 0) & ((not is_mutual) | (point < neighbour)))
    return endpoints[:edge_count], weights[:edge_count]
