"""A model's card, in Markdown, and its training curves."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from pointprior.data.metrics import Scores
from pointprior.fitting.cross_validation import Fit
from pointprior.training.checkpoint import History
from pointprior.training.datasets.sources import DataSource
from pointprior.training.recipe import Recipe
from pointprior.training.training_model import TrainingModel

_BACKBONE_TITLES = {"randlanet": "RandLA-Net", "pointtransformer": "Point Transformer"}
_MAX_LISTED_NAMES = 12


def escape_markdown(text: str) -> str:
    """Return `text` so that Markdown shows it literally, in one table cell."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    # An underscore between two alphanumerics is not emphasis.
    return re.sub(r"[\\`*\[\]<>|&~!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable)


def _format_names(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_MAX_LISTED_NAMES])
    return f"{listed} and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else listed


def _get_file_name(path: str | None) -> str:
    return PureWindowsPath(path or "").name  # splits at either separator


def _describe_training_data(recipe: Recipe, sources: Sequence[DataSource]) -> str:
    manifest_sites = [source.site for source in sources if source.role == "manifest"]
    parts = [_format_names([Path(source.name).name for source in sources if source.role == "train"])]
    if manifest_sites:
        parts.append(f"{len(manifest_sites)} files of {len(set(manifest_sites))} sites in a manifest")
    if recipe.data.simulated_scenes:
        parts.append(f"{recipe.data.simulated_scenes} simulated scenes")
    return "; ".join(filter(None, parts))


def _collect_facts(
    recipe: Recipe, model: TrainingModel, sources: Sequence[DataSource], history: History
) -> dict[str, str]:
    config = model.config
    title = _BACKBONE_TITLES.get(config.backbone.name, config.backbone.name)
    parameter_count = sum(parameter.numel() for parameter in model.network.parameters())
    required_inputs = [name for name in config.inputs if name not in config.optional_inputs]
    validation_names = [Path(source.name).name for source in sources if source.role == "validation"]
    default_validation = "the corrections" if recipe.data.corrections_only else "blocks held out of the training data"
    merges = [f"{config.scheme.get_name(code)} as {target}" for code, target in config.merged_classes.items()]
    return {
        "Network": f"{title}, {parameter_count:,} parameters, voxels of {config.voxel_size:g} m",
        "Needs": ", ".join(required_inputs) or "coordinates only",
        "Uses if present": ", ".join(config.optional_inputs),
        "Delivers by default": ", ".join(merges),
        "Rules in the network": str(len(model.rules.rules)) if model.rules else "",
        "Density in training": "{:g} to {:g} points/m²".format(*config.density_range),
        "Trained on": _describe_training_data(recipe, sources),
        "Label sets narrowed by": _get_file_name(recipe.data.teacher),
        "Credit": recipe.data.credit,
        "Fine-tuned from": _get_file_name(recipe.start_from),
        "Training": f"{history.step:,} steps of {recipe.training.batch} crops, {history.seconds / 60:.0f} min, "
        f"seed {recipe.seed}",
        "Validated on": _format_names(validation_names) or default_validation,
        "Weights kept": "the best by validation mean F1" if recipe.training.patience else "the last",
    }


def build_model_card(
    recipe: Recipe,
    model: TrainingModel,
    sources: Sequence[DataSource],
    scores: Scores,
    fit: Fit | None,
    history: History,
    notes: Sequence[str],
) -> str:
    facts = _collect_facts(recipe, model, sources, history)
    lines = ["# Model card", "", "| | |", "|---|---|"]
    lines += [f"| {key} | {escape_markdown(text)} |" for key, text in facts.items() if text]
    qualifier = ", on simulated scenes" if all(source.role == "simulated" for source in sources) else ""
    lines += ["", f"## Validation scores of the network alone{qualifier}", ""]
    lines += [f"OA {scores.overall_accuracy:.1f}, mean F1 {scores.mean_f1:.1f}, mean IoU {scores.mean_iou:.1f}.", ""]
    lines += ["| Code | Class | Points | F1 | IoU |", "|---|---|---|---|---|"]
    for code in model.config.get_output_codes():
        name = escape_markdown(model.config.scheme.get_name(code))
        figures = f"{scores.f1[code]:.1f} | {scores.iou[code]:.1f}" if scores.support[code] else "not scored | "
        lines.append(f"| {code} | {name} | {scores.support[code]:,} | {figures} |")
    if fit:
        lines += [
            "",
            "## Knowledge",
            "",
            f"Fitted on the validation data. {escape_markdown(fit.knowledge.description)}",
        ]
    if notes:
        causes = [note.rsplit(";", 1)[0] for note in notes]
        lines += ["", "## Limits", "", *(f"- {escape_markdown(cause[0].upper() + cause[1:])}." for cause in causes)]
    return "\n".join(lines) + "\n"


def draw_curves(history: History, stream: BinaryIO) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.2), layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2)
    steps = [row["step"] for row in history.curve]
    loss_axes.plot(steps, [row["loss"] for row in history.curve], ".-")
    loss_axes.set(xlabel="Step", title="Training loss")
    for key, label in (("overall_accuracy", "OA"), ("mean_f1", "Mean F1")):
        score_axes.plot(steps, [row[key] for row in history.curve], ".-", label=label)
    score_axes.set(xlabel="Step", ylabel="%", title="Validation")
    score_axes.legend()
    figure.savefig(stream, format="png", dpi=90)
