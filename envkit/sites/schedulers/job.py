"""Define what the user asks of a job, and what the scheduler is then asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envkit.errors import UsageError
from envkit.sites.profile import WORD, GpuKind

LAUNCHES = ("none", "tasks", "torchrun", "workers")


@dataclass(frozen=True)
class JobOptions:
    """Holds a job's options as the user gave them. Whatever is None comes from the site."""

    gpus: int | None = None
    gpu_type: str | None = None
    cpus: int | None = None
    time: str | None = None
    memory: str | None = None
    memory_per_cpu: str | None = None
    partition: str | None = None
    qos: str | None = None
    account: str | None = None
    mail: str | None = None
    log_directory: str | None = None
    directives: Sequence[str] = ()
    nodes: int | None = None
    launch: str | None = None
    requeue: bool = False
    max_requeues: int | None = None
    save_time: str | None = None
    offline: bool = False


@dataclass(frozen=True)
class Ranks:
    """Lays out the processes of a job that uses several GPUs or nodes."""

    nodes: int
    launch: str
    """One of `LAUNCHES`."""
    on_node: int

    @property
    def tasks_on_node(self) -> int:
        """Count the processes that the scheduler starts on each node."""
        return self.on_node if self.launch == "tasks" else 1


@dataclass(frozen=True)
class Requeue:
    """Says how often a job may go back into the queue, and how long it has to save before."""

    most: int
    save_seconds: int


@dataclass(frozen=True)
class Resources:
    """Holds a job's complete request to the scheduler. GPUs, cores and memory are a node's."""

    name: str
    tasks: int
    """The number of an array's tasks, or 0 if it is not an array."""
    gpus: int
    kinds: tuple[GpuKind, ...]
    """The only kinds of GPU that it may get. Empty if any will do."""
    min_capability: str | None
    cpus: int
    seconds: int
    memory: int | None
    is_memory_per_cpu: bool
    """Whether it was stated for each core. `memory` is the whole job's all the same."""
    partition: str | None
    qos: str | None
    account: str | None
    mail: str | None
    log_directory: Path | None
    """None for the directory that the job is submitted from."""
    directives: tuple[str, ...]
    warnings: tuple[str, ...]
    only: tuple[int, ...] = ()
    """The tasks to run, counted from 0 and in order. Empty for all."""
    max_running: int | None = None
    """The most tasks that may run at once."""
    ranks: Ranks | None = None
    requeue: Requeue | None = None
    is_offline: bool = False
    node: str | None = None
    """The one node that it must run on."""
    overruled: tuple[str, ...] = ()
    """The user's variables that are kept from the scheduler, as they would undo the request."""

    @property
    def nodes(self) -> int:
        return self.ranks.nodes if self.ranks else 1


def checked_word(label: str, text: str | None) -> str | None:
    """Check text that goes into a directive, where a space or a newline would start another."""
    if text is None:
        return None
    if not re.fullmatch(WORD, text.strip()):
        raise UsageError(
            f"{text[:80]!r} cannot be a job's {label}.",
            "Use letters, digits and _ @ . : + / , = - only.",
        )
    return text.strip()
