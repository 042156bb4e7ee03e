"""The labellings that a report compares: before the run, after it, and the truth."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.data.metrics import Scores, compute_confusion_matrix
from pointprior.evaluation.baseline import create_classifier_baseline, find_input_labels, is_unclassified
from pointprior.evaluation.label_mapping import LabelMapping
from pointprior.evaluation.matching import match_points
from pointprior.io.reading import read_provenance
from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.terrain.surface import compute_height_above_ground
from pointprior.refinement.class_scores import find_class_scores
from pointprior.refinement.locks import Locks
from pointprior.refinement.options import ClassScoreOptions
from pointprior.refinement.prediction import Prediction, create_prediction
from pointprior.runtime.errors import InputError
from pointprior.stages.labelling import LabelSettings
from pointprior.stages.options import LabelOptions
from pointprior.stages.provenance import get_recorded_scheme


@dataclass(frozen=True, eq=False)
class Comparison:
    """All per-point arrays are in the tree order of `cloud`."""

    cloud: FeatureCloud
    labels: Mapping[str, np.ndarray]
    """Class codes by labelling: "before" if there is a baseline, "after", and "truth" if it was given."""
    baseline_description: str | None
    mapping: LabelMapping
    knowledge: Knowledge | None
    prediction: Prediction | None
    """The classifier's probabilities with the run's locks; None if the result has no probabilities."""

    @property
    def scheme(self) -> ClassScheme:
        return self.mapping.scheme

    @cached_property
    def mapped_labels(self) -> dict[str, np.ndarray]:
        """`labels` as they are scored. The truth is negative where it is ignored."""
        return {
            name: self.mapping.map_truth(labels) if name == "truth" else self.mapping.map_result(labels)
            for name, labels in self.labels.items()
        }

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """The scores of "before" and "after"; empty without the truth."""
        if "truth" not in self.labels:
            return {}
        true_labels = self.mapped_labels["truth"]
        return {
            name: Scores(compute_confusion_matrix(true_labels, labels), self.scheme)
            for name, labels in self.mapped_labels.items()
            if name != "truth"
        }

    def count_changes(self) -> list[tuple[int, int, int]]:
        """Return (point count, code before, code after) for each change of class, the most frequent first."""
        if "before" not in self.labels:
            return []
        counts = compute_confusion_matrix(self.mapped_labels["before"], self.mapped_labels["after"])
        np.fill_diagonal(counts, 0)
        changes = [(int(counts[old, new]), int(old), int(new)) for old, new in np.argwhere(counts)]
        return sorted(changes, reverse=True)

    def compute_ground_errors(self) -> dict[str, np.ndarray]:
        """Return the height of each labelling's ground surface above the true one, at the true ground points."""
        ground_codes = self.knowledge.scheme.get_role_codes("ground") if self.knowledge else []
        ground_codes = ground_codes or self.scheme.get_role_codes("ground")
        ground_masks = {name: np.isin(labels, ground_codes) for name, labels in self.labels.items()}
        true_ground_mask = ground_masks.pop("truth", None)
        if true_ground_mask is None or not true_ground_mask.any():
            return {}

        def compute_heights(ground_mask: np.ndarray) -> np.ndarray:
            return compute_height_above_ground(self.cloud.xyz, ground_mask)[true_ground_mask]

        true_heights = compute_heights(true_ground_mask)
        return {name: true_heights - compute_heights(mask) for name, mask in ground_masks.items() if mask.any()}


def create_comparison(
    result: Cloud, truth: Cloud | None, before: Cloud | None, mapping: LabelMapping, knowledge: Knowledge | None
) -> Comparison:
    """The baseline is `before`, else `previous_class`, else the classifier's most probable class.

    The classifier also replaces a `previous_class` that shows the input to have been unclassified.
    """
    input_baseline = find_input_labels(result, before)
    # Locks apply to the labels that the run received.
    run_input = result.with_attributes({"classification": input_baseline.labels}) if input_baseline else result
    cloud = FeatureCloud(run_input, noise_codes=mapping.scheme.get_role_codes("noise"))

    baseline = input_baseline
    prediction = None
    class_scores = find_class_scores(result, ClassScoreOptions(), mapping.scheme)
    if class_scores.kind != "labels" and len(result):
        probabilities = class_scores.read_probabilities(result)
        locks = _get_recorded_locks(read_provenance(result), has_input_labels=input_baseline is not None)
        prediction = create_prediction(cloud, cloud.sort(probabilities), class_scores.codes, locks)
        if baseline is None or (before is None and is_unclassified(baseline.labels)):
            baseline = create_classifier_baseline(result, probabilities, class_scores.codes)

    labels = {}
    if baseline is not None:
        labels["before"] = cloud.sort(baseline.labels)
    labels["after"] = cloud.sort(result.labels)
    if truth is not None:
        labels["truth"] = cloud.sort(truth.labels[match_points(result, truth)])
    baseline_description = baseline.description if baseline else None
    return Comparison(cloud, labels, baseline_description, mapping, knowledge, prediction)


def _get_recorded_locks(provenance: Mapping[str, Any], *, has_input_labels: bool) -> Locks:
    """Return the locks of the run that wrote `provenance`; the defaults if the record is absent or malformed.

    Without the input's labels, a locked point cannot be told from one that the run gave the same class, so the locked
    classes are omitted.
    """
    recorded_options = provenance.get("options")
    if isinstance(recorded_options, Mapping):
        option_names = ("keep_unknown", "lock") if has_input_labels else ("keep_unknown",)
        values = {name: recorded_options[name] for name in option_names if name in recorded_options}
        with suppress(InputError):
            options = LabelOptions.from_mapping(values)
            return LabelSettings.from_options(options, get_recorded_scheme(provenance)).locks
    return Locks()
