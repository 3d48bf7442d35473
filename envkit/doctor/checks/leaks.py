"""Check what leaks in from the shell: ~/.local, PYTHONPATH, PYTHONHOME and LD_LIBRARY_PATH."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.packages import breakage, is_framework
from envkit.diagnosis.finding import Finding, Fix, Status
from envkit.doctor.context import CheckContext
from envkit.envs.cuda_home import cuda_home
from envkit.envs.image import contents_of
from envkit.envs.record import EnvRecord
from envkit.inspection.python import InstalledPython, describe_python
from envkit.sites.modules import entries_of, loaded_owner
from envkit.system.files import is_same_place


def check(context: CheckContext) -> Iterator[Finding]:
    record = context.record
    if not context.python:
        return
    if not record:
        yield from _leaked_packages(context, context.python, os.environ)
    elif is_same_place(os.environ.get("ENVKIT_ACTIVE", "/"), record.path):
        # The other checks activate it anew, as a job does, and so miss what came since.
        yield from _in_this_shell(context, record)


def _in_this_shell(context: CheckContext, record: EnvRecord) -> Iterator[Finding]:
    build = os.environ.get("ENVKIT_BUILD") or os.environ["ENVKIT_ACTIVE"]
    root = str(contents_of(record.base or record, Path(os.environ.get("ENVKIT_SHARED") or build)))
    root = os.environ.get("_ENVKIT_UNPACKED") or root
    if not is_same_place(build, record.path):
        summary = f"This shell still uses the build that {record.name} had before its last change"
        yield Finding("leak.build", "warn", summary, build, _activate_again(record))
        return
    # The environment's `envkit` command sets these aside, as envkit runs on another Python.
    set_aside = {n: os.environ.get(f"_ENVKIT_SHELL_{n}") for n in ("PYTHONPATH", "PYTHONHOME")}
    variables = {**os.environ, "PYTHONNOUSERSITE": "1"} | {n: v for n, v in set_aside.items() if v}
    if not record.is_overlay and (variables.get("PYTHONPATH") or variables.get("PYTHONHOME")):
        python = describe_python([record.path / "bin/python"], variables)
        if python is None and variables.get("PYTHONHOME"):
            yield _leak("pythonhome-set", "fail", f"PYTHONHOME={variables['PYTHONHOME']}")
        elif python:
            others = [e for e in entries_of(variables, "PYTHONPATH") if e != root]
            yield from _leaked_packages(
                context, python, variables | {"PYTHONPATH": ":".join(others)}
            )
    directories = entries_of(os.environ, "LD_LIBRARY_PATH")
    own = str(cuda_home(Path(root)) / "lib64")
    if record.entry.is_gpu and own not in directories:
        summary = "In this shell, LD_LIBRARY_PATH has lost the environment's CUDA"
        yield Finding(
            "leak.libraries", "fail", summary, ":".join(directories), _activate_again(record)
        )
    for directory in directories[: directories.index(own)] if own in directories else ():
        files = [(Path(directory, name), Path(own, name)) for name in record.entry.libraries]
        if shadowing := [f.name for f, mine in files if f.exists() and not is_same_place(f, mine)]:
            module = loaded_owner(directory, "LD_LIBRARY_PATH")
            summary = f"In this shell, {module or directory} comes before the environment's CUDA"
            evidence = f"{directory} has {', '.join(shadowing)}"
            yield Finding("leak.libraries", "fail", summary, evidence, _activate_again(record))
            return


def _activate_again(record: EnvRecord) -> Fix:
    return Fix(f"source {shlex.quote(str(record.path / 'activate'))}")


def _leaked_packages(
    context: CheckContext, python: InstalledPython, variables: Mapping[str, str]
) -> Iterator[Finding]:
    home = variables.get("PYTHONHOME")
    if home and not python.program.is_relative_to(os.path.realpath(home.split(":")[0])):
        yield _leak("pythonhome-set", "warn", f"PYTHONHOME={home}, for {python.program}")
    listed = [Path(os.path.abspath(each)) for each in entries_of(variables, "PYTHONPATH")]
    for cause, directories in (
        ("user-site-shadowing", [python.user_site]),
        ("pythonpath-leak", listed),
    ):
        hiding = {
            name: directory
            for name, directory in python.directories.items()
            if directory in directories and name in python.hidden
        }
        lines = [
            f"{name} {python.packages[name]} in {directory} hides {python.hidden[name]}"
            for name, directory in hiding.items()
            if python.packages[name] != python.hidden[name]
        ]
        others = [
            each
            for each in directories
            if each and _python_version_of(each) not in (None, python.version) and each.is_dir()
        ]
        lines += [
            f"{directory} is for Python {_python_version_of(directory)}" for directory in others
        ]
        if lines:
            is_breaking = any(
                _breaks_framework(context.entry, name, python.packages[name]) for name in hiding
            )
            yield _leak(cause, "fail" if is_breaking else "warn", "\n".join(lines[:6]))


def _python_version_of(directory: Path) -> str | None:
    named = re.search(r"/python([0-9]\.[0-9]+)/", f"{directory}/")
    return named[1] if named else None


def _breaks_framework(entry: Entry | None, name: str, version: str) -> bool:
    """Tell whether a package is a second framework, or of a version that is known to break it."""
    return entry is not None and (is_framework(name, entry) or bool(breakage(entry, name, version)))


def _leak(cause: str, status: Status, evidence: str) -> Finding:
    return Finding.from_cause(f"leak.{cause}", status, cause, evidence)
