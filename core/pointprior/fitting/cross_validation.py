"""Selects the components of a fit on spatial folds, estimates their gain on new tiles, and runs the final fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointprior.data.metrics import Scores, compute_confusion_matrix
from pointprior.fitting.components.registry import COMPONENTS
from pointprior.fitting.components.shields import GENTLE_STRENGTH
from pointprior.fitting.dataset import UNSCORED, FitDataset, LabelledCloud, build_dataset
from pointprior.fitting.gain_estimator import compute_objective, find_degraded_classes
from pointprior.fitting.greedy_search import GreedySearch
from pointprior.fitting.options import FitOptions, Objective
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.rounding import round_significant
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress

MIN_LABELLED_POINTS = 100

# With one contiguous region, a fold is often a whole tile, and the remainder is too unlike the final fit's data.
_REGIONS_PER_FOLD = 2
_MIN_OPTIONAL_GAIN = 0.25  # percentage points of the objective; the median over the folds
# A class that loses more than this on the held-out folds is shielded in the final knowledge.
_MAX_HELD_OUT_F1_LOSS = 1.0
_MAX_HELD_OUT_RELATIVE_RECALL_LOSS = 0.2


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `fit`."""

    knowledge: Knowledge
    before: Scores
    """The scores of the classifier alone."""
    expected: Scores
    """The cross-validated scores: each point is refined with knowledge that was fitted without its fold."""
    steps: dict[str, Scores]
    """The cross-validated scores after each component."""
    kept: list[str]
    """The components that `knowledge` was fitted with."""


class _Selection(NamedTuple):
    components: list[str]
    expected_step: int
    """The number of leading components whose cross-validated scores are reported as expected."""


def fit_knowledge(
    samples: Sequence[LabelledCloud],
    probabilities: Sequence[np.ndarray],
    codes: list[int],
    start: Knowledge,
    options: FitOptions,
    progress: Progress,
    portable: bool = False,
) -> Fit:
    """Fit knowledge to labelled clouds.

    Args:
        samples: The clouds and their true classes.
        probabilities: The classifier's output for each sample, in tree order.
        codes: The class code of each column of `probabilities`.
        start: The initial knowledge, which provides the scheme and the rules whose weights are learned.
        options: Only `objective`, `ingredients` and `folds` are read.
        progress: Receives the completed fraction of the current stage.
        portable: Whether to use only features of the coordinates, so that the knowledge applies to any cloud.

    Raises:
        InputError: Fewer than `MIN_LABELLED_POINTS` points have a true class among `codes`.
    """
    labelled_count = sum(int(np.isin(sample.truth, codes).sum()) for sample in samples)
    if labelled_count < MIN_LABELLED_POINTS:
        raise InputError(
            f"fewer than {MIN_LABELLED_POINTS} points ({labelled_count}) have a true class that the classifier "
            "predicts; give labelled tiles"
        )
    dataset = build_dataset(samples, probabilities, codes, start, portable)
    components: list[str] = [name for name in COMPONENTS if name in options.ingredients]
    fold_indices = _assign_folds(dataset, options.folds)
    held_out_labels = _predict_held_out(dataset, fold_indices, components, options, progress)
    step_scores = [_compute_scores(dataset, labels) for labels in held_out_labels]
    selection = _select_components(
        components,
        [compute_objective(scores, options.objective) for scores in step_scores],
        _compute_fold_objectives(dataset, fold_indices, held_out_labels, options.objective),
    )

    # Height bands define classes, so they stay even if no component is selected.
    knowledge = Knowledge(scheme=dataset.initial_knowledge.scheme, height_bands=start.height_bands)
    for step, search in enumerate(_run_components(dataset, dataset.truth, selection.components, options), 1):
        knowledge = search.knowledge
        progress.report((options.folds + step / len(selection.components)) / (options.folds + 1))

    before = step_scores[0]
    expected = step_scores[selection.expected_step]
    knowledge = _shield_degraded_classes(knowledge, before, expected).with_overrides(
        rules=tuple(rule for rule in knowledge.rules if np.any(rule.weight)),
        description=_describe_fit(knowledge, before, expected, options.folds),
    )
    return Fit(knowledge, before, expected, dict(zip(components, step_scores[1:], strict=True)), selection.components)


def _run_components(
    dataset: FitDataset, truth: np.ndarray, components: Sequence[str], options: FitOptions
) -> Iterator[GreedySearch]:
    """Yield the search after each component."""
    search = GreedySearch(dataset, truth, options)
    for name in components:
        component = COMPONENTS[name]
        search.z_score = component.z_score
        component.fit(search)
        yield search


def _assign_folds(dataset: FitDataset, fold_count: int) -> np.ndarray:
    """Group consecutive blocks into regions with equally many scored points, assigned to the folds round-robin."""
    block_sizes = np.bincount(dataset.block_indices, dataset.truth >= 0)
    block_centres = (block_sizes.cumsum() - block_sizes / 2) / block_sizes.sum()
    block_regions = (block_centres * fold_count * _REGIONS_PER_FOLD).astype(int)
    return block_regions[dataset.block_indices] % fold_count


def _predict_held_out(
    dataset: FitDataset, fold_indices: np.ndarray, components: Sequence[str], options: FitOptions, progress: Progress
) -> np.ndarray:
    """Return the held-out class indices before the first component and after each: shape (components + 1, points)."""
    held_out_labels = np.tile(dataset.prediction.initial_labels, (len(components) + 1, 1))
    for fold_index in range(options.folds):
        fold_mask = fold_indices == fold_index
        training_truth = np.where(fold_mask, UNSCORED, dataset.truth)
        if not (training_truth >= 0).any():
            continue
        for step, search in enumerate(_run_components(dataset, training_truth, components, options), 1):
            held_out_labels[step, fold_mask] = search.labels[fold_mask]
            progress.report((fold_index + step / len(components)) / (options.folds + 1))
    return held_out_labels


def _compute_scores(dataset: FitDataset, labels: np.ndarray, point_mask: np.ndarray | bool = True) -> Scores:
    scored_mask = (dataset.truth >= 0) & point_mask
    true_codes = dataset.class_index.to_codes(dataset.truth[scored_mask])
    predicted_codes = dataset.class_index.to_codes(labels[scored_mask])
    return Scores(compute_confusion_matrix(true_codes, predicted_codes), dataset.initial_knowledge.scheme)


def _compute_fold_objectives(
    dataset: FitDataset, fold_indices: np.ndarray, held_out_labels: np.ndarray, objective: Objective
) -> np.ndarray:
    """Return the objective for each step (row) and each fold that has scored points (column)."""
    scored_folds = np.unique(fold_indices[dataset.truth >= 0])
    objectives = np.empty((len(held_out_labels), len(scored_folds)))
    for column, fold_index in enumerate(scored_folds):
        fold_mask = fold_indices == fold_index
        for step, labels in enumerate(held_out_labels):
            objectives[step, column] = compute_objective(_compute_scores(dataset, labels, fold_mask), objective)
    return objectives


def _select_components(
    components: list[str], pooled_objectives: list[float], fold_objectives: np.ndarray
) -> _Selection:
    """Select components by their objectives before the first component and after each.

    A few folds are too noisy to test the basic components singly, so they are tested together; if they do not gain,
    their best prefix is kept. An optional component must gain on the median fold and lose on none.
    """
    basic_count = sum(not COMPONENTS[name].is_optional for name in components)
    if pooled_objectives[basic_count] <= pooled_objectives[0]:
        best_step = int(np.argmax(pooled_objectives[: basic_count + 1]))
        return _Selection(components[:best_step], best_step)
    gains = np.diff(fold_objectives, axis=0)
    is_beneficial = (np.median(gains, axis=1) > _MIN_OPTIONAL_GAIN) & (gains.min(1) >= 0)
    selected = [name for step, name in enumerate(components) if step < basic_count or is_beneficial[step]]
    return _Selection(selected, basic_count)


def _shield_degraded_classes(knowledge: Knowledge, before: Scores, expected: Scores) -> Knowledge:
    fraction = round_significant(GENTLE_STRENGTH / max(knowledge.smoothing.strength, 1))
    if fraction >= 1:
        return knowledge
    degraded_mask = find_degraded_classes(before, expected, _MAX_HELD_OUT_F1_LOSS, _MAX_HELD_OUT_RELATIVE_RECALL_LOSS)
    shield = {knowledge.scheme.get_identifier(code): fraction for code in np.flatnonzero(degraded_mask).tolist()}
    return knowledge.with_overrides(shield=shield | knowledge.smoothing.shield)


def _describe_fit(knowledge: Knowledge, before: Scores, expected: Scores, fold_count: int) -> str:
    size = f"Fitted on {before.counts.sum():,} points."
    if expected is before:
        effect = "applies only its height bands" if knowledge.height_bands else "changes no label"
        return f"{size} Nothing gained on {fold_count} spatial folds, so this file {effect}."
    accuracy_gain = expected.overall_accuracy - before.overall_accuracy
    f1_gain = expected.mean_f1 - before.mean_f1
    return (
        f"{size} On {fold_count} spatial folds it gained {accuracy_gain:+.2f} points of OA "
        f"and {f1_gain:+.2f} of mean F1."
    )
