import json
from contextlib import nullcontext

import numpy as np
import pyproj
import pytest
import rasterio
from scipy.interpolate import LinearNDInterpolator

import pointprior
from pointprior.elevation import grid, pipeline
from pointprior.io import reading
from pointprior.runtime.array_store import ArrayStore
from pointprior.runtime.errors import StorageError
from support.las_files import US_FOOT
from support.terrain_scenes import (
    BUILDING,
    BUILDING_HEIGHT,
    GROUND_CODE,
    LAKE,
    ORIGIN,
    SCENE_WIDTH,
    compute_hill_height,
    compute_rectangle_mask,
    create_scene,
    read_raster,
    write_las,
    write_scene,
)

RASTER_NAMES = ("dtm", "dsm", "chm")
INTERIOR = (3, 3, SCENE_WIDTH - 3, SCENE_WIDTH - 3)


@pytest.fixture(scope="module")
def scene():
    return create_scene()


@pytest.fixture(scope="module")
def scene_path(scene, tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("scene") / "scene.las", scene)


@pytest.fixture
def create_rasters(tmp_path):
    """A function that runs `terrain`, and returns its report and the three rasters by name."""

    def run_terrain(source, **options):
        paths = {name: tmp_path / f"{name}.tif" for name in RASTER_NAMES}
        report = pointprior.terrain(source, paths["dtm"], dsm=paths["dsm"], chm=paths["chm"], overwrite=True, **options)
        return report, {name: read_raster(path).relative_to_origin() for name, path in paths.items()}

    return run_terrain


def assert_rasters_equal(rasters, expected, tolerance=0):
    for name in RASTER_NAMES:
        np.testing.assert_allclose(rasters[name].values, expected[name].values, rtol=0, atol=tolerance, err_msg=name)


def write_tiles(directory, scene):
    directory.mkdir()
    tile_indices = 2 * (scene.xyz[:, 0] > 25.3) + (scene.xyz[:, 1] > 31.7)  # the borders cross the building
    for tile_index in range(4):
        write_scene(directory / f"{tile_index}.las", scene.select(tile_indices == tile_index))
    return directory


@pytest.mark.parametrize(("resolution", "density"), [(0.25, 1), (1, 0.3), (1, 4), (2, 4)])
def test_dtm_matches_scipy_interpolation(create_rasters, tmp_path, resolution, density):
    scene = create_scene(density=density)
    _, rasters = create_rasters(write_scene(tmp_path / "in.las", scene), resolution=resolution)
    dtm, x, y = rasters["dtm"]
    ground_xyz = scene.xyz[scene.labels == GROUND_CODE]
    errors = np.abs(dtm - LinearNDInterpolator(ground_xyz[:, :2], ground_xyz[:, 2])(x, y))
    land_mask = compute_rectangle_mask(x, y, INTERIOR) & ~compute_rectangle_mask(x, y, LAKE, 4)
    building_mask = compute_rectangle_mask(x, y, BUILDING, resolution)
    assert errors[land_mask & ~building_mask].max() < 0.03
    # Across the building, the two triangulations have different vertices.
    assert errors[building_mask].mean() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_steep_plane_is_reproduced_under_the_building(create_rasters, tmp_path, seed):
    def compute_height(x, y):
        return 0.8 * x - 0.5 * y - 20

    _, rasters = create_rasters(write_scene(tmp_path / "in.las", create_scene(compute_height, seed=seed)))
    dtm, x, y = rasters["dtm"]
    errors = np.abs(dtm - compute_height(x, y))
    assert errors[compute_rectangle_mask(x, y, BUILDING, -1)].max() < 0.002
    assert np.nanpercentile(errors, 99) < 0.01


def test_step_does_not_overshoot(create_rasters, tmp_path):
    scene = create_scene(lambda x, y: 10.0 * (x + 0.3 * y > 60))
    _, rasters = create_rasters(write_scene(tmp_path / "in.las", scene))
    dtm, x, y = rasters["dtm"]
    values = dtm[compute_rectangle_mask(x, y, INTERIOR) & ~compute_rectangle_mask(x, y, LAKE, 2)]
    assert values.min() == pytest.approx(0, abs=1e-3)
    assert values.max() == pytest.approx(10, abs=1e-3)


def test_only_voids_are_no_data(create_rasters, scene_path):
    report, rasters = create_rasters(scene_path, resolution=0.5)
    for values, x, y in rasters.values():
        assert np.isnan(values[compute_rectangle_mask(x, y, LAKE, -1)]).all()
        assert np.isfinite(
            values[compute_rectangle_mask(x, y, INTERIOR) & ~compute_rectangle_mask(x, y, LAKE, 2)]
        ).all()
    assert report["no_data_fraction"] == pytest.approx(np.isnan(rasters["dtm"].values).mean())


def test_min_void_width_fills_a_narrower_lake(create_rasters, scene_path):
    _, rasters = create_rasters(scene_path, min_void_width=30)
    for values, x, y in rasters.values():
        assert np.isfinite(values[compute_rectangle_mask(x, y, LAKE)]).all()


def test_gap_wider_than_max_gap_is_no_data_and_reported(create_rasters, scene_path):
    report, rasters = create_rasters(scene_path, max_gap=10)
    dtm, x, y = rasters["dtm"]
    building_mask = compute_rectangle_mask(x, y, BUILDING, -6)
    assert np.isnan(dtm[building_mask]).all()
    assert np.isfinite(rasters["dsm"].values[building_mask]).all()
    assert any("`max_gap` (10 m)" in note for note in report["notes"])


def test_dsm_is_the_highest_point_and_chm_the_difference(create_rasters, scene, scene_path):
    _, rasters = create_rasters(scene_path)
    highest = np.full((SCENE_WIDTH, SCENE_WIDTH), np.nan)
    columns, rows = scene.xyz[:, :2].astype(int).T
    np.fmax.at(highest, (SCENE_WIDTH - 1 - rows, columns), scene.xyz[:, 2])
    dtm, dsm, chm = (rasters[name].values for name in RASTER_NAMES)
    occupied_mask = np.isfinite(highest)
    np.testing.assert_allclose(dsm[occupied_mask], np.fmax(highest, dtm)[occupied_mask], atol=1e-4, rtol=0)
    np.testing.assert_array_equal(chm, dsm - dtm)
    assert np.nanmin(chm) >= 0
    assert np.nanmax(chm) > BUILDING_HEIGHT


def test_noise_and_withheld_points_have_no_effect(create_rasters, scene, scene_path, tmp_path):
    _, expected = create_rasters(scene_path)
    noisy_scene = scene.append([[5, 5, 300], [900, 5, 300]], 18).append([[60, 60, 0]], 7).append([[7, 7, 150]], 2)
    withheld = np.arange(len(noisy_scene.xyz)) == len(noisy_scene.xyz) - 1
    _, rasters = create_rasters(write_scene(tmp_path / "noisy.las", noisy_scene, withheld=withheld))
    assert_rasters_equal(rasters, expected)


def test_tiles_chunks_and_point_order_have_no_effect(create_rasters, scene, scene_path, tmp_path, monkeypatch):
    _, expected = create_rasters(scene_path)
    monkeypatch.setattr(reading, "CHUNK_POINTS", 1500)
    roof_first_scene = scene.select(np.argsort(-scene.xyz[:, 2]))
    directory = write_tiles(tmp_path / "tiles", roof_first_scene)
    report, rasters = create_rasters(directory, memory="1MB", tile_points=1000)
    assert len(report["inputs"]) == 4
    assert_rasters_equal(rasters, expected)


@pytest.mark.parametrize("resolution", [0.5, 1])
def test_block_borders_have_no_effect(create_rasters, scene_path, monkeypatch, resolution):
    _, expected = create_rasters(scene_path, resolution=resolution)
    monkeypatch.setattr(grid, "BLOCK_CELLS", int(17 / resolution))  # narrower than the building and the lake
    _, rasters = create_rasters(scene_path, resolution=resolution)
    assert_rasters_equal(rasters, expected, tolerance=2e-5)


@pytest.mark.parametrize("tile_points", [8000, 1_000_000])
def test_ground_is_estimated_without_labels(create_rasters, scene, tmp_path, tile_points):
    path = write_scene(tmp_path / "in.las", scene.append([[45, 10, 300]], 1).clear_labels())
    report, rasters = create_rasters(path, tile_points=tile_points)
    dtm, x, y = rasters["dtm"]
    errors = np.abs(dtm - compute_hill_height(x, y))
    assert report["estimated_inputs"] == [str(path)]
    assert np.nanpercentile(errors[~compute_rectangle_mask(x, y, BUILDING)], 99) < 0.1
    assert errors[compute_rectangle_mask(x, y, BUILDING)].max() < 1.5
    assert np.nanmax(rasters["dsm"].values) < 150


def test_tile_that_is_all_roof_does_not_become_terrain(create_rasters, scene, scene_path, tmp_path):
    _, expected = create_rasters(scene_path)
    roof_mask = compute_rectangle_mask(*scene.xyz[:, :2].T, BUILDING)
    roof_path = write_scene(tmp_path / "roof.las", scene.select(roof_mask).clear_labels())
    report, rasters = create_rasters([roof_path, write_scene(tmp_path / "rest.las", scene.select(~roof_mask))])
    assert report["estimated_inputs"] == [str(roof_path)]
    assert_rasters_equal(rasters, expected)


def test_ground_option_ignores_wrong_labels(create_rasters, scene, tmp_path):
    path = write_scene(tmp_path / "in.las", scene._replace(labels=np.full_like(scene.labels, GROUND_CODE)))
    assert np.nanmax(create_rasters(path)[1]["chm"].values[40:55, 15:33]) < 1
    assert np.nanmin(create_rasters(path, ground="estimate")[1]["chm"].values[40:55, 15:33]) > 5


def test_scheme_and_ground_classes_define_the_ground(create_rasters, scene, scene_path, tmp_path):
    _, expected = create_rasters(scene_path)
    # In the Hessigheim scheme, 1 is a ground class and 7 is a tree.
    labels = np.where(scene.labels == GROUND_CODE, 1, 7).astype(np.uint8)
    path = write_scene(tmp_path / "in.las", scene._replace(labels=labels))
    assert_rasters_equal(create_rasters(path, scheme="hessigheim")[1], expected)
    assert_rasters_equal(create_rasters(path, scheme="hessigheim", ground_classes=[1])[1], expected)


def test_output_is_a_cog_in_the_crs_and_units_of_the_input(scene, tmp_path):
    crs = pyproj.CRS("EPSG:2263+6360")  # US survey feet
    path = write_las(tmp_path / "in.las", (scene.xyz + np.array([300_000, 60_000, 0])) / US_FOOT, scene.labels, crs)
    pointprior.terrain(path, tmp_path / "dtm.tif", resolution=0.15)
    with rasterio.open(tmp_path / "dtm.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.overviews(1)
        assert pyproj.CRS(dataset.crs.to_wkt()).equals(crs)
        assert dataset.res == pytest.approx((0.15 / US_FOOT,) * 2)
        assert dataset.units == ("US survey foot",)
        assert dataset.nodata == -999999
        assert json.loads(dataset.tags()["POINTPRIOR"])["options"] == {"resolution": 0.15}
    dtm, x, y = read_raster(tmp_path / "dtm.tif")
    errors = np.abs(dtm * US_FOOT - compute_hill_height(x * US_FOOT - 300_000, y * US_FOOT - 60_000))
    assert np.nanmedian(errors) < 0.005
    assert sorted(file.name for file in tmp_path.iterdir()) == ["dtm.tif", "in.las"]


@pytest.mark.parametrize(("crs", "scale"), [("EPSG:4326", 1e-8), ("EPSG:3857", 1e-3)])
def test_resolution_is_in_ground_metres_in_any_crs(scene, tmp_path, crs, scale):
    transformer = pyproj.Transformer.from_crs("EPSG:2154", crs, always_xy=True)
    file_xyz = np.column_stack(transformer.transform(*(scene.xyz + ORIGIN).T))
    paths = [
        write_las(tmp_path / f"{index}.las", file_xyz[mask], scene.labels[mask], crs, (scale, scale, 0.001))
        for index, mask in enumerate([scene.xyz[:, 0] < 45, scene.xyz[:, 0] >= 45])
    ]
    report = pointprior.terrain(paths, tmp_path / "dtm.tif")
    dtm, file_x, file_y = read_raster(tmp_path / "dtm.tif")
    x, y = transformer.transform(file_x, file_y, direction="INVERSE")
    assert (report["width"], report["height"]) == pytest.approx((SCENE_WIDTH, SCENE_WIDTH), abs=3)
    assert np.nanmedian(np.abs(dtm - compute_hill_height(x - ORIGIN[0], y - ORIGIN[1]))) < 0.005


@pytest.mark.parametrize("xyz", [[[-3.2, -7.5, -2]], [[4, 0, -2]], [[x + 0.5, 0.5, -2] for x in range(20)]])
def test_single_point_and_collinear_points(tmp_path, xyz):
    cloud = pointprior.Cloud(np.array(xyz), {"classification": np.full(len(xyz), GROUND_CODE)})
    pointprior.terrain(cloud, tmp_path / "dtm.tif")
    dtm, x, y = read_raster(tmp_path / "dtm.tif")
    np.testing.assert_array_equal(dtm, np.full((1, len(xyz)), -2))
    assert [x[0, 0], y[0, 0]] == (np.floor(xyz[0][:2]) + 0.5).tolist()


def test_points_on_the_tile_border_add_no_cells(scene, tmp_path):
    border_xyz = [[SCENE_WIDTH, 5, compute_hill_height(SCENE_WIDTH, 5)], [5, SCENE_WIDTH, 100]]
    report = pointprior.terrain(write_scene(tmp_path / "in.las", scene.append(border_xyz, 2)), tmp_path / "dtm.tif")
    assert (report["width"], report["height"]) == (SCENE_WIDTH, SCENE_WIDTH)


def test_unusable_inputs_are_refused(scene, scene_path, tmp_path):
    output = tmp_path / "dtm.tif"
    with pytest.raises(pointprior.InputError, match="no points"):
        pointprior.terrain(pointprior.Cloud(np.empty((0, 3))), output)
    with pytest.raises(pointprior.InputError, match="no ground points"):
        pointprior.terrain(write_scene(tmp_path / "a.las", scene.clear_labels()), output, ground="labels")
    with pytest.raises(pointprior.InputError, match="withheld or noise"):
        pointprior.terrain(write_scene(tmp_path / "b.las", scene._replace(labels=scene.labels * 0 + 7)), output)
    with pytest.raises(pointprior.InputError, match="CRS or units differ"):
        pointprior.terrain([scene_path, write_scene(tmp_path / "c.las", scene, crs="EPSG:32631")], output)
    with pytest.raises(pointprior.InputError, match="stray points"):
        pointprior.terrain(write_scene(tmp_path / "d.las", scene.append([[-6e5, -2e6, 0]], 1)), output)
    with pytest.raises(pointprior.InputError, match=r"\|z\| reaches"):
        pointprior.terrain(write_scene(tmp_path / "e.las", scene.append([[1, 1, 2e6]], 1)), output)
    with pytest.raises(pointprior.InputError, match="lower `min_void_width`"):
        pointprior.terrain(scene_path, output, resolution=0.01, min_void_width=100)
    assert {file.suffix for file in tmp_path.iterdir()} == {".las"}


def test_no_file_is_replaced_by_accident(scene, scene_path, tmp_path):
    output = tmp_path / "dtm.tif"
    existing_path = write_scene(tmp_path / "cloud.tif", scene)  # a LAS file is recognised by its signature
    content = existing_path.read_bytes()
    with pytest.raises(pointprior.OutputError, match="is the input"):
        pointprior.terrain(existing_path, output, chm=existing_path, overwrite=True)
    with pytest.raises(pointprior.OutputError, match="already exists"):
        pointprior.terrain(scene_path, output, dsm=existing_path)
    with pytest.raises(pointprior.OutputError, match="two outputs"):
        pointprior.terrain(scene_path, output, dsm=output)
    with pytest.raises(pointprior.OutputError, match=r"end the name with \.tif"):
        pointprior.terrain(scene_path, tmp_path / "dtm.laz")
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_bytes() == content


@pytest.mark.parametrize("cancelled_step", ["reading", "surfaces", "gaps", "writing"])
def test_cancellation_leaves_no_file(scene_path, tmp_path, cancelled_step):
    def report_progress(step, fraction):
        return step != cancelled_step or fraction < 1

    with pytest.raises(pointprior.Cancelled):
        pointprior.terrain(scene_path, tmp_path / "dtm.tif", dsm=tmp_path / "dsm.tif", progress=report_progress)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("max_file_bytes", [100, 100_000])
def test_failed_write_is_an_error_and_leaves_no_file(scene_path, tmp_path, monkeypatch, max_file_bytes):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(pipeline, "open_disk_store", lambda directory: nullcontext(ArrayStore()))
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_file_size(step, fraction):
        if step == "gaps" and fraction == 1:  # all kernels are compiled and cached by now
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))

    try:
        with pytest.raises(StorageError, match="free space"):
            pointprior.terrain(scene_path, tmp_path / "dtm.tif", progress=limit_file_size)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert not list(tmp_path.iterdir())


def test_command_line_gives_the_rasters_of_the_api(run_cli, create_rasters, scene_path, tmp_path):
    _, expected = create_rasters(scene_path, resolution=2)
    arguments = ["terrain", scene_path, tmp_path / "a.tif", "--chm", tmp_path / "b.tif", "--resolution", 2]
    exit_code, stdout, _ = run_cli(*arguments)
    assert exit_code == 0
    assert "40 × 40 cells of 2 m" in stdout
    np.testing.assert_array_equal(read_raster(tmp_path / "b.tif").values, expected["chm"].values)
    assert run_cli(*arguments)[0] == pointprior.OutputError.exit_code
    assert set(json.loads(run_cli(*arguments, "--overwrite", "--json")[1])["outputs"]) == {"dtm", "chm"}
