"""Pseudo-random values computed from coordinates, so that a sample depends on neither point order nor tiling."""

import numpy as np

from pointprior.runtime.jit import inline_kernel, kernel
from pointprior.spatial.constants import GRID_SHIFT

# The hash is a SplitMix64-style mixer. The torch geometry backend computes it from the same constants.
FIRST_MULTIPLIER = 0x9E3779B97F4A7C15
SECOND_MULTIPLIER = 0xBF58476D1CE4E5B9
FIRST_SHIFT = 31
SECOND_SHIFT = 29
HASH_BITS = 64
FRACTION_BITS = 24
"""Bits of the hash that `hash_points` keeps: the precision of a float32."""
MILLIMETRES_PER_METRE = 1000

_FIRST_MULTIPLIER = np.uint64(FIRST_MULTIPLIER)
_SECOND_MULTIPLIER = np.uint64(SECOND_MULTIPLIER)

_COARSE_PATCH_WIDTH = 32
_FINE_PATCH_WIDTH = 2
_COARSE_PATCH_BITS = 28
_FINE_PATCH_BITS = 16
_POINT_BITS = 20


@inline_kernel
def hash_cell(x: float, y: float, z: float, seed: int) -> np.uint64:
    """Return a 64-bit hash of the unit cell that contains (x, y, z)."""
    state = np.uint64(seed)
    for coordinate in (x, y, z):
        state = (state + np.uint64(np.int64(np.floor(coordinate))) + np.uint64(1)) * _FIRST_MULTIPLIER
        state = (state ^ (state >> np.uint64(FIRST_SHIFT))) * _SECOND_MULTIPLIER
        state ^= state >> np.uint64(SECOND_SHIFT)
    return state


@inline_kernel
def _get_high_bits(value: np.uint64, bit_count: int) -> np.uint64:
    return value >> np.uint64(HASH_BITS - bit_count)


@kernel
def hash_points(xyz: np.ndarray, seed: int) -> np.ndarray:
    """Return a uniform float32 in [0, 1) for each point, determined by `seed` and its nearest whole millimetre."""
    hashes = np.empty(len(xyz), np.float32)
    for point in range(len(xyz)):
        x = xyz[point, 0] * MILLIMETRES_PER_METRE + 0.5
        y = xyz[point, 1] * MILLIMETRES_PER_METRE + 0.5
        z = xyz[point, 2] * MILLIMETRES_PER_METRE + 0.5
        hashes[point] = _get_high_bits(hash_cell(x, y, z, seed), FRACTION_BITS) / 2**FRACTION_BITS
    return hashes


@kernel
def compute_patch_ranks(xyz: np.ndarray) -> np.ndarray:
    """Return uint64 sort keys that shuffle 32 m squares, the 2 m squares in each, and the points in those.

    The points with the lowest ranks therefore form contiguous patches at full density.
    """
    ranks = np.empty(len(xyz), np.uint64)
    for point in range(len(xyz)):
        x = xyz[point, 0] + GRID_SHIFT
        y = xyz[point, 1] + GRID_SHIFT
        z = xyz[point, 2] + GRID_SHIFT
        coarse_hash = hash_cell(x / _COARSE_PATCH_WIDTH, y / _COARSE_PATCH_WIDTH, 0.0, 1)
        fine_hash = hash_cell(x / _FINE_PATCH_WIDTH, y / _FINE_PATCH_WIDTH, 0.0, 2)
        point_hash = hash_cell(x * MILLIMETRES_PER_METRE, y * MILLIMETRES_PER_METRE, z * MILLIMETRES_PER_METRE, 3)
        rank = _get_high_bits(coarse_hash, _COARSE_PATCH_BITS)
        rank = (rank << np.uint64(_FINE_PATCH_BITS)) | _get_high_bits(fine_hash, _FINE_PATCH_BITS)
        ranks[point] = (rank << np.uint64(_POINT_BITS)) | _get_high_bits(point_hash, _POINT_BITS)
    return ranks
