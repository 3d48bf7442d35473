"""Describe a Python that envkit did not install: its packages, and its framework's build."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs
from packaging.utils import canonicalize_name

from envkit.binaries.facts import BuildFacts
from envkit.binaries.readers import read_build
from envkit.compat.entry import Entry, GpuCode, Stack
from envkit.compat.matrix import Matrix
from envkit.compat.packages import is_framework
from envkit.compat.versions import agree, is_older, release_in, series
from envkit.envs.conda_meta import read_conda_record
from envkit.errors import EnvkitError, UsageError
from envkit.system.probe import run_probe

PROBE_SECONDS = 120


@dataclass(frozen=True)
class InstalledPython:
    """Holds what a Python reported of itself."""

    executable: Path
    program: Path
    """The file that really runs."""
    version: str
    """The major and minor version, like 3.8."""
    prefix: Path
    base: Path
    user_site: Path | None
    missing: tuple[str, ...]
    """Parts of the standard library that it was built without, if that was asked."""
    packages: dict[str, str]
    """The version of each package that it would import."""
    directories: dict[str, Path]
    hidden: dict[str, str]
    """The versions of copies further down the path."""
    installers: dict[str, str]

    def installer_of(self, name: str) -> str:
        """Name the tool that installed a package, such as pip or conda."""
        return self.installers.get(name, "")

    @property
    def library_directories(self) -> list[Path]:
        """List the directories where installers put CUDA without telling the loader."""
        wheels = {each for f in set(self.directories.values()) for each in f.glob("nvidia/*/lib")}
        return [self.prefix / "lib", *sorted(wheels)]

    def conda_needs(self, pattern: str = "*") -> list[str]:
        """List the dependencies of the conda packages that match, like `cudnn >=8.2.1,<9`."""
        needs: list[str] = []
        for record in self.prefix.glob(f"conda-meta/{pattern}.json"):
            with contextlib.suppress(UsageError):
                needs += read_conda_record(record).depends
        return needs


def describe_python(
    command: Sequence[str | Path], variables: Mapping[str, str], *, with_missing: bool = False
) -> InstalledPython | None:
    """Ask a Python about itself. Return None if it does not start.

    `command` ends with the interpreter.
    """
    try:
        report = run_probe(
            [*command, "-B"],
            "python_probe.py",
            {"missing": with_missing},
            timeout=PROBE_SECONDS,
            env=variables,
        )
    except OSError:
        return None
    found = report.first("python")
    if not found:
        return None
    first: dict[str, dict[str, str]] = {}
    hidden = {}
    for each in report.all("package"):
        name = canonicalize_name(each["name"])
        if first.setdefault(name, each)["folder"] != each["folder"]:
            hidden[name] = each["version"]
    return InstalledPython(
        executable=Path(command[-1]),
        program=Path(found["program"]),
        version=series(found["version"]),
        prefix=Path(found["prefix"]),
        base=Path(found["base"]),
        user_site=Path(found["user_site"]) if found["user_site"] else None,
        missing=tuple(found["missing"]),
        packages={name: each["version"] for name, each in first.items()},
        directories={name: Path(each["folder"]) for name, each in first.items()},
        hidden={str(name): version for name, version in hidden.items()},
        installers={name: each["installer"] for name, each in first.items()},
    )


def frameworks_of(python: InstalledPython, matrix: Matrix) -> list[Entry]:
    """Describe each framework that a Python has.

    A release that the matrix lacks is taken to be like the nearest that it has.
    """
    matrices = map(matrix.of_framework, matrix.frameworks)
    return [entry for each in matrices if (entry := framework_of(python, each, or_nearest=True))]


def framework_of(
    python: InstalledPython, matrix: Matrix, *, or_nearest: bool = False
) -> Entry | None:
    """Derive an entry from the installed framework's own files, or return None if there is none.

    A site's or conda's build may differ from the wheel of its release.
    """
    package = _framework_package(python, matrix)
    if package is None:
        return None
    version = release_in(python.packages[package])
    entries = [entry for entry in matrix.entries if is_framework(package, entry)]
    same = [entry for entry in entries if series(entry.version) == series(version)]
    if not same and or_nearest:
        same = [entry for entry in entries if is_older(entry.version, version)][-2:] or entries[:1]
    if not same:
        raise EnvkitError(
            f"The module has {package} {version}, a release that the matrix does not have.",
            "Add it in a lab's matrix file, or choose another module.",
        )
    facts = read_build(same[0].framework.short, python.directories[package], package, version)
    is_gpu = bool(facts.sonames) if facts else _looks_like_gpu_build(python, package, same)
    model = next((entry for entry in same if entry.is_gpu == is_gpu), same[0])
    name, code, stack = model.name, model.code, model.stack
    if not is_gpu:
        name, code, stack = name.replace("-gpu", "-cpu"), None, None
    elif facts and code and stack:
        code, stack = _gpu_facts(facts, code, stack, _conda_cudnn(python, model), entries)
    if stack:
        stack = structs.replace(stack, conda=(), conda_alone=(), wheels=(), ptxas=None)
    return structs.replace(
        model,
        name=name,
        version=version,
        package=package,
        pythons=(python.version,),
        python=python.version,
        glibc=facts.glibc if facts and facts.glibc else model.glibc,
        pins=tuple(structs.replace(pin, install=False) for pin in model.pins),
        code=code,
        stack=stack,
    )


def _framework_package(python: InstalledPython, matrix: Matrix) -> str | None:
    """Name the installed distribution that is a framework, preferring the official names."""
    frameworks = matrix.frameworks
    names = [name for entry in frameworks for name in entry.framework.distributions]
    aliases = (name for name in python.packages if any(is_framework(name, e) for e in frameworks))
    return next((name for name in (*names, *aliases) if name in python.packages), None)


def _looks_like_gpu_build(python: InstalledPython, package: str, entries: Sequence[Entry]) -> bool:
    """Guess whether a framework whose libraries are lost was built for a GPU."""
    answers = {each.is_gpu for each in entries if each.package == package} or {entries[0].is_gpu}
    if len(answers) == 1:
        return answers.pop()
    # The CPU and GPU builds have one name, so CUDA's wheels must tell.
    return any(name.startswith("nvidia-") for name in python.packages)


def _conda_cudnn(python: InstalledPython, model: Entry) -> str | None:
    """Return the cuDNN that conda's package was built with. The binary names only the major."""
    needs = "\n".join(python.conda_needs(f"{model.framework.distributions[0]}-base-*"))
    match = re.search(r"^cudnn >=([0-9]+\.[0-9]+)", needs, re.M)
    return match[1] if match else None


def _gpu_facts(
    facts: BuildFacts,
    code: GpuCode,
    stack: Stack,
    conda_cudnn: str | None,
    entries: Sequence[Entry],
) -> tuple[GpuCode, Stack]:
    """Correct the published wheel's `code` and `stack` by what the installed files say."""
    cuda, linked_cudnn = facts.cuda, facts.cudnn
    if not cuda:
        return code, stack
    if not linked_cudnn:
        # cuDNN is linked in statically.
        linked_cudnn = code.cudnn
        code, stack = structs.replace(code, cuda=cuda), structs.replace(stack, libraries=())
    cudnn = conda_cudnn or linked_cudnn
    if cuda == code.cuda and agree(cudnn, code.cudnn):
        cudnn = code.cudnn
    else:
        # Borrow the stack of an entry with this major version of cuDNN, and this CUDA if any has.
        major = linked_cudnn.split(".")[0]
        nearest = sorted(entries, key=lambda entry: not (entry.code and entry.code.cuda == cuda))
        stacks = (e.stack for e in nearest if e.stack and e.code and agree(e.code.cudnn, major))
        stack = next(stacks, stack)
    # The header goes on naming libraries that a release has stopped opening.
    opened = {soname.partition(".so")[0] for soname in code.sonames}
    sonames = [name for name in facts.sonames if "curand" not in name or "libcurand" in opened]
    code = GpuCode(
        cuda=cuda,
        cudnn=cudnn,
        native=facts.native,
        ptx=facts.ptx,
        mostly_ptx=facts.mostly_ptx,
        sonames=tuple(sorted(sonames, key=lambda soname: "cudart" not in soname)),
    )
    return code, stack
