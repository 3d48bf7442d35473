"""Define the documents of `doctor`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from envkit.diagnosis.finding import Finding, Status
from envkit.doctor.context import NodeFacts


class CheckResult(Struct, frozen=True, kw_only=True):
    id: str
    status: Status
    summary: str
    evidence: str
    fix: str


def check_results(findings: Iterable[Finding]) -> list[CheckResult]:
    """Render the doctor's findings."""
    return [
        CheckResult(
            id=finding.id,
            status=finding.status,
            summary=finding.summary,
            evidence=finding.evidence,
            fix=finding.fix.text if finding.fix else "",
        )
        for finding in findings
    ]


class Environment(Struct, frozen=True, kw_only=True):
    name: str | None
    """None for an environment that envkit did not make."""
    path: Path


class Examined(Struct, frozen=True, kw_only=True):
    """Describes a run on this node. A doctor job leaves this as its report."""

    ok: bool
    environment: Environment | None
    findings: Sequence[CheckResult]
    node: NodeFacts
    fixes: Sequence[str]
    replacement: str | None


class SubmittedJob(Struct, frozen=True, kw_only=True):
    gpu: str
    id: str | None


class CollectedJob(SubmittedJob, frozen=True, kw_only=True):
    state: str
    ok: bool
    node: NodeFacts | None
    findings: Sequence[CheckResult]


class Submitted(Struct, frozen=True, kw_only=True):
    """Describes the jobs of --submit and --collect, or with --detach only their ids."""

    ok: bool
    environment: Environment
    findings: Sequence[CheckResult]
    jobs: Sequence[SubmittedJob]


class PlannedJob(Struct, frozen=True, kw_only=True):
    gpu: str
    directives: Sequence[str]


class Previewed(Struct, frozen=True, kw_only=True):
    """Describes the jobs that --submit --dry-run would send."""

    ok: bool
    jobs: Sequence[PlannedJob]
