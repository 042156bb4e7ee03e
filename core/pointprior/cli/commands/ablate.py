"""`pointprior ablate`."""

import statistics
from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.cli.parameters import BackboneOption, JsonFlag, StepsOption, drop_unset
from pointprior.cli.progress_display import show_progress

_METRIC_HEADERS = {"oa": "OA", "mean_f1": "Mean F1", "mean_iou": "Mean IoU"}


def register_command(application: typer.Typer) -> None:
    application.command("ablate")(run_ablate)


def run_ablate(
    recipe_path: Annotated[Path, typer.Argument(metavar="RECIPE", help="A recipe with inputs and rules.")],
    output_directory: Annotated[
        Path, typer.Option("--output", "-o", help="A directory for the models. Finished runs are reused.")
    ],
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="How many times to train each variant.")] = 1,
    steps: StepsOption = None,
    backbone_name: BackboneOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure what features, rules and the MRF each add to a network, at equal step budgets."""
    from pointprior.training.ablation import run_ablation
    from pointprior.training.recipe import Recipe

    recipe = Recipe.load(recipe_path)
    recipe = recipe.with_overrides(network=drop_unset(kind=backbone_name), training=drop_unset(steps=steps))
    with show_progress() as progress:
        runs_by_variant = run_ablation(recipe, output_directory, seed_count, progress)
    if as_json:
        console.print_json(runs_by_variant)
        return

    rows = []
    for variant, runs in runs_by_variant.items():
        if runs:
            cells = [_format_mean([run[metric] for run in runs]) for metric in _METRIC_HEADERS]
            rows.append([variant, *cells])
    title = f"{recipe.network.backbone_name}, {recipe.training.steps:,} steps"
    console.print_table([title, *_METRIC_HEADERS.values()], rows)


def _format_mean(values: list[float]) -> str:
    """Add the standard deviation if there are several values."""
    mean = statistics.mean(values)
    if len(values) == 1:
        return f"{mean:.1f}"
    return f"{mean:.1f} ± {statistics.stdev(values):.1f}"
