import numpy as np
import pytest

import pointprior
from pointprior.execution import memory_budget
from pointprior.io import reading
from support.clouds import clear_labels
from support.surveys import append_points, emulate_windows_mmap


@pytest.fixture(scope="module")
def shuffled_survey():
    cloud = clear_labels(pointprior.simulate(90_000, seed=5, probabilities=True))
    return cloud.select(np.random.default_rng(0).permutation(len(cloud)))


@pytest.mark.parametrize(("command", "min_agreement"), [("refine", 0.999), ("classify", 0.997)])
def test_tiles_agree_with_the_untiled_run_whatever_the_memory(
    command, min_agreement, shuffled_survey, tmp_path, monkeypatch
):
    run_command = getattr(pointprior, command)
    untiled = run_command(shuffled_survey)
    in_memory = run_command(shuffled_survey, tile_points=25_000)
    assert in_memory.report["tiles"] > 3
    assert np.mean(in_memory.labels == untiled.labels) >= min_agreement
    assert np.mean(in_memory.probabilities.argmax(axis=1) == untiled.probabilities.argmax(axis=1)) >= 0.99
    pointprior.write(shuffled_survey, tmp_path / "in.laz")
    monkeypatch.setattr(reading, "CHUNK_POINTS", 20_000)
    monkeypatch.setattr(memory_budget, "RESIDENT_BYTES_PER_POINT", 10**6)  # moves these few points to disk
    emulate_windows_mmap(monkeypatch)
    streamed = run_command(tmp_path / "in.laz", tmp_path / "out.laz", tile_points=25_000, memory="800MB")
    assert np.array_equal(streamed.labels, in_memory.labels)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.laz", "out.laz"]


def test_reported_energy_excludes_buffers(unlabelled_cloud):
    untiled = pointprior.refine(unlabelled_cloud).report
    tiled = pointprior.refine(unlabelled_cloud, tile_points=2000).report
    assert tiled["tiles"] > 10
    for name in ("energy_before", "energy_after"):
        assert tiled[name] == pytest.approx(untiled[name], rel=0.01)


def test_dense_tiles_agree_although_their_outer_buffer_is_thinned():
    dense = clear_labels(pointprior.simulate(200_000, density=200, seed=5))
    tiled = pointprior.classify(dense, tile_points=60_000)
    assert tiled.report["tiles"] > 3
    assert np.mean(tiled.labels == pointprior.classify(dense).labels) >= 0.995


def test_roof_wider_than_a_tile_keeps_its_height():
    x, y = np.random.default_rng(0).uniform(0, 160, (2, 100_000))
    roof_height = 8.0 * (np.maximum(np.abs(x - 80), np.abs(y - 80)) < 55)
    cloud = pointprior.Cloud(np.column_stack([x, y, roof_height]))
    height = pointprior.features(cloud, features="relative_elevation", tile_points=5000).cloud["relative_elevation"]
    assert np.abs(height - roof_height).max() < 0.5


def test_tiling_does_not_reduce_accuracy_at_tile_borders():
    truth = pointprior.simulate(90_000, seed=6)
    # Two tiles meet at the median of x or of y.
    border_mask = (np.abs(truth.xyz[:, :2] - np.median(truth.xyz[:, :2], axis=0)) < 2).any(axis=1)
    accuracies = []
    for tile_points in (10**6, 50_000):
        labels = pointprior.classify(pointprior.Cloud(truth.xyz), tile_points=tile_points).labels
        accuracies.append(np.mean(labels[border_mask] == truth.labels[border_mask]))
    assert accuracies[1] >= accuracies[0] - 0.002


def test_stray_point_and_many_duplicates_change_few_labels(simulated_truth):
    first_point = simulated_truth.xyz[:1]
    extra_points = np.vstack([first_point + np.array([40_000, 25_000, 0]), np.repeat(first_point, 400_000, axis=0)])
    expected = pointprior.classify(append_points(simulated_truth, extra_points[:0]), keep_unknown=False).labels
    for options in ({}, {"tile_points": 20_000}):
        labels = pointprior.classify(append_points(simulated_truth, extra_points), **options).labels
        assert np.mean(labels[: len(simulated_truth)] == expected) > 0.99
