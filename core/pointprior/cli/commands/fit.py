"""`pointprior fit`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointprior
from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.fitting.options import FitOptions

if TYPE_CHECKING:
    from pointprior.fitting.cross_validation import Fit


def register_command(application: typer.Typer) -> None:
    application.command("fit", cls=create_command_class(FitOptions))(run_fit)


def run_fit(
    context: typer.Context,
    labelled: Annotated[list[Path], typer.Argument(help="Files or directories whose classification is the truth.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The knowledge file to write.")],
    overwrite: OverwriteFlag = False,
) -> None:
    """Learn a knowledge file from labelled tiles."""
    options = get_option_values(context)
    with show_progress() as progress:
        fit = pointprior.fit(labelled, output, overwrite=overwrite, progress=progress, **options)
    _print_steps(fit)
    _print_expected_gain(fit)
    console.print_text(f"Wrote {output}")


def _print_steps(fit: Fit) -> None:
    rows = [("classifier", "", fit.before.overall_accuracy, fit.before.mean_f1)]
    for name, scores in fit.steps.items():
        status = "kept" if name in fit.kept else ""
        rows.append((f"+ {name}", status, scores.overall_accuracy, scores.mean_f1))
    console.print_table(("On held-out folds", "", "OA", "Mean F1"), rows, text_column_count=2)


def _print_expected_gain(fit: Fit) -> None:
    if not fit.kept:
        console.print_text("Nothing gained on held-out folds, so the file changes no label.")
        return
    accuracy_gain = fit.expected.overall_accuracy - fit.before.overall_accuracy
    f1_gain = fit.expected.mean_f1 - fit.before.mean_f1
    console.print_text(
        f"On new tiles like these, expect about {accuracy_gain:+.1f} points of OA and {f1_gain:+.1f} of mean F1."
    )
