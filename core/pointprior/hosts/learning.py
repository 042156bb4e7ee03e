"""`fit` and `train` as the plugins offer them: a few options instead of a recipe, and a check of the truth."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.fitting.options import FitOptions
from pointprior.hosts.job import Job
from pointprior.hosts.resources import remember_user_resources
from pointprior.io.options import ReadOptions
from pointprior.runtime.atomic_file import check_output_paths, open_atomic_output
from pointprior.runtime.errors import InputError
from pointprior.runtime.options import ClassList, FileName, create_option_metadata
from pointprior.runtime.validation import StrictModel
from pointprior.stages.resolvers import list_setting_paths

_LABELLING_COMMANDS = ("classify", "refine", "spread")
_UNLIMITED_STEPS = 10**9


class TruthOptions(StrictModel):
    reviewed: bool = Field(
        False,
        title="I have checked every label",
        description="Accept labels that pointprior wrote, because you have since checked and corrected all of them.",
    )

    @property
    def accepts_own_labels(self) -> bool:
        return self.reviewed


class HostFitOptions(FitOptions, TruthOptions):
    pass


class TrainOptions(TruthOptions, ReadOptions):
    start_from: FileName | None = Field(
        None, title="Model to fine-tune", description="A shipped model or a model file. Default: random weights."
    )
    corrections_only: bool = Field(
        False,
        title="Learn only from my corrections",
        description="Fine-tune on the locked points alone: those that you corrected, spread or reviewed.",
    )
    minutes: float = Field(
        5,
        gt=0,
        le=100_000,
        title="Training time",
        description="The time budget for the training steps.",
        json_schema_extra=create_option_metadata(unit="minutes"),
    )
    ignore: ClassList = Field(
        (), title="Ignored classes", description="Classes not to learn. Default: 0, unless the scheme names it."
    )
    scheme: FileName | None = Field(
        None,
        title="Class scheme",
        description="The names of the class codes. Default: those of the model to fine-tune.",
        json_schema_extra=create_option_metadata(advanced=True),
    )
    steps: int | None = Field(
        None,
        ge=1,
        le=_UNLIMITED_STEPS,
        title="Maximum steps",
        description="Stop after this many optimisation steps. Default: no limit.",
        json_schema_extra=create_option_metadata(advanced=True),
    )

    @property
    def accepts_own_labels(self) -> bool:
        return self.reviewed or self.corrections_only


def check_truth_provenance(name: object, provenance: Mapping[str, Any], options: TruthOptions) -> None:
    """Refuse pointprior's own labels as the truth. Learning from them would report a gain that is not real."""
    if provenance.get("command") in _LABELLING_COMMANDS and not options.accepts_own_labels:
        raise InputError(
            f"{name}: its labels were written by pointprior's {provenance['command']}, so they are not the truth; "
            f"use true labels, or tick '{TruthOptions.model_fields['reviewed'].title}'"
        )


def fit_knowledge_file(
    tiles: Sequence[Cloud | str], output: Path, options: HostFitOptions, overwrite: bool, job: Job
) -> dict[str, Any]:
    """Write a knowledge file, and return the job's result."""
    fit_options = options.model_dump(exclude_unset=True, include=set(FitOptions.model_fields))
    fit = pointprior.fit(tiles, output, overwrite=overwrite, progress=job.report_progress, **fit_options)
    remember_user_resources({"knowledge": output})
    return {"summary": [fit.knowledge.description, f"Wrote {output}"]}


def list_model_outputs(output: Path) -> list[Path]:
    """Return the card, the curves and the model file, in the order in which they are written."""
    return [output.with_suffix(".card.md"), output.with_suffix(".curves.png"), output]


def train_model_file(
    tile_paths: Sequence[str], output: Path, options: TrainOptions, overwrite: bool, job: Job
) -> dict[str, Any]:
    """Write a model, and return the job's result. It trains in the job directory, so no checkpoint is left behind."""
    outputs = list_model_outputs(output)
    setting_paths = list_setting_paths(model=options.start_from, scheme=options.scheme)
    check_output_paths(outputs, overwrite, [*tile_paths, *setting_paths])
    recipe = {
        "output": str(job.directory / output.name),
        "start_from": options.start_from,
        "data": {
            "train": list(tile_paths),
            "scheme": options.scheme,
            "ignore": options.ignore or None,
            "units": options.units,
            "corrections_only": options.corrections_only,
        },
        "training": {"minutes": options.minutes, "steps": options.steps or _UNLIMITED_STEPS},
    }
    result = pointprior.train(recipe, progress=job.report_progress)
    for path in outputs:
        with open_atomic_output(path, overwrite) as stream:
            stream.write((job.directory / path.name).read_bytes())
    remember_user_resources({"model": output})
    scores = result.scores
    score_line = f"Validation: overall accuracy {scores.overall_accuracy:.1f} %, mean F1 {scores.mean_f1:.1f} %"
    return {"summary": [score_line, f"Wrote {output}"], "notes": result.notes}
