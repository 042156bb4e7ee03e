"""The objects that an audit lists for review, and their ranking. This module imports neither numba nor torch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, TypedDict

import numpy as np

type Ring = list[list[float]]
"""A closed sequence of x, y."""

CONFIDENCE_DECIMALS = 3
AREA_DECIMALS = 1


class AuditFinding(TypedDict):
    """One object. It is JSON-serialisable, and its coordinates are those of the file."""

    status: Literal["changed", "suspect"]
    """Whether the output has the proposed class, or keeps the old one because the evidence is weak."""
    old_code: int
    old_class: str
    proposed_code: int
    proposed_class: str
    point_count: int
    confidence: float
    area: float
    """In square metres."""
    min_z: float
    max_z: float
    outline: list[Ring]
    """Polygons without holes that cover the points. They may overlap."""
    is_partial: bool
    """Whether the object extends beyond the tile that reported it."""
    rank: NotRequired[int]
    """1 is the object with the most expected errors."""
    file: NotRequired[str]
    """The input; for an object in several files, the one with most of its points."""


def compute_expected_errors(finding: AuditFinding) -> float:
    return finding["confidence"] * finding["point_count"]


def compute_bounds(finding: AuditFinding) -> np.ndarray:
    """Return the minimum x, y, z and the maximum x, y, z."""
    vertices = np.concatenate(finding["outline"])
    return np.array([[*vertices.min(axis=0), finding["min_z"]], [*vertices.max(axis=0), finding["max_z"]]])


def rank_findings(findings: Iterable[AuditFinding]) -> list[AuditFinding]:
    """Return copies with a `rank`, in its order."""
    ordered_findings = sorted(findings, key=compute_expected_errors, reverse=True)
    return [{**finding, "rank": rank} for rank, finding in enumerate(ordered_findings, start=1)]


def merge_partial_findings(findings: Iterable[AuditFinding]) -> list[AuditFinding]:
    """Join the parts of each object that the border of a tile or a file has divided. All must share one CRS."""
    merged_findings = []
    parts_by_change = defaultdict(list)
    for finding in findings:
        if finding["is_partial"]:
            parts_by_change[finding["status"], finding["old_code"], finding["proposed_code"]].append(finding)
        else:
            merged_findings.append(finding)
    for parts in parts_by_change.values():
        merged_findings += map(_join_parts, _group_adjacent_parts(parts))
    return merged_findings


def _group_adjacent_parts(parts: Sequence[AuditFinding]) -> list[list[AuditFinding]]:
    """Group the parts whose bounding boxes intersect in plan. The outlines of adjacent parts overlap."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    bounds = np.array([compute_bounds(part)[:, :2] for part in parts])
    pairs = []
    for index, (minimum, maximum) in enumerate(bounds):
        intersects = ((bounds[:, 0] <= maximum) & (bounds[:, 1] >= minimum)).all(axis=1)
        pairs += [(index, other_index) for other_index in np.flatnonzero(intersects)]
    graph = coo_array((np.ones(len(pairs), bool), np.array(pairs).T), shape=(len(parts), len(parts)))
    _, group_indices = connected_components(graph, directed=False)
    groups = defaultdict(list)
    for part, group_index in zip(parts, group_indices, strict=True):
        groups[group_index].append(part)
    return list(groups.values())


def _join_parts(parts: Sequence[AuditFinding]) -> AuditFinding:
    largest_part = max(parts, key=lambda part: part["point_count"])
    point_count = sum(part["point_count"] for part in parts)
    return {
        **largest_part,
        "point_count": point_count,
        "confidence": round(sum(map(compute_expected_errors, parts)) / point_count, CONFIDENCE_DECIMALS),
        "area": round(sum(part["area"] for part in parts), AREA_DECIMALS),
        "min_z": min(part["min_z"] for part in parts),
        "max_z": max(part["max_z"] for part in parts),
        "outline": [ring for part in parts for ring in part["outline"]],
    }
