import os
import runpy
import subprocess
import sys
import types
import zipfile

import laspy
import numpy as np
import pyproj
import pytest

import pointprior
import pointprior_cloudcompare
from pointprior.hosts.packaging import build_cloudcompare_wheel
from pointprior_cloudcompare.exchange import narrow_to_float32
from support.clouds import clear_labels
from support.environment import REPOSITORY_ROOT
from support.fake_cloudcompare import FakeCloudComPyCloud, FakePyccCloud, Field213
from support.hosts import requires_posix

pytestmark = requires_posix

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "docs" / "examples"
FEET_EPSG = 2222


@pytest.fixture(scope="module")
def small_cloud(simulated_truth):
    return simulated_truth.select(np.argsort(simulated_truth.xyz[:, 0])[:3000])


@pytest.fixture
def legacy_path(small_cloud, tmp_path):
    """A LAS 1.2 file in feet, whose CRS is given by GeoTIFF keys."""
    header = laspy.LasHeader(version="1.2", point_format=1)
    header.add_crs(pyproj.CRS(FEET_EPSG))
    header.offsets = small_cloud.xyz.min(axis=0) / 0.3048
    header.scales = np.full(3, 0.001)
    las = laspy.LasData(header)
    las.xyz = small_cloud.xyz / 0.3048
    las.write(tmp_path / "legacy (feet).las")
    return tmp_path / "legacy (feet).las"


@pytest.mark.parametrize(
    ("values", "expected_dtype"),
    [
        ([0.25, 0, 1], np.float32),
        ([3e8, 3e8 + 0.125], np.float64),
        ([2**24, 1, 2**24 + 1], np.float64),
        ([3e8 + 0.125, np.nan], np.float64),
        ([], np.float64),
    ],
)
def test_field_is_narrowed_only_without_loss(values, expected_dtype):
    narrowed = narrow_to_float32(np.array(values, np.float64))
    assert narrowed.dtype == expected_dtype
    np.testing.assert_array_equal(narrowed, values)


def test_missing_shift_and_bad_options_are_reported(pycc, small_cloud):
    entity = FakePyccCloud(small_cloud, Field213, is_shifted=False)
    report = pointprior_cloudcompare.refine(entity, strength=np.float32(3))
    assert any("no global shift" in note for note in report["notes"])
    with pytest.raises(pointprior_cloudcompare.EngineError, match="did you mean 'strength'"):
        pointprior_cloudcompare.refine(entity, strenght=3)


@pytest.mark.parametrize("host", ["pycc", "CloudComPy"])
def test_source_file_gives_units_and_point_format(host, pycc, small_cloud, legacy_path):
    cloud_in_feet = pointprior.Cloud(small_cloud.xyz / 0.3048, {"classification": small_cloud.labels})
    if host == "pycc":
        entity = FakePyccCloud(cloud_in_feet)
        entity.set_source_file(legacy_path)
        source = None
    else:
        entity = FakeCloudComPyCloud(cloud_in_feet)
        source = legacy_path
    pointprior_cloudcompare.features(entity, source=source, features="neighbour_count")
    expected_counts = pointprior.features(small_cloud, features="neighbour_count").cloud["neighbour_count"]
    assert np.mean(entity.read_fields()["neighbour_count"] == expected_counts) > 0.98
    with pytest.raises(pointprior_cloudcompare.EngineError, match="does not fit its LAS point format, 1"):
        pointprior_cloudcompare.refine(entity, source=source, class_map="2=40")


def test_source_file_is_ignored_after_cloud_is_rescaled(pycc, small_cloud, legacy_path):
    entity = FakePyccCloud(small_cloud)
    entity.set_source_file(legacy_path)
    pointprior_cloudcompare.features(entity, features="neighbour_count")
    expected_counts = pointprior.features(small_cloud, features="neighbour_count").cloud["neighbour_count"]
    assert np.mean(entity.read_fields()["neighbour_count"] == expected_counts) > 0.98


def test_cloudcompy_refuses_high_code_without_source(pycc, small_cloud):
    with pytest.raises(pointprior_cloudcompare.EngineError, match="as `source`"):
        pointprior_cloudcompare.refine(FakeCloudComPyCloud(small_cloud), class_map="2=40")


def test_scheme_is_inherited_from_last_run_or_from_file(pycc, small_cloud, tmp_path):
    classified_entity = FakeCloudComPyCloud(small_cloud)
    pointprior_cloudcompare.classify(classified_entity)
    loaded_entity = FakePyccCloud(pointprior.classify(small_cloud, tmp_path / "classified.laz").cloud)
    loaded_entity.set_source_file(tmp_path / "classified.laz")
    for entity in (classified_entity, loaded_entity):
        assert "ground" in pointprior_cloudcompare.refine(entity, lock="ground")["classes"]


def test_relabel_takes_class_names(pycc, small_cloud):
    entity = FakePyccCloud(small_cloud)
    report = pointprior_cloudcompare.run_action("relabel", entity, new_class="water", classes="ground")
    assert report["relabelled"] == np.count_nonzero(small_cloud.labels == 2) > 0
    np.testing.assert_array_equal(entity.read_labels(), np.where(small_cloud.labels == 2, 9, small_cloud.labels))


def test_cloudcompy_example_classifies_directory(pycc, unlabelled_cloud, tile_path, tmp_path, monkeypatch):
    saved_labels = {}

    def save_cloud(entity, path):
        saved_labels[path] = entity.read_labels()
        return 0

    module = types.SimpleNamespace(
        loadPointCloud=lambda path: FakeCloudComPyCloud(unlabelled_cloud),
        SavePointCloud=save_cloud,
        deleteEntity=lambda entity: None,
        CC_FILE_ERROR=types.SimpleNamespace(CC_FERR_NO_ERROR=0),
    )
    monkeypatch.setitem(sys.modules, "cloudComPy", module)
    monkeypatch.setattr(sys, "argv", ["", str(tile_path.parent), str(tmp_path / "out")])
    runpy.run_path(str(EXAMPLES_DIRECTORY / "cloudcompy_batch.py"))
    labels = saved_labels[str(tmp_path / "out" / tile_path.name)]
    assert np.mean(labels == pointprior.classify(unlabelled_cloud).labels) > 0.999


@pytest.mark.skipif("POINTPRIOR_CLOUDCOMPARE" not in os.environ, reason="POINTPRIOR_CLOUDCOMPARE is not set")
def test_pycc_example_in_real_cloudcompare(data_directory, tmp_path):
    source_path = tmp_path / "tuiles é" / "a.las"
    source_path.parent.mkdir()
    pointprior.write(clear_labels(pointprior.read(min((data_directory / "ign" / "val").glob("*.laz")))), source_path)
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONHOME")}
    environment |= {
        "POINTPRIOR_ENGINE": sys.executable,
        "PYTHONPATH": str(tmp_path / "site"),
        "QT_QPA_PLATFORM": "offscreen",
        "XDG_CONFIG_HOME": str(tmp_path),
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("PYTHONHOME", raising=False)
        wheel_path = build_cloudcompare_wheel(tmp_path)
    with zipfile.ZipFile(wheel_path) as wheel:
        wheel.extractall(tmp_path / "site")
    command = [os.environ["POINTPRIOR_CLOUDCOMPARE"], "-SILENT", "-AUTO_SAVE", "OFF", "-O", "-GLOBAL_SHIFT", "AUTO"]
    command += [source_path, "-PYTHON_SCRIPT", EXAMPLES_DIRECTORY / "pycc_batch.py", tmp_path / "out"]
    subprocess.run(command, check=True, timeout=600, env=environment)
    (saved_path,) = (tmp_path / "out").iterdir()
    assert pointprior.evaluate(saved_path, pointprior.classify(source_path).cloud).overall_accuracy >= 99.9
