"""The `isolated` stage: flags the points that have few neighbours."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, PreparedStage, Stage, Tile, TileRequirements, TileResult
from pointprior.stages.options import TileOptions
from pointprior.stages.provenance import create_provenance

if TYPE_CHECKING:
    from pointprior.stages.summary import DatasetSummary

RADIUS = 1.0  # metres
BYTES_PER_POINT = 400


class IsolatedOptions(TileOptions):
    max_neighbours: int = Field(
        1, ge=0, le=100, title="Maximum neighbours", description="The most points within 1 m of an isolated point."
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedIsolatedStage(PreparedStage):
    max_neighbours: int

    def process_tile(self, tile: Tile, progress: Progress) -> TileResult:
        # The feature counts the point itself.
        neighbour_counts = tile.cloud.get_feature("neighbour_count_1m")[tile.core_indices] - 1
        is_isolated = neighbour_counts <= self.max_neighbours
        return TileResult({"isolated": is_isolated.astype(np.uint8)}, counts={"isolated": int(is_isolated.sum())})


class IsolatedStage(Stage[IsolatedOptions]):
    name = "isolated"
    description = "Flag the points that have few neighbours."
    options_model = IsolatedOptions

    def get_input_dimensions(self, schema: CloudSchema) -> list[str]:
        return []

    def get_output_dimensions(self, schema: CloudSchema) -> dict[str, np.dtype]:
        return {"isolated": np.dtype(np.uint8)}

    def prepare(self, summary: "DatasetSummary") -> PreparedIsolatedStage:
        scheme = self.get_scheme(summary.schema)
        return PreparedIsolatedStage(
            requirements=TileRequirements(
                buffer=RADIUS, full_density_buffer=RADIUS, needs_terrain_context=False, bytes_per_point=BYTES_PER_POINT
            ),
            provenance=create_provenance(self.name, self.options, scheme),
            statistics=summary.compute_statistics(),
            scheme=scheme,
            output_dimensions=self.get_output_dimensions(summary.schema),
            max_neighbours=self.options.max_neighbours,
        )
