"""The point cloud: float64 coordinates in metres, and named per-point dimensions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from pointprior.data.class_index import MAX_CODE
from pointprior.runtime.errors import InputError, format_unknown_name

MAX_POINTS = 100_000_000

# PDAL's and CloudCompare's names of LAS dimensions that differ from laspy's by more than case and separators.
_DIMENSION_SYNONYMS = {"withheldflag": "withheld", "overlapflag": "overlap", "infrared": "nir", "nearinfrared": "nir"}


def normalize_dimension_name(name: str) -> str:
    """Return a key that is equal for variants such as `return_number`, `ReturnNumber` and `Return Number`."""
    key = name.lower().replace("_", "").replace(" ", "")
    return _DIMENSION_SYNONYMS.get(key, key)


class SourceRecords(Protocol):
    """The point records as they were read, from which a writer copies all unmodified data bit for bit."""

    @property
    def xyz(self) -> np.ndarray:
        """The coordinates in the file's units."""

    def select(self, points: np.ndarray | slice) -> SourceRecords:
        """Return the records of `points`: a mask, indices or a slice."""


class _LazySelection(Mapping[str, np.ndarray]):
    """Indexes each dimension on first access, because a file or a host may have to decode it first."""

    def __init__(self, cloud: Cloud, points: np.ndarray | slice) -> None:
        self._cloud = cloud
        self._points = points if isinstance(points, slice) else np.array(points)
        self._cache: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._cache:
            if name not in self._list_names():
                raise KeyError(name)
            self._cache[name] = self._cloud[name][self._points]
        return self._cache[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._list_names())

    def __len__(self) -> int:
        return len(self._list_names())

    def _list_names(self) -> list[str]:
        return [name for name in self._cloud.attributes if name not in self._cloud.dropped_dimensions]


@dataclass(frozen=True, eq=False)
class Cloud:
    """An immutable point cloud.

    `Cloud(xyz, {"intensity": values})` creates one from arrays, and `pointprior.read` from a file. `cloud[name]`
    returns a dimension, and `name in cloud` tests for one. Both ignore case, spaces and underscores in `name`.

    Raises:
        InputError: `xyz` is not a finite array of shape (point count, 3), or has more than `MAX_POINTS` rows.
    """

    xyz: np.ndarray
    """The coordinates in metres, as float64 of shape (point count, 3)."""
    attributes: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The initial values of each dimension, by name. Use `cloud[name]` for the current values."""
    name: str = "the cloud"
    """The name of the cloud in messages."""
    notes: tuple[str, ...] = ()
    """The assumptions that were made while reading, for the report."""
    source_records: SourceRecords | None = field(default=None, repr=False)
    """The records of the file that the cloud was read from."""
    modified_dimensions: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    """The dimensions that `with_attributes` has set."""
    provenance: Mapping[str, Any] | None = field(default=None, repr=False)
    """The command, model and options that produced the cloud."""
    dropped_dimensions: frozenset[str] = field(default=frozenset(), repr=False)
    """The dimensions that `without_dimensions` has removed. Writers do not copy them from `source_records`."""

    def __post_init__(self) -> None:
        xyz = np.asarray(self.xyz, np.float64)
        if xyz.ndim != 2 or xyz.shape[1] != 3:
            raise InputError(f"{self.name}: `xyz` has shape {xyz.shape}; give one row of x, y, z per point")
        if len(xyz) > MAX_POINTS:
            raise InputError(f"{self.name}: has {len(xyz):,} points, more than {MAX_POINTS:,}; split it into tiles")
        if not np.isfinite(xyz.sum()):
            raise InputError(f"{self.name}: some coordinates are NaN or infinite; remove those points")
        object.__setattr__(self, "xyz", xyz)

    def __len__(self) -> int:
        return len(self.xyz)

    def __contains__(self, name: str) -> bool:
        return self.resolve_dimension_name(name) is not None

    def __getitem__(self, name: str) -> np.ndarray:
        resolved_name = self.require_dimension(name)
        source = self.modified_dimensions if resolved_name in self.modified_dimensions else self.attributes
        values = np.asarray(source[resolved_name])
        if values.shape[:1] != (len(self),):
            raise InputError(
                f"{self.name}: dimension '{resolved_name}' has {values.size} values for {len(self)} points; "
                "give one value per point"
            )
        return values

    @property
    def dimensions(self) -> list[str]:
        """The names of the dimensions, without the coordinates."""
        initial_names = [name for name in self.attributes if name not in self.dropped_dimensions]
        return list(dict.fromkeys([*initial_names, *self.modified_dimensions]))

    @property
    def labels(self) -> np.ndarray:
        """The class code of each point as uint8; all 0 if the cloud has no `classification` dimension."""
        if "classification" not in self:
            return np.zeros(len(self), np.uint8)
        values = self["classification"]
        if values.dtype == np.uint8:
            return np.ascontiguousarray(values)
        requirement = f"{self.name}: class codes must be integers from 0 to {MAX_CODE}"
        if values.dtype.kind not in "biuf":
            raise InputError(f"{requirement}, got values of type {values.dtype}; map them first")
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.uint8)
        invalid_values = values[codes != values]
        if invalid_values.size:
            raise InputError(f"{requirement}, got {invalid_values[0]}; map them first")
        return codes

    def resolve_dimension_name(self, name: str) -> str | None:
        """Return this cloud's spelling of the dimension `name`, or `None` if it has no such dimension."""
        dimensions = self.dimensions
        if name in dimensions:
            return name
        key = normalize_dimension_name(name)
        for dimension in dimensions:
            if normalize_dimension_name(dimension) == key:
                return dimension
        return None

    def require_dimension(self, name: str) -> str:
        """Return this cloud's spelling of the dimension `name`. Raise `InputError` if it has no such dimension."""
        resolved_name = self.resolve_dimension_name(name)
        if resolved_name is None:
            raise InputError(f"{self.name}: {format_unknown_name('dimension', name, self.dimensions)}")
        return resolved_name

    def get_flag_mask(self, name: str) -> np.ndarray:
        """Return where the dimension `name` is nonzero and not NaN; all `False` if the cloud lacks it."""
        if name not in self:
            return np.zeros(len(self), bool)
        return np.abs(self[name]) > 0

    def with_attributes(self, values: Mapping[str, np.ndarray]) -> Cloud:
        """Return a cloud in which each dimension in `values`, an array by name, is added or replaced."""
        modified_dimensions = dict(self.modified_dimensions)
        for name, array in values.items():
            modified_dimensions[self.resolve_dimension_name(name) or name] = array
        return replace(self, modified_dimensions=modified_dimensions)

    def without_dimensions(self, names: Iterable[str]) -> Cloud:
        """Return a cloud without the dimensions `names`. Names that the cloud lacks are ignored."""
        resolved_names = {self.resolve_dimension_name(name) for name in names}
        dropped_names = {name for name in resolved_names if name is not None}
        remaining = {name: array for name, array in self.modified_dimensions.items() if name not in dropped_names}
        return replace(self, modified_dimensions=remaining, dropped_dimensions=self.dropped_dimensions | dropped_names)

    def select(self, points: np.ndarray | slice) -> Cloud:
        """Return a cloud of `points`: a boolean mask, an array of indices or a slice."""
        return replace(
            self,
            xyz=self.xyz[points],
            attributes=_LazySelection(self, points),
            modified_dimensions={name: array[points] for name, array in self.modified_dimensions.items()},
            source_records=None if self.source_records is None else self.source_records.select(points),
        )
