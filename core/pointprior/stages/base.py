"""The interface between a stage and the executor.

The executor takes a stage through three steps:

1. It builds the `Stage` from its options, and asks which dimensions of the input it reads and makes stale.
2. It reads the input once, and passes the `DatasetSummary` to `Stage.prepare`. That estimates whatever all tiles must
   share, and returns it as a `PreparedStage`.
3. It calls `PreparedStage.process_tile` for each tile, from any thread or on any Dask worker.

After the last input, `Stage.finish_run` may write files that describe the whole run.

Neither object changes after it is built. To add a stage, subclass both in one module and list it in `registry.STAGES`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.runtime.progress import Progress
from pointprior.stages.options import TileOptions
from pointprior.stages.provenance import Provenance, get_recorded_scheme
from pointprior.stages.schema import CloudSchema

if TYPE_CHECKING:
    from pointprior.io.source import Source
    from pointprior.point_features.feature_cloud import FeatureCloud
    from pointprior.point_features.statistics import CloudStatistics
    from pointprior.stages.summary import DatasetSummary

__all__ = [
    "CloudSchema",
    "Finding",
    "FinishedInput",
    "PreparedStage",
    "Stage",
    "Tile",
    "TileRequirements",
    "TileResult",
]

type Finding = dict[str, Any]
"""A JSON-serialisable result that is not per point, such as a suspect object."""


class TileRequirements(NamedTuple):
    """What the executor must provide for each tile."""

    buffer: float
    """The width, in metres, of the band of adjacent points around the tile."""
    full_density_buffer: float
    """Beyond this part of `buffer`, only the points that `PreparedStage.thin_buffer` selects are needed."""
    needs_terrain_context: bool
    """Whether the tile also needs the lowest points of the land beyond its buffer."""
    bytes_per_point: int
    """The peak memory of `process_tile`, per point of the tile and its full-density buffer."""


class Tile(NamedTuple):
    cloud: FeatureCloud
    """The core points and the buffer points, in metres. Its arrays are in tree order."""
    core_indices: np.ndarray
    """The tree-order indices of the points to return results for, in the order of the results."""
    needs_probabilities: bool = False
    """Whether the caller asks for `TileResult.probabilities`."""


@dataclass(frozen=True, eq=False)
class TileResult:
    """Its arrays have one row for each of `Tile.core_indices`."""

    dimensions: Mapping[str, np.ndarray]
    """An array for each of `PreparedStage.output_dimensions`."""
    counts: Mapping[str, float] = field(default_factory=dict)
    """Report entries, which the executor sums over the tiles."""
    maxima: Mapping[str, float] = field(default_factory=dict)
    """Report entries, of which the executor keeps the largest."""
    probabilities: np.ndarray | None = None
    """The classifier's, with a column for each of `PreparedStage.codes`."""
    findings: tuple[Finding, ...] = ()
    """They concern core points only, so that no two tiles report the same one."""


class FinishedInput(NamedTuple):
    """An input whose points are all processed."""

    source: Source
    report: Mapping[str, Any]
    findings: Sequence[Finding]


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedStage(ABC):
    """A stage with its estimates for one dataset. It is picklable."""

    requirements: TileRequirements
    provenance: Provenance
    statistics: CloudStatistics
    scheme: ClassScheme
    output_dimensions: Mapping[str, np.dtype]
    warnings: tuple[str, ...] = ()
    codes: tuple[int, ...] = ()
    """The class codes of the classifier; empty if the stage has none."""
    probability_dimensions: tuple[str, ...] = ()
    """For each of `codes`, the dimension of the output that holds its probability; empty if the output has none."""

    @abstractmethod
    def process_tile(self, tile: Tile, progress: Progress) -> TileResult:
        """Compute the output dimensions for the tile's core points."""

    def merge_findings(self, findings: list[Finding]) -> list[Finding]:
        """Return the findings of one input, given those of all its tiles."""
        return findings

    def thin_buffer(self, xyz: np.ndarray) -> np.ndarray:
        """Return the indices of the points that are needed beyond `requirements.full_density_buffer`."""
        return np.arange(len(xyz))

    def finalize_report(self, report: dict[str, Any], output_path: Path | None) -> None:  # noqa: B027 (optional hook)
        """Edit the `report` on one input in place. `output_path` is the file that was written, if there is one."""

    def assign_device(self, select_device: Callable[[], str]) -> Self:
        """Return a copy that runs on the device that `select_device` returns, if the user left that choice open."""
        return self


class Stage[OptionsT: TileOptions](ABC):
    """An operation with validated options."""

    name: ClassVar[str]
    """The name of the command, of the API call and of the host's action."""
    description: ClassVar[str]
    """One line of help."""
    options_model: ClassVar[type[TileOptions]]

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @property
    def input_paths(self) -> list[Path]:
        """The files, other than the point cloud, that the stage reads. No output may replace one."""
        return []

    @property
    def side_output_paths(self) -> list[Path]:
        """The files that `finish_run` writes. The executor checks them before the work."""
        return []

    def check_batch_support(self) -> None:  # noqa: B027 (optional hook)
        """Raise InputError if the options apply to a single file only."""

    def check_output(self, first_chunk: Cloud, output_path: Path) -> None:  # noqa: B027 (optional hook)
        """Raise OutputError, before the work, if the options do not apply to the output's format."""

    def attach_inputs(self, chunk: Cloud, offset: int, point_count: int) -> Cloud:
        """Return `chunk` with any per-point inputs that are stored elsewhere.

        `offset` is the index of the chunk's first point among the input's `point_count` points.
        """
        return chunk

    def get_scheme(self, schema: CloudSchema) -> ClassScheme:
        """Return the scheme that gives the class codes of the input and the output their meaning."""
        return get_recorded_scheme(schema.provenance) or ClassScheme()

    @abstractmethod
    def get_input_dimensions(self, schema: CloudSchema) -> list[str]:
        """Return the dimensions to load into the tiles, as the input spells them.

        Raises:
            InputError: The input lacks a dimension, or the options do not apply to it.
        """

    @abstractmethod
    def get_output_dimensions(self, schema: CloudSchema) -> dict[str, np.dtype]:
        """Return the dimensions that the stage writes, for a host that must declare them before the run."""

    def get_output_codes(self, schema: CloudSchema) -> list[int]:
        """Return the class codes that the stage may assign, as far as they are known before the run."""
        return []

    def get_stale_dimensions(self, schema: CloudSchema) -> list[str]:
        """Return the input's dimensions that this run makes false. The output has those that the stage rewrites."""
        return []

    @abstractmethod
    def prepare(self, summary: DatasetSummary) -> PreparedStage:
        """Estimate what all tiles of the dataset share."""

    def finish_run(self, inputs: Sequence[FinishedInput], overwrite: bool) -> dict[str, int | str]:
        """Write `side_output_paths`, and return further report entries. A batch calls this once, for all its files."""
        return {}
