import numpy as np
import pytest

import pointprior
from pointprior.runtime.errors import InputError, OutputError
from pointprior.simulation.options import SimulateOptions
from pointprior.simulation.survey import write_simulation

# Density, seed and scheme, then the class histogram, mean elevation and mean `prob_2` of 4,000 points in release 0.1.
RELEASED_SCENES = [
    (15, 5, "asprs", {1: 248, 2: 2569, 3: 25, 4: 125, 6: 1021, 14: 12}, 116.850, 0.5146),
    (1, 7, "asprs", {1: 82, 2: 2524, 3: 32, 4: 92, 5: 254, 6: 837, 17: 179}, 121.910, 0.5092),
    (
        2,
        2,
        "hessigheim",
        {0: 808, 1: 1114, 2: 216, 3: 10, 4: 101, 5: 13, 6: 146, 7: 1102, 8: 484, 10: 6},
        124.577,
        0.0651,
    ),
]


@pytest.mark.parametrize(("density", "seed", "scheme", "histogram", "mean_z", "mean_probability"), RELEASED_SCENES)
def test_town_equals_released_scene(density, seed, scheme, histogram, mean_z, mean_probability):
    cloud = pointprior.simulate(4000, density, seed, scheme, probabilities=True)
    codes, counts = np.unique(cloud.labels, return_counts=True)
    assert dict(zip(codes.tolist(), counts.tolist(), strict=True)) == histogram
    assert cloud.xyz[:, 2].mean() == pytest.approx(mean_z, abs=0.002)
    assert cloud["prob_2"].mean() == pytest.approx(mean_probability, abs=0.0002)


@pytest.mark.parametrize("landscape", ["town", "power_line", "coast"])
@pytest.mark.parametrize(("point_count", "density"), [(0, 15), (1, 15), (37, 2000), (3000, 0.5), (3000, 100)])
def test_point_count_is_exact_and_extent_follows_density(landscape, point_count, density):
    cloud = pointprior.simulate(point_count, density, landscape=landscape)
    assert len(cloud) == point_count
    if point_count:
        assert np.ptp(cloud.xyz[:, :2], axis=0).max() <= np.sqrt(point_count / density) + 0.002
    assert np.all(cloud["return_number"] >= 1)
    assert np.all(cloud["return_number"] <= cloud["number_of_returns"])


@pytest.mark.parametrize("landscape", ["town", "viaduct"])
def test_seed_determines_scene(landscape):
    first, repeated, other = (pointprior.simulate(2000, 1, seed, landscape=landscape) for seed in (1, 1, 2))
    assert np.array_equal(first.xyz, repeated.xyz)
    assert np.array_equal(first.labels, repeated.labels)
    assert not np.array_equal(first.xyz, other.xyz)


@pytest.mark.parametrize("landscape", ["town", "suburb"])
def test_probabilities_are_normalised_and_mostly_correct(landscape):
    cloud = pointprior.simulate(4000, 2, probabilities=True, landscape=landscape)
    names = [name for name in cloud.dimensions if name.startswith("prob_")]
    codes = np.array([int(name.removeprefix("prob_")) for name in names])
    probabilities = np.column_stack([cloud[name] for name in names])
    assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert 0.75 < np.mean(codes[probabilities.argmax(axis=1)] == cloud.labels) < 0.97


@pytest.mark.parametrize(("landscape", "point_count"), [("town", 12_000), ("suburb", 3000)])
def test_written_file_equals_simulated_cloud(tmp_path, landscape, point_count):
    path = tmp_path / "scene.laz"
    options = SimulateOptions(points=point_count, density=0.5, landscape=landscape)
    write_simulation(path, options)
    expected = pointprior.simulate(point_count, 0.5, landscape=landscape)
    actual = pointprior.read(path)
    assert np.abs(actual.xyz - expected.xyz).max() < 0.002
    assert np.array_equal(actual.labels, expected.labels)
    with pytest.raises(OutputError):
        write_simulation(path, options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": -1}, "points"),
        ({"density": 0}, "density"),
        ({"seed": -1}, "seed"),
        ({"landscape": "moon"}, "landscape"),
        ({"landscape": "cliff", "scheme": "hessigheim"}, "scheme=hessigheim"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        pointprior.simulate(**{"points": 10} | arguments)
