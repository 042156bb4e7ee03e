"""DTMs in any CRS, height unit and datum, and the messages for those that cannot be used."""

import numpy as np
import pytest

import pointprior
from pointprior.execution.executor import summarize_cloud
from pointprior.runtime.errors import InputError
from pointprior.stages.registry import create_stage
from support.map_scenes import BUILDING, FEET_CRS, ORIGIN, ROOF_BOUNDS, SCENE_CRS, Scene, write_boxes, write_dtm

METRES_PER_FOOT = 0.3048


def compute_terrain(x, y):
    return 0.1 * x + 1.5 * np.sin(y / 8)


def compute_elevations(x, y):
    return ORIGIN[2] + compute_terrain(x, y)


@pytest.fixture
def scene():
    scene = Scene()
    scene.xyz[:, 2] += compute_terrain(scene.xyz[:, 0], scene.xyz[:, 1])
    scene.raise_box(ROOF_BOUNDS, 5.0, BUILDING)
    return scene


def sample_heights(cloud, dtm_path):
    """Return the height of each point above the DTM, and the notes."""
    stage = create_stage("refine", {"dtm": dtm_path})
    layers = stage.prepare(summarize_cloud(stage, cloud)).map_layers
    return layers.sample(cloud.xyz)["height(dtm)"], " ".join(layers.notes)


@pytest.mark.parametrize(
    ("cloud_crs", "dtm_crs", "metres_per_unit", "offset", "note"),
    [
        (SCENE_CRS, SCENE_CRS, 1, 0, ""),
        (SCENE_CRS, "EPSG:4269", 1, 33.5, "the DTM was raised by 33.50 m to the cloud's vertical datum"),
        (SCENE_CRS, FEET_CRS, METRES_PER_FOOT, 0, "the DTM's heights match the cloud's as feet"),
        (SCENE_CRS, "EPSG:2264+6360", METRES_PER_FOOT, 0, ""),
        (FEET_CRS, SCENE_CRS, 1, -0.4, "the DTM was lowered by 0.40 m to the cloud's vertical datum"),
        ("EPSG:4269", SCENE_CRS, 0.01, 0, "the DTM's heights match the cloud's as centimetres"),
    ],
)
def test_heights_in_any_crs_unit_and_datum(tmp_path, scene, cloud_crs, dtm_crs, metres_per_unit, offset, note):
    path = write_dtm(tmp_path / "dtm.tif", lambda x, y: (compute_elevations(x, y) - offset) / metres_per_unit, dtm_crs)
    heights, notes = sample_heights(pointprior.read(scene.write_las(tmp_path / "scene.las", cloud_crs)), path)
    np.testing.assert_allclose(heights, scene.xyz[:, 2] - compute_terrain(*scene.xyz[:, :2].T), atol=0.01)
    assert notes == note


def test_large_flat_roof_is_not_taken_for_the_datum(tmp_path):
    scene = Scene()
    roof_mask = scene.raise_box((5, 5, 43, 43), 8.0, BUILDING)
    heights, _ = sample_heights(scene.create_cloud(), write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2]))
    np.testing.assert_allclose(heights, 8.0 * roof_mask, atol=0.1)


@pytest.mark.parametrize("declared_no_data", [-9999, None])
def test_no_data_pixels_give_no_height(tmp_path, scene, declared_no_data):
    path = write_dtm(
        tmp_path / "dtm.tif", lambda x, y: np.where(x < 20, -9999, compute_elevations(x, y)), no_data=declared_no_data
    )
    heights, _ = sample_heights(scene.create_cloud(), path)
    assert np.isnan(heights[scene.xyz[:, 0] < 19]).all()
    assert np.isfinite(heights[scene.xyz[:, 0] > 21]).all()
    assert np.array_equal(pointprior.refine(scene.create_cloud(), dtm=path).labels, scene.predicted)


def test_fine_raster_is_read_in_several_windows(tmp_path, scene):
    path = write_dtm(tmp_path / "dtm.tif", compute_elevations, pixel_count=1400)
    heights, _ = sample_heights(scene.create_cloud(), path)
    np.testing.assert_allclose(heights, scene.xyz[:, 2] - compute_terrain(*scene.xyz[:, :2].T), atol=0.01)


def test_unusable_dtms_are_refused(tmp_path, scene):
    scene_path = scene.write_las(tmp_path / "scene.las")
    hillshade = np.random.default_rng(0).uniform(0, 25500, (80, 80))
    messages_by_path = {
        tmp_path / "missing.tif": "does not exist",
        write_boxes(tmp_path / "vector.fgb", ROOF_BOUNDS): "cannot be read",
        write_dtm(tmp_path / "no_crs.tif", compute_elevations, crs=None): "has no CRS",
        write_dtm(tmp_path / "empty.tif", lambda x, y: -9999): "has only no-data values",
        write_dtm(tmp_path / "noise.tif", lambda x, y: hillshade): "does not match the cloud",
    }
    for path, message in messages_by_path.items():
        with pytest.raises(InputError, match=f"`dtm` .* {message}"):
            pointprior.refine(scene_path, dtm=path)
    scene.xyz[:, 0] += 1000
    with pytest.raises(InputError, match=r"`dtm` .* does not overlap"):
        pointprior.refine(scene.create_cloud(), dtm=write_dtm(tmp_path / "distant.tif", compute_elevations))


def test_surface_model_is_refused(tmp_path):
    scene = Scene()
    centres = np.array([(10, 10), (12, 34), (35, 14), (36, 36)])
    for centre in centres:
        scene.add_crown((*centre, 10), radius=5)

    def compute_surface(x, y):
        distances = np.hypot(x[..., None] - centres[:, 0], y[..., None] - centres[:, 1]).min(axis=-1)
        return ORIGIN[2] + np.where(distances < 5, 10 + np.sqrt(np.maximum(25 - distances**2, 0)), 0)

    with pytest.raises(InputError, match="is a surface model"):
        pointprior.refine(scene.create_cloud(), dtm=write_dtm(tmp_path / "dsm.tif", compute_surface))
    heights, _ = sample_heights(scene.create_cloud(), write_dtm(tmp_path / "dtm.tif", lambda x, y: ORIGIN[2]))
    np.testing.assert_allclose(heights, scene.xyz[:, 2], atol=0.01)
