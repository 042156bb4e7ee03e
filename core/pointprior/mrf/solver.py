"""The public functions of the solver."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pointprior.mrf.expansion import AlphaExpansion
from pointprior.mrf.graph import compute_energy_change
from pointprior.mrf.problem import (
    compute_argmin_labels,
    compute_energy,
    create_problem,
    validate_labels,
    validate_locked_mask,
)
from pointprior.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `minimize`."""

    labels: np.ndarray
    """The label of each point, as int32."""
    energy_before: int
    """The energy of the initial labels."""
    energy_after: int
    """The energy of `labels`."""
    sweeps: int
    """The number of sweeps that ran."""
    changed: int
    """The number of points whose label differs from their initial label."""


def minimize(
    unary: ArrayLike,
    edges: ArrayLike,
    weights: ArrayLike,
    pair_costs: ArrayLike,
    labels: ArrayLike | None = None,
    locked: ArrayLike | None = None,
    *,
    sweeps: int = 10,
    tolerance: float = 1e-4,
    seed: int = 0,
    on_move: Callable[[float], object] | None = None,
) -> Solution:
    """Minimise the energy of a pairwise MRF by α-expansion. No move raises the energy.

    The energy is the sum of `unary[i, label i]` over the points, plus the sum of
    `weights[e] * pair_costs[label i, label j]` over the edges e = (i, j). All arrays hold integers.

    Args:
        unary: The cost of each label at each point, of shape (point count, label count). At most 64 labels.
        edges: The two point indices of each edge, of shape (edge count, 2).
        weights: The non-negative weight of each edge.
        pair_costs: Any matrix of shape (label count, label count). It may be asymmetric.
        labels: The initial labels. By default, each point's label of lowest unary cost.
        locked: A mask of the points that keep their initial label.
        sweeps: The maximum number of sweeps. A sweep makes one move to each label.
        tolerance: The solver stops after a sweep that changes at most this fraction of the points.
        seed: The seed of the order of the moves within each sweep.
        on_move: Called after each move with the completed fraction of `sweeps`. It may raise an exception to cancel.

    Returns:
        The labels, and the energy before and after.

    Raises:
        InputError: An array has the wrong shape, type or range, or the costs could overflow a 64-bit sum.
    """
    for name, value in {"sweeps": sweeps, "tolerance": tolerance, "seed": seed}.items():
        if not value >= 0:  # Also true for NaN.
            raise InputError(f"`{name}` must be >= 0, got {value}.")
    problem = create_problem(unary, edges, weights, pair_costs)
    point_count, label_count = problem.unary.shape
    initial_labels = compute_argmin_labels(problem) if labels is None else validate_labels(problem, labels)
    expansion = AlphaExpansion(problem, initial_labels, validate_locked_mask(problem, locked))
    random = np.random.default_rng(seed)

    current_labels = initial_labels
    sweep_count = 0
    while point_count > 0 and sweep_count < sweeps:
        for move_count, alpha in enumerate(random.permutation(label_count).tolist(), 1):
            expansion.apply_move(alpha)
            if on_move is not None:
                on_move((sweep_count + move_count / label_count) / sweeps)
        sweep_count += 1
        previous_labels = current_labels
        current_labels = expansion.labels
        if np.count_nonzero(current_labels != previous_labels) <= tolerance * point_count:
            break

    changed_points = np.flatnonzero(current_labels != initial_labels).astype(np.uint32)
    energy_before = compute_energy(problem, initial_labels)
    energy_change = compute_energy_change(
        expansion.graph, problem.pair_costs, initial_labels, current_labels, changed_points
    )
    return Solution(
        labels=current_labels.astype(np.int32),
        energy_before=energy_before,
        energy_after=energy_before + energy_change,
        sweeps=sweep_count,
        changed=len(changed_points),
    )


def expand(
    unary: ArrayLike,
    edges: ArrayLike,
    weights: ArrayLike,
    pair_costs: ArrayLike,
    labels: ArrayLike,
    alpha: int,
    locked: ArrayLike | None = None,
) -> np.ndarray:
    """Make one expansion move, in which each point keeps its label or switches to `alpha`.

    Args:
        unary: As in `minimize`.
        edges: As in `minimize`.
        weights: As in `minimize`.
        pair_costs: As in `minimize`.
        labels: The labels before the move.
        alpha: The label that points may switch to.
        locked: A mask of the points that keep their label.

    Returns:
        The labels after the move, as int32.

    Raises:
        InputError: An array is invalid, or `alpha` is not a label.
    """
    problem = create_problem(unary, edges, weights, pair_costs)
    point_count, label_count = problem.unary.shape
    if not 0 <= alpha < label_count:
        raise InputError(f"`alpha` must be a label between 0 and {label_count - 1}, got {alpha}.")
    expansion = AlphaExpansion(problem, validate_labels(problem, labels), validate_locked_mask(problem, locked))
    if point_count > 0:
        expansion.apply_move(int(alpha))
    return expansion.labels.astype(np.int32)


def energy(unary: ArrayLike, edges: ArrayLike, weights: ArrayLike, pair_costs: ArrayLike, labels: ArrayLike) -> int:
    """Compute the energy that `minimize` minimises.

    Args:
        unary: As in `minimize`.
        edges: As in `minimize`.
        weights: As in `minimize`.
        pair_costs: As in `minimize`.
        labels: The label of each point.

    Returns:
        The energy of `labels`.

    Raises:
        InputError: An array is invalid.
    """
    problem = create_problem(unary, edges, weights, pair_costs)
    return compute_energy(problem, validate_labels(problem, labels))
