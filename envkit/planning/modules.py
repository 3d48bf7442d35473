"""Decide what a new environment takes from the site's modules."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.envs.record import ModuleUse
from envkit.errors import EnvkitError, UsageError
from envkit.inspection.python import InstalledPython, describe_python, framework_of
from envkit.planning.module_cuda import CudaSearch, ModuleCuda
from envkit.sites.modules import Loaded, ModuleSystem, NotLoadedError, module_command


@dataclass(frozen=True)
class ModulePlan:
    """Holds the modules that an environment loads, and what it uses of them."""

    system: ModuleSystem
    asked: tuple[str, ...]
    loaded: Loaded
    python: InstalledPython | None = None
    framework: Entry | None = None
    """The modules' own framework, to which the environment only adds packages."""
    cuda: ModuleCuda | None = None

    @property
    def interpreter(self) -> Path | None:
        """Return the modules' Python to build on, if they bring one."""
        if self.python is None:
            return None
        if self.framework:
            return self.python.executable
        return self.python.base / f"bin/python{self.python.version}"

    @property
    def use(self) -> ModuleUse:
        """Return what the environment's record keeps of this."""
        return ModuleUse(
            asked=self.asked,
            loaded=(*self.system.sticky_bases(self.loaded), *self.loaded.names),
            command=self.system.command,
            directories=tuple(self.loaded.module_directories),
            cuda=self.cuda is not None,
            framework=self.framework is not None,
        )

    def adapted(self, entry: Entry) -> Entry:
        """Return an entry with the modules' CUDA, if that is what it gets."""
        return structs.replace(entry, stack=self.cuda.stack) if self.cuda else entry


def python_of(loaded: Loaded, *, allow_system_python: bool = False) -> InstalledPython | None:
    """Describe the Python that loaded modules put on PATH.

    With `allow_system_python`, a module may also add packages to a Python that is there without it.
    """
    added = os.pathsep.join(loaded.added("PATH"))
    paths = [added]
    if allow_system_python and loaded.added("PYTHONPATH"):
        paths.append(os.defpath)
    names = (shutil.which(name, path=path) for path in paths for name in ("python3", "python"))
    executable = next(filter(None, names), None)
    if executable is None:
        return None
    own = {"PYTHONPATH": os.pathsep.join(loaded.added("PYTHONPATH")), "PYTHONNOUSERSITE": "1"}
    python = describe_python([executable], loaded.variables | own, with_missing=True)
    if python is None:
        raise EnvkitError(
            f"{executable}, of {', '.join(loaded.asked)}, does not start or is older than 3.6.",
            "Choose another module: `module avail python` lists them.",
        )
    return python


def plan_modules(names: Sequence[str], matrix: Matrix, *, may_have_framework: bool) -> ModulePlan:
    """Load modules by name, and find the Python and the framework that they bring."""
    system = ModuleSystem()
    loaded = system.load(names)
    python = python_of(loaded, allow_system_python=True) if may_have_framework else None
    if python and (framework := framework_of(python, matrix)):
        return ModulePlan(system, tuple(names), loaded, python, framework)
    python = python_of(loaded)
    if python and python.missing:
        raise EnvkitError(
            f"The Python of {', '.join(names)} was built without {', '.join(python.missing)}.",
            "Choose another module, or leave it out and envkit brings its own Python.",
        )
    return ModulePlan(system, tuple(names), loaded, python)


def with_loaded_python(plan: ModulePlan | None, version: str) -> ModulePlan | None:
    """Add the loaded module that the Python on PATH comes from, as the environment will need it."""
    executable = shutil.which(f"python{version}")
    if not executable or not os.environ.get("LOADEDMODULES") or not module_command():
        return plan
    system = plan.system if plan else ModuleSystem()
    owner = system.owner_of(os.path.dirname(executable), "PATH")
    if owner is None:
        return plan
    try:
        loaded = system.load_more(plan.loaded if plan else system.nothing, owner)
    except (NotLoadedError, UsageError):
        return plan
    python = python_of(loaded)
    if not python or python.missing or python.version != version:
        return plan
    return ModulePlan(system, (*(plan.asked if plan else ()), owner), loaded, python)


def _cuda_search(entry: Entry, plan: ModulePlan) -> CudaSearch:
    assert entry.code and entry.stack
    # A conda build finds its libraries beside its Python, and a wheel among other wheels.
    beside = []
    if plan.framework and plan.python:
        beside = [plan.python.base / "lib", *plan.python.library_directories]
    return CudaSearch(entry, entry.code, entry.stack, plan.system, plan.loaded, beside)


def with_module_cuda(plan: ModulePlan, entry: Entry, runs: Callable[[Entry], bool]) -> ModulePlan:
    """Add the first CUDA modules that fit and that `runs` accepts, or else the first that fit."""
    search = _cuda_search(entry, plan)
    first = None
    for found in search.fits():
        candidate = replace(plan, loaded=found.loaded, cuda=found)
        if runs(candidate.adapted(entry)):
            return candidate
        first = first or candidate
    if first is None:
        raise search.failure()
    return first
