"""Varies one training crop, in place."""

import numpy as np

from pointprior.models.config import ModelConfig
from pointprior.models.inputs import NETWORK_HEIGHT_FEATURE, TERRAIN_CONTEXT_INPUT
from pointprior.training.augmentation.draws import draw_log_uniform, draw_rotation, draw_signed_distance
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import compute_class_indices
from pointprior.training.recipe import TrainingConfig
from pointprior.training.tile_cache import Crop

_STRETCH_FACTORS = (0.8, 1.25)
_TILT_PROBABILITY = 0.3
_MAX_JITTER_VOXELS = np.array([0.15, 0.15, 0.04])
_ROUGH_GROUND_PROBABILITY = 0.25
_TWO_LAYER_PROBABILITY = 0.3  # of the crops with a rough ground
_ROUGH_GROUND_HEIGHT = 0.7  # metres
_TERRAIN_ERROR_PROBABILITY = 0.1
_TERRAIN_ERRORS = (0.2, 12.0)  # metres
_HIDDEN_CONTEXT_PROBABILITY = 0.2
_COORDINATES_ONLY_PROBABILITY = 0.3
_HIDDEN_INPUT_PROBABILITY = 0.2
_MAX_SWAPPED_RETURN_FRACTION = 0.12


def _deform_crop(crop: Crop, tilt: float, random: np.random.Generator) -> None:
    plan = crop.xyz[:, :2] @ (draw_rotation(random) * random.uniform(*_STRETCH_FACTORS, 2))
    crop.xyz[:, :2] = plan
    # A shear tilts the ground, and leaves walls vertical and heights above the ground unchanged.
    crop.xyz[:, 2] += plan @ random.laplace(0, tilt / 2, 2)


def _draw_ground_noise(heights: np.ndarray, roughness: float, random: np.random.Generator) -> np.ndarray:
    """Return errors in z near the ground, as from a noisy scanner or misaligned strips."""
    errors = random.standard_normal(len(heights)) * random.uniform(0.2, 1)
    if random.random() < _TWO_LAYER_PROBABILITY:
        errors = errors / 3 + random.choice([-1, 1], len(heights)) * random.random()
    return errors * roughness * (heights < _ROUGH_GROUND_HEIGHT)


def _jitter_points(crop: Crop, voxel_size: float, roughness: float, random: np.random.Generator) -> None:
    noise = random.standard_normal(crop.xyz.shape, np.float32) * (random.random() * voxel_size * _MAX_JITTER_VOXELS)
    heights = crop.inputs.get(NETWORK_HEIGHT_FEATURE)
    if heights is not None:
        if roughness and random.random() < _ROUGH_GROUND_PROBABILITY:
            noise[:, 2] += _draw_ground_noise(heights[:, 0], roughness, random)
        heights[:, 0] += noise[:, 2]
    crop.xyz[:] += noise


def _add_terrain_error(crop: Crop, random: np.random.Generator) -> None:
    """Let the terrain pass too low, or rise onto what stands on it, on one side of a random line."""
    heights = crop.inputs[NETWORK_HEIGHT_FEATURE][:, 0]
    ramp = np.clip(draw_signed_distance(crop.xyz, random, 0.1) / draw_log_uniform(random, 1, 30), 0, 1)
    errors = ramp * draw_log_uniform(random, *_TERRAIN_ERRORS)
    if random.random() < 0.6:
        heights += errors
    else:
        heights -= np.clip(heights, 0, errors)


def _vary_sensor_inputs(crop: Crop, optional_inputs: tuple[str, ...], random: np.random.Generator) -> None:
    has_coordinates_only = random.random() < _COORDINATES_ONLY_PROBABILITY
    for name, values in crop.inputs.items():
        if name in optional_inputs and (has_coordinates_only or random.random() < _HIDDEN_INPUT_PROBABILITY):
            values[:] = np.nan
        elif name == "intensity":  # the brightness of each class differs with the site and the laser's wavelength
            class_offsets = random.normal(0, 0.3, 65)[compute_class_indices(crop.class_masks)]
            values[:] = values * random.uniform(0.6, 1.5) + class_offsets[:, None]
        elif name == "returns":
            is_swapped = random.random(values.shape, np.float32) < random.uniform(0, _MAX_SWAPPED_RETURN_FRACTION)
            values[is_swapped] = 1 - values[is_swapped]
        elif name == "colour":
            values *= random.uniform(0.7, 1.3) * random.uniform(0.92, 1.08, 3)


def augment_crop(
    crop: Crop, model: ModelConfig, training: TrainingConfig, roles: ClassRoles, random: np.random.Generator
) -> None:
    has_water = roles.water and (crop.class_masks == roles.water).any()
    # Water must stay level. Most other crops do too, or the network would learn that whatever is level is water.
    is_tilted = not has_water and random.random() < _TILT_PROBABILITY
    _deform_crop(crop, training.tilt if is_tilted else 0, random)
    _jitter_points(crop, model.voxel_size, training.roughness, random)
    has_terrain_error = NETWORK_HEIGHT_FEATURE in crop.inputs and random.random() < _TERRAIN_ERROR_PROBABILITY
    if has_terrain_error:
        _add_terrain_error(crop, random)
    # The terrain network has seen the training sites, so its context is more reliable there than it will be in use.
    if TERRAIN_CONTEXT_INPUT in crop.inputs and (has_terrain_error or random.random() < _HIDDEN_CONTEXT_PROBABILITY):
        crop.inputs[TERRAIN_CONTEXT_INPUT][:] = np.nan
    _vary_sensor_inputs(crop, model.optional_inputs, random)
