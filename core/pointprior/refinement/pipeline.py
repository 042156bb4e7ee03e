"""The refinement method. `classify`, `refine`, `sweep`, `fit` and the report all call `refine_prediction`.

    probabilities -> calibration -> map layers -> rules (KENN) -> small-class boosts -> height bands
        -> MRF -> frozen classes -> assignments -> labels

To add a step, write a function from (log_probabilities, prediction, knowledge) to log-probabilities, and add its line.
Per-point inputs belong in `Prediction`, and settings in `Knowledge`; `RefinementCache` is keyed by both.
"""

import numpy as np

from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.assignments import apply_assignments
from pointprior.refinement.boosts import apply_boosts
from pointprior.refinement.cache import RefinementCache
from pointprior.refinement.calibration import calibrate_probabilities
from pointprior.refinement.constraints import apply_locks, protect_classes, restore_kept_labels
from pointprior.refinement.freezing import enforce_frozen_classes
from pointprior.refinement.height_bands import apply_height_bands, enforce_height_bands
from pointprior.refinement.map_evidence.evidence import apply_map_layers
from pointprior.refinement.prediction import Prediction
from pointprior.refinement.result import RefinementResult
from pointprior.refinement.rules import apply_rules
from pointprior.refinement.smoothing import minimize_energy
from pointprior.runtime.allocator import release_free_memory
from pointprior.runtime.progress import Progress

_MIN_POINTS_TO_RELEASE_MEMORY = 800_000  # the MRF is the peak of a full tile


def refine_prediction(
    prediction: Prediction,
    knowledge: Knowledge,
    *,
    seed: int = 0,
    progress: Progress | None = None,
    core_indices: np.ndarray | None = None,
    cache: RefinementCache | None = None,
) -> RefinementResult:
    """Correct a prediction with knowledge.

    Args:
        prediction: The classifier's probabilities and the locks.
        knowledge: The settings of every step.
        seed: Determines the order of the solver's moves.
        progress: Receives the stages "rules" and "smoothing".
        core_indices: The points that the reported energies count: a tile without its buffer. Default: all.
        cache: Reuses intermediate arrays between calls with the same prediction.
    """
    progress = progress or Progress()
    cache = cache or RefinementCache()

    with progress.track_stage("rules"):
        log_probabilities = cache.find_log_probabilities(prediction, knowledge)
        if log_probabilities is None:
            log_probabilities = calibrate_probabilities(prediction.probabilities, prediction.codes, knowledge)
            log_probabilities, informed_prediction = apply_map_layers(log_probabilities, prediction, knowledge)
            log_probabilities = apply_locks(log_probabilities, prediction)
            log_probabilities = apply_rules(log_probabilities, informed_prediction, knowledge)
            log_probabilities = apply_boosts(log_probabilities, informed_prediction, knowledge)
            log_probabilities = protect_classes(log_probabilities, prediction, knowledge)
            log_probabilities = apply_height_bands(log_probabilities, informed_prediction, knowledge)
            cache.store_log_probabilities(prediction, knowledge, log_probabilities)

    if len(log_probabilities) >= _MIN_POINTS_TO_RELEASE_MEMORY:
        release_free_memory()

    with progress.track_stage("smoothing"):
        class_indices, solver_report = minimize_energy(
            log_probabilities, prediction, knowledge, cache, seed, core_indices, progress.report
        )
        labels = restore_kept_labels(class_indices, prediction)
        result = RefinementResult(prediction, knowledge, labels, class_indices, log_probabilities, solver_report)
        result = enforce_frozen_classes(result)
        result = enforce_height_bands(result)
        return apply_assignments(result)
