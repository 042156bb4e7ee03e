"""The `terrain` command, from its inputs to its report."""

import logging
import math
from pathlib import Path

from pointprior.data.class_scheme import ClassScheme
from pointprior.elevation.collection import CellCollector, CollectedCells
from pointprior.elevation.geotiff import RasterLayout, open_raster_writer
from pointprior.elevation.grid import BLOCK_CELLS, Window
from pointprior.elevation.inputs import TerrainSource, list_inputs, open_inputs
from pointprior.elevation.options import TerrainOptions
from pointprior.elevation.rasterization import BYTES_PER_WINDOW_CELL, CellCounts, write_blocks
from pointprior.elevation.report import TerrainReport
from pointprior.elevation.surfaces import SurfaceSettings
from pointprior.execution.memory_budget import BASE_BYTES, get_memory_limit, open_array_store
from pointprior.io.source import Source
from pointprior.runtime.array_store import open_disk_store
from pointprior.runtime.atomic_file import check_output_paths, remove_stale_temporary_files
from pointprior.runtime.errors import InputError, OutputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.stages.provenance import create_provenance
from pointprior.stages.resolvers import list_setting_paths

logger = logging.getLogger(__name__)

MAX_RASTER_CELLS = 10**10
MAX_VOID_WIDTH_CELLS = 600

_EXTENSIONS = (".tif", ".tiff")
_DEFAULT_VOID_WIDTH = 5.0  # metres
_DEFAULT_VOID_SPACINGS = 6
_MIN_REPORTED_GAP_FRACTION = 0.01


def create_elevation_rasters(
    source: TerrainSource,
    output: str | Path,
    options: TerrainOptions,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> TerrainReport:
    """Write the DTM to `output`, and the DSM and the CHM if `options` name them. See `pointprior.terrain`."""
    tracker = Progress(progress)
    inputs, notes = list_inputs(source)
    paths = _list_outputs(Path(output), options)
    check_output_paths(paths.values(), overwrite, [*inputs, *list_setting_paths(scheme=options.scheme)])
    _prepare_outputs(paths)
    sources = open_inputs(inputs, options)
    point_count = sum(opened.point_count for opened in sources)
    directory = paths["dtm"].parent

    with open_array_store(point_count, options, directory) as cell_store, open_disk_store(directory) as block_store:
        collected = CellCollector(sources, options, cell_store, tracker).collect_cells()
        extent = collected.extent
        _check_extent(extent, options, sources[0].name)
        settings = _create_settings(options, collected.density)
        layout = RasterLayout(collected.grid, extent, sources[0].crs)
        provenance = create_provenance("terrain", options.model_copy(update={"dsm": None, "chm": None}), ClassScheme())
        thread_count = _count_concurrent_blocks(settings, options)
        with open_raster_writer(paths, layout, provenance, overwrite, tracker) as writer:
            counts = write_blocks(collected.cells, extent, settings, writer, block_store, thread_count, tracker)

    notes += [*collected.notes, *_list_warnings(sources, collected, counts, options)]
    for note in notes:
        logger.info("%s", note)
    height, width = extent.shape
    return TerrainReport(
        command="terrain",
        inputs=[opened.name for opened in sources],
        estimated_inputs=collected.estimated_names,
        outputs={name: str(path) for name, path in paths.items()},
        points=point_count,
        ground_points=collected.ground_point_count,
        width=width,
        height=height,
        resolution=options.resolution,
        no_data_fraction=1 - counts.terrain / (width * height),
        seconds=tracker.seconds,
        notes=notes,
    )


def _list_outputs(dtm_path: Path, options: TerrainOptions) -> dict[str, Path]:
    paths = {"dtm": dtm_path, "dsm": options.dsm, "chm": options.chm}
    return {name: Path(path) for name, path in paths.items() if path}


def _prepare_outputs(paths: dict[str, Path]) -> None:
    for name, path in paths.items():
        if path.suffix.lower() not in _EXTENSIONS:
            raise OutputError(f"{path}: the {name.upper()} is a GeoTIFF; end the name with .tif")
        remove_stale_temporary_files(path.parent, path.name)


def _check_extent(extent: Window, options: TerrainOptions, name: str) -> None:
    height, width = extent.shape
    if width * height > MAX_RASTER_CELLS:
        raise InputError(
            f"{name}: at a `resolution` of {options.resolution:g} m the points span {width:,} × {height:,} cells, more "
            f"than {MAX_RASTER_CELLS:,}; raise `resolution`, remove stray points, or run terrain on each area"
        )


def _create_settings(options: TerrainOptions, density: float) -> SurfaceSettings:
    void_width = options.min_void_width or max(_DEFAULT_VOID_WIDTH, _DEFAULT_VOID_SPACINGS / math.sqrt(density))
    if void_width / options.resolution > MAX_VOID_WIDTH_CELLS:
        raise InputError(
            f"`resolution` is {options.resolution:g} m, but a void is at least {void_width:.3g} m wide; raise "
            f"`resolution` to {void_width / MAX_VOID_WIDTH_CELLS:.2g} m or more, or lower `min_void_width`"
        )
    return SurfaceSettings.from_metres(options.resolution, void_width, options.max_gap, options.needs_surface)


def _count_concurrent_blocks(settings: SurfaceSettings, options: TerrainOptions) -> int:
    block_bytes = (BLOCK_CELLS + 2 * settings.buffer) ** 2 * BYTES_PER_WINDOW_CELL
    return max((get_memory_limit(options) - BASE_BYTES) // block_bytes, 1)


def _list_warnings(
    sources: list[Source], collected: CollectedCells, counts: CellCounts, options: TerrainOptions
) -> list[str]:
    warnings = []
    if not sources[0].crs.is_complete:
        warnings.append("the input's GeoTIFF keys cannot be converted, so the rasters lack its projection; assign it")
    if collected.estimated_names and options.ground == "auto":
        first_name, *other_names = collected.estimated_names
        subject = f"{first_name} and {len(other_names):,} more have" if other_names else f"{first_name} has"
        warnings.append(f"{subject} no ground class, so the ground was estimated")
    gap_fraction = 1 - counts.terrain / counts.coverage
    if gap_fraction >= _MIN_REPORTED_GAP_FRACTION:
        warnings.append(
            f"{100 * gap_fraction:.0f} % of the surveyed area is no-data in the DTM: it lies outside the ground "
            f"points, or in a gap between them that is wider than `max_gap` ({options.max_gap:g} m)"
        )
    return warnings
