"""Parsing of the rows of a text table into arrays."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from pointprior.io.columns import MAX_EXACT_INTEGER, Columns
from pointprior.io.dimension_names import AXES
from pointprior.io.text.cells import BOOLEAN_VALUES, MISSING_VALUES, split_cells
from pointprior.io.text.header import IGNORED_COLUMN
from pointprior.io.text.layout import TextLayout, is_numeric_dimension
from pointprior.runtime.errors import InputError

_MAX_QUOTED_CELL_LENGTH = 40


def parse_rows(layout: TextLayout, lines: Sequence[str], line_numbers: Sequence[int]) -> Columns:
    """Return each named column: numbers as float64 with NaN for missing values, and anything else as text.

    Raises:
        InputError: A dimension that must be numeric has another value.
    """
    names = {index: name for index, name in enumerate(layout.names) if name != IGNORED_COLUMN}
    numeric_indices = [index for index in names if layout.is_numeric[index]]
    table = _read_table(layout, lines, list(names), numeric_indices)
    columns = {}
    for index, name in names.items():
        if not layout.is_numeric[index]:
            columns[name] = table[index].to_numpy(object)
            continue
        values, invalid_mask = _convert_cells(table[index], layout.decimal)
        if name in AXES:
            invalid_mask = ~np.isfinite(values)
        if is_numeric_dimension(name) and invalid_mask.any():
            row = int(invalid_mask.argmax())
            cell = split_cells(lines[row], layout.separator)[index][:_MAX_QUOTED_CELL_LENGTH]
            raise InputError(f"line {line_numbers[row]} has {cell!r} for {name}; write a plain number there")
        is_rounded = table[index].dtype.kind in "iu" and np.abs(values).max(initial=0) >= MAX_EXACT_INTEGER
        if invalid_mask.any() or (is_rounded and not is_numeric_dimension(name)):
            values = _read_table(layout, lines, [index], [])[index].to_numpy(object)
        columns[name] = np.nan_to_num(values) if name == "classification" else values
    return columns


def _read_table(layout: TextLayout, lines: Sequence[str], indices: list[int], numeric_indices: list[int]) -> Any:
    import pandas

    return pandas.read_csv(
        io.BytesIO("\n".join(lines).replace("\0", "\ufffd").encode(errors="replace")),
        sep=r"\s+" if layout.separator == " " else layout.separator,
        names=range(len(layout.names)),
        usecols=indices,
        index_col=False,
        dtype={index: object for index in indices if index not in numeric_indices},
        keep_default_na=False,
        na_values=dict.fromkeys(numeric_indices, MISSING_VALUES),
        decimal=layout.decimal,
        skipinitialspace=layout.separator != "\t",
        low_memory=False,
    )


def _convert_cells(cells: Any, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of a pandas column, and a mask of the cells that are neither numbers nor missing."""
    import pandas

    if cells.dtype.kind in "biuf":
        return cells.to_numpy(np.float64), np.zeros(len(cells), bool)
    text = cells.astype(str).fillna("").str.strip().str.lower().replace(BOOLEAN_VALUES).str.replace(decimal, ".")
    percentage_mask = text.str.endswith("%").to_numpy(bool)
    values = pandas.to_numeric(text.str.removesuffix("%").str.strip(), errors="coerce").to_numpy(np.float64)
    values = np.where(percentage_mask, values / 100, values)
    return values, np.isnan(values) & ~text.isin(MISSING_VALUES).to_numpy(bool)
