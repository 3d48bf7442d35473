"""Define the document of `explain`."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from envkit.diagnosis.finding import Finding


class LogFinding(Struct, frozen=True, kw_only=True):
    id: str
    summary: str
    evidence: str
    fix: str
    tell: str


def log_findings(findings: Iterable[Finding]) -> list[LogFinding]:
    """Render a log's causes, or its harmless lines."""
    return [
        LogFinding(
            id=finding.id,
            summary=finding.summary,
            evidence=finding.evidence,
            fix=finding.fix.text if finding.fix else "Nothing.",
            tell=finding.how_to_tell,
        )
        for finding in findings
    ]


class Explained(Struct, frozen=True, kw_only=True):
    causes: Sequence[LogFinding]
    harmless: Sequence[LogFinding]
    gpu_used: bool | None
    gpu_evidence: str
