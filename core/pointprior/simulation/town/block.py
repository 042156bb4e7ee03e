"""One square of the town."""

from dataclasses import dataclass, field

import numpy as np

from pointprior.simulation.town.solids import Material, Solid
from pointprior.simulation.town.terrain import Terrain


@dataclass
class Block:
    """Lots lie in street coordinates: u along the streets and v across them, from the block's centre."""

    terrain: Terrain
    corner: np.ndarray
    side: float
    heading: float
    lot_width: float
    lot_depth: float
    street_width: float
    lot_materials: np.ndarray
    """The ground material of each lot, by column and row."""
    leaf_density: float
    """0 for bare twigs, which give many returns; 1 for summer crowns, which are as smooth as a roof."""
    gap_fraction: float
    """The fraction of pulses that echo from the surface of foliage and also reach the ground."""
    solids: list[Solid] = field(default_factory=list)

    @property
    def centre(self) -> np.ndarray:
        return self.corner + self.side / 2

    @property
    def street_spacing(self) -> float:
        return 2 * self.lot_depth + self.street_width

    def transform_to_world(self, u: float, v: float) -> np.ndarray:
        cos = np.cos(self.heading)
        sin = np.sin(self.heading)
        return self.centre + np.array([u * cos - v * sin, u * sin + v * cos])

    def get_ground_materials(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        cos = np.cos(self.heading)
        sin = np.sin(self.heading)
        dx = x - self.corner[0] - self.side / 2
        dy = y - self.corner[1] - self.side / 2
        u = dx * cos + dy * sin
        v = dy * cos - dx * sin
        lots_per_side = len(self.lot_materials)
        columns = (u // self.lot_width).astype(int) % lots_per_side
        rows = (v // (self.street_spacing / 2)).astype(int) % lots_per_side
        is_street = (v + self.street_width / 2) % self.street_spacing < self.street_width
        materials = np.where(is_street, Material.ROAD, self.lot_materials[columns, rows]).astype(np.uint8)
        channel = self.terrain.channel
        if channel is not None:
            is_channel_bed = np.abs(channel.compute_signed_distance(x, y)) < channel.half_width
            materials[is_channel_bed] = Material.WATER if channel.has_water else Material.ROAD
        return materials
