"""The `map_layers` table of a knowledge file, and the names of the features that a map layer provides."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, cast

from pydantic import Field, StringConstraints

from pointprior.data.class_scheme import ClassCode
from pointprior.runtime.validation import StrictModel

BUILDINGS_LAYER = "buildings"
WATER_LAYER = "water"
DTM_LAYER = "dtm"
STANDARD_LAYERS = (BUILDINGS_LAYER, WATER_LAYER, DTM_LAYER)
"""Each has an option of the same name, and is evidence without a rule. Other layers act only through rules."""

MAX_MAP_LAYERS = 16
MAX_LAYER_DISTANCE = 1000.0  # metres
DEFAULT_OUTLINE_ACCURACY = 1.5  # metres
DEFAULT_DTM_ACCURACY = 0.2  # metres
DTM_RELIEF = "relief(dtm)"
"""The name of the height range of the DTM's pixels around a point. It bounds the error of interpolating them."""
SOURCE_SEPARATOR = "|"
"""Separates the path from the layer in the file, as QGIS does: `map.gpkg|layername=roofs`."""

type LayerQuantity = Literal["distance", "height"]
LayerName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{1,39}$")]

_LAYER_FEATURE_NAME = re.compile(r"(?P<quantity>distance|height)\((?P<layer_name>\w+)\)")


class MapLayer(StrictModel):
    """A vector or raster layer. `weight`, `accuracy` and `classes` apply to the standard layers only."""

    path: str | None = Field(
        None,
        min_length=1,
        description="The file, relative to the knowledge file. Append `|layername=NAME` if it has several layers.",
    )
    crs: str | None = Field(None, description="Replaces the layer's own CRS: an authority code or WKT.")
    weight: float = Field(1.0, ge=0, le=10, description="Multiplies the layer's evidence. 0 leaves it to the rules.")
    accuracy: float | None = Field(
        None,
        ge=0.01,
        le=20,
        description="The largest error of an outline, or of a DTM's height, in metres. Default: 1.5; for a DTM, 0.2.",
    )
    classes: tuple[str | ClassCode, ...] = Field(
        (), description="The classes that the layer is evidence for. Default: building, water or ground."
    )

    def with_base_directory(self, directory: Path) -> "MapLayer":
        """Return a copy whose `path`, if it is relative, starts at `directory`."""
        if self.path is None:
            return self
        file_name, separator, selector = self.path.partition(SOURCE_SEPARATOR)
        return self.model_copy(update={"path": f"{(directory / file_name).absolute()}{separator}{selector}"})


class LayerFeature(NamedTuple):
    """The horizontal distance to a vector layer, negative inside a polygon; or the height above the DTM."""

    quantity: LayerQuantity
    layer_name: str

    @property
    def name(self) -> str:
        return f"{self.quantity}({self.layer_name})"


def get_layer_feature(layer_name: str) -> LayerFeature:
    """Return the feature that the layer `layer_name` provides."""
    return LayerFeature("height" if layer_name == DTM_LAYER else "distance", layer_name)


def get_coverage_name(layer_name: str) -> str:
    """Return the name of the mask of the points within the extent of a vector layer."""
    return f"coverage({layer_name})"


def parse_layer_feature(name: str) -> LayerFeature | None:
    """Parse a name such as `distance(roads)`; return `None` for any other feature or dimension."""
    match = _LAYER_FEATURE_NAME.fullmatch(name)
    if match is None:
        return None
    return LayerFeature(cast("LayerQuantity", match["quantity"]), match["layer_name"])
