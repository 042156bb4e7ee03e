"""Terminal output. Results go to standard output; progress, notes and errors go to standard error.

File names, class names and model cards are untrusted text. Every function here escapes control characters and
interprets no markup.
"""

import io
import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table

from pointprior.runtime.text import escape_control_characters

logger = logging.getLogger(__name__)

_REDIRECTED_WIDTH = 1000
"""Columns. A log or a pipe gets whole table rows."""

_WARNING_LOGGERS = ("pointprior", "py.warnings")


def configure_streams() -> None:
    """Print a character that a stream's encoding lacks as a backslash escape, instead of raising."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def create_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH
    return console


def print_text(text: str = "") -> None:
    create_console().print(escape_control_characters(text), soft_wrap=True)


def print_toml(text: str) -> None:
    """Print a TOML document. When it is redirected to a file, it is UTF-8, as the format requires."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    print_text(text)


def print_json(value: object) -> None:
    """Print ASCII JSON, which is valid in any encoding."""
    sys.stdout.write(json.dumps(value, indent=2) + "\n")
    sys.stdout.flush()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], text_column_count: int = 1) -> None:
    """Align the first `text_column_count` columns to the left, and the others to the right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column_index, header in enumerate(headers):
        is_text = column_index < text_column_count
        table.add_column(_format_cell(header), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    create_console().print(table)


def print_error(message: str) -> None:
    _print_diagnostic("error", message)


def print_note(message: str) -> None:
    """Print a warning, unless the library has already logged the same one."""
    logger.warning("%s", message)


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print each distinct warning of the library's loggers and of the `warnings` module once."""
    handler = _NoteHandler(logging.WARNING)
    logging.captureWarnings(capture=True)
    for name in _WARNING_LOGGERS:
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in _WARNING_LOGGERS:
            logging.getLogger(name).removeHandler(handler)
        logging.captureWarnings(capture=False)


class _NoteHandler(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._printed_messages:
            self._printed_messages.add(message)
            _print_diagnostic("note", message)


def _print_diagnostic(prefix: str, message: str) -> None:
    line = escape_control_characters(" ".join(message.splitlines()))
    create_console(stderr=True).print(f"{prefix}: {line}", soft_wrap=True)


def _format_cell(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else escape_control_characters(str(value))
