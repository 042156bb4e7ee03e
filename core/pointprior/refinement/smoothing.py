"""Smooths the labels by minimising the MRF's energy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointprior import mrf
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.cache import RefinementCache
from pointprior.refinement.constraints import select_starting_labels
from pointprior.refinement.energy import Energy, build_energy
from pointprior.refinement.prediction import Prediction


class SmoothedLabels(NamedTuple):
    class_indices: np.ndarray
    solver_report: dict[str, float]
    """`energy_before` and `energy_after` in the paper's units, and `sweeps`. Empty if the solver did not run."""


def build_prediction_energy(
    log_probabilities: np.ndarray, prediction: Prediction, knowledge: Knowledge, cache: RefinementCache
) -> Energy:
    """Return the energy that `knowledge` defines for these log-probabilities."""
    smoothing = knowledge.smoothing
    pair_costs = smoothing.build_pair_costs(knowledge.scheme, prediction.codes)
    return build_energy(log_probabilities, cache.get_edges(prediction, knowledge), smoothing.strength, pair_costs)


def minimize_energy(
    log_probabilities: np.ndarray,
    prediction: Prediction,
    knowledge: Knowledge,
    cache: RefinementCache,
    seed: int,
    core_indices: np.ndarray | None,
    on_move: Callable[[float], object],
) -> SmoothedLabels:
    """Run the solver from the most probable labels. The reported energies count only `core_indices`, if given."""
    smoothing = knowledge.smoothing
    start = select_starting_labels(log_probabilities, prediction, knowledge)
    point_count = len(start.class_indices)
    if not smoothing.strength or not point_count:
        return SmoothedLabels(start.class_indices, {})

    energy = build_prediction_energy(log_probabilities, prediction, knowledge, cache)
    solution = mrf.minimize(
        *energy.arrays,
        start.class_indices,
        start.fixed_mask,
        sweeps=smoothing.sweeps,
        tolerance=smoothing.tolerance,
        seed=seed,
        on_move=on_move,
    )
    if core_indices is None or len(core_indices) == point_count:
        energy_before = solution.energy_before / energy.scale
        energy_after = solution.energy_after / energy.scale
    else:
        core_mask = np.zeros(point_count, bool)
        core_mask[core_indices] = True
        energy_before = energy.evaluate_core(start.class_indices, core_mask)
        energy_after = energy.evaluate_core(solution.labels, core_mask)
    report = {"energy_before": energy_before, "energy_after": energy_after, "sweeps": solution.sweeps}
    return SmoothedLabels(solution.labels, report)
