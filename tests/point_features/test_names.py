import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.point_features.names import (
    check_feature_names,
    format_feature_name,
    parse_feature_name,
    requires_terrain,
)
from pointprior.runtime.errors import InputError


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("planarity", ("planarity", 1.0)),
        ("planarity_2m", ("planarity", 2.0)),
        ("height_range_50cm", ("height_range", 0.5)),
        ("normal_z_125mm", ("normal_z", 0.125)),
        ("relative_elevation_2m", None),
        ("planarity_1.5m", None),
        ("intensity", None),
    ],
)
def test_parse_feature_name(name, expected):
    assert parse_feature_name(name) == expected


@pytest.mark.parametrize("radius", [0.001, 0.125, 0.9, 50])
def test_formatted_names_parse_to_the_same_radius(radius):
    assert parse_feature_name(format_feature_name("roughness", radius)) == ("roughness", radius)


@pytest.mark.parametrize("name", ["planarity_0m", "planarity_51m"])
def test_radius_out_of_range_is_refused(name):
    with pytest.raises(InputError, match=f"'{name}' is out of range"):
        parse_feature_name(name)


def test_unknown_names_are_refused_with_a_suggestion():
    cloud = Cloud(np.zeros((1, 3)), {"Amplitude": np.ones(1)}, "a.laz")
    check_feature_names(["z", "planarity_2m", "amplitude", "height"], cloud, extra_names=["height"])
    with pytest.raises(InputError, match=r"a\.laz: .*'amplitud'.*'Amplitude'"):
        check_feature_names(["amplitud"], cloud)
    with pytest.raises(InputError, match=r"'planarty'.*'planarity'"):
        check_feature_names(["planarty"])


def test_only_terrain_heights_require_the_terrain():
    assert requires_terrain(["planarity", "height"])
    assert requires_terrain(["relative_elevation"])
    assert not requires_terrain(["height_range", "z", "intensity"])
