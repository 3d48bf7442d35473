"""What envkit needs of a scheduler."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from envkit.errors import EnvkitError
from envkit.sites.profile import Jobs
from envkit.sites.schedulers.job import Resources
from envkit.system.process import Outcome

ANSWER_SECONDS = 120

State = Literal["waiting", "held", "stuck", "running", "done", "failed", "killed", "timed-out"]
ENDED = ("done", "failed", "killed", "timed-out")


class RefusedError(EnvkitError):
    """The scheduler answered, and said no."""


@dataclass(frozen=True)
class JobStatus:
    state: State
    """`held` waits for a person. `stuck` can never start."""
    reason: str = ""
    nodes: tuple[str, ...] = ()
    marks: dict[str, str] = field(default_factory=dict)
    """Variables that its processes have, and no other job's or task's."""


class Scheduler(Protocol):
    title: str
    marker: str
    cores_variable: str | None
    task_variable: str | None
    first_task: int
    release_command: str
    log_directive: str
    """A pattern for a directive that names the log."""

    def directives(self, job: Resources, rules: Jobs) -> list[str]: ...

    def log_pattern(self, job: Resources, job_id: str) -> str:
        """The log's name, with `*` for an array's tasks."""

    def check(self, script: Path) -> None:
        """Raise if the scheduler would refuse it, or could never run it."""

    def submit(self, script: Path, job: Resources) -> str: ...

    def status(self, job_id: str) -> JobStatus | None:
        """None if the scheduler does not know the job, or no longer."""

    def cancel(self, job_id: str) -> None: ...

    def on_node(self, status: JobStatus, node: str, command: str) -> list[str]:
        """The words that run a shell command beside the job."""


def refusal(title: str, outcome: Outcome) -> EnvkitError:
    if outcome.status == 127 or outcome.timed_out:
        return scheduler_unreachable(title, outcome)
    return RefusedError(
        f"{title} refused the job.",
        "Check --partition, --account, --qos, --gpus, --cpus, --mem and --time against "
        "`envkit site` and your site's limits. If its nodes are only down for now, --no-check "
        "queues it all the same.",
        outcome.tail(8),
    )


def scheduler_unreachable(title: str, outcome: Outcome) -> EnvkitError:
    return EnvkitError(
        f"{title} does not answer here.",
        "Run this on the cluster's login node, or try again in a minute.",
        outcome.tail(3) or f"Its command {outcome.ending}.",
    )
