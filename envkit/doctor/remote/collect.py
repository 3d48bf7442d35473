"""Wait for a visit's jobs, and read what came of each."""

import contextlib
import datetime
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from envkit.diagnosis.finding import Finding, NodeFacts
from envkit.doctor.remote.submit import DoctorJob, DoctorRun, close
from envkit.errors import EnvkitError
from envkit.sites.observations import NodeObservation
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.base import ENDED, JobStatus, Scheduler

# Sites ask that their scheduler not be polled hard. Looking for a file costs it nothing.
LONGEST_PAUSE = 30
MAX_SILENCES = 5
# A shared file system may show another node's new file late, and accounts are written late too.
GRACE_SECONDS = 60


class NodeReport(msgspec.Struct, frozen=True):
    ok: bool
    findings: tuple[Finding, ...]
    node: NodeFacts


@dataclass(frozen=True)
class Result:
    errand: DoctorJob
    state: str
    finding: Finding
    """What became of the job."""
    report: NodeReport | None = None

    @property
    def is_ok(self) -> bool:
        return self.report is not None and self.report.ok


class JobPoller:
    """One job, asked after ever less often."""

    def __init__(self, visit: DoctorRun, errand: DoctorJob) -> None:
        self.errand, self.directory = errand, Path(visit.directory)
        self.doctor = f"envkit doctor {visit.environment}"
        self.scheduler: Scheduler = SCHEDULERS[visit.scheduler]
        self.status: JobStatus | None = JobStatus("waiting")
        self.result: Result | None = None
        self._next_question, self._pause, self._silences = 0.0, 0.5, 0
        self._ended_at: float | None = None

    def advance(self) -> None:
        errand = self.errand
        if errand.id is None:
            fix = (
                "Name your own --partition, --account or --qos. If its nodes are down: --no-check."
            )
            self._fail("rejected", f"{self.scheduler.title} rejected the job", errand.refusal, fix)
        elif (self.directory / errand.report).exists():
            self._read_report()
        elif time.monotonic() >= self._next_question and self._ask(errand.id):
            self._judge(errand.id)

    def cancel(self) -> None:
        if self.errand.id and (self.result is None or self.result.state == "held"):
            self.scheduler.cancel(self.errand.id)
            self._fail("cancelled", f"Job {self.errand.id} was cancelled", "", "")

    def _ask(self, job_id: str) -> bool:
        self._pause = min(self._pause * 1.3, 5 if self._ended_at else LONGEST_PAUSE)
        self._next_question = time.monotonic() + self._pause
        try:
            self.status, self._silences = self.scheduler.status(job_id), 0
        except EnvkitError as error:
            self._silences += 1
            if self._silences >= MAX_SILENCES:
                hint = f"The job was left as it is. Later, run: {self.doctor} --collect"
                raise EnvkitError(error.message, hint, error.detail) from error
        return not self._silences

    def _judge(self, job_id: str) -> None:
        status, job = self.status, f"Job {job_id}"
        if status and status.state == "held":
            fix = f"{self.scheduler.release_command} {job_id} && {self.doctor} --collect"
            self._fail("held", f"{job} is held, and waits until it is released", status.reason, fix)
        elif status and status.state == "stuck":
            self.scheduler.cancel(job_id)
            fix = "Change --partition, --time, --account or --qos, and submit again."
            self._fail("stuck", f"{job} could never start, and was cancelled", status.reason, fix)
        elif status is None or status.state in ENDED:
            self._ended_at = self._ended_at or time.monotonic()
            may_come = status is None or status.state == "done"
            if not may_come or time.monotonic() - self._ended_at > self._grace():
                self._ended(job, status)

    def _grace(self) -> float:
        """A job that left no log never started, so there is no report to wait for."""
        return (
            GRACE_SECONDS if (self.directory / str(self.errand.log)).exists() else GRACE_SECONDS / 6
        )

    def _ended(self, job: str, status: JobStatus | None) -> None:
        state = status.state if status and status.state != "done" else "failed"
        summary, fix = {
            "timed-out": ("ran out of time", f"{self.doctor} --submit --time 2h"),
            "killed": ("was killed", "Submit it again. If it ran out of memory, raise --mem."),
        }.get(state if status else "", ("ended without a report", _SHARED_STORAGE))
        evidence = "\n".join(filter(None, [status.reason if status else "", self._log_tail()]))
        self._fail(state if status else "gone", f"{job} {summary}", evidence, fix)

    def _read_report(self) -> None:
        content = (self.directory / self.errand.report).read_bytes()
        try:
            report = msgspec.json.decode(content, type=NodeReport)
        except msgspec.MsgspecError:
            summary = f"envkit did not run in job {self.errand.id}"
            self._fail("failed", summary, self._log_tail(), _SHARED_STORAGE)
        else:
            summary = f"Job {self.errand.id} ran on {report.node.host}"
            self.result = Result(self.errand, "done", Finding(self._id, "pass", summary), report)

    def _log_tail(self) -> str:
        with contextlib.suppress(OSError):
            log = (self.directory / str(self.errand.log)).read_text(errors="replace")
            return "\n".join(log.strip().splitlines()[-6:])
        return ""

    def _fail(self, state: str, summary: str, evidence: str, fix: str) -> None:
        self.result = Result(self.errand, state, Finding(self._id, "fail", summary, evidence, fix))

    @property
    def _id(self) -> str:
        return f"job.{self.errand.label}"


_SHARED_STORAGE = (
    "If nobody cancelled it: envkit, its Python and the prefix must be on storage that the GPU "
    "nodes can see."
)


def collect(visit: DoctorRun, on_status: Callable[[str], None]) -> list[Result]:
    """Ctrl-C cancels the jobs that are still out. The visit is closed, unless a job is held."""
    followers = [JobPoller(visit, errand) for errand in visit.errands]
    try:
        while waiting := [each for each in followers if each.result is None]:
            for follower in waiting:
                follower.advance()
            if waiting := [each for each in waiting if each.result is None]:
                on_status("; ".join(map(_status_text, waiting)))
                time.sleep(0.25)
    except KeyboardInterrupt:
        for follower in followers:
            follower.cancel()
    results = [each.result for each in followers if each.result]
    if all(result.state != "held" for result in results):
        close(visit)
    return results


def _status_text(follower: JobPoller) -> str:
    status, job = follower.status, f"Job {follower.errand.id}"
    if status is None or status.state in ENDED:
        return f"{job} has ended; waiting for its report"
    if status.state == "running":
        return f"{job} is running on {', '.join(status.nodes)}"
    return f"{job} is waiting{f' ({status.reason})' if status.reason else ''}"


def observations_of(visit: DoctorRun, results: list[Result]) -> list[NodeObservation]:
    return [
        NodeObservation(
            site=visit.site,
            kind=result.errand.kind,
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
