"""Reads a DTM by window, and measures each point's height above it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyproj
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from pointprior.io.crs import METRES_PER_UNIT
from pointprior.knowledge.map_layers import DEFAULT_DTM_ACCURACY, DTM_LAYER, DTM_RELIEF, MapLayer, get_layer_feature
from pointprior.map_layers.dtm_alignment import DtmAlignment, align_dtm
from pointprior.map_layers.georeference import (
    CloudExtent,
    Georeference,
    compute_bounds,
    parse_layer_crs,
    split_into_blocks,
)
from pointprior.map_layers.source import LayerSource

_MAX_WINDOW_PIXELS = 1024  # per side
_MIN_IMAGE_BANDS = 3
# No terrain is this high or low in metres, feet or centimetres. Files often leave their no-data value undeclared.
_MAX_ABSOLUTE_VALUE = 1e6
_COMMON_NO_DATA_VALUES = (-9999, -32767, -32768, -99999, -999999)


class _DtmValues(NamedTuple):
    """In the unit of the DTM; NaN where it has no data."""

    elevations: np.ndarray
    reliefs: np.ndarray
    """The range of the four pixels that each elevation is interpolated from."""


@dataclass(frozen=True, eq=False)
class DtmLayer:
    source: LayerSource
    georeference: Georeference
    alignment: DtmAlignment
    files: list[Path]
    """With the tiles of a mosaic."""
    notes: tuple[str, ...]

    @classmethod
    def open(cls, source: LayerSource, settings: MapLayer, cloud: CloudExtent, sample_xyz: np.ndarray) -> Self:
        """Check the DTM, and estimate its height unit and datum offset from `sample_xyz`, a sample of the cloud.

        Raises:
            InputError: The raster is unreadable, empty or elsewhere, lacks a CRS, or is not the cloud's terrain.
        """
        if source.selector is not None:
            raise source.create_error("is a raster, which has no named layers", "give only its path")
        with _open_dataset(source) as dataset:
            _check_dataset(source, dataset)
            crs = parse_layer_crs(source, settings.crs or (dataset.crs.to_wkt() if dataset.crs else None))
            corners = [(column, row) for column in (0, dataset.width) for row in (0, dataset.height)]
            extent = compute_bounds(_apply_transform(dataset.transform, np.array(corners, float)))
            declared_unit = _get_declared_unit(dataset.units[0], crs)
            files = [path for path in map(Path, dataset.files) if path.is_file()]
        georeference = Georeference.resolve(source, crs, cloud)
        georeference.check_overlap(source, extent)

        elevations = _read_values(source, georeference, sample_xyz).elevations
        accuracy = settings.accuracy or DEFAULT_DTM_ACCURACY
        alignment = align_dtm(source, sample_xyz, elevations, declared_unit, accuracy)
        files = list(dict.fromkeys([*source.list_files(), *files]))
        return cls(source, georeference, alignment, files, (*georeference.notes, *alignment.notes))

    def sample(self, xyz: np.ndarray) -> dict[str, np.ndarray]:
        """Return each point's height above the DTM and the DTM's local relief, in metres; NaN without data."""
        values = _read_values(self.source, self.georeference, xyz)
        heights = xyz[:, 2] - self.alignment.to_metres(values.elevations)
        reliefs = values.reliefs * self.alignment.metres_per_unit
        return {get_layer_feature(DTM_LAYER).name: heights.astype(np.float32), DTM_RELIEF: reliefs.astype(np.float32)}


@contextmanager
def _open_dataset(source: LayerSource) -> Iterator[rasterio.DatasetReader]:
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            dataset = rasterio.open(source.path)
        with dataset:
            yield dataset
    except RasterioError as error:
        raise source.create_read_error(error, "give a raster such as a GeoTIFF, or a VRT of several") from None


def _check_dataset(source: LayerSource, dataset: rasterio.DatasetReader) -> None:
    if not dataset.count:
        raise source.create_error("has no band of its own", "export the elevations to a GeoTIFF")
    if dataset.count >= _MIN_IMAGE_BANDS and dataset.dtypes[0] == "uint8":
        raise source.create_error("is a colour image", "give a raster of elevations")
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        raise source.create_error("is not georeferenced", "add its world file, or export it again")


def _get_declared_unit(band_unit: str | None, crs: pyproj.CRS | None) -> float | None:
    """Return the metres per height unit that the band or the vertical CRS states."""
    unit_name = (band_unit or "").lower()
    if unit_name in ("m", "metre", "meter", "metres", "meters"):
        return 1.0
    if "ft" in unit_name or "foot" in unit_name or "feet" in unit_name:
        return METRES_PER_UNIT["us-ft" if "us" in unit_name else "ft"]
    vertical_axes = [axis for axis in crs.axis_info if axis.direction == "up"] if crs else []
    return vertical_axes[0].unit_conversion_factor if vertical_axes else None


def _apply_transform(transform: rasterio.Affine, xy: np.ndarray) -> np.ndarray:
    x = transform.a * xy[:, 0] + transform.b * xy[:, 1] + transform.c
    y = transform.d * xy[:, 0] + transform.e * xy[:, 1] + transform.f
    return np.column_stack([x, y])


def _read_values(source: LayerSource, georeference: Georeference, xyz: np.ndarray) -> _DtmValues:
    values = _DtmValues(np.full(len(xyz), np.nan), np.full(len(xyz), np.nan))
    with _open_dataset(source) as dataset, np.errstate(invalid="ignore"):
        pixels = _apply_transform(~dataset.transform, georeference.to_layer(xyz[:, :2]))
        size = np.array([dataset.width, dataset.height])
        inside_indices = np.flatnonzero(((pixels >= 0) & (pixels <= size)).all(axis=1))
        # A pixel's value applies at its centre.
        centres = np.clip(pixels[inside_indices] - 0.5, 0, size - 1)
        for block in split_into_blocks(centres, _MAX_WINDOW_PIXELS):
            block_values = _interpolate_window(dataset, centres[block])
            values.elevations[inside_indices[block]] = block_values.elevations
            values.reliefs[inside_indices[block]] = block_values.reliefs
    return values


def _interpolate_window(dataset: rasterio.DatasetReader, centres: np.ndarray) -> _DtmValues:
    """Interpolate bilinearly at fractional (column, row) indices. A missing one of the four pixels gives NaN."""
    lower = centres.astype(np.int64)
    upper = np.minimum(lower + 1, [dataset.width - 1, dataset.height - 1])
    fractions = centres - lower
    start = lower.min(axis=0)
    width, height = upper.max(axis=0) - start + 1
    grid = dataset.read(1, window=Window(start[0], start[1], width, height), masked=True, out_dtype=float).filled(
        np.nan
    )
    grid[(np.abs(grid) >= _MAX_ABSOLUTE_VALUE) | np.isin(grid, _COMMON_NO_DATA_VALUES)] = np.nan
    grid = grid * dataset.scales[0] + dataset.offsets[0]

    left, top = (lower - start).T
    right, bottom = (upper - start).T
    corners = np.array([grid[top, left], grid[top, right], grid[bottom, left], grid[bottom, right]])
    top_values = corners[0] + fractions[:, 0] * (corners[1] - corners[0])
    bottom_values = corners[2] + fractions[:, 0] * (corners[3] - corners[2])
    return _DtmValues(top_values + fractions[:, 1] * (bottom_values - top_values), np.ptp(corners, axis=0))
