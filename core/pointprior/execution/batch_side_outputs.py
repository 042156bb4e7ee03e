"""The files that a stage writes once for a whole batch, such as an audit's review layer.

A rerun writes them again. Without `overwrite`, it replaces only those that an earlier run wrote and nobody edited.
"""

from collections.abc import Mapping
from typing import Any

from pointprior.execution.batch_files import BatchFile
from pointprior.execution.manifest import BatchManifest, get_file_fingerprint
from pointprior.execution.result import FileReport
from pointprior.io.reading import open_source
from pointprior.runtime.atomic_file import check_output_path
from pointprior.stages.base import FinishedInput, Stage

_RECORD_NAME = "side-outputs"


def check_side_outputs(stage: Stage[Any], manifest: BatchManifest, overwrite: bool) -> None:
    """Raise OutputError if a side output cannot be written or must not be replaced."""
    fingerprints = manifest.read_record(_RECORD_NAME)
    for path in stage.side_output_paths:
        is_unedited = path.is_file() and fingerprints.get(str(path.resolve())) == get_file_fingerprint(path)
        check_output_path(path, overwrite or is_unedited, stage.input_paths)


def finish_batch(
    stage: Stage[Any], manifest: BatchManifest, reports: Mapping[BatchFile, FileReport], overwrite: bool
) -> list[str]:
    """Write the side outputs for the files that have an output, and return the stage's entries as notes."""
    finished_reports = {file: report for file, report in reports.items() if report["status"] != "failed"}
    if not stage.side_output_paths or not finished_reports:
        return []
    # Someone may have edited one during the run.
    check_side_outputs(stage, manifest, overwrite)
    inputs = [
        FinishedInput(open_source(file.input_path, stage.options), report, report.get("findings", []))
        for file, report in finished_reports.items()
    ]
    entries = stage.finish_run(inputs, overwrite=True)
    fingerprints = {str(path.resolve()): get_file_fingerprint(path) for path in stage.side_output_paths}
    manifest.write_record(_RECORD_NAME, manifest.read_record(_RECORD_NAME) | fingerprints)
    return [f"{key.replace('_', ' ')}: {value}" for key, value in entries.items()]
