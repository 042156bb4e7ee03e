"""The options that only CloudCompare's actions have: the files to write, and the fields to read."""

from pydantic import Field

from pointprior.evaluation.options import EvaluateOptions
from pointprior.hosts.learning import HostFitOptions, TrainOptions
from pointprior.runtime.options import ClassList, FileName, create_option_metadata
from pointprior.runtime.validation import StrictModel
from pointprior.stages.options import SchemeSource
from pointprior_cloudcompare.protocol import LABEL_FIELD


class OutputOptions(StrictModel):
    output: FileName = Field(title="Output file", description="The file to write.")
    overwrite: bool = Field(False, description="Replace the output file if it exists.")


class TruthFieldOptions(StrictModel):
    truth: str = Field(LABEL_FIELD, title="Field with true labels", description="The field to learn from.")

    @property
    def truth_field(self) -> str:
        return self.truth


class FitActionOptions(TruthFieldOptions, OutputOptions, HostFitOptions):
    pass


class TrainActionOptions(TruthFieldOptions, OutputOptions, TrainOptions):
    @property
    def truth_field(self) -> str:
        """Corrections are always made in the label field."""
        return LABEL_FIELD if self.corrections_only else self.truth


class EvaluateActionOptions(OutputOptions, EvaluateOptions):
    field: str = Field(LABEL_FIELD, title="Field to score", description="The field with the labels to score.")
    truth: str | None = Field(
        None,
        title="Field with true labels",
        description="The field to compare with. Default: none, and the report shows only what changed.",
    )


class RelabelOptions(StrictModel):
    new_class: int | str = Field(title="New class", description="The class to assign, by name or code.")
    classes: ClassList = Field(
        (), title="Only these classes", description="The classes whose points to relabel. Default: all points."
    )
    scheme: SchemeSource | None = Field(
        None,
        title="Class scheme",
        description="The names of the class codes. Default: those of the last run, or else asprs.",
        json_schema_extra=create_option_metadata(advanced=True),
    )


class EngineOptions(StrictModel):
    engine: str = Field(title="Engine", description="The Python executable that pointprior is installed for.")
