import numpy as np

from pointprior.runtime import simd
from pointprior.runtime.jit import kernel


@kernel
def apply_exp(values):
    for offset in range(0, len(values), simd.LANE_COUNT):
        simd.store_vector(values, offset, simd.compute_exp(simd.load_vector(values, offset)))


@kernel
def accumulate_block(output, left, right):
    simd.accumulate_matrix_product(output, 0, left, 0, left.shape[1], 1, right, 0, left.shape[1])


def test_exp_matches_numpy():
    values = np.linspace(-40, 0, 100 * simd.LANE_COUNT, dtype=np.float32)
    expected = np.exp(values.astype(np.float64))
    apply_exp(values)
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_matrix_product_matches_numpy():
    random = np.random.default_rng(0)
    left = random.random((simd.BLOCK_ROW_COUNT, 7), np.float32)
    right = random.random((7, simd.LANE_COUNT), np.float32)
    output = np.ones((simd.BLOCK_ROW_COUNT, simd.LANE_COUNT), np.float32)
    accumulate_block(output, left, right)
    np.testing.assert_allclose(output, 1 + left @ right, rtol=1e-6)
