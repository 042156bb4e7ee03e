"""Labelled blocks of one kind of landscape, with an exact number of points."""

import numpy as np

from pointprior.simulation.landscapes.catalogue import LANDSCAPES
from pointprior.simulation.landscapes.primitives import ClassCode
from pointprior.simulation.landscapes.scanner import Scanner
from pointprior.simulation.landscapes.world import World

MIN_WORLD_SIDE = 50.0
"""The smallest side, in metres, that the generators' size ranges are designed for."""

_MIN_SCAN_POINT_COUNT = 100
_OVERSAMPLING = 1.08
_MAX_DENSITY_GROWTH = 8.0


class LandscapeGenerator:
    """Generates independent blocks. A block under `MIN_WORLD_SIDE` is the part of a larger world at its subject."""

    max_block_side = 400.0
    codes = np.array(sorted(ClassCode), np.uint8)

    def __init__(self, landscape: str) -> None:
        self.landscape = landscape

    def simulate_block(
        self, corner: np.ndarray, side: float, point_count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the coordinates and dimensions of exactly `point_count` points in the square at `corner`."""
        density = max(point_count, 1) / side**2
        world = World(max(side, MIN_WORLD_SIDE), density, random)
        LANDSCAPES[self.landscape].build(world)
        window_corner = np.clip(np.array(world.terrain.origin) - side / 2, 0, world.side - side)
        scanner = Scanner(world, window_corner, side)
        pulse_density = _OVERSAMPLING * scanner.estimate_pulse_density(
            max(point_count, _MIN_SCAN_POINT_COUNT) / side**2
        )
        scan = scanner.scan_window(pulse_density)
        while len(scan.xyz) < point_count:
            pulse_density *= min(_OVERSAMPLING * point_count / max(len(scan.xyz), 1), _MAX_DENSITY_GROWTH)
            scan = scanner.scan_window(pulse_density)
        pulse_indices = np.cumsum(scan.return_number == 1)
        pulse_keys = random.random(len(pulse_indices) + 1)[pulse_indices]
        kept_indices = np.sort(np.argsort(pulse_keys, kind="stable")[:point_count])
        xyz = scan.xyz[kept_indices]
        xyz[:, :2] += corner - window_corner
        return xyz, {name: values[kept_indices] for name, values in scan.get_dimensions().items()}
