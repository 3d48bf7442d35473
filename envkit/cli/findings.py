"""Print the doctor's findings."""

from collections.abc import Sequence

import typer

from envkit.cli import output
from envkit.diagnosis.finding import Finding
from envkit.doctor.wording import counted
from envkit.envs.record import EnvRecord
from envkit.sites.recognition import known_site

COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "skip": "blue"}
INDENT = " " * 6


def print_finding(finding: Finding, record: EnvRecord | None, verbose: bool) -> None:
    """Print a finding's line, with the evidence and the fix under a fault."""
    status = finding.status
    is_loaded_library = status == "pass" and finding.check == "library"
    if is_loaded_library:
        line = _library_line(finding, record, verbose)
    else:
        line = output.wrapped(finding.summary, INDENT)
    typer.echo(output.painted(status, COLOURS[status]) + line[len(status) :])
    if finding.evidence and (finding.is_fault or (verbose and not is_loaded_library)):
        typer.echo(output.wrapped(finding.evidence, INDENT + "  "))
    if finding.fix:
        label = "to run it" if status == "skip" else "fix"
        # Never wrapped, so that it can be pasted.
        typer.echo(f"{INDENT}  {label}: {finding.fix.text}")


def _library_line(finding: Finding, record: EnvRecord | None, verbose: bool) -> str:
    """Lay out a library's name, the rest of its summary and its path in columns."""
    version = finding.summary.removeprefix(f"{finding.item} ")
    start, path = f"{INDENT}{finding.item:23} {version:10} ", finding.evidence
    if record and path.startswith(str(record.path)):
        start, path = f"{start}ENV", path.removeprefix(str(record.path))
    if len(start + path) > output.width() and not verbose and "/nvidia/" in path:
        path = "/..." + path[path.rindex("/nvidia/") : path.rindex("/") + 1]
    return start + path


def conclusion(findings: Sequence[Finding]) -> str:
    """Sum up the findings, and say how much was seen to work."""
    statuses = [each.status for each in findings]
    failures, warnings = statuses.count("fail"), statuses.count("warn")
    if failures == 1:
        return "1 check failed."
    if failures:
        return f"{failures} checks failed. Start with the first."
    lead = f"No check failed; {counted(warnings, 'warning')}." if warnings else "No faults."
    if any(each.id == "ranks.gpus" for each in findings):
        return f"{lead} The model trained across the job's GPUs."
    trainings = [each for each in findings if each.is_gpu_training]
    if gpus := {each.item for each in trainings if each.status == "pass"}:
        return f"{lead} The model trained on {counted(len(gpus), 'GPU')}."
    if any(each.status == "warn" for each in trainings):
        return f"{lead} The model trained on a GPU, but for one step."
    if any(each.check == "library" and each.status == "pass" for each in findings):
        return f"{lead} The CUDA libraries load; nothing was run on a GPU."
    return lead


def name_help_desk() -> None:
    """Say where to ask for help, if the site's profile tells."""
    if (site := known_site()) and site.support:
        output.say(f"For help, add --report FILE, and send that to {site.support}")
