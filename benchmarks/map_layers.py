"""Measures what map layers add to `classify`, on the roof scenes and on the corpus's validation sites.

    python benchmarks/map_layers.py --cache DIRECTORY

The layers are derived from the true labels, and then degraded. Outlines are shifted by 1 m; a tenth of the footprints
is dropped, and as many are invented elsewhere. The DTM has 2 m pixels, heights in feet and a datum 30 m lower.
The network runs once per file, and its probabilities serve the runs with and without a layer.
"""

import argparse
import csv
import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import rasterio
import rasterio.features
import shapely
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator

import pointprior
from data_paths import DATA_DIRECTORY
from pointprior.data.cloud import Cloud
from pointprior.execution.executor import summarize_cloud
from pointprior.io.source import get_crs
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.progress import Progress
from pointprior.spatial.voxel_grid import estimate_density, sample_voxels
from pointprior.stages.base import Tile
from pointprior.stages.classify import ClassifyOptions, ClassifyStage

CORPUS_DIRECTORY = DATA_DIRECTORY / "corpus"
SCENE_DIRECTORY = DATA_DIRECTORY.parent / "cases" / "scenes"
ROOF_SCENES = ("roof_ramp", "roof_hillside", "vaulted_roof")
CLASS_BY_LAYER = {"buildings": ("building", 6), "water": ("water", 9), "dtm": ("ground", 2)}
SHIFT = 1.0  # metres
WRONG_FRACTION = 0.1
MIN_OUTLINE_AREA = 5.0  # m²
MIN_CLASS_POINTS = 1000
MAX_PLACEMENT_ATTEMPTS = 2000
DTM_PIXEL_SIZE = 2.0  # metres
DTM_DATUM_OFFSET = 30.0  # metres
METRES_PER_FOOT = 0.3048


class CachedClassifier:
    """Classifies one cloud as a single tile, several times, with one run of the network."""

    def __init__(self, cloud: Cloud, cache_directory: Path) -> None:
        self.cloud = cloud.with_attributes({"classification": np.zeros(len(cloud), np.uint8)})
        prepared = self._prepare_refinement({})
        indexed_cloud = FeatureCloud(self.cloud, prepared.statistics)
        self.tile = Tile(indexed_cloud, indexed_cloud.tree_indices)
        cache_path = cache_directory / f"{Path(cloud.name).stem}-{prepared.predictor_spec.checksum[:12]}.npy"
        if not cache_path.exists():
            np.save(cache_path, prepared.predict_tile(self.tile, Progress()))
        self.probabilities = np.load(cache_path)

    def classify(self, **options: Any) -> np.ndarray:
        result = self._prepare_refinement(options).refine_tile(self.tile, self.probabilities, Progress())
        return result.labels[self.tile.core_indices]

    def _prepare_refinement(self, options: dict[str, Any]) -> Any:
        stage = ClassifyStage(ClassifyOptions.from_mapping(options))
        return stage.prepare(summarize_cloud(stage, self.cloud))


def trace_outlines(xy: np.ndarray, cell_size: float, closing_cells: int) -> list[shapely.Polygon]:
    """Return the outlines of the cells that contain points, with small gaps closed."""
    origin = xy.min(axis=0) - (closing_cells + 1) * cell_size
    columns, rows = ((xy - origin) // cell_size).astype(int).T
    grid = np.zeros((rows.max() + closing_cells + 2, columns.max() + closing_cells + 2), bool)
    grid[rows, columns] = True
    grid = ndimage.binary_closing(grid, np.ones((3, 3)), closing_cells)
    transform = rasterio.Affine(cell_size, 0, origin[0], 0, cell_size, origin[1])
    shapes = rasterio.features.shapes(grid.astype(np.uint8), grid, transform=transform)
    outlines = [shapely.geometry.shape(shape).simplify(cell_size / 2) for shape, _ in shapes]
    return [outline for outline in outlines if outline.area >= MIN_OUTLINE_AREA]


def shift_outlines(outlines: list[shapely.Polygon], generator: np.random.Generator) -> list[shapely.Polygon]:
    angle = generator.uniform(0, 2 * np.pi)
    return [shapely.affinity.translate(outline, SHIFT * np.cos(angle), SHIFT * np.sin(angle)) for outline in outlines]


def drop_and_invent(
    outlines: list[shapely.Polygon], xy: np.ndarray, generator: np.random.Generator
) -> list[shapely.Polygon]:
    """Drop a tenth of `outlines`, and copy as many to places that have points but no building."""
    wrong_count = max(round(WRONG_FRACTION * len(outlines)), 1)
    tree = shapely.STRtree(outlines)
    invented: list[shapely.Polygon] = []
    for _ in range(MAX_PLACEMENT_ATTEMPTS):
        template = outlines[generator.integers(len(outlines))]
        candidate = shapely.affinity.translate(template, *(generator.choice(xy) - template.centroid.coords[0]))
        if not len(tree.query(candidate, "intersects")):
            invented.append(candidate)
        if len(invented) == wrong_count:
            break
    return [outlines[index] for index in generator.permutation(len(outlines))[wrong_count:]] + invented


def write_outlines(outlines: list[shapely.Polygon], path: Path, cloud: Cloud) -> Path:
    with warnings.catch_warnings(action="ignore"):  # the corpus has no CRS
        pyogrio.raw.write(
            path, shapely.to_wkb(outlines), [], [], geometry_type="Polygon", crs=get_crs(cloud).wkt or None
        )
    return path


def write_dtm(ground_xyz: np.ndarray, path: Path) -> Path:
    ground_xyz = ground_xyz[sample_voxels(ground_xyz, DTM_PIXEL_SIZE / 2, 0).point_indices]
    west, north = ground_xyz[:, 0].min(), ground_xyz[:, 1].max()
    width, height = (np.ptp(ground_xyz[:, :2], axis=0) // DTM_PIXEL_SIZE).astype(int) + 1
    rows, columns = (np.indices((height, width)) + 0.5) * DTM_PIXEL_SIZE
    elevations = LinearNDInterpolator(ground_xyz[:, :2] - [west, north], ground_xyz[:, 2])(columns, -rows)
    transform = rasterio.Affine(DTM_PIXEL_SIZE, 0, west, 0, -DTM_PIXEL_SIZE, north)
    with rasterio.open(path, "w", "GTiff", width, height, 1, None, transform, "float32", np.nan) as dataset:
        dataset.write((elevations - DTM_DATUM_OFFSET) / METRES_PER_FOOT, 1)
    return path


def derive_layer(layer_name: str, cloud: Cloud, true_mask: np.ndarray, directory: Path, seed: int) -> Path:
    """Write the degraded layer for the points of `true_mask`."""
    xyz = cloud.xyz
    if layer_name == "dtm":
        return write_dtm(xyz[true_mask], directory / "dtm.tif")
    generator = np.random.default_rng(seed)
    cell_size = max(0.5, estimate_density(xyz) ** -0.5)
    closing_cells = 1 if layer_name == "buildings" else 3  # water returns few pulses
    outlines = shift_outlines(trace_outlines(xyz[true_mask, :2], cell_size, closing_cells), generator)
    if layer_name == "buildings":
        outlines = drop_and_invent(outlines, xyz[:, :2], generator)
    return write_outlines(outlines, directory / f"{layer_name}.gpkg", cloud)


def find_class_masks(labels: np.ndarray, label_meaning: str, class_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the points that certainly are of the class, and of those that certainly are not."""
    entries = [entry.split("=") for entry in label_meaning.split(";")]
    true_codes = [int(code) for code, names in entries if names == class_name]
    false_codes = [int(code) for code, names in entries if class_name not in names.split("|")]
    return np.isin(labels, true_codes), np.isin(labels, false_codes)


def measure_roofs(scene_directory: Path, cache_directory: Path) -> None:
    print("scene             % of the roof that is building, and of the ground that is ground")
    print(f"{'':16}{'no layer':>16}{'exact':>16}{'shifted':>16}")
    for name in ROOF_SCENES:
        cloud = pointprior.read(scene_directory / f"{name}.laz")
        classifier = CachedClassifier(cloud, cache_directory)
        outline = shapely.convex_hull(shapely.multipoints(cloud.xyz[cloud.labels == 6, :2]))
        line = f"{name:16}"
        for outlines in ([], [outline], shift_outlines([outline], np.random.default_rng(0))):
            with tempfile.TemporaryDirectory() as directory:
                path = write_outlines(outlines, Path(directory, "buildings.gpkg"), cloud) if outlines else None
                labels = classifier.classify(buildings=path)
            roof_percent = 100 * np.mean(labels[cloud["user_data"] == 1] == 6)
            line += f"{roof_percent:10.1f}{100 * np.mean(labels[cloud.labels == 2] == 2):6.1f}"
        print(line, flush=True)


def list_validation_rows(corpus_directory: Path, class_name: str, name_filter: str) -> Iterator[dict[str, str]]:
    """Yield the manifest's rows of the files that have a label for exactly `class_name`."""
    with (corpus_directory / "manifest.tsv").open(encoding="utf-8") as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            has_class = f"={class_name};" in f"{row['label_meaning']};"
            is_isprs = row["file"].startswith("isprs/")  # scored under other conventions
            if row["split"] == "validation" and not is_isprs and has_class and re.search(name_filter, row["file"]):
                yield row


def measure_sites(layer_name: str, arguments: argparse.Namespace) -> None:
    class_name, code = CLASS_BY_LAYER[layer_name]
    # Per site, without and with the layer: true positives, false positives and false negatives.
    counts_by_site: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 3), int))
    for row in list_validation_rows(CORPUS_DIRECTORY, class_name, arguments.files):
        cloud = pointprior.read(CORPUS_DIRECTORY / row["file"])
        true_mask, false_mask = find_class_masks(cloud.labels, row["label_meaning"], class_name)
        if true_mask.sum() < MIN_CLASS_POINTS:
            continue
        classifier = CachedClassifier(cloud, arguments.cache)
        with tempfile.TemporaryDirectory() as directory:
            path = derive_layer(layer_name, cloud, true_mask, Path(directory), arguments.seed)
            for run_index, options in enumerate(({}, {layer_name: path})):
                predicted_mask = classifier.classify(**options) == code
                masks = (predicted_mask & true_mask, predicted_mask & false_mask, ~predicted_mask & true_mask)
                counts_by_site[row["site"]][run_index] += [mask.sum() for mask in masks]
    counts_by_site["all points"] = np.sum([*counts_by_site.values(), np.zeros((2, 3), int)], axis=0)
    print(f"\n{class_name + ' F1':24}{'no layer':>10}{layer_name:>10}   false positives, false negatives")
    for site, counts in counts_by_site.items():
        scores = 200 * counts[:, 0] / np.maximum(counts[:, 0] + counts.sum(axis=1), 1)
        changes = ", ".join(f"{before} to {after}" for before, after in counts[:, 1:].T)
        print(f"{site:24}{scores[0]:10.2f}{scores[1]:10.2f}   {changes}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True, help="directory for the network's probabilities")
    parser.add_argument("--layers", nargs="*", choices=list(CLASS_BY_LAYER), default=list(CLASS_BY_LAYER))
    parser.add_argument("--files", default="", help="regular expression that selects files of the corpus")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    measure_roofs(SCENE_DIRECTORY, arguments.cache)
    for layer_name in arguments.layers:
        measure_sites(layer_name, arguments)


if __name__ == "__main__":
    main()
