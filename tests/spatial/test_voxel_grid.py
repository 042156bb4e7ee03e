import numpy as np
import pytest

from pointprior.spatial.constants import GRID_SHIFT
from pointprior.spatial.voxel_grid import compute_argmin_per_cell, estimate_density, sample_voxels
from support.point_sets import POINT_SETS


def test_voxel_sample_is_independent_of_point_order():
    xyz = POINT_SETS["random"]
    order = np.random.default_rng(1).permutation(len(xyz))
    sample = sample_voxels(xyz, 2.0, seed=0).point_indices
    shuffled_sample = sample_voxels(xyz[order], 2.0, seed=0).point_indices
    assert set(sample) == set(order[shuffled_sample])
    assert len(sample) == len(np.unique((xyz + GRID_SHIFT) // 2, axis=0))


def test_each_point_is_in_the_voxel_of_its_sample():
    xyz = POINT_SETS["random"]
    point_indices, voxel_indices = sample_voxels(xyz, 2.0, seed=0)
    grid_coordinates = (xyz + GRID_SHIFT) // 2
    assert np.array_equal(grid_coordinates[point_indices[voxel_indices]], grid_coordinates)


def test_argmin_returns_the_first_minimum_and_marks_empty_cells():
    cell_indices = np.array([2, 0, 2, 2], np.int32)
    assert compute_argmin_per_cell(cell_indices, 3, np.array([5.0, 9.0, 1.0, 1.0])).tolist() == [1, -1, 2]


@pytest.mark.parametrize("density", [0.05, 0.5, 10])
def test_density_estimate_ignores_unoccupied_area(density):
    width = 32 if density > 1 else 320
    xyz = np.random.default_rng(0).uniform(0, width - 0.01, (int(density * width**2), 3))
    two_distant_squares = np.vstack([xyz, xyz + np.array([6400, 0, 0])])
    assert estimate_density(two_distant_squares) == pytest.approx(density, rel=0.02)
