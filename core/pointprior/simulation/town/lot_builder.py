"""Placement of solids in the coordinates of one lot."""

import numpy as np

from pointprior.simulation.sampling import Sampler
from pointprior.simulation.town.block import Block
from pointprior.simulation.town.solids import HARD_EXTINCTION, Material, Solid

_FULL_LEAF_EXTINCTION = 45
_FULL_LEAF_OPACITY = 0.9


class LotBuilder(Sampler):
    """Adds solids to one lot: u runs along its street and v away from it, both from the lot's corner."""

    def __init__(
        self, block: Block, random: np.random.Generator, corner_u: float, corner_v: float, v_direction: int
    ) -> None:
        super().__init__(random)
        self.block = block
        self.corner_u = corner_u
        self.corner_v = corner_v
        self.v_direction = v_direction
        self.width = block.lot_width
        self.depth = block.lot_depth

    def draw_position(self) -> tuple[float, float]:
        return self.draw_uniform(0, self.width), self.draw_uniform(0, self.depth)

    def keep_with_probability(self, value: float, probability: float) -> float:
        """Return `value` with the given `probability`, and otherwise 0."""
        return value if self.draw_bernoulli(probability) else 0.0

    def transform_to_world(self, u: float, v: float) -> np.ndarray:
        return self.block.transform_to_world(self.corner_u + u, self.corner_v + self.v_direction * v)

    def compute_ground_height(self, u: float, v: float) -> float:
        return float(self.block.terrain.compute_height(*self.transform_to_world(u, v)))

    def overlaps_channel(self, u: float, v: float, radius: float) -> bool:
        channel = self.block.terrain.channel
        if channel is None:
            return False
        distance = abs(channel.compute_signed_distance(*self.transform_to_world(u, v)))
        return bool(distance < channel.half_width + channel.bank_width + radius)

    def add_solid(
        self,
        material: Material,
        position: tuple[float, float],
        size: tuple[float, float],
        height_range: tuple[float, float],
        *,
        base: float | None = None,
        rotation: float = 0.0,
        pitch: float = 0.0,
        hip: float = 0.0,
        is_ellipsoid: bool = False,
        extinction: float = HARD_EXTINCTION,
        opacity: float = 1.0,
    ) -> None:
        """Add a solid unless it overlaps a channel.

        `height_range` is its bottom and top above `base`, which defaults to the ground height at `position`.
        """
        if self.overlaps_channel(*position, radius=0.0 if is_ellipsoid else max(size) / 2):
            return
        if base is None:
            base = self.compute_ground_height(*position)
        is_vegetation = material >= Material.HERBS
        reflectance = self.draw_uniform(0.6, 1.1) if is_vegetation else np.exp(self.draw_uniform(-1.6, 0.6))
        if is_vegetation and extinction < HARD_EXTINCTION:
            extinction += _FULL_LEAF_EXTINCTION * self.block.leaf_density**2
            opacity += (_FULL_LEAF_OPACITY - opacity) * self.block.leaf_density
        x, y = self.transform_to_world(*position)
        bottom, top = height_range
        solid = Solid(
            x=x,
            y=y,
            z=base + (bottom + top) / 2,
            half_length=size[0] / 2,
            half_width=size[1] / 2,
            half_height=(top - bottom) / 2,
            heading=self.block.heading + rotation,
            pitch=pitch,
            hip=hip,
            is_ellipsoid=is_ellipsoid,
            material=material,
            reflectance=reflectance,
            extinction=extinction,
            opacity=opacity,
        )
        self.block.solids.append(solid)
