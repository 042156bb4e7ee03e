"""The layout of a block: its grid of lots and its bridges."""

import numpy as np

from pointprior.simulation.town.block import Block
from pointprior.simulation.town.lot_builder import LotBuilder
from pointprior.simulation.town.lots import LOT_TYPES
from pointprior.simulation.town.solids import HARD_EXTINCTION, Material, Solid
from pointprior.simulation.town.streets import add_street_frontage
from pointprior.simulation.town.terrain import Channel, Terrain

_MIN_LOT_SIZE = 16
_LOT_BUFFER = 15  # metres beyond the block within which lots are built
_BRIDGES_PER_BLOCK = 2


def build_block(terrain: Terrain, corner: np.ndarray, side: float, random: np.random.Generator) -> Block:
    lot_width, lot_depth, street_width = random.uniform([18, _MIN_LOT_SIZE, 6], [34, 32, 12])
    grid_radius = int(side / _MIN_LOT_SIZE) + 2
    lot_materials = np.zeros((2 * grid_radius, 2 * grid_radius), int)
    leaf_density = max(random.uniform(-0.6, 1), 0)
    heading = random.uniform(0, np.pi)
    gap_fraction = max(random.spawn(1)[0].uniform(-0.15, 0.75), 0)
    block = Block(
        terrain, corner, side, heading, lot_width, lot_depth, street_width, lot_materials, leaf_density, gap_fraction
    )
    type_probabilities = random.dirichlet([lot_type.concentration for lot_type in LOT_TYPES])
    for column in range(-grid_radius, grid_radius):
        for row in range(-grid_radius, grid_radius):
            v_direction = -1 if row % 2 else 1
            street_v = (row + 1) // 2 * block.street_spacing
            lot = LotBuilder(block, random, column * lot_width, street_v + v_direction * street_width / 2, v_direction)
            centre_offset = lot.transform_to_world(lot_width / 2, lot_depth / 2) - corner - side / 2
            if np.abs(centre_offset).max() >= side / 2 + _LOT_BUFFER:
                continue
            lot_type = LOT_TYPES[random.choice(len(LOT_TYPES), p=type_probabilities)]
            block.lot_materials[column, row] = lot_type.ground_material
            lot_type.build(lot)
            add_street_frontage(lot)
    if terrain.channel is not None:
        for axis_offset in random.uniform(-0.45, 0.45, _BRIDGES_PER_BLOCK) * side:
            _add_bridge(block, terrain.channel, axis_offset, random)
    return block


def _add_bridge(block: Block, channel: Channel, axis_offset: float, random: np.random.Generator) -> None:
    """Add a deck with railings, level with the higher bank or arched above it."""
    normal = np.array([np.cos(channel.normal_heading), np.sin(channel.normal_heading)])
    tangent = np.array([-normal[1], normal[0]])
    half_span = channel.half_width + channel.bank_width + 1
    centre = np.array(channel.project_to_axis(*block.centre)) + axis_offset * tangent
    half_width = random.uniform(1.2, 7)
    arch_slope = random.choice([0, 0.06]) * random.random()
    bank_height = max(float(block.terrain.compute_height(*(centre + side * half_span * normal))) for side in (-1, 1))
    crown_height = bank_height + arch_slope * half_span
    half_thickness = 0.3 + arch_slope * half_span / 2
    deck = Solid(
        x=centre[0],
        y=centre[1],
        z=crown_height - half_thickness,
        half_length=half_width,  # a solid's pitch runs across its length, so the span is its width
        half_width=half_span,
        half_height=half_thickness,
        heading=channel.normal_heading + np.pi / 2,
        pitch=arch_slope,
        hip=0,
        is_ellipsoid=False,
        material=Material.BRIDGE,
        reflectance=random.uniform(0.4, 1.2),
        extinction=HARD_EXTINCTION,
        opacity=1,
    )
    block.solids.append(deck)
    for side in (-1, 1):
        x, y = centre + side * half_width * tangent
        railing = deck._replace(
            x=x,
            y=y,
            z=crown_height + 1 - half_thickness - 0.3,
            half_length=0.08,
            half_height=half_thickness + 0.3,
            material=Material.FURNITURE,
            extinction=2.5,
            opacity=0.5,
        )
        block.solids.append(railing)
