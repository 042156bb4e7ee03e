"""Sources of points, and the records that a cloud keeps of its file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.crs import Crs, Units, infer_units, parse_units
from pointprior.io.crs.inference import INFERENCE_POINT_COUNT
from pointprior.io.options import ReadOptions
from pointprior.runtime.errors import InputError

CHUNK_POINTS = 1_000_000

# Larger coordinates are no-data sentinels, such as the smallest float32.
_MAX_COORDINATE = 1e12
_MAX_CAUSE_LENGTH = 120


@dataclass(frozen=True, eq=False)
class FileMetadata:
    """What applies to all the points of a file."""

    crs: Crs = field(default_factory=Crs)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    projection_origin: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class FileRecords(ABC):
    """Base class of the `Cloud.source_records` of every format."""

    metadata: FileMetadata = field(default_factory=FileMetadata, kw_only=True)

    @property
    @abstractmethod
    def xyz(self) -> np.ndarray:
        """The coordinates in the file's units, as a new float64 array."""

    def select(self, points: np.ndarray | slice) -> FileRecords:
        """Return the records of `points`. By default only the coordinates remain, not the file's layout."""
        return FileCoordinates(self.xyz[points], metadata=self.metadata)


@dataclass(frozen=True, eq=False)
class FileCoordinates(FileRecords):
    """The records of a file whose layout cannot be written again."""

    coordinates: np.ndarray

    @property
    def xyz(self) -> np.ndarray:
        return np.array(self.coordinates, np.float64)

    def select(self, points: np.ndarray | slice) -> FileCoordinates:
        return replace(self, coordinates=self.coordinates[points])


type RecordChunk = tuple[FileRecords, Mapping[str, np.ndarray]]
"""The records of consecutive points, and their dimensions by name."""


def create_georeferenced_cloud(
    file_xyz: np.ndarray,
    attributes: Mapping[str, np.ndarray],
    name: str,
    crs: Crs,
    provenance: Mapping[str, Any] | None = None,
) -> Cloud:
    """Return a host's points as a cloud in metres that knows its CRS. `file_xyz` is in `crs.units`."""
    projection_origin = np.array(file_xyz[0], np.float64) if len(file_xyz) else None
    records = FileCoordinates(file_xyz, metadata=FileMetadata(crs, provenance or {}, projection_origin))
    xyz = crs.units.to_metres(records.xyz, projection_origin)
    return Cloud(xyz, attributes, name, crs.units.notes, records, provenance=provenance)


def get_file_xyz(cloud: Cloud) -> np.ndarray:
    """Return the coordinates of `cloud` in the units of its file."""
    return cloud.xyz if cloud.source_records is None else cloud.source_records.xyz


def get_file_metadata(cloud: Cloud) -> FileMetadata:
    """Return the metadata of the file of `cloud`. A cloud that was created from arrays is in metres, without a CRS."""
    if isinstance(cloud.source_records, FileRecords):
        return cloud.source_records.metadata
    return FileMetadata(Crs(units=Units(is_assumed=True)))


def get_crs(cloud: Cloud) -> Crs:
    return get_file_metadata(cloud).crs


def get_provenance(cloud: Cloud) -> Mapping[str, Any]:
    """Return the provenance of `cloud`, or else the record in its file; {} if there is neither."""
    return get_file_metadata(cloud).provenance if cloud.provenance is None else cloud.provenance


class Source(ABC):
    """Points that can be read in chunks, any number of times.

    Attributes:
        name: The name of the source in messages.
        point_count: The number of points.
        provenance: The record of the last pointprior run on these points; {} if there is none.
    """

    name: str
    point_count: int
    provenance: Mapping[str, Any]

    @property
    @abstractmethod
    def crs(self) -> Crs:
        """The CRS, with the units in effect."""

    @abstractmethod
    def read_chunks(self, chunk_size: int) -> Iterator[Cloud]:
        """Yield the points in order, `chunk_size` at a time. An empty source yields one empty cloud."""

    def get_bounds(self) -> np.ndarray | None:
        """Return the minimum and the maximum in file coordinates, with shape (2, 3); None if there are no points."""
        if not self.point_count:
            return None
        corners = []
        for chunk in self.read_chunks(CHUNK_POINTS):
            xyz = get_file_xyz(chunk)
            corners += [xyz.min(axis=0), xyz.max(axis=0)]
        return np.array([np.min(corners, axis=0), np.max(corners, axis=0)])

    def get_output_columns(self, output: Path) -> tuple[str, ...]:
        """Return the `columns` option that reads `output`, which was written from this source."""
        return ()


class CloudSource(Source):
    """A cloud in memory."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.name = cloud.name
        self.point_count = len(cloud)
        self.provenance = get_provenance(cloud)

    @property
    def crs(self) -> Crs:
        return get_crs(self.cloud)

    def read_chunks(self, chunk_size: int) -> Iterator[Cloud]:
        if self.point_count <= chunk_size:
            yield self.cloud
            return
        for start in range(0, self.point_count, chunk_size):
            yield self.cloud.select(slice(start, start + chunk_size))


class FileSource(Source):
    """Base class of the readers. It converts coordinates to metres, and translates exceptions to `InputError`.

    A subclass validates the file and sets `point_count` in `__init__`, and implements `read_records`.

    Attributes:
        notes: The defects that were tolerated in the file.
        projection_origin: See `Units.to_metres`. If None, it becomes the first point.
    """

    def __init__(self, path: Path, options: ReadOptions, projection_origin: np.ndarray | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.options = options
        self.projection_origin = projection_origin
        self.provenance = {}
        self.notes: list[str] = []
        self._crs: Crs | None = None

    @abstractmethod
    def read_records(self, chunk_size: int) -> Generator[RecordChunk]:
        """Yield at least one chunk, in file order."""

    def read_declared_crs(self) -> Crs:
        """Return the CRS that the file states. Its units are ignored if the `units` option is set."""
        return Crs()

    @property
    def crs(self) -> Crs:
        return self._resolve_crs(None)

    def read_chunks(self, chunk_size: int) -> Iterator[Cloud]:
        start = 0
        with closing(self.read_records(chunk_size)) as chunks:
            for records, dimensions in chunks:
                xyz = records.xyz
                self._check_coordinates(xyz, start)
                start += len(xyz)
                if self.projection_origin is None and len(xyz):
                    self.projection_origin = xyz[0].copy()
                crs = self._resolve_crs(xyz)
                with self.translate_errors():
                    xyz = crs.units.to_metres(xyz, self.projection_origin)
                xyz.flags.writeable = False  # the writers use the source records, so an edit here would be lost
                metadata = FileMetadata(crs, self.provenance, self.projection_origin)
                notes = (*crs.units.notes, *self.notes)
                yield Cloud(xyz, dimensions, self.name, notes, replace(records, metadata=metadata))

    @contextmanager
    def translate_errors(self, *parser_errors: type[Exception]) -> Iterator[None]:
        """Raise `InputError`, with the path as a prefix, for an `InputError`, an `OSError` or a parser error."""
        try:
            yield
        except InputError as error:
            if str(error.args[0]).startswith(f"{self.path}: "):
                raise
            raise InputError(f"{self.path}: {error}") from None
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or error}; check the path") from None
        except parser_errors as error:
            cause = str(error).split("\n")[0][:_MAX_CAUSE_LENGTH] or "unexpected end of file"
            format_name = self.path.suffix[1:].upper() or "LAS"
            raise InputError(
                f"{self.path}: truncated, damaged or not {format_name} ({cause}); copy or export it again"
            ) from None

    def _resolve_crs(self, leading_xyz: np.ndarray | None) -> Crs:
        """Return the CRS. `leading_xyz` are the first points of the file, if the caller has read them."""
        if self._crs is None:
            with self.translate_errors():
                crs = self.read_declared_crs()
                if self.options.units:
                    crs = crs.with_units(parse_units(self.options.units))
            if crs.units.is_assumed:
                if leading_xyz is None or len(leading_xyz) < min(self.point_count, INFERENCE_POINT_COUNT):
                    with closing(self.read_records(INFERENCE_POINT_COUNT)) as chunks:
                        leading_xyz = next(chunks)[0].xyz
                    self._check_coordinates(leading_xyz, 0)
                crs = crs.with_units(infer_units(leading_xyz, crs.units, self.name, self.point_count))
            self._crs = crs
        return self._crs

    def _check_coordinates(self, xyz: np.ndarray, start: int) -> None:
        if xyz.min(initial=0) >= -_MAX_COORDINATE and xyz.max(initial=0) <= _MAX_COORDINATE:
            return
        index, axis = np.argwhere(~(np.abs(xyz) <= _MAX_COORDINATE))[0]
        raise InputError(
            f"{self.path}: point {start + index + 1:,} has {'xyz'[axis]} = {xyz[index, axis]:g}, which is a no-data "
            "value and not a coordinate; remove the points whose coordinates are missing, NaN or infinite"
        )
