"""Each kernel against a reference implementation."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.stats import binned_statistic_2d

from pointprior.elevation.block_store import BlockStore
from pointprior.elevation.cells import load_window_cells, reduce_to_cells
from pointprior.elevation.grid import Window
from pointprior.elevation.surfaces import compute_coverage_mask
from pointprior.elevation.triangulation import build_alpha_shape
from pointprior.runtime.array_store import ArrayStore

pytestmark = pytest.mark.parametrize("seed", range(3))


def test_cell_statistics_match_scipy(seed):
    generator = np.random.default_rng(seed)
    xyz = generator.uniform(-12, 12, (2000, 3))
    ground_mask = generator.random(len(xyz)) < 0.5
    cells = BlockStore(ArrayStore())
    for indices in np.array_split(np.arange(len(xyz)), 3):
        cells.add_records(reduce_to_cells(xyz[indices], ground_mask[indices]))
    ground, highest = load_window_cells(cells, Window(-10, -10, 10, 10))

    def compute_binned(points, values, statistic):
        return binned_statistic_2d(points[:, 1], points[:, 0], values, statistic, [np.arange(-10, 11)] * 2).statistic

    ground_xyz = xyz[ground_mask]
    for values, point_values in zip(ground[1:], [*(ground_xyz[:, :2] % 1).T, ground_xyz[:, 2]], strict=True):
        expected = compute_binned(ground_xyz, point_values, "mean")
        np.testing.assert_allclose(np.where(ground.mask, values, np.nan), expected, atol=1e-4)
    np.testing.assert_allclose(
        np.where(highest.mask, highest.z, np.nan), compute_binned(xyz, xyz[:, 2], "max"), atol=1e-4
    )
    vertices = highest.select_vertices(highest.mask) - [10, 10, 0]
    assert np.abs(vertices[:, None] - xyz).max(axis=2).min(axis=1).max() < 1e-4


def test_unlimited_alpha_shape_matches_scipy(seed):
    vertices = np.random.default_rng(seed).uniform(-5, 35, (60, 3))
    values = np.full((30, 40), np.nan)
    build_alpha_shape(vertices, np.inf).fill_cells(values, np.ones(values.shape, bool))
    rows, columns = np.indices(values.shape) + 0.5
    np.testing.assert_allclose(values, LinearNDInterpolator(vertices[:, :2], vertices[:, 2])(columns, rows))


def test_coverage_matches_binary_closing(seed):
    occupied_mask = np.pad(np.random.default_rng(seed).random((40, 40)) < 0.05, 8)
    disc = np.hypot(*np.mgrid[-3:4, -3:4]) <= 3.5
    np.testing.assert_array_equal(
        compute_coverage_mask(occupied_mask, 3.5), ndimage.binary_closing(occupied_mask, disc)
    )
