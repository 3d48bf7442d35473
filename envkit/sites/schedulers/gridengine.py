"""Detect and survey a Grid Engine cluster, and run jobs on it."""

import glob
import math
import os
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

from envkit.errors import UsageError
from envkit.sites.profile import GpuKind, Jobs, Partition
from envkit.sites.schedulers import gridengine_survey
from envkit.sites.schedulers.accounting import JobRun
from envkit.sites.schedulers.base import (
    COMMAND_TIMEOUT,
    RECENT_DAYS,
    SURVEY_TIMEOUT,
    DaskCluster,
    JobStatus,
    QueuedJob,
    Scheduler,
    Variables,
    login_command,
    split_id,
)
from envkit.sites.schedulers.directives import without_replaced, words_of
from envkit.sites.schedulers.gridengine_accounting import read_qacct
from envkit.sites.schedulers.gridengine_survey import parse_xml
from envkit.sites.schedulers.inventory import GpuNode, Survey
from envkit.sites.schedulers.job import Resources
from envkit.sites.units import GIBIBYTE, MEBIBYTE, clock_text, memory_text
from envkit.sites.variables import user_name
from envkit.system import process

_OWN_OPTIONS = {"-cwd", "-S", "-N", "-P", "-q", "-pe", "-t", "-tc", "-j", "-o", "-M", "-m", "-r"}


class GridEngine(Scheduler):
    """Runs jobs through the commands of Grid Engine, in its Sun, Son of, Open and Univa lines."""

    name = "gridengine"
    title = "Grid Engine"
    aliases = ("sge", "uge")
    variables = Variables(
        cluster="SGE_CLUSTER_NAME",
        job_id="JOB_ID",
        task="SGE_TASK_ID",
        cores="NSLOTS",
        restarts="RESTARTED",
        grant_pattern=r"SGE_GPU|SGE_HGR_.*",
        reported=("JOB_ID", "NSLOTS", "SGE_GPU", "SGE_HGR_gpu"),
    )
    dask = DaskCluster(
        class_name="SGECluster",
        section="sge",
        own_directives=("-cwd", "-j ", "-N ", "-P ", "-q ", "-l h_rt"),
        account_key="project",
    )

    submit_command = "qsub"
    release_command = "qrls"
    unreachable_pattern = r"unable to (contact|read|send)|commlib error|SGE_ROOT"
    job_id_pattern = r"[0-9]{1,12}(\.[0-9]{1,9})?"
    job_id_example = "123 or 123.4"

    directive_prefix = "#$"
    log_directive_pattern = r"(^|\s)-o\s"
    first_task = 1
    gpu_requests = ("whole", "per-core", "slots")
    queues_share_gpus = True
    only_for_batch = ("-S", "-j", "-o", "-M", "-m")
    needed_by_requeue = ("-r", "-l h_rt")

    def is_selected(self) -> bool:
        # Its commands work only in a shell that has been set up for them.
        return self.is_available()

    def is_available(self) -> bool:
        return bool(os.environ.get("SGE_ROOT") and shutil.which(self.submit_command))

    def survey(self, rules: Jobs) -> Survey | None:
        return gridengine_survey.survey(rules)

    def gpu_nodes(self, rules: Jobs) -> list[GpuNode]:
        nodes = gridengine_survey.gpu_nodes(rules)
        if nodes is None:
            raise self._unreachable_error(process.ask(["qconf", "-sc"], SURVEY_TIMEOUT))
        return nodes

    def select_gpus(
        self, kinds: tuple[GpuKind, ...], partition: Partition, rules: Jobs
    ) -> tuple[tuple[GpuKind, ...], list[str]]:
        if not rules.gpu_type_resource:
            return (), []
        return tuple(kind for kind in kinds if kind.type), []

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        if job.qos:
            raise UsageError("Grid Engine has no QOS.", "Use --partition for a queue.")
        # A stock queue ignores the `#!` line.
        directives = ["-cwd", "-S /bin/bash", f"-N {job.name}"]
        if job.account:
            directives.append(f"-P {job.account}")
        if job.partition:
            directives.append(f"-q {job.partition}")
        slots = job.gpus if job.gpus and rules.gpu_request == "slots" else job.cpus
        if slots > 1:
            directives.append(f"-pe {rules.parallel_environment or 'smp'} {slots}")
        directives += [f"-l {resource}" for resource in _gpu_resources(job, rules)]
        if job.node:
            directives.append(f"-l hostname={job.node}")
        if job.memory:
            memory = _memory_per_core(job.memory, 1 if rules.memory_is_per_job else slots)
            directives.append(f"-l {rules.memory_resource or 'h_vmem'}={memory}")
        directives.append(f"-l h_rt={clock_text(job.seconds)}")
        directives += [*_array_directives(job), "-j y"]
        if job.log_directory:
            directives.append(f"-o {_log_option(job.log_directory)}")
        if job.mail:
            directives += [f"-M {job.mail}", "-m bea"]
        if job.requeue:
            directives.append("-r y")
        return without_replaced(directives, job.directives, self.subjects_of)

    def subjects_of(self, directive: str) -> set[str]:
        words, subjects = words_of(directive), set[str]()
        # What is only wished for replaces no demand.
        if "-soft" in words:
            return subjects
        for option, value in zip(words, [*words[1:], ""], strict=False):
            if option == "-l":
                subjects |= {f"-l {each.partition('=')[0]}" for each in value.split(",")}
            elif option in _OWN_OPTIONS:
                subjects.add(option)
            elif option == "-wd":
                subjects.add("-cwd")
        return subjects

    def log_pattern(self, job: Resources, job_id: str) -> str:
        if job.tasks:
            return f"{job.name}.o{job_id}.*"
        return f"{job.name}.o{job_id}"

    def check(self, script: Path, job: Resources | None = None) -> None:
        # Without this, a job that can never run is accepted, and waits for ever.
        self._run_submit_command(job, "-w", "v", script)

    def submit(self, script: Path, job: Resources) -> str:
        outcome = self._run_submit_command(job, "-terse", script)
        return self._submitted_id(outcome, r"^([0-9]+)(?:\.[0-9:-]+)?$")

    def interactive_command(
        self, script: Path, job: Resources, rules: Jobs, *, has_terminal: bool
    ) -> list[str]:
        options = self._interactive_options(job, rules)
        terminal = ["-pty", "y", "-v", "TERM"] if has_terminal else []
        # The login shell on the node reads the command.
        return ["qrsh", "-now", "no", *options, *terminal, shlex.quote(str(script))]

    def status(self, job_id: str) -> JobStatus | None:
        rows = self._rows_of(job_id)
        if not rows:
            return self._status_of_ended(job_id)
        # Of an array, the first task that runs: only those have a queue.
        return _status_of(min(rows, key=lambda each: not each.findtext("queue_name")))

    def runs(self, job_id: str) -> list[JobRun]:
        number, task = split_id(job_id)
        rows = self._rows_of(job_id)
        accounts = process.ask(["qacct", "-j", number], COMMAND_TIMEOUT).output
        runs = {each.task: each for each in read_qacct(accounts) if task in (None, each.task)}
        if rows:
            details = process.ask(["qstat", "-j", number], COMMAND_TIMEOUT).output
            runs |= {each.task: each for each in (_live_run(row, details) for row in rows)}
        return sorted(runs.values(), key=lambda run: run.task or 0)

    def latest_job(self) -> QueuedJob | None:
        query = ["qacct", "-o", user_name(), "-d", str(RECENT_DAYS), "-j"]
        accounts = process.ask(query, COMMAND_TIMEOUT).output
        # Numbers grow, and accounting's dates are in each version's own format.
        ended = [QueuedJob(each, 0) for each in re.findall(r"(?m)^jobnumber +(\d+)", accounts)]
        jobs = [*self.queued_jobs(everybody=False), *ended]
        return max(jobs, key=lambda job: int(job.id), default=None)

    def _rows_of(self, job_id: str) -> list[ElementTree.Element]:
        """List qstat's rows for a job, with one for each task."""
        number, _, task = job_id.partition(".")
        outcome = process.ask(["qstat", "-xml", "-g", "d", "-u", user_name()], COMMAND_TIMEOUT)
        if outcome.status:
            raise self._unreachable_error(outcome)
        return [
            row
            for row in parse_xml(outcome.output).iter("job_list")
            if row.findtext("JB_job_number") == number and task in ("", row.findtext("tasks"))
        ]

    def queued_jobs(self, *, everybody: bool) -> list[QueuedJob]:
        owner = "*" if everybody else user_name()
        outcome = process.ask(["qstat", "-xml", "-u", owner], SURVEY_TIMEOUT)
        if outcome.status:
            raise self._unreachable_error(outcome)
        rows = parse_xml(outcome.output).iter("job_list")
        # Of a running job, this list has the start in place of the submission.
        numbers = dict.fromkeys(row.findtext("JB_job_number") or "" for row in rows)
        submitted = _submission_times(list(numbers))
        return [QueuedJob(number, submitted.get(number, 0)) for number in numbers]

    def cancel(self, job_id: str) -> None:
        self._run_cancel_command("qdel", job_id)

    def command_on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        # Grid Engine cannot add a process to a job, so sites let its owner log in to the node.
        return login_command(node, command)


def _status_of(row: ElementTree.Element) -> JobStatus:
    number, state_letters = row.findtext("JB_job_number") or "", row.findtext("state") or ""
    if "E" in state_letters:
        return JobStatus("stuck", _error_reason(number) or state_letters)
    if queue := row.findtext("queue_name"):
        variables = {"JOB_ID": number}
        if running_task := row.findtext("tasks"):
            variables["SGE_TASK_ID"] = running_task
        return JobStatus("running", "", (queue.partition("@")[2],), variables)
    if "h" in state_letters:
        return JobStatus("held", state_letters)
    return JobStatus("waiting")


def _live_run(row: ElementTree.Element, details: str) -> JobRun:
    """Describe a job that is still in the queue. `details` is what `qstat -j` printed."""
    status = _status_of(row)
    said = dict(re.findall(r"(?m)^(\w+): +(.*?) *$", details))
    job_id = ".".join(filter(None, [row.findtext("JB_job_number"), row.findtext("tasks")]))
    directory = said.get("cwd") or said.get("sge_o_home", "")
    # They read NONE:HOST:PATH. A directory's files are found by the job's number.
    paths = (said.get(f"{each}_path_list", "").split(":")[-1] for each in ("stdout", "stderr"))
    patterns = (
        re.sub(r"\$\w+", "*", glob.escape(os.path.join(directory, path)))
        for path in paths
        if path and not os.path.isdir(os.path.join(directory, path)) and "$JOB_ID" not in path
    )
    return JobRun(
        id=job_id,
        task=split_id(job_id)[1],
        name=row.findtext("JB_name") or "",
        state=status.state,
        reason=status.reason,
        nodes=",".join(status.nodes),
        directory=directory,
        logs=tuple(patterns),
    )


def _array_directives(job: Resources) -> list[str]:
    directives = [f"-t {_task_range(job)}"] if job.tasks else []
    return [*directives, f"-tc {job.max_running}"] if job.max_running else directives


def _task_range(job: Resources) -> str:
    """Return the narrowest range with the tasks to run, as -t takes no list."""
    if not job.only:
        return f"1-{job.tasks}"
    step = math.gcd(*(each - job.only[0] for each in job.only))
    return f"{job.only[0] + 1}-{job.only[-1] + 1}:{step or 1}"


def _submission_times(numbers: list[str]) -> dict[str, float]:
    """Ask when jobs were submitted. Jobs past the first thousand are left out."""
    if not numbers:
        return {}
    outcome = process.ask(["qstat", "-xml", "-j", ",".join(numbers[:1000])], SURVEY_TIMEOUT)
    times = {}
    for job in parse_xml(outcome.output).iterfind("djob_info/element"):
        time = job.findtext("JB_submission_time") or ""
        # Seconds have ten digits. Later versions count milliseconds or microseconds.
        if time.isdigit():
            times[job.findtext("JB_job_number") or ""] = float(time[:10])
    return times


def _gpu_resources(job: Resources, rules: Jobs) -> list[str]:
    if not job.gpus:
        return []
    if rules.gpu_request == "per-core":
        # Rounded down, so that the cores' shares never add up to one GPU more.
        count = f"{math.floor(job.gpus / job.cpus * 10_000) / 10_000:g}"
    else:
        count = str(job.gpus)
    resources = [] if rules.gpu_request == "slots" else [f"{rules.gpu_resource or 'gpu'}={count}"]
    resources += rules.capability_request(job.min_capability)
    if job.kinds:
        resources.append(f"{rules.gpu_type_resource}={'|'.join(k.label for k in job.kinds)}")
    return resources


def _memory_per_core(memory: int, cores: int) -> str:
    size = math.ceil(memory / cores / MEBIBYTE) * MEBIBYTE
    if size % (GIBIBYTE // 4) == 0:
        return f"{size / GIBIBYTE:g}G"
    return memory_text(size)


def _log_option(directory: Path) -> str:
    # These start a host's name, another path, a variable or a comment, or are dropped.
    if re.search(r"""[:,$#"'\\]""", str(directory)) or not str(directory).isprintable():
        raise UsageError(
            f"Grid Engine cannot write its log in {str(directory)!r}.",
            "Choose a --log-dir without any of  : , $ # \" ' \\",
        )
    return f'"{directory}/"' if " " in str(directory) else f"{directory}/"


def _error_reason(number: str) -> str | None:
    details = process.ask(["qstat", "-j", number], COMMAND_TIMEOUT).output
    match = re.search(r"^error reason[^:]*:\s*(?:.*?\]: )?(.*)", details, re.M)
    return match[1] if match else None
