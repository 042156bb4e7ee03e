"""Assembles the commands. Each entry of `STAGES` becomes one without being named here."""

from typing import Annotated

import typer

import pointprior
from pointprior.cli import console
from pointprior.cli.commands import (
    ablate,
    demo,
    doctor,
    evaluate,
    fit,
    install,
    models,
    pipeline,
    simulate,
    spread,
    stage,
    sweep,
    terrain,
    train,
    uninstall,
)
from pointprior.stages.registry import STAGES

_COMMAND_MODULES = (
    terrain,
    spread,
    evaluate,
    fit,
    sweep,
    simulate,
    train,
    ablate,
    models,
    pipeline,
    demo,
    doctor,
    install,
    uninstall,
)
"""In the order of `--help`. Each has a function `register_command(application)`."""


def create_application() -> typer.Typer:
    application = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    application.callback()(_handle_global_options)
    for stage_class in STAGES.values():
        stage.register_command(application, stage_class)
    for module in _COMMAND_MODULES:
        module.register_command(application)
    return application


def _print_version(is_requested: bool) -> None:
    if is_requested:
        console.print_text(f"pointprior {pointprior.__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Classify LiDAR with a neural network, then correct the labels with knowledge of the world."""
