"""Class probabilities of a synthetic classifier, derived from the true labels."""

import numpy as np

from pointprior.spatial.voxel_grid import compute_voxel_indices

_PATCH_SIZE = 1.2  # metres
_PATCH_NOISE_SIGMA = 0.9
_POINT_NOISE_SIGMA = 1.1
_TRUE_CLASS_LOGIT = np.float32(4)
_INVERSE_TEMPERATURE = 1.6


def simulate_probabilities(
    xyz: np.ndarray, true_labels: np.ndarray, codes: np.ndarray, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return a `prob_<code>` dimension for each of `codes`.

    The true label is the most probable for most points. Errors occur singly and in patches.
    """
    patch_indices, patch_count = compute_voxel_indices(xyz, _PATCH_SIZE, _PATCH_SIZE)
    patch_noise = random.standard_normal((patch_count, len(codes)), np.float32)
    logits = patch_noise[patch_indices] * _PATCH_NOISE_SIGMA
    point_noise = random.standard_normal(logits.shape, np.float32) * _POINT_NOISE_SIGMA
    logits += point_noise + _TRUE_CLASS_LOGIT * (true_labels[:, None] == codes)
    weights = np.exp(_INVERSE_TEMPERATURE * logits)
    probabilities = weights / weights.sum(1, keepdims=True)
    return {f"prob_{code}": probabilities[:, class_index].copy() for class_index, code in enumerate(codes)}
