"""Importing numba and torch creates many long-lived objects, which each full garbage collection traverses."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_FULL_COLLECTION_THRESHOLD = 1000


@contextmanager
def defer_full_collections() -> Iterator[None]:
    """Make collections of the oldest generation rare within the block. Younger generations are unaffected."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0], thresholds[1], _FULL_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
