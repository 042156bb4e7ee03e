"""Merges labelled tiles into one prediction, with the features that a fit may use and its spatial blocks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import CODE_COUNT, ClassIndex
from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import HEIGHT_FEATURE, format_feature_name
from pointprior.refinement.adjacency import ADJACENCY_NEIGHBOURS
from pointprior.refinement.locks import GROUND_TRUTH_LOCKS
from pointprior.refinement.prediction import Prediction, create_prediction
from pointprior.refinement.rounding import round_significant
from pointprior.spatial.tile_splitting import split_points

UNSCORED = -1

_COVARIANCE_FEATURES = ("verticality", "sphericity", "linearity", "planarity")
_SENSOR_DIMENSIONS = ("intensity", "number_of_returns")
_FEATURE_RADII = np.array([0.05, 0.1, 0.25, 0.5, 1, 2, 4])  # metres
_FEATURE_RADIUS_SPACINGS = 4
_FALLOFF_SPACINGS = 5
_SPACING_RANGE = (0.002, 10)  # metres
_SPACING_SAMPLE_STRIDE = 7
_BLOCK_COUNT = 32
_TILE_GAP = 200.0  # metres; larger than the radius of any feature or rule
_MAX_GROUND_ELEVATION = 0.12  # metres
_MIN_GROUND_FRACTION = 0.85


class LabelledCloud(NamedTuple):
    """Points to fit or to score on."""

    cloud: FeatureCloud
    truth: np.ndarray
    """Class codes in tree order. Negative for a point that only provides context."""


class FitDataset(NamedTuple):
    """All arrays are in the tree order of `prediction.cloud`."""

    prediction: Prediction
    initial_knowledge: Knowledge
    class_index: ClassIndex
    """The classifier's classes, followed by the true classes that it lacks."""
    truth: np.ndarray
    """Indices into `class_index`, or `UNSCORED`."""
    feature_names: list[str]
    """The features that fitted rules and boosts may use."""
    block_indices: np.ndarray
    """Each point's spatial block. Blocks with consecutive indices are adjacent."""


def build_dataset(
    samples: Sequence[LabelledCloud],
    probabilities: Sequence[np.ndarray],
    codes: list[int],
    start: Knowledge,
    portable: bool,
) -> FitDataset:
    """Merge `samples`, each with its `probabilities`. A `portable` fit uses only features of the coordinates."""
    spacing = _estimate_spacing(samples)
    knowledge = start.with_overrides(scheme=_add_ground_group(start.scheme, samples))
    if "falloff" not in knowledge.smoothing.model_fields_set:
        knowledge = knowledge.with_overrides(falloff=round_significant(_FALLOFF_SPACINGS * spacing, digits=1))
    feature_names = _select_features(samples, spacing, portable)

    tile_predictions = [
        create_prediction(sample.cloud, tile_probabilities, codes, GROUND_TRUTH_LOCKS)
        for sample, tile_probabilities in zip(samples, probabilities, strict=True)
    ]
    prediction = _merge_predictions(tile_predictions, [*feature_names, *knowledge.features], knowledge.scheme)

    true_codes = prediction.cloud.sort(np.concatenate([sample.truth for sample in samples]))
    missing_codes = np.setdiff1d(true_codes[true_codes >= 0], codes).tolist()
    class_index = ClassIndex([*codes, *missing_codes])
    truth = np.where(prediction.excluded_mask, UNSCORED, class_index.to_indices(true_codes))
    block_indices = prediction.cloud.sort(_assign_blocks(samples))
    return FitDataset(prediction, knowledge, class_index, truth, feature_names, block_indices)


def _estimate_spacing(samples: Sequence[LabelledCloud]) -> float:
    distances = [
        sample.cloud.get_neighbours(ADJACENCY_NEIGHBOURS).distances[::_SPACING_SAMPLE_STRIDE].ravel()
        for sample in samples
    ]
    median_distance = float(np.median(np.concatenate(distances)))
    return float(np.clip(median_distance, *_SPACING_RANGE))


def _add_ground_group(scheme: ClassScheme, samples: Sequence[LabelledCloud]) -> ClassScheme:
    """If `scheme` has no ground, define it as the classes whose true points lie on the estimated terrain."""
    if scheme.get_role_codes("ground"):
        return scheme
    true_codes = np.concatenate([sample.truth for sample in samples])
    elevations = np.concatenate([sample.cloud.get_feature("relative_elevation") for sample in samples])
    scored_mask = true_codes >= 0
    terrain_mask = scored_mask & (np.abs(elevations) < _MAX_GROUND_ELEVATION)
    class_sizes = np.bincount(true_codes[scored_mask], minlength=CODE_COUNT)
    terrain_counts = np.bincount(true_codes[terrain_mask], minlength=CODE_COUNT)
    ground_codes = tuple(np.flatnonzero(terrain_counts > _MIN_GROUND_FRACTION * class_sizes).tolist())
    if not ground_codes:
        return scheme
    return scheme.model_copy(update={"groups": scheme.groups | {"ground": ground_codes}})


def _select_features(samples: Sequence[LabelledCloud], spacing: float, portable: bool) -> list[str]:
    log_ratios = np.abs(np.log(_FEATURE_RADII / (_FEATURE_RADIUS_SPACINGS * spacing)))
    base_radius = float(_FEATURE_RADII[log_ratios.argmin()])
    names = [HEIGHT_FEATURE]
    for radius in (base_radius, 2 * base_radius):
        names += [format_feature_name(feature, radius) for feature in _COVARIANCE_FEATURES]
    if not portable:
        names += [name for name in _SENSOR_DIMENSIONS if all(name in sample.cloud.cloud for sample in samples)]
    return names


def _merge_predictions(predictions: Sequence[Prediction], feature_names: list[str], scheme: ClassScheme) -> Prediction:
    """Translate the tiles into a row along x. Their features are computed first, at their true coordinates."""
    translated_xyz = []
    x_offset = 0.0
    for prediction in predictions:
        xyz = prediction.cloud.xyz
        translated_xyz.append(xyz - np.floor(xyz.min(0)) + [x_offset, 0, 0])
        x_offset = np.ceil(translated_xyz[-1][:, 0].max() + _TILE_GAP)

    unique_names = list(dict.fromkeys(feature_names))
    tile_features = [prediction.get_features(unique_names, scheme) for prediction in predictions]
    features = {name: np.concatenate([values[name] for values in tile_features]) for name in unique_names}
    height = features.pop(HEIGHT_FEATURE)
    excluded_mask = np.concatenate([prediction.excluded_mask for prediction in predictions])
    cloud = FeatureCloud(Cloud(np.concatenate(translated_xyz), {"withheld": excluded_mask}), features=features)

    probabilities = cloud.sort(np.concatenate([prediction.probabilities for prediction in predictions]))
    merged = create_prediction(cloud, probabilities, predictions[0].codes, GROUND_TRUTH_LOCKS)
    return replace(merged, fixed_height=cloud.sort(height))


def _assign_blocks(samples: Sequence[LabelledCloud]) -> np.ndarray:
    """Return the block index of each point of the concatenated samples."""
    max_block_points = sum(len(sample.cloud) for sample in samples) / _BLOCK_COUNT
    block_indices = []
    block_count = 0
    for sample in samples:
        sample_blocks = np.zeros(len(sample.cloud), np.int64)
        for block in split_points(sample.cloud.xyz, max_block_points, 0):
            sample_blocks[block.indices] = block_count
            block_count += 1
        block_indices.append(sample_blocks)
    # A point on a boundary belongs to the later block, which can leave an earlier one empty.
    return np.unique(np.concatenate(block_indices), return_inverse=True)[1]
