"""Buildings, with their chimneys, dormers, parapets and balconies."""

from typing import NamedTuple

import numpy as np

from pointprior.simulation.town.lot_builder import LotBuilder
from pointprior.simulation.town.solids import Material

_MAX_ROOF_RISE = 7
_ROOF_THICKNESS = 0.25
_FOUNDATION_DEPTH = 15
_MIN_EAVES_FOR_SUPERSTRUCTURES = 2.9
_MIN_EAVES_FOR_PARAPET = 4
_MIN_EAVES_FOR_BALCONIES = 5
_PARAPET_THICKNESS = 0.35
_PARAPET_HEIGHT = 0.5


class _Roof(NamedTuple):
    u: float
    v: float
    base: float
    size: tuple[float, float]
    """Along the ridge, and across it."""
    ridge_height: float
    pitch: float
    hip: float
    is_ridge_along_v: bool


def add_building(
    lot: LotBuilder, u: float, v: float, length: float, width: float, eaves_height: float, pitch: float
) -> None:
    """Add a building centred on (u, v), with `length` along the street. A `pitch` of 0 gives a flat roof."""
    if lot.overlaps_channel(u, v, max(length, width) / 2):
        return
    corners = [(u + u_sign * length / 2, v + v_sign * width / 2) for u_sign in (-1, 1) for v_sign in (-1, 1)]
    base = max(lot.compute_ground_height(*corner) for corner in corners)
    is_ridge_along_v = bool(pitch) and (width > length or lot.draw_bernoulli(0.15))
    size = (width, length) if is_ridge_along_v else (length, width)
    ridge_height = eaves_height + min(pitch * size[1] / 2, _MAX_ROOF_RISE)
    hip = lot.keep_with_probability(pitch, 0.3)
    pitch = (ridge_height - eaves_height) / (size[1] / 2)
    roof = _Roof(u, v, base, size, ridge_height, pitch, hip, is_ridge_along_v)
    _add_walls_and_roof(lot, roof, eaves_height)
    if eaves_height > _MIN_EAVES_FOR_SUPERSTRUCTURES:
        area_per_superstructure = lot.draw_uniform(12, 70)
        for _ in range(lot.random.poisson(length * width / area_per_superstructure)):
            _add_superstructure(lot, roof)
    if not pitch and eaves_height > _MIN_EAVES_FOR_PARAPET and lot.draw_bernoulli(0.6):
        height_range = (0, ridge_height + _PARAPET_HEIGHT)
        for side in (-0.5, 0.5):
            lot.add_solid(Material.ROOF, (u, v + side * width), (length, _PARAPET_THICKNESS), height_range, base=base)
            lot.add_solid(Material.ROOF, (u + side * length, v), (_PARAPET_THICKNESS, width), height_range, base=base)
    for side in (-0.5, 0.5):
        if eaves_height > _MIN_EAVES_FOR_BALCONIES and lot.draw_bernoulli(0.55):
            position = (u + length * lot.draw_uniform(-0.1, 0.1), v + side * width)
            _add_balconies(lot, position, length, base, eaves_height)


def _add_walls_and_roof(lot: LotBuilder, roof: _Roof, eaves_height: float) -> None:
    position = (roof.u, roof.v)
    rotation = np.pi / 2 if roof.is_ridge_along_v else 0.0
    overhang = lot.keep_with_probability(lot.draw_uniform(0, 0.8), 0.6)
    is_glazed = lot.draw_bernoulli(0.08)
    wall_size = (roof.size[0] - 2 * overhang, roof.size[1] - 2 * overhang)
    wall_top = eaves_height - _ROOF_THICKNESS
    wall_range = (-_FOUNDATION_DEPTH, wall_top)
    lot.add_solid(Material.FACADE, position, wall_size, wall_range, base=roof.base, rotation=rotation)
    lot.add_solid(
        Material.ROOF,
        position,
        roof.size,
        (wall_top, roof.ridge_height),
        base=roof.base,
        rotation=rotation,
        pitch=roof.pitch,
        hip=roof.hip,
        opacity=0.5 if is_glazed else 1.0,
    )


def _add_superstructure(lot: LotBuilder, roof: _Roof) -> None:
    """Add a chimney, a dormer, or equipment on a flat roof."""
    ridge_length, span = roof.size
    along_ridge = lot.draw_uniform(-0.35, 0.35) * ridge_length
    across_ridge = lot.draw_uniform(-0.35, 0.35) * span
    if roof.is_ridge_along_v:
        position = (roof.u + across_ridge, roof.v + along_ridge)
    else:
        position = (roof.u + along_ridge, roof.v + across_ridge)
    pitch_drop = roof.pitch * abs(across_ridge)
    hip_drop = roof.hip * (abs(along_ridge) - (ridge_length - span) / 2)
    roof_height = roof.ridge_height - max(pitch_drop, hip_drop)
    if lot.draw_bernoulli(0.4):
        size = (lot.draw_uniform(0.5, 1.1), lot.draw_uniform(0.5, 0.9))
        height_range = (roof_height - 1, roof_height + lot.draw_uniform(0.8, 1.8))
        lot.add_solid(Material.CHIMNEY, position, size, height_range, base=roof.base)
    else:
        size = (lot.draw_uniform(1, 4), lot.draw_uniform(1, 3))
        height_range = (roof_height - 2, roof_height + lot.draw_uniform(0.2, 1.8))
        pitch = lot.keep_with_probability(roof.pitch, 0.4)
        lot.add_solid(Material.ROOF, position, size, height_range, base=roof.base, pitch=pitch)


def _add_balconies(
    lot: LotBuilder, position: tuple[float, float], facade_length: float, base: float, eaves_height: float
) -> None:
    """Add a slab and a porous railing on each storey. Shallow ones represent sills and cornices."""
    size = (facade_length * lot.draw_uniform(0.4, 1), lot.draw_uniform(0.4, 3.4))
    extinction = lot.draw_uniform(0.1, 1.2)
    first_floor_height = lot.draw_uniform(2.2, 3.5)
    storey_height = lot.draw_uniform(2.6, 3.4)
    for floor_height in np.arange(first_floor_height, eaves_height - 2, storey_height):
        slab_range = (floor_height, floor_height + 0.2)
        railing_range = (floor_height, floor_height + 1.1)
        lot.add_solid(Material.FACADE, position, size, slab_range, base=base, opacity=0.7)
        lot.add_solid(Material.FACADE, position, size, railing_range, base=base, extinction=extinction, opacity=0.4)
