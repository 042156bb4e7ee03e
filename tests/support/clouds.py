"""Helpers that read and replace the labels and probabilities of a cloud."""

import numpy as np

PROBABILITY_PREFIX = "prob_"


def clear_labels(cloud):
    return cloud.with_attributes({"classification": np.zeros(len(cloud), np.uint8)})


def get_probabilities(cloud):
    """Return the class codes, and an array of probabilities with one column per code."""
    names = [name for name in cloud.dimensions if name.startswith(PROBABILITY_PREFIX)]
    codes = np.array([int(name.removeprefix(PROBABILITY_PREFIX)) for name in names], np.uint8)
    return codes, np.column_stack([cloud[name] for name in names])


def label_by_argmax(cloud):
    codes, probabilities = get_probabilities(cloud)
    return cloud.with_attributes({"classification": codes[probabilities.argmax(1)]})
