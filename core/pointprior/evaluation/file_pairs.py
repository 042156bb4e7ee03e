"""Pairs the files of a result directory with those of a truth directory."""

import logging
from pathlib import Path
from typing import NamedTuple

from pointprior.data.cloud import Cloud
from pointprior.io.directory import get_output_name, list_directory
from pointprior.runtime.errors import InputError

logger = logging.getLogger(__name__)

type CloudOrPath = Cloud | str | Path

_MAX_LISTED_FILES = 5
_UNPAIRED_REMEDY = "give the results and the truth the same relative paths"


class InputPair(NamedTuple):
    result: CloudOrPath
    truth: CloudOrPath | None


def is_directory(source: CloudOrPath | None) -> bool:
    return isinstance(source, str | Path) and Path(source).is_dir()


def pair_inputs(result: CloudOrPath, truth: CloudOrPath | None) -> list[InputPair]:
    """Pair two directories by relative path, ignoring case and extension. Anything else is a single pair.

    One result file is also paired with the file of its name in a truth directory.

    Raises:
        InputError: A file in either directory has no counterpart, or has two.
    """
    if not is_directory(result) and not is_directory(truth):
        return [InputPair(result, truth)]
    if isinstance(result, Cloud) or isinstance(truth, Cloud) or truth is None or not is_directory(truth):
        raise InputError("only one of `result` and `truth` is a directory; give two directories, or two files")

    result_path = Path(result)
    truth_directory = Path(truth)
    if result_path.is_dir():
        result_files = _index_directory(result_path, truth_directory)
        truth_files = _index_directory(truth_directory, result_path)
        if unpaired_files := _format_unpaired_files(truth_files, result_files):
            raise InputError(f"{result_path}: has no result for {unpaired_files}; {_UNPAIRED_REMEDY}")
    else:
        result_files = {_get_pairing_key(Path(result_path.name)): result_path}
        truth_files = _index_directory(truth_directory, None)

    if unpaired_files := _format_unpaired_files(result_files, truth_files):
        raise InputError(f"{truth_directory}: has no truth for {unpaired_files}; {_UNPAIRED_REMEDY}")
    if unscored_files := _format_unpaired_files(truth_files, result_files):
        logger.warning("%s: is a single result, so these true files are not scored: %s", result_path, unscored_files)
    return [InputPair(path, truth_files[key]) for key, path in result_files.items()]


def _get_pairing_key(relative_path: Path) -> str:
    stem = Path(get_output_name(relative_path)).stem
    return (relative_path.parent / stem).as_posix().lower()


def _index_directory(directory: Path, other_directory: Path | None) -> dict[str, Path]:
    """Return the clouds by pairing key, without those of `other_directory` if that is nested in `directory`."""
    is_nested = other_directory is not None and directory.resolve() in other_directory.resolve().parents
    listing = list_directory(directory, exclude=other_directory if is_nested else None)
    for note in listing.notes:
        logger.warning("%s", note)

    paths_by_key: dict[str, Path] = {}
    for relative_path in listing.files:
        key = _get_pairing_key(relative_path)
        path = directory / relative_path
        if key in paths_by_key:
            raise InputError(f"{paths_by_key[key]} and {path} would pair with the same file; move or rename one")
        paths_by_key[key] = path
    return paths_by_key


def _format_unpaired_files(files: dict[str, Path], counterparts: dict[str, Path]) -> str:
    """List the `files` whose key `counterparts` lacks; "" if there is none."""
    paths = [str(path) for key, path in files.items() if key not in counterparts]
    text = ", ".join(paths[:_MAX_LISTED_FILES])
    if len(paths) > _MAX_LISTED_FILES:
        text += f" and {len(paths) - _MAX_LISTED_FILES} more"
    return text
