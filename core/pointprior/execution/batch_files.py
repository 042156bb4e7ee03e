"""Maps the inputs of a batch to its outputs. Subdirectories are mirrored."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pointprior.execution.manifest import STATE_DIRECTORY_NAME
from pointprior.io.directory import get_output_name, list_directory
from pointprior.io.registry import get_input_extensions
from pointprior.runtime.atomic_file import check_outputs_are_not_inputs
from pointprior.runtime.errors import InputError, OutputError


class BatchFile(NamedTuple):
    input_path: Path
    output_name: str
    """The path of the output, relative to the output directory, with forward slashes."""


def list_batch_files(inputs: Iterable[Path], output_directory: Path) -> tuple[list[BatchFile], list[str]]:
    """Return the files in `inputs`, and a note on each point cloud that is left out."""
    # The output directory may be inside an input directory, and the outputs of an earlier run are no inputs.
    excluded_directory = output_directory if (output_directory / STATE_DIRECTORY_NAME).is_dir() else None
    files = []
    notes = []
    for input_path in inputs:
        if not input_path.is_dir():
            files.append(BatchFile(input_path, get_output_name(input_path)))
            continue
        _check_output_directory(output_directory, [input_path])
        listing = list_directory(input_path, excluded_directory)
        notes += listing.notes
        for relative_path in listing.files:
            output_name = relative_path.with_name(get_output_name(relative_path)).as_posix()
            files.append(BatchFile(input_path / relative_path, output_name))
    if not files:
        raise InputError("`inputs` is empty; give a directory or at least one file")
    return files, notes


def check_batch_outputs(files: list[BatchFile], output_directory: Path, setting_paths: list[Path]) -> None:
    """Refuse outputs that would replace an input or each other."""
    files_by_output: dict[str, BatchFile] = {}
    for file in files:
        key = file.output_name.lower()  # the file system may ignore case
        if key in files_by_output:
            raise InputError(
                f"{files_by_output[key].input_path} and {file.input_path} would both be written as "
                f"{file.output_name}; rename one, or run them separately"
            )
        files_by_output[key] = file
    if output_directory.suffix.lower() in get_input_extensions() and not output_directory.is_dir():
        raise OutputError(f"{output_directory}: names a file, but the input is a directory; give a directory")
    input_paths = [file.input_path for file in files]
    _check_output_directory(output_directory, {path.parent for path in input_paths})
    _check_output_directory(output_directory, {path.resolve().parent for path in input_paths})
    output_paths = [output_directory / file.output_name for file in files]
    check_outputs_are_not_inputs(output_paths, [*input_paths, *setting_paths])


def _check_output_directory(output_directory: Path, input_directories: Iterable[Path]) -> None:
    if output_directory.resolve() in map(Path.resolve, input_directories):
        raise OutputError(f"{output_directory}: holds the inputs; choose another output directory")
