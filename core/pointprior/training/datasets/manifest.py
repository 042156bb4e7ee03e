"""A manifest: a table that gives each training file its site and the meaning of its labels."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from pointprior.data.class_scheme import ClassScheme
from pointprior.runtime.errors import InputError
from pointprior.runtime.validation import read_settings_text

type LabelSets = dict[int, tuple[int, ...]]
"""For a label in a file, the class codes that it may stand for."""

_TRAINING_SPLITS = ("", "train")


class ManifestRow(NamedTuple):
    path: Path
    site: str
    label_sets: LabelSets


def _parse_label_meaning(text: str, scheme: ClassScheme) -> LabelSets:
    """Parse text such as `1=building|vegetation;2=ground`."""
    label_sets = {}
    for entry in filter(str.strip, text.split(";")):
        match = re.fullmatch(r"\s*(\d{1,3})\s*=(.+)", entry)
        if not match:
            raise InputError(f"label_meaning has the entry '{entry[:60]}'; write it as 1=building|vegetation;2=ground")
        label_sets[scheme.get_code(match[1])] = tuple(scheme.get_codes(*match[2].split("|")))
    return label_sets


def _name_cells(names: list[str], row: list[str], path: Path) -> dict[str, str]:
    cells = [cell.strip() for cell in row]
    if any(cells[len(names) :]):
        raise InputError(
            f"{path}: the row of {cells[names.index('file')]} has {len(cells)} cells but the header has {len(names)}; "
            "put label_meaning in double quotes"
        )
    return dict(zip(names, cells, strict=False))


def _read_rows(path: Path) -> list[dict[str, str]]:
    """Read the rows below the header line, which is the first line that has a column named file."""
    lines = read_settings_text(path).splitlines(keepends=True)
    for index, line in enumerate(lines):
        for delimiter in "\t,;":
            names = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter), [])]
            if "file" in names:
                rows = csv.reader(io.StringIO("".join(lines[index + 1 :])), delimiter=delimiter)
                return [_name_cells(names, row, path) for row in rows]
    raise InputError(f"{path}: has no column named file; add a header line with file, site and label_meaning")


def read_manifest(path: Path, scheme: ClassScheme) -> list[ManifestRow]:
    """Return the training rows. File names are relative to the manifest. A row with no site is a site of its own."""
    manifest_rows = []
    for row in _read_rows(path):
        if not row.get("file") or row.get("split", "").lower() not in _TRAINING_SPLITS:
            continue
        try:
            label_sets = _parse_label_meaning(row.get("label_meaning", ""), scheme)
        except InputError as error:
            raise InputError(f"{path}: row of {row['file']}: {error}") from None
        manifest_rows.append(ManifestRow(path.parent / row["file"], row.get("site") or row["file"], label_sets))
    if not manifest_rows:
        raise InputError(f"{path}: has no row whose split is train; check `manifest` in the recipe")
    return manifest_rows
