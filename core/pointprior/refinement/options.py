"""The options that select a classifier's scores, and those of `spread`."""

from typing import Literal

from pydantic import Field

from pointprior.runtime.options import ClassList, FileOrArray, create_option_metadata
from pointprior.runtime.validation import StrictModel


class ClassScoreOptions(StrictModel):
    """Where to find the classifier's scores."""

    evidence: Literal["auto", "probabilities", "logits", "labels"] = Field(
        "auto",
        title="Class scores",
        description="The kind of class scores to read. auto takes probabilities, else logits, else the labels.",
    )
    scores: FileOrArray = Field(
        None,
        title="Score array",
        description="A .npy array of probabilities or logits, with one row per point.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
    codes: ClassList = Field(
        (),
        title="Classes of the score array",
        description="The class of each column of the score array.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
    confidence: str | None = Field(
        None,
        title="Confidence dimension",
        description="The dimension with each label's confidence. Default: confidence.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
    trust: float = Field(
        0.8,
        gt=0.5,
        lt=1,
        title="Default confidence",
        description="The probability of a label that has no confidence.",
        json_schema_extra=create_option_metadata(advanced=True),
    )


class SpreadOptions(StrictModel):
    """The options of `spread`."""

    reach: float | None = Field(
        None,
        gt=0,
        le=200,
        title="Spread radius",
        description=(
            "The largest distance, in metres, from a correction to a point that follows it. "
            "Default: the whole object, or 2 m on open terrain and in forest."
        ),
        json_schema_extra=create_option_metadata(unit="m"),
    )
