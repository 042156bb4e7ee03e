"""Writes rasters, window by window, as cloud-optimised GeoTIFFs.

GDAL creates that layout only as a copy, so the windows go to a temporary tiled GeoTIFF first.
"""

import json
import shutil
import tempfile
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
import rasterio.windows
from rasterio._err import CPLE_BaseError

from pointprior.elevation.grid import Grid, Window
from pointprior.io.crs import METRES_PER_UNIT, Crs, create_crs
from pointprior.io.crs.units import is_same_unit
from pointprior.runtime.atomic_file import open_atomic_output, translate_write_errors
from pointprior.runtime.errors import StorageError
from pointprior.runtime.progress import Progress

NO_DATA = -999999.0
"""The value that the USGS Lidar Base Specification requires."""

_GDAL_SETTINGS = {"GDAL_CACHEMAX": 128 * 2**20, "GDAL_PAM_ENABLED": False}
_COG_SETTINGS = {
    "compress": "DEFLATE",
    "predictor": "FLOATING_POINT",
    "overview_resampling": "AVERAGE",
    "bigtiff": "IF_SAFER",
    "sparse_ok": False,
    "num_threads": "ALL_CPUS",
}
_UNIT_NAMES = {"m": "metre", "ft": "foot", "us-ft": "US survey foot"}
_PROVENANCE_TAG = "POINTPRIOR"


class RasterLayout(NamedTuple):
    grid: Grid
    extent: Window
    crs: Crs


class RasterWriter:
    """Accepts windows of several rasters with one layout. It is thread-safe."""

    def __init__(self, datasets: Mapping[str, Any], extent: Window) -> None:
        self._datasets = datasets
        self._extent = extent
        self._lock = threading.Lock()
        self._checksums: dict[str, list[tuple[Any, int]]] = {name: [] for name in datasets}

    def write_window(self, window: Window, rasters: Mapping[str, np.ndarray]) -> None:
        """`rasters` has an array for each output, with NaN for no-data."""
        row_count, column_count = window.shape
        file_window = rasterio.windows.Window(
            window.west - self._extent.west, self._extent.north - window.north, column_count, row_count
        )
        for name, dataset in self._datasets.items():
            values = np.nan_to_num(rasters[name][::-1], nan=NO_DATA).astype(np.float32, order="C")
            with self._lock:
                dataset.write(values, 1, window=file_window)
                self._checksums[name].append((file_window, zlib.crc32(values.data)))

    def is_complete(self, name: str, path: Path) -> bool:
        """Whether the file at `path` has every window of the raster `name`.

        GDAL writes its cache when a file is closed. If the disk is then full, rasterio raises no error, and the missing
        tiles read as no-data.
        """
        with rasterio.open(path) as dataset:
            return all(
                zlib.crc32(dataset.read(1, window=window)) == checksum for window, checksum in self._checksums[name]
            )


@contextmanager
def open_raster_writer(
    paths: Mapping[str, Path], layout: RasterLayout, provenance: Mapping[str, Any], overwrite: bool, progress: Progress
) -> Iterator[RasterWriter]:
    """Yield a writer for the rasters `paths`, by name. They appear only if the block and all conversions succeed."""
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(**_GDAL_SETTINGS))
        stack.enter_context(_translate_gdal_errors(next(iter(paths.values()))))
        directories = {name: stack.enter_context(_open_temporary_directory(path)) for name, path in paths.items()}
        with ExitStack() as dataset_stack:
            datasets = {}
            for name, directory in directories.items():
                datasets[name] = dataset_stack.enter_context(_create_tiled_file(directory / "tiled.tif", layout))
                _describe_band(datasets[name], name, layout.crs, provenance)
            writer = RasterWriter(datasets, layout.extent)
            yield writer

        with progress.track_stage("writing"):
            for index, (name, directory) in enumerate(directories.items()):
                rasterio.shutil.copy(directory / "tiled.tif", directory / "cog.tif", driver="COG", **_COG_SETTINGS)
                if not writer.is_complete(name, directory / "cog.tif"):
                    raise StorageError(f"{paths[name]}: GDAL wrote only a part of it; check the disk's free space")
                # The stack renames all outputs when it unwinds without an error.
                output = stack.enter_context(open_atomic_output(paths[name], overwrite))
                with (directory / "cog.tif").open("rb") as converted:
                    shutil.copyfileobj(converted, output)
                output.flush()
                progress.report((index + 1) / len(paths))


@contextmanager
def _translate_gdal_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (CPLE_BaseError, rasterio.errors.RasterioIOError) as error:
        raise StorageError(f"{path}: GDAL cannot write the rasters ({error}); check the disk's free space") from None


@contextmanager
def _open_temporary_directory(output_path: Path) -> Iterator[Path]:
    """The system's temporary directory may be backed by memory."""
    with translate_write_errors(output_path):
        directory = tempfile.TemporaryDirectory(prefix=".pointprior-", dir=output_path.absolute().parent)
    with directory as name:
        yield Path(name)


def _create_tiled_file(path: Path, layout: RasterLayout) -> Any:
    grid, extent, crs = layout
    row_count, column_count = extent.shape
    west = extent.west * grid.cell_width
    north = extent.north * grid.cell_height
    # Without a CRS, a reader would take feet or degrees for metres.
    wkt = crs.wkt or ("" if crs.units.is_metric else create_crs(crs.units).wkt)
    return rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=column_count,
        height=row_count,
        count=1,
        dtype="float32",
        nodata=NO_DATA,
        crs=rasterio.CRS.from_wkt(wkt) if wkt else None,
        transform=rasterio.Affine(grid.cell_width, 0, west, 0, -grid.cell_height, north),
        tiled=True,
        sparse_ok=True,
        bigtiff="YES",
    )


def _describe_band(dataset: Any, name: str, crs: Crs, provenance: Mapping[str, Any]) -> None:
    dataset.set_band_description(1, name.upper())
    dataset.update_tags(**{_PROVENANCE_TAG: json.dumps(provenance)})
    for unit, unit_name in _UNIT_NAMES.items():
        if is_same_unit(crs.units.vertical, METRES_PER_UNIT[unit]):
            dataset.set_band_unit(1, unit_name)
