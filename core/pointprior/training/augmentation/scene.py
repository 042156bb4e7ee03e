"""Cuts a random window from a labelled tile and varies it as another site, flight or sensor would."""

from collections.abc import Callable

import numpy as np

from pointprior.training.augmentation import outliers, relief, roofs, sensor
from pointprior.training.augmentation.draws import draw_log_uniform, draw_rotation
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import LabelledPoints

type SceneAugmentation = Callable[[LabelledPoints, ClassRoles, np.random.Generator], LabelledPoints]

SCENE_AUGMENTATIONS: dict[SceneAugmentation, float] = {
    sensor.close_canopy: 0.2,
    sensor.keep_one_return: 0.08,
    sensor.convert_to_photogrammetry: 0.08,
    relief.add_hills: 0.25,
    relief.add_ridge: 0.06,
    relief.add_step: 0.12,
    relief.add_terraces: 0.06,
    relief.add_trench: 0.1,
    roofs.add_flat_roof: 0.22,
    outliers.add_power_lines: 0.15,
    sensor.misalign_strips: 0.22,
    sensor.add_range_noise: 0.3,
    outliers.add_low_noise: 0.3,
    outliers.add_high_noise: 0.2,
    sensor.cut_footprint: 0.25,
}
"""Each augmentation with its probability, in the order in which they are applied."""

MIN_SCENE_DENSITY = 0.15  # points/m²
_THINNING_PROBABILITY = 0.4
_MAX_WINDOW_POINT_COUNT = 200_000
_MAX_WINDOW_SIDE = 450.0  # metres
_SMALL_WINDOW_PROBABILITY = 0.25
_SMALL_WINDOW_SIDES = (25.0, 90.0)  # metres
_MIN_POINT_COUNT = 500
_SCALES = (0.88, 1.14)
_MAX_TRANSLATION = 256.0  # metres; changes the alignment with the terrain raster
_UNROTATED_PROBABILITY = 0.5  # real tiles mostly have edges along the axes


def _cut_window(points: LabelledPoints, density: float, random: np.random.Generator) -> LabelledPoints:
    """Return a square window around a random point, thinned in some draws and centred on the origin in plan."""
    window_density = density
    if density > MIN_SCENE_DENSITY and random.random() < _THINNING_PROBABILITY:
        window_density = draw_log_uniform(random, MIN_SCENE_DENSITY, density)
    side = min(np.sqrt(_MAX_WINDOW_POINT_COUNT / window_density), _MAX_WINDOW_SIDE)
    if random.random() < _SMALL_WINDOW_PROBABILITY:
        side = min(side, max(random.uniform(*_SMALL_WINDOW_SIDES), np.sqrt(4 * _MIN_POINT_COUNT / window_density)))
    x = points.xyz[:, 0]
    y = points.xyz[:, 1]
    centre = points.xyz[random.integers(len(points))] * [1, 1, 0]
    for axis, values in enumerate((x, y)):
        inset = min(side, np.ptp(values)) / 2
        centre[axis] = np.clip(centre[axis], values.min() + inset, values.max() - inset)
    indices = np.flatnonzero((np.abs(x - centre[0]) <= side / 2) & (np.abs(y - centre[1]) <= side / 2))
    if len(indices) < _MIN_POINT_COUNT:
        indices = np.arange(len(points))
    kept_fraction = max(window_density / density, 4 * _MIN_POINT_COUNT / len(indices))
    window = points.select(indices[random.random(len(indices)) < kept_fraction])
    return window.with_xyz(window.xyz - centre)


def _transform_points(points: LabelledPoints, random: np.random.Generator) -> LabelledPoints:
    is_rotated = random.random() > _UNROTATED_PROBABILITY
    rotation = draw_rotation(random) if is_rotated else random.permutation(np.diag(random.choice([-1, 1], 2)))
    plan = points.xyz[:, :2] @ (rotation * random.uniform(*_SCALES)) + random.uniform(0, _MAX_TRANSLATION, 2)
    return points.with_xyz(np.column_stack([plan, points.xyz[:, 2] + random.random()]))


def augment_scene(
    points: LabelledPoints, density: float, roles: ClassRoles, random: np.random.Generator
) -> LabelledPoints:
    """Return a varied window of `points`, which have `density` points/m²."""
    points = _cut_window(points, density, random)
    for augmentation, probability in SCENE_AUGMENTATIONS.items():
        if random.random() < probability and len(points) >= _MIN_POINT_COUNT:
            points = augmentation(points, roles, random)
    return _transform_points(points, random)
