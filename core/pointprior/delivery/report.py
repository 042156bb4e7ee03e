"""The outcome of a profile's checks, and its text."""

from collections.abc import Sequence
from typing import Literal, TypedDict

type CheckStatus = Literal["pass", "fail", "unknown"]

_STATUS_TITLES: dict[CheckStatus, str] = {"fail": "fails", "unknown": "cannot judge", "pass": "passes"}
"""In descending order of severity."""


class Check(TypedDict):
    name: str
    status: CheckStatus
    """It is "unknown" if the run cannot judge the requirement."""
    detail: str


class ProfileReport(TypedDict):
    name: str
    checks: list[Check]


def format_profile_report(report: ProfileReport) -> list[str]:
    """Return a line of totals, then a line for each check, with the failures first."""
    statuses = [check["status"] for check in report["checks"]]
    lines = [
        f"Profile {report['name']}: {statuses.count('pass')} passed, {statuses.count('fail')} failed, "
        f"{statuses.count('unknown')} not judged."
    ]
    title_width = max(map(len, _STATUS_TITLES.values()))
    for status, title in _STATUS_TITLES.items():
        for check in report["checks"]:
            if check["status"] == status:
                lines.append(f"  {title:<{title_width}}  {check['name']}: {check['detail']}")
    return lines


def merge_profile_reports(reports: Sequence[ProfileReport]) -> ProfileReport:
    """Return the worst outcome of each check over the files of a batch, which has at least one."""
    checks_by_name: dict[str, list[Check]] = {}
    for report in reports:
        for check in report["checks"]:
            checks_by_name.setdefault(check["name"], []).append(check)
    severity_order = list(_STATUS_TITLES)
    merged_checks = []
    for name, checks in checks_by_name.items():
        worst = min(checks, key=lambda check: severity_order.index(check["status"]))
        detail = worst["detail"]
        if any(check != worst for check in checks):
            file_count = sum(check["status"] == worst["status"] for check in checks)
            detail = f"in {file_count} of {len(reports)} files; in the first, {detail}"
        merged_checks.append(Check(name=name, status=worst["status"], detail=detail))
    return ProfileReport(name=reports[0]["name"], checks=merged_checks)
