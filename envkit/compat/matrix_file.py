"""Read a matrix file, and expand its releases into entries."""

import datetime
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from envkit.compat.entry import (
    Architectures,
    Dotted,
    Entry,
    Framework,
    GpuCode,
    Pin,
    PythonVersion,
    SomeArchitectures,
    Spec,
    Stack,
    Table,
)
from envkit.compat.platforms import ARM, Platform
from envkit.compat.versions import series
from envkit.errors import UsageError, did_you_mean
from envkit.system.documents import read_document

FORMAT_VERSION = 1
MAX_RELEASES = 1000
MAX_PINS = 100
MAX_NOTES = 100
MAX_PIN_CHARACTERS = 500

T = TypeVar("T")


class CpuWheel(Table, frozen=True, kw_only=True):
    """Describe a release's wheel for the CPU: the `[release.cpu]` table."""

    package: Spec


class GpuWheel(GpuCode, frozen=True, kw_only=True):
    """Describe a release's wheel for GPUs: the `[release.gpu]` table."""

    package: Spec
    stack: str
    conda_build: Spec | None = None
    notes: tuple[str, ...] = ()


class ArmWheels(Table, frozen=True, kw_only=True):
    """Says how a release's wheels for linux-aarch64 differ: the `[release.arm]` table."""

    glibc: Dotted
    cpu_package: Spec | None = None
    native: SomeArchitectures | None = None
    """Without it, the release has no build for GPUs there."""
    ptx: Architectures = ()
    cudnn_native: SomeArchitectures | None = None


class Release(Table, frozen=True, kw_only=True):
    """Describe a framework release, which gives one entry for each of its wheels."""

    framework: str = "tensorflow"
    version: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,4}(\.[0-9]{1,4}){2}$")]
    label: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z][A-Za-z0-9]{0,19}$")] | None = None
    """Added to the entries' names, so that a lab's variant can stand beside the shipped one."""
    pythons: tuple[PythonVersion, ...]
    python: PythonVersion
    glibc: Dotted
    as_of: datetime.date | None = None
    pins: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_PINS)] = ()
    notes: tuple[str, ...] = ()
    cpu: CpuWheel | None = None
    gpu: GpuWheel | None = None
    arm: ArmWheels | None = None


class MatrixFile(Table, frozen=True, kw_only=True):
    """Hold the tables of a matrix file, as docs/formats.md describes them."""

    version: int
    framework: dict[str, Framework] = {}
    stack: dict[str, Stack] = {}
    pin: dict[str, Pin] = {}
    release: Annotated[tuple[Release, ...], msgspec.Meta(max_length=MAX_RELEASES)] = ()

    def merged_with(self, earlier: "MatrixFile") -> "MatrixFile":
        """Add an earlier file's frameworks, stacks and pins, so that releases can name them."""
        return msgspec.structs.replace(
            self,
            framework=earlier.framework | self.framework,
            stack=earlier.stack | self.stack,
            pin=earlier.pin | self.pin,
        )


def read_matrix_file(path: Path) -> MatrixFile:
    """Read and validate a matrix file."""
    matrix = read_document(path, MatrixFile, newest=FORMAT_VERSION)
    # Each release that names a pin or a stack gets a copy of these.
    has_long_pin = any(len(pin.requirement) > MAX_PIN_CHARACTERS for pin in matrix.pin.values())
    if has_long_pin or any(len(stack.notes) > MAX_NOTES for stack in matrix.stack.values()):
        raise UsageError(
            f"{path} is past the limit of {MAX_PIN_CHARACTERS} characters in a pin, "
            f"or of {MAX_NOTES} notes in a stack.",
            "Shorten it.",
        )
    return matrix


def entries_in(matrix: MatrixFile, path: Path, locks: Path, platform: Platform) -> Iterator[Entry]:
    """Yield a platform's entries of the file read from `path`. Their locks are under `locks`."""
    seen = set()
    for release in matrix.release:
        for entry in _entries(release, matrix, f"{path}: release {release.version}", locks):
            if entry.name in seen:
                raise UsageError(
                    f"{path} defines {entry.name} twice.", "Remove one, or give it a label."
                )
            seen.add(entry.name)
            if platform != ARM:
                yield entry
            elif release.arm and (release.arm.native or not entry.is_gpu):
                yield on_arm(entry, release.arm)


def on_arm(entry: Entry, arm: ArmWheels) -> Entry:
    """Return an entry with the facts of its wheels for linux-aarch64."""
    replace = msgspec.structs.replace
    entry = replace(entry, platform=ARM, glibc=arm.glibc)
    if not entry.code or not entry.stack:
        return replace(entry, package=arm.cpu_package or entry.package)
    return replace(
        entry,
        code=replace(entry.code, native=arm.native, ptx=arm.ptx, mostly_ptx=()),
        stack=replace(entry.stack, cudnn_native=arm.cudnn_native or entry.stack.cudnn_native),
    )


def _entries(release: Release, matrix: MatrixFile, where: str, locks: Path) -> Iterator[Entry]:
    def look_up(kind: str, name: str, tables: Mapping[str, T]) -> T:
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
    framework = look_up("framework", release.framework, matrix.framework)
    short_version = series(release.version)
    pins = tuple(
        msgspec.structs.replace(pin, requirement=pin.requirement.replace("{series}", short_version))
        for pin in (look_up("pin", name, matrix.pin) for name in release.pins)
    )
    label = f"-{release.label.lower()}" if release.label else ""
    for device, wheel in (("gpu", release.gpu), ("cpu", release.cpu)):
        if wheel is None:
            continue
        code, stack, conda_build, notes = None, None, None, release.notes
        if isinstance(wheel, GpuWheel):
            code = msgspec.convert(wheel, GpuCode, from_attributes=True)
            stack = look_up("stack", wheel.stack, matrix.stack)
            conda_build = wheel.conda_build
            notes += wheel.notes + stack.notes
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
            notes=notes,
            code=code,
            stack=stack,
            locks=str(locks),
            conda_build=conda_build,
        )
