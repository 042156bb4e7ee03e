"""Finds areas where the producer's ground filter left all the ground unclassified.

Most surveys thin their ground, so an unclassified point on the ground is no error by itself. A whole area without a
ground label is one: the terrain model has a hole there.
"""

import numpy as np

_GAP_RADIUS_HOPS = 3
"""A gap contains a point that is more than this many edges of the neighbour graph from any ground label."""


def find_ground_gaps(neighbour_indices: np.ndarray, candidate_mask: np.ndarray, ground_mask: np.ndarray) -> np.ndarray:
    """Return the morphological opening of `candidate_mask`, the unclassified points that the network takes for ground.

    `ground_mask` has the points that are labelled as ground.
    """
    candidate_indices = np.flatnonzero(candidate_mask)
    candidate_neighbours = neighbour_indices[candidate_indices]

    def dilate_into_candidates(mask: np.ndarray) -> np.ndarray:
        mask = mask.copy()
        for _ in range(_GAP_RADIUS_HOPS):
            mask[candidate_indices] |= mask[candidate_neighbours].any(axis=1)
        return mask

    # A candidate that is enclosed by other classes is far from the ground labels without being in a gap.
    interior_mask = candidate_mask & ~dilate_into_candidates(ground_mask)
    interior_mask[candidate_indices] &= candidate_mask[candidate_neighbours].all(axis=1)
    return dilate_into_candidates(interior_mask)
