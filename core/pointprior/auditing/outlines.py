"""Describes the proposed objects of a tile as findings, each with an outline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import contourpy
import numpy as np
from scipy import ndimage

from pointprior.auditing.findings import AREA_DECIMALS, CONFIDENCE_DECIMALS, AuditFinding
from pointprior.data.class_scheme import ClassScheme
from pointprior.io.crs import Units

if TYPE_CHECKING:
    from pointprior.auditing.pipeline import AuditResult

MIN_SUSPECT_CONFIDENCE = 0.1
MAX_SUSPECTS_PER_TILE = 100

# An object is listed if it has the points of this area, within these limits. Smaller ones are corrected but not listed.
_MIN_LISTED_AREA = 4.0  # m²
_MIN_LISTED_POINTS_RANGE = (3, 20)

_MIN_CELL_SIZE = 0.5  # metres
_CELL_SIZE_IN_SPACINGS = 1.5
_MAX_CELLS_PER_SIDE = 200
_CONTOUR_LEVEL = 1e-3
"""Between the empty cells, which are 0, and the occupied ones. So near to 0, the contour encloses whole cells."""
_MIN_TURN_AREA = 0.01
"""In cells. A vertex that spans less with the adjacent ones is on a straight line."""
_LINEAR_DECIMALS = 3
_ANGULAR_DECIMALS = 8


class Outline(NamedTuple):
    rings: list[np.ndarray]
    area: float


def compute_outline(xy: np.ndarray, density: float) -> Outline:
    """Return closed rings around the grid cells that contain `xy`, and the area of those cells."""
    minimum = xy.min(axis=0)
    extent = xy.max(axis=0) - minimum
    cell_size = max(_MIN_CELL_SIZE, _CELL_SIZE_IN_SPACINGS / density**0.5, extent.max() / _MAX_CELLS_PER_SIDE)
    # The raster has a border of empty cells, so that every contour is closed.
    origin = minimum - cell_size
    cells = ((xy - minimum) // cell_size).astype(np.int64) + 1
    column_count, row_count = cells.max(axis=0) + 2
    occupancy = np.zeros((row_count, column_count), bool)
    occupancy[cells[:, 1], cells[:, 0]] = True

    contours = contourpy.contour_generator(z=ndimage.binary_fill_holes(occupancy), line_type="Separate")
    rings = [_remove_collinear_vertices(np.asarray(ring)) for ring in contours.lines(_CONTOUR_LEVEL)]
    return Outline([origin + (ring + 0.5) * cell_size for ring in rings], float(occupancy.sum() * cell_size**2))


def _remove_collinear_vertices(ring: np.ndarray) -> np.ndarray:
    # At `_CONTOUR_LEVEL`, the vertices round to the centres of the empty cells.
    vertices = np.round(ring[:-1])
    vertices = vertices[(vertices != np.roll(vertices, 1, axis=0)).any(axis=1)]
    incoming = vertices - np.roll(vertices, 1, axis=0)
    outgoing = np.roll(incoming, -1, axis=0)
    turn_areas = np.abs(incoming[:, 0] * outgoing[:, 1] - incoming[:, 1] * outgoing[:, 0])
    corners = vertices[turn_areas > _MIN_TURN_AREA]
    return np.concatenate([corners, corners[:1]])


@dataclass(frozen=True, eq=False)
class FindingFactory:
    """Holds what converts a tile's objects to the survey's names and coordinates."""

    scheme: ClassScheme
    units: Units
    projection_origin: np.ndarray | None
    density: float
    min_confidence: float

    def create_findings(self, xyz: np.ndarray, core_mask: np.ndarray, result: "AuditResult") -> list[AuditFinding]:
        """Return a finding for the core points of each object that is worth a reviewer's time."""
        objects = result.objects
        confidence = objects.confidence
        point_counts = np.bincount(objects.object_indices)
        is_core = core_mask[objects.point_indices]
        core_object_indices = objects.object_indices[is_core]
        core_counts = np.bincount(core_object_indices, minlength=len(point_counts))

        min_point_count = np.clip(_MIN_LISTED_AREA * self.density, *_MIN_LISTED_POINTS_RANGE)
        is_listable = (point_counts >= min_point_count) & (core_counts > 0)
        is_changed = result.select_objects(self.min_confidence)
        suspect_indices = np.flatnonzero(is_listable & ~is_changed & (confidence >= MIN_SUSPECT_CONFIDENCE))
        suspect_order = np.argsort(-(confidence * point_counts)[suspect_indices], kind="stable")
        listed_indices = [
            *np.flatnonzero(is_listable & is_changed),
            *suspect_indices[suspect_order[:MAX_SUSPECTS_PER_TILE]],
        ]

        grouped_indices = objects.point_indices[is_core][np.argsort(core_object_indices, kind="stable")]
        offsets = np.cumsum(core_counts) - core_counts
        findings = []
        for object_index in listed_indices:
            start = offsets[object_index]
            point_indices = grouped_indices[start : start + core_counts[object_index]]
            finding = self._create_finding(
                xyz[point_indices],
                old_code=int(result.input_labels[point_indices[0]]),
                proposed_code=int(result.proposed_labels[point_indices[0]]),
                confidence=float(confidence[object_index]),
                is_changed=bool(is_changed[object_index]),
                is_partial=bool(len(point_indices) < point_counts[object_index]),
            )
            findings.append(finding)
        return findings

    def _create_finding(
        self, xyz: np.ndarray, old_code: int, proposed_code: int, confidence: float, is_changed: bool, is_partial: bool
    ) -> AuditFinding:
        outline = compute_outline(xyz[:, :2], self.density)
        file_z = xyz[:, 2] / self.units.vertical
        return AuditFinding(
            status="changed" if is_changed else "suspect",
            old_code=old_code,
            old_class=self.scheme.get_name(old_code),
            proposed_code=proposed_code,
            proposed_class=self.scheme.get_name(proposed_code),
            point_count=len(xyz),
            confidence=round(confidence, CONFIDENCE_DECIMALS),
            area=round(outline.area, AREA_DECIMALS),
            min_z=round(float(file_z.min()), _LINEAR_DECIMALS),
            max_z=round(float(file_z.max()), _LINEAR_DECIMALS),
            outline=[self._convert_ring(ring) for ring in outline.rings],
            is_partial=is_partial,
        )

    def _convert_ring(self, ring: np.ndarray) -> list[list[float]]:
        file_xyz = self.units.from_metres(np.column_stack([ring, np.zeros(len(ring))]), self.projection_origin)
        decimals = _ANGULAR_DECIMALS if self.units.kind == "angular" else _LINEAR_DECIMALS
        return np.round(file_xyz[:, :2], decimals).tolist()
