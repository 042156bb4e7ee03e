"""The options of `fit`."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from pointprior.io.options import ReadOptions
from pointprior.runtime.options import ClassList, CommaSeparated, create_option_metadata
from pointprior.stages.options import KnowledgeSource, ModelSource, SchemeSource

Objective = Literal["both", "oa", "f1", "iou"]
# The keys of `components.registry.COMPONENTS`, which cannot be imported without numba.
Ingredient = Literal[
    "calibration",
    "weights",
    "borders",
    "limits",
    "smoothing",
    "offsets",
    "boosts",
    "relations",
    "pairs",
    "contrast",
    "direction",
]


class FitOptions(ReadOptions):
    """The options of `fit`."""

    knowledge: KnowledgeSource | None = Field(
        None,
        title="Initial knowledge",
        description="A preset, a knowledge file or a model to start from. The weights of its rules are learned.",
    )
    scheme: SchemeSource | None = Field(
        None,
        title="Class scheme",
        description="The class scheme that names the classes. Default: the model's, or the one recorded in the tiles.",
    )
    model: ModelSource | None = Field(
        None, title="Model", description="A model to run on the tiles, instead of reading their probabilities."
    )
    ignore: ClassList = Field((), title="Ignored classes", description="True classes that are not scored.")
    objective: Objective = Field(
        "both",
        title="Objective",
        description="The score to maximise: overall accuracy and mean F1 together, either alone, or mean IoU.",
    )
    ingredients: Annotated[tuple[Ingredient, ...], CommaSeparated] = Field(
        get_args(Ingredient),
        title="Components",
        description="The components of the knowledge to fit. Default: all.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
    folds: int = Field(
        3,
        ge=2,
        le=10,
        title="Folds",
        description="The number of spatial folds on which the gain is estimated.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
