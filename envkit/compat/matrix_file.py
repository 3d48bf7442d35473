"""The format of a matrix file, and turning its releases into entries."""

import datetime
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from envkit.compat.entry import (
    Dotted,
    Entry,
    Framework,
    GpuCode,
    Pin,
    PythonVersion,
    Spec,
    Stack,
    Table,
)
from envkit.compat.versions import series
from envkit.errors import UsageError, did_you_mean
from envkit.system.documents import read_document

FORMAT_VERSION = 1

T = TypeVar("T")


class CpuWheel(Table, frozen=True, kw_only=True):
    package: Spec


class GpuWheel(GpuCode, frozen=True, kw_only=True):
    package: Spec
    stack: str
    notes: tuple[str, ...] = ()


class Release(Table, frozen=True, kw_only=True):
    framework: str = "tensorflow"
    version: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){2}$")]
    label: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z][A-Za-z0-9]{0,19}$")] | None = None
    """Added to the entries' names, so that a lab's variant can stand beside the shipped one."""
    pythons: tuple[PythonVersion, ...]
    python: PythonVersion
    glibc: Dotted
    as_of: datetime.date | None = None
    pins: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    cpu: CpuWheel | None = None
    gpu: GpuWheel | None = None


class MatrixFile(Table, frozen=True, kw_only=True):
    version: int
    framework: dict[str, Framework] = {}
    stack: dict[str, Stack] = {}
    pin: dict[str, Pin] = {}
    release: tuple[Release, ...] = ()

    def over(self, earlier: "MatrixFile") -> "MatrixFile":
        """This file's releases, with the named tables of both files."""
        return msgspec.structs.replace(
            self,
            framework=earlier.framework | self.framework,
            stack=earlier.stack | self.stack,
            pin=earlier.pin | self.pin,
        )


def read_matrix_file(path: Path) -> MatrixFile:
    return read_document(path, MatrixFile, newest=FORMAT_VERSION)


def entries_in(matrix: MatrixFile, path: Path, locks: Path) -> Iterator[Entry]:
    seen = set()
    for release in matrix.release:
        for entry in _entries(release, matrix, f"{path}: release {release.version}", locks):
            if entry.name in seen:
                raise UsageError(
                    f"{path} defines {entry.name} twice.", "Remove one, or give it a label."
                )
            seen.add(entry.name)
            yield entry


def _entries(release: Release, matrix: MatrixFile, where: str, locks: Path) -> Iterator[Entry]:
    def named(kind: str, name: str, tables: Mapping[str, T]) -> T:
        if name not in tables:
            raise UsageError(
                f"{where} names the {kind} {name!r}, which is not defined.",
                f'{did_you_mean(name, tables)}Define it in a [{kind}."{name}"] table.',
            )
        return tables[name]

    if release.python not in release.pythons:
        raise UsageError(f"{where} has python {release.python} outside its pythons.", "Add it.")
    if not release.cpu and not release.gpu:
        raise UsageError(f"{where} has no wheel.", "Add a [release.gpu] or [release.cpu] table.")
    framework = named("framework", release.framework, matrix.framework)
    short_version = series(release.version)
    pins = tuple(
        msgspec.structs.replace(pin, requirement=pin.requirement.replace("{series}", short_version))
        for pin in (named("pin", name, matrix.pin) for name in release.pins)
    )
    label = f"-{release.label.lower()}" if release.label else ""
    for device, wheel in (("gpu", release.gpu), ("cpu", release.cpu)):
        if wheel is None:
            continue
        gpu = wheel if isinstance(wheel, GpuWheel) else None
        stack = named("stack", gpu.stack, matrix.stack) if gpu else None
        yield Entry(
            name=f"{framework.short}-{short_version}-{device}{label}",
            framework=framework,
            version=release.version,
            package=wheel.package,
            pythons=release.pythons,
            python=release.python,
            glibc=release.glibc,
            as_of=release.as_of,
            pins=pins,
            notes=release.notes + (gpu.notes + stack.notes if gpu and stack else ()),
            code=msgspec.convert(gpu, GpuCode, from_attributes=True) if gpu else None,
            stack=stack,
            locks=str(locks),
        )
