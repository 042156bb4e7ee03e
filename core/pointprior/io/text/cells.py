"""The syntax of a line of a text table."""

import re

SEPARATORS = (";", "\t", "|", ",", " ")
"""In descending order of priority. " " stands for any run of whitespace."""

MISSING_VALUES = frozenset({"", "-", "n/a", "#n/a", "na", "nan", "-nan", "null", "none", "<na>"})
BOOLEAN_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0"}

_NUMBER = re.compile(r"[-+]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf)", re.IGNORECASE)
# A spreadsheet's error value, such as #DIV/0!, does not start a comment. Its row of totals counts as one.
_BLANK_OR_COMMENT = re.compile(r'[\s;,|"]*(#(?!N/A|[A-Z/0]+[!?])|//|%|$|(?i:(grand )?total|sum)[:"]*[;,|\t])')
_POINT_COUNT = re.compile(r'[\s"]*([0-9]{1,15})[\s;,|"]*$')

is_blank_or_comment = _BLANK_OR_COMMENT.match


def parse_point_count(line: str) -> int | None:
    """Return the number on a line that holds only a count."""
    match = _POINT_COUNT.match(line)
    return int(match[1]) if match else None


def split_cells(line: str, separator: str) -> list[str]:
    """Return the cells as they are written, with their quotes."""
    if '"' not in line or line.count('"') % 2:
        return line.split(None if separator == " " else separator)
    if separator == " ":
        return re.findall(r'(?:"[^"]*"|\S)+', line)
    return re.findall(f'((?:"[^"]*"|[^{separator}])*)[{separator}]', line + separator)


def unquote_cell(cell: str) -> str:
    return cell.strip().strip("\"'").strip()


def quote_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(unquote_cell(cell)))


def count_numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))
