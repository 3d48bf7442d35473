"""Examine an environment, on this node or in jobs on GPU nodes, and apply the safe fixes."""

import math
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from envkit.activation.runner import require_activatable
from envkit.compat.matrix import Matrix
from envkit.compat.selection import require_known_gpus
from envkit.diagnosis.finding import Finding, Fix
from envkit.diagnosis.rules import FixAction
from envkit.doctor.context import CheckOptions, NodeFacts
from envkit.doctor.examine import open_context, run_checks
from envkit.doctor.foreign import ForeignPython, active_python, named_python
from envkit.doctor.remote.collect import JobResult, collect, observations_of
from envkit.doctor.remote.coverage import Coverage
from envkit.doctor.remote.submit import (
    DoctorRun,
    Examinee,
    open_runs,
    places_for,
    request_at,
    submit_run,
)
from envkit.doctor.report import REPORT, report_text
from envkit.envs import catalog
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.errors import UsageError
from envkit.jobs.script import header
from envkit.keras import directory as keras_directory
from envkit.progress import Progress
from envkit.sites.node import require_supported_machine
from envkit.sites.observations import observations_path, save_observations, site_wide_path
from envkit.sites.profile import Site
from envkit.sites.recognition import find_site, known_site
from envkit.sites.schedulers.job import JobOptions
from envkit.sites.storage import choose_prefix, require_writable
from envkit.sites.survey import complete_by_survey
from envkit.system.outputs import require_replaceable, write_output
from envkit.workflows.other_platform import envkit_for_nodes
from envkit.workflows.repair import plan_repair, repair


@dataclass(frozen=True)
class Subject:
    """Names what to examine. With no environment, only the machine is."""

    environment: EnvRecord | ForeignPython | None
    reason: str = ""
    """Why it was chosen, if the user did not name it."""

    @property
    def record(self) -> EnvRecord | None:
        return self.environment if isinstance(self.environment, EnvRecord) else None

    @property
    def path(self) -> Path | None:
        """Return the environment's directory, or a foreign one's Python."""
        if isinstance(self.environment, ForeignPython):
            return self.environment.python
        return self.environment.path if self.environment else None


@dataclass(frozen=True)
class Examination:
    """Holds what the doctor found on this node."""

    subject: Subject
    findings: list[Finding]
    node: NodeFacts
    replacement: str | None
    """For a foreign environment, the command that makes one of envkit's in its place."""

    @property
    def is_ok(self) -> bool:
        return all(finding.status != "fail" for finding in self.findings)

    @property
    def safe_fixes(self) -> list[Fix]:
        """List the fixes that `apply_fixes` runs, in its order."""
        by_action = {
            each.fix.action: each.fix for each in self.findings if each.is_fault and each.fix
        }
        return [by_action[action] for action in get_args(FixAction) if action in by_action]


@dataclass(frozen=True)
class RemoteExamination:
    """Holds what came of the doctor's jobs."""

    results: list[JobResult]

    @property
    def is_ok(self) -> bool:
        return all(result.is_ok for result in self.results)

    @property
    def was_interrupted(self) -> bool:
        return any(result.state == "cancelled" for result in self.results)

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]


@dataclass(frozen=True)
class Waiting:
    """Says how long the doctor's jobs may stay in the queue, and who learns what they saw."""

    seconds: float = math.inf
    site_wide: Path | None = None


USUAL_WAITING = Waiting()


def require_ready(report: Path | None) -> None:
    """Raise, before any slow work, if the doctor cannot run here or cannot write its report."""
    require_supported_machine()
    if report:
        require_replaceable(report, REPORT)


def choose_subject(name: str | None, python: str | None, matrix: Matrix) -> Subject:
    """Take the named environment, else the active one whoever made it, else the user's newest."""
    if python is not None:
        return Subject(named_python(python))
    if name is not None:
        return Subject(catalog.find(name))
    default = catalog.active_or_newest()
    if not catalog.active() and (
        foreign := active_python(matrix, even_without_framework=not default)
    ):
        return Subject(foreign, foreign.reason)
    return Subject(*default) if default else Subject(None)


def choose_site(name: str | None) -> Site | None:
    """Load the named site, or else the one that is known here without asking a scheduler."""
    return known_site() if name is None else find_site(name).site


def examine(
    subject: Subject,
    matrix: Matrix,
    site: Site | None,
    options: CheckOptions,
    on_finding: Callable[[Finding], None] | None = None,
) -> Examination:
    """Run the checks on this node. `on_finding` gets each result as soon as it is known."""
    require_known_gpus(options.target)
    findings = []
    with open_context(subject.environment, matrix, site, options) as context:
        for finding in run_checks(context):
            findings.append(finding)
            if on_finding:
                on_finding(finding)
        return Examination(subject, findings, context.node, context.replacement)


def apply_fixes(examination: Examination, progress: Progress) -> None:
    """Run the fixes that lose nothing, and touch no environment but envkit's own."""
    record = examination.subject.record
    for fix in examination.safe_fixes:
        if fix.action == "repair" and record:
            _repair(record, progress)
        elif fix.action == "link-keras":
            _link_keras(record, progress)


def _repair(record: EnvRecord, progress: Progress) -> None:
    plan = plan_repair(record)
    if not plan.is_needed:
        progress.say(f"{record.name} has every file, each with its recorded hash.")
        return
    progress.say(f"Repairing {record.name}")
    repair(plan, progress)


def _link_keras(record: EnvRecord | None, progress: Progress) -> None:
    layout = record.layout if record else Prefix(choose_prefix(None).path)
    change = keras_directory.link(layout.keras, is_explicit=False, dry_run=False)
    for action in change.actions:
        progress.say(action)


def foreign_examinee(python: str, matrix: Matrix, site: Site) -> Examinee:
    """Find the framework of an environment that envkit did not make, to choose GPUs for it."""
    foreign = named_python(python)
    with open_context(foreign, matrix, site, CheckOptions()) as context:
        entry = context.entry
    if entry is None:
        raise UsageError(
            f"{foreign.python} has no framework release that envkit knows, or does not start.",
            f"See why on this node: envkit doctor --python {shlex.quote(python)}",
        )
    return Examinee.of_python(foreign.python, entry, Prefix(choose_prefix(None, site).path))


def submit(
    examinee: Examinee,
    matrix: Matrix,
    site: Site,
    options: CheckOptions,
    job_options: JobOptions,
    progress: Progress,
    *,
    coverage: Coverage = "one",
    check: bool = True,
) -> DoctorRun:
    """Submit the doctor to a GPU node, to one of each kind, or to all. `wait_for` collects."""
    site = complete_by_survey(site)
    places = places_for(examinee, site, matrix, job_options, options, coverage)
    if record := examinee.record:
        require_activatable(record)
        if record.is_for_other_machine:
            examinee = replace(examinee, envkit=envkit_for_nodes(record, site, progress))
    return submit_run(examinee, site, matrix, job_options, options, places, check=check)


def preview(
    examinee: Examinee,
    matrix: Matrix,
    site: Site,
    options: CheckOptions,
    job_options: JobOptions,
    coverage: Coverage,
) -> dict[str, list[str]]:
    """Return the directives of each job that `submit` would send. A node that is down has none."""
    site = complete_by_survey(site)
    places = places_for(examinee, site, matrix, job_options, options, coverage)
    return {
        label: []
        if place.node and place.node.outage
        else header(request_at(place, examinee, site, matrix, job_options), site)[1:]
        for label, place in places.items()
    }


def site_wide_file() -> Path:
    """Return the file in which all users find what the doctor saw, if this one can write it."""
    path = site_wide_path()
    if path is None:
        raise UsageError(
            "--site-wide keeps the drivers beside the system's profile, and there is none.",
            f"Write one first, such as {sys.prefix}/etc/envkit/site.toml",
        )
    require_writable(path.parent, "Run it as the owner of that directory.")
    return path


def uncollected_runs(examinee: Examinee, progress: Progress) -> list[DoctorRun]:
    """List an environment's runs whose reports nobody has collected, oldest first."""
    return open_runs(examinee, lambda error: progress.warn(error.message))


def runs_to_collect(examinee: Examinee, progress: Progress) -> list[DoctorRun]:
    """List the uncollected runs, and raise if there is none."""
    runs = uncollected_runs(examinee, progress)
    if not runs:
        raise UsageError(
            f"No doctor's job is out for {examinee.name}.",
            f"Send one: envkit doctor {examinee.reference} --submit",
        )
    return runs


def wait_for(
    examinee: Examinee,
    runs: Sequence[DoctorRun],
    on_status: Callable[[str], None],
    progress: Progress,
    waiting: Waiting = USUAL_WAITING,
) -> RemoteExamination:
    """Wait for the runs' reports, and store what they saw of the nodes.

    Ctrl-C cancels the jobs of the run that is being waited for, and leaves the later runs.
    """
    examination, deadline = RemoteExamination([]), time.monotonic() + waiting.seconds
    path = waiting.site_wide or observations_path()
    for run in runs:
        results = collect(run, examinee.reference, on_status, deadline)
        examination = RemoteExamination(examination.results + results)
        try:
            if observations := observations_of(run, results):
                save_observations(observations, path)
                if waiting.site_wide:
                    path.chmod(0o644)
        except OSError as error:
            progress.warn(f"Cannot keep what was seen in {path.parent} ({error.strerror}).")
        if examination.was_interrupted:
            break
    return examination


def write_report(file: Path, environment: Path | None, findings: Sequence[Finding]) -> None:
    """Write the findings as Markdown, for a help desk's ticket."""
    text = report_text(str(environment or "none"), findings)
    write_output(file, text.encode(), REPORT)
