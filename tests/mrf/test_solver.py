import itertools

import numpy as np
import pytest

from pointprior import mrf
from pointprior.runtime.errors import InputError
from support.mrf_problems import (
    COST_KINDS,
    apply_reference_qpbo_move,
    compute_best_move_energy,
    compute_reference_energy,
    create_random_problem,
)


@pytest.mark.parametrize("cost_kind", ["potts", "metric"])
def test_submodular_move_is_optimal(cost_kind):
    for seed in range(40):
        random = np.random.default_rng(seed)
        problem = create_random_problem(random, 8, 4, cost_kind)
        labels = random.integers(0, 4, 8)
        alpha = seed % 4
        new_labels = mrf.expand(*problem, labels, alpha)
        assert compute_reference_energy(problem, new_labels) == compute_best_move_energy(problem, labels, alpha)


def test_binary_problem_reaches_global_minimum():
    for seed in range(20):
        problem = create_random_problem(np.random.default_rng(seed), 9, 2, "potts")
        min_energy = min(compute_reference_energy(problem, labels) for labels in itertools.product([0, 1], repeat=9))
        assert mrf.minimize(*problem).energy_after == min_energy


@pytest.mark.parametrize("cost_kind", COST_KINDS)
def test_move_energy_is_at_most_that_of_reference_qpbo(cost_kind):
    for seed in range(60):
        random = np.random.default_rng(seed)
        problem = create_random_problem(random, 150, 5, cost_kind)
        labels = random.integers(0, 5, 150)
        alpha = seed % 5
        energy = compute_reference_energy(problem, mrf.expand(*problem, labels, alpha))
        reference_energy = compute_reference_energy(problem, apply_reference_qpbo_move(problem, labels, alpha))
        assert energy <= reference_energy <= compute_reference_energy(problem, labels)


@pytest.mark.parametrize("cost_kind", COST_KINDS)
def test_solution_reports_exact_energies_and_keeps_locked_labels(cost_kind):
    random = np.random.default_rng(1)
    problem = create_random_problem(random, 300, 6, cost_kind)
    initial_labels = random.integers(0, 6, 300)
    locked = random.random(300) < 0.2
    input_copies = [array.copy() for array in (*problem, initial_labels)]

    solution = mrf.minimize(*problem, initial_labels, locked)

    assert solution.energy_before == compute_reference_energy(problem, initial_labels)
    assert solution.energy_before == mrf.energy(*problem, initial_labels)
    assert solution.energy_before > solution.energy_after == compute_reference_energy(problem, solution.labels)
    assert solution.changed == (solution.labels != initial_labels).sum()
    assert np.array_equal(solution.labels[locked], initial_labels[locked])
    assert all(map(np.array_equal, input_copies, (*problem, initial_labels)))
    energies = [mrf.minimize(*problem, initial_labels, sweeps=sweeps, tolerance=0).energy_after for sweeps in range(5)]
    assert energies == sorted(energies, reverse=True)
    assert mrf.minimize(*problem, initial_labels, tolerance=1).sweeps == 1


def test_on_move_receives_completed_fraction():
    fractions = []
    problem = create_random_problem(np.random.default_rng(0), 50, 4, "potts")
    mrf.minimize(*problem, sweeps=2, tolerance=1, on_move=fractions.append)
    assert fractions == [0.125, 0.25, 0.375, 0.5]


def test_pair_costs_are_directed():
    unary = np.array([[0, 5], [5, 0]])
    pair_costs = np.array([[0, 100], [0, 0]])
    assert mrf.minimize(unary, [[1, 0]], [1], pair_costs).labels.tolist() == [0, 1]
    assert len(set(mrf.minimize(unary, [[0, 1]], [1], pair_costs).labels)) == 1


@pytest.mark.parametrize("factor", [100, 2**20, 2**36])
def test_large_costs_do_not_overflow(factor):
    unary, edges, weights, pair_costs = create_random_problem(np.random.default_rng(2), 200, 4, "unreliable")
    unscaled = mrf.minimize(unary, edges, weights, pair_costs)
    scaled = mrf.minimize(unary * factor, edges, weights * factor, pair_costs)
    assert scaled.energy_after == unscaled.energy_after * factor


@pytest.mark.parametrize(("degree", "weight"), [(2**15 - 1, 2**16 - 1), (2**15 + 1, 3), (9, 2**16)])
def test_star_graph_is_exact_at_limits_of_narrow_arcs(degree, weight):
    unary = np.array([[0, degree * weight - 1]] + [[weight + 1, 0]] * degree)
    edges = np.column_stack([np.arange(1, degree + 1), np.zeros(degree, int)])
    problem = (unary, edges, np.full(degree, weight), 1 - np.eye(2, dtype=int))
    assert mrf.minimize(*problem).labels.all()
    unary[0, 1] += 2
    assert mrf.minimize(*problem).changed == 0


def test_problem_without_points_or_edges():
    assert mrf.minimize(np.zeros((0, 3), int), [], [], np.zeros((3, 3), int)).labels.size == 0
    assert mrf.minimize([[3, 1, 2]], [], [], np.zeros((3, 3), int)).labels.tolist() == [1]


def test_problem_with_64_labels():
    unary = np.full((3, 64), 9)
    unary[[0, 1, 2], [63, 5, 63]] = 0
    assert mrf.minimize(unary, [[0, 1], [1, 2]], [8, 8], 1 - np.eye(64, dtype=int)).labels.tolist() == [63] * 3


@pytest.mark.parametrize(
    ("invalid_arguments", "message"),
    [
        ({"edges": [[0, 2]]}, "`edges` has the point index 2, outside 0 to 1"),
        ({"edges": [[-1, 0]]}, "`edges` has the point index -1, outside 0 to 1"),
        ({"weights": [0.5]}, "`weights` must hold integers, got float64"),
        ({"weights": [-1]}, "`weights` must not be negative, got -1"),
        ({"weights": [1, 1]}, r"`weights` must have shape \(1\), got \(2,\)"),
        ({"weights": [2**62]}, "too large"),
        ({"pair_costs": [[0]]}, "`pair_costs` must have shape"),
        ({"labels": [0, 2]}, "`labels` must be between 0 and 1, got 0 to 2"),
        ({"locked": [True]}, "`locked` must have shape"),
        ({"sweeps": -1}, "`sweeps` must be >= 0, got -1"),
        ({"tolerance": float("nan")}, "`tolerance` must be >= 0, got nan"),
    ],
)
def test_invalid_arguments_are_rejected(invalid_arguments, message):
    arguments = {"unary": [[0, 1], [1, 0]], "edges": [[0, 1]], "weights": [1], "pair_costs": [[0, 1], [1, 0]]}
    with pytest.raises(InputError, match=message):
        mrf.minimize(**arguments | invalid_arguments)
