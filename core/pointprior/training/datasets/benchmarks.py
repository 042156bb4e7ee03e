"""Readers for the text layouts of Hessigheim 3D, ISPRS Vaihingen and S3DIS."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.runtime.errors import InputError

TABLE_COLUMNS = {
    "hessigheim": ("red", "green", "blue", "reflectance", "number_of_returns", "return_number", "classification"),
    "vaihingen": ("intensity", "return_number", "number_of_returns", "classification"),
}
_MIN_VALID_LINE_FRACTION = 0.9
_MAX_HEADER_LINE_COUNT = 2


def _read_numeric_rows(path: Path, column_count: int) -> np.ndarray:
    """Skip header lines, and the few lines of S3DIS that contain stray bytes."""
    import pandas

    table = pandas.read_csv(
        path,
        sep=r"\s+",
        names=range(column_count),
        index_col=False,
        comment="/",
        on_bad_lines="skip",
        encoding_errors="replace",
        low_memory=False,
    )
    rows = table.apply(pandas.to_numeric, errors="coerce").dropna().to_numpy(np.float64)
    if not len(rows) or len(rows) < _MIN_VALID_LINE_FRACTION * (len(table) - _MAX_HEADER_LINE_COUNT):
        raise InputError(f"{path}: does not have {column_count} numbers per line; check `layout` in the recipe")
    return rows


def read_table(path: Path, column_names: Sequence[str]) -> Cloud:
    rows = _read_numeric_rows(path, 3 + len(column_names))
    return Cloud(rows[:, :3], dict(zip(column_names, rows[:, 3:].T, strict=True)), str(path))


def list_s3dis_rooms(area: Path) -> list[Path]:
    rooms = sorted(directory.parent for directory in area.glob("*/Annotations"))
    if not rooms:
        raise InputError(f"{area}: has no <room>/Annotations directories; name an Area_n directory of S3DIS")
    return rooms


def read_s3dis_rooms(path: Path, rooms: list[Path]) -> Cloud:
    """Each object is a file named after its class. Stairs count as clutter."""
    codes_by_name = ClassScheme.load("s3dis").codes_by_name
    object_paths = [file for room in rooms for file in sorted((room / "Annotations").glob("*_*.txt"))]
    objects = [_read_numeric_rows(file, 6) for file in object_paths]
    codes = [codes_by_name.get(file.stem.split("_")[0].lower(), codes_by_name["clutter"]) for file in object_paths]
    labels = np.repeat(np.array(codes, np.uint8), [len(rows) for rows in objects])
    rows = np.concatenate(objects)
    colours = dict(zip(("red", "green", "blue"), rows[:, 3:].T.astype(np.uint8), strict=True))
    return Cloud(rows[:, :3], {"classification": labels, **colours}, str(path))
