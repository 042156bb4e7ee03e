"""The types of lot, and what each contains."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointprior.simulation.town.buildings import add_building
from pointprior.simulation.town.lot_builder import LotBuilder
from pointprior.simulation.town.solids import Material
from pointprior.simulation.town.streets import add_boundary, add_vehicle
from pointprior.simulation.town.vegetation import add_hedgerow, add_thicket, add_tree, add_undergrowth


def _add_garden(lot: LotBuilder) -> None:
    add_undergrowth(lot, mean_shrub_count=3, mean_herb_count=2)
    for _ in range(lot.random.poisson(1.2)):
        u, _ = lot.draw_position()
        v = lot.depth - lot.draw_uniform(0, 5)
        add_tree(lot, u, v, height=lot.draw_uniform(3, 17))
    for _ in range(lot.random.poisson(1.2)):
        add_boundary(lot)
    for _ in range(lot.random.poisson(0.7)):
        size = (lot.draw_uniform(0.5, 1.8), lot.draw_uniform(0.5, 1.2))
        lot.add_solid(Material.FURNITURE, lot.draw_position(), size, (0, lot.draw_uniform(0.5, 1.3)))
    has_shed = lot.draw_bernoulli(0.6)
    if has_shed:
        u, _ = lot.draw_position()
        add_building(
            lot,
            u,
            lot.depth - 2,
            length=lot.draw_uniform(2.5, 6),
            width=lot.draw_uniform(2.2, 4),
            eaves_height=lot.draw_uniform(2.1, 2.8),
            pitch=lot.keep_with_probability(0.3, 0.5),
        )


def _build_detached_house(lot: LotBuilder) -> None:
    u = lot.width / 2
    v = lot.draw_uniform(7, 9)
    length = lot.draw_uniform(8, 15)
    width = lot.draw_uniform(6, 10)
    pitch = lot.keep_with_probability(lot.draw_uniform(0.3, 1.2), 0.85)
    add_building(lot, u, v, length, width, lot.draw_uniform(2.6, 6.5), pitch)
    if lot.draw_bernoulli(0.6):
        wing_length = lot.draw_uniform(3.5, 7)
        wing_width = lot.draw_uniform(5, 9)
        wing_eaves_height = lot.draw_uniform(2.4, 4)
        wing_pitch = lot.keep_with_probability(pitch, 0.5)
        wing_u = u + length * lot.draw_uniform(-0.6, 0.6)
        wing_v = v + lot.draw_uniform(0, 4)
        add_building(lot, wing_u, wing_v, wing_length, wing_width, wing_eaves_height, wing_pitch)
    _add_garden(lot)


def _build_row_houses(lot: LotBuilder) -> None:
    house_count = int(lot.width / lot.draw_uniform(5, 9))
    depth = lot.draw_uniform(8, 12)
    eaves_height = lot.draw_uniform(4, 12)
    frontage = lot.width / house_count
    for u in (np.arange(house_count) + 0.5) * frontage:
        pitch = lot.keep_with_probability(lot.draw_uniform(0.6, 1.7), 0.75)
        add_building(lot, u, 1 + depth / 2, frontage, depth, eaves_height + lot.draw_uniform(-1, 2), pitch)
        has_extension = lot.draw_bernoulli(0.6)
        if has_extension:
            add_building(
                lot,
                u,
                2.5 + depth,
                length=frontage * lot.draw_uniform(0.5, 1),
                width=lot.draw_uniform(3, 7),
                eaves_height=lot.draw_uniform(2.4, 5),
                pitch=0,
            )
    _add_garden(lot)


def _build_hall(lot: LotBuilder) -> None:
    length = lot.width * lot.draw_uniform(0.7, 1.1)
    width = lot.depth * lot.draw_uniform(0.6, 1)
    eaves_height = np.exp(lot.draw_uniform(1.2, 3.3))
    pitch = lot.keep_with_probability(lot.draw_uniform(0.05, 0.3), 0.35)
    add_building(lot, lot.width / 2, lot.depth * 0.55, length, width, eaves_height, pitch)


def _build_apartments(lot: LotBuilder) -> None:
    depth = lot.draw_uniform(9, 14)
    setback = lot.draw_uniform(2, 5)
    eaves_height = lot.draw_uniform(9, 24)
    pitch = lot.keep_with_probability(0.4, 0.3)
    add_building(lot, lot.width / 2, setback + depth / 2, lot.width, depth, eaves_height, pitch)
    _add_garden(lot)


def _build_car_park(lot: LotBuilder) -> None:
    for v in np.arange(3, lot.depth - 2, 8):
        for u in np.arange(1.5, lot.width, 2.6):
            if lot.draw_bernoulli(0.45):
                add_vehicle(lot, u, v, np.pi / 2)


def _build_woodland(lot: LotBuilder) -> None:
    stand_height = lot.draw_uniform(7, 28)
    tree_count = int(lot.width * lot.depth / stand_height / lot.draw_uniform(2, 6))
    for _ in range(tree_count):
        u, v = lot.draw_position()
        add_tree(lot, u, v, stand_height * lot.draw_uniform(0.6, 1.1))
    add_undergrowth(lot, mean_shrub_count=8, mean_herb_count=6)


def _build_field(lot: LotBuilder) -> None:
    add_undergrowth(lot, mean_shrub_count=0.7, mean_herb_count=2)
    if lot.draw_bernoulli(0.4):
        add_thicket(lot)
    if lot.draw_bernoulli(0.5):
        add_hedgerow(lot)


class LotType(NamedTuple):
    build: Callable[[LotBuilder], None]
    ground_material: Material
    concentration: float
    """The parameter of the Dirichlet distribution from which each block draws its mixture of lot types."""


LOT_TYPES = (
    LotType(_build_detached_house, Material.GRASS, 2.5),
    LotType(_build_row_houses, Material.GRASS, 1.8),
    LotType(_build_hall, Material.ROAD, 0.8),
    LotType(_build_apartments, Material.GRASS, 0.8),
    LotType(_build_car_park, Material.ROAD, 0.7),
    LotType(_build_woodland, Material.GRASS, 0.9),
    LotType(_build_field, Material.SOIL, 0.6),
)
