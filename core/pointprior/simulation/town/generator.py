"""Labelled blocks of one town."""

import numpy as np

from pointprior.simulation.options import SchemeName
from pointprior.simulation.town.labels import SCHEME_CODES, compute_labels
from pointprior.simulation.town.layout import build_block
from pointprior.simulation.town.scanner import scan_block
from pointprior.simulation.town.terrain import Terrain


class TownGenerator:
    """Generates blocks that share the terrain of `seed`."""

    max_block_side = 140.0

    def __init__(self, seed: int, scheme: SchemeName) -> None:
        self.terrain = Terrain.create_random(np.random.default_rng(seed))
        self.scheme = scheme
        self.codes = SCHEME_CODES[scheme]

    def simulate_block(
        self, corner: np.ndarray, side: float, point_count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the coordinates and dimensions of exactly `point_count` points in the square at `corner`."""
        block = build_block(self.terrain, corner, side, random)
        scan = scan_block(block, point_count, random)
        return scan.xyz, {"classification": compute_labels(scan, self.scheme), **scan.dimensions}
