"""Augmentations that imitate other sensors and other flights over the same scene."""

import numpy as np
from scipy import ndimage

from pointprior.spatial.voxel_grid import estimate_density
from pointprior.training.augmentation.draws import draw_direction, draw_log_uniform, draw_signed_distance
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import UNLABELLED, LabelledPoints

STRIP_DIMENSION = "point_source_id"

_LIDAR_DIMENSIONS = ("intensity", "return_number", "number_of_returns", STRIP_DIMENSION)
_STRIP_OFFSETS = (0.04, 0.4)  # metres, vertical
_RANGE_NOISE = (0.015, 0.12)  # metres, standard deviation
_CANOPY_CELL_SIZE = 3.0  # metres
_CANOPY_PENETRATION = (0.004, 0.3)  # fraction of the ground points that stay under a canopy
_MIN_REMAINING_FRACTION = 0.2
_MAX_PIXEL_COUNT = 400_000
_MAX_LABELLED_DISPLACEMENT = 0.6  # metres; where smoothing moves the surface further, its class is undefined


def misalign_strips(points: LabelledPoints, _: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Shift one flight line. If the scene does not record several, a random part of its points stands for one."""
    strips = points.dimensions.get(STRIP_DIMENSION)
    if strips is not None and np.ptp(strips) > 0 and random.random() < 0.6:
        is_shifted = strips == strips[random.integers(len(points))]
    else:
        is_shifted = random.random(len(points)) < random.uniform(0.2, 0.8)
        if random.random() < 0.5:
            is_shifted &= draw_signed_distance(points.xyz, random) > 0
    horizontal = draw_direction(random) * random.uniform(0, 0.4) * random.integers(2)
    vertical = draw_log_uniform(random, *_STRIP_OFFSETS) * random.choice([-1, 1])
    return points.with_xyz(points.xyz + is_shifted[:, None] * np.append(horizontal, vertical))


def add_range_noise(points: LabelledPoints, _: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Add Gaussian noise to all surfaces, so that roughness alone does not mean vegetation."""
    deviation = draw_log_uniform(random, *_RANGE_NOISE)
    horizontal = deviation * random.uniform(0.3, 1.5)
    noise = random.standard_normal(points.xyz.shape, np.float32) * np.array([horizontal, horizontal, deviation])
    return points.with_xyz(points.xyz + noise)


def close_canopy(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Remove most of the points near the ground wherever vegetation stands over it."""
    cells = ((points.xyz[:, :2] - points.xyz[:, :2].min(0)) / _CANOPY_CELL_SIZE).astype(np.int64)
    cell_indices = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
    vegetation_fraction = np.bincount(cell_indices, points.is_only(roles.vegetation)) / np.maximum(
        np.bincount(cell_indices), 1
    )
    lowest = np.full(len(vegetation_fraction), np.inf)
    np.minimum.at(lowest, cell_indices, points.xyz[:, 2])
    is_low = points.xyz[:, 2] < lowest[cell_indices] + draw_log_uniform(random, 1, 14)
    is_hidden = (vegetation_fraction[cell_indices] > 0.3) & is_low
    penetration = draw_log_uniform(random, *_CANOPY_PENETRATION)
    understorey_fraction = random.choice([0, 0.3, 1])
    kept_fractions = penetration * np.where(points.is_only(roles.terrain), 1, understorey_fraction)
    is_kept = ~is_hidden | (random.random(len(points)) < kept_fractions)
    return points.select(is_kept) if is_kept.mean() > _MIN_REMAINING_FRACTION else points


def keep_one_return(points: LabelledPoints, _: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Keep the last returns, or the first, as single-echo scanners do."""
    if not {"return_number", "number_of_returns"} <= set(points.dimensions):
        return points
    kept_return = points.dimensions["number_of_returns"] if random.random() < 0.7 else 1
    is_kept = points.dimensions["return_number"] == kept_return
    if is_kept.mean() < _MIN_REMAINING_FRACTION:
        return points
    kept = points.select(is_kept)
    ones = np.ones(len(kept), np.uint8)
    return LabelledPoints(
        kept.xyz, kept.dimensions | {"return_number": ones, "number_of_returns": ones}, kept.class_masks
    )


def cut_footprint(points: LabelledPoints, _: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Clip the scene at straight edges, or leave a gap between strips."""
    for _cut in range(random.integers(1, 4)):
        distance = draw_signed_distance(points.xyz, random)
        gap_width = draw_log_uniform(random, 3, 40) if random.random() < 0.3 else np.inf
        is_kept = (distance <= 0) | (distance > gap_width)
        if is_kept.mean() > 2 * _MIN_REMAINING_FRACTION:
            points = points.select(is_kept)
    return points


def convert_to_photogrammetry(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Replace the scene by its smoothed top surface, with neither returns nor intensity, as image matching gives."""
    points = points.select(~points.is_only(roles.noise | roles.wire))
    extent = np.ptp(points.xyz[:, :2], axis=0)
    pixel_size = max(
        estimate_density(points.xyz) ** -0.5 * random.uniform(0.7, 1.6), np.sqrt(extent.prod() / _MAX_PIXEL_COUNT)
    )
    origin = points.xyz[:, :2].min(0)
    pixels = ((points.xyz[:, :2] - origin) / pixel_size).astype(np.int64)
    ascending = np.argsort(points.xyz[:, 2])
    highest = np.full(pixels.max(0) + 1, -1)
    highest[tuple(pixels[ascending].T)] = ascending
    gap_distance, nearest = ndimage.distance_transform_edt(highest < 0, return_indices=True)
    sources = highest[tuple(nearest)]

    # Image matching does not see through gaps in foliage: a pit takes the height and class of its rim.
    heights = points.xyz[sources, 2]
    closed = ndimage.grey_closing(heights, random.choice([2, 3, 5]))
    is_pit = closed - heights > _MAX_LABELLED_DISPLACEMENT
    nearest = ndimage.distance_transform_edt(is_pit, return_distances=False, return_indices=True)
    sources = sources[tuple(nearest)]
    heights = points.xyz[sources, 2]
    smoothed = ndimage.gaussian_filter(heights, random.uniform(0.5, 2.2))

    is_covered = gap_distance < 3
    surface = points.select(sources[is_covered])
    jitter = random.uniform(-0.5, 0.5, (len(surface), 2)) * random.choice([0, 0.3, 1])
    plan = origin + (np.argwhere(is_covered) + 0.5 + jitter) * pixel_size
    z = smoothed[is_covered] + random.normal(0, draw_log_uniform(random, 0.004, 0.05), len(surface))
    is_displaced = np.abs(smoothed - heights)[is_covered] > _MAX_LABELLED_DISPLACEMENT
    is_undefined = is_displaced & surface.is_only(roles.terrain)
    dimensions = {name: values for name, values in surface.dimensions.items() if name not in _LIDAR_DIMENSIONS}
    return LabelledPoints(
        np.column_stack([plan, z]), dimensions, np.where(is_undefined, UNLABELLED, surface.class_masks)
    )
