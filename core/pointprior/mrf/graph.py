"""The adjacency structure that all moves share, in compressed sparse row form.

Each edge is stored as two arcs, one at each endpoint. A point's arcs are contiguous, and usually fit in one or two
cache lines. An arc has three fields:

    neighbour   the point at its other end
    reverse     2 × the rank of the reverse arc among the neighbour's arcs, plus the arc's `endpoint`: 0 if the arc
                leaves the edge's first point, 1 if it leaves the second. Asymmetric pair costs need the endpoint.
    weight      the edge's weight
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pointprior.mrf.problem import Problem
from pointprior.runtime.jit import allocation_free_kernel, inline_kernel, kernel
from pointprior.runtime.simd import prefetch
from pointprior.runtime.thread_pool import THREAD_COUNT, parallel_map

Index = int | np.uint32

NARROW_ARCS_PER_CACHE_LINE = 8
_NARROW_ARC = np.dtype([("neighbour", "u4"), ("reverse", "u2"), ("weight", "u2")], align=True)
_WIDE_ARC = np.dtype([("neighbour", "u4"), ("reverse", "u4"), ("weight", "i8")], align=True)
_NARROW_FIELD_LIMIT = 2**16

_EDGES_PER_CHUNK = 200_000
_MAX_CHUNK_COUNT = 4

# Prefetch distances, in loop iterations. A point's offset is fetched first, because the address of its arcs needs it.
_OFFSET_PREFETCH_DISTANCE = 16
_ARC_PREFETCH_DISTANCE = 8
_EDGE_PREFETCH_DISTANCE = 24


class Graph(NamedTuple):
    arc_offsets: np.ndarray  # Point p has the arcs from arc_offsets[p] up to arc_offsets[p + 1].
    arcs: np.ndarray
    unary: np.ndarray  # Includes the costs of self-loops, which have no arcs.
    max_degree: int


@inline_kernel
def get_arc_range(graph: Graph, point: int) -> range:
    """Return the indices of the arcs that leave `point`."""
    return range(np.uint64(graph.arc_offsets[point]), np.uint64(graph.arc_offsets[np.uint32(point + 1)]))


@inline_kernel
def get_degree(graph: Graph, point: int) -> int:
    """Return the number of arcs that leave `point`."""
    return np.int64(graph.arc_offsets[np.uint32(point + 1)]) - graph.arc_offsets[point]


@inline_kernel
def get_reverse_arc(graph: Graph, arc: Index) -> np.uint32:
    """Return the index of the other arc of the same edge."""
    return np.uint32(graph.arc_offsets[graph.arcs[arc].neighbour] + (graph.arcs[arc].reverse >> 1))


@inline_kernel
def get_endpoint(graph: Graph, arc: Index) -> int:
    """Return 0 if `arc` leaves the first point of its edge, and 1 if it leaves the second."""
    return graph.arcs[arc].reverse & 1


@inline_kernel
def prefetch_arcs(graph: Graph, point: int) -> None:
    """Prefetch the first two cache lines of the arcs of `point`."""
    prefetch(graph.arcs, graph.arc_offsets[point])
    prefetch(graph.arcs, graph.arc_offsets[point] + NARROW_ARCS_PER_CACHE_LINE)


@inline_kernel
def prefetch_unary_costs(graph: Graph, point: int) -> None:
    """Prefetch the row of `graph.unary` for `point`."""
    prefetch(graph.unary, point * graph.unary.shape[1])


@inline_kernel
def prefetch_upcoming_point(graph: Graph, points: np.ndarray, index: int) -> int:
    """Prefetch the arcs of a point a few iterations after `points[index]`, and return that point.

    A loop over scattered points is otherwise limited by memory latency.
    """
    last_index = len(points) - 1
    prefetch(graph.arc_offsets, points[min(index + _OFFSET_PREFETCH_DISTANCE, last_index)])
    upcoming_point = points[min(index + _ARC_PREFETCH_DISTANCE, last_index)]
    prefetch_arcs(graph, upcoming_point)
    return upcoming_point


def build_graph(problem: Problem) -> Graph:
    """Sort the arcs by point with a parallel counting sort. A point's arcs keep the order of `problem.edges`."""
    edges = problem.edges
    chunk_count = min(THREAD_COUNT, _MAX_CHUNK_COUNT, len(edges) // _EDGES_PER_CHUNK + 1)
    boundaries = np.linspace(0, len(edges), chunk_count + 1).astype(int)
    chunks = [slice(start, stop) for start, stop in pairwise(boundaries)]
    ranks = np.zeros((chunk_count, len(problem.unary)), np.uint32)

    def count_chunk(chunk_index: int) -> int:
        return _count_arcs(edges[chunks[chunk_index]], ranks[chunk_index])

    self_loop_count = sum(parallel_map(count_chunk, range(chunk_count)))
    arc_offsets, max_degree = _convert_counts_to_ranks(ranks)
    is_narrow = max(2 * max_degree, problem.max_weight) < _NARROW_FIELD_LIMIT
    arcs = np.empty(arc_offsets[-1], _NARROW_ARC if is_narrow else _WIDE_ARC)

    def fill_chunk(chunk_index: int) -> None:
        chunk = chunks[chunk_index]
        _fill_arcs(edges[chunk], problem.weights[chunk], ranks[chunk_index], arc_offsets, arcs)

    parallel_map(fill_chunk, range(chunk_count))
    has_self_loop_costs = self_loop_count > 0 and problem.pair_costs.diagonal().any()
    unary = _add_self_loop_costs(problem) if has_self_loop_costs else problem.unary
    return Graph(arc_offsets, arcs, unary, max_degree)


def _add_self_loop_costs(problem: Problem) -> np.ndarray:
    """Return a copy of `problem.unary` that includes the costs of the edges from a point to itself."""
    is_self_loop = problem.edges[:, 0] == problem.edges[:, 1]
    costs = problem.weights[is_self_loop, None] * problem.pair_costs.diagonal()
    unary = problem.unary.astype(np.int64)
    np.add.at(unary, problem.edges[is_self_loop, 0], costs)
    return unary


@allocation_free_kernel
def _count_arcs(edges: np.ndarray, arc_counts: np.ndarray) -> int:
    """Add each point's arcs to `arc_counts`. Return the number of self-loops."""
    self_loop_count = 0
    for edge in range(len(edges)):
        first = edges[edge, 0]
        second = edges[edge, 1]
        arc_counts[first] += first != second
        arc_counts[second] += first != second
        self_loop_count += first == second
    return self_loop_count


@kernel
def _convert_counts_to_ranks(ranks: np.ndarray) -> tuple[np.ndarray, int]:
    """Replace the arc count in `ranks[chunk, point]` by the rank of the chunk's first arc among the point's arcs.

    Return the arc offsets and the maximum degree.
    """
    chunk_count, point_count = ranks.shape
    arc_offsets = np.zeros(point_count + 1, np.uint32)
    max_degree = 0
    for point in range(point_count):
        degree = 0
        for chunk_index in range(chunk_count):
            arc_count = ranks[chunk_index, point]
            ranks[chunk_index, point] = degree
            degree += arc_count
        arc_offsets[point + 1] = arc_offsets[point] + degree
        max_degree = max(max_degree, degree)
    return arc_offsets, max_degree


@allocation_free_kernel
def _fill_arcs(
    edges: np.ndarray, weights: np.ndarray, ranks: np.ndarray, arc_offsets: np.ndarray, arcs: np.ndarray
) -> None:
    """Write the two arcs of each of `edges`. `ranks[point]` is the rank of the point's next arc."""
    for edge in range(len(edges)):
        first = edges[edge, 0]
        second = edges[edge, 1]
        weight = weights[edge]
        upcoming_point = edges[np.uint64(min(edge + _EDGE_PREFETCH_DISTANCE, len(edges) - 1)), 1]
        prefetch(arcs, arc_offsets[upcoming_point] + ranks[upcoming_point])
        if first != second:
            first_rank = ranks[first]
            second_rank = ranks[second]
            forward_arc = arcs[np.uint32(arc_offsets[first] + first_rank)]
            backward_arc = arcs[np.uint32(arc_offsets[second] + second_rank)]
            forward_arc.neighbour = second
            forward_arc.reverse = 2 * second_rank
            forward_arc.weight = weight
            backward_arc.neighbour = first
            backward_arc.reverse = 2 * first_rank + 1
            backward_arc.weight = weight
            ranks[first] = first_rank + 1
            ranks[second] = second_rank + 1


@allocation_free_kernel
def compute_energy_change(
    graph: Graph, pair_costs: np.ndarray, old_labels: np.ndarray, new_labels: np.ndarray, changed_points: np.ndarray
) -> int:
    """Return the energy of `new_labels` minus that of `old_labels`, which differ exactly at `changed_points`."""
    total = 0
    for index, point in enumerate(changed_points):
        prefetch_unary_costs(graph, prefetch_upcoming_point(graph, changed_points, index))
        total += np.int64(graph.unary[point, new_labels[point]]) - graph.unary[point, old_labels[point]]
        for arc in get_arc_range(graph, point):
            neighbour = graph.arcs[arc].neighbour
            endpoint = get_endpoint(graph, arc)
            first, second = (neighbour, point) if endpoint else (point, neighbour)
            old_cost = pair_costs[old_labels[first], old_labels[second]]
            new_cost = pair_costs[new_labels[first], new_labels[second]]
            # An edge between two changed points is visited twice, and is counted at its first point.
            is_counted = (endpoint == 0) | (old_labels[neighbour] == new_labels[neighbour])
            total += is_counted * graph.arcs[arc].weight * (new_cost - old_cost)
    return total
