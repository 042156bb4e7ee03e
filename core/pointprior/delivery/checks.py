"""Adds the outcome of a profile's checks to the report of a run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pointprior.delivery.file_checks import check_las_file
from pointprior.delivery.point_checks import check_points
from pointprior.delivery.relabelling import Relabelling
from pointprior.delivery.report import Check, ProfileReport
from pointprior.delivery.tally import PointTally


def add_profile_report(
    report: dict[str, Any], relabelling: Relabelling, output_codes: Collection[int], output_path: Path | None
) -> None:
    """Replace the tally in `report` with the entry `profile`, and add a note for each failed check."""
    profile = relabelling.profile
    assert profile is not None
    checks = list(check_points(relabelling, PointTally.pop_from_report(report), output_codes))
    if profile.las:
        checks.extend(check_las_file(profile.las, output_path))
    checks.extend(Check(name=name, status="unknown", detail=text) for name, text in profile.manual_checks.items())
    report["profile"] = ProfileReport(name=relabelling.profile_name, checks=checks)

    failed_names = [check["name"] for check in checks if check["status"] == "fail"]
    if failed_names:
        subject = output_path or "the result"
        report["notes"].append(f"{subject} fails the profile {relabelling.profile_name}: {', '.join(failed_names)}")
