"""The options of `simulate`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pointprior.runtime.options import create_option_metadata
from pointprior.runtime.validation import StrictModel

SchemeName = Literal["asprs", "hessigheim"]
Landscape = Literal[
    "town",
    "power_line",
    "cliff",
    "quarry",
    "mountain",
    "terraces",
    "earthworks",
    "hillside_town",
    "suburb",
    "city",
    "informal_settlement",
    "industrial",
    "railway_station",
    "overpass",
    "viaduct",
    "gorge",
    "lake",
    "river",
    "coast",
    "forest",
    "farmland",
]


class SimulateOptions(StrictModel):
    points: int = Field(200_000, ge=0, le=2_000_000_000, title="Point count", description="The number of points.")
    density: float = Field(
        15.0,
        ge=0.5,
        le=2000,
        title="Density",
        description="Points per square metre.",
        json_schema_extra=create_option_metadata(unit="points/m²"),
    )
    scheme: SchemeName = Field("asprs", title="Class scheme", description="The class scheme of the labels.")
    probabilities: bool = Field(
        False,
        title="Add probabilities",
        description="Add the prob_<code> dimensions of a synthetic classifier that makes errors.",
    )
    seed: int = Field(
        0,
        ge=0,
        lt=2**32,
        title="Seed",
        description="The random seed. The default model was trained on seeds of 2^31 and above.",
    )
    landscape: Landscape = Field(
        "town", title="Landscape", description="The kind of scene. Only town has hessigheim labels."
    )

    @model_validator(mode="after")
    def _check_landscape_scheme(self) -> Self:
        if self.landscape != "town" and self.scheme != "asprs":
            raise ValueError(
                f"landscape={self.landscape} has no labels in scheme={self.scheme}; use scheme=asprs or landscape=town"
            )
        return self
