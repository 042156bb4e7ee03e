"""Estimates the terrain of unlabelled points, and the features that derive from it.

1. Each cell offers three candidate points (`candidates`).
2. A U-Net classifies them from about a hundred cells of context (`network`). Noise is one of its classes, so noise is
   rejected before any surface exists. Its probabilities are pooled over smooth patches (`patches`).
3. A surface is fitted through the candidates that are ground or water, and then through all points close to it.
   Steps are kept out of that fit, and stay sharp (`breaklines`).

This stands in for the spline of Bulatov et al. that Mei et al. use.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.registry import FEATURES, TERRAIN_CONTEXT_FEATURES
from pointprior.point_features.terrain.breaklines import compute_step_aware_heights, find_step_cells
from pointprior.point_features.terrain.candidates import (
    CANDIDATE_COUNT,
    SURFACE_GROUPS,
    Candidates,
    Plane,
    create_network_raster,
    find_candidates,
)
from pointprior.point_features.terrain.columns import EMPTY
from pointprior.point_features.terrain.interpolation import fill_gaps
from pointprior.point_features.terrain.network import predict_probabilities
from pointprior.point_features.terrain.patches import compute_patch_odds
from pointprior.point_features.terrain.raster import Raster
from pointprior.point_features.terrain.surface import fit_surface, widen_cell_size
from pointprior.runtime.thread_pool import parallel_map
from pointprior.spatial.tile_splitting import PointTile, split_points
from pointprior.spatial.voxel_grid import compute_argmin_per_cell

_BLOCK_CELLS = 544  # bounds the network's activations to about 300 MB
_BLOCK_BUFFER_CELLS = 96
_MAX_CONCURRENT_BLOCKS = 2
_MIN_POINTS_PER_CELL = 0.5
_MIN_SEED_PROBABILITY = 0.6
_MIN_NOISE_PROBABILITY = 0.3
_MIN_NOISY_CELL_FRACTION = 0.01
_MIN_NOISE_DEPTH = 2.0  # metres
_MIN_NOISE_HEIGHT = 20.0  # metres
_GRADIENT_CELLS = 3
_MIN_GRADIENT_SAMPLES = 30
_MIN_HILLSIDE_SLOPE = 0.3
_GROUND_BAND = 0.15  # metres on either side of the surface: enough for a noisy scanner or misaligned strips
_GROUND_BAND_PER_SLOPE = 0.15  # metres added for each metre of rise per cell
_SLOPE_WINDOW_CELLS = 5
_CONFIDENCE_DECAY_CELLS = 6.0


class Terrain(NamedTuple):
    candidates: Candidates
    probabilities: np.ndarray
    """(cell, candidate, group), over `SURFACE_GROUPS`."""
    seed_probabilities: np.ndarray
    """For each cell, the probability that its seed is terrain, or 0 if it has no seed."""
    surface: np.ndarray
    is_step: np.ndarray


def select_network_cell_size(density: float) -> float:
    """Return the smallest power of two, from 1 m, at which most cells have a point at `density` points/m²."""
    cell_size = 1.0
    while 0 < density * cell_size**2 < _MIN_POINTS_PER_CELL:
        cell_size *= 2
    return cell_size


def _estimate_hillside_gradient(xyz: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the median gradient of the lowest points if it is that of a steep hillside, and otherwise zero."""
    raster = Raster.from_points(xyz, _GRADIENT_CELLS * cell_size)
    lowest = compute_argmin_per_cell(raster.compute_cell_indices(xyz), raster.cell_count, xyz[:, 2].copy())
    lowest_z = np.where(lowest >= 0, xyz[lowest, 2], np.nan).reshape(raster.shape)
    gradient = np.zeros(2)
    for axis in range(2):
        rises = np.diff(lowest_z, axis=axis)
        if np.isfinite(rises).sum() >= _MIN_GRADIENT_SAMPLES:
            gradient[axis] = np.nanmedian(rises) / raster.cell_size
    return gradient if np.hypot(*gradient) > _MIN_HILLSIDE_SLOPE else np.zeros(2)


def _select_seeds(candidates: Candidates, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's lowest candidate that is terrain (or `EMPTY`), and its probability (or 0)."""
    low_candidates = probabilities[:, [Plane.LOWEST, Plane.SUPPORTED]]
    terrain = low_candidates[..., SURFACE_GROUPS.index("ground")] + low_candidates[..., SURFACE_GROUPS.index("water")]
    terrain[candidates.point_indices[:, 0] == EMPTY] = 0
    is_on_patch = candidates.point_indices[:, :2] == candidates.point_indices[:, Plane.SUPPORTED, None]
    weighted = terrain * np.where(is_on_patch, compute_patch_odds(candidates, terrain[:, Plane.SUPPORTED])[:, None], 1)
    terrain = weighted / (weighted + np.maximum(1 - terrain, 0))
    # Relative to the best cell, so that a cloud in which nothing resembles terrain still gets a surface.
    is_seed = terrain >= _MIN_SEED_PROBABILITY * terrain.max()
    is_seed &= candidates.point_indices[:, :1] != EMPTY
    chosen = is_seed.argmax(1)[:, None]
    has_seed = is_seed.any(1)
    seed_indices = np.where(has_seed, np.take_along_axis(candidates.point_indices, chosen, 1)[:, 0], EMPTY)
    return seed_indices, np.take_along_axis(terrain, chosen, 1)[:, 0] * has_seed


def _classify_candidates(candidates: Candidates, removed_gradient: np.ndarray) -> np.ndarray:
    """Levelling a hillside tilts its flat roofs, so such a raster is also classified as it was.

    Each cell takes the view in which it is more probably a building.
    """
    raster = candidates.raster
    probabilities = predict_probabilities(candidates.planes, raster.cell_size)
    if not removed_gradient.any():
        return probabilities
    planes = candidates.planes.copy()
    planes[:CANDIDATE_COUNT] += np.tensordot(removed_gradient * raster.cell_size, np.indices(raster.shape), 1)
    sloped_probabilities = predict_probabilities(planes, raster.cell_size)
    building = np.s_[:, Plane.SUPPORTED, SURFACE_GROUPS.index("building")]
    prefers_sloped = sloped_probabilities[building] > probabilities[building]
    return np.where(prefers_sloped[:, None, None], sloped_probabilities, probabilities)


def estimate_terrain(raster: Raster, xyz: np.ndarray, removed_gradient: np.ndarray) -> Terrain:
    """`raster` comes from `create_network_raster`. `xyz` is not empty, and was levelled by `removed_gradient`."""
    candidates = find_candidates(raster, xyz)
    probabilities = _classify_candidates(candidates, removed_gradient)
    seed_indices, seed_probabilities = _select_seeds(candidates, probabilities)
    has_seed = (seed_indices != EMPTY).reshape(raster.shape)
    surface = fill_gaps(xyz[seed_indices, 2].reshape(raster.shape), has_seed)
    is_step = find_step_cells(surface, raster.cell_size)
    is_fixed = is_step & has_seed
    # The first fit moves the seeds' heights to the cell centres. Seeds lie below the true surface by the scanner's
    # noise, which the second fit removes.
    surface = fit_surface(raster, xyz[seed_indices[has_seed.ravel()]], surface, fixed_mask=is_fixed)
    rises = np.where(is_step, 0, np.hypot(*np.gradient(surface)))
    bands = _GROUND_BAND + _GROUND_BAND_PER_SLOPE * ndimage.uniform_filter(rises, _SLOPE_WINDOW_CELLS)
    surface = fit_surface(raster, xyz, surface, bands, is_fixed)
    return Terrain(candidates, probabilities, seed_probabilities, surface, is_step)


def _compute_confidence(terrain: Terrain) -> np.ndarray:
    """Return, for each cell, the probability of the nearest seed, decaying with the distance to it."""
    seed_probabilities = terrain.seed_probabilities.reshape(terrain.surface.shape)
    distances, nearest = ndimage.distance_transform_edt(seed_probabilities == 0, return_indices=True)
    return (seed_probabilities[tuple(nearest)] * np.exp(-distances / _CONFIDENCE_DECAY_CELLS)).ravel()


def _sample_features(
    terrain: Terrain, terrain_xyz: np.ndarray, xyz: np.ndarray, names: Collection[str]
) -> dict[str, np.ndarray]:
    """Return the features `names` of the points `xyz`, given the points `terrain_xyz` that `terrain` was built from."""
    raster = terrain.candidates.raster
    cell_indices = raster.compute_cell_indices(xyz)
    heights = compute_step_aware_heights(raster, terrain.surface, terrain.is_step, xyz, cell_indices)
    features = {"relative_elevation": heights}
    if set(names) <= set(features):
        return features
    point_indices = terrain.candidates.point_indices
    candidate_z = np.where(point_indices != EMPTY, terrain_xyz[point_indices, 2], terrain.surface.reshape(-1, 1))
    lowest, supported, highest = (xyz[:, 2] - values[cell_indices] for values in candidate_z.T.copy())
    features["height_above_cell"] = supported
    features["terrain_confidence"] = _compute_confidence(terrain)[cell_indices]
    # Each point takes the classes of the candidate in its cell that is nearest in height.
    is_nearer_lowest = np.abs(lowest) < np.abs(supported)
    is_nearer_highest = np.abs(highest) < np.abs(supported)
    candidate_indices = cell_indices * point_indices.shape[1] + (Plane.SUPPORTED - is_nearer_lowest + is_nearer_highest)
    for name, group in TERRAIN_CONTEXT_FEATURES.items():
        features[name] = terrain.probabilities[..., SURFACE_GROUPS.index(group)].ravel()[candidate_indices]
    return features


def _find_noise(features: dict[str, np.ndarray]) -> np.ndarray:
    heights = features["relative_elevation"]
    is_high = (heights > _MIN_NOISE_HEIGHT) & (features["context_noise"] > _MIN_NOISE_PROBABILITY)
    return is_high | (heights < -_MIN_NOISE_DEPTH)


def _compute_block_features(
    raster: Raster, terrain_xyz: np.ndarray, xyz: np.ndarray, removed_gradient: np.ndarray, names: Collection[str]
) -> dict[str, np.ndarray]:
    """Return the features of `xyz`. Where much noise disturbs the network, it runs again without that noise."""
    terrain = estimate_terrain(raster, terrain_xyz, removed_gradient)
    is_occupied = terrain.candidates.point_indices[:, 0] != EMPTY
    has_noise = (terrain.probabilities[..., SURFACE_GROUPS.index("noise")] > _MIN_NOISE_PROBABILITY).any(1)
    if has_noise[is_occupied].mean() < _MIN_NOISY_CELL_FRACTION:
        return _sample_features(terrain, terrain_xyz, xyz, names)
    all_names = FEATURES["terrain"].feature_names
    clean_xyz = terrain_xyz[~_find_noise(_sample_features(terrain, terrain_xyz, terrain_xyz, all_names))]
    first_features = _sample_features(terrain, terrain_xyz, xyz, all_names)
    features = _sample_features(estimate_terrain(raster, clean_xyz, removed_gradient), clean_xyz, xyz, names)
    is_noise = _find_noise(first_features)
    return {name: np.where(is_noise, first_features[name], values) for name, values in features.items()}


def compute_terrain_features(
    xyz: np.ndarray, usable_mask: np.ndarray, density: float, names: Collection[str], output_count: int | None = None
) -> dict[str, np.ndarray]:
    """Estimate the terrain from the points in `usable_mask`, and return the float32 features `names`.

    `density` is in points/m². Only the first `output_count` points get features; the others are context.
    """
    output_count = len(xyz) if output_count is None else output_count
    cell_size = widen_cell_size(select_network_cell_size(density), xyz, density)
    features = {name: np.zeros(output_count, np.float32) for name in names}

    def process_block(block: PointTile) -> None:
        is_output = block.core_mask & (block.indices < output_count)
        output_indices = block.indices[is_output]
        if not len(output_indices):
            return
        block_xyz = np.take(xyz, block.indices, 0)
        # A shear changes no height above the terrain, and on a steep slope walls are lost among the steps of the land.
        gradient = _estimate_hillside_gradient(block_xyz, cell_size)
        if gradient.any():
            block_xyz[:, 2] -= (block_xyz[:, :2] - block_xyz[:, :2].min(0)) @ gradient
        block_mask = usable_mask[block.indices]
        terrain_xyz = block_xyz if block_mask.all() or not block_mask.any() else block_xyz[block_mask]
        raster = create_network_raster(block_xyz, cell_size)
        block_features = _compute_block_features(
            raster, terrain_xyz, np.compress(is_output, block_xyz, 0), gradient, names
        )
        for name, values in features.items():
            values[output_indices] = block_features[name]

    blocks = split_points(xyz, np.inf, buffer=_BLOCK_BUFFER_CELLS * cell_size, max_width=_BLOCK_CELLS * cell_size)
    parallel_map(process_block, blocks, _MAX_CONCURRENT_BLOCKS)
    return features


def compute_cloud_terrain_features(cloud: FeatureCloud, names: Sequence[str], radius: float) -> dict[str, np.ndarray]:
    """Compute terrain features from the usable points and the terrain context.

    Any feature beyond `relative_elevation` brings all the others, so that the network runs at most twice.
    """
    if set(names) != {"relative_elevation"}:
        names = FEATURES["terrain"].feature_names
    context_points = cloud.terrain_context_points
    xyz = np.concatenate([cloud.xyz, context_points])
    usable_mask = np.concatenate([cloud.usable_mask, np.ones(len(context_points), bool)])
    return compute_terrain_features(xyz, usable_mask, cloud.statistics.density, names, len(cloud))
