"""`pointprior classify`, `refine`, `features`, and any other entry of `STAGES`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from pointprior.cli import console
from pointprior.cli.model_options import create_command_class, get_option_values
from pointprior.cli.parameters import JsonFlag, OverwriteFlag
from pointprior.cli.progress_display import show_progress
from pointprior.delivery.report import format_profile_report, merge_profile_reports
from pointprior.runtime.errors import InputError, PointpriorError
from pointprior.stages.base import Stage
from pointprior.stages.registry import create_stage


def register_command(application: typer.Typer, stage_class: type[Stage[Any]]) -> None:
    command_class = create_command_class(stage_class.options_model)
    application.command(stage_class.name, cls=command_class, help=stage_class.description)(run_stage)


def run_stage(
    context: typer.Context,
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A point cloud, or a directory of them.", readable=False)
    ],
    output: Annotated[Path, typer.Argument(metavar="OUT", help="The file or directory to write.", readable=False)],
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers process a directory.")
    ] = None,
) -> None:
    stage = create_stage(str(context.command.name), get_option_values(context))
    if source.is_dir():
        _process_directory(stage, source, output, overwrite, as_json, scheduler)
    elif scheduler is None:
        _process_file(stage, source, output, overwrite, as_json)
    else:
        raise InputError(f"{source}: is one file, but --scheduler distributes whole files; give its directory")


def _process_file(stage: Stage[Any], source: Path, output: Path, overwrite: bool, as_json: bool) -> None:
    from pointprior.execution.executor import execute_stage
    from pointprior.io.directory import get_output_name

    if output.is_dir():
        output = output / get_output_name(source)
    with show_progress() as progress:
        result = execute_stage(stage, source, output, overwrite=overwrite, progress=progress)
    if as_json:
        console.print_json(result.report)
    else:
        _print_report(result.report)


def _process_directory(
    stage: Stage[Any], directory: Path, output_directory: Path, overwrite: bool, as_json: bool, scheduler: str | None
) -> None:
    from pointprior.execution.batch import execute_batch

    with show_progress() as progress:
        batch = execute_batch(
            stage, directory, output_directory, overwrite=overwrite, scheduler=scheduler, progress=progress
        )
    if as_json:
        console.print_json(batch.to_dict())
    else:
        _print_batch_summary(batch.to_dict())
    for tile in batch.failed:
        console.print_error(tile["error"])
    if batch.failed:
        raise typer.Exit(PointpriorError.exit_code)


def _print_report(report: Mapping[str, Any]) -> None:
    for note in report["notes"]:
        console.print_note(note)
    point_count = report["points"]
    if report.get("classes"):
        rows = [(name, f"{count:,}", 100 * count / point_count) for name, count in report["classes"].items()]
        console.print_table(("Class", "Points", "%"), rows)
    if "corrected" in report:
        console.print_text(
            f"Knowledge corrected {report['corrected']:,} labels; {report['kept']:,} input labels were kept."
        )
    elif "relabelled" in report:
        console.print_text(f"Changed {report['relabelled']:,} labels.")
    if "sweeps" in report:
        console.print_text(
            f"The energy went from {report['energy_before']:,.0f} to {report['energy_after']:,.0f} "
            f"in {report['sweeps']} sweep(s)."
        )
    if "low_confidence" in report:
        console.print_text(f"Left {report['low_confidence']:,} points of low confidence unclassified.")
    if "profile" in report:
        console.print_text("\n".join(format_profile_report(report["profile"])))
    _print_stage_entries(report)
    console.print_text(f"Wrote {point_count:,} points to {report['output']}")


def _print_stage_entries(report: Mapping[str, Any]) -> None:
    """Print the counts and paths that only this stage reports."""
    from pointprior.execution.result import StageReport

    for key, value in report.items():
        if key not in StageReport.__annotations__ and isinstance(value, int | float | str):
            console.print_text(f"{key.replace('_', ' ').capitalize()}: {value}")


def _print_batch_summary(summary: Mapping[str, Any]) -> None:
    for part in (summary, *summary["tiles"]):
        for note in part.get("notes", ()):
            console.print_note(note)
    profile_reports = [tile["profile"] for tile in summary["tiles"] if "profile" in tile]
    if profile_reports:
        console.print_text("\n".join(format_profile_report(merge_profile_reports(profile_reports))))
    console.print_text(
        f"{summary['done']} done, {summary['skipped']} already finished, {summary['failed']} failed, "
        f"in {summary['seconds']:.0f} s"
    )
