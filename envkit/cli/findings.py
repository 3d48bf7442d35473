"""Print the doctor's findings."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from envkit.cli import output

if TYPE_CHECKING:
    from collections.abc import Sequence

    from envkit.diagnosis.finding import Finding
    from envkit.envs.record import EnvRecord

COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "skip": "blue"}
INDENT = " " * 6


@dataclass(frozen=True)
class OutputOptions:
    verbose: bool
    as_json: bool
    report: Path | None

    def write_report(self, subject: object, findings: "Sequence[Finding]") -> None:
        from envkit.doctor.report import report_text
        from envkit.system.files import write_atomically

        if self.report:
            write_atomically(
                self.report, report_text(str(subject), findings).encode(errors="replace")
            )
            output.note(f"Wrote {self.report}")


def print_finding(finding: "Finding", record: "EnvRecord | None", verbose: bool) -> None:
    status = finding.status
    line = output.wrapped(finding.summary, INDENT)
    is_library = status == "pass" and finding.id.startswith("library.")
    if is_library:
        line = _library_line(finding, record, verbose)
    typer.echo(output.painted(status, COLOURS[status]) + line[len(status) :])
    if finding.evidence and (status in ("warn", "fail") or (verbose and not is_library)):
        typer.echo(output.wrapped(finding.evidence, INDENT + "  "))
    if finding.fix:
        # Never wrapped, so that it can be pasted.
        typer.echo(f"{INDENT}  {'to run it' if status == 'skip' else 'fix'}: {finding.fix}")


def _library_line(finding: "Finding", record: "EnvRecord | None", verbose: bool) -> str:
    soname, version = finding.summary.split(" ", 1)
    path = finding.evidence.removeprefix(str(record.path) if record else "")
    start = f"{INDENT}{soname:23} {version:10} {'' if path == finding.evidence else 'ENV'}"
    if len(start + path) > output.width() and not verbose and "/nvidia/" in path:
        path = "/..." + path[path.rindex("/nvidia/") : path.rindex("/") + 1]
    return start + path


def conclusion(findings: "Sequence[Finding]") -> str:
    failed, warned = (
        sum(each.status == status for each in findings) for status in ("fail", "warn")
    )
    passed = [each.id for each in findings if each.status == "pass"]
    gpus = len({each.partition("@")[0] for each in passed if each.startswith("training.gpu")})
    if failed:
        first = " Start with the first." if failed > 1 else ""
        return f"{failed} check{'s' * (failed > 1)} failed.{first}"
    lead = f"No check failed; {warned} warning{'s' * (warned > 1)}." if warned else "No faults."
    if gpus:
        return f"{lead} The model trained on {gpus} GPU{'s' * (gpus > 1)}."
    if any(each.id.startswith("training.gpu.") and each.status == "warn" for each in findings):
        return f"{lead} The model trained on a GPU, but for one step."
    if any(identity.startswith("library.") for identity in passed):
        return f"{lead} The CUDA libraries load; nothing was run on a GPU."
    return lead
