"""`pointprior uninstall`."""

import typer

from pointprior.cli import console
from pointprior.cli.parameters import HostArgument, ProfileOption


def register_command(application: typer.Typer) -> None:
    application.command("uninstall")(run_uninstall)


def run_uninstall(host: HostArgument, profile: ProfileOption = None) -> None:
    """Remove the plugin from CloudCompare or QGIS."""
    from pointprior.hosts.install import uninstall_plugin

    for directory in uninstall_plugin(host, profile):
        console.print_text(f"Removed {directory}")
