"""Finding the point clouds in a directory tree."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pointprior.io.registry import find_extension, find_format, get_input_extensions
from pointprior.runtime.errors import InputError

logger = logging.getLogger(__name__)

_COPC_EXTENSION = ".copc.laz"
_FALLBACK_EXTENSION = ".laz"
_UNSUPPORTED_EXTENSIONS = (
    *(".bpf", ".fls", ".pcd", ".ptx", ".rcp", ".rcs", ".rdbx", ".rxp", ".zlas"),
    *(".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip"),
)
_MAX_NAMES_IN_NOTE = 10


class DirectoryListing(NamedTuple):
    """The point clouds in a directory tree.

    Attributes:
        files: Sorted, and relative to the directory.
        notes: What was skipped that may hold points, and why.
    """

    files: list[Path]
    notes: list[str]


def list_directory(directory: Path, exclude: Path | None = None) -> DirectoryListing:
    """List the point clouds in `directory` and its subdirectories, except hidden ones and the directory `exclude`.

    Raises:
        InputError: There are no point clouds.
    """
    all_files, notes = _walk_directory(directory, exclude)
    formats = {path: file_format for path in all_files if (file_format := find_format(path))}
    generic_files = [path for path, file_format in formats.items() if file_format.is_generic]
    if len(generic_files) == len(formats):
        generic_files = []
    skipped_files = {
        "QGIS's index of a file in the same directory": _find_qgis_indexes(list(formats)),
        "text files, which are taken for documentation beside other point clouds": generic_files,
        "unsupported format": [path for path in all_files if path.name.lower().endswith(_UNSUPPORTED_EXTENSIONS)],
    }
    notes += [_describe_skipped_files(paths, reason) for reason, paths in skipped_files.items() if paths]
    files = sorted(set(formats).difference(*skipped_files.values()))
    if not files:
        extensions = ", ".join(get_input_extensions())
        raise InputError("; ".join([f"{directory}: holds no point clouds ({extensions})", *notes, "check the path"]))
    return DirectoryListing(files, notes)


def expand_paths(paths: Iterable[str | Path]) -> list[Path]:
    """Replace each directory in `paths` with the point clouds under it, and log what was skipped."""
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        listing = list_directory(path)
        files += [path / file for file in listing.files]
        for note in listing.notes:
            logger.warning("%s: %s", path, note)
    return files


def get_output_name(path: Path) -> str:
    """Return the name of the output for `path` in a batch: LAZ if its format is read-only or reorders the points."""
    file_format = find_format(path)
    if file_format is None or (file_format.writer and file_format.preserves_order):
        return path.name
    return _get_stem(path) + _FALLBACK_EXTENSION


def _get_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(find_extension(path))]


def _walk_directory(directory: Path, exclude: Path | None) -> tuple[list[Path], list[str]]:
    """Return the relative path of every visible file, and notes. Links are followed, to each directory once."""
    files = []
    notes = []
    visited = {directory.resolve()}
    excluded = exclude.resolve() if exclude else None

    def record_error(error: OSError) -> None:
        notes.append(f"skipped the directory {error.filename} ({error.strerror})")

    for parent, directory_names, file_names in os.walk(directory, onerror=record_error, followlinks=True):
        relative_parent = Path(parent).relative_to(directory)
        files += [relative_parent / name for name in file_names if not name.startswith(".")]
        candidates = sorted(directory_names, key=lambda name: (Path(parent, name).is_symlink(), name))
        directory_names.clear()
        for name in candidates:
            resolved = Path(parent, name).resolve()
            if name.startswith(".") or resolved == excluded:
                continue
            if resolved in visited:
                notes.append(f"skipped {relative_parent / name} (the same directory is listed under another path)")
                continue
            visited.add(resolved)
            directory_names.append(name)
    return sorted(files), notes


def _find_qgis_indexes(paths: list[Path]) -> list[Path]:
    """Return the COPC files that QGIS wrote when it loaded a file with the same stem."""
    indexed_stems = set()
    for path in paths:
        file_format = find_format(path)
        if file_format and file_format.preserves_order and not file_format.is_generic:
            indexed_stems.add(path.parent / _get_stem(path))
    copc_paths = [path for path in paths if find_extension(path) == _COPC_EXTENSION]
    return [path for path in copc_paths if path.parent / _get_stem(path) in indexed_stems]


def _describe_skipped_files(paths: list[Path], reason: str) -> str:
    names = ", ".join(str(path) for path in paths[:_MAX_NAMES_IN_NOTE])
    if len(paths) > _MAX_NAMES_IN_NOTE:
        names += f" and {len(paths) - _MAX_NAMES_IN_NOTE:,} more"
    return f"skipped {names} ({reason})"
