"""Define a matrix entry and its parts."""

import datetime
import re
from typing import Annotated

import msgspec

from envkit.compat.platforms import X86, Platform
from envkit.compat.versions import DOTTED, series
from envkit.errors import EnvkitError

Dotted = Annotated[str, msgspec.Meta(pattern=DOTTED)]
PythonVersion = Annotated[str, msgspec.Meta(pattern=r"^3\.[0-9]{1,2}$")]
# One line of a requirements file, and not an option.
Spec = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_][ -~]*\Z")]
Architectures = tuple[Annotated[int, msgspec.Meta(ge=10, le=999)], ...]
"""Compute capabilities without the dot: 70 is 7.0, 120 is 12.0."""
SomeArchitectures = Annotated[Architectures, msgspec.Meta(min_length=1)]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base a TOML table on this class to make it frozen and to reject unknown keys."""


class Pin(Table, frozen=True, kw_only=True):
    """Constrain a package that a release needs in a particular version."""

    requirement: Spec
    reason: str
    install: bool = False
    """Whether to install the package even when nothing depends on it."""


class Framework(Table, frozen=True, kw_only=True):
    """Describe what all releases of a framework have in common."""

    title: str
    short: Annotated[str, msgspec.Meta(pattern=r"^[a-z]+$")]
    probe: str
    distributions: tuple[str, ...]
    """The names that the framework is published under. An environment holds exactly one."""
    variables_with: dict[str, dict[str, str]] = {}
    """Variables that activation sets when the user asks for a package."""


class Stack(Table, frozen=True, kw_only=True):
    """Describe the CUDA and cuDNN that an environment is installed with."""

    cuda: Dotted
    cudnn: Dotted
    cudnn_native: SomeArchitectures
    newer_gpus_fail: bool = False
    """The libraries break on GPUs without native code, even where they carry PTX."""
    conda: tuple[Spec, ...] = ()
    conda_alone: tuple[Spec, ...] = ()
    """Conda packages installed without their dependencies."""
    wheels: tuple[Spec, ...] = ()
    """Exact pins, installed without their dependencies."""
    libraries: tuple[str, ...] = ()
    """Sonames that CUDA's own libraries open at run time."""
    ptxas: Dotted | None = None
    driver_stub: str | None = None
    """A stub of libcuda in the conda prefix, for a wheel that cannot import without a driver."""
    notes: tuple[str, ...] = ()

    @property
    def is_installable(self) -> bool:
        return bool(self.conda or self.wheels)


class GpuCode(Table, frozen=True, kw_only=True):
    """Describe the CUDA, cuDNN and GPU architectures that a wheel was compiled for."""

    cuda: Dotted
    cudnn: Dotted
    native: SomeArchitectures
    ptx: Architectures
    mostly_ptx: Architectures = ()
    """Native architectures for which most kernels are nevertheless only PTX."""
    sonames: tuple[str, ...]


class Entry(Table, frozen=True, kw_only=True, omit_defaults=True):
    """Describe one row of the matrix: a framework release, for GPUs or for the CPU."""

    name: str
    framework: Framework
    version: str
    package: str
    pythons: tuple[str, ...]
    python: str
    glibc: str
    as_of: datetime.date | None
    pins: tuple[Pin, ...]
    notes: tuple[str, ...]
    code: GpuCode | None
    stack: Stack | None
    locks: str
    """The directory that holds `NAME/lock.toml`."""
    is_derived: bool = False
    """Whether it was made on demand from another release's entry, and so was never verified."""
    local_version: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9.]*\Z")] = ""
    """For a build from the framework's own index: the `cu118` of `2.1.0+cu118`."""
    conda_build: Spec | None = None
    """For a build from conda-forge: the pattern of its build string, like `cuda112*`."""
    platform: Platform = X86

    @property
    def is_gpu(self) -> bool:
        return self.stack is not None

    @property
    def is_installable(self) -> bool:
        return self.stack is None or self.stack.is_installable

    @property
    def title(self) -> str:
        return f"{self.framework.title} {self.version}"

    @property
    def family(self) -> str:
        """Return the name without its release, like `tf-gpu`, which selects the newest."""
        return re.sub(r"-[0-9.]+-", "-", self.name, count=1)

    @property
    def series_name(self) -> str:
        """Return the name of its minor release's entry, like `torch-2.5-gpu`."""
        return self.family.replace("-", f"-{series(self.version)}-", 1)

    @property
    def exact_name(self) -> str:
        """Return a name that `create` takes for this very release, like `torch-2.5.0-gpu`."""
        if not self.is_derived:
            return self.name
        return self.family.replace("-", f"-{self.version}-", 1)

    @property
    def pin(self) -> str:
        """Return the requirement for this build of the framework."""
        local = f"+{self.local_version}" if self.local_version else ""
        return f"{self.package}=={self.version}{local}"

    @property
    def libraries(self) -> tuple[str, ...]:
        """List the sonames of the CUDA libraries that must load. A CPU entry has none."""
        if not self.code or not self.stack:
            return ()
        return (*self.code.sonames, *self.stack.libraries)

    def with_cuda(self, stack: Stack | None) -> "Entry":
        """Return a copy of the entry with another CUDA and cuDNN, such as a site's modules."""
        return msgspec.structs.replace(self, stack=stack)


class UnusableEntryError(EnvkitError):
    """Say that an entry cannot be installed, or does not run on the user's nodes."""

    def __init__(self, entry: Entry, message: str, hint: str, detail: str = "") -> None:
        super().__init__(message, hint, detail)
        self.entry = entry
