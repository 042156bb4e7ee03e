"""The feature `height`: a point's height above a surface through the ground points."""

import numpy as np

from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.terrain.surface import compute_height_above_ground

_MIN_GROUND_PROBABILITY = 0.7
# Metres. A roof that is predicted as ground would raise the surface, and so confirm its own label.
_MAX_TERRAIN_DISTANCE = 1.0


def compute_predicted_height(cloud: FeatureCloud, ground_probability: np.ndarray) -> np.ndarray:
    """Return the height above the points that are probably ground and lie near the estimated terrain."""
    near_terrain_mask = np.abs(cloud.get_feature("relative_elevation")) < _MAX_TERRAIN_DISTANCE
    return compute_height(cloud, (ground_probability > _MIN_GROUND_PROBABILITY) & near_terrain_mask)


def compute_height(cloud: FeatureCloud, ground_mask: np.ndarray) -> np.ndarray:
    """Return the height above the usable points of `ground_mask` or, if there are none, above the estimated terrain."""
    ground_mask = ground_mask & cloud.usable_mask
    if not ground_mask.any():
        return cloud.get_feature("relative_elevation")
    return compute_height_above_ground(cloud.xyz, ground_mask, cloud.statistics.density)
