"""Wait for a run's jobs, and read what came of each."""

import contextlib
import datetime
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from envkit.diagnosis.finding import Finding, Fix, Status
from envkit.doctor.context import NodeFacts
from envkit.doctor.remote.ranks import RankPlan, rank_findings
from envkit.doctor.remote.submit import DoctorJob, DoctorRun, close
from envkit.errors import EnvkitError
from envkit.sites.observations import NodeObservation
from envkit.sites.schedulers import scheduler_named
from envkit.sites.schedulers.accounting import ENDED
from envkit.sites.schedulers.base import MAX_PAUSE_SECONDS, JobStatus, Scheduler

MAX_FAILED_QUERIES = 5
JOBS_AT_FULL_PACE = 10
# A shared file system may show another node's new file late, and accounts are written late too.
GRACE_SECONDS = 60
_NEEDS_SHARED_STORAGE = (
    "If nobody cancelled it: envkit, its Python and the prefix must be on storage that the GPU "
    "nodes can see."
)


class _ReportedFinding(msgspec.Struct, frozen=True):
    id: str
    status: Status
    summary: str
    evidence: str = ""
    fix: str = ""


class _ReportFile(msgspec.Struct, frozen=True):
    """Holds what is read of a job's `doctor --json`, which an earlier release may have written."""

    ok: bool
    findings: tuple[_ReportedFinding, ...]
    node: NodeFacts


@dataclass(frozen=True)
class NodeReport:
    """Holds what the doctor found on a node."""

    ok: bool
    findings: list[Finding]
    node: NodeFacts


def parse_report(content: bytes) -> NodeReport | None:
    """Parse a job's report, or return None if it is not one. Its fixes are only text."""
    try:
        report = msgspec.json.decode(content, type=_ReportFile)
    except msgspec.MsgspecError:
        return None
    findings = [
        Finding(
            each.id, each.status, each.summary, each.evidence, Fix(each.fix) if each.fix else None
        )
        for each in report.findings
    ]
    return NodeReport(report.ok, findings, report.node)


def _report_of_ranks(
    directory: Path, plan: RankPlan, log: str
) -> tuple[NodeReport | None, list[str]]:
    """Join each node's report and the ranks' findings into one, and list the nodes."""
    findings, names, first = [], [], None
    for index in range(plan.nodes):
        name = _content(directory / f"node-{index}.name").decode(errors="replace").strip()
        names.append(name or f"node {index}")
        report = parse_report(_content(directory / f"node-{index}.json"))
        first = first or report
        findings += _node_findings(names[-1], report)
    if first is None:
        return None, names
    findings += rank_findings(directory, plan, names, log)
    return NodeReport(all(each.status != "fail" for each in findings), findings, first.node), names


def _node_findings(name: str, report: NodeReport | None) -> list[Finding]:
    """Sum up one of several nodes, and list its faults under its name."""
    if report is None:
        return [
            Finding(
                f"node.{name}", "fail", f"{name} gave no report", "", Fix(_NEEDS_SHARED_STORAGE)
            )
        ]
    gpus = ", ".join(f"{n} x {gpu}" for gpu, n in Counter(g.name for g in report.node.gpus).items())
    facts = f"{gpus}, driver {report.node.driver}" if gpus else "no GPU"
    faults = [
        replace(each, id=f"{each.id}@{name}", summary=f"On {name}: {each.summary}")
        for each in report.findings
        if each.is_fault
    ]
    return [
        Finding(f"node.{name}", "pass" if report.ok else "fail", f"{name} has {facts}"),
        *faults,
    ]


def _content(file: Path) -> bytes:
    with contextlib.suppress(OSError):
        return file.read_bytes()
    return b""


@dataclass(frozen=True)
class JobResult:
    """Tells what came of one job. docs/doctor.md lists the states."""

    job: DoctorJob
    state: str
    finding: Finding
    """What became of the job."""
    report: NodeReport | None = None

    @property
    def is_ok(self) -> bool:
        return self.state == "down" or (self.report is not None and self.report.ok)

    @property
    def findings(self) -> list[Finding]:
        """List the finding about the job, then those from the node."""
        return [self.finding, *self.report.findings] if self.report else [self.finding]


class JobPoller:
    """Follows one job, and asks the scheduler about it ever less often."""

    def __init__(self, run: DoctorRun, job: DoctorJob, environment: str) -> None:
        self.job, self.directory = job, Path(run.directory)
        self.doctor = f"envkit doctor {environment}"
        self.scheduler: Scheduler = scheduler_named(run.scheduler)
        self.status: JobStatus | None = JobStatus("waiting")
        self.result: JobResult | None = None
        self._next_query, self._pause, self._failed_queries = 0.0, 0.5, 0
        self._ended_at: float | None = None
        # A run with a job for every node must not ask hundreds of times as often.
        self._patience = max(1, len(run.jobs) / JOBS_AT_FULL_PACE)

    def advance(self) -> None:
        """Look at the job once, and set `result` if it has one."""
        job = self.job
        if job.outage:
            finding = Finding(self._id, "skip", f"{job.label} is {job.outage}, so no job was sent")
            self.result = JobResult(job, "down", finding)
        elif job.id is None:
            fix = (
                "Name your own --partition, --account or --qos. If its nodes are down: --no-check."
            )
            self._fail("rejected", f"{self.scheduler.title} rejected the job", job.refusal, fix)
        elif (self.directory / job.report).exists():
            self._read_report()
        elif time.monotonic() >= self._next_query and self._query(job.id):
            self._judge(job.id)

    def cancel(self) -> None:
        if self.job.id and (self.result is None or self.result.state == "held"):
            self.scheduler.cancel(self.job.id)
            self._fail("cancelled", f"Job {self.job.id} was cancelled", "", "")

    def give_up(self) -> None:
        """Cancel the job, unless it has started."""
        if self.job.id and self.result is None and self.status and self.status.state == "waiting":
            if not self._query(self.job.id) or not self.status or self.status.state != "waiting":
                return
            self.scheduler.cancel(self.job.id)
            summary = f"Job {self.job.id} did not start in time, and was cancelled"
            self._fail("not-started", summary, self.status.reason, "Give a longer --wait.")

    def _query(self, job_id: str) -> bool:
        self._pause = min(self._pause * 1.3, 5 if self._ended_at else MAX_PAUSE_SECONDS)
        self._next_query = time.monotonic() + self._pause * self._patience
        try:
            self.status, self._failed_queries = self.scheduler.status(job_id), 0
        except EnvkitError as error:
            self._failed_queries += 1
            if self._failed_queries >= MAX_FAILED_QUERIES:
                hint = f"The job was left as it is. Later, run: {self.doctor} --collect"
                raise EnvkitError(error.message, hint, error.detail) from error
        return not self._failed_queries

    def _judge(self, job_id: str) -> None:
        status, title = self.status, f"Job {job_id}"
        if status and status.state == "held":
            fix = f"{self.scheduler.release_command} {job_id} && {self.doctor} --collect"
            self._fail(
                "held", f"{title} is held, and waits until it is released", status.reason, fix
            )
        elif status and status.state == "stuck":
            self.scheduler.cancel(job_id)
            fix = "Change --partition, --time, --account or --qos, and submit again."
            self._fail("stuck", f"{title} could never start, and was cancelled", status.reason, fix)
        elif status is None or status.state in ENDED:
            self._ended_at = self._ended_at or time.monotonic()
            may_come = status is None or status.state == "done"
            if not may_come or time.monotonic() - self._ended_at > self._grace_seconds():
                self._ended(title, status)

    def _grace_seconds(self) -> float:
        """Return how long to wait for a report. A job that left no log never started."""
        if (self.directory / str(self.job.log)).exists():
            return GRACE_SECONDS
        return GRACE_SECONDS / 6

    def _ended(self, title: str, status: JobStatus | None) -> None:
        if status is None:
            state = "gone"
        else:
            state = "failed" if status.state == "done" else status.state
        if state == "timed-out":
            summary, fix = "ran out of time", f"{self.doctor} --submit --time 2h"
        elif state == "killed":
            summary, fix = "was killed", "Submit it again. If it ran out of memory, raise --mem."
        else:
            summary, fix = "ended without a report", _NEEDS_SHARED_STORAGE
        evidence = "\n".join(filter(None, [status.reason if status else "", self._log_tail()]))
        self._fail(state, f"{title} {summary}", evidence, fix)

    def _read_report(self) -> None:
        if self.job.ranks:
            report, nodes = _report_of_ranks(self.directory, self.job.ranks, self._log())
        else:
            report = parse_report((self.directory / self.job.report).read_bytes())
            nodes = [report.node.host] if report else []
        if report:
            summary = f"Job {self.job.id} ran on {', '.join(nodes)}"
            self.result = JobResult(self.job, "done", Finding(self._id, "pass", summary), report)
        else:
            summary = f"envkit did not run in job {self.job.id}"
            self._fail("failed", summary, self._log_tail(), _NEEDS_SHARED_STORAGE)

    def _log_tail(self) -> str:
        return "\n".join(self._log().strip().splitlines()[-6:])

    def _log(self) -> str:
        return _content(self.directory / str(self.job.log)).decode(errors="replace")

    def _fail(self, state: str, summary: str, evidence: str, fix: str) -> None:
        finding = Finding(self._id, "fail", summary, evidence, Fix(fix) if fix else None)
        self.result = JobResult(self.job, state, finding)

    @property
    def _id(self) -> str:
        return f"job.{self.job.label}"


def collect(
    run: DoctorRun, environment: str, on_status: Callable[[str], None], deadline: float = math.inf
) -> list[JobResult]:
    """Wait for each job of a run, and close the run unless a job is held.

    `environment` is the word for it in suggested commands. Ctrl-C cancels the jobs still out.
    So does the `deadline`, on the monotonic clock, for those that have not started.
    """
    pollers = [JobPoller(run, job, environment) for job in run.jobs]
    try:
        while waiting := [each for each in pollers if each.result is None]:
            for poller in waiting:
                poller.advance()
                if time.monotonic() > deadline:
                    poller.give_up()
            if waiting := [each for each in waiting if each.result is None]:
                on_status("; ".join(map(_status_text, waiting[:JOBS_AT_FULL_PACE])))
                time.sleep(0.25)
    except KeyboardInterrupt:
        for poller in pollers:
            poller.cancel()
    results = [each.result for each in pollers if each.result]
    if all(result.state != "held" for result in results):
        close(run)
    return results


def _status_text(poller: JobPoller) -> str:
    status, title = poller.status, f"Job {poller.job.id}"
    if status is None or status.state in ENDED:
        return f"{title} has ended; waiting for its report"
    if status.state == "running":
        return f"{title} is running on {', '.join(status.nodes)}"
    if status.reason:
        return f"{title} is waiting ({status.reason})"
    return f"{title} is waiting"


def observations_of(run: DoctorRun, results: list[JobResult]) -> list[NodeObservation]:
    """List the GPUs that the jobs saw, each with its node's driver and glibc."""
    return [
        NodeObservation(
            site=run.site,
            kind=result.job.kind,
            host=result.report.node.host,
            date=datetime.date.today(),
            gpu=gpu.name,
            architecture=gpu.architecture,
            driver=result.report.node.driver,
            glibc=result.report.node.glibc,
        )
        for result in results
        if result.report
        for gpu in result.report.node.gpus
        if gpu.architecture
    ]
