"""Reads the points around some findings from their inputs, in one streaming pass over each file concerned."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointprior.auditing.findings import AuditFinding, compute_bounds
from pointprior.data.cloud import Cloud
from pointprior.io import reading
from pointprior.io.source import Source, get_file_metadata

_MIN_CONTEXT_WIDTH = 8.0  # metres
_CONTEXT_FRACTION = 0.35  # of the object's extent
_MAX_POINTS = 60_000


class Excerpt(NamedTuple):
    """A square around one finding. Its coordinates are in metres, with x and y relative to the square's centre."""

    xyz: np.ndarray
    labels: np.ndarray
    rings: list[np.ndarray]
    z_range: np.ndarray
    """Of the object."""
    half_width: float


def read_excerpts(source: Source, findings: Sequence[AuditFinding]) -> list[Excerpt]:
    """Return an excerpt for each of `findings`. One with too many points is thinned."""
    windows: list[_Window] = []
    for chunk in source.read_chunks(reading.CHUNK_POINTS):
        windows = windows or [_Window(finding, chunk) for finding in findings]
        for window in windows:
            window.add_points(chunk)
    return [window.create_excerpt() for window in windows]


class _Window:
    def __init__(self, finding: AuditFinding, first_chunk: Cloud) -> None:
        metadata = get_file_metadata(first_chunk)
        units = metadata.crs.units
        bounds = units.to_metres(compute_bounds(finding), metadata.projection_origin)
        extent = (bounds[1, :2] - bounds[0, :2]).max()
        self._centre = bounds[:, :2].mean(axis=0)
        self._half_width = extent / 2 + max(_MIN_CONTEXT_WIDTH, _CONTEXT_FRACTION * extent)
        self._z_range = bounds[:, 2]
        self._rings = []
        for ring in finding["outline"]:
            vertices = units.to_metres(np.column_stack([ring, np.zeros(len(ring))]), metadata.projection_origin)
            self._rings.append(vertices[:, :2] - self._centre)
        self._xyz_parts: list[np.ndarray] = []
        self._label_parts: list[np.ndarray] = []

    def add_points(self, chunk: Cloud) -> None:
        indices = np.flatnonzero(np.abs(chunk.xyz[:, 0] - self._centre[0]) <= self._half_width)
        indices = indices[np.abs(chunk.xyz[indices, 1] - self._centre[1]) <= self._half_width]
        self._xyz_parts.append((chunk.xyz[indices] - [*self._centre, 0]).astype(np.float32))
        self._label_parts.append(chunk.labels[indices])

    def create_excerpt(self) -> Excerpt:
        xyz = np.concatenate(self._xyz_parts)
        labels = np.concatenate(self._label_parts)
        # A stride would alias with the scan pattern.
        indices = np.random.default_rng(0).permutation(len(xyz))[:_MAX_POINTS]
        return Excerpt(xyz[indices], labels[indices], self._rings, self._z_range, self._half_width)
