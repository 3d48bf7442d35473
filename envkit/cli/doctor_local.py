"""Show `envkit doctor` on this node."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import typer

from envkit.cli import output
from envkit.cli.findings import conclusion, name_help_desk, print_finding
from envkit.cli.progress import showing_progress
from envkit.cli.schemas import doctor as schemas
from envkit.compat.matrix import load_configured_matrix
from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckOptions
from envkit.workflows import doctor as workflow
from envkit.workflows.doctor import Examination, Subject


@dataclass(frozen=True)
class OutputOptions:
    """Holds --verbose, --json and --report."""

    verbose: bool
    as_json: bool
    report: Path | None

    def write_report(self, environment: Path | None, findings: Sequence[Finding]) -> None:
        """Write the file that --report names, if it was given."""
        if self.report:
            workflow.write_report(self.report, environment, findings)
            output.note(f"Wrote {self.report}")


def examine(
    name: str | None,
    python: str | None,
    site: str | None,
    checks: CheckOptions,
    display: OutputOptions,
) -> Examination:
    """Examine an environment, and print each finding as it comes."""
    matrix = load_configured_matrix()
    subject = workflow.choose_subject(name, python, matrix)
    _announce(subject, display)

    def show(finding: Finding) -> None:
        if not display.as_json:
            print_finding(finding, subject.record, display.verbose)

    return workflow.examine(subject, matrix, workflow.choose_site(site), checks, show)


def _announce(subject: Subject, display: OutputOptions) -> None:
    show = output.note if display.as_json else output.say
    reason = f", {subject.reason}" if subject.reason else ""
    if subject.record:
        show(f"Checking {subject.record.name}{reason}\nENV = {subject.path}")
    elif subject.path:
        show(f"Checking {subject.path}{reason}")


def offer_fixes(examination: Examination, *, dry_run: bool, yes: bool) -> bool:
    """Show the safe fixes, ask, and have them applied. Tell whether any was."""
    fixes = examination.safe_fixes
    output.note(f"\nSafe fixes: {'; '.join(fix.text for fix in fixes) or 'none'}")
    if dry_run or not fixes:
        return False
    output.confirm("Apply them?", yes=yes)
    with showing_progress() as progress:
        workflow.apply_fixes(examination, progress)
    output.note("")
    return True


def conclude(examination: Examination, fixes: Sequence[Fix], display: OutputOptions) -> int:
    """Print the conclusion or the JSON document, and return the exit status."""
    display.write_report(examination.subject.path, examination.findings)
    if display.as_json:
        output.print_json(_document(examination, fixes))
    else:
        output.say(f"\n{conclusion(examination.findings)}")
        if not examination.is_ok:
            name_help_desk()
        if command := examination.replacement:
            typer.echo(f"To have envkit make an environment in its place:\n  {command}")
    return 0 if examination.is_ok else 1


def _document(examination: Examination, fixes: Sequence[Fix]) -> schemas.Examined:
    record, path = examination.subject.record, examination.subject.path
    environment = None
    if path:
        environment = schemas.Environment(name=record.name if record else None, path=path)
    return schemas.Examined(
        ok=examination.is_ok,
        environment=environment,
        findings=schemas.check_results(examination.findings),
        node=examination.node,
        fixes=[fix.text for fix in fixes],
        replacement=examination.replacement,
    )
