"""Lay out each kind of environment. They differ in where things go, and in little else."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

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
_own = (_under + "/.envkit/python", _under + "/bin/python", _under + "/env/bin/python")
if os.path.realpath(sys.executable) in map(os.path.realpath, _own):
    site.addsitedir(_here)
'''


class Kind(ABC):
    """Knows where the parts of one kind of environment go. `root` is always its directory."""

    can_use_machine_python = True

    def conda_prefix(self, root: Path) -> Path:
        """Return the directory that conda packages are installed into."""
        return root / PRIVATE / "conda"

    def site_packages(self, root: Path, python: str) -> Path:
        """Return the directory that wheels are installed into."""
        return root / f"lib/python{python}/site-packages"

    def install_options(self, root: Path) -> list[str]:
        """Return the options that tell uv where wheels go."""
        return []

    @abstractmethod
    def set_up_python(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        """Make `root/bin/python` work."""

    @abstractmethod
    def variables(self, root: Path) -> dict[str, str]:
        """Return what activation sets so that other tools recognise the environment."""


class Conda(Kind):
    """Lays out a conda environment, which always has a Python of its own."""

    can_use_machine_python = False

    def conda_prefix(self, root: Path) -> Path:
        return root

    def set_up_python(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        # conda takes a directory for an environment only if it has this file.
        (root / "conda-meta/history").touch()

    def variables(self, root: Path) -> dict[str, str]:
        return {"CONDA_PREFIX": str(root)}


class Venv(Kind):
    """Lays out a virtual environment."""

    def set_up_python(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        # pip comes from the lock, so this also works on Pythons that lack ensurepip.
        command = [str(interpreter), "-I", "-m", "venv", "--without-pip", str(root)]
        outcome = process.run(command, env=workspace.variables())
        if outcome.status:
            raise failure(f"{interpreter} cannot make a venv.", outcome, "Try --kind conda.")

    def variables(self, root: Path) -> dict[str, str]:
        return {"VIRTUAL_ENV": str(root)}


class PipTarget(Kind):
    """Lays out a `pip install --target` directory."""

    def site_packages(self, root: Path, python: str) -> Path:
        return root

    def install_options(self, root: Path) -> list[str]:
        return ["--target", str(root)]

    def set_up_python(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        for name in ("python", "python3"):
            point_link(root / "bin" / name, interpreter)
        write_new(root / "sitecustomize.py", SITECUSTOMIZE)

    def variables(self, root: Path) -> dict[str, str]:
        return {"PYTHONPATH": str(root), "PIP_TARGET": str(root)}


class Overlay(PipTarget):
    """Lays out a `target` directory on top of a module that has the framework."""

    def set_up_python(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        point_link(root / PRIVATE / "python", interpreter)
        # Through a link, a module that is itself a venv would lose its packages.
        launcher = f'#!/bin/sh\nexec {shlex.quote(str(interpreter))} "$@"\n'
        for name in ("python", "python3"):
            write_new(root / "bin" / name, launcher, executable=True)
        write_new(root / "sitecustomize.py", OVERLAY_SITECUSTOMIZE)


@dataclass(frozen=True)
class Layer(PipTarget):
    """Lays out a member's `target` directory on top of a shared environment."""

    record: EnvRecord

    def set_up_python(self, root: Path, interpreter: Path, workspace: Workspace) -> None:
        shared = interpreter.parent.parent
        point_link(root / SHARED, shared)
        for file in ("cuda", "constraints.txt"):
            link_relatively(root / PRIVATE / file, root / SHARED / PRIVATE / file)
        launcher = (
            f"#!/bin/sh\nshared={shlex.quote(str(shared))}\n"
            f'[ "${{ENVKIT_ACTIVE-}}" != {shlex.quote(str(self.record.path))} ] || '
            'shared=$ENVKIT_SHARED\nexec "$shared/bin/python" "$@"\n'
        )
        for name in ("python", "python3"):
            write_new(root / "bin" / name, launcher, executable=True)
        write_new(root / "sitecustomize.py", OVERLAY_SITECUSTOMIZE)


KINDS: dict[KindName, Kind] = {"conda": Conda(), "venv": Venv(), "target": PipTarget()}


def kind_of(record: EnvRecord) -> Kind:
    """Return the layout of a recorded environment."""
    if record.base:
        return Layer(record)
    if record.has_module_framework:
        return Overlay()
    return KINDS[record.kind]


def site_packages_of(record: EnvRecord, root: Path) -> Path:
    """Return an environment's site-packages under `root`, which is its link or a build."""
    return kind_of(record).site_packages(root, record.python)
