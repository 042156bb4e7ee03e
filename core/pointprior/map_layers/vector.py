"""Reads a vector layer by window, and measures each point's distance to its features."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from pointprior.knowledge.map_layers import STANDARD_LAYERS, MapLayer, get_coverage_name, get_layer_feature
from pointprior.map_layers.distance import compute_signed_distances
from pointprior.map_layers.georeference import (
    Bounds,
    CloudExtent,
    Georeference,
    compute_bounds,
    parse_layer_crs,
    split_into_blocks,
)
from pointprior.map_layers.source import LayerSource

_MAX_WINDOW_WIDTH = 4000.0  # metres
_WINDOW_MARGIN = 1.0  # metres beyond the largest distance, so that the edges that clipping adds are never the nearest
_SEGMENTS_PER_WINDOW = 64  # a long straight edge is a curve in another CRS
_INSPECTED_FEATURE_COUNT = 1000
_POLYGON_DIMENSION = 2
_MIN_RING_VERTICES = 4


@dataclass(frozen=True, eq=False)
class VectorLayer:
    source: LayerSource
    georeference: Georeference
    extent: Bounds
    max_distance: float
    """Larger distances, in metres, are reported as this one."""
    notes: tuple[str, ...]

    @classmethod
    def open(cls, source: LayerSource, settings: MapLayer, cloud: CloudExtent, max_distance: float) -> Self:
        """Check the layer without reading more than a sample of its features.

        Raises:
            InputError: The layer is unreadable, empty or elsewhere, or lacks a CRS or the polygons that it needs.
        """
        with _translate_errors(source):
            source = source._replace(selector=_select_layer(source))
            info = pyogrio.read_info(source.path, layer=source.selector, force_total_bounds=True)
        extent = info["total_bounds"]
        if info["features"] == 0 or extent is None or not np.isfinite(extent).all():
            raise source.create_error("is empty", "give a layer with features, or leave it out")
        georeference = Georeference.resolve(source, parse_layer_crs(source, settings.crs or info["crs"]), cloud)
        georeference.check_overlap(source, extent)

        notes = georeference.notes
        if cloud.bounds is not None:
            window = georeference.compute_window(cloud.bounds, max_distance)
            geometries = _read_geometries(source, window, _INSPECTED_FEATURE_COUNT)
            if not len(geometries):
                notes += (f"the map layer `{source.name}` has no feature in the area of the cloud",)
            elif source.name in STANDARD_LAYERS and not len(_extract_polygons(geometries)):
                raise source.create_error(
                    f"has {geometries[0].geom_type} features, not polygons",
                    "give outlines, or buffer these features in a GIS",
                )
        return cls(source, georeference, extent, max_distance, notes)

    @property
    def files(self) -> list[Path]:
        return self.source.list_files()

    def sample(self, xyz: np.ndarray) -> dict[str, np.ndarray]:
        """Return each point's signed distance in metres, and whether it is within the layer's extent."""
        distances = np.full(len(xyz), self.max_distance, np.float32)
        coverage_mask = np.zeros(len(xyz), bool)
        for indices in split_into_blocks(xyz[:, :2], _MAX_WINDOW_WIDTH):
            xy = xyz[indices, :2]
            window = self.georeference.compute_window(compute_bounds(xy), self.max_distance + _WINDOW_MARGIN)
            if window is None:
                continue
            geometries = _read_geometries(self.source, window)
            if self.source.name in STANDARD_LAYERS:
                geometries = _extract_polygons(geometries)
            distances[indices] = compute_signed_distances(self._to_metres(geometries, window), xy, self.max_distance)
            # The extent of one point or of one straight line has no area.
            for extent in self._to_metres(_repair_geometries(np.array([shapely.box(*self.extent)])), window):
                coverage_mask[indices] = shapely.contains_xy(extent, xy)
        name = self.source.name
        return {get_layer_feature(name).name: distances, get_coverage_name(name): coverage_mask}

    def _to_metres(self, geometries: np.ndarray, window: Bounds) -> np.ndarray:
        """Clip `geometries` to `window`, and convert them to the cloud's metres."""
        # `clip_by_rect` is faster, but fails on some slivers.
        geometries = shapely.intersection(geometries, shapely.box(*window))
        geometries = geometries[~shapely.is_empty(geometries)]
        geometries = shapely.segmentize(geometries, (window[2] - window[0]) / _SEGMENTS_PER_WINDOW)
        return _repair_geometries(shapely.transform(geometries, self.georeference.to_metres))


@contextmanager
def _translate_errors(source: LayerSource) -> Iterator[None]:
    try:
        yield
    except (DataSourceError, DataLayerError, OSError, UnicodeError) as error:
        raise source.create_read_error(error, "give a vector file such as a GeoPackage or a Shapefile") from None


def _select_layer(source: LayerSource) -> str:
    """Return the name of the selected layer, of the only spatial one, or of the one that is named like the option."""
    layers = pyogrio.list_layers(source.path).tolist()
    names = [name for name, geometry_type in layers if geometry_type is not None]
    if not names:
        raise source.create_error("has no layer with geometries", "give a vector file with features")
    if source.selector is None:
        matches = names if len(names) == 1 else [name for name in names if name.lower() == source.name]
        cause = f"has {len(names)} layers"
    else:
        matches = [name for index, (name, _) in enumerate(layers) if source.selector in (index, name) and name in names]
        cause = f"has no layer {source.selector!r}"
    if not matches:
        remedy = f"choose one of {', '.join(names)}, as in '{source.path.name}|layername={names[0]}'"
        raise source.create_error(cause, remedy)
    return str(matches[0])


def _read_geometries(source: LayerSource, window: Bounds | None, max_count: int | None = None) -> np.ndarray:
    """Return the valid geometries of the features that intersect `window`. The file's spatial index finds them."""
    if window is None:
        return np.empty(0, object)
    with _translate_errors(source):
        _, _, wkb, _ = pyogrio.raw.read(
            source.path, layer=source.selector, columns=[], force_2d=True, bbox=window, max_features=max_count
        )
    return _repair_geometries(shapely.from_wkb(wkb, on_invalid="fix"))


def _repair_geometries(geometries: np.ndarray) -> np.ndarray:
    """Return valid single-part geometries. Cadastral outlines often intersect themselves."""
    geometries = geometries[~shapely.is_missing(geometries)]
    invalid_mask = ~shapely.is_valid(geometries)
    geometries[invalid_mask] = shapely.make_valid(geometries[invalid_mask], method="structure")
    # A collection may contain multi-part geometries.
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return parts[~shapely.is_empty(parts)]


def _extract_polygons(geometries: np.ndarray) -> np.ndarray:
    """Return the polygons, and those that closed lines enclose: CAD drawings store outlines as lines."""
    polygons = geometries[shapely.get_dimensions(geometries) == _POLYGON_DIMENSION]
    rings = geometries[shapely.is_closed(geometries) & (shapely.get_num_points(geometries) >= _MIN_RING_VERTICES)]
    enclosed = _repair_geometries(np.array([shapely.Polygon(ring.coords) for ring in rings], object))
    return np.concatenate([polygons, enclosed[shapely.get_dimensions(enclosed) == _POLYGON_DIMENSION]])
