"""A sequence of expansion moves. An active set makes the cost of a repeated move proportional to what has changed."""

from typing import NamedTuple

import numpy as np

from pointprior.mrf import qpbo
from pointprior.mrf.graph import Graph, build_graph, get_arc_range, prefetch_unary_costs, prefetch_upcoming_point
from pointprior.mrf.max_flow import MaxFlowSolver
from pointprior.mrf.move_terms import Move, compute_move_terms, get_term_column
from pointprior.mrf.problem import Problem
from pointprior.runtime.jit import allocation_free_kernel, inline_kernel, kernel
from pointprior.runtime.thread_pool import THREAD_COUNT, parallel_range

_SCAN_BLOCK_SIZE = 16  # The scan for seeds skips a block of this many points if none of them is pending.
_MIN_SCAN_CHUNK_SIZE = 1 << 15
_SWITCH_CHUNK_SIZE = 2048
_ALL_LABELS = ~np.uint64(0)


class ActiveSet(NamedTuple):
    """Tracks the labels in whose next move each point may be a source. The masks have one bit per label."""

    # Per point, the moves that must examine it. All bits are set after the point or a neighbour has switched. The next
    # move reduces that to the candidate mask, and each move clears its own bit. Padded by one scan block.
    pending_labels: np.ndarray
    # Per point, the labels that have saved flow on its arcs.
    visited_labels: np.ndarray
    # The largest gain that an arc of weight 1 contributes to its origin in any move. Indexed like a table of terms.
    gain_upper_bounds: np.ndarray


class AlphaExpansion:
    """The current labels of a problem, and the state that is reused from move to move."""

    def __init__(self, problem: Problem, labels: np.ndarray, locked_mask: np.ndarray) -> None:
        point_count, label_count = problem.unary.shape
        self.graph = build_graph(problem)
        self._label_count = np.uint8(label_count)
        self._states = labels + self._label_count * locked_mask
        self._terms = np.array([compute_move_terms(problem.pair_costs, alpha) for alpha in range(label_count)])

        # Every move scans all masks, so they have the narrowest type that has a bit per label.
        mask_dtype = np.min_scalar_type(2**label_count - 1)
        self._active_set = ActiveSet(
            pending_labels=np.full(point_count + _SCAN_BLOCK_SIZE, np.iinfo(mask_dtype).max, mask_dtype),
            visited_labels=np.zeros(point_count, mask_dtype),
            gain_upper_bounds=np.maximum(-self._terms["unary"].min(axis=0), 0),
        )
        max_capacity = problem.max_weight * int((self._terms["forward"] + self._terms["backward"]).max())
        self.max_flow = MaxFlowSolver(self.graph, max_capacity, self._active_set.visited_labels)

    @property
    def labels(self) -> np.ndarray:
        """The current labels, as a new uint8 array."""
        # This is `states % label_count` without a division. For an unlocked state the subtraction wraps around to a
        # value above any state.
        return np.minimum(self._states, self._states - self._label_count)

    def apply_move(self, alpha: int) -> None:
        """Switch to `alpha` the points that the best move, as far as QPBO determines it, switches."""
        graph = self.graph
        active_set = self._active_set
        point_count = len(self._states)
        move = Move(alpha, self._terms[alpha], self._states)
        alpha_bit = active_set.pending_labels.dtype.type(1 << alpha)

        chunk_size = max(point_count // THREAD_COUNT + 1, _MIN_SCAN_CHUNK_SIZE)
        seed_lists = parallel_range(_collect_seeds, point_count, graph, move, active_set, chunk_size=chunk_size)
        switching_points, undecided_points = self.max_flow.solve_move(move, np.concatenate(seed_lists))
        if len(undecided_points) > 0:
            # Those that do not switch still have an excess in the next move to `alpha`.
            active_set.pending_labels[undecided_points] |= alpha_bit
            selected_points = qpbo.select_switching_points(graph, move, undecided_points, switching_points)
            switching_points = np.concatenate([switching_points, selected_points])

        switch_count = len(switching_points)
        parallel_range(
            _switch_points, switch_count, graph, move, active_set, switching_points, chunk_size=_SWITCH_CHUNK_SIZE
        )
        if not self.max_flow.commit_saved_flow(move):
            # Without its saved flow, any visited point may have an excess again.
            active_set.pending_labels[:point_count] |= active_set.visited_labels & alpha_bit
            active_set.visited_labels[:] &= ~alpha_bit


@inline_kernel
def _compute_candidate_mask(graph: Graph, states: np.ndarray, active_set: ActiveSet, point: int) -> np.uint64:
    """Return a bit for each label in whose move `point` may have an excess, or has saved flow to update."""
    state = states[point]
    unary = graph.unary[point]
    label_count = len(unary)
    candidate_mask = np.uint64(0)
    if state >= label_count:  # The point is locked.
        return candidate_mask

    arc_gains = active_set.gain_upper_bounds[state]
    gain_upper_bound = 0
    arc = graph.arc_offsets[point]
    stop_arc = graph.arc_offsets[np.uint32(point + 1)]
    while arc != stop_arc:  # LLVM would vectorise a `for` loop, which is slower for about a dozen arcs.
        gain_upper_bound += graph.arcs[arc].weight * arc_gains[get_term_column(graph, states, arc)]
        arc = np.uint32(arc + 1)

    # The terms are doubled, so the bound is halved, rounding up.
    cost_limit = unary[state] + ((gain_upper_bound + 1) >> 1)
    label = label_count
    while label:
        label -= 1
        candidate_mask = (candidate_mask << np.uint64(1)) + np.uint64(unary[np.uint64(label)] < cost_limit)
    current_label_bit = np.uint64(1) << np.uint64(state)
    return (candidate_mask | active_set.visited_labels[point]) & ~current_label_bit


@kernel
def _collect_seeds(start: int, stop: int, graph: Graph, move: Move, active_set: ActiveSet) -> np.ndarray:
    """Return the points from `start` up to `stop` that the search must start from, and clear their pending bit."""
    pending_labels = active_set.pending_labels
    alpha_bit = np.uint64(1) << np.uint64(move.alpha)
    changed_marker = np.iinfo(pending_labels.dtype).max

    points = np.empty(stop - start, np.uint32)
    pending_count = 0
    for block_start in range(start, stop, _SCAN_BLOCK_SIZE):
        block_mask = np.uint64(0)
        for offset in range(_SCAN_BLOCK_SIZE):
            block_mask |= pending_labels[np.uint64(block_start + offset)]
        if block_mask & alpha_bit:
            block_stop = min(block_start + _SCAN_BLOCK_SIZE, stop)
            for block_point in range(np.uint64(block_start), np.uint64(block_stop)):
                points[np.uint64(pending_count)] = block_point
                pending_count += (pending_labels[block_point] & alpha_bit) != 0
    points = points[:pending_count]

    seed_count = 0
    for index in range(pending_count):
        point = points[index]
        label_mask = np.uint64(pending_labels[point])
        if label_mask == changed_marker:
            prefetch_unary_costs(graph, prefetch_upcoming_point(graph, points, index))
            label_mask = _compute_candidate_mask(graph, move.states, active_set, point)
        pending_labels[point] = label_mask & ~alpha_bit
        points[np.uint64(seed_count)] = point
        seed_count += (label_mask & alpha_bit) != 0
    return points[:seed_count]


@allocation_free_kernel
def _switch_points(start: int, stop: int, graph: Graph, move: Move, active_set: ActiveSet, points: np.ndarray) -> None:
    """Give `points[start:stop]` the label `move.alpha`, and make them and their neighbours pending for all labels."""
    for index in range(start, stop):
        prefetch_upcoming_point(graph, points, index)
        point = points[index]
        for arc in get_arc_range(graph, point):
            active_set.pending_labels[graph.arcs[arc].neighbour] = _ALL_LABELS
        active_set.pending_labels[point] = _ALL_LABELS
        move.states[point] = move.alpha
