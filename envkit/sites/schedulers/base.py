"""Define what envkit needs of a scheduler."""

import os
import re
import shlex
import socket
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envkit.errors import EnvkitError
from envkit.sites.profile import GpuKind, Jobs, Partition
from envkit.sites.schedulers.accounting import JobRun, State, overall_state
from envkit.sites.schedulers.directives import words_of
from envkit.sites.schedulers.inventory import GpuNode, Survey
from envkit.sites.schedulers.job import Resources
from envkit.system import process

COMMAND_TIMEOUT = 120
# envkit can do without a survey, so it does not wait as long for one.
SURVEY_TIMEOUT = 20
# Sites ask that their scheduler not be polled hard. Looking for a file costs it nothing.
MAX_PAUSE_SECONDS = 30
COMMAND_NOT_FOUND = 127
RECENT_DAYS = 14


class RefusedError(EnvkitError):
    """Reports that the scheduler answered, and refused a job."""


@dataclass(frozen=True)
class JobStatus:
    """Describes a job as the scheduler sees it now."""

    state: State
    """`held` waits for a person. `stuck` can never start."""
    reason: str = ""
    """The scheduler's own words, for the user."""
    nodes: tuple[str, ...] = ()
    process_variables: dict[str, str] = field(default_factory=dict)
    """Variables that its processes have, and no other job's or task's."""
    is_ending: bool = False
    """Whether it still counts as running, but its processes are being stopped."""
    cluster: str = ""
    """Its cluster, if that is not the one that the scheduler's commands ask by default."""


@dataclass(frozen=True)
class QueuedJob:
    """Names a job that waits or runs."""

    id: str
    submitted: float
    """In seconds since the epoch. 0 if the scheduler does not say."""


@dataclass(frozen=True, kw_only=True)
class Variables:
    """Names the environment variables that a scheduler sets."""

    cluster: str | None = None
    job_id: str | None = None
    array_id: str | None = None
    """The number of a whole array, where each task has a job id of its own."""
    node: str | None = None
    """The node's name, where it can differ from the host's."""
    task: str | None = None
    """The number of an array's task."""
    cores: str | None = None
    """The number of cores that a job script asked for."""
    cores_on_node: str | None = None
    """The number of cores of a job that did not ask for any."""
    restarts: str | None = None
    """Is set, and not 0, in a job that was requeued."""
    gpu_lists: tuple[str, ...] = ()
    gpu_counts: tuple[str, ...] = ()
    grant_pattern: str | None = None
    """Matches the variables that `probes/gpu_grant.py` reads the job's GPUs from."""
    reported: tuple[str, ...] = ()
    """Those that a bug report shows. They must hold no secret."""


@dataclass(frozen=True, kw_only=True)
class DaskCluster:
    """Describes dask-jobqueue's class for a scheduler."""

    class_name: str
    section: str
    """Its table under `jobqueue` in Dask's settings."""
    own_directives: tuple[str, ...]
    """How the directives start that Dask writes itself, from settings that a program overrides."""
    account_key: str = "account"


def split_id(job_id: str) -> tuple[str, int | None]:
    """Take the job's number, and its task's, from the likes of `12_3`, `12[3].pbs` or `12;gpu`."""
    number, *task = re.split(r"[][_.]", job_id.partition(";")[0])
    return number, int(task[0]) if task and task[0].isdigit() else None


def ssh_command(node: str, command: str) -> list[str]:
    """Return the arguments that run a shell command on a node, where the user has a job."""
    options = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=20"]
    # The login shell may be tcsh.
    return ["ssh", *options, "--", node, shlex.join(["/bin/sh", "-c", command])]


def login_command(node: str, command: str) -> list[str]:
    """Return the arguments that run a shell command on a node, by ssh unless it is this one."""
    if node.split(".")[0] in ("localhost", socket.gethostname().split(".")[0]):
        return ["/bin/sh", "-c", command]
    return ssh_command(node, command)


class Scheduler(ABC):
    """Holds all that envkit knows of one scheduler."""

    name: str
    """The value of a profile's `scheduler`, and the name of the generic profile."""
    title: str
    aliases: tuple[str, ...] = ()
    """Other names that users know it by, in lower case."""
    is_batch = True
    """Whether it has a queue, and nodes other than this machine."""
    variables: Variables
    dask: DaskCluster | None = None

    submit_command: str
    release_command: str
    """The command that releases a held job, without the job's id."""
    unreachable_pattern: str | None = None
    """Matches what its commands print when its server does not answer."""
    job_id_pattern: str
    job_id_example: str

    directive_prefix: str
    log_directive_pattern: str | None = None
    """Matches a directive that names the log."""
    first_lines: tuple[str, ...] = ()
    """What a script must do before anything else."""
    first_task = 0
    """The number of an array's first task."""
    gpu_requests: tuple[str, ...] = ()
    """The values that a profile's `jobs.gpu_request` can have."""
    sets_visible_devices = False
    """Whether it always sets CUDA_VISIBLE_DEVICES for a job that has GPUs."""
    queues_share_gpus = False
    """Whether GPUs belong to hosts, whichever queue leads to them, and not to partitions."""
    has_small_default_memory = False
    """Whether a job that asks for no memory may get too little to start a framework on a GPU."""
    starts_ranks = False
    """Whether `task_starter` reaches several nodes, and starts several tasks on one."""
    starts_tasks_from_file = False
    """Whether `task_starter` needs a directory that all nodes see, as $ENVKIT_JOB_FILES."""
    warns_early_by = 0
    """How many seconds too soon its warning of the time limit may come."""
    needed_by_ranks: tuple[str, ...] = ()
    """The subjects of the directives that a job with ranks relies on."""
    needed_by_requeue: tuple[str, ...] = ()
    only_for_batch: tuple[str, ...] = ()
    """The subjects of the directives that an interactive job cannot take."""

    # Finding the cluster

    def is_selected(self) -> bool:
        """Tell whether the user's variables choose this scheduler over others on the machine."""
        return False

    @abstractmethod
    def is_available(self) -> bool:
        """Tell whether it is set up here, without asking its server, which may be busy."""

    def cluster_name(self) -> str | None:
        """Ask the scheduler for the name of its cluster."""
        return None

    def survey(self, rules: Jobs) -> Survey | None:
        """Ask for the cluster's partitions, GPUs and resource names. Return None without an answer.

        `rules` has the profile's names for resources, if it has any.
        """
        return None

    def gpu_nodes(self, rules: Jobs) -> list[GpuNode]:
        """List the nodes that have GPUs. Raise without an answer."""
        return []

    # Writing a job

    def parse_gpu_feature(self, text: str) -> GpuKind | None:
        """Return the kind of GPU for a --gpu-type that is written in the scheduler's own terms."""
        return None

    def select_gpus(
        self, kinds: tuple[GpuKind, ...], partition: Partition, rules: Jobs
    ) -> tuple[tuple[GpuKind, ...], list[str]]:
        """Return those of a partition's `kinds` that one request can name, and warnings."""
        return (), []

    @abstractmethod
    def directives(self, job: Resources, rules: Jobs) -> list[str]:
        """List a job's directives, without their prefix."""

    def subjects_of(self, directive: str) -> set[str]:
        """Name what a directive decides, of the things that envkit's own directives do."""
        return set()

    def options_from_variables(self) -> dict[str, str]:
        """Return the fields of `JobOptions` for which the user's variables give a default."""
        return {}

    def overriding_variables(self, directives: Sequence[str]) -> list[str]:
        """List the user's variables that would undo one of a script's directives."""
        return []

    @property
    def number_word(self) -> str:
        """Return the shell word for the number of the job that a script runs in."""
        return f"${{{self.variables.job_id or '$'}}}"

    def task_starter(self, nodes: int, tasks_on_node: int, script: str) -> list[str]:
        """Return the shell words that start a job's tasks, and end all of them if one fails.

        `script` is job_ranks.py, quoted.
        """
        return []

    def directive_warnings(self, directives: Sequence[str], kinds: Sequence[GpuKind]) -> list[str]:
        """Warn about any of the user's directives that undo envkit's choice of GPUs."""
        return []

    def launcher(self, rules: Jobs) -> list[str]:
        """Return the shell words, already quoted, that a script puts before its command."""
        return []

    def dask_settings(self, job: Resources, rules: Jobs, memory: int) -> dict[str, object]:
        """Return the settings that only this scheduler's Dask class has."""
        return {}

    @abstractmethod
    def log_pattern(self, job: Resources, job_id: str) -> str:
        """Return the file name of a job's log, with `*` for an array's tasks."""

    def completed_id(self, typed: str, submitted: str) -> str:
        """Add to the id that the user typed what the submitted id has after its number."""
        return typed + submitted.removeprefix(split_id(submitted)[0])

    # Running a job

    @abstractmethod
    def check(self, script: Path, job: Resources | None = None) -> None:
        """Raise if the scheduler would refuse a script, or could never run it.

        `job` is what the script asks for, if envkit wrote it.
        """

    def rehearse(self, script: Path, job: Resources) -> None:
        """Check a script that will not be submitted, so that nothing else would find a fault."""
        self.check(script, job)

    @abstractmethod
    def submit(self, script: Path, job: Resources) -> str:
        """Submit a script, and return the job's id, with `;CLUSTER` if it went to another."""

    @abstractmethod
    def interactive_command(
        self, script: Path, job: Resources, rules: Jobs, *, has_terminal: bool
    ) -> list[str]:
        """Return the arguments that wait for resources, and run a script with this terminal."""

    @abstractmethod
    def status(self, job_id: str) -> JobStatus | None:
        """Return a job's status, or None if the scheduler does not know the job, or no longer."""

    @abstractmethod
    def runs(self, job_id: str) -> list[JobRun]:
        """Describe a job, or each task of an array, from the queue and from accounting."""

    def latest_job(self) -> QueuedJob | None:
        """Return the job that the user submitted last, in the past `RECENT_DAYS`."""
        return None

    def queued_jobs(self, *, everybody: bool) -> list[QueuedJob]:
        """List the user's jobs that have not ended, or everybody's. Raise without an answer."""
        return []

    @abstractmethod
    def cancel(self, job_id: str) -> None:
        """Cancel a job. One that has ended is no error."""

    @abstractmethod
    def command_on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        """Return the arguments that run a shell command on a node, beside a running job."""

    def variables_of_this_job(self) -> list[str]:
        """List what the job that envkit runs in has set, and another job must not inherit."""
        return []

    # For subclasses

    def _interactive_options(self, job: Resources, rules: Jobs) -> list[str]:
        """Turn a job's directives into the arguments of a command that runs it on a terminal."""
        options = []
        for directive in self.directives(job, rules):
            if self.subjects_of(directive).isdisjoint(self.only_for_batch):
                options += words_of(directive)
        return options

    def _status_of_ended(self, job_id: str) -> JobStatus | None:
        runs = self.runs(job_id)
        return JobStatus(*overall_state(runs)) if runs else None

    def _run_submit_command(self, job: Resources | None, *arguments: str | Path) -> process.Outcome:
        inherited = [*self.variables_of_this_job(), *(job.overruled if job else ())]
        variables = {name: value for name, value in os.environ.items() if name not in inherited}
        outcome = process.ask([self.submit_command, *arguments], COMMAND_TIMEOUT, variables)
        if outcome.status:
            if outcome.status == COMMAND_NOT_FOUND or self._is_unreachable(outcome):
                raise self._unreachable_error(outcome)
            raise self._refused_error(outcome)
        return outcome

    def _submitted_id(self, outcome: process.Outcome, line_pattern: str) -> str:
        # A site's submit filter may print lines of its own.
        ids = re.findall(line_pattern, outcome.output, re.M)
        if not ids:
            raise self._refused_error(outcome)
        return str(ids[-1])

    def _run_cancel_command(self, *command: str) -> None:
        outcome = process.ask(command, COMMAND_TIMEOUT)
        if self._is_unreachable(outcome):
            raise self._unreachable_error(outcome)

    def _is_unreachable(self, outcome: process.Outcome) -> bool:
        if outcome.timed_out:
            return True
        pattern = self.unreachable_pattern
        return bool(pattern and re.search(pattern, outcome.output))

    def _refused_error(self, outcome: process.Outcome) -> RefusedError:
        return RefusedError(
            f"{self.title} refused the job.",
            "Check --partition, --account, --qos, --gpus, --cpus, --mem and --time against "
            "`envkit site` and your site's limits. If its nodes are only down for now, --no-check "
            "queues it all the same.",
            outcome.tail(8),
        )

    def _unreachable_error(self, outcome: process.Outcome) -> EnvkitError:
        return EnvkitError(
            f"{self.title} does not answer here.",
            "Run this on the cluster's login node, or try again in a minute.",
            outcome.tail(3) or f"Its command {outcome.ending}.",
        )
