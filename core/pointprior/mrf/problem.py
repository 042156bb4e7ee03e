"""The arrays that define the energy (equation 5 of Mei et al.), their validation, and the energy of a labelling."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pointprior.runtime.errors import InputError
from pointprior.runtime.jit import kernel
from pointprior.runtime.thread_pool import parallel_map, parallel_range

MAX_LABELS = 64
"""A set of labels is a bit mask in one 64-bit word."""
MAX_ELEMENT_COUNT = 2**31 - 1
"""The limit on points and on edges. Indices of points and of arcs, two per edge, are 32-bit."""
MAX_ENERGY = 2**59
"""Moves double every cost and add up to four terms, which must not overflow int64."""

_UNARY_CHUNK_SIZE = 1 << 18
_EDGE_CHUNK_SIZE = 1 << 20


class Problem(NamedTuple):
    """Validated, C-contiguous arrays."""

    unary: np.ndarray  # (point count, label count), int32 or int64
    edges: np.ndarray  # (edge count, 2), uint32
    weights: np.ndarray  # (edge count,), int32 or int64
    pair_costs: np.ndarray  # (label count, label count), int64
    max_weight: int


def create_problem(unary: ArrayLike, edges: ArrayLike, weights: ArrayLike, pair_costs: ArrayLike) -> Problem:
    """Validate the arrays. The kernels check no bounds, so every index must be checked here."""
    unary = _validate_integer_array("unary", unary, (None, None))
    point_count, label_count = unary.shape
    edges = _validate_integer_array("edges", edges, (None, 2))
    edge_count = len(edges)
    weights = _validate_integer_array("weights", weights, (edge_count,))
    pair_costs = _validate_integer_array("pair_costs", pair_costs, (label_count, label_count)).astype(np.int64)
    if not 1 <= label_count <= MAX_LABELS:
        raise InputError(f"`unary` must have 1 to {MAX_LABELS} columns, one per label, got {label_count}.")
    if max(point_count, edge_count) > MAX_ELEMENT_COUNT:
        raise InputError(
            f"`unary` and `edges` must have fewer than 2^31 rows, got {point_count:,} and {edge_count:,}; "
            "split the problem"
        )

    flat_arrays = [array.ravel() for array in (edges, unary, weights, pair_costs)]
    endpoint_range, unary_range, weight_range, pair_cost_range = parallel_map(_compute_value_range, flat_arrays)
    min_endpoint, max_endpoint = endpoint_range
    if edge_count > 0 and (min_endpoint < 0 or max_endpoint >= point_count):
        invalid_endpoint = min_endpoint if min_endpoint < 0 else max_endpoint
        raise InputError(
            f"`edges` has the point index {invalid_endpoint}, outside 0 to {point_count - 1}; index the rows of `unary`"
        )
    min_weight, max_weight = weight_range
    if min_weight < 0:
        raise InputError(f"`weights` must not be negative, got {min_weight}; put negative costs in `pair_costs`")
    unary_bound = max(map(abs, unary_range)) * point_count
    pairwise_bound = max_weight * max(map(abs, pair_cost_range)) * edge_count
    if unary_bound + pairwise_bound >= MAX_ENERGY:
        raise InputError(
            f"the costs are too large to be summed exactly: the energy could reach {unary_bound + pairwise_bound:.3g}, "
            "and must stay below 2^59; scale down `unary`, and `weights` or `pair_costs`"
        )
    unsigned_edges = edges.astype(np.int32, copy=False).view(np.uint32)
    return Problem(unary, unsigned_edges, weights, pair_costs, max_weight)


def validate_labels(problem: Problem, labels: ArrayLike) -> np.ndarray:
    """Return `labels` as a new uint8 array."""
    point_count, label_count = problem.unary.shape
    array = _validate_integer_array("labels", labels, (point_count,))
    if point_count > 0 and (array.min() < 0 or array.max() >= label_count):
        raise InputError(
            f"`labels` must be between 0 and {label_count - 1}, got {array.min()} to {array.max()}; "
            "index the columns of `unary`"
        )
    return array.astype(np.uint8)


def validate_locked_mask(problem: Problem, locked: ArrayLike | None) -> np.ndarray:
    """Return `locked` as a boolean array. `None` locks no point."""
    point_count = len(problem.unary)
    if locked is None:
        return np.zeros(point_count, bool)
    return _validate_integer_array("locked", locked, (point_count,)) != 0


def compute_argmin_labels(problem: Problem) -> np.ndarray:
    """Return each point's label of lowest unary cost."""
    labels = np.empty(len(problem.unary), np.uint8)
    parallel_range(_fill_argmin_labels, len(labels), problem.unary, labels)
    return labels


def compute_energy(problem: Problem, labels: np.ndarray) -> int:
    """Return the energy of the validated `labels`."""
    edge_count = len(problem.edges)
    unary_sums = parallel_range(_sum_unary_costs, len(labels), problem, labels, chunk_size=_UNARY_CHUNK_SIZE)
    pairwise_sums = parallel_range(_sum_pairwise_costs, edge_count, problem, labels, chunk_size=_EDGE_CHUNK_SIZE)
    return sum(unary_sums) + sum(pairwise_sums)


def _validate_integer_array(name: str, values: ArrayLike, expected_shape: tuple[int | None, ...]) -> np.ndarray:
    """Return `values` as a contiguous int32 or int64 array. `None` in `expected_shape` accepts any size."""
    array = np.asarray(values)
    if array.size == 0 and array.ndim < len(expected_shape):  # An empty list stands for an array with no rows.
        array = array.reshape([0, *(size or 0 for size in expected_shape[1:])])
    if not _matches_shape(array.shape, expected_shape):
        expected_sizes = ", ".join("any" if size is None else str(size) for size in expected_shape)
        raise InputError(f"`{name}` must have shape ({expected_sizes}), got {array.shape}.")
    if array.size > 0 and array.dtype.kind not in "iub":
        raise InputError(f"`{name}` must hold integers, got {array.dtype}; scale it and round it")
    if array.dtype == np.uint64 and array.max(initial=0) > MAX_ENERGY:
        raise InputError(f"`{name}` has the value {array.max()}, too large to be summed exactly; scale it down")
    return np.ascontiguousarray(array, np.int32 if np.can_cast(array.dtype, np.int32) else np.int64)


def _matches_shape(shape: tuple[int, ...], expected_shape: tuple[int | None, ...]) -> bool:
    if len(shape) != len(expected_shape):
        return False
    return all(expected in (None, size) for size, expected in zip(shape, expected_shape, strict=True))


@kernel
def _compute_value_range(values: np.ndarray) -> tuple[int, int]:
    """Return the minimum and the maximum of `values` and 0, in one pass."""
    minimum = values.dtype.type(0)
    maximum = values.dtype.type(0)
    for index in range(len(values)):
        minimum = min(minimum, values[index])
        maximum = max(maximum, values[index])
    return minimum, maximum


@kernel
def _fill_argmin_labels(start: int, stop: int, unary: np.ndarray, labels: np.ndarray) -> None:
    for point in range(np.uint32(start), np.uint32(stop)):
        min_cost = unary[point, 0]
        best_label = 0
        for label in range(unary.shape[1]):
            if unary[point, label] < min_cost:
                min_cost = unary[point, label]
                best_label = label
        labels[point] = best_label


@kernel
def _sum_unary_costs(start: int, stop: int, problem: Problem, labels: np.ndarray) -> int:
    total = 0
    for point in range(np.uint32(start), np.uint32(stop)):
        total += problem.unary[point, labels[point]]
    return total


@kernel
def _sum_pairwise_costs(start: int, stop: int, problem: Problem, labels: np.ndarray) -> int:
    edges = problem.edges[start:stop]
    weights = problem.weights[start:stop]
    total = 0
    for edge in range(len(edges)):
        total += weights[edge] * problem.pair_costs[labels[edges[edge, 0]], labels[edges[edge, 1]]]
    return total
