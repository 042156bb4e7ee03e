"""`pointprior train`."""

from pathlib import Path
from typing import Annotated

import typer

import pointprior
from pointprior.cli import console
from pointprior.cli.parameters import BackboneOption, OverwriteFlag, StepsOption, drop_unset
from pointprior.cli.progress_display import show_progress
from pointprior.cli.score_tables import print_scores
from pointprior.runtime.errors import InputError


def register_command(application: typer.Typer) -> None:
    application.command("train")(run_train)


def run_train(
    source: Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML recipe, or a labelled file or directory.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The .safetensors file to write.")] = None,
    start_from: Annotated[str | None, typer.Option(help="A shipped model or a model file to fine-tune.")] = None,
    minutes: Annotated[float | None, typer.Option(help="A time budget for the training steps.")] = None,
    steps: StepsOption = None,
    backbone_name: BackboneOption = None,
    scheme: Annotated[str | None, typer.Option(help="A class scheme that names the class codes.")] = None,
    ignore: Annotated[str | None, typer.Option(help="Classes not to learn, such as 0,7.")] = None,
    corrections_only: Annotated[
        bool, typer.Option("--corrections-only", help="Learn only from the points with a nonzero locked dimension.")
    ] = False,
    overwrite: OverwriteFlag = False,
) -> None:
    """Train or fine-tune a model. Run it again to resume after an interruption."""
    from pointprior.training.recipe import Recipe

    if source.suffix.lower() == ".toml":
        recipe = Recipe.load(source)
    elif output is None:
        raise InputError(f"training from the tiles in {source} needs a model name; add --output model.safetensors")
    else:
        recipe = Recipe.from_mapping({"output": str(output), "data": {"train": [str(source)]}})

    output_name = None if output is None else str(output)
    ignored_classes = ignore.split(",") if ignore else None
    recipe = recipe.with_overrides(
        **drop_unset(output=output_name, start_from=start_from),
        data=drop_unset(scheme=scheme, ignore=ignored_classes, corrections_only=corrections_only or None),
        network=drop_unset(kind=backbone_name),
        training=drop_unset(minutes=minutes, steps=steps),
    )
    with show_progress() as progress:
        result = pointprior.train(recipe, overwrite=overwrite, progress=progress, on_note=console.print_note)

    # Under torchrun, only the main process writes the model.
    if result.path.exists():
        print_scores(result.scores)
        console.print_text()
        console.print_text(f"Wrote {result.path}, with its card and curves beside it")
