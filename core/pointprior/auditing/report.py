"""Renders a review as one HTML page that needs no other file and runs no script."""

from collections import defaultdict
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

import pointprior
from pointprior.auditing.excerpts import read_excerpts
from pointprior.auditing.figures import draw_finding
from pointprior.auditing.findings import AuditFinding, compute_bounds
from pointprior.auditing.review import Review
from pointprior.data.class_scheme import ClassScheme
from pointprior.runtime.html_page import encode_figure, load_template

ILLUSTRATED_COUNT_BY_STATUS = {"changed": 8, "suspect": 4}
_MAX_TABLE_ROWS = 100


class _Illustration(NamedTuple):
    finding: AuditFinding
    image_url: str
    codes: list[int]
    """The classes in the image."""


class _ChangeTotal(NamedTuple):
    status: str
    old_code: int
    proposed_code: int
    object_count: int
    point_count: int


def render_report(review: Review, scheme: ClassScheme) -> str:
    sources = [audited.source for audited in review.inputs]
    return load_template("pointprior.auditing", "report.html").render(
        title=PurePath(sources[0].name).name if len(sources) == 1 else f"{len(sources)} files",
        version=pointprior.__version__,
        scheme=scheme,
        file_count=len(sources),
        point_count=sum(source.point_count for source in sources),
        relabelled_count=sum(audited.relabelled_count for audited in review.inputs),
        review=review,
        totals=_sum_changes(review.findings),
        illustrations=_illustrate_worst_findings(review, scheme),
        table_findings=review.findings[:_MAX_TABLE_ROWS],
        format_position=_format_position,
    )


def _sum_changes(findings: list[AuditFinding]) -> list[_ChangeTotal]:
    point_counts = defaultdict(list)
    for finding in findings:
        point_counts[finding["status"], finding["old_code"], finding["proposed_code"]].append(finding["point_count"])
    totals = [_ChangeTotal(*change, len(counts), sum(counts)) for change, counts in point_counts.items()]
    return sorted(totals, key=lambda total: total.point_count, reverse=True)


def _illustrate_worst_findings(review: Review, scheme: ClassScheme) -> list[_Illustration]:
    findings_by_file = defaultdict(list)
    for status, count in ILLUSTRATED_COUNT_BY_STATUS.items():
        findings = [finding for finding in review.findings if finding["status"] == status]
        for finding in findings[:count]:
            findings_by_file[finding["file"]].append(finding)

    sources_by_name = {audited.source.name: audited.source for audited in review.inputs}
    illustrations = []
    for name, findings in findings_by_file.items():
        for finding, excerpt in zip(findings, read_excerpts(sources_by_name[name], findings), strict=True):
            codes = np.union1d(excerpt.labels, finding["proposed_code"]).tolist()
            illustrations.append(_Illustration(finding, encode_figure(draw_finding(finding, excerpt, scheme)), codes))
    return sorted(illustrations, key=lambda illustration: illustration.finding["rank"])


def _format_position(finding: AuditFinding) -> str:
    x, y, _ = compute_bounds(finding).mean(axis=0)
    return f"{x:.9g}, {y:.9g}"
