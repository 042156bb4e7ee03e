import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.models.inputs import check_input_names, check_required_inputs, compute_point_inputs
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.statistics import COLOUR_DIMENSIONS
from pointprior.runtime.errors import InputError

XYZ = np.eye(3)


@pytest.mark.parametrize("scale", [1, 257])
def test_8_bit_and_16_bit_colours_give_the_same_inputs(scale):
    colours = dict.fromkeys(COLOUR_DIMENSIONS, np.array([0, 51, 255], np.uint16) * scale)
    cloud = FeatureCloud(Cloud(XYZ, colours))
    assert np.allclose(cloud.unsort(compute_point_inputs(cloud, ["colour"])["colour"])[:, 0], [0, 0.2, 1])


def test_missing_input_is_nan_if_optional_and_refused_otherwise():
    cloud = FeatureCloud(Cloud(XYZ))
    check_required_inputs(cloud, ["returns", "planarity"], optional_inputs=["returns"])
    inputs = compute_point_inputs(cloud, ["returns", "planarity"])
    assert list(inputs) == ["returns"]
    assert np.array_equal(inputs["returns"], np.full((3, 2), np.nan), equal_nan=True)
    with pytest.raises(InputError, match="the model needs returns"):
        check_required_inputs(cloud, ["returns"], optional_inputs=[])


def test_unknown_input_name_is_refused_with_a_suggestion():
    check_input_names(["colour", "planarity_2m", "z"], Cloud(XYZ))
    with pytest.raises(InputError, match=r"'color'.*'colour'"):
        check_input_names(["color"], Cloud(XYZ))
