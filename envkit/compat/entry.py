"""One matrix entry, and the parts that it is made of."""

import datetime
from typing import Annotated

import msgspec

from envkit.compat.versions import DOTTED, series

Dotted = Annotated[str, msgspec.Meta(pattern=DOTTED)]
PythonVersion = Annotated[str, msgspec.Meta(pattern=r"^3\.[0-9]{1,2}$")]
# One line of a requirements file, and not an option.
Spec = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_][ -~]*\Z")]
Architectures = tuple[Annotated[int, msgspec.Meta(ge=10, le=999)], ...]
"""Compute capabilities without the dot: 70 is 7.0, 120 is 12.0."""
SomeArchitectures = Annotated[Architectures, msgspec.Meta(min_length=1)]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a matrix file."""


class Pin(Table, frozen=True, kw_only=True):
    requirement: Spec
    reason: str
    install: bool = False
    """Install it even when nothing depends on it."""


class Framework(Table, frozen=True, kw_only=True):
    title: str
    short: Annotated[str, msgspec.Meta(pattern=r"^[a-z]+$")]
    probe: str
    distributions: tuple[str, ...]
    """Every name that it is published under. An environment holds exactly one."""
    variables_with: dict[str, dict[str, str]] = {}
    """Variables that activation sets when the user asks for a package."""


class Stack(Table, frozen=True, kw_only=True):
    """The CUDA and cuDNN that an environment gets."""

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
    """Sonames that CUDA's own libraries load late."""
    ptxas: Dotted | None = None
    driver_stub: str | None = None
    """A stand-in for libcuda in the conda prefix, for a build that cannot import without one."""
    notes: tuple[str, ...] = ()

    @property
    def is_installable(self) -> bool:
        return bool(self.conda or self.wheels)


class GpuCode(Table, frozen=True, kw_only=True):
    """What a GPU wheel was compiled against and for."""

    cuda: Dotted
    cudnn: Dotted
    native: SomeArchitectures
    ptx: Architectures
    mostly_ptx: Architectures = ()
    """Native architectures for which most kernels are nevertheless only PTX."""
    sonames: tuple[str, ...]


class Entry(Table, frozen=True, kw_only=True):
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
    """The folder that holds this entry's lock folder."""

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
        """The name that stands for the newest of its kind, like `tf-gpu`."""
        return self.name.replace(f"-{series(self.version)}-", "-", 1)

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*self.code.sonames, *self.stack.libraries) if self.code and self.stack else ()
