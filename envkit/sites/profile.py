"""The format of a site profile."""

import datetime
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from envkit.compat.entry import Dotted, Table
from envkit.compat.gpus import Gpu, parse_gpu
from envkit.errors import UsageError, did_you_mean
from envkit.sites.units import parse_memory, parse_time
from envkit.sites.variables import expanded

FORMAT_VERSION = 1

# These go into directives and scripts as they are.
WORD = r"[A-Za-z0-9_][A-Za-z0-9_@.:+/,=-]{0,199}"
MODULE = r"[A-Za-z0-9_.][A-Za-z0-9_@.+/=-]{0,199}"
Word = Annotated[str, msgspec.Meta(pattern=rf"^{WORD}\Z")]
ModuleName = Annotated[str, msgspec.Meta(pattern=rf"^{MODULE}\Z")]
Line = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f\x7f]+\Z")]
Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
SchedulerName = Literal["slurm", "gridengine", "local"]

_CLOCKS = {
    "access": "were last read",
    "modification": "were last changed",
    "creation": "were created",
}


class Section(Table, frozen=True, kw_only=True, omit_defaults=True):
    def require_readable(self, parse: Callable[[str], int], *texts: str | None) -> None:
        try:
            for text in texts:
                if text is not None:
                    parse(text)
        except UsageError as error:
            # msgspec adds the key's place to a ValueError.
            raise ValueError(error.message.rstrip(".")) from error


class Storage(Section, frozen=True, kw_only=True):
    path: Line | tuple[Line, ...]
    """Of several, the first whose variables are set."""
    shared: bool = False
    """It belongs to a group, and each member gets a folder in it."""
    purge_days: Count | None = None
    purge_clock: Literal["access", "modification", "creation"] = "modification"

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.path,) if isinstance(self.path, str) else self.path

    @property
    def directory(self) -> Path | None:
        found = next(filter(None, map(expanded, self.spellings)), None)
        return Path(os.path.abspath(found)) if found else None

    @property
    def purge_rule(self) -> str:
        return f"deletes files {self.purge_days} days after they {_CLOCKS[self.purge_clock]}"


class GpuKind(Section, frozen=True, kw_only=True):
    model: Line
    type: Word | None = None
    """Slurm's GRES type, or the value of Grid Engine's resource for types."""
    constraint: Word | None = None
    """A Slurm feature that only its nodes have."""
    driver: Dotted | None = None

    @property
    def gpu(self) -> Gpu:
        return parse_gpu(self.model)

    @property
    def label(self) -> str:
        return self.type or self.constraint or self.model


class Qos(Section, frozen=True, kw_only=True):
    name: Word
    max_time: str | None = None
    max_tasks: Count | None = None

    def __post_init__(self) -> None:
        self.require_readable(parse_time, self.max_time)


class Partition(Section, frozen=True, kw_only=True):
    gpus: tuple[GpuKind, ...] = ()
    max_time: str | None = None
    qos: tuple[Qos, ...] = ()
    """A job gets the first that it fits."""
    implied: bool = False
    """The scheduler picks it from the rest of the request, so scripts do not name it."""
    must_choose: bool = False
    """A job must always say which kind of GPU it wants."""
    max_gpus: Count | None = None
    cpus_per_gpu: Count | None = None
    account: Line | None = None
    account_suffix: Annotated[str, msgspec.Meta(pattern=r"^(@\w+)?\Z")] = ""
    directives: tuple[Line, ...] = ()

    def __post_init__(self) -> None:
        self.require_readable(parse_time, self.max_time)


class Jobs(Section, frozen=True, kw_only=True):
    gpu_partition: Word | None = None
    cpu_partition: Word | None = None
    gpu_request: Literal["gres", "gpus", "whole", "per-core"] | None = None
    gpu_resource: Word | None = None
    gpu_type_resource: Word | None = None
    capability_resource: Word | None = None
    memory_resource: Word | None = None
    parallel_environment: Word | None = None
    cpus_per_gpu: Count = 2
    least_cpus: Count = 1
    strict_threads: bool = False
    """The site kills a job that keeps more cores busy than it was given."""
    memory: str | None = None
    memory_per_cpu: str | None = None
    time: str = "1h"
    account: Line | None = None
    qos: Word | None = None
    mail: Line | None = None
    logs: Line | None = None
    """A storage role, or a folder."""
    srun: bool = False
    login_shell: bool = False
    interface: Word | None = None
    directives: tuple[Line, ...] = ()

    def __post_init__(self) -> None:
        self.require_readable(parse_time, self.time)
        self.require_readable(parse_memory, self.memory, self.memory_per_cpu)


class Modules(Section, frozen=True, kw_only=True):
    purge: bool = False
    load: tuple[ModuleName, ...] = ()
    cuda: Literal["bundled", "modules"] = "bundled"


class Signs(Section, frozen=True, kw_only=True):
    """Any one of these shows that this is the site."""

    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()


class Site(Section, frozen=True, kw_only=True):
    version: int
    name: Word
    title: Line
    as_of: datetime.date | None = None
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    scheduler: SchedulerName
    prefix: tuple[str, ...] = ()
    """Storage roles for environments, best first."""
    kind: Literal["conda", "venv", "target"] | None = None
    home_is_read_only: bool = False
    recognise: Signs = Signs()
    storage: dict[str, Storage] = {}
    jobs: Jobs = Jobs()
    partition: dict[Word, Partition] = {}
    modules: Modules = Modules()

    def __post_init__(self) -> None:
        for role in self.prefix:
            if role not in self.storage:
                suggestion = did_you_mean(role, self.storage).strip()
                raise ValueError(
                    f"prefix names {role!r}, which has no [storage] table. {suggestion}"
                )
        ways = {"slurm": ("gres", "gpus"), "gridengine": ("whole", "per-core")}.get(self.scheduler)
        if ways and self.jobs.gpu_request not in (None, *ways):
            raise ValueError(f"for {self.scheduler}, gpu_request is {' or '.join(ways)}")

    @property
    def is_generic(self) -> bool:
        return self.name == self.scheduler

    @property
    def gpu_kinds(self) -> list[GpuKind]:
        return list(dict.fromkeys(kind for each in self.partition.values() for kind in each.gpus))
