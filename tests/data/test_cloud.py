import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.runtime.errors import InputError


@pytest.fixture
def cloud():
    return Cloud(np.zeros((3, 3)), {"Return Number": np.array([1, 2, 3]), "prob_2": np.array([0.1, 0.0, np.nan])})


def test_dimension_is_found_in_any_spelling(cloud):
    assert cloud["return_number"].tolist() == [1, 2, 3]
    assert cloud.with_attributes({"ReturnNumber": np.zeros(3)}).dimensions == cloud.dimensions


def test_flag_mask_is_false_for_zero_nan_and_missing_dimension(cloud):
    assert cloud.get_flag_mask("prob_2").tolist() == [True, False, False]
    assert not cloud.get_flag_mask("locked").any()


def test_selection_is_unaffected_by_later_change_of_indices(cloud):
    indices = np.array([2, 0])
    selection = cloud.select(indices)
    indices[:] = 1
    assert selection["return_number"].tolist() == [3, 1]


def test_dropped_dimension_is_absent_until_set_again(cloud):
    reduced_cloud = cloud.with_attributes({"prob_2": np.ones(3)}).without_dimensions(["Prob_2", "missing"])
    assert reduced_cloud.dimensions == ["Return Number"]
    assert reduced_cloud.dropped_dimensions == {"prob_2"}
    assert list(dict(reduced_cloud.select(slice(1)).attributes)) == ["Return Number"]
    assert reduced_cloud.with_attributes({"prob_2": np.full(3, 0.5)}).select(slice(1))["prob_2"].tolist() == [0.5]
    assert "prob_2" in cloud


@pytest.mark.parametrize("code", [256, -1, 2.5, float("nan")])
def test_invalid_class_code_is_named(cloud, code):
    with pytest.raises(InputError, match=f"from 0 to 255, got {code}"):
        _ = cloud.with_attributes({"classification": np.array([2, code, 6])}).labels


@pytest.mark.parametrize(("xyz", "message"), [(np.zeros((3, 2)), "shape"), ([[0, np.inf, 0]], "infinite")])
def test_invalid_coordinates_are_rejected(xyz, message):
    with pytest.raises(InputError, match=message):
        Cloud(xyz)
