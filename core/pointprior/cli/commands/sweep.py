"""`pointprior sweep`."""

from pathlib import Path
from typing import Annotated

import typer

import pointprior
from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import JsonFlag, OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.evaluation.options import SweepOptions


def register_command(application: typer.Typer) -> None:
    application.command("sweep", cls=create_command_class(SweepOptions))(run_sweep)


def run_sweep(
    context: typer.Context,
    labelled: Annotated[Path, typer.Argument(help="A file with probabilities, whose classification is the truth.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The figure to write: .png, .pdf or .svg.")],
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Plot accuracy against the MRF's parameters, as Mei et al. do."""
    options = get_option_values(context)
    with show_progress() as progress:
        rows = pointprior.sweep(labelled, output, overwrite=overwrite, progress=progress, **options)
    if as_json:
        console.print_json(rows)
    else:
        console.print_text(f"Wrote {output}")
