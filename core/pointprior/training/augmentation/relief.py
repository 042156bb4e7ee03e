"""Augmentations that displace a scene vertically. Heights above the ground stay as they were."""

import numpy as np

from pointprior.training.augmentation.draws import (
    draw_direction,
    draw_log_uniform,
    draw_rectangle_distance,
    draw_signed_distance,
)
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import UNLABELLED, LabelledPoints

_HILL_SLOPES = (0.03, 0.6)
_HILL_WAVELENGTHS = (60.0, 700.0)  # metres
_HILL_WAVE_COUNT = 3
_RIDGE_SLOPES = (0.15, 1.0)
_STEP_HEIGHTS = (0.7, 25.0)  # metres
_STEP_WIDTHS = (0.02, 0.5)  # horizontal extent of the face, as a fraction of its height
_TERRACE_HEIGHTS = (0.7, 5.0)  # metres
_TERRACE_WIDTHS = (4.0, 40.0)  # metres
_MAX_RURAL_BUILDING_FRACTION = 0.1
_BUILT_UP_SLOPE_FACTOR = 0.35
_TRENCH_WIDTHS = (5.0, 35.0)  # metres
_TRENCH_DEPTHS = (1.5, 9.0)  # metres
_ISLAND_SIDES = (25.0, 110.0)  # metres
_MAX_BEND = 0.12
_MAX_WATER_FRACTION = 0.01  # with more water than this, a scene is not displaced, since water is level


def _displace_points(points: LabelledPoints, offsets: np.ndarray, roles: ClassRoles) -> LabelledPoints:
    is_water = points.is_only(roles.water)
    if is_water.mean() > _MAX_WATER_FRACTION:
        return points
    displaced = points.with_height_offsets(offsets)
    return LabelledPoints(displaced.xyz, points.dimensions, np.where(is_water, UNLABELLED, points.class_masks))


def _get_slope_factor(points: LabelledPoints, roles: ClassRoles) -> float:
    """Steep relief would bend roofs into hills, so built-up scenes get less."""
    is_built_up = points.is_only(roles.building | roles.bridge).mean() > _MAX_RURAL_BUILDING_FRACTION
    return _BUILT_UP_SLOPE_FACTOR if is_built_up else 1.0


def add_hills(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    slope = draw_log_uniform(random, *_HILL_SLOPES) * _get_slope_factor(points, roles)
    offsets = np.zeros(len(points))
    for _ in range(_HILL_WAVE_COUNT):
        wavenumber = 2 * np.pi / draw_log_uniform(random, *_HILL_WAVELENGTHS)
        phase = points.xyz[:, :2] @ draw_direction(random) * wavenumber + random.uniform(0, 2 * np.pi)
        offsets += slope * random.uniform(0.3, 1) / wavenumber * np.sin(phase.astype(np.float32))
    return _displace_points(points, offsets, roles)


def add_ridge(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Fold the scene along a line, into a sharp ridge or a valley."""
    distance = np.abs(draw_signed_distance(points.xyz, random, _MAX_BEND))
    slope = draw_log_uniform(random, *_RIDGE_SLOPES) * random.choice([-1, -1, 1]) * _get_slope_factor(points, roles)
    return _displace_points(points, slope * distance, roles)


def add_step(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Raise one side of a line, or of a corner between two lines: a retaining wall or a cliff."""
    distance = draw_signed_distance(points.xyz, random, _MAX_BEND * random.integers(2))
    if random.random() < 0.25:
        distance = np.maximum(distance, draw_signed_distance(points.xyz, random))
    height = draw_log_uniform(random, *_STEP_HEIGHTS)
    width = height * draw_log_uniform(random, *_STEP_WIDTHS)
    return _displace_points(points, height * np.clip(distance / width, 0, 1), roles)


def add_trench(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Cut a walled canal or sunken road along a line, or a moat around a rectangle."""
    width = draw_log_uniform(random, *_TRENCH_WIDTHS)
    if random.random() < 0.5:
        distance = draw_signed_distance(points.xyz, random, _MAX_BEND * random.integers(2))
    else:
        distance = draw_rectangle_distance(points.xyz, _ISLAND_SIDES, random)
    depth = draw_log_uniform(random, *_TRENCH_DEPTHS)
    wall_width = depth * draw_log_uniform(random, *_STEP_WIDTHS)
    return _displace_points(points, -depth * np.clip(np.minimum(distance, width - distance) / wall_width, 0, 1), roles)


def add_terraces(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    height = draw_log_uniform(random, *_TERRACE_HEIGHTS)
    width = max(draw_log_uniform(random, *_TERRACE_WIDTHS), 2 * height)
    position = draw_signed_distance(points.xyz, random, _MAX_BEND * random.integers(2)) / width
    level = np.floor(position)
    face_fraction = height * draw_log_uniform(random, *_STEP_WIDTHS) / width
    return _displace_points(points, height * (level + np.minimum((position - level) / face_fraction, 1)), roles)
