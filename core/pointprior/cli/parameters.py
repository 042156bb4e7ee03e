"""Parameters that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pointprior.models.backbones.registry import BACKBONES

OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

HostArgument = Annotated[str, typer.Argument(metavar="HOST", help="cloudcompare or qgis.")]
ProfileOption = Annotated[
    Path | None, typer.Option("--profile", help="The directory of a QGIS profile. Default: the profile named default.")
]

BackboneOption = Annotated[str | None, typer.Option("--network", help=f"The backbone: {' or '.join(BACKBONES)}.")]
StepsOption = Annotated[int | None, typer.Option("--steps", help="The maximum number of training steps.")]


def drop_unset(**values: object) -> dict[str, Any]:
    """Return the values that the user gave; typer passes None for the others."""
    return {name: value for name, value in values.items() if value is not None}
