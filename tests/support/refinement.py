"""Builds small inputs for the refinement pipeline."""

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.knowledge.loader import parse_knowledge
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.refinement.locks import DEFAULT_LOCKS
from pointprior.refinement.pipeline import refine_prediction
from pointprior.refinement.prediction import create_prediction


def create_grid(columns, rows, spacing=0.2):
    """Return the coordinates of a horizontal grid at z = 0."""
    return np.mgrid[:columns, :rows, :1].reshape(3, -1).T * spacing


def build_prediction(xyz, probabilities, codes, dimensions=None, locks=DEFAULT_LOCKS):
    """Return a prediction from arrays in the order of `xyz`."""
    cloud = FeatureCloud(Cloud(xyz, dimensions or {}))
    return create_prediction(cloud, cloud.sort(np.asarray(probabilities, np.float32)), codes, locks)


def refine_labels(prediction, knowledge_text):
    """Return the refined class codes in the input order."""
    return prediction.cloud.unsort(refine_prediction(prediction, parse_knowledge(knowledge_text)).labels)
