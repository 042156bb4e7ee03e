"""Keeps fine-tuning from forgetting the classes that the new tiles lack.

Simulated scenes that contain those classes are labelled by the initial model and mixed into the crops.
"""

from collections.abc import Sequence

import numpy as np

from pointprior.models.inputs import find_missing_inputs
from pointprior.models.model_file import Model
from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.progress import Progress
from pointprior.simulation.training_scenes import simulate_training_scene
from pointprior.training.class_selection import ClassSelection
from pointprior.training.labelled_points import UNLABELLED, build_class_mask
from pointprior.training.tile_cache import CachedTile, TileCache
from pointprior.training.validation import ValidationSet

_MAX_SCENE_COUNT = 40
_SCENES_PER_CLASS = 3
_SCENE_POINT_COUNT = 40_000
_MAX_SCENE_DENSITY = 12.0  # points/m²; scenes must be wide enough for a bridge or a lake
_MAX_SCENE_SIDE = 300.0  # metres
_MIN_CLASS_POINT_COUNT = 50
_MIN_CONFIDENCE = 0.8
_MAX_PREDICTED_FRACTION = 0.01
_SEED_OFFSET = 2**32  # above the seeds of users' scenes and of the recipes' own


def _find_relabelled_codes(predictor: Predictor, validation: ValidationSet, absent_codes: Sequence[int]) -> set[int]:
    """Return the absent classes that the initial model does find in the tiles, which thus label them otherwise."""
    predicted_counts = validation.evaluate(predictor).scores.counts.sum(0)
    return {code for code in absent_codes if predicted_counts[code] > _MAX_PREDICTED_FRACTION * predicted_counts.sum()}


def create_rehearsal_tiles(
    initial_model: Model,
    classes: ClassSelection,
    validation: ValidationSet,
    cache: TileCache,
    tiles: Sequence[CachedTile],
    seed: int,
) -> list[CachedTile]:
    predictor = Predictor.from_model(initial_model, "cpu").with_classes(detailed_classes=True)
    relabelled_codes = _find_relabelled_codes(predictor.with_classes(), validation, classes.absent_codes)
    mask_table = np.array([build_class_mask(classes.codes, {code} - relabelled_codes) for code in predictor.codes])
    remaining_scenes = {code: _SCENES_PER_CLASS for code in classes.absent_codes if code not in relabelled_codes}
    density = min(float(np.median([tile.density for tile in tiles])), _MAX_SCENE_DENSITY)
    side = min(np.sqrt(_SCENE_POINT_COUNT / density), _MAX_SCENE_SIDE)
    rehearsal_tiles = []
    for index in range(_MAX_SCENE_COUNT):
        scene = simulate_training_scene(side, density, _SEED_OFFSET + seed * _MAX_SCENE_COUNT + index)
        label_counts = np.bincount(scene.labels, minlength=256)
        codes = [
            code for code, count in remaining_scenes.items() if count and label_counts[code] >= _MIN_CLASS_POINT_COUNT
        ]
        if not codes:
            continue
        cloud = FeatureCloud(scene)
        if set(find_missing_inputs(cloud, cache.input_names)) - set(initial_model.config.optional_inputs):
            break
        probabilities = predictor.predict_probabilities(cloud, predictor.compute_inputs(cloud), 0, Progress())
        class_masks = np.where(probabilities.max(1) > _MIN_CONFIDENCE, mask_table[probabilities.argmax(1)], UNLABELLED)
        rehearsal_tiles.append(cache.add_tile(cloud, class_masks, "simulated", f"rehearsal {index}"))
        for code in codes:
            remaining_scenes[code] -= 1
    return [tile for tile in rehearsal_tiles if tile is not None]
