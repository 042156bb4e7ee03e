import numpy as np
import pytest

from pointprior.point_features.terrain import surface
from pointprior.point_features.terrain.context import thin_terrain_context
from pointprior.point_features.terrain.interpolation import fill_gaps
from pointprior.point_features.terrain.raster import Raster


def create_slope(point_count, width):
    xyz = np.random.default_rng(0).uniform(0, width, (point_count, 3))
    xyz[:, 2] = 0.3 * xyz[:, 0] - 0.1 * xyz[:, 1]
    return xyz


def test_bilinear_sampling_reproduces_a_plane():
    xyz = create_slope(500, width=20)
    raster = Raster.from_points(xyz, 2.0)
    centres = raster.compute_cell_centres()
    plane = (centres @ [0.3, -0.1, 0]).reshape(raster.shape)
    assert np.allclose(raster.compute_heights(plane, xyz), 0)
    assert np.array_equal(raster.compute_cell_indices(centres), np.arange(raster.cell_count))


def test_gap_filling_keeps_known_cells_and_continues_a_plane():
    plane = np.add.outer(0.3 * np.arange(40), 0.1 * np.arange(40))
    known_mask = np.ones(plane.shape, bool)
    known_mask[11:27, 9:30] = False
    filled = fill_gaps(np.where(known_mask, plane, 1000), known_mask)
    assert np.array_equal(filled[known_mask], plane[known_mask])
    assert np.abs(filled - plane).max() < 0.1


@pytest.mark.parametrize("block_cells", [surface.BLOCK_CELLS, 25])
def test_height_above_ground_spans_a_roof_on_a_slope(block_cells, monkeypatch):
    monkeypatch.setattr(surface, "BLOCK_CELLS", block_cells)
    monkeypatch.setattr(surface, "BLOCK_BUFFER_CELLS", 15)
    xyz = create_slope(20_000, width=60)
    roof_mask = np.abs(xyz[:, :2] - 30).max(1) < 5
    xyz[roof_mask, 2] += 6
    errors = surface.compute_height_above_ground(xyz, ~roof_mask) - 6 * roof_mask
    assert np.percentile(np.abs(errors), 99) < 0.05
    assert np.abs(errors[roof_mask]).max() < 0.15


def test_context_thinning_is_independent_of_order_and_chunking():
    xyz = create_slope(5000, width=19.9)
    xyz[:, 2] = xyz[:, 2].round()  # most cells have several lowest points
    expected = thin_terrain_context(xyz)
    thinned_chunks = [thin_terrain_context(chunk) for chunk in np.array_split(xyz[::-1], 3)]
    assert len(np.unique(expected[:, :2] // 1, axis=0)) == 400
    assert len(expected) <= 3 * 400  # a cell has at most two layers, and a highest point
    assert sorted(thin_terrain_context(np.vstack(thinned_chunks)).tolist()) == sorted(expected.tolist())
