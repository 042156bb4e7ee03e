"""The output of the refinement."""

from dataclasses import dataclass

import numpy as np

from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.cache import RefinementCache
from pointprior.refinement.energy import Energy
from pointprior.refinement.prediction import Prediction
from pointprior.refinement.smoothing import build_prediction_energy


@dataclass(frozen=True, eq=False)
class RefinementResult:
    """All arrays are in the tree order of `prediction.cloud`."""

    prediction: Prediction
    knowledge: Knowledge
    labels: np.ndarray
    """The final class codes, including the input labels that were kept."""
    class_indices: np.ndarray
    """The classifier's class for each point. It has no meaning for the points of `prediction.excluded_mask`."""
    log_probabilities: np.ndarray
    """After all steps before the MRF. Rows are not normalised."""
    solver_report: dict[str, float]
    """`energy_before` and `energy_after` in the paper's units, and `sweeps`. Empty if the solver did not run."""

    @property
    def kept_mask(self) -> np.ndarray:
        """The points that kept their input label."""
        return self.prediction.kept_mask

    def build_energy(self, cache: RefinementCache | None = None) -> Energy:
        """Return the MRF's energy function, to compare these labels with others."""
        return build_prediction_energy(
            self.log_probabilities, self.prediction, self.knowledge, cache or RefinementCache()
        )
