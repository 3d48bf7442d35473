"""An environment that envkit did not make. Nothing here, or in the checks, changes it."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import companion_versions, implies, is_framework, rules
from envkit.compat.selection import gpu_counterpart, newest_fitting
from envkit.compat.verdict import Level, Target, judge
from envkit.compat.versions import is_older, series
from envkit.errors import UsageError
from envkit.inspection.python import InstalledPython, describe_python
from envkit.projects.infer_entry import limits_of
from envkit.projects.normalize import unwanted
from envkit.projects.project import Dependency
from envkit.sites.storage import default_prefixes
from envkit.system.files import absolute

MAX_EXTRAS = 12


@dataclass(frozen=True)
class ForeignPython:
    python: Path
    reason: str


def named_python(typed: str) -> ForeignPython:
    """An interpreter, an environment's folder, or a command on PATH."""
    path = absolute(typed)
    if (path.is_dir() and "/" in typed) or (path / "bin").is_dir():
        runner = [path / "bin/python", path / "bin/python3", path / "python", path / "python3"]
        path = next((each for each in runner if os.path.lexists(each)), runner[0])
    elif "/" not in typed and (found := shutil.which(typed)):
        path = Path(found).absolute()
    # A link that dangles is a finding, and no mistake of the user's.
    if (
        not os.path.lexists(path)
        or (path.exists() and not os.access(path, os.X_OK))
        or path.is_dir()
    ):
        raise UsageError(f"There is no Python at {path}.", "Give an environment's bin/python.")
    return ForeignPython(path, "as named")


def active_python(matrix: Matrix, *, even_without_framework: bool) -> ForeignPython | None:
    """The virtualenv, conda environment or module that this shell is in."""
    roots = [(name, os.environ.get(name)) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    found = [
        ForeignPython(Path(root, "bin/python"), f"from ${name}") for name, root in roots if root
    ]
    on_path = shutil.which("python") or shutil.which("python3")
    if os.environ.get("LOADEDMODULES") and on_path:
        found.append(ForeignPython(Path(on_path), "with the modules that are loaded"))
    names = {name for entry in matrix.entries for name in entry.framework.distributions}
    for each in found[:1]:
        described = describe_python([each.python], os.environ)
        is_envkits_own = each.python.parent == Path(sys.executable).parent
        is_meant = even_without_framework and not is_envkits_own and "module" not in each.reason
        if described is None or is_meant or names & described.packages.keys():
            return each
    return None


def replacement(
    matrix: Matrix, entry: Entry | None, python: InstalledPython | None, target: Target
) -> str:
    """The command that makes an environment like it, which works."""
    name = f"{entry.framework.short}-{series(entry.version)}-gpu" if entry else ""
    same = next((b for b in matrix.entries if b.name == name and b.is_installable), None)
    if same is None and entry:
        later = [b for b in matrix.family(f"{entry.framework.short}-gpu") if b.is_installable]
        same = next((b for b in later if not is_older(b.version, entry.version)), None)
    if same and judge(same, target).level == Level.FAILS:
        same = gpu_counterpart(matrix, same, target)
    family = f"{entry.framework.short}-gpu" if entry else ""
    build = same or newest_fitting(matrix, family if matrix.family(family) else "tf-gpu", target)
    place = default_prefixes()[0]
    prefix = f'"{place.source}"' if place.source.startswith("$") else shlex.quote(str(place.path))
    words = [f"envkit create {build.name} --prefix {prefix}"]
    # Without the framework it is most likely the system's Python, whose packages nobody chose.
    extras = _extras(python, build) if python and entry else []
    # Each framework gets an environment of its own.
    others = [b for b in matrix.frameworks if b.framework.short != build.framework.short]
    extras = [n for n in extras if not any(is_framework(n, b) or implies(n, b) for b in others)]
    if python and len(extras) > MAX_EXTRAS:
        listing = f"{shlex.quote(str(python.executable))} -m pip list --format=freeze"
        return f"{listing} > packages.txt && {words[0]} --file packages.txt --anyway"
    return " ".join([*words, *(f"--with {name}" for name in extras)])


def _extras(python: InstalledPython, entry: Entry) -> list[str]:
    """The packages that nothing else there depends on, and that the entry does not bring."""
    directories = list(map(str, dict.fromkeys(python.directories.values())))
    lines = [line for each in distributions(path=directories) for line in each.requires or ()]
    lines += python.conda_needs()
    needed = {canonicalize_name(re.split(r"[^\w.-]", x)[0]) for x in lines if "extra ==" not in x}
    needed |= {canonicalize_name(rules().conda_rename.get(name, name)) for name in needed}
    brought = limits_of(entry, entry.python).keys() - companion_versions(entry).keys()
    return [
        name
        for name in sorted(python.packages.keys() - needed - brought)
        if re.fullmatch(r"[a-z0-9-]+", name)
        and not is_framework(name, entry)
        and not unwanted(Dependency(name))
        and name != "hpc-envkit"
    ]
