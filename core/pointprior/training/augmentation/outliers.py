"""Augmentations that add points: low noise, high noise and power lines."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from pointprior.simulation.training_scenes import simulate_power_lines
from pointprior.spatial.voxel_grid import estimate_density
from pointprior.training.augmentation.draws import draw_log_uniform
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import LabelledPoints

_ENVELOPE_CELL_SIZE = 2.0  # metres
_MIN_LOW_NOISE_DEPTH = 1.0  # metres below the lowest point nearby
_LOW_NOISE_FRACTIONS = (2e-4, 0.08)
_MIN_HIGH_NOISE_HEIGHT = 8.0  # metres above the highest point nearby
_HIGH_NOISE_FRACTIONS = (1e-4, 0.03)
_CLUSTERS_PER_HECTARE = (0.5, 40.0)
_MAX_CLUSTER_FRACTION = 0.06  # of the scene's points, for all clusters together
_WIRE_CODE = 14

type HeightFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _build_lower_envelope(xyz: np.ndarray, window_size: int) -> HeightFunction:
    """Return a function of x and y: the lowest z of `xyz` within `window_size` cells, or of the nearest points."""
    origin = xyz[:, :2].min(0)
    cells = ((xyz[:, :2] - origin) / _ENVELOPE_CELL_SIZE).astype(np.int64)
    lowest = np.full(cells.max(0) + 1, np.inf)
    np.minimum.at(lowest.reshape(-1), np.ravel_multi_index(tuple(cells.T), lowest.shape), xyz[:, 2])
    nearest = ndimage.distance_transform_edt(np.isinf(lowest), return_distances=False, return_indices=True)
    envelope = ndimage.minimum_filter(lowest[tuple(nearest)], window_size)

    def get_height(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        positions = np.array([np.ravel(x) - origin[0], np.ravel(y) - origin[1]]) / _ENVELOPE_CELL_SIZE - 0.5
        return ndimage.map_coordinates(envelope, positions, order=1, mode="nearest").reshape(np.shape(x))

    return get_height


def _draw_scatter(
    xyz: np.ndarray, fraction: float, distances: tuple[float, float], random: np.random.Generator
) -> np.ndarray:
    """Return rows of x, y and a vertical distance, spread over the area that `xyz` covers."""
    count = random.poisson(fraction * len(xyz)) + 1
    plan = xyz[random.integers(len(xyz), size=count), :2] + random.normal(0, 0.3, (count, 2))
    skew = random.uniform(1, 2.5)
    return np.column_stack([plan, distances[0] + (distances[1] - distances[0]) * random.random(count) ** skew])


def _draw_clusters(
    xyz: np.ndarray, distances: tuple[float, float], max_radius: float, random: np.random.Generator
) -> np.ndarray:
    """Return rows of x, y and a vertical distance, in Gaussian clusters that may be as flat as a reflection."""
    hectares = np.ptp(xyz[:, :2], axis=0).prod() / 1e4
    cluster_count = min(random.poisson(hectares * draw_log_uniform(random, *_CLUSTERS_PER_HECTARE)) + 1, 60)
    max_size = max(_MAX_CLUSTER_FRACTION * len(xyz) / cluster_count, 4)
    clusters = []
    for _ in range(cluster_count):
        radius = draw_log_uniform(random, 0.25, max_radius)
        thickness = min(radius, 4) * draw_log_uniform(random, 0.05, 1.2)
        size = int(min(draw_log_uniform(random, 3, 150) * max(radius, 1) ** 2, max_size))
        centre = [*xyz[random.integers(len(xyz)), :2], draw_log_uniform(random, *distances) + 2 * thickness]
        clusters.append(random.normal(centre, [radius, radius * random.uniform(0.5, 1), thickness], (size, 3)))
    return np.concatenate(clusters)


def add_low_noise(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Add scattered or clustered points under the terrain, as multipath and photon-counting scanners do."""
    terrain_xyz = points.xyz[points.is_only(roles.terrain)]
    if not len(terrain_xyz):
        return points
    if random.random() < 0.55:
        depths = _MIN_LOW_NOISE_DEPTH, draw_log_uniform(random, 6, 80)
        noise = _draw_scatter(points.xyz, draw_log_uniform(random, *_LOW_NOISE_FRACTIONS), depths, random)
    else:
        noise = _draw_clusters(points.xyz, (1.5 * _MIN_LOW_NOISE_DEPTH, 40), 4, random)
    noise[:, 2] = _build_lower_envelope(terrain_xyz, 2)(noise[:, 0], noise[:, 1]) - noise[:, 2]
    return points.append(noise, roles.low_noise, random)


def add_high_noise(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Add haze, birds or clouds above everything else."""
    flipped_xyz = points.xyz[~points.is_only(roles.noise)] * [1, 1, -1]
    if random.random() < 0.4:
        base = draw_log_uniform(random, _MIN_HIGH_NOISE_HEIGHT, 100)
        heights = base, base + draw_log_uniform(random, 10, 200)
        noise = _draw_scatter(points.xyz, draw_log_uniform(random, *_HIGH_NOISE_FRACTIONS), heights, random)
    else:
        noise = _draw_clusters(points.xyz, (2 * _MIN_HIGH_NOISE_HEIGHT, 600), 15, random)
    noise[:, 2] -= _build_lower_envelope(flipped_xyz, 7)(noise[:, 0], noise[:, 1])
    return points.append(noise, roles.high_noise, random)


def add_power_lines(points: LabelledPoints, roles: ClassRoles, random: np.random.Generator) -> LabelledPoints:
    """Add simulated conductors and supports, so that the network also sees them among real surroundings."""
    terrain_xyz = points.xyz[points.is_only(roles.terrain)]
    if not len(terrain_xyz):
        return points
    origin = np.append(points.xyz[:, :2].min(0), 0)
    side = float(np.ptp(points.xyz[:, :2], axis=0).max())
    ground_height = _build_lower_envelope(terrain_xyz - origin, 1)
    xyz, codes = simulate_power_lines(ground_height, side, estimate_density(points.xyz), random)
    return points.append(xyz + origin, np.where(codes == _WIRE_CODE, roles.wire, roles.tower), random)
