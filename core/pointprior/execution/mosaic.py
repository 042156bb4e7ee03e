"""Decides which files of a batch belong together.

A directory may hold the tiles of one survey, but also other epochs, overlapping flight strips, unrelated scenes in
local coordinates, and files in other CRSs. Processing those as one cloud would double the surfaces and distort the
estimates. So the files are partitioned twice:

- A *mosaic* is a set of files that tile an area: they have one CRS and the same dimensions, their surfaces continue
  across their borders, and no two of them overlap much. A file takes buffer points only from its own mosaic.
- An *estimation group* is a set of files in one mosaic from the same sensor: adjacent files have a similar density and
  use of returns, and the intensity continues across their seam. Its files share one `PreparedStage`. The files' median
  intensities would not do as a test, because land cover varies them severalfold within one survey.

Mosaics are grown as in Kruskal's algorithm: the best seams are joined first, and a join that would put two overlapping
files in one mosaic is skipped. A file that joins nothing gets the result that it gets alone.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pointprior.execution.batch_files import BatchFile
from pointprior.execution.footprint import Seam, get_contact_distance
from pointprior.point_features.terrain.constants import FINE_DENSITY

_MAX_OVERLAP_FRACTION = 0.25
"""Tiles may overlap by a narrow band. More than this is another strip or epoch."""
_MAX_MOSAIC_DENSITY_RATIO = 8.0
_MAX_MOSAIC_INTENSITY_RATIO = 4.0
_MAX_GROUP_DENSITY_RATIO = 3.0
"""Water and the overlap of flight strips vary the density this much within one survey."""
_MAX_GROUP_INTENSITY_RATIO = 1.4
_MIN_POINTS_FOR_STATISTICS = 2000
"""A smaller file, such as the corner of a survey, is better served by the estimates of its mosaic."""


class FileProfile(NamedTuple):
    """What the scan of one file found. It is JSON-serialisable."""

    key: str
    """Changes with the file and the options."""
    compatibility_key: str
    """Equal for files with the same CRS, input dimensions and class scheme."""
    projection_origin: list[float] | None
    """The origin that angular coordinates were projected about; None for projected ones."""
    metres_per_origin_unit: float
    point_count: int
    bounds: list[list[float]]
    regions: list[list[list[float]]]
    """See `compute_region_bounds`."""
    density: float
    has_intensity: bool
    colour_range: float
    has_returns: bool

    @property
    def is_small(self) -> bool:
        return self.point_count < _MIN_POINTS_FOR_STATISTICS


type Profiles = Mapping[BatchFile, FileProfile]
type Seams = Mapping[tuple[BatchFile, BatchFile], Seam]


class Partition(NamedTuple):
    """The files of each part are in the order of the profiles."""

    mosaics: list[list[BatchFile]]
    estimation_groups: list[list[BatchFile]]


class _DisjointSets:
    def __init__(self, files: Iterable[BatchFile]) -> None:
        self._sets = {file: {file} for file in files}

    def get_set(self, file: BatchFile) -> set[BatchFile]:
        return self._sets[file]

    def merge_sets(self, first: BatchFile, second: BatchFile) -> None:
        smaller, larger = sorted((self._sets[first], self._sets[second]), key=len)
        if smaller is not larger:
            larger.update(smaller)
            self._sets.update(dict.fromkeys(smaller, larger))

    def list_sets(self) -> list[list[BatchFile]]:
        lists: dict[int, list[BatchFile]] = {}
        for file, members in self._sets.items():
            lists.setdefault(id(members), []).append(file)
        return list(lists.values())


def partition_files(profiles: Profiles, get_seam: Callable[[BatchFile, BatchFile], Seam]) -> Partition:
    """Partition the files into mosaics, and each mosaic into estimation groups."""
    seams = {pair: get_seam(*pair) for pair in _find_candidate_pairs(profiles)}
    mosaics = _build_mosaics(profiles, seams)
    inner_seams = {(first, second): seam for (first, second), seam in seams.items() if second in mosaics.get_set(first)}
    return Partition(mosaics.list_sets(), _build_estimation_groups(profiles, inner_seams).list_sets())


def _build_mosaics(profiles: Profiles, seams: Seams) -> _DisjointSets:
    overlapping_files: dict[BatchFile, set[BatchFile]] = {file: set() for file in profiles}
    joins = []
    for (first, second), seam in seams.items():
        if seam.overlap_fraction > _MAX_OVERLAP_FRACTION:
            overlapping_files[first].add(second)
            overlapping_files[second].add(first)
        elif _may_be_one_survey(profiles[first], profiles[second], seam):
            crosses_directories = first.input_path.parent != second.input_path.parent
            joins.append((crosses_directories, seam.height_offset, first, second))

    mosaics = _DisjointSets(profiles)
    for _, _, first, second in sorted(joins):
        smaller, larger = sorted((mosaics.get_set(first), mosaics.get_set(second)), key=len)
        if smaller is not larger and all(overlapping_files[file].isdisjoint(larger) for file in smaller):
            mosaics.merge_sets(first, second)
    return mosaics


def _build_estimation_groups(profiles: Profiles, seams: Seams) -> _DisjointSets:
    groups = _DisjointSets(profiles)
    pairs_with_small_file = []
    for (first, second), seam in seams.items():
        if not _may_be_one_survey(profiles[first], profiles[second], seam):
            continue
        if profiles[first].is_small or profiles[second].is_small:
            pairs_with_small_file.append((first, second))
        elif _can_share_estimates(profiles[first], profiles[second], seam):
            groups.merge_sets(first, second)
    for pair in pairs_with_small_file:
        # A small file joins one group, and must not connect two.
        if any(all(profiles[member].is_small for member in groups.get_set(file)) for file in pair):
            groups.merge_sets(*pair)
    return groups


def find_files_within(distances: Mapping[BatchFile, float], profiles: Profiles) -> dict[BatchFile, list[BatchFile]]:
    """For each file of `distances`, return those others whose regions are within its distance, in metres."""
    files = list(distances)
    regions = np.array([region for file in files for region in profiles[file].regions]).reshape(-1, 2, 2)
    file_indices = np.repeat(np.arange(len(files)), [len(profiles[file].regions) for file in files])
    nearby_files = {}
    for file in files:
        nearby_indices: set[int] = set()
        for minima, maxima in np.array(profiles[file].regions):
            gaps = np.maximum(regions[:, 0] - maxima, minima - regions[:, 1]).max(axis=1)
            nearby_indices.update(file_indices[gaps <= distances[file]].tolist())
        nearby_files[file] = [files[index] for index in sorted(nearby_indices) if files[index] != file]
    return nearby_files


def _find_candidate_pairs(profiles: Profiles) -> Iterator[tuple[BatchFile, BatchFile]]:
    """Yield each pair of files in one coordinate frame that may touch."""
    distances = {
        file: get_contact_distance(profile.density) for file, profile in profiles.items() if profile.point_count
    }
    pairs: set[tuple[BatchFile, BatchFile]] = set()
    for file, nearby_files in find_files_within(distances, profiles).items():
        pairs.update((min(file, other), max(file, other)) for other in nearby_files)
    for first, second in sorted(pairs):
        has_same_origin = profiles[first].projection_origin == profiles[second].projection_origin
        if has_same_origin and profiles[first].compatibility_key == profiles[second].compatibility_key:
            yield first, second


def _may_be_one_survey(first: FileProfile, second: FileProfile, seam: Seam) -> bool:
    if seam.height_offset is None or seam.intensity_ratio > _MAX_MOSAIC_INTENSITY_RATIO:
        return False
    if first.is_small or second.is_small:
        return True
    return (
        _compute_density_ratio(first, second) <= _MAX_MOSAIC_DENSITY_RATIO
        and first.has_intensity == second.has_intensity
        and first.colour_range == second.colour_range
    )


def _can_share_estimates(first: FileProfile, second: FileProfile, seam: Seam) -> bool:
    return (
        seam.intensity_ratio <= _MAX_GROUP_INTENSITY_RATIO
        and _compute_density_ratio(first, second) <= _MAX_GROUP_DENSITY_RATIO
        and (first.density < FINE_DENSITY) == (second.density < FINE_DENSITY)
        and first.has_returns == second.has_returns
    )


def _compute_density_ratio(first: FileProfile, second: FileProfile) -> float:
    return max(first.density, second.density) / min(first.density, second.density)
