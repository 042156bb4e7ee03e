"""The learned terrain, on generated scenes whose true ground is known."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import pointprior
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.terrain import network
from pointprior.point_features.terrain.candidates import Plane, create_network_raster, find_candidates
from pointprior.point_features.terrain.columns import EMPTY, LAYER_COUNT, summarise_columns
from pointprior.point_features.terrain.context import thin_terrain_context
from pointprior.point_features.terrain.surface import widen_cell_size
from pointprior.spatial.constants import GRID_SHIFT


def create_plan(seed, side=80, density=6):
    return np.random.default_rng(seed).uniform(0, side, (int(side**2 * density), 2))


def compute_relative_elevation(plan, z):
    noise = np.random.default_rng(0).normal(0, 0.02, len(z))
    cloud = FeatureCloud(pointprior.Cloud(np.column_stack([plan, z + noise])))
    return cloud.unsort(cloud.get_feature("relative_elevation"))


@pytest.mark.parametrize("seed", range(3))
def test_column_summary_matches_a_reference(seed):
    random = np.random.default_rng(seed)
    xyz = random.uniform(0, 4, (600, 3)).round(1)
    cell_indices = random.integers(0, 40, 600).astype(np.int32)
    for cell, column in enumerate(summarise_columns(xyz, cell_indices, 41)):
        members = sorted(tuple(point[[2, 0, 1]]) for point in xyz[cell_indices == cell])
        lowest_by_layer = {(point[0] + GRID_SHIFT) // 0.5: point for point in reversed(members)}
        expected = sorted(lowest_by_layer.values())[:LAYER_COUNT] + members[-1:]
        assert [tuple(xyz[index, [2, 0, 1]]) for index in column if index != EMPTY] == expected


def test_filters_match_scipy():
    raster = torch.rand(1, 1, 40, 50, generator=torch.Generator().manual_seed(0))
    for radius, eroded in network._compute_erosions(raster, 64).items():
        expected = ndimage.minimum_filter(raster[0, 0].numpy(), 2 * radius + 1, mode="nearest")
        assert np.array_equal(eroded[0, 0].numpy(), expected)


@pytest.mark.parametrize("cell_size", [1.0, 2.0, 4.0])
def test_thinned_context_gives_the_same_planes_in_any_order(cell_size, simulated_truth):
    xyz = np.round(simulated_truth.xyz, 3)
    chunks = np.array_split(np.random.default_rng(0).permutation(xyz), 3)
    context = thin_terrain_context(np.concatenate([thin_terrain_context(chunk) for chunk in chunks]))
    assert len(context) < len(xyz) / 3
    raster = create_network_raster(xyz, cell_size)
    expected, actual = (find_candidates(raster, points) for points in (xyz, context))
    is_occupied = expected.point_indices[:, 0] != EMPTY
    assert np.array_equal(xyz[expected.point_indices[is_occupied]], context[actual.point_indices[is_occupied]])
    assert np.allclose(expected.planes[Plane.LOWEST_SUPPORT :], actual.planes[Plane.LOWEST_SUPPORT :], atol=1e-4)


LANDFORMS = {
    "wall": lambda x, y: 3.0 * (x + 0.4 * y > 50),
    "cliff": lambda x, y: np.clip((y - 35) * 9, 0, 25),
    "terraces": lambda x, y: 2.0 * ((x + y) // 17),
    "ridge": lambda x, y: -0.8 * np.abs(x - 0.3 * y - 30),
    "slope": lambda x, y: 0.9 * x + 3 * np.sin(y / 11),
}


@pytest.mark.parametrize("name", LANDFORMS)
def test_bare_landforms_are_terrain(name):
    plan = create_plan(1)
    assert np.mean(np.abs(compute_relative_elevation(plan, LANDFORMS[name](*plan.T))) < 0.25) > 0.97


@pytest.mark.parametrize("width", [12, 50])
def test_a_roof_is_not_terrain(width):
    plan = create_plan(2)
    is_roof = (np.abs(plan - 40) < width / 2).all(1)
    heights = compute_relative_elevation(plan, np.where(is_roof, 9.0, 0.02 * plan[:, 0]))
    assert np.median(heights[is_roof]) == pytest.approx(8.2, abs=0.3)
    assert np.mean(np.abs(heights[~is_roof]) < 0.2) > 0.99


@pytest.mark.parametrize("fraction", [0.002, 0.05])
def test_low_noise_does_not_lower_the_terrain(fraction):
    plan = create_plan(3)
    random = np.random.default_rng(3)
    depths = random.uniform(2, 25, len(plan)) * (random.random(len(plan)) < fraction)
    heights = compute_relative_elevation(plan, 0.1 * plan[:, 0] - depths)
    assert np.mean(np.abs(heights + depths) < 0.15) > 0.99


@pytest.mark.parametrize("side", [8000, 80_000])
def test_scattered_points_use_cells_that_follow_their_density(side):
    plan = np.random.default_rng(4).uniform(0, side, (1000, 2))
    assert side / widen_cell_size(4, plan, 0.001) <= 64
    assert np.median(np.abs(compute_relative_elevation(plan, np.zeros(1000)))) < 0.1


@pytest.mark.parametrize("point_count", [0, 1, 2])
def test_tiny_clouds(point_count):
    heights = compute_relative_elevation(np.zeros((point_count, 2)), np.zeros(point_count))
    assert heights == pytest.approx(np.zeros(point_count), abs=0.1)
