import numpy as np
import pytest
import shapely

from pointprior.map_layers.distance import compute_signed_distances

MAX_DISTANCE = 8.0


@pytest.mark.parametrize("seed", range(4))
def test_distances_match_geos(seed):
    generator = np.random.default_rng(seed)
    discs = shapely.buffer(shapely.points(generator.uniform(0, 60, (4, 2))), 9, quad_segs=2)
    polygons = shapely.difference(discs, shapely.buffer(shapely.centroid(discs), 2))
    others = [shapely.linestrings(generator.uniform(0, 60, (3, 2))), shapely.points(generator.uniform(0, 60, 2))]
    xy = generator.uniform(-10, 70, (2000, 2))
    points = shapely.points(xy)
    area = shapely.union_all(polygons)
    outside_distances = shapely.distance(points, shapely.GeometryCollection([area, *others]))
    expected = np.where(shapely.contains(area, points), -shapely.distance(points, area.boundary), outside_distances)

    distances = compute_signed_distances(np.array([*polygons, *others]), xy, MAX_DISTANCE)
    errors = np.abs(distances - np.clip(expected, -MAX_DISTANCE, MAX_DISTANCE))
    assert errors.max() <= 0.125
    assert np.quantile(errors, 0.99) < 0.005


def test_adjacent_polygons_have_no_outline_between_them():
    polygons = np.array([shapely.box(0, 0, 5, 10), shapely.box(5, 0, 10, 10)])
    assert compute_signed_distances(polygons, np.array([[5.0, 5.0]]), MAX_DISTANCE) == pytest.approx(-5)


def test_no_geometries_give_the_largest_distance():
    assert compute_signed_distances(np.empty(0, object), np.zeros((1, 2)), MAX_DISTANCE) == MAX_DISTANCE
