"""Describes the commands and their options for the plugins. See `pointprior_bridge.catalog`."""

from typing import cast

import pointprior
from pointprior.elevation.options import TerrainOptions
from pointprior.evaluation.options import EvaluateOptions
from pointprior.hosts.learning import HostFitOptions, TrainOptions
from pointprior.hosts.resources import describe_shipped_resources
from pointprior.hosts.spread_file import SpreadFileOptions
from pointprior.point_features.names import list_feature_names
from pointprior.runtime.options import describe_options
from pointprior.runtime.validation import StrictModel
from pointprior.stages.registry import STAGES
from pointprior_bridge.catalog import Catalog, Command, Option

ENGINE_PYTHON_VERSION = "3.14"

_STAGE_TITLES = {"features": "Compute features"}
"""The stages whose name is not a verb."""
_OTHER_COMMANDS: dict[str, tuple[str, str, type[StrictModel]]] = {
    "spread": (
        "Spread my corrections",
        "Extend the labels that you corrected to the whole of each object, and lock them.",
        SpreadFileOptions,
    ),
    "terrain": (
        "Create terrain models",
        "Write a terrain model, and optionally a surface model and the canopy height, as GeoTIFF files.",
        TerrainOptions,
    ),
    "fit": (
        "Fit knowledge",
        "Learn a knowledge file from clouds with true labels. They need class probabilities, or else select a model.",
        HostFitOptions,
    ),
    "train": (
        "Train or fine-tune",
        "Learn a model from clouds with true labels. Some blocks are held out to score it.",
        TrainOptions,
    ),
    "evaluate": (
        "Evaluate",
        "Score a classification against the truth, and write a report. Without the truth, it shows what changed.",
        EvaluateOptions,
    ),
}
_SUGGESTIONS = {
    "units": ["m", "ft", "us-ft", "ft,m", "degrees"],
    "device": ["auto", "cpu", "cuda"],
    "features": list(list_feature_names()),
}
_COLLAPSED_OPTIONS = ("freeze", "extras", "noise")
"""Dialogs list these among the advanced options too, so that Classify fits on a laptop's screen."""
_OUTPUT_SUFFIXES = {"review": ".gpkg", "report": ".html", "dsm": ".tif", "chm": ".tif"}
"""The options that name a file to write."""
_CLASS_LIST_TYPE = tuple[int | str, ...]


def build_catalog() -> Catalog:
    return Catalog(
        version=pointprior.__version__,
        python_version=ENGINE_PYTHON_VERSION,
        commands=[describe_command(name) for name in (*STAGES, *_OTHER_COMMANDS)],
        resources=describe_shipped_resources(),
    )


def describe_command(name: str) -> Command:
    """Describe the stage or other command called `name`."""
    options_model: type[StrictModel]
    if name in STAGES:
        title = _STAGE_TITLES.get(name, name.replace("_", " ").capitalize())
        description = STAGES[name].description
        options_model = STAGES[name].options_model
    else:
        title, description, options_model = _OTHER_COMMANDS[name]
    options = describe_dialog_options(options_model)
    return Command(name=name, title=title, description=description, is_stage=name in STAGES, options=options)


def describe_dialog_options(model: type[StrictModel]) -> list[Option]:
    options = []
    for description in describe_options(model):
        fields = description._asdict()
        fields["advanced"] = description.advanced or description.name in _COLLAPSED_OPTIONS
        fields["choices"] = list(description.choices)
        fields["suggestions"] = _SUGGESTIONS.get(description.name, [])
        fields["is_class_list"] = model.model_fields[description.name].annotation == _CLASS_LIST_TYPE
        fields["output_suffix"] = _OUTPUT_SUFFIXES.get(description.name, "")
        options.append(cast(Option, fields))
    return options
