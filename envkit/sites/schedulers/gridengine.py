"""Grid Engine, in its Sun, Son of, Open and Univa lines."""

import math
import re
import shlex
import socket
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.profile import Jobs
from envkit.sites.schedulers.base import (
    ANSWER_SECONDS,
    JobStatus,
    State,
    refusal,
    scheduler_unreachable,
)
from envkit.sites.schedulers.job import Resources
from envkit.sites.survey import xml_in
from envkit.sites.units import GIBIBYTE, MEBIBYTE, clock_text, memory_text
from envkit.sites.variables import user_name
from envkit.system import process

_UNREACHABLE = re.compile(r"unable to (contact|read|send)|commlib error|SGE_ROOT")


class GridEngine:
    title = "Grid Engine"
    marker = "#$"
    cores_variable: str | None = "NSLOTS"
    task_variable: str | None = "SGE_TASK_ID"
    first_task = 1
    log_directive = r"(^|\s)-o\s"
    release_command = "qrls"

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        if job.qos:
            raise UsageError("Grid Engine has no QOS.", "Use --partition for a queue.")
        memory = job.memory and f"{rules.memory_resource or 'h_vmem'}={_per_core(job.memory, job)}"
        options = [
            # A stock queue ignores the `#!` line.
            ("-S", "/bin/bash"),
            ("-N", job.name),
            ("-P", job.account),
            ("-q", job.partition),
            ("-pe", job.cpus > 1 and f"{rules.parallel_environment or 'smp'} {job.cpus}"),
            *(("-l", each) for each in _gpu_resources(job, rules)),
            ("-l", memory),
            ("-l", f"h_rt={clock_text(job.seconds)}"),
            ("-t", job.tasks and f"1-{job.tasks}"),
            ("-j", "y"),
            ("-o", job.log_directory and _log_option(job.log_directory)),
            ("-M", job.mail),
            ("-m", job.mail and "bea"),
        ]
        return ["-cwd", *(f"{name} {value}" for name, value in options if value), *job.directives]

    def log_pattern(self, job: Resources, job_id: str) -> str:
        return f"{job.name}.o{job_id}{'.*' * bool(job.tasks)}"

    def check(self, script: Path) -> None:
        # Without this, a job that can never run is accepted, and waits for ever.
        self._qsub("-w", "v", script)

    def submit(self, script: Path, job: Resources) -> str:
        outcome = self._qsub("-terse", script)
        ids = re.findall(r"^([0-9]+)(?:\.[0-9:-]+)?$", outcome.output, re.M)
        if not ids:
            raise refusal(self.title, outcome)
        return str(ids[-1])

    def status(self, job_id: str) -> JobStatus | None:
        number, _, task = job_id.partition(".")
        outcome = process.ask(["qstat", "-xml", "-u", user_name()], ANSWER_SECONDS)
        if outcome.status:
            raise scheduler_unreachable(self.title, outcome)
        rows = [
            (
                each.findtext("state") or "",
                each.findtext("queue_name") or "",
                each.findtext("tasks"),
            )
            for each in xml_in(outcome.output).iter("job_list")
            if each.findtext("JB_job_number") == number
            and (task in ("", each.findtext("tasks")) or not each.findtext("queue_name"))
        ]
        if not rows:
            return _from_accounting(number)
        letters, queue, own_task = min(rows, key=lambda row: not row[1])
        if "E" in letters:
            details = process.ask(["qstat", "-j", number], ANSWER_SECONDS).output
            reason = re.search(r"^error reason[^:]*:\s*(?:.*?\]: )?(.*)", details, re.M)
            return JobStatus("stuck", reason[1] if reason else letters)
        if queue:
            marks = {"JOB_ID": number} | ({"SGE_TASK_ID": own_task} if own_task else {})
            return JobStatus("running", "", (queue.partition("@")[2],), marks)
        return JobStatus("held", letters) if "h" in letters else JobStatus("waiting")

    def cancel(self, job_id: str) -> None:
        outcome = process.ask(["qdel", job_id], ANSWER_SECONDS)
        if outcome.timed_out or _UNREACHABLE.search(outcome.output):
            raise scheduler_unreachable(self.title, outcome)

    def on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        """Grid Engine cannot add a process to a job, so sites let its owner log in to the node."""
        if node.split(".")[0] in ("localhost", socket.gethostname().split(".")[0]):
            return ["/bin/sh", "-c", command]
        options = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=20"]
        # The login shell may be tcsh.
        return ["ssh", *options, "--", node, shlex.join(["/bin/sh", "-c", command])]

    def _qsub(self, *arguments: str | Path) -> process.Outcome:
        outcome = process.ask(["qsub", *arguments], ANSWER_SECONDS)
        if outcome.status:
            raise (scheduler_unreachable if _UNREACHABLE.search(outcome.output) else refusal)(
                self.title, outcome
            )
        return outcome


def _gpu_resources(job: Resources, rules: Jobs) -> list[str]:
    if not job.gpus:
        return []
    # Rounded down, so that the cores' shares never add up to one GPU more.
    share = math.floor(job.gpus / job.cpus * 10_000) / 10_000
    count = f"{share:g}" if rules.gpu_request == "per-core" else job.gpus
    resources = [f"{rules.gpu_resource or 'gpu'}={count}"]
    if rules.capability_resource and job.least_capability:
        resources.append(f"{rules.capability_resource}={job.least_capability}")
    if job.kinds:
        resources.append(f"{rules.gpu_type_resource}={'|'.join(k.label for k in job.kinds)}")
    return resources


def _per_core(memory: int, job: Resources) -> str:
    size = math.ceil(memory / job.cpus / MEBIBYTE) * MEBIBYTE
    return f"{size / GIBIBYTE:g}G" if size % (GIBIBYTE // 4) == 0 else memory_text(size)


def _log_option(directory: Path) -> str:
    # These start a host's name, another path, a variable or a comment, or are dropped.
    if re.search(r"""[:,$#"'\\]""", str(directory)) or not str(directory).isprintable():
        raise UsageError(
            f"Grid Engine cannot write its log in {str(directory)!r}.",
            "Choose a --log-dir without any of  : , $ # \" ' \\",
        )
    return f'"{directory}/"' if " " in str(directory) else f"{directory}/"


def _from_accounting(number: str) -> JobStatus | None:
    outcome = process.ask(["qacct", "-j", number], ANSWER_SECONDS)
    fields = dict(re.findall(r"^(failed|exit_status)\s+(.*?)\s*$", outcome.output, re.M))
    if outcome.status or len(fields) < 2:
        return None
    failure, status = (fields[name].split()[0] for name in ("failed", "exit_status"))
    # sge_status(5): 37 is a limit that the master enforced, and 100 any other signal.
    by_failure: dict[str, State] = {"37": "timed-out", "100": "killed"}
    state = by_failure.get(failure, "done" if (failure, status) == ("0", "0") else "failed")
    return JobStatus(state, f"exit status {status}" if failure == "0" else fields["failed"])
