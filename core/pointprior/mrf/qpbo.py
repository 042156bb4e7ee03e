"""Decides the points whose switch depends on supermodular terms, with the QPBO implementation of thinqpbo."""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np
import thinqpbo

from pointprior.mrf.graph import Graph, get_arc_range, get_degree
from pointprior.mrf.move_terms import Move, compute_unary_change, get_term_column
from pointprior.runtime.jit import kernel


def select_switching_points(
    graph: Graph, move: Move, undecided_points: np.ndarray, certain_points: np.ndarray
) -> np.ndarray:
    """Return the `undecided_points` that QPBO switches, given that `certain_points` switch and all others do not.

    A point that QPBO leaves unlabelled keeps its label, which never raises the energy.
    """
    switch_mask = np.zeros(len(move.states), bool)
    switch_mask[certain_points] = True
    linear_costs, pairs, quadratic_costs = _build_binary_problem(graph, move, undecided_points, switch_mask)
    is_selected = _solve_binary_problem(linear_costs, pairs, quadratic_costs)

    # The change is verified in integers, because QPBO's doubles round above 2^53.
    # A tie switches nothing, so that the sweeps converge.
    pair_is_selected = is_selected[pairs[:, 0]] & is_selected[pairs[:, 1]]
    energy_change = linear_costs[is_selected].sum() + quadratic_costs[pair_is_selected].sum()
    if energy_change >= 0:
        return undecided_points[:0]
    return undecided_points[is_selected]


def _solve_binary_problem(linear_costs: np.ndarray, pairs: np.ndarray, quadratic_costs: np.ndarray) -> np.ndarray:
    """Return a mask of the variables that QPBO labels 1."""
    variable_count = len(linear_costs)
    zeros = [0] * max(len(pairs), variable_count)
    solver = thinqpbo.QPBODouble(variable_count, len(pairs))  # QPBOInt would overflow its 32-bit sums.
    solver.add_node(variable_count)
    _call_for_each(solver.add_unary_term, range(variable_count), zeros, linear_costs.tolist())
    _call_for_each(solver.add_pairwise_term, *pairs.T.tolist(), zeros, zeros, zeros, quadratic_costs.tolist())
    solver.merge_parallel_edges()
    solver.solve()
    solver.compute_weak_persistencies()
    return np.fromiter(map(solver.get_label, range(variable_count)), np.int8, variable_count) == 1


def _call_for_each(function: Callable[..., object], *argument_lists: Iterable[int]) -> None:
    """Call `function` on the zipped `argument_lists`. thinqpbo has no array interface, and this loop runs in C."""
    deque(map(function, *argument_lists), maxlen=0)


@kernel
def _build_binary_problem(
    graph: Graph, move: Move, points: np.ndarray, switch_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Express the energy change as Σ linear_i·x_i + Σ quadratic_ij·x_i·x_j, with one variable for each of `points`.

    Return the linear costs, the pairs (i, j) of variable indices, and their quadratic costs.
    """
    arc_count = 0
    for point in points:
        arc_count += get_degree(graph, point)
    max_pair_count = arc_count // 2
    linear_costs = np.empty(len(points), np.int64)
    pairs = np.empty((max_pair_count, 2), np.int64)
    quadratic_costs = np.empty(max_pair_count, np.int64)
    pair_count = 0
    # 1 + the variable index of each point that is already processed, and otherwise 0. So each pair is listed once.
    variable_numbers = np.zeros(len(switch_mask), np.int32)

    for variable, point in enumerate(points):
        state = move.states[point]
        linear_costs[variable] = compute_unary_change(graph, move, point)
        for arc in get_arc_range(graph, point):
            neighbour = graph.arcs[arc].neighbour
            weight = graph.arcs[arc].weight
            term = move.terms[state, get_term_column(graph, move.states, arc)]
            quadratic_cost = weight * (term.supermodular - term.forward - term.backward)
            linear_costs[variable] += weight * (term.unary + term.forward) + quadratic_cost * switch_mask[neighbour]
            if variable_numbers[neighbour] and quadratic_cost:
                pairs[pair_count, 0] = variable_numbers[neighbour] - 1
                pairs[pair_count, 1] = variable
                quadratic_costs[pair_count] = quadratic_cost
                pair_count += 1
        variable_numbers[point] = variable + 1
    return linear_costs, pairs[:pair_count], quadratic_costs[:pair_count]
