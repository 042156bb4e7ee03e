"""Groups the proposed changes into objects, and computes the confidence that each is an error.

The network's errors are whole objects, so the probabilities of an object's points are not independent evidence, and
the MRF overrates a large one. The decision is made per object, and its best evidence is the boundary: a wrong label
usually ends in the middle of a surface, whereas a wrong prediction ends inside a region of one label.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from pointprior.auditing.proposals import LabelEvidence
from pointprior.data.class_index import MISSING_INDEX
from pointprior.spatial.neighbours import Neighbours

_SUPPORT_RANGE = (1e-3, 0.9)
_MIN_DISAGREEMENT_RATE = 1e-3
_BOUNDARY_PRIOR_COST = 1.0
"""Added to the cost of the boundary before and after the change, so that a few edges decide nothing."""
_MAX_SIZE_EVIDENCE_POINTS = 1000
_PROPOSAL_BOUNDARY_WEIGHT = 0.5
_MAX_CONFIDENCE = 0.999


class ObjectEvidence(NamedTuple):
    """One value per object. The log-odds of an error is a weighted sum of these."""

    bias: np.ndarray
    contradiction: np.ndarray
    """The mean log-odds with which the network contradicts the label."""
    boundary: np.ndarray
    """The log-ratio of the pair costs along the boundary before and after the change."""
    size: np.ndarray
    """The logarithm of the point count."""
    disagreement: np.ndarray
    """The mean logarithm of `LabelEvidence.disagreement_rate`."""


_WEIGHTS = (-5.3, 0.75, 0.6, 0.38, -0.25)
"""For the fields of `ObjectEvidence`. They are rounded from a logistic regression on real tiles with injected errors.

The weight of the boundary is above its fitted value, to protect a uniformly labelled surface from the network.
"""


class ProposedObjects(NamedTuple):
    """Connected points that have the same label and the same proposal."""

    point_indices: np.ndarray
    """The ascending tree indices of all their points."""
    object_indices: np.ndarray
    """The object of each of `point_indices`."""
    code_indices: np.ndarray
    """The proposal for each object."""
    evidence: ObjectEvidence

    @property
    def confidence(self) -> np.ndarray:
        """For each object, the estimated probability that the proposal corrects an error. It is below 1."""
        return np.minimum(expit(np.column_stack(self.evidence) @ _WEIGHTS), _MAX_CONFIDENCE)


class LabelGraph(NamedTuple):
    """The MRF's graph, with the labels before and after smoothing as indices into the survey's codes."""

    neighbours: Neighbours
    falloff: float
    pair_costs: np.ndarray
    code_indices: np.ndarray
    smoothed_indices: np.ndarray


def find_objects(graph: LabelGraph, label_evidence: LabelEvidence) -> ProposedObjects:
    """Group the points that the MRF changed, and choose a code for each group."""
    point_indices = np.flatnonzero(graph.smoothed_indices != graph.code_indices)
    object_indices = _label_components(graph, point_indices)
    _, first_positions, point_counts = np.unique(object_indices, return_index=True, return_counts=True)
    rows = np.arange(len(point_counts))
    old_indices = graph.code_indices[point_indices[first_positions]]

    def compute_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(object_indices, values, len(point_counts)) / point_counts

    # The network may be right that a label is wrong, yet wrong about the class. The boundary helps to choose it.
    log_boundary_costs = np.log(_compute_boundary_costs(graph, point_indices, object_indices) + _BOUNDARY_PRIOR_COST)
    probabilities = np.column_stack([compute_means(column) for column in label_evidence.probabilities[point_indices].T])
    scores = np.log(probabilities) - _PROPOSAL_BOUNDARY_WEIGHT * log_boundary_costs
    scores[rows, old_indices] = -np.inf
    new_indices = scores.argmax(axis=1)

    support = np.clip(label_evidence.support[point_indices], *_SUPPORT_RANGE)
    disagreement_rate = np.maximum(label_evidence.disagreement_rate[point_indices], _MIN_DISAGREEMENT_RATE)
    evidence = ObjectEvidence(
        bias=np.ones(len(point_counts)),
        contradiction=compute_means(-logit(support)),
        boundary=log_boundary_costs[rows, old_indices] - log_boundary_costs[rows, new_indices],
        size=np.log(np.minimum(point_counts, _MAX_SIZE_EVIDENCE_POINTS)),
        disagreement=compute_means(np.log(disagreement_rate)),
    )
    return ProposedObjects(point_indices, object_indices, new_indices, evidence)


def _compute_boundary_costs(graph: LabelGraph, point_indices: np.ndarray, object_indices: np.ndarray) -> np.ndarray:
    """Return, for each object and each code, the cost of its edges to the points whose labels are undisputed."""
    neighbour_indices = graph.neighbours.indices[point_indices]
    neighbour_codes = graph.code_indices[neighbour_indices]
    is_boundary = (graph.smoothed_indices[neighbour_indices] == neighbour_codes) & (neighbour_codes != MISSING_INDEX)
    edge_weights = np.exp(-graph.neighbours.distances[point_indices][is_boundary] / graph.falloff)
    positions, _ = np.nonzero(is_boundary)
    weights_by_code = np.zeros((object_indices.max(initial=-1) + 1, len(graph.pair_costs)))
    np.add.at(weights_by_code, (object_indices[positions], neighbour_codes[is_boundary]), edge_weights)
    return weights_by_code @ graph.pair_costs


def _label_components(graph: LabelGraph, point_indices: np.ndarray) -> np.ndarray:
    """Return the connected component of each of `point_indices`, along edges between points with the same change."""
    neighbour_indices = graph.neighbours.indices[point_indices]
    edge_mask = graph.code_indices[neighbour_indices] == graph.code_indices[point_indices, None]
    edge_mask &= graph.smoothed_indices[neighbour_indices] == graph.smoothed_indices[point_indices, None]
    sources, _ = np.nonzero(edge_mask)
    targets = np.searchsorted(point_indices, neighbour_indices[edge_mask])
    node_count = len(point_indices)
    adjacency = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(node_count, node_count))
    _, component_indices = connected_components(adjacency, directed=False)
    return component_indices
