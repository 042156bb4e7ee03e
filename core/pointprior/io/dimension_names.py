"""Mapping between the free column names of PLY and text files and the standard dimension names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from pointprior.data.cloud import normalize_dimension_name

AXES = ("x", "y", "z")
COLOUR_BANDS = ("red", "green", "blue")
LONGITUDE_NAMES = ("longitude", "long", "lon", "lng")
LATITUDE_NAMES = ("latitude", "lat")

# Each list is in descending order of priority. A single letter comes last, because `N` may also be a row number.
_HORIZONTAL_NAMES = [
    (("x",), ("y",)),
    (("easting", "east"), ("northing", "north")),
    (("e",), ("n",)),
    (LONGITUDE_NAMES, LATITUDE_NAMES),
]
_SYNONYMS = {
    "x": ("x", "easting", "east", *LONGITUDE_NAMES, "e"),
    "y": ("y", "northing", "north", *LATITUDE_NAMES, "n"),
    "z": ("z", "elevation", "elev", "altitude", "alt", "height", "h"),
    "classification": ("classification", "class", "label"),
    "intensity": ("intensity", "i"),
    "red": ("red", "diffusered", "rf", "r"),
    "green": ("green", "diffusegreen", "gf", "g"),
    "blue": ("blue", "diffuseblue", "bf", "b"),
}


def standardize_names(names: Sequence[str]) -> list[str]:
    """Return the dimension name of each column. Of several candidates for a standard name, the most specific wins."""
    standard_names = [re.sub(r"^scalar_", "", name, flags=re.IGNORECASE) for name in names]
    keys = [normalize_dimension_name(name) for name in standard_names]
    synonyms = dict(_SYNONYMS)
    for x_names, y_names in _HORIZONTAL_NAMES:
        if set(x_names) & set(keys) and set(y_names) & set(keys):
            synonyms |= {"x": x_names, "y": y_names}
            break
    for standard_name, candidates in synonyms.items():
        present = [candidate for candidate in candidates if candidate in keys]
        if present:
            standard_names[keys.index(present[0])] = standard_name
    return standard_names


def create_unique_name(name: str, existing_names: Iterable[str]) -> str:
    """Return `name`, with a numeric suffix if `Cloud` would confuse it with one of `existing_names`."""
    existing_keys = set(map(normalize_dimension_name, existing_names))
    unique_name = name
    suffix = 1
    while normalize_dimension_name(unique_name) in existing_keys:
        suffix += 1
        unique_name = f"{name}_{suffix}"
    return unique_name


def sanitize_name(name: str, *, ascii_only: bool) -> str:
    """Return a name that no reader splits and that no spreadsheet evaluates as a formula."""
    if ascii_only:
        name = unicodedata.normalize("NFKD", name).encode("ascii", errors="ignore").decode()
    sanitized = re.sub(r"\W", "_", name)
    return sanitized if sanitized.strip("_") else "column"
