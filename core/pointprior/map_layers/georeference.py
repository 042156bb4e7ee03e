"""Converts between a cloud's coordinates in metres and a layer's coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyproj

from pointprior.io.crs import Crs
from pointprior.map_layers.source import LayerSource
from pointprior.runtime.errors import InputError

type Bounds = tuple[float, float, float, float]
"""The minimum x and y, and the maximum x and y."""

_SAMPLES_PER_SIDE = 21  # a rectangle's sides are curved in another CRS
# Metres. A cloud that starts within this distance of a layer's extent may have points on its features.
_OVERLAP_TOLERANCE = 5.0


class CloudExtent(NamedTuple):
    """The location of a dataset."""

    name: str
    crs: Crs
    projection_origin: np.ndarray | None
    bounds: Bounds | None
    """In metres; `None` if there are no points."""


@dataclass(frozen=True, eq=False)
class Georeference:
    """The relation between one cloud and one layer. Its arrays have the shape (points, 2)."""

    cloud: CloudExtent
    layer_crs: pyproj.CRS | None
    """`None` if the layer is in the coordinates of the cloud's file."""
    notes: tuple[str, ...] = ()

    @classmethod
    def resolve(cls, source: LayerSource, layer_crs: pyproj.CRS | None, cloud: CloudExtent) -> Self:
        """Relate the two. A cloud without a CRS is taken to be in the layer's, since nothing else can locate it.

        Raises:
            InputError: Only the cloud has a CRS.
        """
        cloud_crs = pyproj.CRS(cloud.crs.wkt).to_2d() if cloud.crs.is_known else None
        if not _is_georeferenced(cloud_crs):
            return cls(cloud, None, (_describe_assumption(source, layer_crs, cloud),))
        assert cloud_crs is not None
        if layer_crs is None or not _is_georeferenced(layer_crs):
            raise source.create_error(
                f"has no CRS, but {cloud.name} is in {cloud_crs.name}",
                f"assign the layer's CRS in a GIS, or set `crs` under [map_layers.{source.name}] in a knowledge file",
            )
        layer_crs = layer_crs.to_2d()
        return cls(cloud, None if layer_crs.equals(cloud_crs, ignore_axis_order=True) else layer_crs)

    def to_layer(self, xy: np.ndarray) -> np.ndarray:
        """Convert metres to the layer's coordinates. A point outside the domain of its CRS becomes infinite."""
        file_xy = self.cloud.crs.units.from_metres(_add_zero_height(xy), self.cloud.projection_origin)[:, :2]
        return self._transform_coordinates(file_xy, "FORWARD")

    def to_metres(self, layer_xy: np.ndarray) -> np.ndarray:
        file_xyz = _add_zero_height(self._transform_coordinates(layer_xy, "INVERSE"))
        return self.cloud.crs.units.to_metres(file_xyz, self.cloud.projection_origin)[:, :2]

    def compute_window(self, bounds: Bounds, margin: float) -> Bounds | None:
        """Return the layer's rectangle around `bounds` plus `margin` metres; `None` if its CRS has no such place."""
        min_x, min_y, max_x, max_y = bounds
        x_values = np.linspace(min_x - margin, max_x + margin, _SAMPLES_PER_SIDE)
        y_values = np.linspace(min_y - margin, max_y + margin, _SAMPLES_PER_SIDE)
        layer_xy = self.to_layer(np.stack(np.meshgrid(x_values, y_values), axis=-1).reshape(-1, 2))
        layer_xy = layer_xy[np.isfinite(layer_xy).all(axis=1)]
        return compute_bounds(layer_xy) if len(layer_xy) else None

    def check_overlap(self, source: LayerSource, extent: Bounds) -> None:
        """Raise `InputError` unless the layer's `extent` overlaps the cloud."""
        if self.cloud.bounds is None:
            return
        window = self.compute_window(self.cloud.bounds, _OVERLAP_TOLERANCE)
        if window is not None and _has_overlap(window, extent):
            return
        cloud_window = self.compute_window(self.cloud.bounds, 0)
        cloud_location = f"covers {_format_bounds(cloud_window)}" if cloud_window else "is outside the layer's CRS"
        remedy = "check that both show the same area, and that each CRS is right"
        if self.notes:
            remedy = "the cloud has no CRS, so assign it one, or reproject the layer to the cloud's coordinates"
        raise source.create_error(
            f"does not overlap {self.cloud.name}: the layer covers {_format_bounds(extent)}, "
            f"and the cloud {cloud_location}",
            remedy,
        )

    @cached_property
    def _transformer(self) -> pyproj.Transformer:
        try:
            return pyproj.Transformer.from_crs(pyproj.CRS(self.cloud.crs.wkt).to_2d(), self.layer_crs, always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise InputError(
                f"{self.cloud.name}: its CRS cannot be converted to that of a map layer ({error}); "
                "reproject the layer to the cloud's CRS"
            ) from None

    def _transform_coordinates(self, xy: np.ndarray, direction: str) -> np.ndarray:
        if self.layer_crs is None:
            return xy
        return np.column_stack(self._transformer.transform(xy[:, 0], xy[:, 1], direction=direction))


def parse_layer_crs(source: LayerSource, text: str | None) -> pyproj.CRS | None:
    """Parse an authority code or WKT; return `None` if `text` is empty."""
    if not text:
        return None
    try:
        return pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        raise source.create_error(
            f"has the invalid `crs` {text[:60]!r}", "give an authority code such as EPSG:2154, or WKT"
        ) from None


def compute_bounds(xy: np.ndarray) -> Bounds:
    return float(xy[:, 0].min()), float(xy[:, 1].min()), float(xy[:, 0].max()), float(xy[:, 1].max())


def split_into_blocks(xy: np.ndarray, width: float) -> Iterator[np.ndarray]:
    """Yield the indices of the points in each occupied square, so that no window spans distant points."""
    if not len(xy):
        return
    min_x, min_y, max_x, max_y = compute_bounds(xy)
    if max(max_x - min_x, max_y - min_y) < width:
        yield np.arange(len(xy))
        return
    columns = (xy[:, 0] - min_x) // width
    rows = (xy[:, 1] - min_y) // width
    block_keys = columns * (rows.max() + 1) + rows
    order = np.argsort(block_keys, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(block_keys[order])) + 1)


def _is_georeferenced(crs: pyproj.CRS | None) -> bool:
    """A GeoPackage stores a missing CRS as an engineering CRS, or as a geographic one with this name."""
    return crs is not None and (crs.is_projected or crs.is_geographic) and not crs.name.startswith("Undefined")


def _describe_assumption(source: LayerSource, layer_crs: pyproj.CRS | None, cloud: CloudExtent) -> str:
    if layer_crs is None or not _is_georeferenced(layer_crs):
        return f"neither the cloud nor the map layer `{source.name}` has a CRS, so their coordinates are taken to match"
    note = f"the cloud has no CRS, so it is taken to be in that of the map layer `{source.name}`, {layer_crs.name}"
    axis = layer_crs.axis_info[0]
    if cloud.crs.units.is_assumed and axis.unit_conversion_factor != 1:
        note += f"; its unit is the {axis.unit_name}, so set `units`"
    return note


def _add_zero_height(xy: np.ndarray) -> np.ndarray:
    return np.column_stack([xy, np.zeros(len(xy))])


def _has_overlap(first: Bounds, second: Bounds) -> bool:
    overlaps_in_x = first[0] <= second[2] and second[0] <= first[2]
    overlaps_in_y = first[1] <= second[3] and second[1] <= first[3]
    return overlaps_in_x and overlaps_in_y


def _format_bounds(bounds: Bounds) -> str:
    min_x, min_y, max_x, max_y = bounds
    return f"x {min_x:.8g} to {max_x:.8g}, y {min_y:.8g} to {max_y:.8g}"
