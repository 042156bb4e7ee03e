"""`pointprior evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

import pointprior
from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import JsonFlag, OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.cli.score_tables import print_scores
from pointprior.evaluation.options import EvaluateOptions


def register_command(application: typer.Typer) -> None:
    application.command("evaluate", cls=create_command_class(EvaluateOptions))(run_evaluate)


def run_evaluate(
    context: typer.Context,
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A classified file, or a directory of them.")],
    truth: Annotated[Path | None, typer.Option(help="The same points with their true classes.")] = None,
    report: Annotated[Path | None, typer.Option(help="An HTML page to write. It does not need --truth.")] = None,
    before: Annotated[
        Path | None, typer.Option(help="The same points with their earlier labels: the report's baseline.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a result against the truth, or write a report on it."""
    options = get_option_values(context)
    with show_progress() as progress:
        scores = pointprior.evaluate(
            result, truth, report=report, before=before, overwrite=overwrite, progress=progress, **options
        )
    if as_json:
        if truth is not None:
            console.print_json(scores.to_dict())
        return
    if truth is not None:
        print_scores(scores)
    if report is not None:
        console.print_text(f"Wrote {report}")
