"""Detect and survey a PBS cluster, and run jobs on it."""

import functools
import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.profile import GpuKind, Jobs, Partition
from envkit.sites.schedulers import pbs_accounting, pbs_requests
from envkit.sites.schedulers.accounting import ENDED, JobRun, overall_state
from envkit.sites.schedulers.base import (
    COMMAND_NOT_FOUND,
    COMMAND_TIMEOUT,
    SURVEY_TIMEOUT,
    DaskCluster,
    JobStatus,
    QueuedJob,
    Scheduler,
    Variables,
    login_command,
    split_id,
)
from envkit.sites.schedulers.directives import without_replaced
from envkit.sites.schedulers.inventory import GpuNode, Survey
from envkit.sites.schedulers.job import Resources
from envkit.sites.schedulers.pbs_output import Attributes, read_blocks
from envkit.sites.schedulers.pbs_survey import Cluster
from envkit.sites.variables import user_name
from envkit.system import process

_NO_HISTORY = "not configured to maintain job history"
_JOBS_IN_A_QUERY = 1000
_SUBMITTED = r"^([0-9]+(?:\[\])?\.[\w.-]+)$"


class Pbs(Scheduler):
    """Runs jobs through the commands of PBS Professional and OpenPBS."""

    name = "pbs"
    title = "PBS"
    aliases = ("pbspro", "openpbs")
    variables = Variables(
        job_id="PBS_JOBID",
        task="PBS_ARRAY_INDEX",
        cores="NCPUS",
        gpu_counts=("PBS_NGPUS",),
        reported=("PBS_JOBID", "PBS_QUEUE"),
    )
    dask = DaskCluster(
        class_name="PBSCluster",
        section="pbs",
        own_directives=(
            *("-N ", "-q ", "-A ", "-l walltime"),
            *("-l select", "-l ncpus", "-l ngpus", "-l mem"),
        ),
    )

    submit_command = "qsub"
    release_command = "qrls"
    unreachable_pattern = r"cannot connect to (server|host)|pbsconf error|Communication failure"
    job_id_pattern = r"[0-9]{1,12}(\[[0-9]{0,9}\]|_[0-9]{1,9})?(\.[A-Za-z][\w.-]{0,200})?"
    job_id_example = "123 or '123[4]'"

    directive_prefix = "#PBS"
    log_directive_pattern = r"(^|\s)-o"
    first_lines = ('cd "${PBS_O_WORKDIR:-.}"',)
    gpu_requests = ("chunks", "whole-nodes", "totals")
    has_small_default_memory = True
    starts_ranks = True
    starts_tasks_from_file = True
    needed_by_ranks = ("-l select", "-l ncpus", "-l ngpus")
    only_for_batch = ("-S", "-j", "-k", "-o", "-M", "-m")

    def is_selected(self) -> bool:
        return bool(os.environ.get("PBS_CONF_FILE")) and self.is_available()

    def is_available(self) -> bool:
        # Grid Engine and Torque have a qstat too, and Slurm has an imitation.
        return "pbs_version" in process.ask(["qstat", "--version"], SURVEY_TIMEOUT).output

    def cluster_name(self) -> str | None:
        return next(iter(read_blocks(_ask("qstat", "-Bf").output)), None)

    def survey(self, rules: Jobs) -> Survey | None:
        cluster = _cluster()
        return cluster.survey(rules) if cluster else None

    def gpu_nodes(self, rules: Jobs) -> list[GpuNode]:
        cluster = _cluster()
        if cluster is None:
            raise self._unreachable_error(_ask("qstat", "-Bf"))
        return cluster.gpu_nodes(rules)

    def select_gpus(
        self, kinds: tuple[GpuKind, ...], partition: Partition, rules: Jobs
    ) -> tuple[tuple[GpuKind, ...], list[str]]:
        typed = [kind for kind in kinds if kind.type and rules.gpu_type_resource]
        if len(typed) < 2 or partition.must_choose:
            return tuple(typed[:1]), []
        return (typed[0],), [
            f"PBS takes one type of GPU, so the job asks for {typed[0].label}. "
            f"--gpu-type takes another: {', '.join(kind.label for kind in typed[1:])}."
        ]

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        own = pbs_requests.own_directives(job, rules)
        return without_replaced(own, job.directives, self.subjects_of)

    def subjects_of(self, directive: str) -> set[str]:
        return pbs_requests.subjects_of(directive)

    def directive_warnings(self, directives: Sequence[str], kinds: Sequence[GpuKind]) -> list[str]:
        if any("-l select" in self.subjects_of(each) for each in directives):
            return ["Your select replaces envkit's, so it must ask for the GPUs, cores and memory."]
        return []

    @property
    def number_word(self) -> str:
        return "${PBS_JOBID%%[!0-9]*}"

    def task_starter(self, nodes: int, tasks_on_node: int, script: str) -> list[str]:
        if nodes == tasks_on_node == 1:
            return []
        return ["python", "-S", script, "pbs", str(tasks_on_node), "--"]

    def dask_settings(self, job: Resources, rules: Jobs, memory: int) -> dict[str, object]:
        resources = pbs_requests.size_resources(replace(job, memory=memory), rules)
        return {"resource-spec": ",".join(resources)}

    def log_pattern(self, job: Resources, job_id: str) -> str:
        if job.log_directory:
            return f"{glob.escape(job_id).replace('[[]]', '[[]*]')}.OU"
        number = split_id(job_id)[0]
        return f"{job.name}.o{number}.*" if job.tasks else f"{job.name}.o{number}"

    def completed_id(self, typed: str, submitted: str) -> str:
        task = split_id(typed)[1]
        return submitted if task is None else submitted.replace("[]", f"[{task}]")

    def check(self, script: Path, job: Resources | None = None) -> None:
        # qsub has no dry run. It refuses what breaks a queue's limits, and not this.
        cluster = _cluster()
        has_own_size = job and self.directive_warnings(job.directives, ())
        if job and cluster and not has_own_size and (shortfall := cluster.shortfall(job)):
            raise self._refused_error(process.Outcome(1, shortfall))

    def rehearse(self, script: Path, job: Resources) -> None:
        self.check(script, job)
        outcome = self._run_submit_command(job, "-h", "-m", "n", script)
        self._run_cancel_command("qdel", "-x", self._submitted_id(outcome, _SUBMITTED))

    def submit(self, script: Path, job: Resources) -> str:
        return self._submitted_id(self._run_submit_command(job, script), _SUBMITTED)

    def interactive_command(
        self, script: Path, job: Resources, rules: Jobs, *, has_terminal: bool
    ) -> list[str]:
        if not has_terminal:
            raise UsageError(
                "PBS gives a shell only to a terminal.",
                "Run this from one, or use `envkit job --submit`.",
            )
        return ["qsub", "-I", *self._interactive_options(job, rules), "--", str(script)]

    def status(self, job_id: str) -> JobStatus | None:
        jobs = self._describe(_spellings(job_id), with_tasks=True)
        runs = pbs_accounting.runs_of(jobs)
        if not runs:
            return None
        running = next((each for each in runs if each.state == "running"), None)
        if running is None:
            live = next((each for each in runs if each.state not in ENDED), None)
            return JobStatus(live.state, live.reason) if live else JobStatus(*overall_state(runs))
        full_id = next(key for key in jobs if split_id(key) == split_id(running.id))
        return JobStatus(
            "running",
            nodes=pbs_accounting.hosts_of(jobs[full_id]),
            process_variables={"PBS_JOBID": full_id},
            is_ending=jobs[full_id].get("job_state") == "E",
        )

    def runs(self, job_id: str) -> list[JobRun]:
        return pbs_accounting.runs_of(self._describe(_spellings(job_id), with_tasks=True))

    def latest_job(self) -> QueuedJob | None:
        listed = _ask("qselect", "-x", "-u", user_name())
        if _NO_HISTORY in listed.output:
            listed = _ask("qselect", "-u", user_name())
        numbers = re.findall(r"(?m)^[0-9]+", listed.output)
        return QueuedJob(max(numbers, key=int), 0) if numbers else None

    def queued_jobs(self, *, everybody: bool) -> list[QueuedJob]:
        outcome = _ask("qselect", *([] if everybody else ["-u", user_name()]))
        if outcome.status:
            raise self._unreachable_error(outcome)
        ids = re.findall(r"(?m)^[0-9]\S*", outcome.output)
        jobs = self._describe(ids[:_JOBS_IN_A_QUERY], with_tasks=False) if ids else {}
        return [
            QueuedJob(split_id(each)[0], pbs_accounting.submitted_at(jobs.get(each, {})))
            for each in ids
        ]

    def cancel(self, job_id: str) -> None:
        self._run_cancel_command("qdel", *_spellings(job_id))

    def command_on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        # Only a job's own processes can add to it, so sites let its owner log in to its nodes.
        return login_command(node, command)

    def _describe(self, ids: Sequence[str], *, with_tasks: bool) -> dict[str, Attributes]:
        """Ask for jobs' attributes, from the history too where the server keeps one."""
        options = ["-f", "-w", *(["-t"] if with_tasks else [])]
        outcome = process.ask(["qstat", "-x", *options, *ids], COMMAND_TIMEOUT)
        if _NO_HISTORY in outcome.output:
            outcome = process.ask(["qstat", *options, *ids], COMMAND_TIMEOUT)
        if outcome.status == COMMAND_NOT_FOUND or (
            outcome.status and self._is_unreachable(outcome)
        ):
            raise self._unreachable_error(outcome)
        return read_blocks(outcome.output)


def _ask(*command: str) -> process.Outcome:
    return process.ask(command, SURVEY_TIMEOUT)


@functools.cache
def _cluster() -> Cluster | None:
    server = _ask("qstat", "-Bf")
    if server.status or "pbs_version" not in server.output:
        return None
    return Cluster.read(server.output, _ask("qstat", "-Qf").output, _ask("pbsnodes", "-av").output)


def _spellings(job_id: str) -> list[str]:
    """List what PBS may call a job. A bare number may be an array's, which needs its brackets."""
    number, task = split_id(job_id)
    server = "".join(job_id.partition(".")[1:])
    if task is not None:
        return [f"{number}[{task}]{server}"]
    return [job_id] if server or "[" in job_id else [number, f"{number}[]"]
