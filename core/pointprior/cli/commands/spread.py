"""`pointprior spread`."""

from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import JsonFlag, OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.hosts.spread_file import SpreadFileOptions, spread_file


def register_command(application: typer.Typer) -> None:
    application.command("spread", cls=create_command_class(SpreadFileOptions))(run_spread)


def run_spread(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(metavar="IN", help="A cloud in which some labels were corrected by hand.")],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.", readable=False)],
    previous: Annotated[Path, typer.Option(metavar="FILE", help="The same points before the corrections.")],
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Propagate manual corrections to nearby points. The corrected points are locked."""
    options = SpreadFileOptions.from_mapping(get_option_values(context))
    with show_progress() as progress:
        report = spread_file(source, output, previous, options, overwrite, progress)
    if as_json:
        console.print_json(report)
        return
    for note in report["notes"]:
        console.print_note(note)
    console.print_text(f"Locked {report['corrected']:,} corrected points; {report['relabelled']:,} others followed.")
    console.print_text(f"Wrote {report['points']:,} points to {output}")
