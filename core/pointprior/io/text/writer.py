"""The writer of text tables.

There are three cases. A table that keeps its extension is edited line for line. One that changes it keeps its cells
as they were typed, with another separator. Any other cloud is formatted from its values.
"""

import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.columns import Columns, flatten_dimensions, is_integral
from pointprior.io.dimension_names import AXES, create_unique_name, sanitize_name
from pointprior.io.format import OutputTarget
from pointprior.io.source import get_crs, get_file_xyz
from pointprior.io.text.cells import is_number, quote_cell, split_cells, unquote_cell
from pointprior.io.text.header import IGNORED_COLUMN, format_units_label, is_header, parse_header_labels, split_header
from pointprior.io.text.layout import PTS_COLUMNS, TextLayout
from pointprior.io.text.reader import ENCODING_ERRORS, PTS_EXTENSION, TextRows
from pointprior.runtime.errors import OutputError

_SEPARATORS_BY_EXTENSION = {".csv": ",", ".tsv": "\t"}
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_MAX_INTEGER_NOTATION = 1e15
_NEEDS_QUOTES = re.compile(r'[\s,;|"]|^(#|//|%)')


class TableText(NamedTuple):
    """The text of a chunk. `head` is written before the first chunk, and `trailer` after the last."""

    head: str
    body: str
    trailer: str = ""


def check_text_output(chunk: Cloud, target: OutputTarget) -> None:
    rows = chunk.source_records
    is_from_pts = isinstance(rows, TextRows) and rows.document.extension == PTS_EXTENSION
    if target.path.suffix.lower() == PTS_EXTENSION and not is_from_pts:
        raise OutputError("only a whole PTS file can be written as PTS again; write .txt or .laz")


def write_text_table(stream: BinaryIO, chunks: Iterable[Cloud], target: OutputTarget) -> None:
    extension = target.path.suffix.lower()
    separator = _SEPARATORS_BY_EXTENSION.get(extension, " ")
    trailer = ""
    for chunk_index, chunk in enumerate(chunks):
        rows = chunk.source_records
        if not isinstance(rows, TextRows):
            text = _format_cloud(chunk, separator)
        elif rows.document.extension == extension:
            text = _edit_table(chunk, rows)
        else:
            text = _convert_table(chunk, rows, separator)
        if chunk_index == 0:
            stream.write(text.head.encode(errors=ENCODING_ERRORS))
        stream.write(text.body.encode(errors=ENCODING_ERRORS))
        trailer = text.trailer
    stream.write(trailer.encode(errors=ENCODING_ERRORS))


def _escape_formula(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from evaluating the text."""
    is_formula = len(text) > 1 and text.startswith(_FORMULA_PREFIXES) and not is_number(text)
    return "'" + text if is_formula else text


def _format_text_cell(text: str) -> str:
    return text if text.isdigit() else quote_cell(_escape_formula(re.sub(r"[\r\n]+", " ", text)))


def _format_cells(values: np.ndarray, decimal: str = ".") -> list[str]:
    if values.dtype.kind not in "biuf":
        return [_format_text_cell(str(value)) for value in values]
    is_small_integer = (
        values.dtype.kind == "f" and is_integral(values) and np.all(np.abs(values) < _MAX_INTEGER_NOTATION)
    )
    if is_small_integer or values.dtype == bool:
        values = values.astype(np.int64)
    cells: list[str] = values.astype(str).tolist()
    return cells if decimal == "." else [cell.replace(".", decimal) for cell in cells]


def _get_labelled_columns(chunk: Cloud, names: Iterable[str], existing_names: Sequence[str]) -> Columns:
    columns: Columns = {}
    for name, values in flatten_dimensions(chunk, names).items():
        columns[create_unique_name(sanitize_name(name, ascii_only=False), [*existing_names, *columns])] = values
    return columns


def _get_added_columns(chunk: Cloud, layout: TextLayout) -> Columns:
    added_names = [name for name in chunk.modified_dimensions if name not in layout.names or name in AXES]
    return _get_labelled_columns(chunk, added_names, layout.names)


def _get_units_column(chunk: Cloud) -> dict[str, list[str]]:
    units = get_crs(chunk).units
    return {} if units.is_metric else {format_units_label(units): ["1"] * len(chunk)}


def _join_table(labels: Iterable[str], columns: Iterable[Sequence[str]], separator: str) -> TableText:
    body = "".join(separator.join(cells) + "\n" for cells in zip(*columns, strict=True))
    return TableText(separator.join(labels) + "\n", body)


def _format_cloud(chunk: Cloud, separator: str) -> TableText:
    columns = {}
    for axis, coordinates in zip(AXES, get_file_xyz(chunk).T, strict=True):
        columns[axis] = [f"{value:.15g}" for value in coordinates.tolist()]
    for label, values in _get_labelled_columns(chunk, chunk.dimensions, AXES).items():
        columns[label] = _format_cells(values)
    columns |= _get_units_column(chunk)
    return _join_table(columns, columns.values(), separator)


def _get_kept_indices(chunk: Cloud, layout: TextLayout) -> list[int]:
    dropped_names = chunk.dropped_dimensions - set(chunk.modified_dimensions)
    return [index for index, name in enumerate(layout.names) if name not in dropped_names]


def _get_modified_indices(chunk: Cloud, layout: TextLayout) -> list[int]:
    return [index for index, name in enumerate(layout.names) if name in chunk.modified_dimensions and name not in AXES]


def _split_columns(rows: TextRows) -> list[Sequence[str]]:
    layout = rows.document.layout
    columns = zip(*(split_cells(line, layout.separator) for line in rows.lines), strict=True)
    return list(columns) or [() for _ in layout.names]


def _convert_table(chunk: Cloud, rows: TextRows, separator: str) -> TableText:
    layout = rows.document.layout
    source_columns = _split_columns(rows)
    modified_indices = _get_modified_indices(chunk, layout)
    source_labels = parse_header_labels(layout.header, layout.separator) if layout.header else []
    source_labels += [""] * (len(layout.names) - len(source_labels))
    has_typed_labels = layout.header is not None and not layout.is_named_by_option
    labels: list[str] = []
    columns: list[Sequence[str]] = []
    for index in _get_kept_indices(chunk, layout):
        name = layout.names[index]
        if has_typed_labels and source_labels[index]:
            labels.append(source_labels[index])
        elif name == IGNORED_COLUMN:
            labels.append(create_unique_name(source_labels[index] or "column", [*layout.names, *labels]))
        else:
            labels.append(name)
        is_shifted = rows.document.extension == PTS_EXTENSION and name == "intensity"
        if index in modified_indices or is_shifted:
            columns.append(_format_cells(chunk[name]))
        else:
            columns.append([_convert_cell(cell, layout.decimal, separator) for cell in source_columns[index]])
    added_columns = {label: _format_cells(values) for label, values in _get_added_columns(chunk, layout).items()}
    if not (has_typed_labels and layout.units):
        added_columns |= _get_units_column(chunk)
    labels = [_escape_formula(label) for label in [*labels, *added_columns]]
    if any(map(_NEEDS_QUOTES.search, labels)):  # PDAL requires all names or none to be quoted
        labels = list(map(quote_cell, labels))
    return _join_table(labels, [*columns, *added_columns.values()], separator)


def _convert_cell(cell: str, decimal: str, separator: str) -> str:
    text = cell.strip()
    if is_number(text):
        number = unquote_cell(text).replace(decimal, ".")
        return quote_cell(number) if "," in number else number
    if len(text) >= 2 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"')
    text = _escape_formula(text)
    needs_quotes = _NEEDS_QUOTES.search(text) or (not text and separator == " ")
    return quote_cell(text) if needs_quotes else text


def _edit_table(chunk: Cloud, rows: TextRows) -> TableText:
    document = rows.document
    layout = document.layout
    kept_indices = _get_kept_indices(chunk, layout)
    modified_indices = _get_modified_indices(chunk, layout)
    has_dropped_columns = len(kept_indices) < len(layout.names)
    is_pts = document.extension == PTS_EXTENSION and layout.separator == " " and layout.header is None

    columns: list[Sequence[str]] = [rows.lines]
    if modified_indices or has_dropped_columns:
        columns = _split_columns(rows)
        for index in modified_indices:
            columns[index] = _format_cells(chunk[layout.names[index]], layout.decimal)
        columns = [columns[index] for index in kept_indices]
        if is_pts:
            standard_count = _count_standard_pts_columns(layout.names)
            columns[:standard_count] = [list(map(" ".join, zip(*columns[:standard_count], strict=True)))]
    added_columns = _get_added_columns(chunk, layout)
    columns += [_format_cells(values, layout.decimal) for values in added_columns.values()]
    # PDAL splits a PTS line at spaces only and refuses additional fields, so those are separated by tabs.
    lines = map(("\t" if is_pts else layout.separator).join, zip(*columns, strict=True))
    body = "".join(prefix + line + document.newline for prefix, line in zip(rows.prefixes, lines, strict=True))

    preamble = list(layout.preamble)
    trailer = document.trailer
    if added_columns or has_dropped_columns:
        # CloudCompare names columns in a `//` comment. In PTS it comes last, since the count must come first.
        comment = "//" + layout.separator.join([*(layout.names[index] for index in kept_indices), *added_columns])
        if layout.header_index is not None:
            preamble[layout.header_index] = _edit_header(layout, kept_indices, list(added_columns))
        elif is_pts:
            trailer_lines = [line for line in trailer.splitlines() if not is_header(parse_header_labels(line, " "))]
            trailer = "".join(line + document.newline for line in [*trailer_lines, comment])
        else:
            preamble.append(comment)
    return TableText("".join(line + document.newline for line in preamble), body, trailer)


def _count_standard_pts_columns(names: Sequence[str]) -> int:
    counts = [count for count, columns in PTS_COLUMNS.items() if list(names[:count]) == [*AXES, *columns]]
    return max(counts, default=len(AXES))


def _edit_header(layout: TextLayout, kept_indices: Sequence[int], added_labels: list[str]) -> str:
    header = layout.header or ""
    prefix, cells = split_header(header, layout.separator)
    if cells[0].lstrip().startswith('"'):
        added_labels = list(map(quote_cell, added_labels))
    if len(kept_indices) == len(layout.names) and (len(cells) == len(layout.names) or layout.separator == " "):
        return layout.separator.join([header, *added_labels])
    cells += [""] * (len(layout.names) - len(cells))
    return prefix + layout.separator.join([*(cells[index] for index in kept_indices), *added_labels])
