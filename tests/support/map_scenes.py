"""Small scenes with a known classifier error, and writers for their map layers."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import laspy
import numpy as np
import pyogrio
import pyproj
import rasterio
import shapely
from scipy.interpolate import NearestNDInterpolator

from pointprior.data.cloud import Cloud
from pointprior.io.source import get_crs

GROUND = 2
TREE = 5
BUILDING = 6
WATER = 9
BRIDGE = 17
CODES = (GROUND, TREE, BUILDING, WATER, BRIDGE)

SCENE_CRS = "EPSG:26917"  # UTM 17N, in the area of North Carolina's State Plane system
FEET_CRS = "EPSG:2264"
ORIGIN = np.array([700_000.0, 3_950_000.0, 100.0])
SCENE_WIDTH = 48.0
POINT_SPACING = 0.6
HEIGHT_NOISE = 0.02
ROOF_BOUNDS = (14, 16, 32, 30)


@dataclass
class Scene:
    """A level field in local metres, which the methods build on. `predicted` is the classifier's class."""

    xyz: np.ndarray = field(init=False)
    predicted: np.ndarray = field(init=False)
    generator: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self):
        axis = np.arange(0, SCENE_WIDTH, POINT_SPACING)
        xy = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        xy += self.generator.uniform(0, POINT_SPACING / 2, xy.shape)
        self.xyz = np.column_stack([xy, self.generator.normal(0, HEIGHT_NOISE, len(xy))])
        self.predicted = np.full(len(xy), GROUND)

    def select_box(self, bounds):
        return shapely.contains_xy(shapely.box(*bounds), self.xyz[:, :2])

    def raise_box(self, bounds, height, predicted):
        mask = self.select_box(bounds)
        self.xyz[mask, 2] += height
        self.predicted[mask] = predicted
        return mask

    def add_crown(self, centre, radius, point_count=400):
        """Return the indices of the new points."""
        directions = self.generator.normal(size=(point_count, 3))
        lengths = radius * self.generator.uniform(size=(point_count, 1)) ** (1 / 3)
        points = centre + directions / np.linalg.norm(directions, axis=1, keepdims=True) * lengths
        self.xyz = np.concatenate([self.xyz, points])
        self.predicted = np.concatenate([self.predicted, np.full(point_count, TREE)])
        return np.arange(len(self.xyz) - point_count, len(self.xyz))

    def create_cloud(self, confidence=0.999, codes=CODES):
        """Return the scene without a CRS."""
        other_probability = (1 - confidence) / (len(codes) - 1)
        scores = {
            f"prob_{code}": np.where(self.predicted == code, confidence, other_probability).astype(np.float32)
            for code in codes
        }
        return Cloud(self.xyz + ORIGIN, scores, "the scene")

    def write_las(self, path, crs=SCENE_CRS, mask=slice(None)):
        """Write the scene in `crs`, with heights in the unit of that CRS's axes, or in metres if those are angles."""
        cloud = self.create_cloud()
        crs = pyproj.CRS(crs)
        xy = reproject(cloud.xyz[mask, :2], crs)
        las = laspy.create(point_format=6, file_version="1.4")
        las.header.add_crs(crs)
        las.header.offsets = [*np.floor(xy.min(axis=0)), 0]
        las.header.scales = [1e-8, 1e-8, 0.001] if crs.is_geographic else [0.001] * 3
        las.add_extra_dims([laspy.ExtraBytesParams(name, "f4") for name in cloud.dimensions])
        las.x, las.y = xy.T
        las.z = cloud.xyz[mask, 2] / (1 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor)
        for name in cloud.dimensions:
            las[name] = cloud[name][mask]
        las.write(path)
        return path


def create_roof_scene():
    """Return a scene whose flat roof is predicted as ground, and the mask of that roof."""
    scene = Scene()
    return scene, scene.raise_box(ROOF_BOUNDS, 4.0, GROUND)


def reproject(xy, crs):
    transformer = pyproj.Transformer.from_crs(SCENE_CRS, crs, always_xy=True)
    return np.column_stack(transformer.transform(xy[:, 0], xy[:, 1]))


def write_geometries(path, geometries, crs=SCENE_CRS, **options):
    """Write geometries that are given in the scene's local metres. With `crs=None` the file states none."""
    geometries = shapely.transform(np.array(geometries, object), lambda xy: xy + ORIGIN[:2])
    if crs not in (None, SCENE_CRS):
        geometries = shapely.transform(geometries, lambda xy: reproject(xy, crs))
    geometry_type = geometries[0].geom_type if len(set(shapely.get_type_id(geometries))) == 1 else "Unknown"
    if Path(path).suffix == ".gdb":  # two drivers claim this extension
        options["driver"] = "OpenFileGDB"
    with warnings.catch_warnings(action="ignore"):
        pyogrio.raw.write(path, shapely.to_wkb(geometries), [], [], geometry_type=geometry_type, crs=crs, **options)
    return path


def write_boxes(path, *bounds, **options):
    return write_geometries(path, [shapely.box(*box_bounds) for box_bounds in bounds], **options)


def write_dtm(path, compute_elevations, crs=SCENE_CRS, pixel_count=80, no_data=-9999):
    """Write `compute_elevations(x, y)`, a function of the scene's local metres, as a raster in `crs`."""
    corners = ORIGIN[:2] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (SCENE_WIDTH + 10) - 5
    corners = reproject(corners, crs or SCENE_CRS)
    west, south = corners.min(axis=0)
    east, north = corners.max(axis=0)
    transform = rasterio.Affine((east - west) / pixel_count, 0, west, 0, (south - north) / pixel_count, north)
    rows, columns = np.indices((pixel_count, pixel_count)) + 0.5
    to_scene = pyproj.Transformer.from_crs(crs or SCENE_CRS, SCENE_CRS, always_xy=True)
    x, y = to_scene.transform(west + columns * transform.a, north + rows * transform.e)
    elevations = np.broadcast_to(compute_elevations(x - ORIGIN[0], y - ORIGIN[1]), x.shape)
    with rasterio.open(path, "w", "GTiff", pixel_count, pixel_count, 1, crs, transform, "float32", no_data) as dataset:
        dataset.write(elevations, 1)
    return path


def write_true_layers(cloud):
    """Write the layers that the manual refers to, from the labels of `cloud`, into the working directory."""
    crs = get_crs(cloud).wkt or None
    building_points = shapely.points(cloud.xyz[cloud.labels == BUILDING, :2])
    footprints = shapely.union_all(shapely.buffer(building_points, 0.7, quad_segs=2))
    road = shapely.LineString([cloud.xyz[:, :2].min(axis=0), cloud.xyz[:, :2].max(axis=0)])
    layers = [
        ("buildings.gpkg", "buildings", footprints),
        ("map.gpkg", "houses", footprints),
        ("map.gpkg", "roads", road),
    ]
    for path, name, geometry in layers:
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write(path, shapely.to_wkb([geometry]), [], [], layer=name, geometry_type="Unknown", crs=crs)
    ground_xyz = cloud.xyz[cloud.labels == GROUND]
    west, north = cloud.xyz[:, 0].min(), cloud.xyz[:, 1].max()
    width, height = np.ceil(np.ptp(cloud.xyz[:, :2], axis=0)).astype(int)
    rows, columns = np.indices((height, width)) + 0.5
    elevations = NearestNDInterpolator(ground_xyz[:, :2], ground_xyz[:, 2])(west + columns, north - rows)
    transform = rasterio.Affine(1, 0, west, 0, -1, north)
    with rasterio.open("dtm.tif", "w", "GTiff", width, height, 1, crs, transform, "float32") as dataset:
        dataset.write(elevations, 1)
