"""Draws the default model's labels on simulated hard cases, for the manual. The seeds were not used in training."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import pointprior
from data_paths import REPOSITORY_ROOT
from pointprior.data.class_scheme import ClassScheme

LANDSCAPES = ("power_line", "cliff", "terraces", "overpass", "lake", "forest")
POINT_COUNT = 80_000
DENSITY = 8
SEED = 0
NOISE_FRACTION = 0.01
NOISE_DEPTHS = (2, 15)
LOW_NOISE_CODE = 7
VEGETATION_CODES = (3, 4, 5)
VIEW_ELEVATION = np.radians(28)
VIEW_AZIMUTH = np.radians(25)


def create_scene(landscape):
    """Return an unlabelled scene in which some ground points are moved under the ground, and its truth."""
    scene = pointprior.simulate(POINT_COUNT, DENSITY, SEED, landscape=landscape)
    random = np.random.default_rng(SEED)
    is_noise = (scene.labels == 2) & (random.random(len(scene)) < NOISE_FRACTION)
    xyz = scene.xyz - np.outer(is_noise * random.uniform(*NOISE_DEPTHS, len(scene)), [0, 0, 1])
    dimensions = {name: scene[name] for name in ("intensity", "return_number", "number_of_returns")}
    return pointprior.Cloud(xyz, dimensions), np.where(is_noise, LOW_NOISE_CODE, scene.labels)


def draw_oblique_view(axes, xyz, colours):
    x, y, z = (xyz - xyz.mean(0)).T
    right = x * np.cos(VIEW_AZIMUTH) + y * np.sin(VIEW_AZIMUTH)
    forward = y * np.cos(VIEW_AZIMUTH) - x * np.sin(VIEW_AZIMUTH)
    up = forward * np.sin(VIEW_ELEVATION) + z * np.cos(VIEW_ELEVATION)
    far_to_near = np.argsort(z * np.sin(VIEW_ELEVATION) - forward * np.cos(VIEW_ELEVATION))
    axes.scatter(right[far_to_near], up[far_to_near], 1.2, colours[far_to_near], linewidths=0)
    axes.set_aspect("equal")
    axes.set_axis_off()


def main():
    scheme = ClassScheme.load("asprs")
    palette = np.array([scheme.get_colour(code) for code in range(256)])
    figure = Figure((12, 6.4), layout="constrained")
    shown_codes = set()
    for axes, landscape in zip(figure.subplots(2, 3).ravel(), LANDSCAPES, strict=True):
        cloud, truth = create_scene(landscape)
        labels = pointprior.classify(cloud).labels
        is_correct = (labels == truth) | (np.isin(labels, VEGETATION_CODES) & np.isin(truth, VEGETATION_CODES))
        draw_oblique_view(axes, cloud.xyz, palette[labels])
        axes.set_title(f"{landscape.replace('_', ' ')}: {100 * is_correct.mean():.1f} % correct")
        shown_codes |= set(np.unique(labels).tolist())
    handles = [Patch(color=palette[code], label=scheme.get_name(code)) for code in sorted(shown_codes)]
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(REPOSITORY_ROOT / "docs" / "pictures" / "hard_cases.jpg", dpi=100)


if __name__ == "__main__":
    main()
