"""A Python that envkit did not install: its packages, and what its framework was built for."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from msgspec import structs
from packaging.utils import canonicalize_name

from envkit.binaries.readers import read_build
from envkit.compat.entry import Entry, GpuCode
from envkit.compat.matrix import Matrix
from envkit.compat.packages import is_framework
from envkit.compat.versions import agree, is_older, release_in, series
from envkit.errors import EnvkitError
from envkit.system.probe import run_probe

PROBE_SECONDS = 120


@dataclass(frozen=True)
class InstalledPython:
    executable: Path
    program: Path
    """The file that really runs."""
    version: str
    """Like 3.8."""
    prefix: Path
    base: Path
    user_site: Path | None
    missing: tuple[str, ...]
    """Parts of the standard library that it was built without, if that was asked."""
    packages: dict[str, str]
    """Name and version of each that it imports."""
    directories: dict[str, Path]
    hidden: dict[str, str]
    """The versions of copies further down the path."""
    installers: dict[str, str]

    def installer_of(self, name: str) -> str:
        return self.installers.get(name, "")

    @property
    def library_directories(self) -> list[Path]:
        """Where installers put CUDA without telling the loader."""
        wheels = {each for f in set(self.directories.values()) for each in f.glob("nvidia/*/lib")}
        return [self.prefix / "lib", *sorted(wheels)]

    def conda_needs(self, pattern: str = "*") -> list[str]:
        """What the conda packages whose names match depend on, like `cudnn >=8.2.1,<9`."""
        needs: list[str] = []
        for note in self.prefix.glob(f"conda-meta/{pattern}.json"):
            with contextlib.suppress(OSError, msgspec.MsgspecError):
                needs += msgspec.json.decode(note.read_bytes(), type=_CondaNote).depends
        return needs


class _CondaNote(msgspec.Struct):
    depends: list[str] = []


def describe_python(
    command: Sequence[str | Path], variables: Mapping[str, str], *, with_missing: bool = False
) -> InstalledPython | None:
    """None if it does not start. `command` ends with the interpreter."""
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
    """Each that it has. A release that the matrix lacks is taken to be like its nearest."""
    kins = map(matrix.of_framework, matrix.frameworks)
    return [entry for kin in kins if (entry := framework_of(python, kin, or_nearest=True))]


def _looks_like_gpu_build(python: InstalledPython, package: str, entries: Sequence[Entry]) -> bool:
    """For one whose libraries are lost. Where both builds have one name, CUDA's wheels tell."""
    kinds = {each.is_gpu for each in entries if each.package == package} or {entries[0].is_gpu}
    return kinds.pop() if len(kinds) == 1 else any(n.startswith("nvidia-") for n in python.packages)


def framework_of(
    python: InstalledPython, matrix: Matrix, *, or_nearest: bool = False
) -> Entry | None:
    """An entry for its own build, whose facts may differ from its release's wheel."""
    frameworks = matrix.frameworks
    names = [name for entry in frameworks for name in entry.framework.distributions]
    aliases = (n for n in python.packages if any(is_framework(n, b) for b in frameworks))
    package = next((name for name in (*names, *aliases) if name in python.packages), None)
    if package is None:
        return None
    version = release_in(python.packages[package])
    kin = [b for b in matrix.entries if is_framework(package, b)]
    same = [entry for entry in kin if series(entry.version) == series(version)]
    if not same and or_nearest:
        same = [entry for entry in kin if is_older(entry.version, version)][-2:] or kin[:1]
    if not same:
        raise EnvkitError(
            f"The module has {package} {version}, a release that the matrix does not have.",
            "Add it in a lab's matrix file, or choose another module.",
        )
    facts = read_build(same[0].framework.short, python.directories[package], package, version)
    is_gpu = bool(facts.sonames) if facts else _looks_like_gpu_build(python, package, same)
    like = next((entry for entry in same if entry.is_gpu == is_gpu), same[0])
    code, stack = (like.code, like.stack) if is_gpu else (None, None)
    if facts and code and stack and facts.cuda and not facts.cudnn:
        # cuDNN is linked into it.
        facts, stack = replace(facts, cudnn=code.cudnn), structs.replace(stack, libraries=())
        code = structs.replace(code, cuda=facts.cuda or "")
    if facts and code and stack and facts.cuda and facts.cudnn:
        # The binary names only cuDNN's major version. conda notes the one that it was built with.
        needs = "\n".join(python.conda_needs(f"{like.framework.distributions[0]}-base-*"))
        noted = re.search(r"^cudnn >=([0-9]+\.[0-9]+)", needs, re.M)
        cudnn = noted[1] if noted else facts.cudnn
        is_as_published = facts.cuda == code.cuda and agree(cudnn, code.cudnn)
        cuda = facts.cuda
        alike = sorted(kin, key=lambda b: not (b.code and b.code.cuda == cuda))
        major = facts.cudnn.split(".")[0]
        stacks = (b.stack for b in alike if b.stack and b.code and agree(b.code.cudnn, major))
        stack = stack if is_as_published else next(stacks, stack)
        # The header goes on naming libraries that a release has stopped opening.
        opened = {soname.partition(".so")[0] for soname in code.sonames}
        sonames = [s for s in facts.sonames if "curand" not in s or "libcurand" in opened]
        code = GpuCode(
            cuda=facts.cuda,
            cudnn=code.cudnn if is_as_published else cudnn,
            native=facts.native,
            ptx=facts.ptx,
            mostly_ptx=facts.mostly_ptx,
            sonames=tuple(sorted(sonames, key=lambda soname: "cudart" not in soname)),
        )
    return structs.replace(
        like,
        name=like.name if is_gpu else like.name.replace("-gpu", "-cpu"),
        version=version,
        package=package,
        pythons=(python.version,),
        python=python.version,
        glibc=(facts and facts.glibc) or like.glibc,
        pins=tuple(structs.replace(pin, install=False) for pin in like.pins),
        code=code,
        stack=stack and structs.replace(stack, conda=(), conda_alone=(), wheels=(), ptxas=None),
    )
