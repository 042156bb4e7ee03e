"""An augmentation that adds a bare flat roof, which only its outline distinguishes from the ground."""

import numpy as np

from pointprior.training.augmentation.draws import draw_direction, draw_log_uniform, draw_rectangle_distance
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import LabelledPoints

_SIDES = (14.0, 260.0)  # metres
_HEIGHTS = (2.5, 14.0)  # metres above the highest terrain under the roof
_MAX_SLOPE = 0.04
_NOISE = (0.002, 0.04)  # metres
_MAX_COVERED_FRACTION = 0.55


def add_flat_roof(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Lift the points in a rectangle, which may extend past the scene, onto a plane and label them as building."""
    is_covered = draw_rectangle_distance(points.xyz, _SIDES, random) < 0
    covered_terrain_z = points.xyz[is_covered & points.is_only(roles.terrain), 2]
    if not len(covered_terrain_z) or is_covered.mean() > _MAX_COVERED_FRACTION:
        return points
    rises = points.xyz[is_covered, :2] @ draw_direction(random) * random.uniform(0, _MAX_SLOPE) * random.integers(2)
    noise = random.normal(0, draw_log_uniform(random, *_NOISE), len(rises))
    xyz = points.xyz.copy()
    xyz[is_covered, 2] = covered_terrain_z.max() + draw_log_uniform(random, *_HEIGHTS) + rises - rises.min() + noise
    dimensions = dict(points.dimensions)
    for name in {"return_number", "number_of_returns"} & set(dimensions):
        dimensions[name] = np.where(is_covered, 1, dimensions[name])
    return LabelledPoints(xyz, dimensions, np.where(is_covered, roles.building, points.class_masks))
