"""Random MRF problems, and reference implementations of the energy and of an expansion move."""

import itertools

import numpy as np
import thinqpbo

COST_KINDS = ["potts", "metric", "unreliable", "arbitrary"]
EDGES_PER_POINT = 3


def create_random_problem(random, point_count, label_count, cost_kind):
    """Return unary costs, edges, weights and pair costs. The edges include self-loops, duplicates and zero weights."""
    first_points = random.integers(0, point_count, point_count * EDGES_PER_POINT)
    second_points = (first_points + random.integers(-6, 7, len(first_points))) % point_count
    edges = np.column_stack([first_points, second_points])
    label_positions = random.integers(0, 5, label_count)
    potts_costs = 1 - np.eye(label_count, dtype=int)
    pair_costs = {
        "potts": potts_costs,
        "metric": np.abs(label_positions[:, None] - label_positions),
        "unreliable": np.where(random.random(potts_costs.shape) < 0.3, 20, 1) * potts_costs,
        "arbitrary": random.integers(-3, 12, potts_costs.shape),
    }[cost_kind]
    unary = random.integers(-50, 300, (point_count, label_count))
    weights = random.integers(0, 40, len(edges))
    return unary, edges, weights, pair_costs


def compute_reference_energy(problem, labels):
    unary, edges, weights, pair_costs = (array.tolist() for array in problem)
    unary_sum = sum(row[label] for row, label in zip(unary, labels, strict=True))
    pairwise_sum = sum(weight * pair_costs[labels[i]][labels[j]] for (i, j), weight in zip(edges, weights, strict=True))
    return unary_sum + pairwise_sum


def compute_best_move_energy(problem, labels, alpha):
    """Return the lowest energy of any move to `alpha`, by exhaustive search."""
    switch_masks = itertools.product([False, True], repeat=len(labels))
    return min(compute_reference_energy(problem, np.where(mask, alpha, labels)) for mask in switch_masks)


def apply_reference_qpbo_move(problem, labels, alpha):
    """Return the labels after a move that QPBO solves on the whole graph."""
    unary, edges, weights, pair_costs = problem
    solver = thinqpbo.QPBOInt()
    solver.add_node(len(labels))
    for point, label in enumerate(labels):
        solver.add_unary_term(point, unary[point, label], unary[point, alpha])
    for (i, j), weight in zip(edges, weights, strict=True):
        table = [weight * pair_costs[first, second] for first in (labels[i], alpha) for second in (labels[j], alpha)]
        if i == j:
            solver.add_unary_term(i, table[0], table[3])
        else:
            solver.add_pairwise_term(i, j, *table)
    solver.merge_parallel_edges()
    solver.solve()
    solver.compute_weak_persistencies()
    return np.array([alpha if solver.get_label(point) == 1 else label for point, label in enumerate(labels)])
