"""Scenes with a known terrain, and access to the rasters that are made from them."""

from typing import NamedTuple

import laspy
import numpy as np
import pyproj
import rasterio

ORIGIN = np.array([650_000.0, 6_860_000.0, 0.0])
SCENE_WIDTH = 80
BUILDING = (10, 20, 38, 44)
"""West, south, east and north, as is `LAKE`."""
BUILDING_HEIGHT = 8.0
LAKE = (52, 50, 70, 70)
GROUND_CODE = 2
BUILDING_CODE = 6


class Scene(NamedTuple):
    xyz: np.ndarray
    """In metres from `ORIGIN`, rounded to millimetres."""
    labels: np.ndarray

    def select(self, mask):
        return Scene(self.xyz[mask], self.labels[mask])

    def append(self, xyz, code):
        return Scene(np.vstack([self.xyz, xyz]), np.append(self.labels, np.full(len(xyz), code, np.uint8)))

    def clear_labels(self):
        return Scene(self.xyz, np.ones_like(self.labels))


class Raster(NamedTuple):
    values: np.ndarray
    """NaN where there is no data."""
    x: np.ndarray
    """The cell centres, in the file's units."""
    y: np.ndarray

    def relative_to_origin(self):
        return Raster(self.values, self.x - ORIGIN[0], self.y - ORIGIN[1])


def compute_hill_height(x, y):
    return 100 + 0.1 * x + 2 * np.sin(x / 15) * np.cos(y / 20)


def compute_rectangle_mask(x, y, rectangle, margin=0):
    west, south, east, north = rectangle
    return (x > west - margin) & (x < east + margin) & (y > south - margin) & (y < north + margin)


def create_scene(compute_height=compute_hill_height, density=4, seed=0):
    """Return ground with a flat-roofed building on it, and a lake without returns."""
    x, y = np.random.default_rng(seed).uniform(0, SCENE_WIDTH - 0.001, (2, int(density * SCENE_WIDTH**2))).round(3)
    building_mask = compute_rectangle_mask(x, y, BUILDING)
    z = np.where(building_mask, compute_height(*BUILDING[2:]) + BUILDING_HEIGHT, compute_height(x, y)).round(3)
    scene = Scene(np.column_stack([x, y, z]), np.where(building_mask, BUILDING_CODE, GROUND_CODE).astype(np.uint8))
    return scene.select(~compute_rectangle_mask(x, y, LAKE))


def write_las(path, file_xyz, labels, crs="EPSG:2154", scales=(0.001, 0.001, 0.001), withheld=None):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales = np.array(scales)
    header.offsets = np.floor(file_xyz[0])
    header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.xyz = file_xyz
    las.classification = labels
    if withheld is not None:
        las.withheld = withheld
    las.write(path)
    return path


def write_scene(path, scene, **options):
    return write_las(path, scene.xyz + ORIGIN, scene.labels, **options)


def read_raster(path):
    with rasterio.open(path) as dataset:
        values = dataset.read(1, masked=True).filled(np.nan)
        rows, columns = np.indices(values.shape) + 0.5
        transform = dataset.transform
    return Raster(values, transform.c + transform.a * columns, transform.f + transform.e * rows)
