"""Queries on a prediction that the evidence of several layers needs."""

import numpy as np

from pointprior.refinement.prediction import Prediction


def compute_class_probability(prediction: Prediction, codes: list[int]) -> np.ndarray:
    """Return each point's probability of any of `codes`. A point that keeps its label is certain of it."""
    probabilities = prediction.probabilities
    class_probability = probabilities @ np.isin(prediction.codes, codes).astype(np.float32)
    class_probability /= probabilities @ np.ones(len(prediction.codes), np.float32)
    kept_mask = prediction.kept_mask
    class_probability[kept_mask] = np.isin(prediction.input_labels[kept_mask], codes)
    return class_probability
