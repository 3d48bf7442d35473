"""Define the format of a site profile."""

import datetime
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from envkit.compat.entry import Dotted, Table
from envkit.compat.gpus import Gpu, gigabytes_in, parse_gpu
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
VariableName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}\Z")]
Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
# The schedulers import this module, so `loading.py` checks that one of them has the name.
SchedulerName = Word

_PURGE_CLOCK_TEXTS = {
    "access": "were last read",
    "modification": "were last changed",
    "creation": "were created",
}


class Section(Table, frozen=True, kw_only=True, omit_defaults=True):
    """Is the base of a profile's tables, which are written without their defaults."""

    def require_parsable(self, parse: Callable[[str], int], *texts: str | None) -> None:
        """Raise a validation error unless each text that is given can be parsed."""
        try:
            for text in texts:
                if text is not None:
                    parse(text)
        except UsageError as error:
            # msgspec adds the key's place to a ValueError.
            raise ValueError(error.message.rstrip(".")) from error


class Storage(Section, frozen=True, kw_only=True):
    """Describes one of a site's storage areas."""

    path: Line | tuple[Line, ...]
    """A directory, or several, of which the first whose variables are set is used."""
    shared: bool = False
    """Whether it belongs to a group, and each member gets a directory in it."""
    purge_days: Count | None = None
    purge_clock: Literal["access", "modification", "creation"] = "modification"

    @property
    def spellings(self) -> tuple[str, ...]:
        """Return the paths as the profile has them, with their variables."""
        return (self.path,) if isinstance(self.path, str) else self.path

    @property
    def directory(self) -> Path | None:
        """Return the directory for this user, or None if its variables are not set."""
        found = next(filter(None, map(expanded, self.spellings)), None)
        return Path(os.path.abspath(found)) if found else None

    @property
    def purge_rule(self) -> str:
        """Describe the purge, in words that follow the site's name."""
        event = _PURGE_CLOCK_TEXTS[self.purge_clock]
        return f"deletes files {self.purge_days} days after they {event}"


class GpuKind(Section, frozen=True, kw_only=True):
    """Describes a kind of GPU, and how a job asks for it."""

    model: Line
    type: Word | None = None
    """Slurm's GRES type, or the value of Grid Engine's or PBS's resource for types."""
    constraint: Word | None = None
    """A Slurm feature that only its nodes have."""
    driver: Dotted | None = None
    gigabytes: Count | None = None
    """Its memory, where none of its names says it."""

    @property
    def stated_gigabytes(self) -> int | None:
        names = filter(None, (self.type, self.constraint, self.model))
        return self.gigabytes or next(filter(None, map(gigabytes_in, names)), None)

    @property
    def gpu(self) -> Gpu:
        return parse_gpu(self.model)

    @property
    def label(self) -> str:
        """Return the name by which --gpu-type selects exactly this kind."""
        return self.type or self.constraint or self.model


class Qos(Section, frozen=True, kw_only=True):
    """Describes a quality of service, and its limits."""

    name: Word
    max_time: str | None = None
    max_tasks: Count | None = None

    def __post_init__(self) -> None:
        self.require_parsable(parse_time, self.max_time)


class Partition(Section, frozen=True, kw_only=True):
    """Describes a partition or queue, and its limits."""

    gpus: tuple[GpuKind, ...] = ()
    max_time: str | None = None
    qos: tuple[Qos, ...] = ()
    """A job gets the first QOS that it fits."""
    implied: bool = False
    """Whether the scheduler picks it from the rest of the request, so scripts do not name it."""
    must_choose: bool = False
    """Whether a job must always say which kind of GPU it wants."""
    max_gpus: Count | None = None
    max_nodes: Count | None = None
    cpus_per_gpu: Count | None = None
    account: Line | None = None
    account_suffix: Annotated[str, msgspec.Meta(pattern=r"^(@\w+)?\Z")] = ""
    directives: tuple[Line, ...] = ()
    rules_of: Word | None = None
    """Set by envkit: the partition whose rules were taken, as the profile lacks this one."""

    def __post_init__(self) -> None:
        self.require_parsable(parse_time, self.max_time)


class Jobs(Section, frozen=True, kw_only=True):
    """Holds a site's rules and defaults for jobs."""

    gpu_partition: Word | None = None
    short_gpu_partition: Word | None = None
    """Takes the GPU jobs that fit its time, unless the user names another."""
    cpu_partition: Word | None = None
    gpu_request: Word | None = None
    """How to ask for GPUs: one of the scheduler's `gpu_requests`."""
    gpu_resource: Word | None = None
    gpu_type_resource: Word | None = None
    capability_resource: Word | None = None
    capability_form: Word = "7.0"
    """How that resource writes capability 7.0, such as `70` or `compute_70`."""
    memory_resource: Word | None = None
    memory_is_per_job: bool | None = None
    """Whether Grid Engine counts that resource once, and not for each slot."""
    memory_follows_cpus: bool = False
    """Whether a job cannot ask for memory, and gets its cores' share."""
    chunk: tuple[Word, ...] = ()
    """Further resources for each of PBS's chunks."""
    account_option: Literal["-A", "-P"] = "-A"
    needs_account: bool = False
    parallel_environment: Word | None = None
    cpus_per_gpu: Count = 2
    least_cpus: Count = 1
    strict_threads: bool = False
    """Whether the site kills a job that keeps more cores busy than it was given."""
    memory: str | None = None
    memory_per_cpu: str | None = None
    time: str = "1h"
    account: Line | None = None
    qos: Word | None = None
    mail: Line | None = None
    logs: Line | None = None
    """A storage role, or a directory."""
    srun: bool = False
    login_shell: bool = False
    interface: Word | None = None
    max_nodes: Count | None = None
    rank_variables: dict[VariableName, Line] = {}
    """Variables for a job with ranks, such as NCCL's, unless the user has set them."""
    rank_setup: tuple[Line, ...] = ()
    """Shell lines that such a job runs before it starts its ranks."""
    directives: tuple[Line, ...] = ()

    def __post_init__(self) -> None:
        self.require_parsable(parse_time, self.time)
        self.require_parsable(parse_memory, self.memory, self.memory_per_cpu)
        if not self.capability_form.endswith(("7.0", "70")):
            raise ValueError("capability_form is how the site writes 7.0, like 70 or compute_70")

    def capability_request(self, capability: str | None) -> list[str]:
        """Return the resource that asks for at least a capability, if the site has one."""
        if not self.capability_resource or not capability:
            return []
        if self.capability_form.endswith("70"):
            value = self.capability_form.removesuffix("70") + capability.replace(".", "")
        else:
            value = self.capability_form.removesuffix("7.0") + capability
        return [f"{self.capability_resource}={value}"]


class Modules(Section, frozen=True, kw_only=True):
    """Holds a site's defaults for environment modules."""

    purge: bool = False
    load: tuple[ModuleName, ...] = ()
    cuda: Literal["bundled", "modules"] = "bundled"


class Recognition(Section, frozen=True, kw_only=True):
    """Lists the signs of a site. Any one of them identifies it."""

    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()


class Mirrors(Section, frozen=True, kw_only=True):
    """Says where packages come from, for users whose own settings do not."""

    pypi: Line | None = None
    """An index's URL, or its directory."""
    conda: Line | None = None
    """The URL or directory that has conda-forge, and any other channel, below it."""
    files: Line | None = None
    """A directory of package files, which are taken from there and not downloaded."""


class Site(Section, frozen=True, kw_only=True):
    """Describes a cluster: its scheduler, storage, partitions and modules."""

    version: int
    name: Word
    title: Line
    as_of: datetime.date | None = None
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    scheduler: SchedulerName
    successor: Word | None = None
    """The profile that takes this one's place where its scheduler is found."""
    prefix: tuple[str, ...] = ()
    """Storage roles for environments, best first."""
    kind: Literal["conda", "venv", "target"] | None = None
    packed: bool = False
    """Whether environments are packed, unless the user says otherwise."""
    home_is_read_only: bool = False
    nodes_are_offline: bool = False
    login_host: Word | None = None
    """The name that users give ssh."""
    support: Line | None = None
    """The help desk's address."""
    published: tuple[Line, ...] = ()
    """Prefixes whose shared environments every user can name."""
    variables: dict[VariableName, Line] = {}
    """Variables for jobs and for downloads, such as a proxy's, unless the user has set them."""
    mirrors: Mirrors = Mirrors()
    recognise: Recognition = Recognition()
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

    @property
    def is_generic(self) -> bool:
        """Tell whether this is a scheduler's profile for any cluster."""
        return self.name == self.scheduler

    @property
    def gpu_kinds(self) -> list[GpuKind]:
        """List the kinds of GPU in all partitions, each once."""
        return list(dict.fromkeys(kind for each in self.partition.values() for kind in each.gpus))
