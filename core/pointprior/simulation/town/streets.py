"""Vehicles, lot boundaries and street furniture."""

import numpy as np

from pointprior.simulation.town.lot_builder import LotBuilder
from pointprior.simulation.town.solids import HARD_EXTINCTION, Material
from pointprior.simulation.town.vegetation import add_tree

_SEGMENT_LENGTH = 3  # of a boundary or a wire, in metres
_PARKING_BAY_LENGTH = 5.6


def add_vehicle(lot: LotBuilder, u: float, v: float, rotation: float = 0.0) -> None:
    """Add a van, or a car with a body, porous windows and a roof."""
    position = (u, v)
    if lot.draw_bernoulli(0.15):
        van_size = (lot.draw_uniform(4.8, 8), lot.draw_uniform(1.9, 2.4))
        van_height = lot.draw_uniform(1.9, 3)
        lot.add_solid(Material.VEHICLE, position, van_size, (0.3, van_height), rotation=rotation, pitch=0.05)
        return
    length = lot.draw_uniform(3.7, 4.8)
    height = lot.draw_uniform(1.4, 1.7)
    body_range = (0.25, height - 0.5)
    lot.add_solid(
        Material.VEHICLE, position, (length, 1.8), body_range, rotation=rotation, opacity=0.9, pitch=0.15, hip=0.2
    )
    lot.add_solid(
        Material.VEHICLE,
        position,
        (length * 0.75, 1.7),
        (0.3, height),
        rotation=rotation,
        is_ellipsoid=True,
        extinction=lot.draw_uniform(0.5, 12),
    )
    lot.add_solid(Material.VEHICLE, position, (length * 0.42, 1.35), (0.3, height), rotation=rotation, pitch=0.1)


def add_boundary(lot: LotBuilder) -> None:
    """Add a hedge, a fence or a wall along the front or the side of the lot."""
    hedge = (Material.SHRUB, 0.7 + lot.draw_uniform(0, 1.6) ** 2, 3.0)
    fence = (Material.FURNITURE, 0.12, 2.5)
    wall = (Material.WALL, 0.3, HARD_EXTINCTION)
    material, thickness, extinction = (hedge, fence, wall)[lot.random.choice(3, p=[0.5, 0.35, 0.15])]
    height = lot.draw_uniform(0.9, 2.3)
    is_along_street = lot.draw_bernoulli(0.5)
    length = lot.width if is_along_street else lot.depth
    size = (_SEGMENT_LENGTH, thickness) if is_along_street else (thickness, _SEGMENT_LENGTH)
    for offset in np.arange(_SEGMENT_LENGTH / 2, length, _SEGMENT_LENGTH):
        position = (offset, 0.6) if is_along_street else (0.0, offset)
        lot.add_solid(material, position, size, (-1, height), extinction=extinction, opacity=0.85)


def add_street_frontage(lot: LotBuilder) -> None:
    """Add parked vehicles, a street tree, and a lamp post that may carry a wire."""
    if lot.draw_bernoulli(0.5):
        for u in np.arange(3, lot.width - 2, _PARKING_BAY_LENGTH):
            if lot.draw_bernoulli(0.6):
                add_vehicle(lot, u, -1.1)
    if lot.draw_bernoulli(0.25):
        add_tree(lot, lot.draw_uniform(0, lot.width), -0.3, lot.draw_uniform(5, 15))
    if lot.draw_bernoulli(0.4):
        lot.add_solid(Material.FURNITURE, (0, -0.2), (0.25, 0.25), (-1, 7.5))
        lot.add_solid(Material.FURNITURE, (0, -0.8), (0.3, 1.3), (7.2, 7.5))
        if lot.draw_bernoulli(0.3):
            _add_wire(lot)


def _add_wire(lot: LotBuilder) -> None:
    size = (_SEGMENT_LENGTH, 0.25)
    for u in np.arange(_SEGMENT_LENGTH / 2, lot.width, _SEGMENT_LENGTH):
        sag = 3 * u / lot.width * (1 - u / lot.width)
        height = 7.4 - sag
        lot.add_solid(Material.WIRE, (u, -0.2), size, (height, height + 0.06), extinction=12, opacity=0.02)
