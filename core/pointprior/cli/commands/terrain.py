"""`pointprior terrain`."""

from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import JsonFlag, OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.elevation.options import TerrainOptions
from pointprior.elevation.report import format_terrain_report


def register_command(application: typer.Typer) -> None:
    application.command("terrain", cls=create_command_class(TerrainOptions))(run_terrain)


def run_terrain(
    context: typer.Context,
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A point cloud, or a directory of its tiles.", readable=False)
    ],
    output: Annotated[Path, typer.Argument(metavar="DTM", help="The GeoTIFF to write.", readable=False)],
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write terrain, surface and canopy height rasters."""
    options = TerrainOptions.from_mapping(get_option_values(context))
    from pointprior.elevation.pipeline import create_elevation_rasters

    with show_progress() as progress:
        report = create_elevation_rasters(source, output, options, overwrite=overwrite, progress=progress)
    if as_json:
        console.print_json(report)
        return
    for note in report["notes"]:
        console.print_note(note)
    console.print_text("\n".join(format_terrain_report(report)))
