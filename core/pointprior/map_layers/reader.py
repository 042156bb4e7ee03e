"""The two calls that load GDAL, PROJ and GEOS. Their arguments and results are plain data; see `isolation`."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointprior.io.crs import Crs
from pointprior.knowledge.map_layers import DTM_LAYER, MapLayer
from pointprior.map_layers.source import LayerSource

if TYPE_CHECKING:
    from pointprior.map_layers.georeference import Bounds, CloudExtent
    from pointprior.map_layers.raster import DtmLayer
    from pointprior.map_layers.vector import VectorLayer


class LayerRequest(NamedTuple):
    source: LayerSource
    settings: MapLayer
    max_distance: float
    """The largest distance to a vector layer, in metres, that must be exact."""


class CloudSample(NamedTuple):
    """What opening a layer needs to know of a dataset."""

    name: str
    crs: Crs
    projection_origin: np.ndarray | None
    bounds: Bounds | None
    xyz: np.ndarray


class OpenedLayer(NamedTuple):
    state: bytes
    """The pickled `VectorLayer` or `DtmLayer`. Only `sample_layers` loads it, since that imports the libraries."""
    files: list[Path]
    notes: tuple[str, ...]


def open_layers(requests: Sequence[LayerRequest], cloud: CloudSample) -> dict[str, OpenedLayer]:
    """Check each layer against the cloud. Raises `InputError` for one that cannot be used."""
    from pointprior.map_layers.georeference import CloudExtent

    extent = CloudExtent(cloud.name, cloud.crs, cloud.projection_origin, cloud.bounds)
    layers = [_open_layer(request, extent, cloud.xyz) for request in requests]
    return {layer.source.name: OpenedLayer(pickle.dumps(layer), layer.files, layer.notes) for layer in layers}


def sample_layers(layers: Mapping[str, OpenedLayer], xyz: np.ndarray) -> dict[str, np.ndarray]:
    """Return the features of all `layers` at `xyz`, by name."""
    features: dict[str, np.ndarray] = {}
    for layer in layers.values():
        features |= pickle.loads(layer.state).sample(xyz)
    return features


def _open_layer(request: LayerRequest, cloud: CloudExtent, sample_xyz: np.ndarray) -> VectorLayer | DtmLayer:
    if request.source.name == DTM_LAYER:
        from pointprior.map_layers.raster import DtmLayer

        return DtmLayer.open(request.source, request.settings, cloud, sample_xyz)
    from pointprior.map_layers.vector import VectorLayer

    return VectorLayer.open(request.source, request.settings, cloud, request.max_distance)
