"""LAS point records in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import laspy
import numpy as np

from pointprior.io.las.extra_bytes import ExtraDimension
from pointprior.io.las.header import RawLasHeader
from pointprior.io.source import FileRecords

RAW_AXES = ("X", "Y", "Z")


class PointLayout:
    """A point format, followed by extra dimensions."""

    def __init__(self, format_id: int, extra_dimensions: Sequence[ExtraDimension] = ()) -> None:
        self.format_id = format_id
        self.point_format = laspy.PointFormat(format_id)
        self.standard_size: int = self.point_format.size
        self.standard_names = [name for name in self.point_format.dimension_names if name not in RAW_AXES]
        self.extra_dimensions = {dimension.name: dimension for dimension in extra_dimensions}
        extra_fields = [(dimension.name, dimension.dtype) for dimension in extra_dimensions]
        self.dtype = np.dtype(self.point_format.dtype().descr + extra_fields)

    @property
    def reserved_names(self) -> list[str]:
        """The names that no extra dimension can have: the standard dimensions and the bytes that pack them."""
        return [*self.point_format.dimension_names, *self.point_format.dtype().names]

    def read_dimension(self, records: np.ndarray, name: str) -> np.ndarray:
        if name in self.extra_dimensions:
            return self.extra_dimensions[name].decode(records[name])
        return np.asarray(laspy.PackedPointRecord(records, self.point_format)[name])

    def write_standard_dimension(self, records: np.ndarray, name: str, values: np.ndarray) -> None:
        is_bit_field = self.point_format.dimension_by_name(name).kind == laspy.DimensionKind.BitField
        if len(records):
            laspy.PackedPointRecord(records, self.point_format)[name] = (
                values.astype(np.uint8) if is_bit_field else values
            )


@dataclass(frozen=True, eq=False)
class LasPoints(FileRecords):
    """The source records of a cloud from a LAS file.

    Attributes:
        records: A structured array of type `layout.dtype`.
        path: The file, beside which external waveforms are.
        is_selection: Whether points may have been removed or reordered.
    """

    raw_header: RawLasHeader
    layout: PointLayout
    records: np.ndarray
    path: Path | None = None
    is_selection: bool = False

    @property
    def xyz(self) -> np.ndarray:
        scales = self.raw_header.get_array("scales")
        offsets = self.raw_header.get_array("offsets")
        xyz = np.empty((len(self.records), 3))
        with np.errstate(over="ignore"):
            for axis, name in enumerate(RAW_AXES):
                xyz[:, axis] = self.records[name] * scales[axis] + offsets[axis]
        return xyz

    def select(self, points: np.ndarray | slice) -> LasPoints:
        return replace(self, records=self.records[points], is_selection=True)


class LasDimensions(Mapping[str, np.ndarray]):
    """The dimensions of point records, each decoded on access as a read-only array."""

    def __init__(self, layout: PointLayout, records: np.ndarray) -> None:
        self._layout = layout
        self._records = records
        self._names = [*layout.standard_names, *layout.extra_dimensions]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        values = self._layout.read_dimension(self._records, name).view()
        values.flags.writeable = False
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
