"""A file's result does not depend on unrelated files in its directory, and adjacent tiles are seamless."""

import laspy
import numpy as np
import pyproj
import pytest

import pointprior
from pointprior.execution.footprint import Footprint, find_lowest_points, measure_seam
from support.surveys import SENSOR_DIMENSIONS, move_cloud, split_into_strips, write_clouds

METRES_PER_DEGREE = 111_320


@pytest.fixture(scope="module")
def scene():
    """About 30 m square, with only the dimensions that a scanner gives."""
    cloud = pointprior.simulate(14_000, seed=5)
    return pointprior.Cloud(cloud.xyz, {name: cloud[name] for name in SENSOR_DIMENSIONS})


@pytest.fixture(scope="module")
def halves(scene):
    return [scene.select(strip) for strip in split_into_strips(scene, 2)]


def write_las(path, cloud, xyz, epsg_code):
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.add_crs(pyproj.CRS(epsg_code))
    las.header.scales = [1e-8, 1e-8, 0.001] if epsg_code == 4326 else [0.001] * 3
    las.header.offsets = xyz[0].round()
    las.x, las.y, las.z = xyz.T
    for name in SENSOR_DIMENSIONS:
        las[name] = cloud[name]
    path.parent.mkdir(exist_ok=True)
    las.write(path)


def convert_to_degrees(xyz, origin, longitude, latitude):
    scale = [1 / (METRES_PER_DEGREE * np.cos(np.radians(latitude))), 1 / METRES_PER_DEGREE, 1]
    return (xyz - origin) * scale + [longitude, latitude, 0]


def run_batch(tmp_path, command="classify", **options):
    """Return the output cloud of each file in `tmp_path`/in."""
    result = pointprior.batch(command, tmp_path / "in", tmp_path / "out", **options)
    assert not result.failed
    return [pointprior.read(tile["output"]) for tile in result.tiles]


def assert_results_equal_separate_runs(tmp_path):
    for path, output in zip(sorted((tmp_path / "in").iterdir()), run_batch(tmp_path, probabilities=True), strict=True):
        expected = pointprior.classify(path, probabilities=True).cloud
        assert np.array_equal(output.labels, expected.labels)
        assert np.array_equal(output["prob_2"], expected["prob_2"])


def count_neighbours(cloud):
    return pointprior.features(cloud, features="neighbour_count").cloud["neighbour_count"]


def create_footprint(xyz, intensity):
    lowest_points = np.column_stack([xyz, intensity])[find_lowest_points(xyz)]
    return Footprint(lowest_points, np.array([xyz.min(axis=0), xyz.max(axis=0)]), density=4.0)


def test_epochs_of_one_area_are_independent(scene, tmp_path):
    write_clouds(tmp_path / "in", {"a.laz": scene, "b.laz": move_cloud(scene, [0, 0, 0.2])})
    assert_results_equal_separate_runs(tmp_path)


def test_overlapping_strips_are_independent(scene, tmp_path):
    west, middle, east = split_into_strips(scene, 3)
    raised_strip = move_cloud(scene.select(np.concatenate([middle, east])), [0, 0, 0.2])
    write_clouds(tmp_path / "in", {"a.laz": scene.select(np.concatenate([west, middle])), "b.laz": raised_strip})
    assert_results_equal_separate_runs(tmp_path)


def test_adjacent_files_whose_surfaces_do_not_continue_are_independent(halves, tmp_path):
    write_clouds(tmp_path / "in", {"a.laz": halves[0], "b.laz": move_cloud(halves[1], [0, 0, 30])})
    assert_results_equal_separate_runs(tmp_path)


def test_adjacent_files_with_other_intensity_scales_are_independent(halves, tmp_path):
    dim_half = halves[1].with_attributes({"intensity": halves[1]["intensity"] // 40})
    write_clouds(tmp_path / "in", {"a.laz": halves[0], "b.laz": dim_half})
    assert_results_equal_separate_runs(tmp_path)


def test_dense_file_is_independent_of_a_larger_sparse_one(tmp_path):
    sparse = pointprior.simulate(8000, density=1, seed=5)
    dense = pointprior.simulate(5000, seed=5)
    # The terrain continues across the western border of the sparse file.
    mirrored_xyz = dense.xyz * [-1, 1, 1] + [2 * sparse.xyz[:, 0].min(), 0, 0]
    clouds = {"a.laz": pointprior.Cloud(sparse.xyz), "b.laz": pointprior.Cloud(mirrored_xyz)}
    write_clouds(tmp_path / "in", clouds)
    assert_results_equal_separate_runs(tmp_path)


def test_files_in_other_crss_are_independent(halves, tmp_path):
    west, east = halves
    write_las(tmp_path / "in" / "a.laz", west, west.xyz, 32631)
    write_las(tmp_path / "in" / "b.laz", east, east.xyz, 32632)
    write_las(tmp_path / "in" / "c.laz", west, convert_to_degrees(west.xyz, west.xyz[0], 2, 48), 4326)
    write_las(tmp_path / "in" / "d.laz", east, convert_to_degrees(east.xyz, west.xyz[0], 140, -35), 4326)
    assert_results_equal_separate_runs(tmp_path)


def test_adjacent_files_in_degrees_are_seamless(scene, halves, tmp_path):
    for name, cloud in (("in/a.laz", halves[0]), ("in/b.laz", halves[1]), ("merged.laz", scene)):
        write_las(tmp_path / name, cloud, convert_to_degrees(cloud.xyz, scene.xyz[0], 2, 48), 4326)
    expected = count_neighbours(tmp_path / "merged.laz")[np.concatenate(split_into_strips(scene, 2))]
    counts = np.concatenate([cloud["neighbour_count"] for cloud in run_batch(tmp_path, "features")])
    assert np.abs(counts - expected).max() <= 2  # rounding moves a few points across the radius


@pytest.mark.parametrize("angle", [0, 0.5])
def test_each_of_two_tiled_epochs_is_seamless(angle, scene, tmp_path):
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centred_xy = (scene.xyz[:, :2] - scene.xyz[:, :2].mean(axis=0)) @ rotation
    quadrant_indices = (centred_xy > 0) @ np.array([1, 2])
    clouds = {}
    for epoch, height in (("2020", 0.0), ("2024", 0.2)):
        for index in range(4):
            clouds[f"{epoch}/{index}.laz"] = move_cloud(scene.select(quadrant_indices == index), [0, 0, height])
    write_clouds(tmp_path / "in", clouds)
    expected = count_neighbours(scene)
    for index, output in enumerate(run_batch(tmp_path, "features", features="neighbour_count")):
        assert np.mean(output["neighbour_count"] == expected[quadrant_indices == index % 4]) > 0.999


def test_points_of_a_narrow_overlap_are_not_counted_twice(scene, tmp_path):
    x = scene.xyz[:, 0] - np.median(scene.xyz[:, 0])
    masks = [x < 1, x > -1]
    write_clouds(tmp_path / "in", {"a.laz": scene.select(masks[0]), "b.laz": scene.select(masks[1])})
    expected = count_neighbours(scene)
    for mask, output in zip(masks, run_batch(tmp_path, "features", features="neighbour_count"), strict=True):
        assert np.mean(output["neighbour_count"] == expected[mask]) > 0.99


def test_tiles_share_estimates_although_land_cover_varies_their_intensity(scene, tmp_path):
    gain = np.exp(0.08 * (scene.xyz[:, 0] - scene.xyz[:, 0].max()))
    graded = scene.with_attributes({"intensity": (scene["intensity"] * gain).astype(np.uint16)})
    strips = split_into_strips(graded, 2)
    assert np.median(graded["intensity"][strips[1]]) > 2 * np.median(graded["intensity"][strips[0]])
    write_clouds(tmp_path / "in", {"a.laz": graded.select(strips[0]), "b.laz": graded.select(strips[1])})
    assert pointprior.batch("classify", tmp_path / "in", tmp_path / "out").notes == []


def test_small_file_shares_the_estimates_of_its_survey(scene, tmp_path):
    corner_mask = (scene.xyz[:, :2] < scene.xyz[:, :2].min(axis=0) + 3).all(axis=1)
    write_clouds(tmp_path / "in", {"a.laz": scene.select(corner_mask), "b.laz": scene.select(~corner_mask)})
    expected = pointprior.features(scene, features="normalised_z").cloud["normalised_z"][corner_mask]
    assert np.allclose(run_batch(tmp_path, "features", features="normalised_z")[0]["normalised_z"], expected)


@pytest.mark.parametrize("seed", range(5))
def test_seam_measures_the_step_and_the_intensity_ratio_on_a_slope(seed):
    random = np.random.default_rng(seed)
    xy = random.uniform([-20, 0], [20, 100], (16_000, 2))
    is_east = xy[:, 0] > 0
    step = random.uniform(0, 1)
    ratio = random.uniform(1, 4)
    xyz = np.column_stack([xy, xy @ random.uniform(-0.5, 0.5, 2) + step * is_east])
    intensity = random.uniform(90, 110, len(xyz)) * np.where(is_east, ratio, 1)
    seam = measure_seam(*(create_footprint(xyz[mask], intensity[mask]) for mask in (is_east, ~is_east)))
    assert seam.overlap_fraction == 0
    assert seam.height_offset == pytest.approx(step, abs=0.15)
    assert seam.intensity_ratio == pytest.approx(ratio, rel=0.05)


def test_seam_continues_through_a_closed_canopy():
    random = np.random.default_rng(0)
    xyz = random.uniform([-20, 0, 0], [20, 100, 0], (16_000, 3))
    cell_heights = random.uniform(0, 30, (21, 51))
    xyz[:, 2] = cell_heights[(xyz[:, 0] // 2).astype(int), (xyz[:, 1] // 2).astype(int)]
    masks = (xyz[:, 0] > 0, xyz[:, 0] <= 0)
    assert measure_seam(*(create_footprint(xyz[mask], np.ones(mask.sum())) for mask in masks)).height_offset is not None
