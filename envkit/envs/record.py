"""Read and write an environment's record."""

import datetime
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from envkit.compat.entry import Entry
from envkit.compat.platforms import X86, host_platform
from envkit.envs.prefix import NAME, PRIVATE, Prefix
from envkit.locks.lock import CondaPackage, Lock, Origin
from envkit.sites.profile import ModuleName
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically

FORMAT_VERSION = 4
RECORD = "record.json"
LOCK = "lock.toml"

KindName = Literal["conda", "venv", "target"]
CompatKey = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}\Z")]
VariableName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
# How `EnvRecord.planned` stores a constraint, and a conda spec.
CONSTRAINT_PREFIX = "-c "
CONDA_PREFIX = "--conda "
# In `CondaExtras`, stands for the build's path.
BUILD = "{build}"


class ModuleUse(msgspec.Struct, frozen=True, kw_only=True):
    """Records what an environment takes from the site's modules."""

    asked: tuple[ModuleName, ...]
    loaded: tuple[ModuleName, ...]
    """The modules that activation loads: full names, in order, with those that others load."""
    command: str
    """The module system's program, for a job that has not been told of one."""
    directories: tuple[str, ...] = msgspec.field(name="folders")
    """The entries of MODULEPATH that they came from."""
    cuda: bool
    framework: bool


class CondaExtras(msgspec.Struct, frozen=True, kw_only=True):
    """Records what activation does for conda packages beyond the entry's, and for build tools."""

    requested: tuple[str, ...]
    """The conda specs that the user asked for."""
    variables: dict[VariableName, str]
    paths: dict[VariableName, str]
    """The directories to put first on search paths."""
    has_build_tools: bool

    def at(self, build: Path) -> tuple[dict[str, str], dict[str, str]]:
        """Return the variables and the search paths for a build."""
        return (
            {name: text.replace(BUILD, str(build)) for name, text in self.variables.items()},
            {name: text.replace(BUILD, str(build)) for name, text in self.paths.items()},
        )


class EnvRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Describes an environment: where it is, and what it was made from."""

    version: int
    name: Annotated[str, msgspec.Meta(pattern=rf"^{NAME}\Z")]
    kind: KindName
    prefix: Annotated[str, msgspec.Meta(pattern="^/")]
    created: Annotated[datetime.datetime, msgspec.Meta(tz=True)]
    python: str
    interpreter: str | None
    """The machine's Python that it was built on. None if envkit fetched one."""
    requested: tuple[str, ...]
    entry: Entry
    """A copy, so that the environment outlives changes to the matrix."""
    sentinel_files: tuple[str, ...] = msgspec.field(default=(), name="vital")
    """A few files whose absence shows damage without reading the whole environment."""
    modules: ModuleUse | None = None
    planned: tuple[str, ...] = ()
    """`requested` as it was before resolving loosened any, and constraints after `-c `."""
    slim: bool = False
    compat_key: CompatKey | None = msgspec.field(default=None, name="shared")
    """If a group uses it: a hash of what their layers depend on."""
    base: "EnvRecord | None" = None
    """If it is a member's layer: the shared environment under it, as it was when adopted."""
    extras: CondaExtras | None = None
    packed: bool = False
    """Whether its packages are in one image."""

    @property
    def conda_specs(self) -> tuple[str, ...]:
        return self.extras.requested if self.extras else ()

    @property
    def is_for_other_machine(self) -> bool:
        """Tell whether this machine's processor cannot run it."""
        return self.entry.platform != host_platform()

    @property
    def has_build_tools(self) -> bool:
        return self.extras is not None and self.extras.has_build_tools

    @property
    def shared(self) -> bool:
        return self.compat_key is not None

    @property
    def constraints(self) -> list[str]:
        """List the constraints that it was made under."""
        lines = (line for line in self.planned if line.startswith(CONSTRAINT_PREFIX))
        return [line.removeprefix(CONSTRAINT_PREFIX) for line in lines]

    @property
    def is_overlay(self) -> bool:
        """Tell whether its framework is a module's or a shared environment's."""
        return self.has_module_framework or self.base is not None

    @property
    def compat_marker(self) -> str:
        """Name the file that shows that a shared environment's build still suits its layers."""
        return f"{PRIVATE}/fits-{(self.base or self).compat_key}"

    @property
    def has_lost_its_base(self) -> bool:
        return self.base is not None and not os.path.exists(self.base.path / self.compat_marker)

    @property
    def has_module_cuda(self) -> bool:
        return self.modules is not None and self.modules.cuda

    @property
    def has_module_framework(self) -> bool:
        return self.modules is not None and self.modules.framework

    @property
    def layout(self) -> Prefix:
        return Prefix(Path(self.prefix))

    @property
    def path(self) -> Path:
        return self.layout.environment(self.name)

    @property
    def missing(self) -> list[str]:
        """List the sentinel files that are gone."""
        return self.missing_in(self.path)

    def missing_in(self, build: Path) -> list[str]:
        """List the sentinel files that a build lacks."""
        try:
            # Opened once, so that the way to it is not looked up again for each file.
            directory = os.open(build, os.O_PATH | os.O_DIRECTORY)
        except OSError:
            return list(self.sentinel_files)
        try:
            return [
                file
                for file in self.sentinel_files
                if not os.access(file, os.F_OK, dir_fd=directory)
            ]
        finally:
            os.close(directory)

    @property
    def is_purged(self) -> bool:
        """Tell whether all the sentinel files are gone."""
        # A purge leaves links, and this one may lead to the machine's Python.
        return set(self.sentinel_files) - set(self.missing) <= {"bin/python"}


def read_record(directory: Path) -> EnvRecord:
    """Read the record in a directory."""
    return read_document(directory / RECORD, EnvRecord, newest=FORMAT_VERSION)


def write_record(directory: Path, record: EnvRecord) -> None:
    """Write a record into a directory."""
    write_atomically(directory / RECORD, as_json(record))


def oldest_version_of(record: EnvRecord) -> int:
    """Return the oldest format version that holds a record, for older envkits' sake."""
    if (record.base or record).packed or record.entry.platform != X86:
        return 4
    if record.extras or record.entry.is_derived or record.entry.conda_build:
        return 3
    return 2 if record.shared or record.slim or record.base else 1


def installed_conda_packages(record: EnvRecord, lock: Lock) -> list[CondaPackage]:
    """List a lock's conda packages, less Python's where the machine's Python was used."""
    return [each for each in lock.conda if each.role != "python" or not record.interpreter]


def with_origin(record: EnvRecord, lock: Lock) -> Lock:
    """Add to a lock what another account needs to make the same environment from it."""
    origin = Origin(
        kind=record.kind,
        modules=record.modules.asked if record.modules else (),
        has_module_cuda=record.has_module_cuda,
        has_module_framework=record.has_module_framework,
        entry=msgspec.json.encode(record.entry).decode(),
    )
    return msgspec.structs.replace(lock, origin=origin)
