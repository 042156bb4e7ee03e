"""Formats a run's report as lines for a host's log."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pointprior.data.metrics import Scores
from pointprior.delivery.report import format_profile_report


def format_stage_report(report: Mapping[str, Any], dimension_names: list[str]) -> list[str]:
    """`dimension_names` are the stage's output dimensions."""
    point_count = report["points"]
    lines = []
    if "relabelled" in report:
        lines.append(f"{report['relabelled']:,} of {point_count:,} labels changed; {report['kept']:,} were kept.")
    else:
        lines.append(f"Processed {point_count:,} points.")
    for name, count in report.get("classes", {}).items():
        lines.append(f"{name}: {count:,} points ({100 * count / point_count:.1f} %)")
    added_names = [name for name in dimension_names if name not in ("classification", "withheld", "overlap")]
    if added_names:
        lines.append(f"Added {', '.join(added_names)}.")
    if "changed_objects" in report:
        lines.append(
            f"{report['changed_objects']:,} objects were corrected; {report['suspect_objects']:,} are suspect."
        )
    if "profile" in report:
        lines += format_profile_report(report["profile"])
    return lines


def sum_stage_reports(reports: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the point counts of a batch, in the form of one file's report."""
    total: dict[str, Any] = {}
    for key in ("points", "relabelled", "kept"):
        if key in reports[0]:
            total[key] = sum(report[key] for report in reports)
    if "classes" in reports[0]:
        total["classes"] = sum((Counter(report["classes"]) for report in reports), Counter())
    return total


def format_spread_counts(correction_count: int, propagated_count: int) -> str:
    return f"{correction_count:,} corrected points relabelled {propagated_count:,} others. All of them are locked."


def format_scores(scores: Scores) -> str:
    return (
        f"Overall accuracy {scores.overall_accuracy:.2f} %, mean F1 {scores.mean_f1:.2f} %, "
        f"mean IoU {scores.mean_iou:.2f} %"
    )
