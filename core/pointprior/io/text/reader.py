"""The reader of text tables."""

import io
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from pointprior.io.crs import Crs, parse_units
from pointprior.io.dimension_names import AXES
from pointprior.io.options import ReadOptions
from pointprior.io.source import FileRecords, FileSource, RecordChunk
from pointprior.io.text.cells import is_blank_or_comment, parse_point_count, split_cells
from pointprior.io.text.header import is_header, parse_header_labels
from pointprior.io.text.layout import SAMPLE_LINE_COUNT, TextLayout, detect_layout
from pointprior.io.text.values import parse_rows
from pointprior.runtime.errors import InputError

MAX_LINE_LENGTH = 20_000
PTS_EXTENSION = ".pts"
ENCODING_ERRORS = "surrogateescape"
"""Bytes of another encoding, in a comment or a name, pass through unchanged."""

_PTS_INTENSITY_OFFSET = 2048  # Leica's intensity starts at -2048


class TextDocument(NamedTuple):
    """What a table holds besides its rows. `trailer` is the text after the last one."""

    extension: str
    layout: TextLayout
    newline: str
    trailer: str


@dataclass(frozen=True, eq=False)
class TextRows(FileRecords):
    """Consecutive rows of a table. `prefixes` are the comments, counts and blank lines before each of `lines`."""

    document: TextDocument
    coordinates: np.ndarray
    lines: Sequence[str]
    prefixes: Sequence[str]

    @property
    def xyz(self) -> np.ndarray:
        return self.coordinates.copy()


class TextSource(FileSource):
    """A text table. Opening it scans the whole file, to count the rows and to check their column counts."""

    def __init__(self, path: Path, options: ReadOptions, projection_origin: np.ndarray | None = None) -> None:
        super().__init__(path, options, projection_origin)
        self._is_pts = path.suffix.lower() == PTS_EXTENSION
        self._declared_count = 0
        self._trailer = ""
        self._has_signed_intensity: bool | None = None
        with self.translate_errors(), _open_text(path) as stream:
            sample = list(islice(_read_lines(stream), SAMPLE_LINE_COUNT))
            pts_labels = _read_trailing_labels(path) if self._is_pts else None
            self.layout = detect_layout(sample, options.columns, pts_labels)
            self._newline = "\r\n" if stream.newlines == "\r\n" else "\n"
            stream.seek(0)
            self.point_count = self._count_rows(stream)
        self._document = TextDocument(path.suffix.lower(), self.layout, self._newline, self._trailer)

    def read_declared_crs(self) -> Crs:
        return Crs(units=parse_units(self.layout.units)) if self.layout.units and not self.options.units else Crs()

    def read_records(self, chunk_size: int) -> Generator[RecordChunk]:
        with self.translate_errors(ValueError, OverflowError), _open_text(self.path) as stream:
            rows = self._iterate_rows(stream)
            for _ in range(0, max(self.point_count, 1), chunk_size):
                line_numbers, lines, prefixes = list(zip(*islice(rows, chunk_size), strict=True)) or ((), (), ())
                columns = parse_rows(self.layout, lines, line_numbers)
                xyz = np.column_stack([columns.pop(axis) for axis in AXES])
                if len(xyz) != len(lines):
                    raise ValueError(f"quotes join {len(lines):,} lines into {len(xyz):,} rows")
                if self._is_pts and "intensity" in columns:
                    columns["intensity"] = self._shift_intensity(columns["intensity"])
                yield TextRows(self._document, xyz, lines, prefixes), columns

    def get_output_columns(self, output: Path) -> tuple[str, ...]:
        layout = self.layout
        if not layout.is_named_by_option or output.suffix.lower() != self._document.extension:
            return ()
        with self.translate_errors(), _open_text(output) as stream:
            lines = list(islice(_read_lines(stream), len(layout.preamble) + 1))
        if layout.header is None or layout.header_index is None:
            labels = _read_trailing_labels(output) if self._is_pts else parse_header_labels(lines[-1], layout.separator)
            return () if is_header(labels) else self.options.columns
        # The output has the input's header, without the dropped columns and with the added ones.
        names = dict(zip(parse_header_labels(layout.header, layout.separator), layout.names, strict=False))
        return tuple(
            names.get(label, label) or "_"
            for label in parse_header_labels(lines[layout.header_index], layout.separator)
        )

    def _count_rows(self, stream: TextIO) -> int:
        column_count = len(self.layout.names)
        row_count = 0
        for line_number, line, _ in self._iterate_rows(stream):
            cell_count = len(split_cells(line, self.layout.separator))
            if cell_count != column_count:
                raise InputError(
                    f"line {line_number} has {cell_count} columns, not {column_count}; correct or remove it"
                )
            if line.count('"') % 2:
                raise InputError(f"line {line_number} has a quote that is not closed; correct or remove it")
            row_count += 1
        if self._declared_count > row_count:
            raise InputError(f"counts {self._declared_count:,} points but has {row_count:,}; copy or export it again")
        return row_count

    def _iterate_rows(self, stream: TextIO) -> Iterator[tuple[int, str, str]]:
        """Yield each row's line number, its line, and the text between it and the previous row."""
        preamble_length = len(self.layout.preamble)
        header = self.layout.header
        is_skipped = self.layout.comment_filter.is_skipped
        skipped_lines: list[str] = []
        self._declared_count = 0
        for line_number, line in enumerate(_read_lines(stream), 1):
            count = parse_point_count(line) if self._is_pts else None
            if count is not None:
                self._declared_count += count
            if line_number <= preamble_length or line == header:
                continue
            if count is not None or (is_blank_or_comment(line) and is_skipped(line)):
                skipped_lines.append(line + self._newline)
            elif skipped_lines:
                yield line_number, line, "".join(skipped_lines)
                skipped_lines.clear()
            else:
                yield line_number, line, ""
        self._trailer = "".join(skipped_lines)

    def _shift_intensity(self, intensity: np.ndarray) -> np.ndarray:
        """The first chunk of more than one point decides for the whole file whether the intensity is signed."""
        if self._has_signed_intensity is None and len(intensity) > 1:
            self._has_signed_intensity = bool((intensity < 0).any())
        return intensity + _PTS_INTENSITY_OFFSET if self._has_signed_intensity else intensity


def _open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors=ENCODING_ERRORS)


def _read_lines(stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"has a line of over {MAX_LINE_LENGTH:,} characters; check that it is a table")
        yield line.rstrip("\n")


def _read_trailing_labels(path: Path) -> list[str]:
    """Return the column names in a comment on the last line of a PTS file, which has no header; [] if none."""
    with path.open("rb") as stream:
        stream.seek(max(stream.seek(0, io.SEEK_END) - MAX_LINE_LENGTH, 0))
        lines = stream.read().strip().splitlines()
    last_line = lines[-1].decode(errors=ENCODING_ERRORS) if lines else ""
    labels = parse_header_labels(last_line, " ")
    return labels if is_blank_or_comment(last_line) and is_header(labels) else []
