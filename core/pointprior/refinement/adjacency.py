"""Derives pair costs from how often two classes are adjacent."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.runtime.jit import kernel

ADJACENCY_NEIGHBOURS = 10
# Half the highest derived cost, so that inserting a third class between two others never lowers the energy.
NEUTRAL_COST = 0.5

_ZERO_COST_RATE = 0.2
_FULL_COST_RATE = 0.002
# Pseudo-counts, which give a class with few points a low cost.
_PAIR_PSEUDO_COUNT = 1
_TOTAL_PSEUDO_COUNT = 10
_COST_DECIMALS = 3


@kernel
def count_adjacencies(neighbour_indices: np.ndarray, class_indices: np.ndarray, class_count: int) -> np.ndarray:
    """Count the (point, neighbour) pairs for each pair of classes. Points with a negative class index are skipped."""
    # Row and column 0 collect the skipped points, which avoids a branch.
    counts = np.zeros((class_count + 1, class_count + 1), np.int64)
    for point in range(len(neighbour_indices)):
        row = max(class_indices[point] + 1, 0)
        for neighbour in neighbour_indices[point]:
            counts[row, max(class_indices[neighbour] + 1, 0)] += 1
    return counts[1:, 1:].copy()


def compute_adjacency_costs(adjacency_counts: np.ndarray) -> np.ndarray:
    """Return symmetric costs from 0 to 1 that fall with the logarithm of the adjacency rate.

    The rate of a pair is the fraction of the smaller class's neighbours that belong to the other class.
    """
    symmetric_counts = adjacency_counts + adjacency_counts.T
    class_totals = symmetric_counts.sum(1)
    smaller_totals = np.minimum(class_totals[:, None], class_totals)
    rates = (symmetric_counts + _PAIR_PSEUDO_COUNT) / (smaller_totals + _TOTAL_PSEUDO_COUNT)
    costs = np.clip(np.log(_ZERO_COST_RATE / rates) / np.log(_ZERO_COST_RATE / _FULL_COST_RATE), 0, 1)
    np.fill_diagonal(costs, 0)
    return costs


def build_cost_table(
    costs: np.ndarray, codes: Sequence[int], scheme: ClassScheme, default_cost: float
) -> dict[str, dict[str, float]]:
    """Convert the upper triangle of `costs` to a `smoothing.costs` table, omitting the pairs of `default_cost`."""
    names = [scheme.get_identifier(code) for code in codes]
    table: dict[str, dict[str, float]] = {}
    for first, second in combinations(range(len(codes)), 2):
        cost = round(float(costs[first, second]), _COST_DECIMALS)
        if cost != default_cost:
            table.setdefault(names[first], {})[names[second]] = cost
    return table
