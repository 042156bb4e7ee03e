"""Connected components of a neighbour graph, by union-find."""

from typing import NamedTuple

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel


class Segments(NamedTuple):
    """A partition of nodes or points."""

    indices: np.ndarray
    """The segment of each element, from 0 to `segment_count - 1`."""
    segment_count: int

    def count_members(self, member_mask: np.ndarray | None = None) -> np.ndarray:
        """Return the number of elements in each segment, or of those in `member_mask`."""
        indices = self.indices if member_mask is None else self.indices[member_mask]
        return np.bincount(indices, minlength=self.segment_count)

    def compute_fractions(self, member_mask: np.ndarray) -> np.ndarray:
        """Return the fraction of each segment's elements that are in `member_mask`."""
        return self.count_members(member_mask) / np.maximum(self.count_members(), 1)

    def expand_mask(self, member_mask: np.ndarray) -> np.ndarray:
        """Return the mask of all elements that share a segment with an element of `member_mask`."""
        return (self.count_members(member_mask) > 0)[self.indices]


def find_components(neighbour_indices: np.ndarray, edge_mask: np.ndarray) -> Segments:
    """Return the components of the graph with an edge from node i to `neighbour_indices[i, j]` if `edge_mask[i, j]`.

    The direction of an edge is ignored. Components are numbered in the order of their first node.
    """
    return Segments(*_label_components(neighbour_indices, edge_mask))


@inline_kernel
def _find_root(parents: np.ndarray, node: int) -> int:
    """Return the root of `node`, and halve the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _label_components(neighbour_indices: np.ndarray, edge_mask: np.ndarray) -> tuple[np.ndarray, int]:
    node_count, neighbour_count = neighbour_indices.shape
    parents = np.arange(node_count)
    for node in range(node_count):
        for rank in range(neighbour_count):
            if edge_mask[node, rank]:
                first_root = _find_root(parents, node)
                second_root = _find_root(parents, neighbour_indices[node, rank])
                parents[max(first_root, second_root)] = min(first_root, second_root)

    # A parent precedes its children, so it is already numbered.
    component_indices = np.empty(node_count, np.int32)
    component_count = 0
    for node in range(node_count):
        if parents[node] == node:
            component_indices[node] = component_count
            component_count += 1
        else:
            component_indices[node] = component_indices[parents[node]]
    return component_indices, component_count
