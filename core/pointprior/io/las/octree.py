"""An octree in which each node holds a random sample of the points in its cube, built out of core."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointprior.data.point_records import concatenate_records, take_records
from pointprior.io.las.points import RAW_AXES
from pointprior.runtime.array_store import ArrayHandle, ArrayStore, load_array

NODE_POINTS = 50_000
"""The expected size of an inner node. A leaf has at most twice as many points."""
MAX_POINTS_IN_MEMORY = 2_000_000
_MAX_LEVEL = 24  # only duplicates remain at this depth
_CHILD_COUNT = 8


class NodeKey(NamedTuple):
    level: int = 0
    x: int = 0
    y: int = 0
    z: int = 0


class Cube(NamedTuple):
    """A node's cube, in raw integer coordinates. `size` differs by axis if the scales do."""

    key: NodeKey
    corner: np.ndarray
    size: np.ndarray

    def get_child(self, octant: int) -> "Cube":
        is_upper = octant >> np.arange(3) & 1
        indices = 2 * np.array(self.key[1:]) + is_upper
        return Cube(
            NodeKey(self.key.level + 1, *indices.tolist()), self.corner + is_upper * self.size / 2, self.size / 2
        )

    def compute_octants(self, records: np.ndarray) -> np.ndarray:
        centre = self.corner + self.size / 2
        octants = np.zeros(len(records), np.uint8)
        for axis, name in enumerate(RAW_AXES):
            is_upper = records[name] >= centre[axis] if self.size[axis] > 0 else records[name] <= centre[axis]
            octants |= is_upper.view(np.uint8) << axis
        return octants


def iterate_nodes(cube: Cube, parts: list[ArrayHandle], store: ArrayStore) -> Iterator[tuple[NodeKey, np.ndarray]]:
    """Yield the records of the node of `cube`, then those of its descendants. `parts` are all the records in it."""
    point_count = sum(len(load_array(part)) for part in parts)
    if not point_count:
        return
    if point_count <= 2 * NODE_POINTS or cube.key.level == _MAX_LEVEL:
        yield cube.key, concatenate_records([load_array(part) for part in parts])
        return

    generator = np.random.default_rng(tuple(cube.key))
    child_store = store if point_count > MAX_POINTS_IN_MEMORY else ArrayStore()
    samples = []
    children: list[list[ArrayHandle]] = [[] for _ in range(_CHILD_COUNT)]
    for records in map(load_array, parts):
        sample_mask = generator.random(len(records)) < NODE_POINTS / point_count
        samples.append(take_records(records, np.flatnonzero(sample_mask)))
        octants = np.where(sample_mask, _CHILD_COUNT, cube.compute_octants(records))
        for octant, child_parts in enumerate(children):
            indices = np.flatnonzero(octants == octant)
            if len(indices):
                child_parts.append(child_store.put(take_records(records, indices)))
    yield cube.key, concatenate_records(samples)
    for octant, child_parts in enumerate(children):
        yield from iterate_nodes(cube.get_child(octant), child_parts, store)
