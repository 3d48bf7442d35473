"""What is known of other packages: their names, their systems, and the framework that they fit."""

import functools
from fnmatch import fnmatchcase
from typing import TypeVar

from packaging.specifiers import SpecifierSet

from envkit.compat.data import shipped
from envkit.compat.entry import Dotted, Entry, Spec, Table
from envkit.compat.versions import is_older, numbers, series
from envkit.system.documents import read_document, read_tables

FORMAT_VERSION = 1
BOUNDS_FILE = "requires.toml"
CONDA_PYTHON_FILE = "conda-python.txt"

T = TypeVar("T")


class Unwanted(Table, frozen=True, kw_only=True):
    names: tuple[str, ...]
    """Patterns."""
    but: tuple[str, ...] = ()
    reason: str
    is_supplied: bool = False
    """The entry's lock has it, or what stands for it."""
    only_from_conda: bool = False

    def covers(self, name: str) -> bool:
        return name not in self.but and _matches(name, self.names)


class Companion(Table, frozen=True, kw_only=True):
    """A package that works with only some releases, and does not say so in its metadata."""

    fits: dict[Dotted, str]
    """From each release on, the versions that work. `none`: none does. `{series}` is filled in."""
    needs: dict[Dotted, tuple[Spec, ...]] = {}
    """From each release on, what else it must have."""


class Breakage(Table, frozen=True, kw_only=True):
    package: str
    cause: str
    """Its id among the doctor's causes."""
    versions: dict[Dotted, str]
    """From each release on, those that break it. `{series}` is filled in."""


class GpuFault(Table, frozen=True, kw_only=True):
    """Releases that fail on GPUs for which they have PTX and no native code."""

    releases: tuple[Dotted, Dotted]
    """The first and the last."""
    capabilities: tuple[Dotted, ...]
    only_with_old_ptxas: bool = False
    reason: str


class Ecosystem(Table, frozen=True, kw_only=True):
    aliases: tuple[str, ...] = ()
    """Patterns for the framework's builds for other systems, and its nightlies."""
    parts: tuple[str, ...] = ()
    """Patterns for the further packages that it consists of."""
    cuda_pin: str | None = None
    """A package whose version is that of the CUDA that a project chose for it."""
    witnesses: tuple[str, ...] = ()
    """Packages that are released with it, under its version."""
    implied_by: tuple[str, ...] = ()
    fragile: tuple[str, ...] = ()
    """Its dependencies that pip may not move."""
    rivals: tuple[str, ...] = ()
    """Patterns for other frameworks, which would share its CUDA libraries."""
    companion: dict[str, Companion] = {}
    breakage: tuple[Breakage, ...] = ()
    gpu_fault: tuple[GpuFault, ...] = ()
    module: str | None = None
    """What a program imports, if that is not the title."""
    xla_from: Dotted | None = None
    only_xla_from: Dotted | None = None
    """From then on it trains through XLA unasked."""
    has_own_keras: bool = True
    """Otherwise that step runs only where Keras 3 is installed."""
    variables: dict[str, str] = {}
    """Set on activation, unless the user has. `{cache}` is the prefix's."""
    takes_module_cuda: bool = True
    needs_avx_from: Dotted | None = None
    heeds_thread_variables_from: Dotted = "0.0"


class Rules(Table, frozen=True, kw_only=True):
    version: int
    conda_python: tuple[str, ...]
    rename: dict[str, str]
    conda_rename: dict[str, str]
    pins_cuda_from: dict[str, Dotted]
    unwanted: tuple[Unwanted, ...]
    ecosystem: dict[str, Ecosystem]


@functools.cache
def rules() -> Rules:
    return read_document(shipped("matrices") / "packages.toml", Rules, newest=FORMAT_VERSION)


def is_conda_python(name: str) -> bool:
    return name in _conda_python_names() or _matches(name, rules().conda_python)


@functools.cache
def _conda_python_names() -> frozenset[str]:
    return frozenset((shipped("matrices") / CONDA_PYTHON_FILE).read_text().splitlines()[1:])


def ecosystem_of(entry: Entry) -> Ecosystem:
    """A lab's own framework is taken to be like TensorFlow."""
    empty = Ecosystem(needs_avx_from="0.0", xla_from="0.0")
    return rules().ecosystem.get(entry.framework.short, empty)


def is_framework(name: str, entry: Entry) -> bool:
    patterns = (*entry.framework.distributions, *ecosystem_of(entry).aliases)
    return is_part(name, entry) or _matches(name, patterns)


def is_part(name: str, entry: Entry) -> bool:
    return _matches(name, ecosystem_of(entry).parts)


def implies(name: str, entry: Entry) -> bool:
    return _matches(name, ecosystem_of(entry).implied_by)


def is_rival(name: str, entry: Entry) -> bool:
    return _matches(name, ecosystem_of(entry).rivals)


def has_release(entry: Entry, release: str) -> bool:
    """Whether the shipped matrix has that release of its framework."""
    return release in map(series, _bounds().get(entry.framework.short, {}))


def uses_xla(entry: Entry) -> bool:
    """And so needs ptxas and libdevice."""
    return _has_reached(entry, ecosystem_of(entry).xla_from)


def needs_xla(entry: Entry) -> bool:
    return _has_reached(entry, ecosystem_of(entry).only_xla_from)


def needs_avx(entry: Entry) -> bool:
    return _has_reached(entry, ecosystem_of(entry).needs_avx_from)


def bounds_of(entry: Entry) -> list[str]:
    """What its release's wheel requires. Another patch of it is taken to require the same."""
    known = _bounds().get(entry.framework.short, {})
    return next((each for v, each in known.items() if series(v) == series(entry.version)), [])


def breakage(entry: Entry, name: str, version: str) -> str | None:
    """The cause, if this version of a package is known to break the framework."""
    for known in ecosystem_of(entry).breakage:
        bad = _at(entry, known.versions, "").replace("{series}", series(entry.version))
        if known.package == name and bad and SpecifierSet(bad, prereleases=True).contains(version):
            return known.cause
    return None


def gpu_faults(entry: Entry) -> list[GpuFault]:
    """List the known faults of the build's release."""
    release = numbers(series(entry.version))
    return [
        each
        for each in ecosystem_of(entry).gpu_fault
        if numbers(each.releases[0]) <= release <= numbers(each.releases[1])
    ]


def companion_versions(entry: Entry) -> dict[str, str | None]:
    """None for a companion that has no version for this release."""
    found = {
        name: _at(entry, each.fits, "") for name, each in ecosystem_of(entry).companion.items()
    }
    return {
        name: None if text == "none" else text.replace("{series}", series(entry.version))
        for name, text in found.items()
        if text
    }


def companion_needs(entry: Entry, name: str) -> tuple[str, ...]:
    companion = ecosystem_of(entry).companion.get(name)
    return _at(entry, companion.needs, ()) if companion else ()


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _has_reached(entry: Entry, release: str | None) -> bool:
    return release is not None and not is_older(entry.version, release)


def _at(entry: Entry, table: dict[str, T], otherwise: T) -> T:
    earlier = [release for release in table if numbers(release) <= numbers(entry.version)]
    return table[max(earlier, key=numbers)] if earlier else otherwise


@functools.cache
def _bounds() -> dict[str, dict[str, list[str]]]:
    return read_tables(shipped("matrices") / BOUNDS_FILE, newest=FORMAT_VERSION)
