"""`pointprior demo`."""

from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.cli.parameters import OverwriteFlag
from pointprior.cli.progress_display import show_progress

_DEFAULT_DIRECTORY = Path("demo")


def register_command(application: typer.Typer) -> None:
    application.command("demo")(run_demo)


def run_demo(
    output_directory: Annotated[
        Path, typer.Argument(metavar="[DIRECTORY]", help="Where to write the scene, the result and the figure.")
    ] = _DEFAULT_DIRECTORY,
    scheme: Annotated[str, typer.Option(help="asprs, or hessigheim for the refinement steps of Mei et al.")] = "asprs",
    overwrite: OverwriteFlag = False,
) -> None:
    """Simulate a scene, classify it, refine it and draw the result."""
    from pointprior.cli.demonstration import write_demonstration

    with show_progress() as progress:
        metrics_by_step, paths = write_demonstration(output_directory, scheme, overwrite, progress)
    metric_names = next(iter(metrics_by_step.values()))
    rows = [(step, *metrics.values()) for step, metrics in metrics_by_step.items()]
    console.print_table(("On a simulated scene", *metric_names), rows)
    console.print_text(f"Wrote {', '.join(map(str, paths))}")
