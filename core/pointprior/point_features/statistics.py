"""Statistics that are estimated once per dataset, so that all its tiles are normalised identically."""

from typing import NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud

COLOUR_DIMENSIONS = ("red", "green", "blue")

_COLOUR_RANGES = (0, 1, 255, 65535)
_MAX_NEGATIVE_INTENSITY_FRACTION = 0.01


class CloudStatistics(NamedTuple):
    density: float
    """Points per square metre of occupied area."""
    z_range: tuple[float, float]
    median_intensity: float
    """The median of the positive intensities; 0 if the cloud has no usable intensity."""
    colour_range: float
    """The full-scale colour value, such as 255 or 65535; 0 if the cloud has no colour."""
    has_returns: bool
    """Whether any pulse has several returns."""


def compute_statistics(cloud: Cloud, max_colour: float = 0) -> CloudStatistics:
    """Compute the statistics of `cloud`. If it is a sample, `max_colour` is the dataset's largest colour value."""
    # Imported here so that the names above can be imported without numba.
    from pointprior.spatial.voxel_grid import estimate_density

    z = cloud.xyz[:, 2] if len(cloud) else np.zeros(1)
    return CloudStatistics(
        density=estimate_density(np.round(cloud.xyz, 3)),
        z_range=(float(z.min()), float(z.max())),
        median_intensity=_compute_median_intensity(cloud),
        colour_range=_infer_colour_range(cloud, max_colour),
        has_returns=_has_multiple_returns(cloud),
    )


def _compute_median_intensity(cloud: Cloud) -> float:
    if "intensity" not in cloud or not len(cloud):
        return 0.0
    intensities = cloud["intensity"]
    if np.mean(intensities < 0) >= _MAX_NEGATIVE_INTENSITY_FRACTION:
        return 0.0  # the values are decibels, for which a ratio to the median is meaningless
    positive_intensities = intensities[intensities > 0]
    if not len(positive_intensities) or not np.ptp(positive_intensities) > 0:
        return 0.0
    return float(np.median(positive_intensities))


def _infer_colour_range(cloud: Cloud, max_colour: float) -> float:
    if not all(channel in cloud for channel in COLOUR_DIMENSIONS):
        return 0.0
    for channel in COLOUR_DIMENSIONS:
        max_colour = max(max_colour, np.nanmax(cloud[channel], initial=0))
    for colour_range in _COLOUR_RANGES:
        if max_colour <= colour_range:
            return float(colour_range)
    return float(max_colour)


def _has_multiple_returns(cloud: Cloud) -> bool:
    if "return_number" not in cloud or "number_of_returns" not in cloud:
        return False
    return bool((cloud["number_of_returns"] > 1).any())
