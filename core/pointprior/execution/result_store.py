"""Collects the results of tiles, which finish in any order, and returns them in the order of the input."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array
from pointprior.stages.base import Finding, PreparedStage, TileResult


class _StoredTile(NamedTuple):
    input_indices: ArrayHandle
    """Ascending."""
    records: ArrayHandle
    """One field for each output dimension."""
    result: TileResult
    """Without its dimensions."""


class ResultStore:
    """It is thread-safe. Totals are summed in tile order, so that they do not depend on the scheduling."""

    def __init__(self, prepared: PreparedStage, store: ArrayStore) -> None:
        self._record_dtype = np.dtype(list(prepared.output_dimensions.items()))
        self._prepared = prepared
        self._store = store
        self._tiles: dict[int, _StoredTile] = {}
        self._lock = threading.Lock()
        self.class_counts = np.zeros(CODE_COUNT, np.int64)
        """The number of points of each output class; all zero if the stage writes no labels."""

    @property
    def tile_count(self) -> int:
        return len(self._tiles)

    def add_tile(self, tile_index: int, input_indices: np.ndarray, result: TileResult) -> None:
        """Store the result for the points at the ascending `input_indices`."""
        records = np.empty(len(input_indices), self._record_dtype)
        for name in self._record_dtype.names or ():
            records[name] = result.dimensions[name]
        tile = _StoredTile(self._store.put(input_indices), self._store.put(records), replace(result, dimensions={}))
        labels = result.dimensions.get("classification", np.empty(0, np.uint8))
        class_counts = np.bincount(labels, minlength=CODE_COUNT)
        with self._lock:
            self._tiles[tile_index] = tile
            self.class_counts += class_counts

    def gather_dimensions(self, offset: int, point_count: int) -> dict[str, np.ndarray]:
        """Return the output dimensions of the `point_count` input points from `offset`."""
        dimensions = {name: np.empty(point_count, self._record_dtype[name]) for name in self._record_dtype.names or ()}
        for tile in self._tiles.values():
            input_indices = load_array(tile.input_indices)
            start, stop = np.searchsorted(input_indices, [offset, offset + point_count])
            if stop > start:
                positions = input_indices[start:stop] - offset
                records = load_array(tile.records)[start:stop]
                for name, values in dimensions.items():
                    values[positions] = records[name]
        return dimensions

    def gather_probabilities(self, point_count: int) -> np.ndarray | None:
        """Return the classifier's probabilities for all points, if the tiles returned any."""
        probabilities = None
        for tile in self._tiles.values():
            tile_probabilities = tile.result.probabilities
            if tile_probabilities is None:
                return None
            if len(tile_probabilities) == point_count:
                return tile_probabilities
            if probabilities is None:
                probabilities = np.empty((point_count, tile_probabilities.shape[1]), tile_probabilities.dtype)
            probabilities[load_array(tile.input_indices)] = tile_probabilities
        return probabilities

    def gather_findings(self) -> list[Finding]:
        findings = [finding for result in self._list_results() for finding in result.findings]
        return self._prepared.merge_findings(findings)

    def compute_totals(self) -> Mapping[str, float]:
        """Return the sums of the tiles' `counts`, and the largest of their `maxima`."""
        totals: dict[str, float] = {}
        for result in self._list_results():
            for name, value in result.counts.items():
                totals[name] = totals.get(name, 0) + value
            for name, value in result.maxima.items():
                totals[name] = max(totals.get(name, value), value)
        return totals

    def _list_results(self) -> list[TileResult]:
        return [self._tiles[tile_index].result for tile_index in sorted(self._tiles)]
