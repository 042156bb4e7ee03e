"""The audit stage with the default model, on a simulated town with gross errors."""

import html
import os

import laspy
import numpy as np
import pyogrio
import pyogrio.raw
import pyproj
import pytest
import shapely

import pointprior
from pointprior.auditing.review_layer import FIELD_TYPES
from pointprior.stages import audit
from support.surveys import SENSOR_DIMENSIONS, get_statuses, write_clouds

GROUND, BUILDING = 2, 6
PATCH_RADIUS = 5
US_FOOT = 1200 / 3937


@pytest.fixture(scope="module")
def truth(simulated_truth):
    names = ("classification", *SENSOR_DIMENSIONS)
    return pointprior.Cloud(simulated_truth.xyz, {name: simulated_truth[name] for name in names})


@pytest.fixture(scope="module")
def patch_mask(truth):
    """The disc of open ground with the most points."""
    xy = truth.xyz[:, :2]
    ground_mask = truth.labels == GROUND
    discs = [np.linalg.norm(xy - centre, axis=1) < PATCH_RADIUS for centre in xy[ground_mask][::100]]
    return max((disc & ground_mask for disc in discs), key=np.count_nonzero)


@pytest.fixture(scope="module")
def delivered(truth, patch_mask):
    return truth.with_attributes({"classification": np.where(patch_mask, BUILDING, truth.labels).astype(np.uint8)})


@pytest.fixture(scope="module")
def result(delivered):
    return pointprior.audit(delivered, extras="changed,previous_class,confidence")


def read_review(path, layer="review"):
    metadata, _, geometries, columns = pyogrio.raw.read(path, layer=layer)
    return dict(zip(metadata["fields"], columns, strict=True)), shapely.from_wkb(geometries), metadata["crs"]


def write_georeferenced(path, cloud, file_xyz, crs, scale=0.001):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.add_crs(pyproj.CRS(crs))
    header.offsets = file_xyz.min(axis=0)
    header.scales = [scale, scale, 0.001]
    las = laspy.LasData(header)
    las.xyz = file_xyz
    for name in cloud.dimensions:
        las[name] = cloud[name]
    path.parent.mkdir(exist_ok=True)
    las.write(path)
    return path


def test_patch_is_corrected_and_little_else_changes(result, delivered, patch_mask):
    changed_mask = result.labels != delivered.labels
    assert np.mean(result.labels[patch_mask] == GROUND) > 0.9
    assert changed_mask[~patch_mask].mean() < 0.01
    assert set(result.labels) <= set(delivered.labels)
    assert result.report["relabelled"] == changed_mask.sum()
    assert np.array_equal(result.cloud["changed"], changed_mask)
    assert np.array_equal(result.cloud["previous_class"], delivered.labels)
    assert result.cloud["confidence"].min() >= 0.5


def test_patch_is_the_first_finding(result, patch_mask):
    finding = result.findings[0]
    assert (finding["rank"], finding["status"]) == (1, "changed")
    assert (finding["old_class"], finding["proposed_class"]) == ("building", "ground")
    assert finding["point_count"] == pytest.approx(patch_mask.sum(), rel=0.1)
    assert finding["area"] == pytest.approx(np.pi * PATCH_RADIUS**2, rel=0.25)
    assert result.report["changed_objects"] + result.report["suspect_objects"] == len(result.findings)


def test_min_confidence_of_one_only_lists(delivered, result):
    listing = pointprior.audit(delivered, min_confidence=1)
    assert np.array_equal(listing.labels, delivered.labels)
    assert listing.findings[0] == result.findings[0] | {"status": "suspect"}


def test_noise_status_codes_and_locked_classes_are_kept(delivered, patch_mask):
    labels = delivered.labels.copy()
    labels[::50] = np.resize([0, 7, 8, 12, 18], len(labels[::50]))
    output = pointprior.audit(delivered.with_attributes({"classification": labels}), lock="building").labels
    kept_mask = np.isin(labels, [0, 7, 8, 12, 18, BUILDING])
    assert np.array_equal(output[kept_mask], labels[kept_mask])
    assert not np.isin(output[~kept_mask], [0, 8, 12]).any()


def test_proposal_of_a_frozen_class_is_only_listed(delivered, patch_mask):
    result = pointprior.audit(delivered, freeze="ground")
    assert np.array_equal(result.labels == GROUND, delivered.labels == GROUND)
    assert np.mean(result.labels[patch_mask] == BUILDING) > 0.9
    assert (result.findings[0]["status"], result.findings[0]["proposed_code"]) == ("suspect", GROUND)


def test_unclassified_input_is_refused(unlabelled_cloud):
    with pytest.raises(pointprior.InputError, match=r"no labels to audit.*use classify"):
        pointprior.audit(unlabelled_cloud)


@pytest.mark.parametrize("code", [2, 12])
def test_single_class_is_unchanged_and_gives_empty_outputs(delivered, code, tmp_path):
    cloud = delivered.select(slice(2000)).with_attributes({"classification": np.full(2000, code, np.uint8)})
    result = pointprior.audit(cloud, review=tmp_path / "review.gpkg", report=tmp_path / "report.html")
    assert (result.labels == code).all()
    assert any("fewer than two classes" in note for note in result.report["notes"])
    columns, polygons, _ = read_review(tmp_path / "review.gpkg")
    assert (list(columns), len(polygons)) == (list(FIELD_TYPES), 0)
    assert "no object to review" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("crs", ["EPSG:2263", "EPSG:4326"])
def test_review_has_the_crs_and_units_of_the_input(delivered, patch_mask, crs, tmp_path):
    local_xyz = delivered.xyz - delivered.xyz.min(axis=0)
    file_xyz = local_xyz / US_FOOT + [1_000_000, 200_000, 0]
    scale = 0.001
    if crs == "EPSG:4326":
        longitude, latitude = pyproj.Transformer.from_crs(2263, crs, always_xy=True).transform(*file_xyz[:, :2].T)
        file_xyz = np.column_stack([longitude, latitude, local_xyz[:, 2]])
        scale = 1e-8
    path = write_georeferenced(tmp_path / "in.las", delivered, file_xyz, crs, scale)
    report_path = tmp_path / "report.html"
    pointprior.audit(path, tmp_path / "out.las", review=tmp_path / "review.gpkg", report=report_path)

    columns, polygons, review_crs = read_review(tmp_path / "review.gpkg")
    assert review_crs == crs
    assert shapely.is_valid(polygons).all()
    assert columns["rank"].tolist() == list(range(1, len(polygons) + 1))
    assert (np.diff(columns["confidence"] * columns["point_count"]) <= 0).all()
    assert (columns["old_code"][0], columns["proposed_code"][0], columns["file"][0]) == (BUILDING, GROUND, str(path))
    is_inside = shapely.contains_xy(polygons[0], file_xyz[:, :2])
    assert is_inside[patch_mask].mean() > 0.95
    assert is_inside[delivered.labels == GROUND].sum() < 0.5 * patch_mask.sum()
    assert columns["area"][0] == pytest.approx(np.pi * PATCH_RADIUS**2, rel=0.25)
    assert columns["max_z"][0] == pytest.approx(file_xyz[patch_mask, 2].max(), abs=0.3)
    assert 'id="rank-1"' in report_path.read_text()


def test_report_escapes_names_and_needs_no_other_file(delivered, tmp_path):
    name = "a<script>$x^$&.laz"
    cloud = pointprior.Cloud(delivered.xyz, {key: delivered[key] for key in delivered.dimensions}, name)
    pointprior.audit(cloud, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert html.escape(name) in page
    assert "<script" not in page
    assert page.count("<img") == page.count('src="data:image/png;base64,') > 0


def test_tiles_agree_with_the_whole_cloud(delivered, result):
    tiled = pointprior.audit(delivered, tile_points=8000)
    assert tiled.report["tiles"] > 2
    assert np.mean(tiled.labels != result.labels) < 0.005
    assert tiled.findings[0]["point_count"] == pytest.approx(result.findings[0]["point_count"], rel=0.05)


def test_batch_joins_an_object_across_files_and_resumes(delivered, patch_mask, tmp_path):
    is_west = delivered.xyz[:, 0] < np.median(delivered.xyz[patch_mask, 0])
    clouds = {"west.laz": delivered.select(is_west), "east.laz": delivered.select(~is_west)}
    arguments = ("audit", write_clouds(tmp_path / "in", clouds), tmp_path / "out")
    review_path = tmp_path / "out" / "review.gpkg"
    assert get_statuses(pointprior.batch(*arguments)) == ["done", "done"]

    # A rerun writes the side outputs from the manifest, and may replace its own.
    for _ in range(2):
        batch = pointprior.batch(*arguments, review=review_path, report=tmp_path / "report.html")
        assert get_statuses(batch) == ["skipped", "skipped"]
    columns, polygons, _ = read_review(review_path)
    assert columns["point_count"][0] == pytest.approx(patch_mask.sum(), rel=0.1)
    assert shapely.contains_xy(polygons[0], delivered.xyz[patch_mask, :2]).mean() > 0.95
    assert "Audit of 2 files" in (tmp_path / "report.html").read_text()

    os.utime(review_path, (0, 0))
    with pytest.raises(pointprior.OutputError, match=r"review\.gpkg: already exists"):
        pointprior.batch(*arguments, review=review_path)


def test_batch_writes_a_layer_for_each_crs(delivered, tmp_path):
    cloud = delivered.select(slice(1500))
    file_xyz = cloud.xyz - cloud.xyz.min(axis=0) + [500_000, 5_000_000, 0]
    for code in (32631, 32632):
        write_georeferenced(tmp_path / "in" / f"{code}.las", cloud, file_xyz, code)
    review_path = tmp_path / "review.gpkg"
    pointprior.batch("audit", tmp_path / "in", tmp_path / "out", review=review_path)
    assert [read_review(review_path, layer)[2] for layer in ("review", "review_2")] == ["EPSG:32631", "EPSG:32632"]


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--review", "existing.gpkg", "already exists"),
        ("--review", "review.shp", "expected the name of a .gpkg file"),
        ("--report", "missing/report.html", "does not exist"),
    ],
)
def test_bad_side_output_is_refused_before_the_work(delivered, option, name, message, run_cli, tmp_path):
    pointprior.write(delivered, tmp_path / "in.laz")
    (tmp_path / "existing.gpkg").write_text("notes")
    exit_code, _, stderr = run_cli("audit", tmp_path / "in.laz", tmp_path / "out.laz", option, tmp_path / name)
    assert exit_code == 2
    assert message in " ".join(stderr.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["existing.gpkg", "in.laz"]
    assert (tmp_path / "existing.gpkg").read_text() == "notes"


def test_review_without_the_gis_extra_is_refused(delivered, monkeypatch, tmp_path):
    monkeypatch.setattr(audit, "find_spec", lambda name: None)
    with pytest.raises(pointprior.InputError, match=r"pointprior\[gis\]"):
        pointprior.audit(delivered, review=tmp_path / "review.gpkg")
