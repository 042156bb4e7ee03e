"""Multithreaded row-wise arithmetic on arrays of shape (points, classes)."""

from collections.abc import Callable

import numpy as np

from pointprior.runtime.thread_pool import parallel_range

BLOCK_POINTS = 16384  # a block fits in the CPU cache
EXCLUDED_LOG_PROBABILITY = -100.0  # for a class that a point must not receive

_MIN_EXPONENT = -80  # keeps `exp` out of the slow subnormal range of float32


def map_row_blocks(function: Callable[[np.ndarray], np.ndarray], scores: np.ndarray) -> np.ndarray:
    """Apply `function` to blocks of points. It receives shape (classes, points), which numpy reduces fastest."""
    output = np.empty(scores.shape, np.float32)

    def process_block(start: int, stop: int) -> None:
        block = np.ascontiguousarray(scores[start:stop].T, np.float32)
        output[start:stop] = function(block).T

    parallel_range(process_block, len(scores), chunk_size=BLOCK_POINTS)
    return output


def normalize_block(logits: np.ndarray) -> np.ndarray:
    """Return the log-softmax of a block of shape (classes, points)."""
    logits = logits - logits.max(0)
    return logits - np.log(np.exp(np.maximum(logits, _MIN_EXPONENT)).sum(0))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Return normalised log-probabilities for logits of shape (points, classes)."""
    return map_row_blocks(normalize_block, logits)
