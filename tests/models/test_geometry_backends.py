import numpy as np
import pytest
import torch

from pointprior.models.geometry_backends import torch_backend
from pointprior.models.geometry_backends.numba_backend import NUMBA_BACKEND
from pointprior.point_features.registry import COVARIANCE_FEATURES


def create_degenerate_points(point_count):
    """Return a slab that contains a line, a group of duplicates and an outlier."""
    points = np.random.default_rng(point_count).uniform(0, 1 + point_count**0.5 / 3, (point_count, 3)) * [1, 1, 0.1]
    points[: point_count // 10, 1:] = 1
    points[point_count // 2 : point_count // 2 + point_count // 20] = 2
    points[-1] = 500
    return torch.from_numpy(points.round(3))


def compute_geometry(backend, points):
    """Return each point's voxel sample, neighbour distances and covariance features, in input order."""
    map_coordinates = points + torch.tensor([-5e5, 66e5, 0])
    point_indices, voxel_indices = backend.grid.sample_voxels(map_coordinates, 0.4, 2**31 - 1)
    results = [point_indices[voxel_indices].long()]

    dense_index = backend.build_index(points)
    input_order = dense_index.order.argsort()
    for reference_index, k in ((dense_index, 12), (backend.build_index(points[::7]), 3)):
        indices, distances = reference_index.find_nearest(k, dense_index)
        offsets = reference_index.points[indices] - dense_index.points[:, None]
        assert torch.allclose(offsets.norm(dim=2), distances, atol=1e-4)
        results.append(distances[input_order])
    results.append(dense_index.compute_covariance_features(COVARIANCE_FEATURES, 0.8).T[input_order])
    return results


@pytest.mark.parametrize("point_count", [1, 5, 65, 3000])
def test_torch_backend_matches_numba_backend(point_count, monkeypatch):
    monkeypatch.setattr(torch_backend, "MAX_PAIRS_PER_CHUNK", 200_000)
    points = create_degenerate_points(point_count)
    expected_sample, *expected_values = compute_geometry(NUMBA_BACKEND, points)
    actual_sample, *actual_values = compute_geometry(torch_backend.TORCH_BACKEND, points)
    assert torch.equal(actual_sample, expected_sample)
    for actual, expected in zip(actual_values, expected_values, strict=True):
        assert torch.isclose(expected, actual, atol=2e-3).float().mean(0).min() >= 0.995
