"""Draws the picture of the manual's page on map layers, from a simulated scene and a simulated classifier error.

python benchmarks/map_layers_figure.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

import pointprior
from data_paths import REPOSITORY_ROOT

sys.path.insert(0, str(REPOSITORY_ROOT / "tests"))
from support import map_scenes

ROOF_BOUNDS = (5, 27, 23, 41)
SHIFTED_BOUNDS = (6, 27, 24, 41)
DEMOLISHED_BOUNDS = (30, 29, 43, 41)
POND_BOUNDS = (10, 5, 38, 19)
SCHEME = pointprior.ClassScheme.load("asprs")


def draw_labels(axes, scene, labels, title):
    order = np.argsort(scene.xyz[:, 2])
    colours = [SCHEME.get_colour(code) for code in labels[order]]
    axes.scatter(*scene.xyz[order, :2].T, c=colours, s=24, marker="s", linewidths=0)
    for min_x, min_y, max_x, max_y in (SHIFTED_BOUNDS, DEMOLISHED_BOUNDS, POND_BOUNDS):
        axes.add_patch(Rectangle((min_x, min_y), max_x - min_x, max_y - min_y, fill=False))
    for x, y, text in ((15, 42, "footprint, 1 m off"), (36.5, 42, "demolished"), (24, 20, "water outline")):
        axes.text(x, y, text, ha="center", size=9)
    axes.set(title=title, aspect=1)
    axes.set_axis_off()


def main():
    scene = map_scenes.Scene()
    scene.raise_box(ROOF_BOUNDS, 4.0, map_scenes.GROUND)
    scene.raise_box(POND_BOUNDS, -0.8, map_scenes.GROUND)
    scene.add_crown((9, 29, 8), radius=3.5)
    with tempfile.TemporaryDirectory() as directory:
        buildings = map_scenes.write_boxes(Path(directory, "buildings.gpkg"), SHIFTED_BOUNDS, DEMOLISHED_BOUNDS)
        water = map_scenes.write_boxes(Path(directory, "water.gpkg"), POND_BOUNDS)
        labels = pointprior.refine(scene.create_cloud(), buildings=buildings, water=water).labels
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    before_axes, after_axes = figure.subplots(1, 2)
    draw_labels(before_axes, scene, scene.predicted, "The classifier misses a roof and a pond")
    draw_labels(after_axes, scene, labels, "With --buildings and --water")
    handles = [Patch(color=SCHEME.get_colour(code), label=SCHEME.get_name(code)) for code in np.unique(labels).tolist()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.savefig(REPOSITORY_ROOT / "docs" / "pictures" / "map_layers.png", dpi=90)


if __name__ == "__main__":
    main()
