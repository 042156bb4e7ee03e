import numpy as np
import pytest

from pointprior.data.class_index import ClassIndex
from pointprior.runtime.errors import InputError


def test_unsorted_codes_round_trip():
    class_index = ClassIndex([6, 255, 2])
    codes = np.array([2, 6, 255, 2], np.uint8)
    assert class_index.to_indices(codes).tolist() == [2, 0, 1, 2]
    assert np.array_equal(class_index.to_codes(class_index.to_indices(codes)), codes)
    assert class_index.get_index(255) == 1


def test_unknown_and_negative_codes_have_no_index():
    class_index = ClassIndex([6, 255])
    assert class_index.to_indices([6, 9, -1]).tolist() == [0, -1, -1]
    assert class_index.contains([6, 9, -1]).tolist() == [True, False, False]
    assert class_index.to_indices([]).size == 0
    with pytest.raises(InputError, match="class code 9"):
        class_index.get_index(9)


@pytest.mark.parametrize("codes", [[2, 2], [256], [-1]])
def test_invalid_codes_are_rejected(codes):
    with pytest.raises(InputError, match="`codes` must be"):
        ClassIndex(codes)
