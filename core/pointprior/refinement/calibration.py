"""Converts a classifier's probabilities to calibrated log-probabilities."""

from collections.abc import Sequence

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.log_probabilities import map_row_blocks, normalize_block

_MIN_PROBABILITY = np.float32(2.0**-100)  # keeps the logarithm finite


def calibrate_probabilities(probabilities: np.ndarray, codes: Sequence[int], knowledge: Knowledge) -> np.ndarray:
    """Return log_softmax(log(p + floor) / temperature + offset), where p is each row normalised to a sum of 1."""
    calibration = knowledge.calibration
    offsets_by_code = np.zeros(CODE_COUNT, np.float32)
    for name, offset in calibration.offsets.items():
        offsets_by_code[knowledge.scheme.get_codes(name)] += offset
    offsets = offsets_by_code[list(codes), None]
    floor = np.float32(calibration.floor) + _MIN_PROBABILITY

    def calibrate_block(block: np.ndarray) -> np.ndarray:
        log_probabilities = np.log(block / block.sum(0) + floor)
        return normalize_block(log_probabilities / calibration.temperature + offsets)

    return map_row_blocks(calibrate_block, probabilities)
