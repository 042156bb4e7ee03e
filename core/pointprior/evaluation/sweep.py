"""Measures accuracy and energy against the MRF's λ, N, ω and R on the user's own tile, as Mei et al. do."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import ClassIndex
from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.data.metrics import Scores, compute_confusion_matrix
from pointprior.evaluation.knowledge_checks import fill_missing_indices
from pointprior.evaluation.label_mapping import IGNORED_CODE
from pointprior.evaluation.options import SweepOptions
from pointprior.io.reading import open_source, read_all, read_provenance
from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.refinement.adjacency import build_cost_table
from pointprior.refinement.cache import RefinementCache
from pointprior.refinement.class_scores import find_class_scores
from pointprior.refinement.estimation import estimate_knowledge
from pointprior.refinement.locks import GROUND_TRUTH_LOCKS
from pointprior.refinement.options import ClassScoreOptions
from pointprior.refinement.pipeline import refine_prediction
from pointprior.refinement.prediction import Prediction, create_prediction
from pointprior.runtime.atomic_file import check_output_path, open_atomic_output
from pointprior.runtime.errors import InputError, OutputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.stages.labelling import LabelSettings
from pointprior.stages.options import LabelOptions
from pointprior.stages.provenance import get_recorded_scheme
from pointprior.stages.resolvers import list_setting_paths

type SweepRow = dict[str, float]
"""`strength`, `neighbours`, `falloff` and `penalty`; the energy ratios `before_over_after` and `truth_over_after`;
`overall_accuracy`, `mean_f1`, and `f1_<code>` for each true class."""

_FIGURE_EXTENSIONS = (".png", ".pdf", ".svg")
_FIGURE_DPI = 100
_PLOTTED_CLASS_COUNT = 2
_RELIABLE_PAIR_COST = 1.0
_MIN_ENERGY = 1e-6
"""It keeps the ratios finite if the refined labels cost nothing."""


class _GridPoint(NamedTuple):
    neighbours: int
    falloff: float
    penalty: float


def sweep(
    labelled: Cloud | str | Path,
    output: str | Path | None,
    options: SweepOptions,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> list[SweepRow]:
    """Refine a cloud that has probabilities and true labels at each setting. See `pointprior.sweep`."""
    if output is not None:
        _check_figure_output(Path(output), overwrite, labelled, options)
    cloud = read_all(open_source(labelled, options))
    label_options = LabelOptions(knowledge=options.knowledge, scheme=options.scheme)
    settings = LabelSettings.from_options(label_options, get_recorded_scheme(read_provenance(cloud)))
    scheme = settings.scheme

    prediction = _create_unlocked_prediction(cloud, scheme)
    true_labels = prediction.input_labels.astype(np.int16)
    true_labels[prediction.kept_mask | np.isin(true_labels, scheme.get_codes(*options.ignore))] = IGNORED_CODE
    if not np.isin(true_labels, prediction.codes).any():
        raise InputError(
            f"{cloud.name}: has no true classes among the classifier's {prediction.codes}; give a labelled tile"
        )

    knowledge = settings.knowledge or estimate_knowledge(prediction, scheme).with_overrides(shield={})
    rows = _measure_grid(prediction, true_labels, knowledge, options, Progress(progress))
    if output is not None:
        unrefined_scores = Scores(compute_confusion_matrix(true_labels, prediction.initial_codes))
        _write_figure(Path(output), overwrite, rows, unrefined_scores, prediction.codes, scheme)
    return rows


def _check_figure_output(path: Path, overwrite: bool, labelled: Cloud | str | Path, options: SweepOptions) -> None:
    setting_paths = list_setting_paths(knowledge=options.knowledge, scheme=options.scheme)
    check_output_path(path, overwrite, [labelled, *setting_paths])
    if path.suffix.lower() not in _FIGURE_EXTENSIONS:
        raise OutputError(f"{path}: unknown figure format; end the name with {', '.join(_FIGURE_EXTENSIONS)}")


def _create_unlocked_prediction(cloud: Cloud, scheme: ClassScheme) -> Prediction:
    """The cloud's labels are the truth, so none is locked."""
    class_scores = find_class_scores(cloud, ClassScoreOptions(evidence="probabilities"), scheme)
    feature_cloud = FeatureCloud(cloud)
    probabilities = feature_cloud.sort(class_scores.read_probabilities(cloud))
    return create_prediction(feature_cloud, probabilities, class_scores.codes, GROUND_TRUTH_LOCKS)


def _list_grid_points(options: SweepOptions) -> list[_GridPoint]:
    """Vary N and ω at the first R, and then R at the first N and ω."""
    grid_points = [
        _GridPoint(neighbours, falloff, options.penalties[0])
        for neighbours, falloff in product(options.neighbours, options.falloffs)
    ]
    grid_points += [_GridPoint(options.neighbours[0], options.falloffs[0], penalty) for penalty in options.penalties]
    return list(dict.fromkeys(grid_points))


def _apply_grid_point(knowledge: Knowledge, codes: list[int], grid_point: _GridPoint) -> Knowledge:
    """As in the paper, a reliable pair of classes costs 1 and an unreliable one R."""
    is_unreliable = knowledge.smoothing.find_unreliable_pairs(knowledge.scheme, codes)
    pair_costs = np.where(is_unreliable, grid_point.penalty, _RELIABLE_PAIR_COST)
    return knowledge.with_overrides(
        neighbours=grid_point.neighbours,
        falloff=grid_point.falloff,
        costs=build_cost_table(pair_costs, codes, knowledge.scheme, _RELIABLE_PAIR_COST),
        default_cost=_RELIABLE_PAIR_COST,
        touches_only={},
        unreliable=(),
        above={},
    )


def _measure_grid(
    prediction: Prediction, true_labels: np.ndarray, knowledge: Knowledge, options: SweepOptions, progress: Progress
) -> list[SweepRow]:
    true_indices = fill_missing_indices(ClassIndex(prediction.codes).to_indices(true_labels), prediction)
    combinations = list(product(_list_grid_points(options), options.strengths))
    cache = RefinementCache()
    rows = []
    with progress.track_stage("sweeping"):
        for grid_point, strength in combinations:
            variant = _apply_grid_point(knowledge, prediction.codes, grid_point).with_overrides(strength=strength)
            result = refine_prediction(prediction, variant, cache=cache)
            energy = result.build_energy(cache)
            energy_after = max(energy.evaluate(result.class_indices), _MIN_ENERGY)
            row = {
                "strength": strength,
                **grid_point._asdict(),
                "before_over_after": energy.evaluate(prediction.initial_labels) / energy_after,
                "truth_over_after": energy.evaluate(true_indices) / energy_after,
                **_get_metrics(Scores(compute_confusion_matrix(true_labels, result.labels))),
            }
            rows.append(row)
            progress.report(len(rows) / len(combinations))
    return rows


def _get_metrics(scores: Scores) -> dict[str, float]:
    class_f1 = {f"f1_{code}": float(scores.f1[code]) for code in np.flatnonzero(scores.support)}
    return {"overall_accuracy": scores.overall_accuracy, "mean_f1": scores.mean_f1, **class_f1}


def _write_figure(
    path: Path, overwrite: bool, rows: list[SweepRow], unrefined_scores: Scores, codes: list[int], scheme: ClassScheme
) -> None:
    from pointprior.evaluation.sweep_figure import draw_sweep

    support = unrefined_scores.support
    codes_by_size = sorted((code for code in codes if support[code]), key=lambda code: support[code])
    rare_class_names = {code: scheme.get_name(code) for code in codes_by_size[:_PLOTTED_CLASS_COUNT]}
    figure = draw_sweep(rows, _get_metrics(unrefined_scores), rare_class_names)
    with open_atomic_output(path, overwrite) as stream:
        figure.savefig(stream, format=path.suffix.lower().removeprefix("."), dpi=_FIGURE_DPI)
