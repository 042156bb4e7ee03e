"""`pointprior install`."""

import typer

from pointprior.cli import console
from pointprior.cli.parameters import HostArgument, ProfileOption

_NEXT_STEP_BY_HOST = {
    "cloudcompare": "Start or restart CloudCompare: see Plugins > Python Plugin > Plugins.",
    "qgis": "Start or restart QGIS: see the Processing Toolbox.",
}


def register_command(application: typer.Typer) -> None:
    application.command("install")(run_install)


def run_install(host: HostArgument, profile: ProfileOption = None) -> None:
    """Install the plugin for CloudCompare or QGIS, and record where the engine is."""
    from pointprior.hosts.install import install_plugin

    for directory in install_plugin(host, profile):
        console.print_text(f"Installed in {directory}")
    console.print_text(_NEXT_STEP_BY_HOST[host.lower()])
