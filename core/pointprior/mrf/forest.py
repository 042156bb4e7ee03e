"""The Boykov-Kolmogorov maximum-flow search, with search trees that grow from the sources only.

Every point with a positive excess is the root of a tree. The search repeats three steps:

    grow      An active point adds to its tree each neighbour with zero excess that it has residual capacity to.
    augment   If the neighbour has a deficit instead, flow is pushed to it along the tree path from the root. A point
              whose parent arc is saturated, or a root whose excess is exhausted, becomes an orphan.
    adopt     Each orphan gets a new parent that is still connected to a root, or else leaves the forest.

When no point is active, the forest is the source side of the minimum cut. A point is initialised when the search first
reaches it, from the current states and from the flow that the previous move to the same label left on its arcs.
"""

from typing import NamedTuple

import numpy as np

from pointprior.mrf.graph import (
    Graph,
    Index,
    get_arc_range,
    get_degree,
    get_reverse_arc,
    prefetch_arcs,
    prefetch_unary_costs,
    prefetch_upcoming_point,
)
from pointprior.mrf.move_terms import Move, compute_unary_change, get_term_column
from pointprior.runtime.jit import allocation_free_kernel, inline_kernel
from pointprior.runtime.simd import prefetch

# The values of `Forest.status`.
UNREACHED = 0
FREE = 1
IN_FOREST = 2

# Indices into `Forest.counters`, the mutable scalars of a forest.
RANGE_START = 0  # The forest holds only the points from RANGE_START up to RANGE_STOP.
RANGE_STOP = 1
TIMESTAMP = 2  # Incremented by each adoption step, which invalidates the cached depths.
QUEUE_HEAD = 3
QUEUE_TAIL = 4
REACHED_COUNT = 5
UNSAVED_ARC_COUNT = 6  # The arcs of the reached points that have no space in `SavedFlow.residual_capacity` yet.
BOUNDARY_COUNT = 7
_COUNTER_ARRAY_LENGTH = 16  # Padded, so that two threads' counters never share a cache line.

# Special values of a node's `parent`.
_ROOT = -1
_ORPHAN = -2
_INFINITE_DEPTH = 2**30

NODE = np.dtype(
    [
        ("excess", "i8"),  # Negative for a deficit.
        ("parent", "i4"),
        ("arc_from_parent", "u4"),
        ("arc_to_parent", "u4"),
        ("depth_timestamp", "i4"),  # `depth` is valid if this equals the forest's TIMESTAMP.
        ("depth", "i4"),
        ("is_queued", "?"),
        ("is_on_boundary", "?"),
        ("has_supermodular_term", "?"),
    ],
    align=True,
)


class SavedFlow(NamedTuple):
    """The flow that the moves to one label have left on the arcs of the points that they reached.

    It is stored as residual capacities, from which the flow follows given the states at that time. The states after the
    last move are valid for all points, because any point whose neighbourhood had changed earlier was a seed of it.
    """

    visited_labels: (
        np.ndarray
    )  # Per point, a bit for each label that has saved flow there. All labels share this array.
    offsets: np.ndarray  # Per point, the index of its first arc in `residual_capacity`.
    residual_capacity: np.ndarray
    states: np.ndarray  # The states after the last move, so that the arcs of the points that switched have no flow.


class Forest(NamedTuple):
    """The state of one thread's search. Threads share the first three arrays, and write disjoint ranges of points."""

    nodes: np.ndarray  # Per point; valid once it is reached.
    status: np.ndarray  # Per point; separate from `nodes`, so that the whole array stays in the cache.
    residual_capacity: np.ndarray  # Per arc; valid once its origin is reached.
    active_queue: np.ndarray  # A ring buffer.
    orphan_stack: np.ndarray
    reached_points: np.ndarray
    boundary_points: np.ndarray  # The points of the forest with residual capacity to a point outside the range.
    growth_arcs: np.ndarray  # Scratch space for the arcs of one point.
    adoption_arcs: np.ndarray  # The same. Adoption runs while `growth_arcs` is in use.
    counters: np.ndarray


def create_forest(graph: Graph, nodes: np.ndarray, status: np.ndarray, residual_capacity: np.ndarray) -> Forest:
    """Allocate the private arrays of a forest around the three shared ones."""
    # A branch-free append writes one item past the end of a list.
    arc_list_length = graph.max_degree + 1
    point_list_length = len(nodes) + arc_list_length
    # Usually only the first pages of a list are touched. One large allocation would get huge pages, which are slow to
    # clear, so each list is allocated separately.
    return Forest(
        nodes=nodes,
        status=status,
        residual_capacity=residual_capacity,
        active_queue=np.empty(point_list_length, np.uint32),
        orphan_stack=np.empty(point_list_length, np.uint32),
        reached_points=np.empty(point_list_length, np.uint32),
        boundary_points=np.empty(point_list_length, np.uint32),
        growth_arcs=np.empty(arc_list_length, np.uint32),
        adoption_arcs=np.empty(arc_list_length, np.uint32),
        counters=np.zeros(_COUNTER_ARRAY_LENGTH, np.int64),
    )


def reset_forest(forest: Forest, range_start: int, range_stop: int, timestamp: int = 0) -> None:
    """Empty the lists of `forest`, and restrict it to a range of points. The shared arrays do not change."""
    forest.counters[:] = 0
    forest.counters[RANGE_START] = range_start
    forest.counters[RANGE_STOP] = range_stop
    forest.counters[TIMESTAMP] = timestamp


@allocation_free_kernel
def grow_forest(graph: Graph, move: Move, saved_flow: SavedFlow, forest: Forest, seeds: np.ndarray) -> None:
    """Run the search until no point is active: first from the queued points, then from each of `seeds` in turn."""
    nodes = forest.nodes
    for index in range(len(seeds) + 1):
        while forest.counters[QUEUE_HEAD] != forest.counters[QUEUE_TAIL]:
            point = _pop_active_point(forest)
            if forest.status[point] == IN_FOREST:
                _grow_from_point(graph, move, saved_flow, forest, point)
        if index < len(seeds):
            seed = seeds[index]
            upcoming_seed = prefetch_upcoming_point(graph, seeds, index)
            prefetch_unary_costs(graph, upcoming_seed)
            prefetch(nodes, upcoming_seed)
            prefetch(forest.residual_capacity, graph.arc_offsets[upcoming_seed])
            prefetch(saved_flow.offsets, upcoming_seed)
            if forest.status[seed] == UNREACHED:
                _initialize_point(graph, move, saved_flow, forest, seed)
            elif nodes[seed].is_on_boundary:
                _activate_point(forest, seed)


@allocation_free_kernel
def add_unary_costs(graph: Graph, forest: Forest, points: np.ndarray, costs: np.ndarray) -> None:
    """Raise the cost of switching each of `points` by its entry in `costs`. Call `grow_forest` afterwards.

    A point that is left with a deficit draws flow from its root, and leaves the forest if no root can supply it.
    """
    for index, point in enumerate(points):
        node = forest.nodes[point]
        node.excess -= costs[index]
        while forest.status[point] == IN_FOREST:
            if node.parent == _ROOT:
                if node.excess > 0:
                    break
                orphan_count = _push_orphan(forest, 0, point)
            else:
                if node.excess >= 0:
                    break
                parent = np.uint32(node.parent)
                orphan_count = _augment_path(forest, parent, point, node.arc_from_parent, node.arc_to_parent)
                if forest.residual_capacity[node.arc_from_parent] == 0:
                    orphan_count = _push_orphan(forest, orphan_count, point)
            _adopt_orphans(graph, forest, orphan_count)


@inline_kernel
def _activate_point(forest: Forest, point: int) -> None:
    """Append `point` to the active queue, unless it is already queued."""
    tail = forest.counters[QUEUE_TAIL]
    forest.active_queue[np.uint32(tail)] = point
    tail += not forest.nodes[point].is_queued
    forest.nodes[point].is_queued = True
    forest.counters[QUEUE_TAIL] = tail if tail < len(forest.active_queue) else 0


@inline_kernel
def _pop_active_point(forest: Forest) -> int:
    head = forest.counters[QUEUE_HEAD]
    point = forest.active_queue[np.uint32(head)]
    forest.counters[QUEUE_HEAD] = head + 1 if head + 1 < len(forest.active_queue) else 0
    forest.nodes[point].is_queued = False
    return point


@inline_kernel
def _push_orphan(forest: Forest, orphan_count: int, point: Index) -> int:
    """Make `point` an orphan, and return the new size of the orphan stack."""
    forest.nodes[point].parent = _ORPHAN
    forest.orphan_stack[np.uint32(orphan_count)] = point
    return orphan_count + 1


@inline_kernel
def _initialize_point(graph: Graph, move: Move, saved_flow: SavedFlow, forest: Forest, point: int) -> None:
    """Compute the excess of `point` and the residual capacities of its arcs. If it has an excess, make it a root."""
    terms = move.terms[move.states[point]]
    has_saved_flow = (saved_flow.visited_labels[point] >> np.uint64(move.alpha)) & np.uint64(1)
    saved_index = np.uint64(saved_flow.offsets[point] if has_saved_flow else 0)
    # Without saved flow the saved state is uninitialised, so row 0 is selected, and never read.
    saved_terms = move.terms[saved_flow.states[point] * has_saved_flow]
    deficit = compute_unary_change(graph, move, point)
    supermodular_bits = 0
    for arc in get_arc_range(graph, point):
        weight = graph.arcs[arc].weight
        term = terms[get_term_column(graph, move.states, arc)]
        outflow = 0
        if has_saved_flow:
            saved_term = saved_terms[get_term_column(graph, saved_flow.states, arc)]
            had_capacity = saved_term.forward + saved_term.backward > 0
            outflow = (weight * saved_term.forward - saved_flow.residual_capacity[saved_index]) * had_capacity
            # The capacities may have decreased since the flow was saved.
            outflow = min(max(outflow, -(weight * term.backward)), weight * term.forward)
            saved_index += np.uint64(1)
        forest.residual_capacity[arc] = weight * term.forward - outflow
        deficit = deficit + weight * term.unary + outflow
        supermodular_bits |= term.supermodular

    node = forest.nodes[point]
    node.excess = -deficit
    node.parent = _ROOT
    node.depth_timestamp = 0
    node.has_supermodular_term = supermodular_bits != 0
    node.is_queued = False
    node.is_on_boundary = False
    forest.status[point] = IN_FOREST if deficit < 0 else FREE
    forest.reached_points[np.uint32(forest.counters[REACHED_COUNT])] = point
    forest.counters[REACHED_COUNT] += 1
    forest.counters[UNSAVED_ARC_COUNT] += (not has_saved_flow) * get_degree(graph, point)
    if deficit < 0:
        _activate_point(forest, point)


@inline_kernel
def _collect_growth_arcs(graph: Graph, forest: Forest, point: int) -> int:
    """List in `growth_arcs` the unsaturated arcs from `point` to points in range but not in the forest.

    Return their number. If an unsaturated arc leaves the range, add `point` to the boundary points.
    """
    range_start = forest.counters[RANGE_START]
    range_length = np.uint64(forest.counters[RANGE_STOP] - range_start)
    arc_count = 0
    leaves_range = False
    for arc in get_arc_range(graph, point):
        neighbour = graph.arcs[arc].neighbour
        forest.growth_arcs[np.uint32(arc_count)] = arc
        is_unsaturated = forest.residual_capacity[arc] > 0
        is_in_range = np.uint64(neighbour - range_start) < range_length
        arc_count += is_unsaturated & is_in_range & (forest.status[neighbour] != IN_FOREST)
        leaves_range |= is_unsaturated & ~is_in_range
    if leaves_range and not forest.nodes[point].is_on_boundary:
        forest.nodes[point].is_on_boundary = True
        forest.boundary_points[forest.counters[BOUNDARY_COUNT]] = point
        forest.counters[BOUNDARY_COUNT] += 1
    return arc_count


@inline_kernel
def _grow_from_point(graph: Graph, move: Move, saved_flow: SavedFlow, forest: Forest, point: int) -> None:
    """Augment to each free neighbour of `point` that has a deficit, and make the others children of `point`."""
    nodes = forest.nodes
    status = forest.status
    arc_count = _collect_growth_arcs(graph, forest, point)
    for index in range(arc_count):
        neighbour = graph.arcs[forest.growth_arcs[index]].neighbour
        prefetch_unary_costs(graph, neighbour)
        prefetch(nodes, neighbour)
        prefetch_arcs(graph, neighbour)
        prefetch(forest.residual_capacity, graph.arc_offsets[neighbour])
    for index in range(arc_count):
        arc = forest.growth_arcs[index]
        neighbour = graph.arcs[arc].neighbour
        reverse_arc = get_reverse_arc(graph, arc)
        if status[neighbour] == UNREACHED:
            _initialize_point(graph, move, saved_flow, forest, neighbour)
        while status[neighbour] == FREE and forest.residual_capacity[arc] > 0:
            node = nodes[neighbour]
            if node.excess == 0:
                node.parent = point
                node.arc_from_parent = arc
                node.arc_to_parent = reverse_arc
                status[neighbour] = IN_FOREST
                _activate_point(forest, neighbour)
                break
            orphan_count = _augment_path(forest, point, neighbour, arc, reverse_arc)
            if orphan_count:
                _adopt_orphans(graph, forest, orphan_count)
                if status[point] == FREE:
                    return


@inline_kernel
def _augment_path(forest: Forest, point: Index, sink: int, arc_to_sink: Index, arc_from_sink: Index) -> int:
    """Push the bottleneck flow from the root of `point`, through `point`, to its neighbour `sink`.

    Return the number of orphans that this puts on the stack.
    """
    nodes = forest.nodes
    residual_capacity = forest.residual_capacity

    bottleneck = min(residual_capacity[arc_to_sink], -nodes[sink].excess)
    root = np.uint32(point)
    while nodes[root].parent != _ROOT:
        bottleneck = min(bottleneck, residual_capacity[nodes[root].arc_from_parent])
        root = np.uint32(nodes[root].parent)
    bottleneck = min(bottleneck, nodes[root].excess)

    residual_capacity[arc_to_sink] -= bottleneck
    residual_capacity[arc_from_sink] += bottleneck
    orphan_count = 0
    child = np.uint32(point)
    while child != root:
        node = nodes[child]
        parent = node.parent
        remaining_capacity = residual_capacity[node.arc_from_parent] - bottleneck
        residual_capacity[node.arc_from_parent] = remaining_capacity
        residual_capacity[node.arc_to_parent] += bottleneck
        node.parent = parent if remaining_capacity else _ORPHAN
        forest.orphan_stack[np.uint32(orphan_count)] = child
        orphan_count += remaining_capacity == 0
        child = np.uint32(parent)

    nodes[sink].excess += bottleneck
    nodes[root].excess -= bottleneck
    if nodes[root].excess == 0:
        return _push_orphan(forest, orphan_count, root)
    return orphan_count


@inline_kernel
def _compute_depth(nodes: np.ndarray, point: int, timestamp: int) -> int:
    """Return the distance from `point` to its root, or `_INFINITE_DEPTH` if it descends from an orphan.

    The depths along the path are cached under `timestamp`, so that one adoption step traverses each path once.
    """
    step_count = 0
    ancestor = np.uint32(point)
    while nodes[ancestor].depth_timestamp != timestamp and nodes[ancestor].parent >= 0:
        step_count += 1
        ancestor = np.uint32(nodes[ancestor].parent)
    if nodes[ancestor].parent == _ORPHAN:
        return _INFINITE_DEPTH
    depth = step_count + (nodes[ancestor].depth if nodes[ancestor].parent != _ROOT else 0)

    ancestor = np.uint32(point)
    for step in range(step_count):
        nodes[ancestor].depth_timestamp = timestamp
        nodes[ancestor].depth = depth - step
        ancestor = np.uint32(nodes[ancestor].parent)
    return depth


@inline_kernel
def _collect_parents_and_children(graph: Graph, forest: Forest, orphan: int, orphan_count: int) -> tuple[int, int]:
    """Return the number of candidate parents of `orphan`, and the number of its children.

    The arcs to the candidates, which are the forest's points with residual capacity to `orphan`, are listed in
    `adoption_arcs`. The children are written above the top of the orphan stack, from index `orphan_count`.
    """
    nodes = forest.nodes
    adoption_arcs = forest.adoption_arcs
    range_start = forest.counters[RANGE_START]
    range_length = np.uint64(forest.counters[RANGE_STOP] - range_start)
    arc_count = 0
    for arc in get_arc_range(graph, orphan):
        neighbour = graph.arcs[arc].neighbour
        adoption_arcs[np.uint32(arc_count)] = arc
        is_in_range = np.uint64(neighbour - range_start) < range_length
        arc_count += is_in_range & (forest.status[neighbour] == IN_FOREST)

    candidate_count = 0
    child_count = 0
    for index in range(arc_count):
        forest_arc = adoption_arcs[index]
        neighbour = graph.arcs[forest_arc].neighbour
        adoption_arcs[np.uint32(candidate_count)] = forest_arc
        forest.orphan_stack[np.uint32(orphan_count + child_count)] = neighbour
        candidate_count += forest.residual_capacity[get_reverse_arc(graph, forest_arc)] > 0
        child_count += (nodes[neighbour].parent == orphan) & (nodes[neighbour].arc_from_parent == forest_arc)
    return candidate_count, child_count


@inline_kernel
def _adopt_orphans(graph: Graph, forest: Forest, orphan_count: int) -> None:
    """Give each orphan the candidate parent of least depth. If it has none, free it and make its children orphans."""
    forest.counters[TIMESTAMP] += 1
    timestamp = forest.counters[TIMESTAMP]
    candidate_arcs = forest.adoption_arcs
    while orphan_count:
        orphan_count -= 1
        orphan = forest.orphan_stack[np.uint32(orphan_count)]
        candidate_count, child_count = _collect_parents_and_children(graph, forest, orphan, orphan_count)

        min_depth = _INFINITE_DEPTH
        best_arc = np.uint32(0)
        for index in range(candidate_count):
            depth = _compute_depth(forest.nodes, graph.arcs[candidate_arcs[index]].neighbour, timestamp)
            if depth < min_depth:
                min_depth = depth
                best_arc = candidate_arcs[index]
            if depth == 0:
                break

        if min_depth < _INFINITE_DEPTH:
            node = forest.nodes[orphan]
            node.parent = graph.arcs[best_arc].neighbour
            node.arc_from_parent = get_reverse_arc(graph, best_arc)
            node.arc_to_parent = best_arc
            node.depth_timestamp = timestamp
            node.depth = min_depth + 1
        else:
            forest.status[orphan] = FREE
            # A candidate that descends from an orphan may be adopted later, and must then grow into this point again.
            for index in range(candidate_count):
                _activate_point(forest, graph.arcs[candidate_arcs[index]].neighbour)
            for _ in range(child_count):
                child = forest.orphan_stack[np.uint32(orphan_count)]
                orphan_count = _push_orphan(forest, orphan_count, child)
