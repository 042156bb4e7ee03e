"""Builds a synthetic scene of separate, known objects."""

from typing import NamedTuple

import numpy as np

from pointprior.data.cloud import Cloud

ORIGIN = np.array([650_000.0, 6_500_000.0, 100.0])
CODES = {"ground": 2, "roof": 6, "shed": 6, "tree": 5, "far_tree": 5, "car": 1, "other_car": 1, "wire": 14, "pole": 15}

_SIDE = 50.0
_NOISE = 0.02


class ObjectScene(NamedTuple):
    xyz: np.ndarray
    names: np.ndarray
    """The object of each point."""

    @property
    def labels(self):
        return np.array([CODES[name] for name in self.names], np.uint8)

    def get_mask(self, *names):
        return np.isin(self.names, names)

    def create_cloud(self, labels, **dimensions):
        return Cloud(self.xyz, {"classification": np.asarray(labels, np.uint8), **dimensions})

    def find_nearest(self, position, point_mask, point_count):
        """Return the indices of the points of `point_mask` that are nearest to `position`, relative to `ORIGIN`."""
        indices = np.flatnonzero(point_mask)
        return indices[np.argsort(np.linalg.norm(self.xyz[indices] - ORIGIN - position, axis=1))[:point_count]]


def create_object_scene(seed=0, density=8.0):
    """Return level ground with a 20 x 12 m gabled roof that a tree touches, a shed, two cars, and a wire on a pole."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, _SIDE, (2, round(density * _SIDE**2)))
    z = np.zeros_like(x)
    names = np.full(len(x), "ground", object)
    for name, (min_x, max_x, min_y, max_y), heights in [
        ("roof", (5, 25, 5, 17), 9 - 0.5 * np.abs(y - 11)),
        ("shed", (40, 42, 5, 7), np.full_like(x, 2.5)),
        ("car", (10, 14.4, 25, 26.8), 1.5 - 0.12 * (x - 12.2) ** 2),
        ("other_car", (20, 24.4, 25, 26.8), 1.5 - 0.12 * (x - 22.2) ** 2),
    ]:
        inside_mask = (min_x < x) & (x < max_x) & (min_y < y) & (y < max_y)
        z[inside_mask] = heights[inside_mask]
        names[inside_mask] = name

    wire_x = np.sort(random.uniform(0, _SIDE, 150))
    parts = {
        "tree": _sample_ball(random, [28.2, 11, 7], 3, round(70 * density)),
        "far_tree": _sample_ball(random, [40, 30, 7], 3, round(70 * density)),
        "wire": np.column_stack([wire_x, np.full_like(wire_x, 44), 9 + 0.002 * (wire_x - 25) ** 2]),
        "pole": np.column_stack([np.full(30, 30.0), np.full(30, 46.0), np.linspace(0.3, 8, 30)]),
    }
    xyz = np.concatenate([np.column_stack([x, y, z]), *parts.values()])
    names = np.concatenate([names, *(np.full(len(part), name, object) for name, part in parts.items())])
    xyz += random.normal(0, _NOISE, xyz.shape)
    return ObjectScene(np.round(xyz + ORIGIN, 3), names.astype(str))


def _sample_ball(random, centre, radius, point_count):
    directions = random.normal(size=(point_count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return centre + directions * radius * random.uniform(size=(point_count, 1)) ** (1 / 3)
