"""What the shell lets into the environment: ~/.local, PYTHONPATH, PYTHONHOME, library folders."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from envkit.compat.build import Build
from envkit.compat.packages import breakage, is_framework
from envkit.doctor.case import Case
from envkit.doctor.finding import Finding, Status, because
from envkit.envs.cuda_home import cuda_home
from envkit.envs.installed import InstalledPython, describe_python
from envkit.envs.record import EnvRecord
from envkit.sites.modules import entries_of, loaded_owner
from envkit.system.files import is_same_place


def check(case: Case) -> Iterator[Finding]:
    record = case.record
    if not case.python:
        return
    if not record:
        yield from _packages(case, case.python, os.environ)
    elif is_same_place(os.environ.get("ENVKIT_ACTIVE", "/"), record.path):
        # The other checks activate it anew, as a job does, and so miss what came since.
        yield from _in_this_shell(case, record)


def _in_this_shell(case: Case, record: EnvRecord) -> Iterator[Finding]:
    root = os.environ.get("ENVKIT_SHARED") or os.environ["ENVKIT_ACTIVE"]
    # The environment's `envkit` command sets these aside, as envkit runs on another Python.
    kept = {n: os.environ.get(f"_ENVKIT_SHELL_{n}") for n in ("PYTHONPATH", "PYTHONHOME")}
    variables = {**os.environ, "PYTHONNOUSERSITE": "1"} | {n: v for n, v in kept.items() if v}
    if not record.is_overlay and (variables.get("PYTHONPATH") or variables.get("PYTHONHOME")):
        python = describe_python([record.path / "bin/python"], variables)
        if python is None and variables.get("PYTHONHOME"):
            yield _finding("pythonhome-set", "fail", f"PYTHONHOME={variables['PYTHONHOME']}")
        elif python:
            others = [e for e in entries_of(variables, "PYTHONPATH") if e != root]
            yield from _packages(case, python, variables | {"PYTHONPATH": ":".join(others)})
    folders = entries_of(os.environ, "LD_LIBRARY_PATH")
    own = str(cuda_home(Path(root)) / "lib64")
    if record.entry.is_gpu and own not in folders:
        summary = "In this shell, LD_LIBRARY_PATH has lost the environment's CUDA"
        yield Finding("leak.libraries", "fail", summary, ":".join(folders), _again(record))
    for folder in folders[: folders.index(own)] if own in folders else ():
        files = [(Path(folder, name), Path(own, name)) for name in record.entry.libraries]
        if shadowing := [f.name for f, mine in files if f.exists() and not is_same_place(f, mine)]:
            module = loaded_owner(folder, "LD_LIBRARY_PATH")
            summary = f"In this shell, {module or folder} comes before the environment's CUDA"
            evidence = f"{folder} has {', '.join(shadowing)}"
            yield Finding("leak.libraries", "fail", summary, evidence, _again(record))
            return


def _again(record: EnvRecord) -> str:
    return f"source {shlex.quote(str(record.path / 'activate'))}"


def _packages(
    case: Case, python: InstalledPython, variables: Mapping[str, str]
) -> Iterator[Finding]:
    home = variables.get("PYTHONHOME")
    if home and not python.program.is_relative_to(os.path.realpath(home.split(":")[0])):
        yield _finding("pythonhome-set", "warn", f"PYTHONHOME={home}, for {python.program}")
    listed = [Path(os.path.abspath(each)) for each in entries_of(variables, "PYTHONPATH")]
    for cause, folders in (
        ("user-site-shadowing", [python.user_site]),
        ("pythonpath-leak", listed),
    ):
        hiding = {n: f for n, f in python.folders.items() if f in folders and n in python.hidden}
        lines = [
            f"{name} {python.packages[name]} in {folder} hides {python.hidden[name]}"
            for name, folder in hiding.items()
            if python.packages[name] != python.hidden[name]
        ]
        others = [
            f for f in folders if f and _python_of(f) not in (None, python.version) and f.is_dir()
        ]
        lines += [f"{folder} is for Python {_python_of(folder)}" for folder in others]
        if lines:
            is_vital = any(_is_vital(case.build, name, python.packages[name]) for name in hiding)
            yield _finding(cause, "fail" if is_vital else "warn", "\n".join(lines[:6]))


def _python_of(folder: Path) -> str | None:
    named = re.search(r"/python([0-9]\.[0-9]+)/", f"{folder}/")
    return named[1] if named else None


def _is_vital(build: Build | None, name: str, version: str) -> bool:
    """A second framework, or a version of one of its own packages that is known to break it."""
    return build is not None and (is_framework(name, build) or bool(breakage(build, name, version)))


def _finding(cause: str, status: Status, evidence: str) -> Finding:
    return because(f"leak.{cause}", status, cause, evidence)
