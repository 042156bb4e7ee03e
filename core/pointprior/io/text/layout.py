"""Detection of a text table's layout from its first lines. A table that remains ambiguous is refused."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pointprior.data.cloud import normalize_dimension_name
from pointprior.io.dimension_names import AXES, create_unique_name
from pointprior.io.text.cells import (
    BOOLEAN_VALUES,
    MISSING_VALUES,
    SEPARATORS,
    count_numbers,
    is_blank_or_comment,
    is_number,
    parse_point_count,
    split_cells,
    unquote_cell,
)
from pointprior.io.text.header import (
    IGNORED_COLUMN,
    get_dimension_names,
    is_header,
    parse_header_labels,
    parse_header_units,
)
from pointprior.runtime.errors import InputError

SAMPLE_LINE_COUNT = 1000
PTS_COLUMNS = {3: [], 4: ["intensity"], 6: ["red", "green", "blue"], 7: ["intensity", "red", "green", "blue"]}
"""The columns after x, y and z, by column count."""

_MAX_TITLE_COUNT = 20
_MAX_EXAMPLE_COLUMNS = 20
_MIN_NUMBERS_IN_DAMAGED_ROW = 2
_HASH_IDENTIFIER = re.compile(r'\s*"?#[^\s#]')
# A float64 would lose the leading zeros or the last digits.
_IDENTIFIER = re.compile(r"0[0-9]+|-?[0-9]{16,}")
# The stages compute with these dimensions, so a cell that is not a number is an error.
_NUMERIC_NAME = re.compile(
    r"[xyz]|classification|intensity|red|green|blue|nir|returnnumber|numberofreturns|gpstime|pointsourceid"
    r"|withheld|locked|overlap|synthetic|keypoint|previousclass|confidence|prob[0-9]+"
)


def is_numeric_dimension(name: str) -> bool:
    return bool(_NUMERIC_NAME.fullmatch(normalize_dimension_name(name)))


class CommentFilter(NamedTuple):
    """Tells blank lines and comments from rows. A row may start with an identifier such as `#5`.

    Attributes:
        separator: That of a table whose first column is not a coordinate; None for any other table.
        column_count: The number of named columns of that table.
    """

    separator: str | None = None
    column_count: int = 0

    def is_skipped(self, line: str) -> bool:
        if not is_blank_or_comment(line):
            return False
        if self.separator is None or not _HASH_IDENTIFIER.match(line):
            return True
        cells = split_cells(line, self.separator)
        return len(cells) < self.column_count or count_numbers(cells[1:]) < len(AXES)


class TextLayout(NamedTuple):
    """The structure of a table.

    Attributes:
        preamble: The lines before the first point.
        header_index: The line of `preamble` that names the columns, if any.
        names: The dimension name of each column.
        is_numeric: For each column, whether it is parsed as numbers.
        units: The units that the header states.
        is_named_by_option: Whether `names` come from the `columns` option.
    """

    preamble: list[str]
    header_index: int | None
    separator: str
    decimal: str
    names: list[str]
    is_numeric: list[bool]
    units: str | None
    is_named_by_option: bool
    comment_filter: CommentFilter

    @property
    def header(self) -> str | None:
        return None if self.header_index is None else self.preamble[self.header_index]


def detect_layout(lines: Sequence[str], columns: Sequence[str], default_labels: Sequence[str] | None) -> TextLayout:
    """Detect the layout of a table.

    Args:
        lines: The first lines, without line terminators.
        columns: The `columns` option. It names the columns, unless a header names another number of them.
        default_labels: For PTS, the column names on its last line, or an empty list. None for other tables.
    """
    comment_filter = _create_comment_filter(lines, columns)
    first_index, separator = _find_first_row(lines, comment_filter)
    first_index = _include_damaged_rows(lines, first_index, separator, comment_filter)
    preamble = list(lines[:first_index])
    samples = _sample_columns(lines[first_index:], separator, comment_filter)
    width = len(samples)

    header_index, labels = _find_header(preamble, separator)
    labels = labels or list(default_labels or ())
    if 0 < width < len(labels) and not any(labels[width:]):
        labels = labels[:width]
    filled_counts = [index + 1 for index, cells in enumerate(samples) if cells]
    used_count = max(filled_counts, default=len(labels) or len(columns) or len(AXES))
    valid_counts = range(used_count, max(width, used_count) + 1)

    units = None
    is_named_by_option = bool(columns) and (len(columns) in valid_counts or not labels)
    if is_named_by_option:
        labels = list(columns)
        if len(labels) not in valid_counts:
            raise InputError(
                f"has {used_count} columns but --columns names {len(labels)}; "
                f"name each, with {IGNORED_COLUMN} for one to ignore"
            )
    elif not labels:
        labels = _get_default_labels(used_count, is_pts=default_labels is not None)
    elif len(labels) in valid_counts:
        units = parse_header_units(labels)
    else:
        location = "the last line" if header_index is None else f"line {header_index + 1}"
        raise InputError(
            f"{location} names {len(labels)} columns but line {first_index + 1} has {used_count}; "
            "name them with --columns, as in x,y,z,intensity"
        )

    labels += [IGNORED_COLUMN] * (width - len(labels))
    samples += [[] for _ in range(len(labels) - width)]
    names = _name_columns(labels, samples)
    is_numeric = [_is_numeric_column(name, cells) for name, cells in zip(names, samples, strict=True)]
    decimal = _detect_decimal_mark(samples)
    return TextLayout(
        preamble, header_index, separator, decimal, names, is_numeric, units, is_named_by_option, comment_filter
    )


def _create_comment_filter(lines: Sequence[str], columns: Sequence[str]) -> CommentFilter:
    first_index = next((index for index, line in enumerate(lines) if _starts_with_hash_identifier(line)), len(lines))
    leading_lines = lines[: min(first_index, _MAX_TITLE_COUNT)]
    for separator in SEPARATORS:
        _, labels = _find_header(leading_lines, separator)
        if not labels and any(len(split_cells(line, separator)) == len(columns) for line in lines[-1:]):
            labels = list(columns)
        if labels:
            has_identifier = get_dimension_names(labels)[0] not in AXES
            return CommentFilter(separator, len(labels)) if has_identifier else CommentFilter()
    return CommentFilter()


def _starts_with_hash_identifier(line: str) -> bool:
    return bool(_HASH_IDENTIFIER.match(line)) and _find_row_separator(line) is not None


def _find_row_separator(line: str) -> str | None:
    return next(
        (separator for separator in SEPARATORS if count_numbers(split_cells(line, separator)) >= len(AXES)), None
    )


def _iterate_candidate_rows(lines: Sequence[str], comment_filter: CommentFilter) -> Iterator[tuple[int, str]]:
    for index, line in enumerate(lines):
        if not comment_filter.is_skipped(line) and (separator := _find_row_separator(line)):
            yield index, separator


def _find_first_row(lines: Sequence[str], comment_filter: CommentFilter) -> tuple[int, str]:
    """Return the index and the separator of the first line with three numbers that is not a title."""
    candidates = list(islice(_iterate_candidate_rows(lines, comment_filter), _MAX_TITLE_COUNT))
    for index, separator in candidates:
        header_index, _ = _find_header(lines[:index], separator)
        if header_index is not None:
            return _find_first_row_after_header(lines, header_index, index, separator, comment_filter), separator
    for index, separator in candidates:
        cells = split_cells(lines[index], separator)
        next_cells = split_cells(lines[min(index + 1, len(lines) - 1)], separator)
        if len(cells) == len(next_cells) or all(is_number(cell) for cell in cells if unquote_cell(cell)):
            return index, separator
    for separator in SEPARATORS:  # a header without rows is an empty cloud
        header_index, _ = _find_header(lines, separator)
        if header_index is None:
            continue
        if all(is_blank_or_comment(line) or parse_point_count(line) == 0 for line in lines[header_index + 1 :]):
            return len(lines), separator
    raise InputError("has no line with the three numbers x, y and z; check the file, and save it as UTF-8")


def _find_first_row_after_header(
    lines: Sequence[str], header_index: int, valid_index: int, separator: str, comment_filter: CommentFilter
) -> int:
    """After the header, a line with any number and as many cells as a valid row is a row, however damaged."""
    width = len(split_cells(lines[valid_index], separator))
    for index in range(header_index + 1, valid_index):
        cells = split_cells(lines[index], separator)
        is_count = parse_point_count(lines[index]) is not None
        if (
            len(cells) == width
            and count_numbers(cells)
            and not is_count
            and not comment_filter.is_skipped(lines[index])
        ):
            return index
    return valid_index


def _include_damaged_rows(lines: Sequence[str], first_index: int, separator: str, comment_filter: CommentFilter) -> int:
    """Move `first_index` up over damaged rows, so that they are refused and not taken for titles."""
    width = len(split_cells(lines[first_index], separator)) if first_index < len(lines) else 0
    for index in reversed(range(first_index)):
        if comment_filter.is_skipped(lines[index]):
            continue
        cells = split_cells(lines[index], separator)
        if len(cells) != width or count_numbers(cells) < max(width / 2, _MIN_NUMBERS_IN_DAMAGED_ROW):
            break
        if is_header(parse_header_labels(lines[index], separator)):
            break
        first_index = index
    return first_index


def _find_header(lines: Sequence[str], separator: str) -> tuple[int | None, list[str]]:
    """Return the index and the labels of the last of `lines` that names x, y and z."""
    for index in reversed(range(len(lines))):
        labels = parse_header_labels(lines[index], separator)
        if is_header(labels):
            return index, labels
    return None, []


def _sample_columns(lines: Sequence[str], separator: str, comment_filter: CommentFilter) -> list[list[str]]:
    """Return the non-empty cells of each column."""
    rows = [split_cells(line, separator) for line in lines if not comment_filter.is_skipped(line)]
    rows = [cells for cells in rows if len(cells) >= len(AXES)]
    width = len(rows[0]) if rows else 0
    columns = zip(*(cells for cells in rows if len(cells) == width), strict=True)
    return [[cell for cell in map(unquote_cell, column) if cell] for column in columns]


def _get_default_labels(column_count: int, *, is_pts: bool) -> list[str]:
    if column_count == len(AXES) or (is_pts and column_count in PTS_COLUMNS):
        return [*AXES, *PTS_COLUMNS[column_count]]
    ignored_count = min(column_count - len(AXES) - 1, _MAX_EXAMPLE_COLUMNS)
    example = ",".join([*AXES, "intensity", *[IGNORED_COLUMN] * ignored_count])
    raise InputError(f"has {column_count} columns and no header with x, y and z; name them, as in --columns {example}")


def _name_columns(labels: Sequence[str], samples: Sequence[list[str]]) -> list[str]:
    names = get_dimension_names(labels)
    if not set(AXES) <= set(names):
        raise InputError(f"--columns must name x, y and z, as in x,y,z,intensity; got {','.join(labels)}")
    for index, label in enumerate(labels):
        if names[index] not in (*AXES, IGNORED_COLUMN) and not _holds_numbers(samples[index]):
            names[index] = label  # a `label` column of text is not the classification
    for key, count in Counter(map(normalize_dimension_name, names)).items():
        if count > 1 and is_numeric_dimension(key):
            raise InputError(f"two columns are named {key}; rename one, or name them all with --columns")
    for index, name in enumerate(names):
        if name != IGNORED_COLUMN:
            names[index] = create_unique_name(name, (other for other in names[:index] if other != IGNORED_COLUMN))
    return names


def _holds_numbers(cells: Sequence[str]) -> bool:
    values = [cell for cell in cells if cell.lower() not in MISSING_VALUES]
    number_count = sum(is_number(cell.removesuffix("%")) or cell.lower() in BOOLEAN_VALUES for cell in values)
    return 2 * number_count >= len(values)


def _is_numeric_column(name: str, cells: Sequence[str]) -> bool:
    if is_numeric_dimension(name):
        return True
    return 2 * count_numbers(list(cells)) >= len(cells) and not any(map(_IDENTIFIER.fullmatch, cells))


def _detect_decimal_mark(samples: Sequence[list[str]]) -> str:
    numbers = [cell for cells in samples for cell in cells if is_number(cell)]
    has_comma = any("," in cell for cell in numbers)
    has_point = any("." in cell for cell in numbers)
    return "," if has_comma and not has_point else "."
