"""The audit of one tile.

labels and network -> conventions -> evidence per point -> MRF -> proposed objects -> confidence per object
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointprior.auditing.conventions import (
    UNCLASSIFIED_CODE,
    count_coincidences,
    estimate_conventions,
    find_height_bands,
)
from pointprior.auditing.ground_gaps import find_ground_gaps
from pointprior.auditing.objects import LabelGraph, ProposedObjects, find_objects
from pointprior.auditing.proposals import attach_pair_costs, compute_label_evidence
from pointprior.data.class_index import MISSING_INDEX, ClassIndex
from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.schema import Knowledge, Smoothing
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.refinement.adjacency import compute_adjacency_costs, count_adjacencies
from pointprior.refinement.locks import Locks
from pointprior.refinement.log_probabilities import log_softmax
from pointprior.refinement.pipeline import refine_prediction
from pointprior.refinement.prediction import create_prediction
from pointprior.runtime.progress import Progress

_MIN_UNDISPUTED_CONFIDENCE = 0.5
"""The MRF has preferred such a label to all others, even if the network does not."""


class AuditSettings(NamedTuple):
    """What all tiles of a survey share."""

    network_codes: Sequence[int]
    scheme: ClassScheme
    """Names the network's classes."""
    survey_codes: Sequence[int]
    """The codes that a point may be given: those that the survey uses. Other labels are kept."""
    locks: Locks
    smoothing: Smoothing
    seed: int = 0


@dataclass(frozen=True, eq=False)
class AuditResult:
    """Its arrays are in tree order."""

    input_labels: np.ndarray
    proposed_labels: np.ndarray
    """With the changes of all `objects`, whatever their confidence."""
    objects: ProposedObjects
    support: np.ndarray
    """The network's probability that the input label is correct."""
    kept_mask: np.ndarray
    """The points that the audit was not allowed to change."""
    frozen_object_mask: np.ndarray
    """The objects whose proposal is a frozen class. They are listed, but never changed."""

    def select_objects(self, min_confidence: float) -> np.ndarray:
        """Return the mask of the objects to change."""
        return (self.objects.confidence >= min_confidence) & ~self.frozen_object_mask

    def select_labels(self, min_confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """Accept the objects that reach `min_confidence`. Return the labels, and the confidence in each."""
        point_indices = self.objects.point_indices
        error_confidence = self.objects.confidence[self.objects.object_indices]
        is_accepted = self.select_objects(min_confidence)[self.objects.object_indices]
        labels = self.input_labels.copy()
        labels[point_indices[is_accepted]] = self.proposed_labels[point_indices[is_accepted]]
        confidence = np.where(self.kept_mask, 1, np.clip(self.support, _MIN_UNDISPUTED_CONFIDENCE, 1))
        confidence[point_indices] = np.where(is_accepted, error_confidence, 1 - error_confidence)
        return labels, confidence


def audit_labels(
    cloud: FeatureCloud, log_probabilities: np.ndarray, settings: AuditSettings, progress: Progress
) -> AuditResult:
    """Compare the labels of `cloud` with the network's unnormalised `log_probabilities`, which are in tree order."""
    # Without any code, no point is audited, but the arrays still need a column.
    survey_codes = settings.survey_codes or [UNCLASSIFIED_CODE]
    with progress.track_stage("auditing"):
        input_labels = cloud.sort(cloud.cloud.labels)
        code_indices = ClassIndex(survey_codes).to_indices(input_labels)
        code_indices[cloud.sort(cloud.cloud.get_flag_mask("withheld"))] = MISSING_INDEX

        bands = find_height_bands(cloud.get_feature("relative_elevation"))
        class_probabilities = np.exp(log_softmax(log_probabilities))
        class_indices = class_probabilities.argmax(axis=1)
        counts = count_coincidences(bands, class_indices, code_indices, len(settings.network_codes), len(survey_codes))
        conventions = estimate_conventions(counts, settings.network_codes, survey_codes, settings.scheme)

        neighbours = cloud.get_neighbours(settings.smoothing.neighbours)
        gap_mask = np.zeros(len(cloud), bool)
        if conventions.ground_code_mask.any():
            ground_mask = np.isin(input_labels, np.compress(conventions.ground_code_mask, survey_codes))
            candidate_mask = (input_labels == UNCLASSIFIED_CODE) & conventions.ground_class_mask[class_indices]
            gap_mask = find_ground_gaps(neighbours.indices, candidate_mask, ground_mask)
        evidence = compute_label_evidence(class_probabilities, bands, code_indices, conventions, gap_mask)

        # Codes that the survey interleaves, as a thinned ground does, get a low cost and are not merged.
        pair_costs = compute_adjacency_costs(count_adjacencies(neighbours.indices, code_indices, len(survey_codes)))
        smoothing = attach_pair_costs(settings.smoothing, pair_costs, survey_codes)
        # In the MRF a frozen class may gain points, or else they would get their second best class.
        frozen_codes = settings.locks.frozen_codes
        locks = settings.locks._replace(codes=[*settings.locks.codes, *frozen_codes], frozen_codes=())
        prediction = create_prediction(cloud, evidence.probabilities, survey_codes, locks)

    result = refine_prediction(prediction, Knowledge(smoothing=smoothing), seed=settings.seed, progress=progress)

    with progress.track_stage("auditing"):
        smoothed_indices = np.where(result.kept_mask, code_indices, result.class_indices)
        graph = LabelGraph(neighbours, smoothing.falloff, pair_costs, code_indices, smoothed_indices)
        objects = find_objects(graph, evidence)
        object_codes = prediction.get_codes(objects.code_indices)
        proposed_labels = input_labels.copy()
        proposed_labels[objects.point_indices] = object_codes[objects.object_indices]
    return AuditResult(
        input_labels=input_labels,
        proposed_labels=proposed_labels,
        objects=objects,
        support=evidence.support,
        kept_mask=result.kept_mask,
        frozen_object_mask=np.isin(object_codes, frozen_codes),
    )
