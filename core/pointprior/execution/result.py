"""What a run returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NotRequired, TypedDict

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.delivery.report import ProfileReport
from pointprior.runtime.errors import InputError
from pointprior.stages.base import Finding
from pointprior.stages.provenance import Provenance


class StageReport(TypedDict):
    """The JSON-serialisable report on one input. A stage may add counts of its own."""

    command: str
    input: str
    points: int
    tiles: int
    seconds: dict[str, float]
    """The time of each step. The steps inside `tiles` are summed over the threads."""
    notes: list[str]
    """Assumptions and warnings."""
    output: NotRequired[str]
    classes: NotRequired[dict[str, int]]
    """The number of output points of each class, by name."""
    kept: NotRequired[int]
    """Points whose input label had to stay."""
    relabelled: NotRequired[int]
    """Points whose output label differs from their input label."""
    corrected: NotRequired[int]
    """Points whose label differs from the classifier's most probable class."""
    energy_before: NotRequired[float]
    energy_after: NotRequired[float]
    sweeps: NotRequired[int]
    low_confidence: NotRequired[int]
    """Points that were left unclassified because their confidence is below `min_confidence`."""
    profile: NotRequired[ProfileReport]
    """The results of the delivery profile's checks."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The result of a stage on one cloud or file."""

    report: StageReport
    """Counts, times, the solver's energies and notes. It can be saved as JSON."""
    codes: list[int]
    """The classifier's class codes: the columns of `probabilities`."""
    scheme: ClassScheme
    """The names and colours of the class codes."""
    provenance: Provenance = field(repr=False)
    """The model, options and knowledge, as recorded in the output."""
    output_dimensions: Mapping[str, np.dtype]
    """The dimensions that the stage wrote."""
    dropped_dimensions: list[str]
    """Dimensions of the input that the run made false, such as another classifier's probabilities."""
    findings: list[Finding] = field(repr=False)
    """Results that are not per point."""
    _load_cloud: Callable[[], Cloud] = field(repr=False)
    _probabilities: np.ndarray | None = field(repr=False)
    _probability_dimensions: tuple[str, ...] = field(repr=False)

    @cached_property
    def cloud(self) -> Cloud:
        """The input with its new labels or dimensions. If the output is a file, it is read on first use."""
        return self._load_cloud()

    @property
    def labels(self) -> np.ndarray:
        """The class code of each point of `cloud`."""
        return self.cloud.labels

    @property
    def probabilities(self) -> np.ndarray:
        """The classifier's probabilities before refinement, with a row per point and a column for each of `codes`.

        Raises:
            InputError: The stage has no classifier, or its output is a file without the probabilities.
        """
        if self._probabilities is not None:
            return self._probabilities
        if not self.codes:
            raise InputError(f"`{self.report['command']}` has no classifier, so its result has no probabilities")
        if not self._probability_dimensions:
            output_name = self.report.get("output", "the result")
            raise InputError(f"{output_name}: has no probabilities of this run; pass probabilities=True to write them")
        return np.column_stack([self.cloud[name] for name in self._probability_dimensions])


type FileStatus = Literal["done", "skipped", "failed"]


class FileReport(TypedDict):
    """The report on one file of a batch. Unless the file failed, it also has the keys of `StageReport`."""

    status: FileStatus
    input: str
    error: NotRequired[str]
    output: NotRequired[str]
    notes: NotRequired[list[str]]
    findings: NotRequired[list[Finding]]


class BatchReport(TypedDict):
    done: int
    skipped: int
    failed: int
    seconds: float
    notes: list[str]
    tiles: list[FileReport]


@dataclass(frozen=True)
class Batch:
    """The result of a stage on many files."""

    tiles: list[FileReport]
    """For each input file, its `status` (done, skipped or failed), and its report or its `error`."""
    seconds: float
    notes: list[str]
    """The files that were left out, and the files that were not treated as one survey."""

    @property
    def failed(self) -> list[FileReport]:
        """The entries of `tiles` that failed."""
        return [tile for tile in self.tiles if tile["status"] == "failed"]

    def to_dict(self) -> BatchReport:
        """Return the JSON-serialisable report."""
        statuses = [tile["status"] for tile in self.tiles]
        return BatchReport(
            done=statuses.count("done"),
            skipped=statuses.count("skipped"),
            failed=statuses.count("failed"),
            seconds=self.seconds,
            notes=self.notes,
            tiles=self.tiles,
        )
