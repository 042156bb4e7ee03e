"""Trees, shrubs and herbs, as porous ellipsoids."""

import numpy as np

from pointprior.simulation.town.lot_builder import LotBuilder
from pointprior.simulation.town.solids import Material

_CONIFER_TIER_COUNT = 6


def add_tree(lot: LotBuilder, u: float, v: float, height: float) -> None:
    """Add a trunk and a crown: stacked tiers for a conifer, scattered lobes for a broadleaf tree."""
    crown_radius = height * lot.draw_uniform(0.17, 0.4)
    extinction = float(np.exp(lot.draw_uniform(-1.5, 1.0)))
    base = lot.compute_ground_height(u, v)
    opacity = lot.draw_uniform(0.15, 0.6)
    lot.add_solid(Material.TREE, (u, v), (0.3, 0.3), (-1, height / 2), base=base)
    is_conifer = lot.draw_bernoulli(0.25)
    lobe_count = int(lot.draw_uniform(5, 30))
    lobe_size_exponent = 0.42 - 0.25 * lot.block.leaf_density * lot.random.random()  # dense crowns have large lobes
    for lobe_index in range(_CONIFER_TIER_COUNT if is_conifer else lobe_count):
        if is_conifer:
            position = (u, v)
            radius = crown_radius * (1 - lobe_index / 6.5) * 0.8
            centre_height = height * (0.25 + lobe_index * 0.13)
            half_height = height * 0.12
        else:
            lobe_u = u + crown_radius * lot.draw_uniform(-0.65, 0.65)
            lobe_v = v + crown_radius * lot.draw_uniform(-0.65, 0.65)
            position = (lobe_u, lobe_v)
            radius = crown_radius * lot.draw_uniform(0.9, 1.7) / lobe_count**lobe_size_exponent
            centre_height = height * lot.draw_uniform(0.35, 0.88)
            half_height = radius * lot.draw_uniform(0.5, 1.3)
        lot.add_solid(
            Material.TREE,
            position,
            (2 * radius, 2 * radius),
            (centre_height - half_height, centre_height + half_height),
            base=base,
            is_ellipsoid=True,
            extinction=extinction,
            opacity=opacity,
        )


def add_undergrowth(lot: LotBuilder, mean_shrub_count: float, mean_herb_count: float) -> None:
    _add_plants(lot, Material.SHRUB, mean_shrub_count, max_width=4.5, max_height=2.8)
    _add_plants(lot, Material.HERBS, mean_herb_count, max_width=9, max_height=0.7)


def _add_plants(lot: LotBuilder, material: Material, mean_count: float, max_width: float, max_height: float) -> None:
    for _ in range(lot.random.poisson(mean_count)):
        size = (lot.draw_uniform(1, max_width), lot.draw_uniform(1, max_width))
        height = max_height * lot.draw_uniform(0.3, 1)
        lot.add_solid(
            material,
            lot.draw_position(),
            size,
            (-height / 2, height),
            is_ellipsoid=True,
            extinction=lot.draw_uniform(0.8, 5),
            opacity=lot.draw_uniform(0.4, 0.9),
        )


def add_thicket(lot: LotBuilder) -> None:
    """Add a thicket or a tall crop."""
    height = lot.draw_uniform(1, 4)
    u, v = lot.draw_position()
    for _ in range(25):
        position = (u + lot.draw_uniform(-8, 8), v + lot.draw_uniform(-8, 8))
        size = (lot.draw_uniform(3, 12), lot.draw_uniform(3, 12))
        height_range = (height * lot.draw_uniform(-0.2, 0.5), height * lot.draw_uniform(0.75, 1))
        lot.add_solid(Material.SHRUB, position, size, height_range, is_ellipsoid=True, extinction=0.6, opacity=0.5)


def add_hedgerow(lot: LotBuilder) -> None:
    """Add brambles and small trees along the rear of the lot."""
    max_height = lot.draw_uniform(1.5, 6)
    half_width = lot.draw_uniform(0.5, 3)
    for u in np.arange(0, lot.width, 0.3):
        diameter = lot.draw_uniform(0.8, 2.6)
        height = max_height * lot.draw_uniform(0.5, 1)
        position = (u, lot.depth - half_width * lot.draw_uniform(0, 2))
        size = (diameter, diameter)
        height_range = (height - 2 * diameter, height)
        lot.add_solid(Material.SHRUB, position, size, height_range, is_ellipsoid=True, extinction=2, opacity=0.5)
