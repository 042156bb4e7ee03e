import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.point_features.statistics import COLOUR_DIMENSIONS, compute_statistics

XYZ = np.eye(3)


@pytest.mark.parametrize(("intensities", "expected"), [([0, 10, 30], 20), ([7, 7, 7], 0), ([-12, 3, 5], 0)])
def test_median_intensity_ignores_zeros_constants_and_decibels(intensities, expected):
    assert compute_statistics(Cloud(XYZ, {"intensity": np.array(intensities)})).median_intensity == expected


@pytest.mark.parametrize(
    ("sample_max", "dataset_max", "expected"),
    [(0, 0, 0), (0.8, 0, 1), (200, 0, 255), (200, 256, 65535), (70000, 0, 70000)],
)
def test_colour_range_covers_the_largest_value(sample_max, dataset_max, expected):
    colours = dict.fromkeys(COLOUR_DIMENSIONS, np.array([0, 0, sample_max]))
    assert compute_statistics(Cloud(XYZ, colours), dataset_max).colour_range == expected
