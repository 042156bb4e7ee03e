"""The figures and the picture of docs/objects.md.

python benchmarks/objects.py spread
python benchmarks/objects.py picture
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import pointprior
from data_paths import DATA_DIRECTORY, REPOSITORY_ROOT
from pointprior.segmentation.objects import segment_objects
from pointprior.segmentation.scale import SegmentScale
from tables import print_header, print_row

TILE_PATHS = sorted((DATA_DIRECTORY / "ign").glob("*/town_*.laz"))
PICTURE_TILE = DATA_DIRECTORY / "ign" / "val" / "town_77055_627755.laz"
PICTURE_PATH = REPOSITORY_ROOT / "docs" / "pictures" / "spread.png"
CORRECTION_COUNT = 20
OBJECTS_PER_TILE = 3
MIN_OBJECT_POINTS = 100
OBJECT_SCALE = SegmentScale(voxel_size=0.3, max_gap=1.0, cell_width=0.3)
PATCH_RADIUS = 10.0
# The kind of object, its true class, and the wrong classes that it is given in turn.
ERRORS = [("Building", 6, (1, 2, 5)), ("Tree", 5, (1, 6)), ("Car or fence", 1, (2, 6)), ("Ground patch", 2, (1, 6, 9))]


def find_objects(cloud, code):
    """Return the point indices of the largest connected objects of a class or, for the ground, of a disc."""
    indices = np.flatnonzero(cloud.labels == code)
    xyz = cloud.xyz[indices]
    if code == 2:
        return [indices[np.linalg.norm(xyz[:, :2] - np.median(xyz[:, :2], axis=0), axis=1) < PATCH_RADIUS]]
    objects = segment_objects(xyz, OBJECT_SCALE)
    sizes = objects.count_members()
    largest = np.argsort(-sizes)[:OBJECTS_PER_TILE]
    return [indices[objects.indices == index] for index in largest if sizes[index] >= MIN_OBJECT_POINTS]


def run_trial(cloud, object_indices, wrong_code, random):
    """Mislabel an object, and correct one cluster in its upper half. Return the labels at each of the three steps."""
    earlier = cloud.labels.copy()
    earlier[object_indices] = wrong_code
    xyz = cloud.xyz[object_indices]
    centre = random.choice(xyz[xyz[:, 2] >= np.median(xyz[:, 2])])
    corrected_indices = object_indices[np.argsort(np.linalg.norm(xyz - centre, axis=1))[:CORRECTION_COUNT]]
    corrected = earlier.copy()
    corrected[corrected_indices] = cloud.labels[corrected_indices]
    return earlier, corrected, pointprior.spread(cloud.with_attributes({"classification": corrected}), earlier).labels


def measure_spread():
    random = np.random.default_rng(0)
    trials = defaultdict(list)
    for path in TILE_PATHS:
        cloud = pointprior.read(path)
        for kind, code, wrong_codes in ERRORS:
            for object_indices in find_objects(cloud, code):
                for wrong_code in wrong_codes:
                    earlier, _, labels = run_trial(cloud, object_indices, wrong_code, random)
                    changed_mask = labels != earlier
                    inside_count = changed_mask[object_indices].sum()
                    counts = np.array([inside_count, changed_mask.sum() - inside_count])
                    trials[kind].append(100 * counts / len(object_indices))

    print_header("Object", "Trials", "Relabelled, median %", "At least 90 %", "Nothing outside", "Outside, worst %")
    for kind, results in trials.items():
        inside, outside = np.array(results).T
        print_row(kind, len(results), np.median(inside), (inside >= 90).sum(), (outside == 0).sum(), outside.max())


def draw_picture():
    from matplotlib.figure import Figure

    cloud = pointprior.read(PICTURE_TILE)
    object_indices = find_objects(cloud, 6)[0]
    earlier, corrected, labels = run_trial(cloud, object_indices, 1, np.random.default_rng(0))
    changed_mask = labels != earlier
    inside_count = changed_mask[object_indices].sum()
    print(f"{inside_count:,} of {len(object_indices):,} points; {changed_mask.sum() - inside_count} outside")

    colours = np.full(256, "#a05fc0")
    colours[2:7] = ["#c9a878", "#c5e063", "#6bbf45", "#1e7a3c", "#dc4a38"]
    order = np.argsort(cloud.xyz[:, 2])
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    panels = {f"{CORRECTION_COUNT} corrected points": corrected, "After spread": labels}
    for axes, (title, panel_labels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.scatter(*cloud.xyz[order, :2].T, c=colours[panel_labels[order]], s=2, linewidths=0)
        axes.scatter(*cloud.xyz[corrected != earlier, :2].mean(axis=0), s=200, facecolors="none", edgecolors="white")
        axes.set(title=title, aspect="equal", xmargin=0, ymargin=0)
        axes.set_axis_off()
    save_with_palette(figure, PICTURE_PATH)


def save_with_palette(figure, path: Path):
    from PIL import Image

    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(32).save(path, optimize=True)


if __name__ == "__main__":
    {"spread": measure_spread, "picture": draw_picture}[sys.argv[1]]()
