from typing import get_args

import numpy as np
import pytest

from pointprior.fitting.components.boosts import find_best_split
from pointprior.fitting.components.registry import COMPONENTS
from pointprior.fitting.options import Ingredient


def test_best_split_separates_two_classes():
    split = find_best_split(np.repeat([6, 7, 8], 50), np.repeat([1, 3, 5], 500), 10)
    assert split.threshold_index == 5
    assert split.is_small_class_above
    assert split.divergence > 5


def test_identical_classes_have_zero_divergence():
    assert find_best_split(np.arange(10), np.arange(10), 10).divergence == pytest.approx(0)


def test_options_list_every_component_and_optional_components_come_last():
    assert tuple(COMPONENTS) == get_args(Ingredient)
    is_optional = [component.is_optional for component in COMPONENTS.values()]
    assert is_optional == sorted(is_optional)
