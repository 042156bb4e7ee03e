"""The stages. The API, the command line and the hosts each offer every entry of `STAGES`."""

from collections.abc import Mapping
from typing import Any

from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.stages.audit import AuditStage
from pointprior.stages.base import Stage
from pointprior.stages.classify import ClassifyStage
from pointprior.stages.features import FeaturesStage
from pointprior.stages.refine import RefineStage

STAGES: dict[str, type[Stage[Any]]] = {
    ClassifyStage.name: ClassifyStage,
    RefineStage.name: RefineStage,
    AuditStage.name: AuditStage,
    FeaturesStage.name: FeaturesStage,
}


def create_stage(name: str, options: Mapping[str, Any]) -> Stage[Any]:
    """Validate `options`, and build the stage called `name`.

    Raises:
        InputError: There is no such stage, or an option is invalid.
    """
    if name not in STAGES:
        raise InputError(format_unknown_name("command", name, STAGES))
    stage_class = STAGES[name]
    return stage_class(stage_class.options_model.from_mapping(options))
