"""What a stage may know of its input before any point is processed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.data.point_records import records_to_cloud
from pointprior.io.crs import Crs
from pointprior.io.source import get_file_metadata, get_provenance


@dataclass(frozen=True, eq=False)
class CloudSchema:
    """The dimensions, history and CRS of an input."""

    cloud: Cloud
    """Any part of the input, possibly empty. A stage reads only its name and its dimensions' names and types."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """The record of the last pointprior run on the input; empty if there was none."""
    crs: Crs = field(default_factory=Crs)
    projection_origin: np.ndarray | None = None
    """With `crs.units`, it converts between a tile's metres and the file's coordinates."""

    @classmethod
    def create_empty(cls) -> Self:
        """Return the schema of an input that is not known yet."""
        return cls(Cloud(np.empty((0, 3)), name="the input"))

    @classmethod
    def from_cloud(cls, cloud: Cloud) -> Self:
        """Return the schema of a cloud, or of the file whose first chunk it is."""
        metadata = get_file_metadata(cloud)
        return cls(cloud, get_provenance(cloud), metadata.crs, metadata.projection_origin)

    def with_record_dimensions(self, records: np.ndarray) -> Self:
        """Return a small, picklable schema that has only the dimensions of `records`."""
        return replace(self, cloud=records_to_cloud(records[:0].copy(), self.cloud.name))
