"""The `features` stage: geometric features as new dimensions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from pointprior.point_features.names import (
    MAX_RADIUS,
    format_feature_name,
    list_feature_names,
    list_radius_feature_names,
    parse_feature_name,
    requires_terrain,
)
from pointprior.point_features.registry import COVARIANCE_FEATURES
from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.runtime.options import CommaSeparated, create_option_metadata
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, PreparedStage, Stage, Tile, TileRequirements, TileResult
from pointprior.stages.feature_inputs import get_max_radius, resolve_input_dimensions
from pointprior.stages.options import TileOptions
from pointprior.stages.provenance import create_provenance

if TYPE_CHECKING:
    from pointprior.stages.summary import DatasetSummary

DEFAULT_FEATURES = (
    "relative_elevation",
    "neighbour_count",
    "height_variation",
    "planarity",
    "normal_x",
    "normal_y",
    "normal_z",
)
MAX_NEIGHBOURS_PER_POINT = 100_000
"""A covariance feature visits every neighbour, so this bounds its time per point."""
_BYTES_PER_POINT = 400


class FeatureOptions(TileOptions):
    features: Annotated[tuple[str, ...], CommaSeparated] = Field(
        DEFAULT_FEATURES, min_length=1, title="Features", description="The features to compute, or all."
    )
    radius: Annotated[tuple[Annotated[float, Field(ge=0.001, le=MAX_RADIUS)], ...], CommaSeparated] = Field(
        (1.0,),
        min_length=1,
        max_length=16,
        title="Search radius",
        description="One or more radii in metres. With several, dimension names end in the radius: planarity_50cm.",
        json_schema_extra=create_option_metadata(unit="m"),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedFeaturesStage(PreparedStage):
    features_by_dimension: Mapping[str, str]

    def process_tile(self, tile: Tile, progress: Progress) -> TileResult:
        with progress.track_stage("features"):
            feature_values = tile.cloud.get_features(self.features_by_dimension.values())
            core_values = [values[tile.core_indices] for values in feature_values]
        return TileResult(dict(zip(self.features_by_dimension, core_values, strict=True)))


class FeaturesStage(Stage[FeatureOptions]):
    name = "features"
    description = "Add geometric features as dimensions."
    options_model = FeatureOptions

    def __init__(self, options: FeatureOptions) -> None:
        super().__init__(options)
        self._features_by_dimension = _name_output_dimensions(options)
        self._features = list(self._features_by_dimension.values())

    def get_input_dimensions(self, schema: CloudSchema) -> list[str]:
        return resolve_input_dimensions(schema.cloud, self._features)

    def get_output_dimensions(self, schema: CloudSchema) -> dict[str, np.dtype]:
        return dict.fromkeys(self._features_by_dimension, np.dtype(np.float32))

    def prepare(self, summary: DatasetSummary) -> PreparedFeaturesStage:
        statistics = summary.compute_statistics()
        self._check_neighbour_count(summary, statistics.density)
        scheme = self.get_scheme(summary.schema)
        buffer = get_max_radius(self._features)
        return PreparedFeaturesStage(
            requirements=TileRequirements(buffer, buffer, requires_terrain(self._features), _BYTES_PER_POINT),
            provenance=create_provenance(self.name, self.options, scheme),
            statistics=statistics,
            scheme=scheme,
            output_dimensions=self.get_output_dimensions(summary.schema),
            features_by_dimension=self._features_by_dimension,
        )

    def _check_neighbour_count(self, summary: DatasetSummary, density: float) -> None:
        """Refuse a radius whose cost grows with the square of the point count."""
        parsed_names = filter(None, map(parse_feature_name, self._features))
        radius = max((name.radius for name in parsed_names if name.feature in COVARIANCE_FEATURES), default=0.0)
        neighbour_count = min(density * math.pi * radius**2, summary.point_count)
        if neighbour_count > MAX_NEIGHBOURS_PER_POINT:
            max_radius = math.sqrt(MAX_NEIGHBOURS_PER_POINT / (math.pi * density))
            raise InputError(
                f"{summary.name}: `radius` {radius:g} m includes about {neighbour_count:,.0f} neighbours per point at "
                f"{density:.3g} points/m², and the limit is {MAX_NEIGHBOURS_PER_POINT:,}; "
                f"use a radius below {max_radius:.3g} m, or thin the cloud"
            )


def _name_output_dimensions(options: FeatureOptions) -> dict[str, str]:
    """Map each output dimension to its feature. The dimension's name has a radius only if there are several."""
    requested_names = list_feature_names() if options.features == ("all",) else map(str.lower, options.features)
    features_by_dimension = {}
    for name in requested_names:
        if not parse_feature_name(name):
            raise InputError(format_unknown_name("feature", name, list_feature_names()))
        if name not in list_radius_feature_names():
            features_by_dimension[name] = name
        elif len(options.radius) == 1:
            features_by_dimension[name] = format_feature_name(name, options.radius[0])
        else:
            for radius in options.radius:
                sized_name = format_feature_name(name, radius)
                features_by_dimension[sized_name] = sized_name
    return features_by_dimension
