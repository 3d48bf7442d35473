"""Detect and survey a Slurm cluster, and run jobs on it."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from envkit.errors import UsageError
from envkit.sites.profile import GpuKind, Jobs, Partition
from envkit.sites.schedulers import slurm_accounting, slurm_options, slurm_survey
from envkit.sites.schedulers.accounting import ENDED, JobRun
from envkit.sites.schedulers.base import (
    COMMAND_TIMEOUT,
    RECENT_DAYS,
    SURVEY_TIMEOUT,
    DaskCluster,
    JobStatus,
    QueuedJob,
    Scheduler,
    Variables,
    split_id,
    ssh_command,
)
from envkit.sites.schedulers.directives import without_replaced
from envkit.sites.schedulers.inventory import GpuNode, Survey
from envkit.sites.schedulers.job import Resources, checked_word
from envkit.sites.units import clock_text, memory_text
from envkit.system import process

_OF_A_JOB = re.compile(r"SLURMD?_|SRUN_|PMIX?_|(CUDA|ROCR)_VISIBLE_DEVICES$|GPU_DEVICE_ORDINAL$")
_USERS_SETTINGS = re.compile(r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|MPI_TYPE|TIME_FORMAT)$")


class Slurm(Scheduler):
    """Runs jobs through Slurm's commands."""

    name = "slurm"
    title = "Slurm"
    variables = Variables(
        cluster="SLURM_CLUSTER_NAME",
        job_id="SLURM_JOB_ID",
        array_id="SLURM_ARRAY_JOB_ID",
        node="SLURMD_NODENAME",
        task="SLURM_ARRAY_TASK_ID",
        cores="SLURM_CPUS_PER_TASK",
        cores_on_node="SLURM_CPUS_ON_NODE",
        restarts="SLURM_RESTART_COUNT",
        gpu_lists=("SLURM_JOB_GPUS", "SLURM_STEP_GPUS"),
        gpu_counts=("SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS_PER_NODE"),
        reported=("SLURM_JOB_ID", "SLURM_JOB_PARTITION", "SLURM_JOB_GPUS"),
    )
    dask = DaskCluster(
        class_name="SLURMCluster",
        section="slurm",
        own_directives=(
            *("--job-name", "--partition", "--account"),
            *("--ntasks", "--cpus-", "--mem", "--time"),
        ),
    )

    submit_command = "sbatch"
    release_command = "scontrol release"
    unreachable_pattern = r"Unable to contact|configuration source|Socket timed out"
    job_id_pattern = r"[0-9]{1,12}([_.][0-9]{1,9})?(;\w[\w.-]{0,63})?"
    job_id_example = "123 or 123_4"

    directive_prefix = "#SBATCH"
    log_directive_pattern = r"(^|\s)(-o|--output)"
    gpu_requests = ("gres", "gpus")
    sets_visible_devices = True
    has_small_default_memory = True
    starts_ranks = True
    warns_early_by = 60
    needed_by_ranks = ("nodes", "ntasks", "gpus", "cpus-per-task")
    only_for_batch = ("output", "mail-user", "mail-type")
    needed_by_requeue = ("requeue", "signal", "open-mode")

    def is_selected(self) -> bool:
        return bool(os.environ.get("SLURM_CONF"))

    def is_available(self) -> bool:
        # This reads Slurm's configuration and asks no daemon, so a busy one cannot hide a cluster.
        return not process.ask(["sinfo", "--version"], SURVEY_TIMEOUT).status

    def cluster_name(self) -> str | None:
        settings = process.ask(["scontrol", "show", "config"], SURVEY_TIMEOUT).output
        match = re.search(r"^ClusterName\s*= (\S+)", settings, re.M)
        return match[1] if match else None

    def survey(self, rules: Jobs) -> Survey | None:
        options = ["--noheader", f"--format={slurm_survey.PARTITION_FORMAT}"]
        outcome = _query("sinfo", *options, timeout=SURVEY_TIMEOUT)
        return None if outcome.status else slurm_survey.read_sinfo(outcome.output)

    def gpu_nodes(self, rules: Jobs) -> list[GpuNode]:
        outcome = _query("sinfo", "--noheader", "--Node", f"--format={slurm_survey.NODE_FORMAT}")
        if outcome.status:
            raise self._unreachable_error(outcome)
        return slurm_survey.read_nodes(outcome.output)

    def parse_gpu_feature(self, text: str) -> GpuKind | None:
        """Take a feature like `GPU_SKU:V100_SXM2` as it is, whether or not the profile has it."""
        if text.strip().lower().startswith("gpu_") and ":" in text:
            return GpuKind(model=text, constraint=checked_word("GPU type", text))
        return None

    def select_gpus(
        self, kinds: tuple[GpuKind, ...], partition: Partition, rules: Jobs
    ) -> tuple[tuple[GpuKind, ...], list[str]]:
        unwanted_features = {kind.constraint for kind in partition.gpus if kind not in kinds}
        by_feature = tuple(k for k in kinds if k.constraint not in (None, *unwanted_features))
        by_type = tuple(kind for kind in kinds if kind.type)
        # Features can be joined with `or`; a request has only one type.
        if len(by_feature) > 1 or not by_type:
            return by_feature, []
        unwanted_types = {kind.type for kind in partition.gpus if kind not in kinds}
        if by_feature and by_type[0].type in unwanted_types:
            return (structs.replace(by_feature[0], type=None),), []
        first, *others = by_type
        if not others or partition.must_choose:
            return (first,), []
        return (first,), [
            f"Slurm takes one type of GPU, so the job asks for {first.label}. "
            f"--gpu-type takes another: {', '.join(kind.label for kind in others)}."
        ]

    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        tasks = job.ranks.tasks_on_node if job.ranks else 1
        # With one task, Slurm would give one node whatever the user's directive says.
        has_own_nodes = any("nodes" in self.subjects_of(each) for each in job.directives)
        options = {
            "job-name": job.name,
            "partition": job.partition,
            "account": job.account,
            "qos": job.qos,
            "nodes": job.nodes,
            "nodelist": job.node,
            "ntasks": None if job.ranks or has_own_nodes else 1,
            "ntasks-per-node": tasks if job.ranks else None,
            **_gpu_options(job, rules),
            "cpus-per-task": job.cpus // tasks,
            **_memory_options(job),
            "time": clock_text(job.seconds),
            "array": _array_option(job),
            "output": _log_option(job),
            "mail-user": job.mail,
            "mail-type": "BEGIN,END,FAIL" if job.mail else None,
        }
        own = [f"--{name}={value}" for name, value in options.items() if value]
        if job.requeue:
            own += [
                "--requeue",
                "--open-mode=append",
                f"--signal=B:USR1@{job.requeue.save_seconds}",
            ]
        return slurm_options.with_one_gres(without_replaced(own, job.directives, self.subjects_of))

    def subjects_of(self, directive: str) -> set[str]:
        return slurm_options.subjects_of(directive)

    def options_from_variables(self) -> dict[str, str]:
        return slurm_options.defaults_in(os.environ)

    def overriding_variables(self, directives: Sequence[str]) -> list[str]:
        return slurm_options.overriding_variables(directives, os.environ)

    def task_starter(self, nodes: int, tasks_on_node: int, script: str) -> list[str]:
        return [
            "srun",
            f"--ntasks={nodes * tasks_on_node}",
            f"--ntasks-per-node={tasks_on_node}",
            f'--cpus-per-task="${self.variables.cores}"',
            "--kill-on-bad-exit=1",
            # The tasks get the activated environment even where the job inherited none.
            "--export=ALL",
        ]

    def directive_warnings(self, directives: Sequence[str], kinds: Sequence[GpuKind]) -> list[str]:
        has_constraint = any(re.search(r"(^|\s)(-C|--constraint)", each) for each in directives)
        if has_constraint and any(kind.constraint for kind in kinds):
            return ["Your constraint replaces envkit's, which chose the job's GPUs."]
        return []

    def launcher(self, rules: Jobs) -> list[str]:
        if not rules.srun:
            return []
        # In some Slurm versions from 22.05, srun does not inherit the job's cores.
        return ["srun", f'--cpus-per-task="${self.variables.cores}"']

    def dask_settings(self, job: Resources, rules: Jobs, memory: int) -> dict[str, object]:
        return {"job-cpu": job.cpus, "job-mem": memory_text(memory)}

    def log_pattern(self, job: Resources, job_id: str) -> str:
        number = split_id(job_id)[0]
        return f"{job.name}-{number}_*.out" if job.tasks else f"{job.name}-{number}.out"

    def check(self, script: Path, job: Resources | None = None) -> None:
        self._run_submit_command(job, "--test-only", script)

    def submit(self, script: Path, job: Resources) -> str:
        outcome = self._run_submit_command(job, "--parsable", script)
        return self._submitted_id(outcome, r"^([0-9]+(?:;\S+)?)$")

    def interactive_command(
        self, script: Path, job: Resources, rules: Jobs, *, has_terminal: bool
    ) -> list[str]:
        options = self._interactive_options(job, rules)
        return [*self._new_srun(), *options, *(["--pty"] if has_terminal else []), str(script)]

    def variables_of_this_job(self) -> list[str]:
        if "SLURM_JOB_ID" not in os.environ:
            return []
        return [
            name for name in os.environ if _OF_A_JOB.match(name) and not _USERS_SETTINGS.match(name)
        ]

    def _new_srun(self) -> list[str]:
        """Return the words that start srun, which would take its request from this job's."""
        unset = [f"--unset={name}" for name in self.variables_of_this_job()]
        return ["env", *unset, "srun"] if unset else ["srun"]

    def status(self, job_id: str) -> JobStatus | None:
        number, cluster = _number_and_cluster(job_id)
        options = ["--noheader", "--states=all", f"--jobs={number}", "--format=%T|%A|%N|%r"]
        outcome = _query("squeue", *cluster, *options)
        if outcome.status and "Invalid job id" not in outcome.output:
            raise self._unreachable_error(outcome)
        rows = [row for line in outcome.output.splitlines() if len(row := line.split("|", 3)) == 4]
        are_ended = all(slurm_accounting.STATES.get(row[0]) in ENDED for row in rows)
        if are_ended and ((ended := self._status_of_ended(job_id)) or not rows):
            return ended
        # Of an array, the first task that runs, else one that will.
        slurm_state, task_job_id, nodes, reason = min(
            rows, key=lambda row: (row[0] != "RUNNING", row[0] != "PENDING")
        )
        state = slurm_accounting.state_of(slurm_state, reason)
        if state == "stuck":
            partitions = _query("squeue", *cluster, "--noheader", f"--jobs={number}", "--format=%P")
            state = slurm_accounting.state_of(slurm_state, reason, partitions.output)
        if reason == "None":
            reason = ""
        if state not in ("waiting", "held", "stuck"):
            reason = f"{slurm_state}, {reason}" if reason else slurm_state
        return JobStatus(
            state,
            reason,
            _host_names(nodes),
            {"SLURM_JOB_ID": task_job_id},
            is_ending=slurm_state == "COMPLETING",
            cluster=job_id.partition(";")[2],
        )

    def runs(self, job_id: str) -> list[JobRun]:
        number, cluster = _number_and_cluster(job_id)
        number = number.partition(".")[0]
        # Slurm forgets a job some minutes after its end, and not every site keeps accounts.
        shown = _query("scontrol", *cluster, "show", "job", number)
        fields = slurm_accounting.sacct_fields(_query("sacct", "--helpformat").output)
        options = [f"--delimiter={slurm_accounting.DELIMITER}", f"--format={','.join(fields)}"]
        accounts = _query("sacct", *cluster, "-nP", f"--jobs={number}", *options)
        if self._is_unreachable(shown) and accounts.status:
            raise self._unreachable_error(shown)
        runs = {each.id: each for each in slurm_accounting.read_sacct(accounts.output, fields)}
        for run in slurm_accounting.read_scontrol(shown.output):
            earlier = runs.get(run.id, run)
            # Only accounting has the memory, and who cancelled.
            is_same = earlier.state == run.state and run.state in ENDED
            runs[run.id] = replace(earlier, logs=run.logs) if is_same else run
        return sorted(runs.values(), key=lambda run: run.task or 0)

    def latest_job(self) -> QueuedJob | None:
        user = f"--user={os.getuid()}"
        queue = _query("squeue", "--noheader", "--all", "--states=all", user, "--format=%F|%V")
        since = f"--starttime=now-{RECENT_DAYS}days"
        accounts = _query("sacct", "-nPX", user, since, "--format=JobID,Submit")
        rows = re.findall(r"^(\d+)\S*\|(\d+)$", f"{queue.output}\n{accounts.output}", re.M)
        latest = max(((int(time), int(job)) for job, time in rows), default=None)
        return QueuedJob(str(latest[1]), latest[0]) if latest else None

    def queued_jobs(self, *, everybody: bool) -> list[QueuedJob]:
        # --all shows hidden partitions too.
        options = ["--noheader", "--all"]
        if not everybody:
            options.append(f"--user={os.getuid()}")
        outcome = _query("squeue", *options, "--format=%i|%V", timeout=SURVEY_TIMEOUT)
        if outcome.status:
            raise self._unreachable_error(outcome)
        rows = re.findall(r"^(\d\S*)\|(\S*)$", outcome.output, re.M)
        # Requeueing gives a job a new time of submission, and Slurm forgets the first.
        counts = "--Format=jobarrayid:200,restartcnt"
        listed = _query("squeue", *options, counts, timeout=SURVEY_TIMEOUT).output if rows else ""
        requeued = set(re.findall(r"^(\d\S*) +[1-9]", listed, re.M))
        return [
            QueuedJob(job, float(time) if time.isdigit() and job not in requeued else 0)
            for job, time in rows
        ]

    def cancel(self, job_id: str) -> None:
        number, cluster = _number_and_cluster(job_id)
        self._run_cancel_command(*_without_filters("scancel"), *cluster, number)

    def command_on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        options = [
            f"--jobid={status.process_variables['SLURM_JOB_ID']}",
            f"--nodelist={node}",
            "--nodes=1",
            "--ntasks=1",
            "--job-name=envkit-watch",
        ]
        if status.cluster:
            # srun starts steps only on its own cluster.
            return ssh_command(node, command)
        found = re.search(r"(\d+)\.(\d+)", process.ask(["srun", "-V"], COMMAND_TIMEOUT).output)
        version = (int(found[1]), int(found[2])) if found else (22, 5)
        srun = self._new_srun()
        if version >= (22, 5):
            return [*srun, *options, "--overlap", "/bin/sh", "-c", command]
        # Before 20.11, steps shared a job's cores without being told to.
        if version < (20, 11):
            return [*srun, *options, "--mem=0", "/bin/sh", "-c", command]
        # In between, --overlap shared no GPUs, so beside a step that holds them none can start.
        step = [*srun, *options, "--overlap", "--mem=0", "--immediate=5", "/bin/sh", "-c", command]
        return ["/bin/sh", "-c", f"{shlex.join(step)} || {shlex.join(ssh_command(node, command))}"]


def _number_and_cluster(job_id: str) -> tuple[str, list[str]]:
    """Split `12;gpu`, as sbatch prints it, into the number and the option for that cluster."""
    number, _, cluster = job_id.partition(";")
    return number, [f"--clusters={cluster}"] if cluster else []


def _without_filters(program: str) -> list[str]:
    """Return the words that start a program without the SQUEUE_* or the like, which hide jobs."""
    prefix = f"{program.upper()}_"
    unset = [f"--unset={name}" for name in os.environ if name.startswith(prefix)]
    return ["env", *unset, "SLURM_TIME_FORMAT=%s", program]


def _query(program: str, *arguments: str, timeout: float = COMMAND_TIMEOUT) -> process.Outcome:
    return process.ask([*_without_filters(program), *arguments], timeout)


def _array_option(job: Resources) -> str | None:
    if not job.tasks:
        return None
    tasks = ",".join(map(str, job.only)) or f"0-{job.tasks - 1}"
    return f"{tasks}%{job.max_running}" if job.max_running else tasks


def _gpu_options(job: Resources, rules: Jobs) -> dict[str, str]:
    if not job.gpus:
        return {}
    if len(job.kinds) == 1 and job.kinds[0].type:
        request, constraint = f"{job.kinds[0].type}:{job.gpus}", ""
    else:
        request = str(job.gpus)
        constraint = "|".join(dict.fromkeys(kind.constraint or "" for kind in job.kinds))
    if "|" in constraint:
        constraint = f'"{constraint}"'
    if rules.gpu_request == "gpus":
        return {"gpus-per-node" if job.nodes > 1 else "gpus": request, "constraint": constraint}
    return {"gres": f"gpu:{request}", "constraint": constraint}


def _memory_options(job: Resources) -> dict[str, str]:
    if not job.memory:
        return {}
    if job.is_memory_per_cpu:
        return {"mem-per-cpu": memory_text(job.memory // job.cpus)}
    return {"mem": memory_text(job.memory)}


def _log_option(job: Resources) -> str:
    name = "%x-%A_%a.out" if job.tasks else "%x-%j.out"
    directory = str(job.log_directory or "")
    # A backslash turns off Slurm's replacements in the whole name.
    if "\\" in directory or not directory.isprintable():
        raise UsageError(
            f"Slurm cannot write its log in {directory!r}.", "Choose another --log-dir."
        )
    path = str(Path(directory.replace("%", "%%"), name))
    if re.fullmatch(r"[\w%/.+@=,:-]+", path):
        return path
    escaped = path.replace('"', '\\"')
    return f'"{escaped}"'


def _host_names(node_list: str) -> tuple[str, ...]:
    """Expand a list of nodes, like `gpu[01-03]`."""
    if not node_list:
        return ()
    if not re.search(r"[\[,]", node_list):
        return (node_list,)
    outcome = process.ask(["scontrol", "show", "hostnames", node_list], COMMAND_TIMEOUT)
    return tuple(outcome.output.split())
