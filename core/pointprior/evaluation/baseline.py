"""Chooses the labels that the report calls "before"."""

from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.evaluation.matching import match_points


class Baseline(NamedTuple):
    labels: np.ndarray
    """Class codes, in the order of the result's points."""
    description: str
    """Names the source of the labels on the page."""


def find_input_labels(result: Cloud, before: Cloud | None) -> Baseline | None:
    """Return the labels that the points had before the run: those of `before`, or else `previous_class`."""
    if before is not None:
        labels = before.labels[match_points(result, before)]
        return Baseline(labels, f"the labels of {PurePath(before.name).name}")
    if "previous_class" in result:
        labels = result.with_attributes({"classification": result["previous_class"]}).labels
        return Baseline(labels, "the input's labels, from the dimension previous_class")
    return None


def create_classifier_baseline(result: Cloud, probabilities: np.ndarray, codes: list[int]) -> Baseline:
    """Return the most probable class of each point. A point with no scores has its label in the result."""
    most_probable_codes = np.array(codes, np.uint8)[probabilities.argmax(axis=1)]
    labels = np.where(probabilities.any(axis=1), most_probable_codes, result.labels)
    return Baseline(labels, "the classifier's most probable class, from the result's probabilities")


def is_unclassified(labels: np.ndarray) -> bool:
    """Return whether all points have one code, so that a comparison with them would show nothing."""
    return len(np.unique(labels)) <= 1
