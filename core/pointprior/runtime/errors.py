"""The exception hierarchy. Each message is one line that names the file or parameter, the cause and the remedy."""

import difflib
from collections.abc import Iterable

from pointprior.runtime.text import escape_control_characters

_MAX_DISPLAYED_NAME_LENGTH = 80
_MIN_SUGGESTION_SIMILARITY = 0.5


class PointpriorError(Exception):
    """Base class of all errors that pointprior raises. The command line exits with `exit_code`."""

    exit_code = 1

    def __str__(self) -> str:
        """Return the message with control characters escaped, because it may quote text from an input file."""
        return escape_control_characters(super().__str__())


class InputError(PointpriorError, ValueError):
    """An input file, array or option is invalid."""

    exit_code = 2


class OutputError(PointpriorError):
    """The output cannot be written to the requested path."""

    exit_code = 2


class StorageError(OutputError):
    """The output path is valid, but writing failed: the disk is full, or the device reported an error."""

    exit_code = 1


class Cancelled(PointpriorError):
    """The progress callback returned `False`."""


def format_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return the message for an unknown `name`. It suggests the most similar of `valid_names`, or lists them all."""
    displayed_name = name[:_MAX_DISPLAYED_NAME_LENGTH]
    candidates = sorted(set(valid_names))
    matches = difflib.get_close_matches(displayed_name.lower(), candidates, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    if matches:
        remedy = f"did you mean '{matches[0]}'?"
    elif candidates:
        remedy = f"choose from {', '.join(candidates)}"
    else:
        remedy = "none is available"
    return f"unknown {kind} '{displayed_name}'; {remedy}"
