"""`pointprior pipeline`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.cli.parameters import OverwriteFlag
from pointprior.runtime.atomic_file import check_output_path, write_text_atomically
from pointprior.runtime.errors import InputError
from pointprior.stages.registry import STAGES, create_stage


def register_command(application: typer.Typer) -> None:
    application.command("pipeline")(run_pipeline)


def run_pipeline(
    stage_name: Annotated[str, typer.Argument(metavar="COMMAND", help=f"One of {', '.join(STAGES)}.")],
    assignments: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Options of that command.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. Default: print it.")] = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Write a PDAL pipeline that declares the dimensions which these options need."""
    from pointprior.hosts.pdal_pipeline import build_pipeline

    options = _parse_assignments(assignments or [])
    pipeline = build_pipeline(stage_name, options)
    if output is None:
        console.print_json(pipeline)
        return
    check_output_path(output, overwrite, create_stage(stage_name, options).input_paths)
    write_text_atomically(output, json.dumps(pipeline, indent=2) + "\n", overwrite)


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    options = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"'{assignment}' has no value; write options as name=value, such as probabilities=true")
        options[name.replace("-", "_")] = value
    return options
