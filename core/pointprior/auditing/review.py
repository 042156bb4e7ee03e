"""Combines the findings of all inputs of a run into one ranking."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from pointprior.auditing.findings import AuditFinding, merge_partial_findings, rank_findings
from pointprior.io.crs import Crs
from pointprior.io.source import Source


class AuditedInput(NamedTuple):
    source: Source
    findings: Sequence[AuditFinding]
    relabelled_count: int


@dataclass(frozen=True, eq=False)
class Review:
    inputs: Sequence[AuditedInput]
    findings: list[AuditFinding]
    """Ranked, and with the name of their `file`."""

    @classmethod
    def from_inputs(cls, inputs: Sequence[AuditedInput]) -> Self:
        crs_keys = _compute_crs_keys(inputs)
        findings_by_crs: dict[str, list[AuditFinding]] = defaultdict(list)
        for source, findings, _ in inputs:
            findings_by_crs[crs_keys[source.name]] += [{**finding, "file": source.name} for finding in findings]
        merged_findings = [merge_partial_findings(findings) for findings in findings_by_crs.values()]
        return cls(inputs, rank_findings(finding for findings in merged_findings for finding in findings))

    def count_findings(self, status: str) -> int:
        return sum(finding["status"] == status for finding in self.findings)

    def group_findings_by_crs(self) -> list[tuple[Crs, list[AuditFinding]]]:
        """Return an entry for each CRS of the inputs, even if it has no findings."""
        crs_keys = _compute_crs_keys(self.inputs)
        groups: dict[str, tuple[Crs, list[AuditFinding]]] = {
            crs_keys[source.name]: (source.crs, []) for source, _, _ in self.inputs
        }
        for finding in self.findings:
            _, findings = groups[crs_keys[finding["file"]]]
            findings.append(finding)
        return list(groups.values())


def _compute_crs_keys(inputs: Sequence[AuditedInput]) -> dict[str, str]:
    """Return, by the name of each input, a key that is equal for equivalent CRSs."""
    if len(inputs) == 1:  # `Crs.identity` loads pyproj, which crashes PDAL
        return {inputs[0].source.name: ""}
    return {source.name: source.crs.identity for source, _, _ in inputs}
