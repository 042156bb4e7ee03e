"""A simulated survey of any size, generated as adjoining square blocks."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointprior.data.cloud import Cloud
from pointprior.io.writing import write_chunks
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.simulation.landscapes.generator import LandscapeGenerator
from pointprior.simulation.options import Landscape, SchemeName, SimulateOptions
from pointprior.simulation.synthetic_classifier import simulate_probabilities
from pointprior.simulation.town.generator import TownGenerator

type _BlockGenerator = TownGenerator | LandscapeGenerator

_MAP_ORIGIN = np.array([500_000.0, 6_600_000.0, 0.0])  # large enough that float32 coordinates would lose precision
_MAX_BLOCK_POINTS = 2_000_000
_COORDINATE_DECIMALS = 3


def simulate(
    points: int,
    density: float = 15.0,
    seed: int = 0,
    scheme: SchemeName = "asprs",
    probabilities: bool = False,
    landscape: Landscape = "town",
) -> Cloud:
    """Generate a simulated airborne survey with its true classes.

    Args:
        points: The exact number of points.
        density: Points per square metre.
        seed: The random seed. Equal arguments give equal clouds.
        scheme: The class scheme of the labels.
        probabilities: Whether to add the `prob_<code>` dimensions of a synthetic classifier.
        landscape: The kind of scene. A town is continuous at any size. The other landscapes are generated in
            independent blocks of up to 400 m and 2 million points, whose terrains do not join.

    Returns:
        A cloud with classification, intensity and return numbers. A town also has colours, and the other landscapes
        have the flight strip in `point_source_id`.

    Raises:
        InputError: If an argument is out of range, or `landscape` has no labels in `scheme`.
    """
    options = SimulateOptions.from_mapping(
        {
            "points": points,
            "density": density,
            "seed": seed,
            "scheme": scheme,
            "probabilities": probabilities,
            "landscape": landscape,
        }
    )
    blocks = list(_simulate_blocks(_create_generator(options), options))
    first_block = blocks[0]
    dimensions = {name: np.concatenate([block[name] for block in blocks]) for name in first_block.dimensions}
    xyz = np.concatenate([block.xyz for block in blocks])
    return Cloud(xyz, dimensions, first_block.name, provenance=first_block.provenance)


def write_simulation(
    path: Path, options: SimulateOptions, *, overwrite: bool = False, progress: ProgressCallback | None = None
) -> None:
    """Write a simulated survey to `path` block by block, so that memory use is independent of `options.points`."""
    reporter = Progress(progress)
    generator = _create_generator(options)

    def iterate_blocks() -> Iterator[Cloud]:
        written_count = 0
        for block in _simulate_blocks(generator, options):
            yield block
            written_count += len(block)
            reporter.report(written_count / max(options.points, 1))

    with reporter.track_stage("simulating"):
        write_chunks(iterate_blocks(), path, overwrite, int(generator.codes.max()))


def _create_generator(options: SimulateOptions) -> _BlockGenerator:
    if options.landscape == "town":
        return TownGenerator(options.seed, options.scheme)
    return LandscapeGenerator(options.landscape)


def _simulate_blocks(generator: _BlockGenerator, options: SimulateOptions) -> Iterator[Cloud]:
    """Yield square blocks with `options.points` points in total."""
    max_block_points = min(options.density * generator.max_block_side**2, _MAX_BLOCK_POINTS)
    block_count = max(math.ceil(options.points / max_block_points), 1)
    side = math.sqrt(max(options.points, 1) / block_count / options.density)
    blocks_per_row = math.ceil(math.sqrt(block_count))
    points_per_block, remainder = divmod(options.points, block_count)
    for block_index in range(block_count):
        random = np.random.default_rng([options.seed, block_index])
        corner = side * np.array(divmod(block_index, blocks_per_row), float)
        point_count = points_per_block + 1 if block_index < remainder else points_per_block
        xyz, dimensions = generator.simulate_block(corner, side, point_count, random)
        if options.probabilities:
            dimensions |= simulate_probabilities(xyz, dimensions["classification"], generator.codes, random)
        map_xyz = np.round(xyz + _MAP_ORIGIN, _COORDINATE_DECIMALS)
        yield Cloud(map_xyz, dimensions, "a simulated scene", provenance={"simulated": options.seed})
