import numpy as np
import pytest

import pointprior


def test_large_coordinates_do_not_change_features(simulated_truth):
    clouds = pointprior.Cloud(simulated_truth.xyz), pointprior.Cloud(simulated_truth.xyz - [500_000, 6_600_000, 0])
    distant, local = (pointprior.features(cloud, features="planarity").cloud["planarity"] for cloud in clouds)
    assert np.allclose(distant, local, atol=1e-3)


def test_several_radii_are_named_in_the_dimensions(unlabelled_cloud):
    cloud = unlabelled_cloud.select(slice(500))
    result = pointprior.features(cloud, features="planarity,normalised_z", radius="0.5,2")
    assert list(result.output_dimensions) == ["planarity_50cm", "planarity_200cm", "normalised_z"]


def test_radius_with_quadratic_cost_is_refused_before_the_work():
    cloud = pointprior.Cloud(np.random.default_rng(0).uniform(0, 50, (200_000, 3)) * [1, 1, 0.1])
    steps = set()
    with pytest.raises(pointprior.InputError, match=r"`radius` 50 m.*use a radius below"):
        pointprior.features(cloud, radius=50, progress=lambda step, fraction: steps.add(step))
    assert steps == {"reading"}
