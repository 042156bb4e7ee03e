"""A cloud in the host's memory. Each array is transferred when it is first used."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud, normalize_dimension_name
from pointprior.hosts.job import Job
from pointprior.io.crs import Crs, Units, infer_units, parse_crs, parse_units
from pointprior.io.las.points import LasPoints
from pointprior.io.options import ReadOptions
from pointprior.io.reading import open_source
from pointprior.io.source import create_georeferenced_cloud
from pointprior.knowledge.loader import parse_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.statistics import COLOUR_DIMENSIONS
from pointprior.runtime.errors import Cancelled, InputError
from pointprior.stages.provenance import get_recorded_scheme
from pointprior_cloudcompare.protocol import LABEL_FIELD, CloudDescription

_POLL_INTERVAL_SECONDS = 0.002
_SAMPLE_POINT_COUNT = 1000
_MAX_PRECISE_METRES = 100_000  # Beyond this, consecutive float32 values are about a centimetre apart.
_BOUNDS_TOLERANCE = 1.0  # in the file's units
_WKT_PREFIX = "System WKT: "
_NO_SHIFT_NOTE = "it was opened with no global shift, so its coordinates have lost precision; open it again with one"


class SourceHeader(NamedTuple):
    """What the header of the cloud's file states, and the host does not pass on."""

    crs: Crs
    point_format: int | None
    provenance: Mapping[str, Any]


class RemoteCloud(Mapping[str, np.ndarray]):
    """A mapping of the cloud's fields and colour channels."""

    def __init__(self, job: Job, index: int) -> None:
        self.job = job
        self.index = index
        self.description: CloudDescription = job.parameters["clouds"][index]
        self.name = self.description["name"]
        self.field_names = self.description["field_names"]
        self._arrays: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[str]:
        names = self.field_names
        if LABEL_FIELD in names:  # Another spelling would hold stale labels.
            names = [name for name in names if name == LABEL_FIELD or not _is_label_field(name)]
        colour_names = COLOUR_DIMENSIONS if self.description["has_colours"] else ()
        return iter(dict.fromkeys([*names, *colour_names]))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, name: object) -> bool:
        return name in list(iter(self))

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.field_names:
            values = self._fetch_array(f"field{self.field_names.index(name)}", array="field", field_name=name)
            # NaN is CloudCompare's missing value, as after a merge with a cloud that lacks the field.
            return np.nan_to_num(values) if _is_label_field(name) else values
        if name not in self:
            raise KeyError(name)
        return self._fetch_array("colours", array="colours")[:, COLOUR_DIMENSIONS.index(name)]

    @property
    def local_points(self) -> np.ndarray:
        return self._fetch_array("points", array="points")

    @cached_property
    def provenance(self) -> Mapping[str, Any]:
        """The record of the last run: in the host, or else in the cloud's file."""
        with suppress(TypeError, ValueError):
            return dict(json.loads(self.description["record"] or ""))
        return self._source_header.provenance if self._source_header else {}

    @cached_property
    def knowledge(self) -> Knowledge | None:
        """The knowledge of the last run."""
        text = self.provenance.get("knowledge")
        return parse_knowledge(text, f"the record of {self.name}") if isinstance(text, str) else None

    @property
    def scheme(self) -> ClassScheme:
        """The class scheme of the last run."""
        return get_recorded_scheme(self.provenance) or ClassScheme()

    @property
    def point_format(self) -> int | None:
        if self.description["point_format"] is None and self._source_header:
            return self._source_header.point_format
        return self.description["point_format"]

    @cached_property
    def crs(self) -> Crs:
        """The file's header has precedence, because CloudCompare exposes only a WKT in the first projection record."""
        if self._source_header and not self._source_header.crs.units.is_assumed:
            return self._source_header.crs
        projection = self.description["projection"] or ""
        return parse_crs(projection.partition(_WKT_PREFIX)[2].strip("\0"))

    @property
    def has_known_units(self) -> bool:
        return bool(self.description["units"]) or not self.crs.units.is_assumed

    def list_class_codes(self) -> list[int]:
        """Return the codes that the cloud's labels have."""
        cloud = Cloud(self.local_points, self, self.name)
        return np.flatnonzero(np.bincount(cloud.labels)).tolist() if LABEL_FIELD in cloud else []

    def load_cloud(self, units: str | None = None) -> Cloud:
        """Return the cloud in metres. `units` defaults to the user's last choice, and then to the CRS."""
        xyz = self.convert_to_global(self.local_points)
        resolved_units = self._resolve_units(units or self.description["units"], xyz)
        crs = Crs(self.crs.wkt, resolved_units)
        cloud = create_georeferenced_cloud(xyz, self, self.name, crs, self.provenance or None)
        max_local_metres = np.abs(self._sample_points()).max(initial=0) * resolved_units.horizontal
        if max_local_metres > _MAX_PRECISE_METRES * self.description["scale"]:
            return replace(cloud, notes=(*cloud.notes, _NO_SHIFT_NOTE))
        return cloud

    def convert_to_global(self, local_xyz: np.ndarray) -> np.ndarray:
        xyz = np.divide(local_xyz, self.description["scale"], dtype=np.float64)
        xyz -= self.description["shift"]
        return xyz

    def _resolve_units(self, units: str | None, xyz: np.ndarray) -> Units:
        return parse_units(units) if units else infer_units(xyz, self.crs.units, self.name)

    def _sample_points(self) -> np.ndarray:
        return self.local_points[:: len(self.local_points) // _SAMPLE_POINT_COUNT + 1]

    @cached_property
    def _source_header(self) -> SourceHeader | None:
        """None if the file is unknown or unreadable, or if the cloud has been moved or scaled out of its bounds."""
        path = self.description["source_path"]
        if path is None:
            return None
        try:
            source = open_source(path, ReadOptions())
            bounds = source.get_bounds()
            records = next(source.read_chunks(1)).source_records
        except InputError:
            return None
        xyz = self.convert_to_global(self._sample_points())
        if bounds is None or (xyz < bounds[0] - _BOUNDS_TOLERANCE).any() or (xyz > bounds[1] + _BOUNDS_TOLERANCE).any():
            return None
        point_format = records.layout.format_id if isinstance(records, LasPoints) else None
        return SourceHeader(source.crs, point_format, source.provenance)

    def _fetch_array(self, key: str, **request: str) -> np.ndarray:
        with self._lock:
            if key not in self._arrays:
                path = self.job.directory / f"cloud{self.index}-{key}.npy"
                self.job.send_request("read_array", cloud_index=self.index, file=path.name, **request)
                while not path.exists():
                    if self.job.is_cancelled:
                        raise Cancelled
                    time.sleep(_POLL_INTERVAL_SECONDS)
                # It is not memory-mapped, because Windows could not delete the file while the server lives.
                self._arrays[key] = np.load(path)
                self._arrays[key].flags.writeable = False
                path.unlink()
            return self._arrays[key]


def _is_label_field(name: str) -> bool:
    return normalize_dimension_name(name) == "classification"
