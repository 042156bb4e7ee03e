import numpy as np
import pytest
import shapely

from pointprior.auditing.outlines import compute_outline


@pytest.mark.parametrize("seed", range(20))
def test_outline_covers_every_point(seed):
    rng = np.random.default_rng(seed)
    xy = rng.normal([650_000, 6_860_000], rng.uniform(0.1, 30, 2), (rng.integers(1, 400), 2))
    outline = compute_outline(xy, density=rng.uniform(0.2, 50))
    polygons = shapely.make_valid([shapely.Polygon(ring) for ring in outline.rings], method="structure")
    assert shapely.distance(shapely.union_all(polygons), shapely.points(xy)).max() < 1e-6


def test_outline_follows_a_concave_object():
    xy = np.random.default_rng(0).uniform(0, 20, (8000, 2))
    outline = compute_outline(xy[xy.min(axis=1) < 5], density=20)
    (ring,) = outline.rings
    assert outline.area == pytest.approx(175, rel=0.05)
    assert not shapely.Polygon(ring).contains(shapely.Point(9, 9))
