"""`pointprior simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.simulation.options import SimulateOptions


def register_command(application: typer.Typer) -> None:
    application.command("simulate", cls=create_command_class(SimulateOptions))(run_simulate)


def run_simulate(
    context: typer.Context,
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.", readable=False)],
    overwrite: OverwriteFlag = False,
) -> None:
    """Write a simulated airborne survey with its true classes."""
    from pointprior.simulation.survey import write_simulation

    options = SimulateOptions.from_mapping(get_option_values(context))
    with show_progress() as progress:
        write_simulation(output, options, overwrite=overwrite, progress=progress)
    console.print_text(f"Wrote {options.points:,} simulated points to {output}")
