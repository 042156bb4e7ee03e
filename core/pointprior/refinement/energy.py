"""The MRF's energy, equation 1 of Mei et al., in the integer arrays that the solver takes.

    E(s) = Σ_i 64 · min(−log2 p_i(s_i), 32) + λ · Σ_(i, j) weight(i, j) · cost(s_i, s_j)

The paper scales the first term by each cloud's largest cost. Here the scale is fixed, so that tiles agree.
"""

from typing import NamedTuple

import numpy as np

from pointprior import mrf
from pointprior.refinement.edges import WEIGHT_SCALE, Edges
from pointprior.refinement.log_probabilities import BLOCK_POINTS
from pointprior.runtime.jit import kernel
from pointprior.runtime.thread_pool import parallel_range

UNITS_PER_BIT = 64
MAX_BITS = 32

_MAX_COST_SCALE = 1024
_MAX_INTEGER_COST = 2**18


class Energy(NamedTuple):
    unary: np.ndarray
    edges: Edges
    pair_costs: np.ndarray
    scale: int
    """The integer value of one unit of the paper's unary range of 0 to 2048."""

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The first four arguments of `mrf.minimize` and `mrf.energy`."""
        return self.unary, self.edges.endpoints, self.edges.weights, self.pair_costs

    def evaluate(self, class_indices: np.ndarray) -> float:
        """Return the energy of a labelling, in the paper's units."""
        return mrf.energy(*self.arrays, class_indices) / self.scale

    def evaluate_core(self, class_indices: np.ndarray, core_mask: np.ndarray) -> float:
        """Return the part of the energy that belongs to the points of `core_mask`.

        Each endpoint owns half of its edge, so the parts of a tiling sum to the energy of the whole cloud.
        """
        return _sum_core_energy(*self.arrays, class_indices.astype(np.uint8), core_mask) / self.scale


def build_energy(log_probabilities: np.ndarray, edges: Edges, strength: float, pair_costs: np.ndarray) -> Energy:
    """Quantise the energy. λ is folded into the pair costs, at the finest scale that does not overflow."""
    costs = strength * pair_costs
    cost_scale = int(np.clip(_MAX_INTEGER_COST // max(costs.max(initial=0), 1), 1, _MAX_COST_SCALE))
    scale = WEIGHT_SCALE * cost_scale
    cost_per_log_probability = np.float32(-scale * UNITS_PER_BIT / np.log(2))
    max_unary_cost = np.float32(scale * UNITS_PER_BIT * MAX_BITS)
    unary = np.empty(log_probabilities.shape, np.int32)

    def quantize_block(start: int, stop: int) -> None:
        unary[start:stop] = np.minimum(log_probabilities[start:stop] * cost_per_log_probability, max_unary_cost)

    parallel_range(quantize_block, len(unary), chunk_size=BLOCK_POINTS)
    return Energy(unary, edges, np.rint(costs * cost_scale).astype(np.int64), scale)


@kernel
def _sum_core_energy(
    unary: np.ndarray,
    endpoints: np.ndarray,
    weights: np.ndarray,
    pair_costs: np.ndarray,
    class_indices: np.ndarray,
    core_mask: np.ndarray,
) -> float:
    unary_sum = 0
    for point in range(len(unary)):
        if core_mask[point]:
            unary_sum += unary[point, class_indices[point]]
    pairwise_sum = 0.0
    for edge in range(len(endpoints)):
        first = np.uint32(endpoints[edge, 0])
        second = np.uint32(endpoints[edge, 1])
        cost = pair_costs[class_indices[first], class_indices[second]]
        if cost:
            pairwise_sum += weights[edge] * cost * (0.5 * core_mask[first] + 0.5 * core_mask[second])
    return unary_sum + pairwise_sum
