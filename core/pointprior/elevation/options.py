"""The options of `terrain`. This module loads neither numba nor rasterio."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pointprior.runtime.options import ClassList, FileName, create_option_metadata
from pointprior.stages.options import ADVANCED_OPTION, SchemeSource, TileOptions


class TerrainOptions(TileOptions):
    resolution: float = Field(
        1.0,
        ge=0.01,
        le=1000,
        title="Resolution",
        description="The width of a cell, in metres whatever the units of the CRS.",
        json_schema_extra=create_option_metadata(unit="m"),
    )
    dsm: FileName | None = Field(
        None, title="Surface model (DSM)", description="A GeoTIFF to write with the highest point of each cell."
    )
    chm: FileName | None = Field(
        None, title="Canopy height model (CHM)", description="A GeoTIFF to write with the DSM minus the DTM."
    )
    ground: Literal["auto", "labels", "estimate"] = Field(
        "auto",
        title="Source of the ground",
        description="Take the ground from the labels, or estimate it. auto estimates it for a file that has none.",
    )
    ground_classes: ClassList = Field(
        (),
        title="Ground classes",
        description="The classes that form the terrain. Default: ground, its model key points and water.",
        json_schema_extra=ADVANCED_OPTION,
    )
    scheme: SchemeSource | None = Field(
        None,
        title="Class scheme",
        description="Defines ground, water and noise. Default: the one recorded in the input, or else asprs.",
        json_schema_extra=ADVANCED_OPTION,
    )
    min_void_width: float | None = Field(
        None,
        gt=0,
        le=1000,
        title="Narrowest void",
        description="An area this wide without points is no-data. Default: 5 m, or 6 point spacings if that is more.",
        json_schema_extra=create_option_metadata(unit="m", advanced=True),
    )
    max_gap: float = Field(
        400.0,
        gt=0,
        le=2000,
        title="Widest gap in the ground",
        description="The terrain is interpolated under buildings and canopy up to this width.",
        json_schema_extra=create_option_metadata(unit="m", advanced=True),
    )
    tile_points: int = Field(
        4_000_000,
        ge=1000,
        le=100_000_000,
        title="Points per tile",
        description="The maximum number of points, without the buffer, whose ground is estimated together.",
        json_schema_extra=ADVANCED_OPTION,
    )

    @model_validator(mode="after")
    def _reject_unused_ground_classes(self) -> Self:
        if self.ground == "estimate" and self.ground_classes:
            raise ValueError(f"`ground_classes` ({list(self.ground_classes)}) has no effect when `ground` is estimate")
        return self

    @property
    def needs_surface(self) -> bool:
        """Whether an output depends on the points above the ground."""
        return bool(self.dsm or self.chm)
