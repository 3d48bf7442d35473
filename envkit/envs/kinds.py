"""The three kinds of environment. They differ in where things go, and in little else."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from envkit.envs.prefix import PRIVATE, SHARED
from envkit.envs.record import EnvRecord, KindName
from envkit.registries.workspace import Workspace, failure
from envkit.system import process
from envkit.system.files import link_relatively, point_link, write_new

SITECUSTOMIZE = '''\
"""Written by envkit: make this folder act as its Python's only site-packages."""
import os
import site
import sys

_here = os.path.dirname(os.path.abspath(__file__))
# PYTHONPATH reaches every Python, and this is meant for one.
if os.path.realpath(os.path.dirname(sys.executable)) == os.path.realpath(_here + "/bin"):
    sys.path[:] = [_path for _path in sys.path if _path not in site.getsitepackages()]
    # Python does not run the .pth files of a folder on PYTHONPATH.
    site.addsitedir(_here)
'''
OVERLAY_SITECUSTOMIZE = '''\
"""Written by envkit: put this folder last, so that it never shadows the packages under it."""
import importlib.machinery
import importlib.util
import os
import site
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_path for _path in sys.path if os.path.abspath(_path) != _here]
# This file hides the module's own, if it has one.
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _hidden:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
# PYTHONPATH reaches every Python, and this is meant for one.
_under = os.environ.get("ENVKIT_SHARED", _here)
_own = (_under + "/.envkit/python", _under + "/bin/python")
if os.path.realpath(sys.executable) in map(os.path.realpath, _own):
    site.addsitedir(_here)
'''


class Kind(Protocol):
    can_use_machine_python: bool

    def conda_prefix(self, root: Path) -> Path: ...

    def site_packages(self, root: Path, python: str) -> Path: ...

    def lay_out(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        """Make `root/bin/python` work."""

    def install_options(self, root: Path) -> list[str]:
        """What tells uv where wheels go."""

    def variables(self, root: Path) -> dict[str, str]:
        """What activation sets so that other tools recognise the environment."""


class Conda:
    can_use_machine_python = False

    def conda_prefix(self, root: Path) -> Path:
        return root

    def site_packages(self, root: Path, python: str) -> Path:
        return root / f"lib/python{python}/site-packages"

    def lay_out(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        # conda takes a folder for an environment only if it has this file.
        (root / "conda-meta/history").touch()

    def install_options(self, root: Path) -> list[str]:
        return []

    def variables(self, root: Path) -> dict[str, str]:
        return {"CONDA_PREFIX": str(root)}


class Venv(Conda):
    can_use_machine_python = True

    def conda_prefix(self, root: Path) -> Path:
        return root / PRIVATE / "conda"

    def lay_out(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        # pip comes from the lock, so this also works on Pythons that lack ensurepip.
        command = [str(interpreter), "-I", "-m", "venv", "--without-pip", str(root)]
        outcome = process.run(command, env=workspace.variables())
        if outcome.status:
            raise failure(f"{interpreter} cannot make a venv.", outcome, "Try --kind conda.")

    def variables(self, root: Path) -> dict[str, str]:
        return {"VIRTUAL_ENV": str(root)}


class PipTarget(Venv):
    def site_packages(self, root: Path, python: str) -> Path:
        return root

    def lay_out(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        for name in ("python", "python3"):
            point_link(root / "bin" / name, interpreter)
        write_new(root / "sitecustomize.py", SITECUSTOMIZE)

    def install_options(self, root: Path) -> list[str]:
        return ["--target", str(root)]

    def variables(self, root: Path) -> dict[str, str]:
        return {"PYTHONPATH": str(root), "PIP_TARGET": str(root)}


class Overlay(PipTarget):
    """A `target` folder on top of a module that has the framework."""

    def lay_out(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        point_link(root / PRIVATE / "python", interpreter)
        # Through a link, a module that is itself a venv would lose its packages.
        start = f'#!/bin/sh\nexec {shlex.quote(str(interpreter))} "$@"\n'
        for name in ("python", "python3"):
            write_new(root / "bin" / name, start, executable=True)
        write_new(root / "sitecustomize.py", OVERLAY_SITECUSTOMIZE)


@dataclass(frozen=True)
class Layer(PipTarget):
    """A member's `target` folder on top of a shared environment."""

    record: EnvRecord

    def lay_out(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        shared = interpreter.parent.parent
        point_link(root / SHARED, shared)
        for file in ("cuda", "constraints.txt"):
            link_relatively(root / PRIVATE / file, root / SHARED / PRIVATE / file)
        start = (
            f"#!/bin/sh\nshared={shlex.quote(str(shared))}\n"
            f'[ "${{ENVKIT_ACTIVE-}}" != {shlex.quote(str(self.record.path))} ] || '
            'shared=$ENVKIT_SHARED\nexec "$shared/bin/python" "$@"\n'
        )
        for name in ("python", "python3"):
            write_new(root / "bin" / name, start, executable=True)
        write_new(root / "sitecustomize.py", OVERLAY_SITECUSTOMIZE)


KINDS: dict[KindName, Kind] = {"conda": Conda(), "venv": Venv(), "target": PipTarget()}


def kind_of(record: EnvRecord) -> Kind:
    if record.base:
        return Layer(record)
    return Overlay() if record.has_module_framework else KINDS[record.kind]
