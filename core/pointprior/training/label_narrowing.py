"""Makes the label sets of a training tile more specific. All arrays are in the cloud's tree order."""

from collections.abc import Sequence

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.progress import Progress
from pointprior.spatial.neighbours import find_nearest_among
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.labelled_points import UNLABELLED, build_class_mask, expand_class_masks
from pointprior.training.recipe import Attachment

_PLAN = np.array([1, 1, 0])
_GROUND_SEARCH_RADIUS = 1.5  # metres
_GROUND_TOLERANCE = 0.12  # metres above the nearest labelled ground point, within which a point may be ground too
_OFF_GROUND_HEIGHT = 0.4  # metres above it, from which a point is not ground
_MAX_GROUND_SLOPE = 0.8
_MAX_SLOPE_DISTANCE = 3.0  # metres; the slope allowance stops growing here, so that wide roofs count as off the ground
_MIN_TEACHER_CONFIDENCE = 0.9


def apply_attachments(
    cloud: FeatureCloud,
    class_masks: np.ndarray,
    labels: np.ndarray,
    attachments: Sequence[Attachment],
    scheme: ClassScheme,
    model_codes: Sequence[int],
) -> np.ndarray:
    """Relabel the points of each attachment's source class that adjoin its target class. `labels` are remapped."""
    class_masks = class_masks.copy()
    for attachment in attachments:
        target_code = scheme.get_code(attachment.target)
        source_indices = np.flatnonzero((labels == scheme.get_code(attachment.source)) & (class_masks != UNLABELLED))
        target_xyz = cloud.xyz[labels == target_code]
        if not len(source_indices) or not len(target_xyz):
            continue
        distances = find_nearest_among(cloud.xyz[source_indices] * _PLAN, target_xyz * _PLAN).distances
        adjoining_indices = source_indices[distances < attachment.within]
        is_high = cloud.get_feature("relative_elevation")[adjoining_indices] > attachment.above
        class_masks[adjoining_indices] = np.where(is_high, build_class_mask(model_codes, [target_code]), UNLABELLED)
    return class_masks


def narrow_by_height(xyz: np.ndarray, class_masks: np.ndarray, roles: ClassRoles) -> np.ndarray:
    """Settle whether a point with a label set may be ground, from the nearest point that is labelled as ground.

    Many surveys label only a thinned ground and leave the rest of it among "everything else".
    """
    is_terrain = (class_masks != UNLABELLED) & (class_masks & ~roles.terrain == 0)
    ambiguous_indices = np.flatnonzero((np.bitwise_count(class_masks) > 1) & ~is_terrain)
    if not len(ambiguous_indices) or not is_terrain.any():
        return class_masks
    terrain_xyz = xyz[is_terrain]
    nearest_indices, distances = find_nearest_among(xyz[ambiguous_indices] * _PLAN, terrain_xyz * _PLAN)
    heights = xyz[ambiguous_indices, 2] - terrain_xyz[nearest_indices, 2]
    is_level = (np.abs(heights) < _GROUND_TOLERANCE) & (distances < _GROUND_SEARCH_RADIUS)
    is_above = heights > _OFF_GROUND_HEIGHT + _MAX_GROUND_SLOPE * np.minimum(distances, _MAX_SLOPE_DISTANCE)
    class_masks = class_masks.copy()
    class_masks[ambiguous_indices[is_level]] |= roles.ground
    class_masks[ambiguous_indices[is_above]] &= ~(roles.terrain | roles.low_noise)
    return class_masks


def narrow_by_teacher(
    cloud: FeatureCloud, class_masks: np.ndarray, teacher: Predictor, model_codes: Sequence[int], roles: ClassRoles
) -> np.ndarray:
    """Replace each label set by the teacher's class, where the teacher is confident of one class in the set.

    The vegetation classes count as one, since a height separates them. The results are model-labelled.
    """
    ambiguous_indices = np.flatnonzero(np.bitwise_count(class_masks) > 1)
    if not len(ambiguous_indices):
        return class_masks
    teacher_probabilities = teacher.predict_probabilities(cloud, teacher.compute_inputs(cloud), 0, Progress())
    shared_codes = np.array(teacher.codes)[:, None] == np.array(model_codes)
    probabilities = teacher_probabilities[ambiguous_indices] @ shared_codes.astype(np.float32)
    # Not renormalised: where the teacher prefers a class outside the set, it is not trusted inside it either.
    probabilities *= expand_class_masks(class_masks[ambiguous_indices], len(model_codes))
    best_indices = probabilities.argmax(1)
    is_vegetation = expand_class_masks(np.array([roles.vegetation]), len(model_codes))[0]
    confidence = np.where(is_vegetation[best_indices], probabilities[:, is_vegetation].sum(1), probabilities.max(1))
    is_confident = confidence > _MIN_TEACHER_CONFIDENCE
    class_masks = class_masks.copy()
    class_masks[ambiguous_indices[is_confident]] = np.uint64(1) << best_indices[is_confident].astype(np.uint64)
    return class_masks
