import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import list_feature_names
from pointprior.point_features.registry import FEATURES, FeatureComputation
from pointprior.runtime.errors import InputError
from support.point_sets import POINT_SETS

XYZ = POINT_SETS["random"].round(3)


@pytest.fixture
def computed_radii(monkeypatch):
    """Register a computation of `low` and `high`, and return the radii that it has been called with."""
    radii = []

    def compute_offsets(cloud, names, radius):
        radii.append(radius)
        return {"low": cloud.xyz[:, 2] - radius, "high": cloud.xyz[:, 2] + radius}

    monkeypatch.setitem(FEATURES, "offsets", FeatureComputation(("low", "high"), "", takes_radius=True))
    monkeypatch.setattr(FeatureComputation, "load_function", lambda self: compute_offsets)
    return radii


def test_registered_computation_runs_once_per_radius(computed_radii):
    cloud = FeatureCloud(Cloud(XYZ))
    cloud.get_features(["low", "low_2m", "high_200cm"])
    assert np.array_equal(cloud.unsort(cloud.get_feature("high_1m")), XYZ[:, 2] + 1)
    assert computed_radii == [1.0, 2.0]
    assert list_feature_names()[-2:] == ["low", "high"]


def test_derived_cloud_shares_computations_but_not_supplied_features(computed_radii):
    cloud = FeatureCloud(Cloud(XYZ))
    derived = cloud.with_features({"height": np.ones(len(cloud))})
    assert derived.get_feature("height").sum() == len(cloud)
    assert derived.get_feature("low") is cloud.get_feature("low")
    assert computed_radii == [1.0]
    with pytest.raises(InputError, match="'height'"):
        cloud.get_feature("height")


def test_selection_keeps_the_values_of_the_whole_cloud(computed_radii):
    cloud = FeatureCloud(Cloud(XYZ, {"y_copy": XYZ[:, 1]}), features={"x_copy": XYZ[:, 0]})
    cloud.get_feature("low")
    selection = cloud.select(np.random.default_rng(0).permutation(len(cloud))[:200])
    values = np.column_stack(selection.get_features(["x_copy", "y_copy", "low"]))
    assert np.array_equal(values, selection.xyz - [0, 0, 1])
    assert computed_radii == [1.0]
    assert selection.statistics == cloud.statistics


def test_multichannel_dimension_is_refused():
    cloud = FeatureCloud(Cloud(XYZ, {"normal": XYZ}))
    with pytest.raises(InputError, match=r"'normal' has shape \(1500, 3\)"):
        cloud.get_feature("normal")


def test_withheld_and_noise_points_are_not_usable():
    dimensions = {"classification": np.array([2, 7, 2], np.uint8), "withheld": np.array([0, 0, 1])}
    cloud = FeatureCloud(Cloud(XYZ[:3], dimensions), noise_codes=[7])
    assert cloud.unsort(cloud.usable_mask).tolist() == [True, False, False]
