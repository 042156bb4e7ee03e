"""Features of the covariance of the points within a radius, with CloudCompare's formulas.

For each leaf of the k-d tree, the points of all nearby leaves are copied into a contiguous candidate buffer. Each
point of the leaf then accumulates its moments over that buffer in one vectorised loop, in which candidates outside
the radius have weight 0. The 3×3 eigenproblem is solved in closed form.
"""

from collections.abc import Sequence

import numpy as np

from pointprior.point_features.registry import COVARIANCE_FEATURES
from pointprior.runtime.jit import fastmath_kernel, inline_kernel, kernel
from pointprior.runtime.thread_pool import parallel_range
from pointprior.spatial.constants import RADIUS_TOLERANCE
from pointprior.spatial.indexed_cloud import IndexedCloud
from pointprior.spatial.kdtree import (
    FIRST_CHILD,
    LEAF_SIZE,
    MAX_DEPTH,
    START,
    STOP,
    KdTree,
    compute_squared_box_distance,
)

MIN_NEIGHBOUR_COUNT = 3
MIN_EIGENVALUE_SUM = 1e-12
"""A neighbourhood below either minimum is degenerate: its eigenvalue features are 0 and its normal is (0, 0, 1)."""
COLLINEARITY_TOLERANCE = 1e-6
"""Relative norm of the adjugate below which the points are collinear and the normal is undefined."""
EPSILON = 1e-30

(
    _NEIGHBOUR_COUNT,
    _HEIGHT_VARIATION,
    _LINEARITY,
    _PLANARITY,
    _SPHERICITY,
    _ANISOTROPY,
    _OMNIVARIANCE,
    _EIGENENTROPY,
    _EIGENVALUE_SUM,
    _SURFACE_VARIATION,
    _VERTICALITY,
    _ROUGHNESS,
    _NORMAL_X,
    _NORMAL_Y,
    _NORMAL_Z,
) = range(len(COVARIANCE_FEATURES))

_WEIGHT_ROW = 3  # of the candidate buffer, after x, y and z
_CANDIDATE_ALIGNMENT = 64  # the candidate count is padded to a multiple of this, so no scalar remainder loop runs
_INITIAL_CANDIDATE_CAPACITY = 1040
_LEAVES_PER_CHUNK = 512


def compute_cloud_covariance_features(
    cloud: IndexedCloud, names: Sequence[str], radius: float
) -> dict[str, np.ndarray]:
    """The registry's `FeatureFunction` for `compute_covariance_features`."""
    return dict(zip(names, compute_covariance_features(cloud.tree, names, radius), strict=True))


def compute_covariance_features(tree: KdTree, names: Sequence[str], radius: float) -> np.ndarray:
    """Return a (names, points) float32 array in tree order. `names` are members of `COVARIANCE_FEATURES`."""
    feature_indices = np.array([COVARIANCE_FEATURES.index(name) for name in names], np.int64)
    values = np.empty((len(names), tree.size), np.float32)
    squared_radius = np.float32((radius + RADIUS_TOLERANCE) ** 2)
    arguments = (tree, squared_radius, feature_indices, values)
    parallel_range(_compute_leaf_features, len(tree.leaves), *arguments, chunk_size=_LEAVES_PER_CHUNK)
    return values


@kernel
def _collect_candidates(
    tree: KdTree, leaf: int, squared_radius: np.float32, stack: np.ndarray, candidates: np.ndarray
) -> int:
    """Copy the points near `leaf` into `candidates`, and return their count even if it exceeds the capacity."""
    candidate_count = 0
    stack[0] = 0
    stack_size = 1
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        if compute_squared_box_distance(tree.boxes, node, tree.boxes, leaf) > squared_radius:
            continue
        child = tree.nodes[node, FIRST_CHILD]
        if child:
            stack[stack_size] = child + 1
            stack[stack_size + 1] = child
            stack_size += 2
            continue
        start = tree.nodes[node, START]
        copy_count = tree.nodes[node, STOP] - start
        weight = 1
        if copy_count > LEAF_SIZE:  # one weighted candidate represents all duplicates of an oversized leaf
            weight = copy_count
            copy_count = 1
        if candidate_count + copy_count + _CANDIDATE_ALIGNMENT <= candidates.shape[1]:
            for axis in range(3):
                for offset in range(copy_count):
                    # Unsigned indices skip numba's check for negative indices.
                    coordinate = tree.coordinates[axis, np.uint64(start + offset)]
                    candidates[axis, np.uint64(candidate_count + offset)] = coordinate
            candidates[_WEIGHT_ROW, candidate_count : candidate_count + copy_count] = weight
        candidate_count += copy_count
    return candidate_count


@inline_kernel
def _accumulate_moments(
    candidates: np.ndarray, count: int, x: np.float32, y: np.float32, z: np.float32, squared_radius: np.float32
) -> tuple:
    """Return the sums of 1, x, y, z, xx, xy, xz, yy, yz and zz over the neighbours, relative to (x, y, z)."""
    total_weight = sum_x = sum_y = sum_z = np.float32(0)
    sum_xx = sum_xy = sum_xz = sum_yy = sum_yz = sum_zz = np.float32(0)
    for index in range(count):
        dx = candidates[0, index] - x
        dy = candidates[1, index] - y
        dz = candidates[2, index] - z
        weight = candidates[_WEIGHT_ROW, index] * np.float32(dx * dx + dy * dy + dz * dz <= squared_radius)
        weighted_dx = weight * dx
        weighted_dy = weight * dy
        weighted_dz = weight * dz
        total_weight = total_weight + weight
        sum_x = sum_x + weighted_dx
        sum_y = sum_y + weighted_dy
        sum_z = sum_z + weighted_dz
        sum_xx = sum_xx + weighted_dx * dx
        sum_xy = sum_xy + weighted_dx * dy
        sum_xz = sum_xz + weighted_dx * dz
        sum_yy = sum_yy + weighted_dy * dy
        sum_yz = sum_yz + weighted_dy * dz
        sum_zz = sum_zz + weighted_dz * dz
    return total_weight, sum_x, sum_y, sum_z, sum_xx, sum_xy, sum_xz, sum_yy, sum_yz, sum_zz


@inline_kernel
def _compute_covariance(moments: tuple, count: float) -> tuple:
    """Return the mean's x, y and z, followed by the covariance's xx, xy, xz, yy, yz and zz."""
    _, sum_x, sum_y, sum_z, sum_xx, sum_xy, sum_xz, sum_yy, sum_yz, sum_zz = moments
    mean_x = sum_x / count
    mean_y = sum_y / count
    mean_z = sum_z / count
    xx = sum_xx / count - mean_x * mean_x
    xy = sum_xy / count - mean_x * mean_y
    xz = sum_xz / count - mean_x * mean_z
    yy = sum_yy / count - mean_y * mean_y
    yz = sum_yz / count - mean_y * mean_z
    zz = sum_zz / count - mean_z * mean_z
    return mean_x, mean_y, mean_z, xx, xy, xz, yy, yz, zz


@inline_kernel
def compute_eigenvalues(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple[float, float, float]:
    """Return the eigenvalues in descending order, by the trigonometric solution of the characteristic cubic."""
    mean = (xx + yy + zz) / 3
    # The diagonal of the traceless matrix.
    a, b, c = xx - mean, yy - mean, zz - mean
    scale = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + EPSILON
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    triple_angle_cosine = min(max(determinant / (2 * scale**3), -1.0), 1.0)
    cosine = np.cos(np.arccos(triple_angle_cosine) / 3)
    largest = mean + 2 * scale * cosine
    smallest = max(mean - scale * (cosine + np.sqrt(3 * max(1 - cosine * cosine, 0.0))), 0.0)
    middle = min(max(3 * mean - largest - smallest, smallest), largest)
    return largest, middle, smallest


@inline_kernel
def compute_null_vector(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple[float, float, float]:
    """Return the unit null vector with z >= 0 of a singular symmetric matrix: the largest row of its adjugate."""
    adjugate_xx = yy * zz - yz * yz
    adjugate_yy = xx * zz - xz * xz
    adjugate_zz = xx * yy - xy * xy
    adjugate_xy = xz * yz - xy * zz
    adjugate_xz = xy * yz - xz * yy
    adjugate_yz = xy * xz - xx * yz
    if adjugate_zz >= max(adjugate_xx, adjugate_yy):
        largest_row = (adjugate_xz, adjugate_yz, adjugate_zz)
    elif adjugate_xx >= adjugate_yy:
        largest_row = (adjugate_xx, adjugate_xy, adjugate_xz)
    else:
        largest_row = (adjugate_xy, adjugate_yy, adjugate_yz)
    x, y, z = largest_row
    length = np.sqrt(x * x + y * y + z * z)
    if length <= COLLINEARITY_TOLERANCE * (xx + yy + zz) ** 2:
        return 0.0, 0.0, 1.0
    scale = (1 if z >= 0 else -1) / length
    return x * scale, y * scale, z * scale


@inline_kernel
def _evaluate_features(moments: tuple, needs_logarithms: bool, needs_roughness: bool, features: np.ndarray) -> None:
    """Fill `features` in the order of `COVARIANCE_FEATURES`."""
    count = np.float64(moments[0])
    _, _, _, xx, xy, xz, yy, yz, zz = _compute_covariance(moments, count)
    eigenvalue_sum = xx + yy + zz
    features[_NEIGHBOUR_COUNT] = count
    features[_HEIGHT_VARIATION] = np.sqrt(max(zz, 0.0))
    if count < MIN_NEIGHBOUR_COUNT or eigenvalue_sum < MIN_EIGENVALUE_SUM:
        features[_LINEARITY:_NORMAL_Z] = 0.0
        features[_NORMAL_Z] = 1.0
        return

    largest, middle, smallest = compute_eigenvalues(xx, xy, xz, yy, yz, zz)
    normal_x, normal_y, normal_z = compute_null_vector(xx - smallest, xy, xz, yy - smallest, yz, zz - smallest)
    features[_LINEARITY] = (largest - middle) / largest
    features[_PLANARITY] = (middle - smallest) / largest
    features[_SPHERICITY] = smallest / largest
    features[_ANISOTROPY] = (largest - smallest) / largest
    if needs_logarithms:
        features[_OMNIVARIANCE] = np.cbrt(largest * middle * smallest)
        features[_EIGENENTROPY] = -(
            largest * np.log(largest)
            + middle * np.log(max(middle, EPSILON))
            + smallest * np.log(max(smallest, EPSILON))
        )
    features[_EIGENVALUE_SUM] = eigenvalue_sum
    features[_SURFACE_VARIATION] = smallest / eigenvalue_sum
    features[_VERTICALITY] = 1 - normal_z
    features[_NORMAL_X] = normal_x
    features[_NORMAL_Y] = normal_y
    features[_NORMAL_Z] = normal_z
    features[_ROUGHNESS] = 0.0
    if needs_roughness and count > MIN_NEIGHBOUR_COUNT:
        features[_ROUGHNESS] = _compute_roughness(moments, count - 1)


@inline_kernel
def _compute_roughness(moments: tuple, other_count: float) -> float:
    """Return the distance to the plane fitted to the other neighbours. The point itself adds only to the count."""
    mean_x, mean_y, mean_z, xx, xy, xz, yy, yz, zz = _compute_covariance(moments, other_count)
    _, _, smallest = compute_eigenvalues(xx, xy, xz, yy, yz, zz)
    normal_x, normal_y, normal_z = compute_null_vector(xx - smallest, xy, xz, yy - smallest, yz, zz - smallest)
    return abs(mean_x * normal_x + mean_y * normal_y + mean_z * normal_z)


@fastmath_kernel
def _compute_leaf_features(
    first_leaf: int,
    stop_leaf: int,
    tree: KdTree,
    squared_radius: np.float32,
    feature_indices: np.ndarray,
    values: np.ndarray,
) -> None:
    stack = np.empty(MAX_DEPTH, np.int32)
    candidates = np.zeros((_WEIGHT_ROW + 1, _INITIAL_CANDIDATE_CAPACITY), np.float32)
    features = np.empty(len(COVARIANCE_FEATURES))
    # These features are expensive, so they are evaluated only on request.
    needs_logarithms = _OMNIVARIANCE in feature_indices or _EIGENENTROPY in feature_indices
    needs_roughness = _ROUGHNESS in feature_indices
    for leaf in tree.leaves[first_leaf:stop_leaf]:
        count = _collect_candidates(tree, leaf, squared_radius, stack, candidates)
        if count + _CANDIDATE_ALIGNMENT > candidates.shape[1]:
            candidates = np.zeros((_WEIGHT_ROW + 1, 2 * count + _CANDIDATE_ALIGNMENT), np.float32)
            _collect_candidates(tree, leaf, squared_radius, stack, candidates)
        candidates[_WEIGHT_ROW, count : count + _CANDIDATE_ALIGNMENT] = 0
        padded_count = -(-count // _CANDIDATE_ALIGNMENT) * _CANDIDATE_ALIGNMENT
        start = tree.nodes[leaf, START]
        for point in range(start, tree.nodes[leaf, STOP]):
            if point < start + LEAF_SIZE:  # the remaining points of an oversized leaf are duplicates
                x, y, z = tree.coordinates[0, point], tree.coordinates[1, point], tree.coordinates[2, point]
                moments = _accumulate_moments(candidates, padded_count, x, y, z, squared_radius)
                _evaluate_features(moments, needs_logarithms, needs_roughness, features)
            for row in range(len(feature_indices)):
                values[row, point] = features[feature_indices[row]]
