import numpy as np
import pytest

from pointprior.data.cloud import Cloud
from pointprior.io.crs import Crs, Units, infer_units
from pointprior.io.options import ReadOptions
from pointprior.io.reading import open_source, read_cloud
from pointprior.io.writing import write_cloud
from pointprior.runtime.errors import InputError

ASSUMED_UNITS = Crs().units


def create_box(origin, extent):
    return origin + np.random.default_rng(0).random((1000, 3)) * extent


@pytest.mark.parametrize("extent", [(3e-4, 2e-4, 15), (0.3, 0.2, 900), (1e-3, 1e-3, 0)])
def test_degrees_are_recognised(extent, tmp_path):
    write_cloud(Cloud(create_box([-122.5, 45.2, 80], extent)), tmp_path / "in.ply")
    expected_xyz = read_cloud(tmp_path / "in.ply", ReadOptions(units="degrees")).xyz
    chunks = list(open_source(tmp_path / "in.ply").read_chunks(10))
    assert np.array_equal(np.concatenate([chunk.xyz for chunk in chunks]), expected_xyz)
    assert "degrees" in chunks[0].notes[0]


@pytest.mark.parametrize("extent", [(30, 30, 10), (0.3, 0.3, 12), (0.2, 0.2, 0), (0, 0, 10)])
def test_small_scene_in_local_coordinates_stays_metric(extent):
    assert infer_units(create_box([5, 45, 0], extent), ASSUMED_UNITS, "scene") == ASSUMED_UNITS


def test_swapped_degrees_are_refused():
    with pytest.raises(InputError, match="--units degrees"):
        infer_units(create_box([45.2, -122.5, 80], (3e-4, 2e-4, 15)), ASSUMED_UNITS, "scene")


def test_impossible_elevation_is_refused():
    with pytest.raises(InputError, match="--units ft"):
        infer_units(create_box([2e6, 1e6, 10_200], 50), ASSUMED_UNITS, "scene")


@pytest.mark.parametrize("name", ["ign/val/town_77055_627755.laz", "corpus/usa/kentucky_dam.laz"])
def test_real_tile_in_feet_is_refused_unless_units_are_stated(name, data_directory):
    xyz = read_cloud(data_directory / name).xyz
    assert infer_units(xyz, ASSUMED_UNITS, name) == ASSUMED_UNITS
    assert infer_units(xyz / 0.3048, Units(), name) == Units()
    with pytest.raises(InputError, match=r"feet.*--units ft"):
        infer_units(xyz / 0.3048, ASSUMED_UNITS, name)
