"""Reads the inputs, and reduces their points to cell statistics."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.data.point_records import cloud_to_records
from pointprior.elevation.block_store import BlockStore
from pointprior.elevation.cells import MAX_ELEVATION, reduce_to_cells
from pointprior.elevation.grid import MAX_CELL_INDEX, Grid, Window
from pointprior.elevation.ground import estimate_ground, import_terrain_network, thin_records
from pointprior.elevation.inputs import resolve_terrain_classes
from pointprior.elevation.options import TerrainOptions
from pointprior.execution.point_index import GridBounds, PointIndex
from pointprior.io import reading
from pointprior.io.source import Source, get_file_metadata
from pointprior.point_features.feature_cloud import compute_usable_mask
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress
from pointprior.stages.schema import CloudSchema
from pointprior.stages.summary import DatasetSummary

_CONTEXT_WIDTH = 60.0
"""Metres around an unlabelled input, from which the labelled ones supply points to the terrain estimate."""


class CollectedCells(NamedTuple):
    cells: BlockStore
    grid: Grid
    extent: Window
    density: float
    """In points/m², without noise and withheld points."""
    ground_point_count: int
    estimated_names: list[str]
    """The inputs whose ground was estimated."""
    notes: list[str]


class _UsablePoints(NamedTuple):
    """The points of a chunk that are neither noise nor withheld."""

    records: np.ndarray
    """They have only the field `xyz`, in metres."""
    ground_mask: np.ndarray
    chunk: Cloud


class CellCollector:
    """Use it for one call of `collect_cells`."""

    def __init__(self, sources: list[Source], options: TerrainOptions, store: ArrayStore, progress: Progress) -> None:
        """`sources` have points, and share one CRS."""
        self._sources = sources
        self._options = options
        self._store = store
        self._progress = progress
        self._units = sources[0].crs.units
        self._projection_origin = None
        reference_y = 0.0
        if self._units.kind != "linear":
            self._projection_origin = get_file_metadata(next(sources[0].read_chunks(1))).projection_origin
            assert self._projection_origin is not None
            reference_y = float(self._projection_origin[1])
        self._grid = Grid.from_resolution(options.resolution, self._units, reference_y)
        self._cells = BlockStore(store)
        self._unlabelled_index = PointIndex(store)
        self._summary: DatasetSummary | None = None
        self._notes: dict[str, None] = {}
        self._total_point_count = sum(source.point_count for source in sources)
        self._read_point_count = 0
        self._ground_point_count = 0
        self._extent: Window | None = None
        self._totals_lock = threading.Lock()
        self._import_executor = ThreadPoolExecutor(1)

    def collect_cells(self) -> CollectedCells:
        """Raise `InputError` if there is no ground."""
        labelled_sources = []
        unlabelled_sources = []
        with self._progress.track_stage("reading"), self._import_executor:
            for source in self._sources:
                if self._read_source(source):
                    labelled_sources.append(source)
                else:
                    unlabelled_sources.append(source)
            if labelled_sources and unlabelled_sources:
                self._index_context_points(labelled_sources, unlabelled_sources)
        assert self._summary is not None
        statistics = self._summary.compute_statistics()
        if unlabelled_sources:
            with self._progress.track_stage("ground"):
                estimate_ground(self._unlabelled_index, statistics, self._options, self._add_points, self._progress)
        if not self._ground_point_count:
            remedy = "set `ground` to estimate, or set `ground_classes`"
            if not self._summary.point_count:
                remedy = "all points are withheld or noise, so check the flags and `scheme`"
            raise InputError(f"{self._sources[0].name}: there are no ground points; {remedy}")
        assert self._extent is not None
        first_cell = Window(self._extent.west, self._extent.south, self._extent.west + 1, self._extent.south + 1)
        return CollectedCells(
            cells=self._cells,
            grid=self._grid,
            extent=self._extent.merge(first_cell),
            density=statistics.density,
            ground_point_count=self._ground_point_count,
            estimated_names=[source.name for source in unlabelled_sources],
            notes=list(self._notes),
        )

    def _read_source(self, source: Source) -> bool:
        """Add `source` to the cells and return True, or to the index of unlabelled points and return False.

        Chunks are deferred until one has ground, so that the file is decompressed once in either case.
        """
        uses_labels = self._options.ground == "labels"
        deferred_chunks: list[ArrayHandle] = []
        for points in self._iterate_usable_points(source):
            self._update_summary(points)
            uses_labels = uses_labels or bool(points.ground_mask.any())
            if uses_labels:
                self._add_points(points.records["xyz"], points.ground_mask)
            elif len(points.records):
                self._import_executor.submit(import_terrain_network)  # torch loads while the rest is read
                deferred_chunks.append(self._store.put(points.records))
            self._read_point_count += len(points.chunk)
            self._progress.report(self._read_point_count / self._total_point_count)
        needs_estimate = bool(deferred_chunks) and not uses_labels
        while deferred_chunks:
            records = load_array(deferred_chunks.pop(0))
            if needs_estimate:
                self._unlabelled_index.add(records, offset=0)  # the index only has to tell them from buffer points
            else:
                self._add_points(records["xyz"], np.zeros(len(records), bool))
        return not needs_estimate

    def _iterate_usable_points(self, source: Source) -> Iterator[_UsablePoints]:
        classes = resolve_terrain_classes(source, self._options)
        for chunk in source.read_chunks(reading.CHUNK_POINTS):
            records = cloud_to_records(chunk, [])
            ground_mask = np.isin(chunk.labels, classes.ground_codes)
            usable_mask = compute_usable_mask(chunk, classes.noise_codes)
            if usable_mask.all():
                yield _UsablePoints(records, ground_mask, chunk)
            else:
                yield _UsablePoints(np.compress(usable_mask, records), ground_mask[usable_mask], chunk)

    def _update_summary(self, points: _UsablePoints) -> None:
        self._notes |= dict.fromkeys(points.chunk.notes)
        labels = np.zeros(len(points.records), np.uint8)
        summary = DatasetSummary.from_records(CloudSchema.create_empty(), points.records, labels)
        if summary.point_count:
            self._check_range(summary.bounds, points.chunk.name)
        self._summary = summary if self._summary is None else self._summary.merge(summary)

    def _check_range(self, bounds: np.ndarray, name: str) -> None:
        cell_bounds = np.abs(self._convert_to_cells(bounds))
        if cell_bounds[:, 2].max() > MAX_ELEVATION:
            raise InputError(
                f"{name}: |z| reaches {cell_bounds[:, 2].max():g}, more than {MAX_ELEVATION:g}; "
                "remove those points, or label them as noise"
            )
        if cell_bounds[:, :2].max() > MAX_CELL_INDEX:
            raise InputError(
                f"{name}: at a `resolution` of {self._options.resolution:g} m, a point is more than "
                f"{MAX_CELL_INDEX:,} cells from the CRS's origin; raise `resolution`, or check the units"
            )

    def _convert_to_cells(self, xyz: np.ndarray) -> np.ndarray:
        file_xyz = xyz if self._units.is_metric else self._units.from_metres(xyz, self._projection_origin)
        return self._grid.convert_to_cells(file_xyz)

    def _add_points(self, xyz: np.ndarray, ground_mask: np.ndarray) -> None:
        """`xyz` is in metres. Any thread may call this."""
        if not len(xyz):
            return
        cell_xyz = self._convert_to_cells(xyz)
        self._cells.add_records(reduce_to_cells(cell_xyz, ground_mask))
        extent = Window.from_points(cell_xyz)
        with self._totals_lock:
            self._extent = extent if self._extent is None else self._extent.merge(extent)
            self._ground_point_count += int(ground_mask.sum())

    def _index_context_points(self, labelled_sources: list[Source], unlabelled_sources: list[Source]) -> None:
        """Read the adjacent labelled inputs again, because a tile that is all roof needs their ground as context."""
        regions = [self._compute_source_bounds(source).expand(_CONTEXT_WIDTH) for source in unlabelled_sources]
        for source in labelled_sources:
            adjacent_regions = list(filter(self._compute_source_bounds(source).intersects, regions))
            if not adjacent_regions:
                continue
            for points in self._iterate_usable_points(source):
                xyz = points.records["xyz"]
                context_mask = np.logical_or.reduce([region.contains(xyz) for region in adjacent_regions])
                self._unlabelled_index.add(thin_records(points.records[context_mask]))

    def _compute_source_bounds(self, source: Source) -> GridBounds:
        file_bounds = source.get_bounds()
        assert file_bounds is not None
        corners = np.array([[x, y, 0.0] for x in file_bounds[:, 0] for y in file_bounds[:, 1]])
        corners = self._units.to_metres(corners, self._projection_origin)
        return GridBounds.from_bounds(np.array([corners.min(axis=0), corners.max(axis=0)]))
