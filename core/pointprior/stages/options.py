"""Options that several stages share."""

from typing import Annotated, Literal

from pydantic import Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from pointprior.data.class_scheme import ClassScheme
from pointprior.io.options import ReadOptions
from pointprior.knowledge.schema import Falloff, Knowledge, Neighbours, Penalty, Strength, Sweeps, Tolerance
from pointprior.models.model_file import Model
from pointprior.runtime.options import ClassList, ClassMap, CommaSeparated, FileName, MemorySize, create_option_metadata
from pointprior.runtime.validation import StrictModel

KnowledgeSource = FileName | SkipJsonSchema[InstanceOf[Knowledge]]
ModelSource = FileName | SkipJsonSchema[InstanceOf[Model]]
SchemeSource = FileName | SkipJsonSchema[InstanceOf[ClassScheme]]
ExtraDimension = Literal["confidence", "entropy", "previous_class", "changed"]
ADVANCED_OPTION = create_option_metadata(advanced=True)


class TileOptions(ReadOptions):
    """Options of every operation that runs tile by tile."""

    tile_points: int = Field(
        1_000_000,
        ge=1000,
        le=100_000_000,
        title="Points per tile",
        description="The maximum number of points in a tile, without its buffer.",
        json_schema_extra=ADVANCED_OPTION,
    )
    memory: MemorySize | None = Field(
        None,
        title="Memory limit",
        description="A size such as 2GB. It does not affect the labels. Default: half the available memory.",
        json_schema_extra=ADVANCED_OPTION,
    )


class DeliveryOptions(StrictModel):
    """Options of the stages whose output is handed to a client."""

    profile: FileName | None = Field(
        None,
        title="Delivery profile",
        description="The classes, flags and LAS format to deliver: usgs, asprs, detailed or a profile file.",
    )
    min_confidence: float = Field(
        0.0,
        ge=0,
        le=1,
        title="Minimum confidence",
        description="Points whose class has a lower probability are left unclassified.",
    )


class LabelOptions(TileOptions):
    """Options of every stage that writes class labels."""

    knowledge: KnowledgeSource | None = Field(
        None,
        title="Knowledge",
        description="A preset, a knowledge file or a model. Default: the model's own, or estimated from the cloud.",
    )
    scheme: SchemeSource | None = Field(
        None,
        title="Class scheme",
        description="The names of the class codes, as a shipped scheme or a file. Default: the model's or the input's.",
        json_schema_extra=ADVANCED_OPTION,
    )
    buildings: FileName | None = Field(
        None,
        title="Building footprints",
        description="A polygon layer of buildings, in any CRS. Select one of several as map.gpkg|layername=NAME.",
        json_schema_extra=create_option_metadata(layer_kind="vector"),
    )
    water: FileName | None = Field(
        None,
        title="Water bodies",
        description="A polygon layer of lakes, rivers and the sea, in any CRS.",
        json_schema_extra=create_option_metadata(layer_kind="vector"),
    )
    dtm: FileName | None = Field(
        None,
        title="Terrain model",
        description="A raster of bare-earth elevations, in any CRS. Its height unit and datum offset are estimated.",
        json_schema_extra=create_option_metadata(layer_kind="raster"),
    )
    strength: Strength | None = None
    neighbours: Neighbours | None = None
    falloff: Falloff | None = None
    penalty: Penalty | None = None
    sweeps: Sweeps | None = None
    tolerance: Tolerance | None = None
    lock: ClassList = Field(
        (), title="Locked classes", description="Classes whose points keep their label, such as 2,9."
    )
    freeze: ClassList = Field(
        (), title="Frozen classes", description="Classes that neither lose nor gain a point, such as a client's ground."
    )
    keep_unknown: bool = Field(
        True,
        title="Keep classes that the classifier lacks",
        description="Keep existing labels, other than 0 and 1, that this run cannot produce.",
        json_schema_extra=ADVANCED_OPTION,
    )
    class_map: ClassMap = Field(
        default_factory=dict,
        title="Output class map",
        description="Class codes to replace in the output, such as 3=5,4=5.",
        json_schema_extra=ADVANCED_OPTION,
    )
    extras: Annotated[tuple[ExtraDimension, ...], CommaSeparated] = Field(
        (), title="Extra dimensions", description="Dimensions to add: confidence, entropy, previous_class, changed."
    )
    probabilities: bool = Field(
        False,
        title="Write class probabilities",
        description="Write the classifier's probabilities as prob_<code> dimensions.",
    )
    seed: int = Field(
        0,
        ge=0,
        lt=2**31,
        title="Random seed",
        description="The seed of the voxel sampling and of the solver's move order.",
        json_schema_extra=ADVANCED_OPTION,
    )
