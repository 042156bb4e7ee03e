"""The `relative_elevation` feature on constructed and simulated scenes."""

import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.point_features.feature_cloud import FeatureCloud


def compute_relative_elevation(xyz):
    cloud = FeatureCloud(Cloud(xyz))
    return cloud.unsort(cloud.get_feature("relative_elevation"))


@pytest.mark.parametrize("slope", [0, 0.15, 0.7])
def test_terrain_ignores_a_wide_flat_roof_and_low_noise(slope):
    generator = np.random.default_rng(2)
    noise_count = 60
    x, y = generator.uniform(0, 260, (2, 300_000))
    ground_z = slope * x + 2 * np.sin(y / 25)
    roof_half_width = 75 if slope < 0.5 else 10
    roof_mask = (np.abs(x - 130) < roof_half_width) & (np.abs(y - 130) < 75)
    z = np.where(roof_mask, ground_z[roof_mask].max() + 5, ground_z + generator.normal(0, 0.02, len(x)))
    z[:noise_count] -= generator.uniform(15, 60, noise_count)

    heights = compute_relative_elevation(np.column_stack([x, y, z]))[noise_count:]
    roof_mask = roof_mask[noise_count:]
    assert np.percentile(np.abs(heights[~roof_mask]), 99) < 0.15
    assert heights[roof_mask].min() > 3.5


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 4])
@pytest.mark.parametrize("trench_shape", ["straight", "closed"])
def test_ground_separated_by_a_trench_stays_ground(trench_shape, angle):
    generator = np.random.default_rng(3)
    x, y = generator.uniform(-90, 90, (2, 200_000))
    u = x * np.cos(angle) + y * np.sin(angle)
    v = y * np.cos(angle) - x * np.sin(angle)
    edge_distances = np.maximum(np.abs(u), np.abs(v)) - 25 if trench_shape == "closed" else 55 - u
    trench_mask = (edge_distances > 0) & (edge_distances < 18)
    roof_mask = (np.abs(u + 62) < 8) & (np.abs(v) < 20)
    z = 0.01 * x - 5 * trench_mask + 4 * roof_mask + generator.normal(0, 0.02, len(x))

    heights = compute_relative_elevation(np.column_stack([x, y, z]))
    assert np.percentile(np.abs(heights[edge_distances < -3]), 95) < 0.15
    assert heights[roof_mask].min() > 3.5


@pytest.mark.parametrize("slope", [0.08, 0.15, 0.3, 0.5])
def test_roof_facing_a_hillside_is_above_the_terrain(slope):
    x, y = np.random.default_rng(4).uniform(0, 120, (2, 100_000))
    roof_mask = (x < 12) & (np.abs(y - 60) < 50)
    z = np.where(roof_mask, 12 * slope + 3.5, slope * x)
    assert np.median(compute_relative_elevation(np.column_stack([x, y, z]))[roof_mask]) > 3


@pytest.mark.parametrize("slope", [0.5, 1.0])
def test_steep_slope_preserves_roof_and_vegetation_heights(slope, simulated_truth):
    xyz = simulated_truth.xyz
    labels = simulated_truth.labels
    uphill_distances = (xyz[:, :2] - xyz[0, :2]) @ [0.6, 0.8]
    sloped_heights = compute_relative_elevation(xyz + np.outer(uphill_distances, [0, 0, slope]))
    level_heights = compute_relative_elevation(xyz)
    assert np.percentile(np.abs(sloped_heights - level_heights)[np.isin(labels, [2, 3, 4])], 95) < 0.1
    assert np.mean(sloped_heights[(labels == 6) & (level_heights > 3)] > 2) > 0.99


def test_terrain_is_unbiased_on_noisy_ground():
    xyz = np.random.default_rng(5).uniform(0, [50, 50, 0], (60_000, 3))
    xyz[:, 2] = np.random.default_rng(6).normal(0, 0.06, len(xyz))
    assert abs(np.median(compute_relative_elevation(xyz))) < 0.015
