"""Look up what envkit knows about other packages, and about their fit with each framework."""

import functools
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Literal, TypeVar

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
    """Name packages to drop from a project's requirements, and give the reason."""

    names: tuple[str, ...]
    """Glob patterns."""
    exceptions: tuple[str, ...] = ()
    reason: str
    is_supplied: bool = False
    """Whether the entry's lock has the package, or an equivalent."""
    only_from_conda: bool = False

    def covers(self, name: str) -> bool:
        """Tell whether the rule applies to a package."""
        return name not in self.exceptions and _matches(name, self.names)


class Companion(Table, frozen=True, kw_only=True):
    """Describe a package that works with only some releases, and whose metadata does not say so."""

    versions: dict[Dotted, str]
    """The versions that work from each release on, or `none`. `{series}` is the release."""
    requires: dict[Dotted, tuple[Spec, ...]] = {}
    """The package's undeclared requirements, from each release on."""
    last_release: Dotted | None = None
    """The last release that it was made for, if it was given up."""
    conda_pythons: dict[Dotted, tuple[Dotted, ...]] = {}
    """For a release of the framework: the only Pythons that conda-forge has it for."""
    yields_to: str | None = None
    """A pattern for packages that have their own use for it. Beside one, any version will do."""
    is_compiled_against_it: bool = False
    """Whether it must come from where the framework's build does, to match its CUDA and ABI."""


class Breakage(Table, frozen=True, kw_only=True):
    """Describe the versions of a dependency that break the framework."""

    package: str
    cause: str
    """The id of a cause in diagnosis/causes.toml."""
    versions: dict[Dotted, str]
    """The versions that break the framework, from each release on. `{series}` is the release."""


class GpuFault(Table, frozen=True, kw_only=True):
    """Describe releases that fail on GPUs for which they have PTX and no native code."""

    releases: tuple[Dotted, Dotted]
    """The first and the last release that is affected."""
    capabilities: tuple[Dotted, ...]
    only_with_old_ptxas: bool = False
    reason: str


class Ecosystem(Table, frozen=True, kw_only=True):
    """Describe a framework's related packages, and the behaviour that differs by framework."""

    aliases: tuple[str, ...] = ()
    """Patterns for the framework's distributions for other platforms, and its nightlies."""
    components: tuple[str, ...] = ()
    """Patterns for the other packages that the framework consists of, like jaxlib."""
    cuda_extra: str | None = None
    """The extra that brings CUDA's wheels. `{major}` is CUDA's major version."""
    cpu_extra: str | None = None
    """The extra that brings the compiled half, in releases that do not require it."""
    patches_share_cuda: bool = False
    """Whether the releases of one minor series were all built for the same CUDA and cuDNN."""
    conda_name: str | None = None
    """The framework's name on conda-forge, if builds are taken from there."""
    index_builds: tuple[str, ...] = ()
    """The local versions that its own index has had, like `cu118`, oldest first."""
    cuda_11_on_index_from: Dotted | None = None
    """The first release of which that index has a build for CUDA 11."""
    index_path: str | None = None
    """A pattern for the end of that index's URLs, and of its mirrors'."""
    cuda_pin: str | None = None
    """A package whose version is that of the CUDA that a project chose."""
    witnesses: tuple[str, ...] = ()
    """Packages that are released together with the framework, under the same version."""
    implied_by: tuple[str, ...] = ()
    """Patterns for packages that show that a project uses the framework."""
    serves_others: tuple[str, ...] = ()
    """Those of `implied_by` that projects in other frameworks use too, mostly for data."""
    ages_with_it: tuple[str, ...] = ()
    """Libraries whose versions work only with the releases of their time, and do not say so."""
    releases_for_cuda: dict[Dotted, str] = {}
    """The releases that had a conda build for each CUDA, where the wheels' CUDA does not tell."""
    long_series: tuple[Dotted, ...] = ()
    """Minor releases whose patches each removed or added APIs."""
    releases_break_libraries: bool = False
    """Whether libraries that were made for an earlier release mostly fail on a later one."""
    majors_break_code: bool = False
    fragile: tuple[str, ...] = ()
    """The framework's dependencies that pip must not upgrade or downgrade."""
    other_frameworks: tuple[str, ...] = ()
    """Patterns for other frameworks, which would share this one's CUDA libraries."""
    companion: dict[str, Companion] = {}
    breakage: tuple[Breakage, ...] = ()
    gpu_fault: tuple[GpuFault, ...] = ()
    module: str | None = None
    """The import name, where it differs from the lowercased title."""
    xla_from: Dotted | None = None
    """The first release that has XLA."""
    xla_by_default_from: Dotted | None = None
    """The first release that trains through XLA by default."""
    has_own_keras: bool = True
    """If false, the smoke training's Keras step runs only where Keras 3 is installed."""
    variables: dict[str, str] = {}
    """Variables that activation sets unless they are set.

    `{cache}` is the prefix's cache, and `{build}` names the entry and its Python.
    """
    launch: Literal["tasks", "workers"] = "tasks"
    """How ranks are started without torchrun: one for each GPU, or one for each node."""
    torchrun_from: Dotted | None = None
    ranks_examined_from: Dotted = "0.0"
    """The first release that the doctor can train across ranks."""
    takes_module_cuda: bool = True
    needs_avx_from: Dotted | None = None
    heeds_thread_variables_from: Dotted = "0.0"


class PackageRules(Table, frozen=True, kw_only=True):
    """Hold the tables of matrices/packages.toml."""

    version: int
    conda_python: tuple[str, ...]
    conda_runtime: tuple[str, ...]
    rename: dict[str, str]
    conda_rename: dict[str, str]
    cpu_build_on_conda: dict[str, str]
    pins_cuda_from: dict[str, Dotted]
    unwanted: tuple[Unwanted, ...]
    ecosystem: dict[str, Ecosystem]


@functools.cache
def package_rules() -> PackageRules:
    """Load the shipped rules about packages."""
    return read_document(shipped("matrices") / "packages.toml", PackageRules, newest=FORMAT_VERSION)


rules = package_rules


def is_conda_python(name: str) -> bool:
    """Tell whether a conda package is a Python package, as opposed to a library or a program."""
    return is_listed_conda_python(name) or _matches(name, package_rules().conda_python)


def is_listed_conda_python(name: str) -> bool:
    """Tell whether conda-forge has a Python package of a name."""
    return name in _conda_python_names()


def pypi_name_of_conda(name: str) -> str | None:
    """Return the other name under which PyPI has a conda package, if it has one."""
    renames = package_rules().conda_rename
    patterns = (each for each in renames if each.endswith("*") and name.startswith(each[:-1]))
    return renames.get(next(patterns, name))


@functools.cache
def _conda_python_names() -> frozenset[str]:
    return frozenset((shipped("matrices") / CONDA_PYTHON_FILE).read_text().splitlines()[1:])


def is_conda_runtime(name: str) -> bool:
    """Tell whether a conda package is one of the libraries that every Python stands on."""
    return _matches(name, package_rules().conda_runtime)


def conda_names_of(entry: Entry) -> list[str]:
    """List the names under which conda's channels have the entry's framework."""
    return [*entry.framework.distributions, *filter(None, [ecosystem_of(entry).conda_name])]


def is_own_index(url: str, entry: Entry) -> bool:
    """Tell whether a URL is the index of the entry's framework, or a mirror of that."""
    pattern = ecosystem_of(entry).index_path
    return bool(pattern and re.search(pattern, url))


def is_any_own_index(url: str) -> bool:
    """Tell whether a URL is the index of any framework, or a mirror of that."""
    patterns = (each.index_path for each in package_rules().ecosystem.values())
    return any(re.search(pattern, url) for pattern in patterns if pattern)


def ecosystem_of(entry: Entry) -> Ecosystem:
    """Return the ecosystem of the entry's framework.

    A lab's own framework is assumed to need AVX and to have XLA, as TensorFlow does.
    """
    default = Ecosystem(needs_avx_from="0.0", xla_from="0.0")
    return package_rules().ecosystem.get(entry.framework.short, default)


def import_name(entry: Entry) -> str:
    """Return the name by which the entry's framework is imported."""
    return ecosystem_of(entry).module or entry.framework.title.lower()


def is_framework(name: str, entry: Entry) -> bool:
    """Tell whether a package is the entry's framework, under any name, or a component of it."""
    patterns = (*entry.framework.distributions, *ecosystem_of(entry).aliases)
    return is_component(name, entry) or _matches(name, patterns)


def is_component(name: str, entry: Entry) -> bool:
    """Tell whether a package is a component of the entry's framework, like jaxlib."""
    return _matches(name, ecosystem_of(entry).components)


def implies(name: str, entry: Entry) -> bool:
    """Tell whether requiring a package implies the entry's framework, as torchvision does."""
    return _matches(name, ecosystem_of(entry).implied_by)


def is_other_framework(name: str, entry: Entry) -> bool:
    """Tell whether a package is another framework, which would share the entry's CUDA."""
    return _matches(name, ecosystem_of(entry).other_frameworks)


def has_release(entry: Entry, release: str) -> bool:
    """Tell whether the shipped matrix has a minor release of the entry's framework."""
    return release in map(series, _wheel_requirements().get(entry.framework.short, {}))


def is_after_all_entries(entry: Entry) -> bool:
    """Tell whether a release is of a later series than any that the shipped matrix has."""
    versions = _wheel_requirements().get(entry.framework.short, {})
    return all(is_older(series(version), entry.version) for version in versions)


def uses_xla(entry: Entry) -> bool:
    """Tell whether the entry's release has XLA, and so needs ptxas and libdevice."""
    return _has_reached(entry, ecosystem_of(entry).xla_from)


def needs_xla(entry: Entry) -> bool:
    """Tell whether the entry's release trains through XLA by default."""
    return _has_reached(entry, ecosystem_of(entry).xla_by_default_from)


def needs_avx(entry: Entry) -> bool:
    """Tell whether the entry's wheel needs a processor with AVX."""
    return _has_reached(entry, ecosystem_of(entry).needs_avx_from)


def bounds_of(entry: Entry) -> list[str]:
    """List the requirements of the entry's wheel, as far as they are known without a network."""
    if entry.is_derived and not ecosystem_of(entry).patches_share_cuda:
        # They change from patch to patch, and resolving will find them.
        return []
    for version, requirements in _wheel_requirements().get(entry.framework.short, {}).items():
        if series(version) == series(entry.version):
            return requirements
    return []


def breakage(entry: Entry, name: str, version: str) -> str | None:
    """Return the id of the cause if a package's version is known to break the framework."""
    for known in ecosystem_of(entry).breakage:
        bad = _value_for_release(entry, known.versions, "").replace(
            "{series}", series(entry.version)
        )
        if known.package == name and bad and SpecifierSet(bad, prereleases=True).contains(version):
            return known.cause
    return None


def gpu_faults(entry: Entry) -> list[GpuFault]:
    """List the known GPU faults of the entry's release."""
    release = numbers(series(entry.version))
    return [
        each
        for each in ecosystem_of(entry).gpu_fault
        if numbers(each.releases[0]) <= release <= numbers(each.releases[1])
    ]


def companion_versions(entry: Entry, beside: Collection[str] = ()) -> dict[str, str | None]:
    """Map each companion to the versions that work with the entry, or to None if none does.

    `beside` names the environment's other packages.
    """
    specifiers: dict[str, str | None] = {}
    for name, companion in ecosystem_of(entry).companion.items():
        if companion.yields_to and any(fnmatchcase(each, companion.yields_to) for each in beside):
            continue
        specifier = _value_for_release(entry, companion.versions, "")
        if specifier == "none":
            specifiers[name] = None
        elif specifier:
            specifiers[name] = specifier.replace("{series}", series(entry.version))
    return specifiers


def compiled_companions(entry: Entry) -> list[str]:
    """Name the packages that work only beside the very build that they were compiled against."""
    companions = ecosystem_of(entry).companion
    return [name for name, each in companions.items() if each.is_compiled_against_it]


def conda_spec(entry: Entry) -> str | None:
    """Return the match spec of a framework that comes from conda-forge."""
    if entry.conda_build is None:
        return None
    name = ecosystem_of(entry).conda_name or entry.package
    return f"{name} =={entry.version} {entry.conda_build}"


def companion_needs(entry: Entry, name: str) -> tuple[str, ...]:
    """List the undeclared requirements that a companion has with the entry's release."""
    companion = ecosystem_of(entry).companion.get(name)
    if companion is None:
        return ()
    return _value_for_release(entry, companion.requires, ())


# Each line of a project is asked about for each entry.
@functools.lru_cache(maxsize=2**16)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _has_reached(entry: Entry, release: str | None) -> bool:
    return release is not None and not is_older(entry.version, release)


def _value_for_release(entry: Entry, table: dict[str, T], default: T) -> T:
    """Look up the entry in a table whose values each hold from one release on."""
    earlier = [release for release in table if numbers(release) <= numbers(entry.version)]
    return table[max(earlier, key=numbers)] if earlier else default


@functools.cache
def _wheel_requirements() -> dict[str, dict[str, list[str]]]:
    return read_tables(shipped("matrices") / BOUNDS_FILE, newest=FORMAT_VERSION)
