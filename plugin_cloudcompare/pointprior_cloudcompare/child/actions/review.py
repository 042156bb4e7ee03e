"""The Review action: the audit proposes a class for each suspect object, and the user decides."""

from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.path import Path as Polygon

from pointprior.auditing.findings import AuditFinding, compute_bounds, rank_findings
from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.execution.executor import execute_stage
from pointprior.io.source import get_file_xyz
from pointprior.stages.registry import create_stage
from pointprior_cloudcompare.child.actions.editing import save_manual_labels
from pointprior_cloudcompare.child.corrections import lock_manual_work
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.child.results import create_metadata

UNUSED_AUDIT_OPTIONS = ("min_confidence", "review", "report", "extras", "probabilities", "class_map")

_ANY_CONFIDENCE = 1e-9
"""The audit then relabels every object that it lists, which identifies the object's points."""
_BOUNDS_TOLERANCE = 0.02  # in the file's units; a finding's coordinates are rounded


class SuspectObject(NamedTuple):
    finding: AuditFinding
    point_indices: np.ndarray


class Review(NamedTuple):
    remote: RemoteCloud
    cloud: Cloud
    """With the labels from before the audit."""
    scheme: ClassScheme
    objects: list[SuspectObject]
    """The one with the most expected errors comes first."""
    units: str | None
    notes: list[str]


def find_suspect_objects(remote: RemoteCloud, options: dict[str, Any]) -> Review:
    """Audit the cloud. Locked points, and so the objects of an earlier review, are not listed."""
    stage = create_stage("audit", options | {"min_confidence": _ANY_CONFIDENCE})
    cloud = remote.load_cloud(stage.options.units)
    result = execute_stage(stage, lock_manual_work(cloud), progress=remote.job.report_progress)
    changed_indices = np.flatnonzero(result.labels != cloud.labels)
    xyz = get_file_xyz(cloud)[changed_indices]
    old_codes = cloud.labels[changed_indices]
    proposed_codes = result.labels[changed_indices]
    unassigned_mask = np.ones(len(changed_indices), bool)
    objects = []
    for finding in rank_findings(cast(list[AuditFinding], result.findings)):
        candidate_mask = unassigned_mask & (old_codes == finding["old_code"])
        candidates = np.flatnonzero(candidate_mask & (proposed_codes == finding["proposed_code"]))
        members = candidates[_find_points_inside(xyz[candidates], finding)]
        unassigned_mask[members] = False
        if len(members):
            objects.append(SuspectObject(finding, changed_indices[members]))
    return Review(remote, cloud, result.scheme, objects, stage.options.units, result.report["notes"])


def _find_points_inside(xyz: np.ndarray, finding: AuditFinding) -> np.ndarray:
    """Return the indices of the points inside the outline and the height range of `finding`."""
    minimum, maximum = compute_bounds(finding)
    is_in_bounds = (xyz >= minimum - _BOUNDS_TOLERANCE) & (xyz <= maximum + _BOUNDS_TOLERANCE)
    indices = np.flatnonzero(is_in_bounds.all(axis=1))
    inside_mask = np.zeros(len(indices), bool)
    for ring in finding["outline"]:
        inside_mask |= Polygon(ring).contains_points(xyz[indices, :2])
    return indices[inside_mask]


def apply_decisions(review: Review, decisions: dict[int, bool]) -> dict[str, Any]:
    """Relabel the accepted objects, lock all decided ones, and return the job's result.

    `decisions` maps an index of `review.objects` to whether its proposed class was accepted.
    """
    labels = review.cloud.labels.copy()
    decided_mask = np.zeros(len(labels), bool)
    for object_index, is_accepted in decisions.items():
        finding, point_indices = review.objects[object_index]
        decided_mask[point_indices] = True
        if is_accepted:
            labels[point_indices] = finding["proposed_code"]
    change = None
    if decisions:
        change = save_manual_labels(review.remote, review.cloud, labels, decided_mask, review.scheme)
        change["metadata"] |= create_metadata(review.units)
    accepted_count = sum(decisions.values())
    summary = (
        f"{review.remote.name}: of {len(review.objects):,} suspect objects, {accepted_count:,} were relabelled and "
        f"{len(decisions) - accepted_count:,} kept their class. Both kinds are locked."
    )
    return {"changes": [change], "summary": [summary], "notes": review.notes}
