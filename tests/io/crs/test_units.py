import laspy
import numpy as np
import pyproj
import pytest

from pointprior.io.crs import parse_units
from pointprior.io.reading import read_cloud
from pointprior.runtime.errors import InputError


@pytest.mark.parametrize("code", [4326, 3857])
def test_degrees_and_web_mercator_become_true_lengths(code, tmp_path):
    longitude = 11 + np.array([0, 0.01, 0])
    latitude = 60 + np.array([0, 0, 0.01])
    las = laspy.create(point_format=3)
    las.header.add_crs(pyproj.CRS(code))
    x, y = pyproj.Transformer.from_crs(4326, code, always_xy=True).transform(longitude, latitude)
    las.header.offsets = [x[0], y[0], 0]
    las.header.scales = [1e-9 if code == 4326 else 1e-4] * 2 + [0.01]
    las.x, las.y, las.z = x, y, np.full(3, 5.0)
    las.write(tmp_path / "in.las")
    lengths = np.linalg.norm(np.diff(read_cloud(tmp_path / "in.las").xyz, axis=0), axis=1)
    assert np.allclose(lengths, pyproj.Geod(ellps="WGS84").line_lengths(longitude, latitude), atol=0.002)


@pytest.mark.parametrize(
    ("text", "origin", "extent"),
    [
        ("ft,us-ft", 1e6, 1e4),
        ("degrees,m", 65, 0.3),
        ("grads,ft", 50, 0.3),
        ("web-mercator,m", 8e6, 5e4),
        ("0.25,m", 0, 9),
    ],
)
def test_conversions_are_invertible(text, origin, extent):
    units = parse_units(text)
    assert units.to_text() == text
    xyz = origin + np.random.default_rng(0).uniform(0, extent, (100, 3))
    assert np.allclose(units.from_metres(units.to_metres(xyz.copy(), xyz[0]), xyz[0]), xyz, atol=extent * 1e-8, rtol=0)


@pytest.mark.parametrize("text", ["mm", "m,degrees", "m,m,m", "0", "nan", ""])
def test_unknown_units_are_refused(text):
    with pytest.raises(InputError, match=f"unknown units '{text}'"):
        parse_units(text)
