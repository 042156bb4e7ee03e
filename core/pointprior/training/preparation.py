"""From a recipe to cached training tiles, a validation set and the configuration of the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.models.config import ModelConfig
from pointprior.models.inputs import NETWORK_HEIGHT_FEATURE, check_input_names, check_required_inputs
from pointprior.models.model_file import Model, load_model
from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress
from pointprior.training import model_design
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.augmented_scenes import AugmentedScene, plan_augmented_scenes
from pointprior.training.class_selection import ClassSelection
from pointprior.training.corrections import compute_anchor_masks
from pointprior.training.datasets.sources import DataSource
from pointprior.training.label_narrowing import apply_attachments, narrow_by_height, narrow_by_teacher
from pointprior.training.labelled_points import UNLABELLED
from pointprior.training.recipe import Recipe
from pointprior.training.rehearsal import create_rehearsal_tiles
from pointprior.training.source_tiles import SourceCache, SourceTile
from pointprior.training.tile_cache import CachedTile, TileCache, TileGroup
from pointprior.training.validation import ValidationCloud, ValidationSet
from pointprior.training.workers import map_in_workers

_CORRECTION_SCORE_NOTE = (
    "the scores are of the corrected points, which were trained on; check the model on another tile"
)


@dataclass(frozen=True)
class TrainingData:
    config: ModelConfig
    tiles: list[CachedTile]
    validation: ValidationSet
    notes: list[str]


@dataclass(frozen=True)
class _TilePreparer:
    """Labels tiles and computes their inputs. Worker processes receive a copy."""

    classes: ClassSelection
    roles: ClassRoles
    cache: TileCache
    optional_inputs: tuple[str, ...]
    teacher: Predictor | None

    def label_tile(self, tile: SourceTile) -> ValidationCloud:
        cloud = load_feature_cloud(tile)
        check_input_names(self.cache.input_names, cloud.cloud)
        check_required_inputs(cloud, self.cache.input_names, self.optional_inputs)
        labels = cloud.sort(cloud.cloud.labels)
        truth = self.classes.build_truth_table(tile)[labels]
        return ValidationCloud(cloud, truth, self.classes.build_mask_table(tile)[labels])

    def add_tile(self, tile: SourceTile) -> CachedTile | None:
        labelled = self.label_tile(tile)
        return self.add_labelled_tile(tile, labelled.cloud, labelled.class_masks)

    def add_labelled_tile(self, tile: SourceTile, cloud: FeatureCloud, class_masks: np.ndarray) -> CachedTile | None:
        """Narrow `class_masks`, save them for the augmented scenes, and cache the tile unless those replace it."""
        data = self.classes.data
        scheme = self.classes.scheme
        if tile.source.role == "train" and data.attached:
            labels = np.array(scheme.build_lookup_table(data.remap.items()))[cloud.sort(cloud.cloud.labels)]
            class_masks = apply_attachments(cloud, class_masks, labels, data.attached, scheme, self.classes.codes)
        class_masks = narrow_by_height(cloud.xyz, class_masks, self.roles)
        if self.teacher is not None:
            class_masks = narrow_by_teacher(cloud, class_masks, self.teacher, self.classes.codes, self.roles)
        tile.save_class_masks(cloud.unsort(class_masks))
        if tile.source.role != "simulated":
            return self.cache.add_tile(cloud, class_masks, "real", tile.source.site)
        if data.simulated_variants:
            return None
        return self.cache.add_tile(cloud, class_masks, "simulated", tile.source.site)

    def add_augmented_scene(self, scene: AugmentedScene) -> CachedTile | None:
        points = scene.create_points(self.roles)
        # The labels are left out, so that labelled noise reaches the terrain as it will in an unclassified file.
        dimensions = {name: values for name, values in points.dimensions.items() if name != "classification"}
        cloud = FeatureCloud(Cloud(points.xyz, dimensions, scene.tile.source.name))
        group: TileGroup = "simulated" if scene.tile.source.role == "simulated" else "augmented"
        return self.cache.add_tile(cloud, cloud.sort(points.class_masks), group, str(scene.seed))


def load_feature_cloud(tile: SourceTile) -> FeatureCloud:
    points = tile.load_points()
    return FeatureCloud(Cloud(points.xyz, points.dimensions, tile.source.name))


def _create_preparer(
    recipe: Recipe,
    classes: ClassSelection,
    first_tile: SourceTile,
    initial: ModelConfig | None,
    rule_features: list[str],
    directory: Path,
) -> _TilePreparer:
    voxel_size = model_design.select_voxel_size(recipe.network, initial, first_tile.density)
    inputs = model_design.select_inputs(recipe.network, initial, load_feature_cloud(first_tile), voxel_size)
    teacher = None
    if recipe.data.teacher:
        teacher = Predictor.from_model(load_model(recipe.data.teacher), "cpu").with_classes(detailed_classes=True)
    return _TilePreparer(
        classes,
        ClassRoles.from_scheme(classes.scheme, classes.codes),
        TileCache(directory, inputs, rule_features, voxel_size, len(classes.codes)),
        model_design.select_optional_inputs(recipe.network, initial, inputs),
        teacher,
    )


def _select_held_out_tiles(tiles: list[SourceTile]) -> list[SourceTile]:
    for roles in (("validation",), ("train", "manifest"), ("simulated",)):
        selected_tiles = [tile for tile in tiles if tile.source.role in roles]
        if selected_tiles:
            break
    return selected_tiles


def _hold_out(
    tile: SourceTile, preparer: _TilePreparer, validation: ValidationSet, fraction: float
) -> CachedTile | None:
    """Move a `fraction` of a training tile, or all of a validation tile, to `validation`. Cache the rest."""
    labelled = preparer.label_tile(tile)
    if NETWORK_HEIGHT_FEATURE in preparer.cache.input_names:
        labelled.cloud.get_feature(NETWORK_HEIGHT_FEATURE)  # blocks then inherit the terrain of the whole tile
    if tile.source.role == "validation":
        validation.hold_out(labelled, 1)
        return None
    is_held_out = validation.hold_out(labelled, fraction)
    return preparer.add_labelled_tile(tile, labelled.cloud, np.where(is_held_out, UNLABELLED, labelled.class_masks))


def _describe_coverage(config: ModelConfig, validation: ValidationSet) -> list[str]:
    scored_codes = validation.find_scored_codes()
    output_codes = config.get_output_codes()
    unscored_names = [config.scheme.get_name(code) for code in output_codes if code not in scored_codes]
    untrained_names = [config.scheme.get_name(code) for code in sorted(scored_codes) if code not in output_codes]
    notes = []
    if unscored_names:
        notes.append(f"validation has no {', '.join(unscored_names)}, so they are not scored; add tiles that have them")
    if untrained_names:
        notes.append(f"only validation has {', '.join(untrained_names)}, so they count as errors; add training tiles")
    return notes


def _build_config(
    recipe: Recipe, preparer: _TilePreparer, initial: ModelConfig | None, tiles: list[CachedTile]
) -> ModelConfig:
    classes = preparer.classes
    densities = [tile.density for tile in tiles]
    low_support_codes = {*classes.scheme.get_codes(*recipe.network.doubted)}
    if initial:
        low_support_codes |= set(initial.low_support_codes) & set(classes.absent_codes)
    return ModelConfig(
        backbone=model_design.select_backbone(recipe.network, initial),
        scheme=classes.scheme,
        codes=classes.codes,
        merged_classes=classes.merged_classes,
        inputs=preparer.cache.input_names,
        optional_inputs=preparer.optional_inputs,
        voxel_size=preparer.cache.voxel_size,
        low_support_codes=tuple(sorted(low_support_codes & set(classes.codes))),
        simulated=all(tile.group == "simulated" for tile in tiles) and (initial is None or initial.simulated),
        density_range=(round(min(densities) * recipe.training.thinnest, 2), round(max(densities), 2)),
    )


def _prepare_labelled_tiles(
    source_tiles: list[SourceTile],
    preparer: _TilePreparer,
    validation: ValidationSet,
    recipe: Recipe,
    worker_count: int,
) -> Iterator[CachedTile | None]:
    held_out_tiles = _select_held_out_tiles(source_tiles)
    for tile in held_out_tiles:
        yield _hold_out(tile, preparer, validation, recipe.data.validation_share)
    other_tiles = [tile for tile in source_tiles if tile not in held_out_tiles]
    yield from map_in_workers(preparer.add_tile, other_tiles, worker_count)


def _prepare_corrected_tiles(
    source_tiles: list[SourceTile], preparer: _TilePreparer, validation: ValidationSet, initial_model: Model
) -> Iterator[CachedTile | None]:
    """Corrections are too few to hold any out, so they serve as the validation set too."""
    initial = Predictor.from_model(initial_model, "cpu").with_classes(detailed_classes=True)
    for tile in source_tiles:
        labelled = preparer.label_tile(tile)
        cloud, _, corrected_masks = labelled
        anchor_masks = compute_anchor_masks(cloud, corrected_masks, initial, preparer.classes.codes)
        if corrected_masks.any():
            validation.clouds.append(labelled)
        tile.save_class_masks(cloud.unsort(anchor_masks))
        yield preparer.cache.add_tile(cloud, anchor_masks, "real", tile.source.site)
        yield preparer.cache.add_tile(cloud, corrected_masks, "corrections", tile.source.site)


def prepare_training_data(
    recipe: Recipe,
    sources: list[DataSource],
    scheme: ClassScheme,
    initial_model: Model | None,
    rule_features: list[str],
    directory: Path,
    worker_count: int,
    progress: Progress,
) -> TrainingData:
    initial = initial_model.config if initial_model else None
    named_inputs = [*(initial.inputs if initial else ()), *(recipe.network.inputs or ())]
    source_cache = SourceCache(
        directory, scheme.get_codes(*recipe.data.drop), [*named_inputs, *rule_features], recipe.data.corrections_only
    )
    with progress.track_stage("reading"):
        source_tiles = source_cache.add_sources(sources, worker_count, progress)
    classes = ClassSelection.from_tiles(source_tiles, recipe, scheme, initial)
    preparer = _create_preparer(recipe, classes, source_tiles[0], initial, rule_features, directory)

    held_out_count = len(_select_held_out_tiles(source_tiles))
    random = np.random.default_rng(recipe.seed)
    validation = ValidationSet(classes.codes, classes.merged_classes, preparer.cache.voxel_size, held_out_count, random)
    if initial_model and recipe.data.corrections_only:
        whole_tiles = _prepare_corrected_tiles(source_tiles, preparer, validation, initial_model)
    else:
        whole_tiles = _prepare_labelled_tiles(source_tiles, preparer, validation, recipe, worker_count)
    scenes = plan_augmented_scenes(source_tiles, recipe)
    results = chain(whole_tiles, map_in_workers(preparer.add_augmented_scene, scenes, worker_count))
    tiles = []
    with progress.track_stage("preparing"):
        for index, tile in enumerate(results):
            if tile is not None:
                tiles.append(tile)
            progress.report(min((index + 1) / (len(source_tiles) + len(scenes)), 1))
    if not tiles or not validation.clouds:
        raise InputError("too little data to hold out a validation set; add tiles, or name some under `validation`")

    config = _build_config(recipe, preparer, initial, tiles)
    if initial_model and classes.absent_codes:
        with progress.track_stage("rehearsal"):
            tiles += create_rehearsal_tiles(initial_model, classes, validation, preparer.cache, tiles, recipe.seed)
    notes = [_CORRECTION_SCORE_NOTE] if recipe.data.corrections_only else _describe_coverage(config, validation)
    return TrainingData(config, tiles, validation, notes)
