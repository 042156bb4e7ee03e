"""Solves the minimum cuts of one move in parallel, and saves each label's flow for its next move."""

import numpy as np

from pointprior.mrf.forest import (
    BOUNDARY_COUNT,
    IN_FOREST,
    NODE,
    REACHED_COUNT,
    TIMESTAMP,
    UNREACHED,
    UNSAVED_ARC_COUNT,
    Forest,
    SavedFlow,
    add_unary_costs,
    create_forest,
    grow_forest,
    reset_forest,
)
from pointprior.mrf.graph import Graph, get_arc_range, get_degree
from pointprior.mrf.move_terms import Move, get_term_column
from pointprior.runtime.jit import allocation_free_kernel, kernel
from pointprior.runtime.simd import prefetch
from pointprior.runtime.thread_pool import THREAD_COUNT, parallel_map

_SEEDS_PER_PARTITION = 1000
_MAX_PARTITION_COUNT = 8
# The limit on saved arcs, as a fraction of arc count × label count. Only near-random unary costs reach it.
_MAX_SAVED_FRACTION = 0.35
_CAPACITY_DTYPES = (np.int16, np.int32, np.int64)
_OFFSET_PREFETCH_DISTANCE = 24
_ARC_PREFETCH_DISTANCE = 12


class MaxFlowSolver:
    """Owns the forests, and the saved flow of each label.

    Each thread first grows a forest within one partition, a range of point indices. One thread then continues from the
    partitions' boundary points over the whole graph. The result does not depend on the partitions.
    """

    def __init__(self, graph: Graph, max_capacity: int, visited_labels: np.ndarray) -> None:
        point_count, label_count = graph.unary.shape
        capacity_dtype = next(dtype for dtype in _CAPACITY_DTYPES if max_capacity <= np.iinfo(dtype).max)
        nodes = np.empty(point_count, NODE)
        status = np.full(point_count, UNREACHED, np.uint8)
        residual_capacity: np.ndarray = np.empty(len(graph.arcs), capacity_dtype)
        partition_count = min(THREAD_COUNT, _MAX_PARTITION_COUNT)

        self._graph = graph
        self._global_forest = create_forest(graph, nodes, status, residual_capacity)
        self._partition_forests = [
            create_forest(graph, nodes, status, residual_capacity) for _ in range(partition_count)
        ]
        self.saved_flows = [
            SavedFlow(
                visited_labels=visited_labels,
                offsets=offsets,
                residual_capacity=np.empty(0, capacity_dtype),
                states=np.empty(point_count, np.uint8),
            )
            for offsets in np.empty((label_count, point_count), np.uint32)
        ]

    def solve_move(self, move: Move, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points that the best move certainly switches, and those that remain undecided, both sorted.

        `seeds` is sorted, and includes every point that may have an excess.
        """
        graph = self._graph
        saved_flow = self.saved_flows[move.alpha]
        global_forest = self._global_forest

        # Upper bound: the minimum cut without the supermodular terms.
        forests = self._grow_forests(move, seeds)
        upper_bound = np.sort(np.concatenate([_list_forest_points(forest) for forest in forests]))

        # Lower bound: each supermodular term within the upper bound is a unary cost of both of its endpoints.
        points, costs = _sum_supermodular_terms(graph, move, global_forest, upper_bound)
        add_unary_costs(graph, global_forest, points, costs)
        grow_forest(graph, move, saved_flow, global_forest, np.empty(0, np.uint32))
        is_certain = global_forest.status[upper_bound] == IN_FOREST

        self._save_flow(move.alpha, forests)
        global_forest.status[:] = UNREACHED
        return upper_bound[is_certain], upper_bound[~is_certain]

    def commit_saved_flow(self, move: Move) -> bool:
        """Record the states after the points have switched. Return `False` if the flow was discarded to save memory."""
        saved_flow = self.saved_flows[move.alpha]
        saved_flow.states[:] = move.states
        max_saved_arc_count = _MAX_SAVED_FRACTION * len(self.saved_flows) * len(self._graph.arcs)
        if self.count_saved_arcs() <= max_saved_arc_count:
            return True
        saved_flow.residual_capacity.resize(0, refcheck=False)
        return False

    def count_saved_arcs(self) -> int:
        """Return the number of residual capacities that are saved for all labels together."""
        return sum(len(saved_flow.residual_capacity) for saved_flow in self.saved_flows)

    def _grow_forests(self, move: Move, seeds: np.ndarray) -> list[Forest]:
        """Compute the maximum flow, and return the forests that took part."""
        graph = self._graph
        point_count = len(graph.unary)
        saved_flow = self.saved_flows[move.alpha]
        forests = self._partition_forests[: len(seeds) // _SEEDS_PER_PARTITION + 1]
        partition_seeds = np.array_split(seeds, len(forests))
        range_limits = [0, *(int(group[0]) for group in partition_seeds[1:]), point_count]

        def grow_partition(index: int) -> None:
            reset_forest(forests[index], range_limits[index], range_limits[index + 1])
            grow_forest(graph, move, saved_flow, forests[index], partition_seeds[index])

        parallel_map(grow_partition, range(len(forests)))

        boundary_lists = [forest.boundary_points[: forest.counters[BOUNDARY_COUNT]] for forest in forests]
        latest_timestamp = max(forest.counters[TIMESTAMP] for forest in forests)
        reset_forest(self._global_forest, 0, point_count, latest_timestamp)
        grow_forest(graph, move, saved_flow, self._global_forest, np.concatenate(boundary_lists))
        return [*forests, self._global_forest]

    def _save_flow(self, alpha: int, forests: list[Forest]) -> None:
        saved_flow = self.saved_flows[alpha]
        unsaved_arc_counts = [forest.counters[UNSAVED_ARC_COUNT] for forest in forests]
        free_offsets = np.cumsum([len(saved_flow.residual_capacity), *unsaved_arc_counts])
        saved_flow.residual_capacity.resize(free_offsets[-1], refcheck=False)

        def save_forest(index: int) -> None:
            _copy_residual_capacities(self._graph, alpha, saved_flow, forests[index], free_offsets[index])

        # The global forest is small, and does not justify a thread of its own.
        parallel_map(save_forest, range(len(forests)), max_threads=len(forests) - 1)


@kernel
def _list_forest_points(forest: Forest) -> np.ndarray:
    """Return those of the points first reached by `forest` that are in a search tree."""
    points = np.empty(forest.counters[REACHED_COUNT], np.uint32)
    point_count = 0
    for point in forest.reached_points[: len(points)]:
        points[np.uint64(point_count)] = point
        point_count += forest.status[point] == IN_FOREST
    return points[:point_count]


@kernel
def _sum_supermodular_terms(
    graph: Graph, move: Move, forest: Forest, forest_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `forest_points` that have supermodular terms with others of them, and the sum of each one's terms."""
    points = np.empty(len(forest_points), np.uint32)
    costs = np.empty(len(forest_points), np.int64)
    point_count = 0
    for point in forest_points:
        if forest.nodes[point].has_supermodular_term:
            terms = move.terms[move.states[point]]
            cost = 0
            for arc in get_arc_range(graph, point):
                neighbour_is_in_forest = forest.status[graph.arcs[arc].neighbour] == IN_FOREST
                term = terms[get_term_column(graph, move.states, arc)]
                cost += graph.arcs[arc].weight * term.supermodular * neighbour_is_in_forest
            points[point_count] = point
            costs[point_count] = cost
            point_count += cost > 0
    return points[:point_count], costs[:point_count]


@allocation_free_kernel
def _copy_residual_capacities(
    graph: Graph, alpha: int, saved_flow: SavedFlow, forest: Forest, free_offset: int
) -> None:
    """Save the arcs of the points that `forest` reached. Newly saved points are stored from `free_offset`."""
    points = forest.reached_points[: forest.counters[REACHED_COUNT]]
    last_index = len(points) - 1
    alpha_bit = np.uint64(1) << np.uint64(alpha)
    for index, point in enumerate(points):
        prefetch(graph.arc_offsets, points[min(index + _OFFSET_PREFETCH_DISTANCE, last_index)])
        upcoming_point = points[min(index + _ARC_PREFETCH_DISTANCE, last_index)]
        prefetch(forest.residual_capacity, graph.arc_offsets[upcoming_point])
        prefetch(saved_flow.offsets, upcoming_point)
        if not saved_flow.visited_labels[point] & alpha_bit:
            saved_flow.visited_labels[point] |= alpha_bit
            saved_flow.offsets[point] = free_offset
            free_offset += get_degree(graph, point)
        saved_index = saved_flow.offsets[point]
        arc = graph.arc_offsets[point]
        stop_arc = graph.arc_offsets[np.uint32(point + 1)]
        while arc != stop_arc:  # LLVM would vectorise a `for` loop, which is slower for about a dozen arcs.
            saved_flow.residual_capacity[saved_index] = forest.residual_capacity[arc]
            saved_index = np.uint32(saved_index + 1)
            arc = np.uint32(arc + 1)
