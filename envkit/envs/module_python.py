"""The Python that modules bring, and the framework that may be installed in it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs
from packaging.utils import canonicalize_name

from envkit.binaries.tensorflow import read_folder
from envkit.compat.build import Build, GpuCode
from envkit.compat.matrix import Matrix
from envkit.compat.versions import agree, series
from envkit.envs.interpreters import PROBE_SECONDS
from envkit.errors import EnvkitError
from envkit.sites.modules import Loaded
from envkit.system.probe import run_probe


@dataclass(frozen=True)
class ModulePython:
    executable: Path
    version: str
    """Like 3.8."""
    base: Path
    missing: tuple[str, ...]
    """Parts of the standard library that it was built without."""
    packages: dict[str, str]
    """Name and version of each that it has."""
    folders: dict[str, Path]


def python_of(loaded: Loaded, *, or_the_systems: bool = False) -> ModulePython | None:
    """`or_the_systems`: a module may add packages to a Python that is there without it."""
    added = os.pathsep.join(loaded.added("PATH"))
    paths = [added, os.defpath] if or_the_systems and loaded.added("PYTHONPATH") else [added]
    names = (shutil.which(name, path=path) for path in paths for name in ("python3", "python"))
    executable = next(filter(None, names), None)
    if executable is None:
        return None
    variables = loaded.variables | {
        "PYTHONPATH": os.pathsep.join(loaded.added("PYTHONPATH")),
        "PYTHONNOUSERSITE": "1",
    }
    report = run_probe(
        [executable, "-B"], "python_probe.py", {}, timeout=3 * PROBE_SECONDS, env=variables
    )
    found = report.first("python")
    if not found:
        raise EnvkitError(
            f"The Python of {', '.join(loaded.asked)} does not start, or is older than 3.6.",
            "Choose another module: `module avail python` lists them.",
            report.outcome.tail(3),
        )
    # Of two copies, the first on the path is the one that is imported.
    packages = list(reversed(report.all("package")))
    return ModulePython(
        executable=Path(executable),
        version=series(found["version"]),
        base=Path(found["base"]),
        missing=tuple(found["missing"]),
        packages={canonicalize_name(each["name"]): each["version"] for each in packages},
        folders={canonicalize_name(each["name"]): Path(each["folder"]) for each in packages},
    )


def framework_of(python: ModulePython, matrix: Matrix) -> Build | None:
    """An entry for the module's own build, whose facts may differ from its release's wheel."""
    names = [name for build in matrix.builds for name in build.framework.distributions]
    package = next((name for name in names if name in python.packages), None)
    if package is None:
        return None
    version = re.split(r"[^0-9.]", python.packages[package])[0].rstrip(".")
    kin = [b for b in matrix.builds if package in b.framework.distributions]
    same = [build for build in kin if series(build.version) == series(version)]
    if not same:
        raise EnvkitError(
            f"The module has {package} {version}, a release that the matrix does not have.",
            "Add it in a lab's matrix file, or choose another module.",
        )
    facts = read_folder(python.folders[package], package, version)
    is_gpu = bool(facts.sonames) if facts else same[0].is_gpu
    like = next((build for build in same if build.is_gpu == is_gpu), same[0])
    code, stack = (like.code, like.stack) if is_gpu else (None, None)
    if facts and code and stack and facts.cuda and facts.cudnn:
        is_as_published = facts.cuda == code.cuda and agree(facts.cudnn, code.cudnn)
        stacks = (b.stack for b in kin if b.stack and b.code and agree(b.code.cudnn, facts.cudnn))
        stack = stack if is_as_published else next(stacks, stack)
        code = GpuCode(
            cuda=facts.cuda,
            cudnn=code.cudnn if is_as_published else facts.cudnn,
            native=facts.native,
            ptx=facts.ptx,
            mostly_ptx=facts.mostly_ptx,
            sonames=tuple(sorted(facts.sonames, key=lambda soname: "cudart" not in soname)),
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
