"""Loads a network once per process, however many tiles or files use it."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pointprior.models.model_file import Model
from pointprior.runtime.garbage_collection import defer_full_collections

if TYPE_CHECKING:
    from pointprior.models.predictor import Predictor

_cached_predictors: dict[tuple[str, str], Predictor] = {}
"""At most one entry, keyed by model checksum and device."""
_cache_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class PredictorSpec:
    """A picklable description of a predictor."""

    model: Model
    checksum: str
    device: str
    detailed_classes: bool
    excluded_codes: tuple[int, ...]

    @property
    def codes(self) -> tuple[int, ...]:
        return tuple(self.model.config.get_output_codes(self.detailed_classes, self.excluded_codes))

    def load_predictor(self) -> Predictor:
        key = (self.checksum, self.device)
        with _cache_lock, defer_full_collections():
            from pointprior.models.predictor import Predictor

            if key not in _cached_predictors:
                _cached_predictors.clear()
                _cached_predictors[key] = Predictor.from_model(self.model, self.device)
            return _cached_predictors[key].with_classes(self.detailed_classes, self.excluded_codes)
