"""`pointprior doctor`."""

import typer

from pointprior.cli import console
from pointprior.cli.parameters import JsonFlag
from pointprior.cli.progress_display import show_progress
from pointprior.runtime.errors import PointpriorError


def register_command(application: typer.Typer) -> None:
    application.command("doctor")(run_doctor)


def run_doctor(as_json: JsonFlag = False) -> None:
    """Check the installation by classifying a small simulated scene, and list its components."""
    from pointprior.hosts.doctor import check_installation

    with show_progress() as progress:
        status_by_component = check_installation(progress)
    if as_json:
        console.print_json(status_by_component)
    else:
        console.print_table(("Component", "Status"), status_by_component.items(), text_column_count=2)
    if not status_by_component["self-test"].startswith("passed"):
        raise typer.Exit(PointpriorError.exit_code)
