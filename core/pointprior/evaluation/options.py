"""The options of `evaluate` and `sweep`."""

from typing import Annotated

from pydantic import Field

from pointprior.io.options import ReadOptions
from pointprior.knowledge.schema import Falloff, Neighbours, Penalty, Strength
from pointprior.runtime.options import ClassList, ClassMap, CommaSeparated
from pointprior.stages.options import ADVANCED_OPTION, KnowledgeSource, SchemeSource, TileOptions


class EvaluateOptions(TileOptions):
    ignore: ClassList = Field((), title="Ignored classes", description="True classes that are not scored.")
    class_map: ClassMap = Field(
        default_factory=dict,
        title="Classes to merge",
        description="Class codes to merge in both clouds, such as 3=5,4=5.",
        json_schema_extra=ADVANCED_OPTION,
    )
    truth_map: ClassMap = Field(
        default_factory=dict,
        title="Class map of the truth",
        description="Class codes to replace in the truth only, before class_map is applied.",
        json_schema_extra=ADVANCED_OPTION,
    )
    scheme: SchemeSource | None = Field(
        None,
        title="Class scheme",
        description="A class scheme for names and colours. Default: the one recorded in the result.",
    )
    knowledge: KnowledgeSource | None = Field(
        None,
        title="Knowledge",
        description="A preset, a knowledge file or a model, whose costs and rules the report checks. "
        "Default: the knowledge recorded in the result.",
        json_schema_extra=ADVANCED_OPTION,
    )


class SweepOptions(ReadOptions):
    knowledge: KnowledgeSource | None = Field(
        None, description="A preset, a knowledge file or a model to vary. Default: estimated from the cloud."
    )
    scheme: SchemeSource | None = Field(
        None, description="A class scheme for names and colours. Default: the one recorded in the input."
    )
    ignore: ClassList = Field((), description="True classes that are not scored.")
    strengths: Annotated[tuple[Strength, ...], CommaSeparated] = Field(
        (3, 10, 25, 50, 100, 200, 400, 800),
        min_length=1,
        max_length=32,
        description="Values of the smoothing weight λ to sweep.",
    )
    neighbours: Annotated[tuple[Neighbours, ...], CommaSeparated] = Field(
        (10, 40), min_length=1, max_length=8, description="Values of the neighbour count N to sweep."
    )
    falloffs: Annotated[tuple[Falloff, ...], CommaSeparated] = Field(
        (1.0, 0.4), min_length=1, max_length=8, description="Values of the distance scale ω to sweep, in metres."
    )
    penalties: Annotated[tuple[Penalty, ...], CommaSeparated] = Field(
        (1, 5, 20, 100),
        min_length=1,
        max_length=8,
        description="Values of the cost R of an unreliable class pair to sweep.",
    )
