"""`fit`: reads labelled tiles, samples them, and writes the fitted knowledge file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.fitting.cross_validation import Fit, fit_knowledge
from pointprior.fitting.dataset import UNSCORED, LabelledCloud
from pointprior.fitting.options import FitOptions
from pointprior.io.directory import expand_paths
from pointprior.io.reading import open_source, read_all, read_provenance
from pointprior.knowledge.compatibility import check_scheme_compatibility
from pointprior.knowledge.loader import serialize_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.models.inputs import check_required_inputs
from pointprior.models.model_file import Model, load_model
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import HEIGHT_FEATURE, check_feature_names
from pointprior.refinement.class_scores import find_class_scores
from pointprior.refinement.options import ClassScoreOptions
from pointprior.runtime.atomic_file import check_output_path, write_text_atomically
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.spatial.tile_splitting import split_points
from pointprior.stages.provenance import get_recorded_scheme
from pointprior.stages.resolvers import list_setting_paths, resolve_knowledge

MAX_FIT_POINTS = 450_000

_MIN_TILE_POINTS = 11  # a point and its 10 neighbours
_PATCH_POINTS = 40_000
_PATCH_BUFFER = 3.0  # metres
_PATCH_BUFFER_OVERHEAD = 1.2  # the typical ratio of a patch's points with and without its buffer

type TileInput = Cloud | str | Path


class _Sample(NamedTuple):
    labelled_cloud: LabelledCloud
    probabilities: np.ndarray  # in tree order


def fit_tiles(
    labelled: TileInput | Iterable[TileInput],
    output: str | Path | None,
    options: FitOptions,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Fit:
    """Fit knowledge to clouds, files or directories whose classification is the ground truth.

    The tiles hold a classifier's probabilities, unless `options.model` is set. `output` is the TOML file to write.
    """
    reporter = Progress(progress)
    tiles = _list_tiles(labelled)
    if output is not None:
        setting_paths = list_setting_paths(model=options.model, knowledge=options.knowledge, scheme=options.scheme)
        check_output_path(Path(output), overwrite, [*tiles, *setting_paths])
    model = None if options.model is None else load_model(options.model)
    start = _load_initial_knowledge(tiles, model, options)

    with reporter.track_stage("reading"):
        codes, samples = _read_samples(tiles, model, start, options, reporter)
    with reporter.track_stage("fitting"):
        labelled_clouds = [sample.labelled_cloud for sample in samples]
        probabilities = [sample.probabilities for sample in samples]
        fit = fit_knowledge(labelled_clouds, probabilities, codes, start, options, reporter)
    if output is not None:
        write_text_atomically(Path(output), serialize_knowledge(fit.knowledge), overwrite)
    return fit


def _list_tiles(labelled: TileInput | Iterable[TileInput]) -> list[TileInput]:
    items = [labelled] if isinstance(labelled, Cloud | str | Path) else labelled
    tiles: list[TileInput] = []
    for item in items:
        tiles += [item] if isinstance(item, Cloud) else expand_paths([item])
    return tiles


def _load_initial_knowledge(tiles: Sequence[TileInput], model: Model | None, options: FitOptions) -> Knowledge:
    scheme = _select_scheme(tiles, model, options)
    if options.knowledge is None:
        return Knowledge(scheme=scheme)
    knowledge = resolve_knowledge(options.knowledge, scheme)
    check_scheme_compatibility(knowledge, scheme, options.knowledge)
    return knowledge


def _select_scheme(tiles: Sequence[TileInput], model: Model | None, options: FitOptions) -> ClassScheme:
    """Return the `scheme` option, else the model's scheme, else the first that a tile's provenance records."""
    if options.scheme is not None:
        return ClassScheme.load(options.scheme)
    if model is not None:
        return model.config.scheme
    for tile in tiles:
        scheme = get_recorded_scheme(read_provenance(tile, options))
        if scheme is not None:
            return scheme
    return ClassScheme()


def _read_samples(
    tiles: Sequence[TileInput], model: Model | None, start: Knowledge, options: FitOptions, progress: Progress
) -> tuple[list[int], list[_Sample]]:
    """Return the classifier's codes, and about `MAX_FIT_POINTS` points at most, drawn from all tiles by their size."""
    total_points = sum(open_source(tile, options).point_count for tile in tiles)
    ignored_codes = start.scheme.get_codes(*options.ignore)
    codes: list[int] = []
    samples: list[_Sample] = []
    for tile_index, tile in enumerate(tiles):
        cloud = read_all(open_source(tile, options))
        check_feature_names(start.features, cloud, extra_names=(HEIGHT_FEATURE,))
        feature_cloud = FeatureCloud(cloud, noise_codes=start.scheme.get_role_codes("noise"))
        if model is None:
            tile_codes, probabilities = _read_probabilities(feature_cloud, start.scheme)
        else:
            tile_codes, probabilities = _predict_probabilities(feature_cloud, model)
        if codes and tile_codes != codes:
            raise InputError(
                f"{cloud.name}: has probabilities for {tile_codes}, the other tiles for {codes}; use one classifier"
            )
        codes = tile_codes
        if len(cloud) >= _MIN_TILE_POINTS:
            truth = _read_truth(feature_cloud, probabilities, codes, ignored_codes)
            sample = _Sample(LabelledCloud(feature_cloud, truth), probabilities)
            samples += _sample_patches(sample, MAX_FIT_POINTS * len(cloud) / total_points)
        progress.report((tile_index + 1) / len(tiles))
    return codes, samples


def _read_probabilities(cloud: FeatureCloud, scheme: ClassScheme) -> tuple[list[int], np.ndarray]:
    class_scores = find_class_scores(cloud.cloud, ClassScoreOptions(), scheme)
    if class_scores.kind == "labels":
        raise InputError(
            f"{cloud.cloud.name}: has no probabilities to fit to; add prob_<code> dimensions, or set `model`"
        )
    return class_scores.codes, cloud.sort(class_scores.read_probabilities(cloud.cloud))


def _predict_probabilities(cloud: FeatureCloud, model: Model) -> tuple[list[int], np.ndarray]:
    from pointprior.models.predictor import Predictor

    check_required_inputs(cloud, model.config.inputs, model.config.optional_inputs)
    predictor = Predictor.from_model(model, "auto")
    return predictor.codes, predictor.predict_probabilities(cloud, predictor.compute_inputs(cloud), 0, Progress())


def _read_truth(
    cloud: FeatureCloud, probabilities: np.ndarray, codes: list[int], ignored_codes: list[int]
) -> np.ndarray:
    """Return the true codes in tree order. Code 0 means unlabelled, unless it is a class of the classifier."""
    labels = cloud.sort(cloud.cloud.labels)
    unscored_mask = np.isin(labels, ignored_codes)
    unscored_mask |= cloud.sort(cloud.cloud.get_flag_mask("withheld"))
    unscored_mask |= ~probabilities.any(1)
    if 0 not in codes:
        unscored_mask |= labels == 0
    return np.where(unscored_mask, UNSCORED, labels.astype(np.int16))


def _sample_patches(sample: _Sample, max_points: float) -> list[_Sample]:
    """Return the whole sample or, if it has over `max_points`, evenly spaced patches with unscored buffers."""
    cloud, truth = sample.labelled_cloud
    if len(cloud) <= max_points:
        return [sample]
    cloud.get_feature("relative_elevation")  # the patches inherit it; they are too small to estimate a terrain
    all_patches = split_points(cloud.xyz, min(_PATCH_POINTS, max_points), _PATCH_BUFFER)
    patches = [patch for patch in all_patches if (truth[patch.indices] >= 0).any()]
    if not patches:
        return []
    patch_count = round(max_points * len(patches) / len(cloud) / _PATCH_BUFFER_OVERHEAD)
    patch_count = min(max(patch_count, 1), len(patches))
    samples = []
    for patch_index in ((np.arange(patch_count) + 0.5) * len(patches) / patch_count).astype(int):
        indices, core_mask = patches[patch_index]
        patch_cloud = cloud.select(indices)
        patch_truth = patch_cloud.sort(np.where(core_mask, truth[indices], UNSCORED))
        samples.append(
            _Sample(LabelledCloud(patch_cloud, patch_truth), patch_cloud.sort(sample.probabilities[indices]))
        )
    return samples
