"""The header line of a text table: the column names, and the units that they state."""

import re
from collections.abc import Sequence

from pointprior.data.cloud import normalize_dimension_name
from pointprior.io.crs import Units
from pointprior.io.dimension_names import AXES, LATITUDE_NAMES, LONGITUDE_NAMES, standardize_names
from pointprior.io.text.cells import is_blank_or_comment, split_cells, unquote_cell

IGNORED_COLUMN = "_"

_COMMENT_PREFIX = re.compile(r"[\s#/%]*")
_UNIT_SUFFIX = re.compile(r"[(\[]([^()\[\]]*)[)\]]$|[_ ](m|ft|usft|feet|deg)$", re.IGNORECASE)
_UNITS_COLUMN = re.compile(r"units_xy_(\w+)_z_(\w+)")
_METRE_NAMES = ("meter", "meters", "metre", "metres")


def split_header(line: str, separator: str) -> tuple[str, list[str]]:
    """Return the comment marker that `line` starts with, if any, and its cells as they are written."""
    prefix_match = _COMMENT_PREFIX.match(line)
    prefix = prefix_match[0] if prefix_match and is_blank_or_comment(line) else ""
    if prefix.strip() == "#" and separator != " " and line[len(prefix) :].startswith(separator):
        prefix = ""  # the name of a column of row numbers
    line = line[len(prefix) :]
    if separator == " ":
        return prefix, re.findall(r'(?:"[^"]*"|\s+(?=[(\[])|\([^()]*\)|\S)+', line)  # "X (m)" is one name
    return prefix, split_cells(line, separator)


def parse_header_labels(line: str, separator: str) -> list[str]:
    return [unquote_cell(cell) for cell in split_header(line, separator)[1]]


def is_header(labels: Sequence[str]) -> bool:
    return len(labels) >= len(AXES) and set(AXES) <= set(get_dimension_names(labels))


def get_dimension_names(labels: Sequence[str]) -> list[str]:
    """Return the dimension name for each of the header's `labels`. Only an axis loses its unit suffix."""
    names = standardize_names([_remove_unit(label) if _is_axis_label(label) else label for label in labels])
    for index, label in enumerate(labels):
        if not label or _UNITS_COLUMN.fullmatch(label):
            names[index] = IGNORED_COLUMN
        elif names[index] not in AXES and _is_axis_label(label):
            names[index] = label
    return names


def _remove_unit(label: str) -> str:
    return _UNIT_SUFFIX.sub("", label).strip()


def _is_axis_label(label: str) -> bool:
    return standardize_names([_remove_unit(label)])[0] in AXES


def format_units_label(units: Units) -> str:
    """Return the name of a constant column that states `units`. PDAL cannot read a header such as `x (ft)`."""
    horizontal, vertical = units.to_text().replace("-", "_").replace(".", "p").split(",")
    return f"units_xy_{horizontal}_z_{vertical}"


def parse_header_units(labels: Sequence[str]) -> str | None:
    """Return the units that the header's `labels` state, as `parse_units` reads them."""
    for label in labels:
        if match := _UNITS_COLUMN.fullmatch(label):
            return ",".join(re.sub(r"(?<=\d)p", ".", unit).replace("_", "-") for unit in match.groups())
    names = get_dimension_names(labels)
    horizontal = _parse_label_unit(labels[names.index("x")]) or _parse_label_unit(labels[names.index("y")])
    vertical = _parse_label_unit(labels[names.index("z")])
    if not horizontal and not vertical:
        return None
    return f"{horizontal or vertical},{vertical or horizontal.replace('degrees', 'm')}"


def _parse_label_unit(label: str) -> str:
    match = _UNIT_SUFFIX.search(label)
    unit = (match[1] or match[2] or "").lower().strip() if match else ""
    is_angle = normalize_dimension_name(_remove_unit(label)) in (*LONGITUDE_NAMES, *LATITUDE_NAMES)
    if is_angle or unit.startswith(("deg", "°")):
        return "degrees"
    if re.search("ft|feet|foot", unit):
        return "us-ft" if "us" in unit else "ft"
    return "m" if unit in _METRE_NAMES else unit
