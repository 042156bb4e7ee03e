"""The pipelines in real PDAL."""

import json
import os
import subprocess
from pathlib import Path

import laspy
import numpy as np
import pyogrio
import pyproj
import pytest
from laspy.vlrs.known import GeoKeyEntryStruct

import pointprior
from pointprior.hosts.pdal_pipeline import build_pipeline
from pointprior.io.reading import read_provenance
from support import map_scenes
from support.clouds import label_by_argmax
from support.environment import REPOSITORY_ROOT, skip_or_fail

PIPELINE_DIRECTORY = REPOSITORY_ROOT / "pdal_filters"
REFINE_PIPELINE = PIPELINE_DIRECTORY / "refine.json"
TIMEOUT_SECONDS = 600


class PdalRunner:
    def __init__(self, environment, working_directory):
        self.environment = environment
        self.working_directory = working_directory
        self.output_path = working_directory / "pdal.laz"

    def run_pipeline(self, pipeline, source, **options):
        """Return the output cloud. `pipeline` is a path or a list of stages, and `options` replace its pdalargs."""
        process = self.run_process(pipeline, source, options)
        assert process.returncode == 0, process.stderr
        return pointprior.read(self.output_path)

    def get_error(self, pipeline, source, **options):
        process = self.run_process(pipeline, source, options)
        assert process.returncode != 0
        return process.stderr

    def read_report(self):
        metadata = json.loads((self.working_directory / "metadata.json").read_text())
        return metadata["stages"]["filters.python"]["pointprior"]

    def run_process(self, pipeline, source, options):
        pipeline_path = pipeline
        if not isinstance(pipeline, Path):
            pipeline_path = self.working_directory / "pipeline.json"
            pipeline_path.write_text(json.dumps(pipeline))
        command = ["pdal", "pipeline", pipeline_path, "--metadata=metadata.json"]
        command += [f"--readers.las.filename={source}", f"--writers.las.filename={self.output_path}"]
        if options:
            command.append(f"--filters.python.pdalargs={json.dumps(options)}")
        return subprocess.run(
            command,
            env=self.environment,
            cwd=self.working_directory,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )


@pytest.fixture(scope="session")
def pdal_environment():
    prefix = Path(os.environ.get("POINTPRIOR_PDAL", REPOSITORY_ROOT / ".hosts" / "pdal"))
    if not (prefix / "bin" / "pdal").exists():
        skip_or_fail("no PDAL environment; ./build.sh test makes one if it finds micromamba, mamba or conda")
    driver_path = subprocess.check_output([prefix / "bin" / "python", "-m", "pdal", "--pdal-plugin-path"], text=True)
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    return environment | {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PDAL_DRIVER_PATH": driver_path.strip(),
        "PROJ_DATA": str(prefix / "share" / "proj"),
        "GDAL_DATA": str(prefix / "share" / "gdal"),
    }


@pytest.fixture
def pdal(pdal_environment, tmp_path):
    return PdalRunner(pdal_environment, tmp_path)


@pytest.mark.parametrize("crs", [map_scenes.FEET_CRS, "EPSG:4269"])
def test_map_layers_in_another_crs(pdal, tmp_path, monkeypatch, crs):
    scene, roof_mask = map_scenes.create_roof_scene()
    source = scene.write_las(tmp_path / "scene.las", crs)
    layer_directory = tmp_path / "layers"
    layer_directory.mkdir()
    map_scenes.write_boxes(layer_directory / "map.gpkg", map_scenes.ROOF_BOUNDS, crs="EPSG:3857", layer="roofs")
    map_scenes.write_dtm(layer_directory / "dtm.tif", lambda x, y: map_scenes.ORIGIN[2] - 2)
    monkeypatch.chdir(layer_directory)
    pipeline = build_pipeline("refine", {"buildings": "map.gpkg|layername=roofs", "dtm": "dtm.tif"})
    labels = pdal.run_pipeline(pipeline, source).labels
    assert np.mean(labels[roof_mask] == map_scenes.BUILDING) > 0.98
    assert np.all(labels[~roof_mask] == map_scenes.GROUND)
    assert "the DTM was raised by 2.00 m to the cloud's vertical datum" in pdal.read_report()["notes"]


def test_map_layer_error_is_one_clear_line(pdal, tmp_path):
    source = map_scenes.Scene().write_las(tmp_path / "scene.las")
    layer_path = map_scenes.write_boxes(tmp_path / "distant.gpkg", (900, 900, 910, 910))
    error = pdal.get_error(REFINE_PIPELINE, source, water=str(layer_path))
    assert f"pointprior refine: the map layer `water` ({layer_path}) does not overlap the PDAL input" in error


def create_legacy_las(xyz, labels):
    """Return LAS 1.2 data in point format 1, with GeoTIFF keys for Lambert-93."""
    las = laspy.create(point_format=1, file_version="1.2")
    las.header.offsets = xyz[0].round()
    las.header.add_crs(pyproj.CRS.from_epsg(2154))
    las.x, las.y, las.z = xyz.T
    las.classification = labels
    return las


def write_square(path, west, south, side):
    east = west + side
    north = south + side
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    feature = {"type": "Feature", "properties": {"id": 1}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))


@pytest.mark.parametrize("profile", ["usgs", "asprs"])
def test_profile_gives_command_line_labels_and_flags(pdal, unlabelled_cloud, tmp_path, profile):
    cloud = unlabelled_cloud.select(slice(4000))
    source = tmp_path / "legacy.las"
    create_legacy_las(cloud.xyz, np.resize([1, 1, 1, 1, 12, 1, 7], len(cloud))).write(source)
    options = {"profile": profile, "min_confidence": 0.6, "lock": "7"}
    result = pdal.run_pipeline(build_pipeline("classify", options), source)
    expected = pointprior.classify(source, tmp_path / "expected.laz", **options).cloud
    for name in ("classification", "withheld", "overlap"):
        assert np.array_equal(result[name], expected[name]), name
    assert result["withheld" if profile == "usgs" else "overlap"].any()
    assert laspy.read(pdal.output_path).header.version == "1.4"
    assert pdal.read_report()["profile"]["name"] == profile


def test_refine_gives_command_line_labels_and_a_report(pdal, data_directory, run_cli, tmp_path):
    source = data_directory / "predicted" / "forest" / "town_77055_627760.laz"
    result = pdal.run_pipeline(REFINE_PIPELINE, source)
    exit_code, _, stderr = run_cli("refine", source, tmp_path / "expected.laz")
    assert exit_code == 0, stderr
    expected = pointprior.read(tmp_path / "expected.laz")
    assert np.array_equal(result.labels, expected.labels)
    assert np.array_equal(result.xyz, expected.xyz)
    assert np.array_equal(result["prob_6"], expected["prob_6"])
    report = pdal.read_report()
    assert report["energy_after"] < report["energy_before"]
    assert report["notes"] == []


def test_classify_in_feet_gives_api_labels(pdal, data_directory):
    source = data_directory / "formats" / "pdal_autzen_trim.laz"
    result = pdal.run_pipeline(PIPELINE_DIRECTORY / "classify.json", source)
    assert np.array_equal(result.labels, pointprior.classify(source).labels)


def test_audit_in_feet_gives_api_labels_and_review_layer(pdal, data_directory, tmp_path):
    cloud = pointprior.read(data_directory / "formats" / "pdal_autzen_trim.laz")
    labels = cloud.labels.copy()
    labels[np.argsort(cloud.xyz[:, 2])[-500:]] = 2
    source = tmp_path / "delivered.laz"
    pointprior.write(cloud.with_attributes({"classification": labels}), source)
    outputs = {"review": str(tmp_path / "review.gpkg"), "report": str(tmp_path / "report.html")}
    result = pdal.run_pipeline(PIPELINE_DIRECTORY / "audit.json", source, **outputs)
    expected = pointprior.audit(source, review=tmp_path / "expected.gpkg")
    assert np.array_equal(result.labels, expected.labels)
    layer = pyogrio.read_info(outputs["review"])
    expected_layer = pyogrio.read_info(tmp_path / "expected.gpkg")
    assert layer["features"] == expected_layer["features"] > 0
    assert layer["total_bounds"] == pytest.approx(expected_layer["total_bounds"], abs=0.01)
    assert pyproj.CRS(layer["crs"]).axis_info[0].unit_name == "foot"
    assert "<img" in Path(outputs["report"]).read_text()


def test_features_in_degrees_equal_api_features(pdal, data_directory):
    source = data_directory / "formats" / "pdal_epsg_4326.las"
    result = pdal.run_pipeline(PIPELINE_DIRECTORY / "features.json", source)
    expected = pointprior.features(source).cloud
    for name in ("relative_elevation", "neighbour_count", "normal_z"):
        assert np.allclose(result[name], expected[name], atol=1e-5)


def test_vertical_unit_key_overrides_the_vertical_crs(pdal, simulated_truth, tmp_path):
    cloud = simulated_truth.select(slice(5000))
    las = create_legacy_las(cloud.xyz / [1, 1, 0.3048], cloud.labels)
    [key_directory] = las.header.vlrs.get("GeoKeyDirectoryVlr")
    # VerticalCSTypeGeoKey is NAVD88 height, which EPSG defines in metres. VerticalUnitsGeoKey is the foot.
    for key_id, value in ((4096, 5703), (4099, 9002)):
        key_directory.geo_keys.append(GeoKeyEntryStruct(key_id, 0, 1, value))
    key_directory.geo_keys_header.number_of_keys += 2
    las.write(tmp_path / "feet.las")

    result = pdal.run_pipeline(PIPELINE_DIRECTORY / "features.json", tmp_path / "feet.las")
    expected = pointprior.features(tmp_path / "feet.las", units="m,ft").cloud
    assert np.allclose(result["relative_elevation"], expected["relative_elevation"], atol=1e-5)


def test_chain_with_stock_filter_gives_api_results(pdal, data_directory):
    source = data_directory / "ign" / "val" / "town_77055_627760.laz"
    refine_options = {"knowledge": "default", "extras": "confidence,changed", "class_map": "3=5,4=5"}
    reader, classify_stage, writer = build_pipeline("classify", {"refine": False, "probabilities": True})
    _, refine_stage, _ = build_pipeline("refine", refine_options)
    crop_stage = {"type": "filters.expression", "expression": "X < 770580"}
    writer["vlrs"][0]["metadata"] = "pointprior_refine"
    result = pdal.run_pipeline([reader, classify_stage, crop_stage, refine_stage, writer], source)

    classified = pointprior.classify(source, refine=False, probabilities=True).cloud
    expected = pointprior.refine(classified.select(classified.xyz[:, 0] < 770580), **refine_options).cloud
    for name in ("classification", "confidence", "changed", "prob_2"):
        assert np.array_equal(result[name], expected[name])
    assert read_provenance(pdal.output_path)["command"] == "refine"


def test_refine_after_classify_ignores_stale_scores_and_inherits_scheme(pdal, simulated_truth, tmp_path):
    source = tmp_path / "scored.laz"
    pointprior.refine(simulated_truth.select(slice(8000)), source, strength=0)
    classified = pointprior.classify(source).cloud
    expected = pointprior.refine(classified, lock="building")

    reader, classify_stage, writer = build_pipeline("classify", {})
    _, refine_stage, _ = build_pipeline("refine", {})
    refine_stage["pdalargs"] = {"lock": "building"}
    chained = pdal.run_pipeline([reader, classify_stage, refine_stage, writer], source)
    assert np.array_equal(chained.labels, expected.labels)

    assert not pdal.run_pipeline([reader, classify_stage, writer], source)["prob_2"].any()
    classified_path = pdal.output_path.rename(tmp_path / "classified.laz")
    assert read_provenance(classified_path)["command"] == "classify"
    separate = pdal.run_pipeline(REFINE_PIPELINE, classified_path, lock="building")
    assert np.array_equal(separate.labels, expected.labels)
    assert pdal.read_report()["classes"] == expected.report["classes"]


@pytest.mark.parametrize("options", [{"keep_unknown": True}, {"class_map": "12=1"}], ids=["kept", "mapped"])
def test_class_12_in_legacy_format_gets_api_labels(options, pdal, simulated_truth, tmp_path):
    cloud = label_by_argmax(simulated_truth.select(slice(5000)))
    is_overlap = np.arange(len(cloud)) % 5 == 0
    las = create_legacy_las(cloud.xyz, np.where(is_overlap, 12, cloud.labels))
    for name in ("prob_2", "prob_6"):
        las.add_extra_dim(laspy.ExtraBytesParams(name, np.float32))
        las[name] = cloud[name]
    las.write(tmp_path / "legacy.las")

    process = pdal.run_process(REFINE_PIPELINE, tmp_path / "legacy.las", options)
    assert (process.returncode, process.stderr) == (0, "")
    labels = pointprior.read(pdal.output_path).labels
    assert (labels[is_overlap] == (1 if "class_map" in options else 12)).all()
    assert np.array_equal(labels, pointprior.refine(tmp_path / "legacy.las", **options).labels)


def test_polygons_lock_labels(pdal, simulated_truth, tmp_path):
    noisy = pointprior.Cloud(simulated_truth.xyz, {"classification": label_by_argmax(simulated_truth).labels})
    pointprior.write(noisy, tmp_path / "labels.laz")
    west, south, _ = noisy.xyz.min(0) - 0.0005
    write_square(tmp_path / "footprints.geojson", west, south, 9)
    write_square(tmp_path / "water.geojson", west + 20, south, 9)
    result = pdal.run_pipeline(PIPELINE_DIRECTORY / "lock_polygons.json", tmp_path / "labels.laz")

    x, y, _ = (noisy.xyz - [west, south, 0]).T
    is_lake = (x > 20) & (x < 29) & (y < 9) & (noisy.labels == 2)
    assert is_lake.any()
    assert (result.labels[is_lake] == 9).all()
    assert result["locked"][is_lake].all()
    assert (result.labels != noisy.labels)[result["locked"] == 0].any()


def test_empty_input_gives_empty_output(pdal, simulated_truth, tmp_path):
    pointprior.write(simulated_truth.select(slice(0)), tmp_path / "empty.laz")
    assert len(pdal.run_pipeline(REFINE_PIPELINE, tmp_path / "empty.laz")) == 0
    assert read_provenance(pdal.output_path) == read_provenance(tmp_path / "empty.laz")


def test_undeclared_dimension_is_refused(pdal, tile_path):
    assert "entropy=float" in pdal.get_error(REFINE_PIPELINE, tile_path, extras="entropy")


def test_unknown_option_is_refused(pdal, tile_path):
    assert "mean 'strength'" in pdal.get_error(REFINE_PIPELINE, tile_path, strenght=5)


def test_codes_above_31_are_refused_unless_the_writer_upgrades(pdal, simulated_truth, tmp_path):
    source = tmp_path / "legacy.las"
    create_legacy_las(simulated_truth.xyz, simulated_truth.labels).write(source)
    assert "does not fit" in pdal.get_error(REFINE_PIPELINE, source, class_map="6=64")
    assert 64 in pdal.run_pipeline(build_pipeline("refine", {"class_map": "6=64"}), source).labels
