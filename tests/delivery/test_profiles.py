import json

import laspy
import numpy as np
import pyproj
import pytest

import pointprior
from pointprior.delivery.profile import load_profile
from pointprior.runtime.resources import list_resources
from support.environment import REPOSITORY_ROOT
from support.las_files import create_random_las

POINT_COUNT = 6000
USGS_CODES = [1, 2, 7, 9, 17, 18, 20, 21, 22]


@pytest.fixture(scope="module")
def cloud(unlabelled_cloud):
    """A compact part of the simulated scene, with probabilities."""
    distances = np.abs(unlabelled_cloud.xyz[:, :2] - np.median(unlabelled_cloud.xyz[:, :2], axis=0)).max(axis=1)
    return unlabelled_cloud.select(np.argsort(distances)[:POINT_COUNT])


@pytest.fixture
def write_profile(tmp_path):
    def write_text(text):
        path = tmp_path / "client.toml"
        path.write_text(text)
        return path

    return write_text


def write_las(path, cloud, labels=0, point_format=1, version="1.2", crs="EPSG:2154", **dimensions):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.offsets = cloud.xyz[0].round()
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    if version == "1.4":
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS(crs).to_wkt("WKT1_GDAL")))
        header.global_encoding.wkt = True
    else:
        header.add_crs(pyproj.CRS(crs))
    dimensions |= {name: cloud[name].astype(np.float32) for name in cloud.dimensions if name.startswith("prob_")}
    extra_names = [name for name in dimensions if name not in header.point_format.dimension_names]
    header.add_extra_dims([laspy.ExtraBytesParams(name, dimensions[name].dtype) for name in extra_names])
    las = laspy.LasData(header)
    las.xyz = cloud.xyz
    las.classification = np.resize(labels, len(cloud))
    for name, values in dimensions.items():
        las[name] = values
    las.write(path)
    return path


def get_statuses(report):
    return {check["name"]: check["status"] for check in report["profile"]["checks"]}


def list_failures(report):
    return [name for name, status in get_statuses(report).items() if status == "fail"]


def test_shipped_profiles_load():
    assert list(list_resources("profile")) == ["asprs", "detailed", "usgs"]
    assert all(load_profile(name).description for name in list_resources("profile"))
    assert load_profile("usgs").class_codes == USGS_CODES


def test_usgs_maps_classes_withholds_noise_and_removes_overlap(cloud, tmp_path):
    input_labels = np.resize([0, 0, 0, 0, 0, 12, 0, 0, 7, 0, 18, 20], len(cloud))
    source = write_las(tmp_path / "in.las", cloud, input_labels)
    result = pointprior.refine(source, tmp_path / "out.laz", profile="usgs")
    las = laspy.read(tmp_path / "out.laz")
    assert (str(las.header.version), las.header.point_format.id) == ("1.4", 6)
    assert las.header.parse_crs().to_epsg() == 2154
    assert not {"withheld", "overlap"} & set(las.point_format.extra_dimension_names)
    assert not np.any(las.overlap)
    assert np.array_equal(las.withheld, np.isin(input_labels, [7, 18]))

    released_source = write_las(tmp_path / "released.las", cloud, np.where(input_labels == 12, 0, input_labels))
    plain_labels = pointprior.refine(released_source, scheme="asprs").labels
    assert not np.isin(plain_labels, USGS_CODES).all()
    assert np.array_equal(las.classification, np.where(np.isin(plain_labels, USGS_CODES), plain_labels, 1))
    assert list_failures(result.report) == ["CRS"]  # it has no vertical part
    assert not any(key.startswith("profile_") for key in result.report)


def test_usgs_passes_a_conforming_file_and_fails_each_defect(cloud, tmp_path):
    source = write_las(tmp_path / "in.las", cloud, 0, 6, "1.4", "EPSG:6347+5703", overlap=np.ones(len(cloud), "u1"))
    result = pointprior.refine(source, tmp_path / "out.laz", profile="usgs")
    assert list_failures(result.report) == []
    assert get_statuses(result.report)["positional accuracy"] == "unknown"
    assert not result.cloud["overlap"].any()

    las = laspy.read(source)
    las.header.file_source_id = 5
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.WEEK_TIME
    las.header.vlrs = [record for record in las.header.vlrs if record.user_id != "LASF_Projection"]
    las.change_scaling([0.001] * 3)
    las.write(tmp_path / "defective.las")
    report = pointprior.refine(tmp_path / "defective.las", tmp_path / "out.las", profile="usgs").report
    assert list_failures(report) == ["compression", "CRS", "GPS time", "coordinate scale", "file source ID"]
    assert "fails the profile usgs: compression, CRS" in report["notes"][-1]


def test_locked_withheld_and_unknown_labels_survive(cloud, tmp_path):
    input_labels = np.resize([6, 5, 11, 0, 12, 0, 0, 0], len(cloud))
    locked = np.resize(np.array([1, 0, 0, 1, 1, 0, 0, 0], "u1"), len(cloud))
    withheld = np.resize(np.array([0, 1, 0, 0, 0, 0, 0, 0], "u1"), len(cloud))
    source = write_las(tmp_path / "in.las", cloud, input_labels, locked=locked, withheld=withheld)
    result = pointprior.refine(source, tmp_path / "out.laz", profile="usgs", min_confidence=1)
    kept_mask = np.arange(len(cloud)) % 8 < 5
    assert np.array_equal(result.labels[kept_mask], input_labels[kept_mask])
    assert np.array_equal(result.cloud["withheld"], withheld)
    statuses = get_statuses(result.report)
    assert (statuses["classes"], statuses["class 0"], statuses["overlap"]) == ("unknown", "fail", "fail")


@pytest.mark.parametrize("name", ["out.las", "out.copc.laz"])
def test_asprs_turns_the_overlap_class_into_the_flag(cloud, tmp_path, name):
    source = write_las(tmp_path / "in.las", cloud, [0, 0, 12])
    result = pointprior.refine(source, tmp_path / name, profile="asprs", tile_points=2000)
    assert result.report["tiles"] > 1
    assert result.cloud["overlap"].sum() == len(cloud) // 3
    assert not np.isin(result.labels, [0, 12]).any()
    assert list_failures(result.report) == []
    assert f"{len(cloud) // 3:,} overlap points" in json.dumps(result.report["profile"])


def test_result_in_memory_is_upgraded_when_it_is_written(cloud, tmp_path):
    result = pointprior.refine(write_las(tmp_path / "in.las", cloud, [0, 12]), profile="asprs")
    assert get_statuses(result.report)["LAS version"] == "unknown"
    pointprior.write(result, tmp_path / "out.las")
    las = laspy.read(tmp_path / "out.las")
    assert las.header.point_format.id == 6
    assert np.array_equal(las.overlap, np.arange(len(cloud)) % 2)


def test_height_limits_split_the_vegetation(write_profile):
    x, y = np.random.default_rng(0).uniform(0, 20, (2, 4000))
    z = np.resize([0, 0, 0, 0, 0, 0.5, 2, 3.5, 5], len(x))
    is_ground = (z == 0).astype(np.float32)
    cloud = pointprior.Cloud(np.column_stack([x, y, z]), {"prob_2": is_ground, "prob_5": 1 - is_ground})
    profile = write_profile("[[height_bands]]\nclasses = [3, 4, 'high_vegetation']\nlimits = [1, 4]")
    result = pointprior.refine(cloud, profile=profile, strength=0)
    assert np.array_equal(result.labels, np.select([z == 0, z <= 1, z <= 4], [2, 3, 4], 5))
    assert get_statuses(result.report) == {"height limits": "pass"}
    assert list_failures(pointprior.refine(cloud, profile=profile, class_map="3=4").report) == ["height limits"]


def test_class_map_of_the_profile_and_of_the_option(cloud, write_profile):
    plain_labels = pointprior.refine(cloud, scheme="detailed").labels
    profile = write_profile("classes = [1, 2, 70]\n[class_map]\nvegetation = 70")
    expected = np.select([plain_labels == 2, np.isin(plain_labels, [3, 4, 5])], [2, 70], 1)
    result = pointprior.refine(cloud, profile=profile)
    assert np.array_equal(result.labels, expected)
    assert list_failures(result.report) == []

    result = pointprior.refine(cloud, profile=profile, class_map={"high_vegetation": 5})
    assert np.array_equal(result.labels, np.where(plain_labels == 5, 5, expected))
    assert list_failures(result.report) == ["classes"]


@pytest.mark.parametrize(
    ("source_format", "point_formats", "expected_format"),
    [(0, [6, 7], 6), (3, [6, 7, 8], 7), (1, [8], 8), (6, [7, 8], 7), (5, [6, 10], 10), (3, [3], 3), (7, [6], 7)],
)
def test_point_format_is_upgraded_without_loss(tmp_path, write_profile, source_format, point_formats, expected_format):
    create_random_las(source_format, "1.3" if source_format < 6 else "1.4").write(tmp_path / "in.las")
    profile = write_profile(f"[las]\nversion = '1.4'\npoint_formats = {point_formats}")
    report = pointprior.refine(
        tmp_path / "in.las", tmp_path / "out.las", profile=profile, codes=[1, 2], scores=np.ones((300, 2)) / 2
    ).report
    source = laspy.read(tmp_path / "in.las")
    output = laspy.read(tmp_path / "out.las")
    assert (str(output.header.version), output.header.point_format.id) == ("1.4", expected_format)
    # The upgrade turns class 8 into the key point flag.
    for name in set(source.point_format.dimension_names) - {"classification", "scan_angle_rank", "key_point"}:
        np.testing.assert_array_equal(output[name], source[name], err_msg=name)
    assert list_failures(report) == ([] if expected_format in point_formats else ["point format"])


def test_detailed_profile_turns_on_detailed_classes(cloud):
    config = pointprior.load_model("default").config
    result = pointprior.classify(cloud.select(slice(2000)), profile="detailed")
    assert result.codes == config.get_output_codes(detailed_classes=True)
    assert set(result.labels) <= set(load_profile("detailed").class_codes)


def test_min_confidence_unclassifies_exactly_the_doubtful_points(cloud):
    plain = pointprior.refine(cloud, extras="confidence")
    result = pointprior.refine(cloud, min_confidence=0.7)
    doubtful_mask = plain.cloud["confidence"] < 0.7
    assert np.array_equal(result.labels, np.where(doubtful_mask, 1, plain.labels))
    assert result.report["low_confidence"] == (doubtful_mask & (plain.labels != 1)).sum() > 0


def test_min_confidence_adds_up_classes_with_one_output_code():
    probabilities = {"prob_2": [0.1, 0.4], "prob_3": [0.4, 0.1], "prob_5": [0.5, 0.5]}
    cloud = pointprior.Cloud(np.eye(3)[:2], {name: np.float32(values) for name, values in probabilities.items()})
    options = {"min_confidence": 0.8, "knowledge": pointprior.Knowledge(), "strength": 0}
    assert pointprior.refine(cloud, **options).labels.tolist() == [1, 1]
    assert pointprior.refine(cloud, class_map="3=5", **options).labels.tolist() == [5, 1]


def test_scheme_in_which_code_1_is_a_class_is_not_mislabelled(cloud, write_profile):
    with pytest.raises(pointprior.InputError, match="`min_confidence` needs a code"):
        pointprior.refine(cloud, scheme="hessigheim", min_confidence=0.5)
    with pytest.raises(pointprior.InputError, match="`profile` is for another class scheme"):
        pointprior.refine(cloud, scheme="hessigheim", profile="usgs")

    profile = write_profile("scheme = 'hessigheim'\nclasses = [1, 2, 6]\nclass_map = { ground = 2, roof = 6 }")
    xyz = np.column_stack([np.arange(4), np.zeros((4, 2))])
    scores = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.2, 0.2]])
    options = {"scores": scores, "codes": [1, 4, 7], "knowledge": pointprior.Knowledge(), "strength": 0}
    result = pointprior.refine(pointprior.Cloud(xyz), profile=profile, min_confidence=0.9, **options)
    assert result.labels.tolist() == [2, 6, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("witheld = [7]", "did you mean 'withheld'"),
        ("classes = ['grund']", "did you mean 'ground'"),
        ("classes = [1, 2]\nclass_map = { building = 64 }", "which `classes` lacks"),
        ("overlap = 'flag'", "needs the overlap flag"),
        ("[las]\nversion = '1.2'\npoint_formats = [6]", "does not exist in LAS 1.2"),
        ("[[height_bands]]\nclasses = [3, 4, 5]\nlimits = [2, 1]", "strictly ascending"),
        ("[[height_bands]]\nclasses = [2, 5]\nlimits = [1]", "a ground class"),
    ],
)
def test_invalid_profile_is_refused(write_profile, text, message):
    with pytest.raises(pointprior.InputError, match=f"client.toml.*{message}"):
        load_profile(write_profile(text))


def test_output_that_cannot_meet_the_profile_is_refused_before_the_work(cloud, tmp_path, write_profile):
    steps = []
    with pytest.raises(pointprior.OutputError, match="requires a LAS file"):
        pointprior.refine(cloud, tmp_path / "out.ply", profile="usgs", progress=lambda step, _: steps.append(step))
    assert set(steps) <= {"reading"}
    profile = write_profile("")
    with pytest.raises(pointprior.OutputError, match="is the input"):
        pointprior.refine(cloud, profile, profile=profile, overwrite=True)


def test_command_line_prints_the_checks_of_a_file_and_of_a_directory(cloud, run_cli, tmp_path, write_profile):
    directory = tmp_path / "tiles"
    directory.mkdir()
    western_mask = cloud.xyz[:, 0] < np.median(cloud.xyz[:, 0])
    source = write_las(directory / "west.las", cloud.select(western_mask))
    write_las(directory / "east.laz", cloud.select(~western_mask))
    exit_code, stdout, _ = run_cli("refine", source, tmp_path / "out.laz", "--profile", "usgs", "--min-confidence", 0.9)
    assert exit_code == 0
    for text in ("of low confidence", "fails         CRS", "cannot judge  positional", "passes        LAS version"):
        assert text in stdout

    arguments = ["refine", directory, tmp_path / "out", "--profile", write_profile("las = { compressed = true }")]
    assert "fails         compression: in 1 of 2 files" in run_cli(*arguments)[1]
    assert "2 already finished" in run_cli(*arguments)[1]
    write_profile("classes = [1, 2]")
    assert "2 done" in run_cli(*arguments, "--overwrite")[1]


def test_example_in_the_manual_applies(cloud, tmp_path, write_profile):
    page = (REPOSITORY_ROOT / "docs" / "delivery.md").read_text(encoding="utf-8")
    profile = write_profile(page.split('```toml title="client.toml"')[1].split("```")[0])
    result = pointprior.classify(cloud.select(slice(2000)), tmp_path / "out.laz", profile=profile)
    assert set(result.labels) <= {1, 2, 3, 4, 5, 6, 7, 9, 17, 18, 64}
    assert list_failures(result.report) == []
    assert get_statuses(result.report)["bridge decks"] == "unknown"
