"""Say all that the builder needs, from a plan or from an existing environment's record."""

import datetime
import os
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from envkit.activation.runner import activated_command, require_activatable
from envkit.builder.handover import Predecessor
from envkit.compat.entry import Entry
from envkit.compat.platforms import host_platform
from envkit.compat.verdict import Target
from envkit.envs.kinds import KINDS
from envkit.envs.permissions import GroupAccess, compat_key
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.inspection.interpreters import find_interpreter
from envkit.inspection.python import InstalledPython, describe_python
from envkit.locks.lock import Lock, stored_lock
from envkit.planning.modules import ModulePlan, python_of, with_module_cuda
from envkit.planning.plan import Plan
from envkit.progress import Progress
from envkit.projects.project import Project
from envkit.registries.workspace import Workspace
from envkit.releases.metadata import with_cuda_wheels
from envkit.sites.modules import ModuleSystem
from envkit.sites.observations import observations
from envkit.sites.recognition import known_site
from envkit.sites.targets import oldest_glibc


@dataclass(frozen=True)
class BuildSpec:
    """Describes one build of an environment."""

    record: EnvRecord
    entry: Entry
    """The entry to resolve for. It has its own CUDA even where the record has a module's."""
    project: Project
    """The packages that are wanted beyond the entry."""
    base_lock: Lock | None
    """The lock whose versions are kept wherever they still fit."""
    is_users_lock: bool = False
    """Whether `base_lock` is the user's own, which holds whatever the matrix says today."""
    bundle: Path | None = None
    library_path: tuple[str, ...] = ()
    """The directories that the modules' Python needs on LD_LIBRARY_PATH."""
    module_cuda: Mapping[str, Path] = field(default_factory=dict)
    """The modules' CUDA files, by their place in the environment's CUDA directory."""
    provided: Mapping[str, str] | None = None
    """The packages of the module or shared environment under it. None if there is neither."""
    predecessor: Predecessor | None = None
    """The build from which the user's own files are taken over."""
    must_resolve: bool = False
    """Whether to resolve even without a dependency, as after the last one was removed."""
    upgraded: Set[str] = frozenset()
    """The packages to take the newest of, whatever `base_lock` has."""
    strict: bool = False
    verify_cache: bool = False
    provided_directories: tuple[Path, ...] = ()
    """Where the `provided` packages are."""
    compiles_for: tuple[int, ...] | None = None
    """With build tools: the GPU architectures that extensions get code for."""
    nodes: tuple[Target, ...] = ()
    """Those that a derived entry must still run on once its binaries have been read."""
    glibc: str | None = None
    """The oldest that the user's packages must run on."""

    def workspace_in(self, workspace: Workspace) -> Workspace:
        """Give a prefix's workspace what this build's installers need."""
        return replace(
            workspace,
            libraries=self.library_path,
            credential_urls=tuple(self.project.credential_urls),
            glibc=self.glibc,
        )


def spec_from_plan(
    plan: Plan, workspace: Workspace, progress: Progress, *, is_shared: bool
) -> BuildSpec:
    """Describe the first build of a planned environment."""
    spec = _planned(plan, progress, is_shared=is_shared)
    if not spec.entry.is_derived or plan.lock or spec.provided is not None:
        return spec
    entry = with_cuda_wheels(
        spec.entry, plan.python, spec.workspace_in(workspace), plan.project.indexes
    )
    if entry == spec.entry:
        return spec
    record = structs.replace(spec.record, entry=structs.replace(entry, locks=""))
    return replace(spec, entry=entry, record=record)


def _planned(plan: Plan, progress: Progress, *, is_shared: bool) -> BuildSpec:
    matrix_entry, modules = plan.selection.matrix_entry, plan.modules
    spec = BuildSpec(
        record=_new_record(plan, progress, is_shared=is_shared),
        entry=matrix_entry,
        project=plan.project,
        base_lock=plan.lock,
        is_users_lock=plan.lock is not None,
        bundle=plan.bundle,
        strict=plan.request.strict,
        verify_cache=plan.request.force,
        compiles_for=plan.compiles_for,
        nodes=() if plan.request.anyway else plan.request.nodes.targets_for(plan.entry),
        glibc=oldest_glibc(plan.request.nodes.targets),
    )
    if modules and modules.cuda:
        spec = replace(spec, module_cuda=modules.cuda.files)
    if modules and modules.python:
        spec = replace(spec, library_path=tuple(modules.loaded.added("LD_LIBRARY_PATH")))
        if modules.framework:
            return _providing(spec, modules.python)
    return replace(spec, base_lock=plan.lock or stored_lock(matrix_entry))


def spec_from_record(record: EnvRecord, lock: Lock | None, project: Project) -> BuildSpec:
    """Describe a further build of a recorded environment, for `add`, `repair` and `adopt`."""
    site = known_site()
    spec = BuildSpec(
        record,
        record.entry,
        project,
        lock,
        is_users_lock=True,
        compiles_for=lock.compiles_for if lock else None,
        glibc=oldest_glibc(each.target for each in (observations(site) if site else ())),
    )
    if record.modules:
        system = ModuleSystem()
        modules = ModulePlan(system, record.modules.asked, system.load(record.modules.loaded))
        spec = replace(spec, library_path=tuple(modules.loaded.added("LD_LIBRARY_PATH")))
        if not record.base:
            return _on_modules(spec, modules)
    if record.base:
        return _on_shared_environment(spec, record.base)
    return spec


def _new_record(plan: Plan, progress: Progress, *, is_shared: bool) -> EnvRecord:
    interpreter = plan.modules.interpreter if plan.modules else None
    is_native = plan.entry.platform == host_platform()
    if not interpreter and is_native and KINDS[plan.kind].can_use_machine_python:
        access = GroupAccess.of(plan.prefix.path) if is_shared else None
        interpreter = find_interpreter(plan.python, access)
    if interpreter:
        progress.say(f"Using this machine's Python {plan.python}: {interpreter}")
    record = EnvRecord(
        # Building raises it, if the record comes to hold more.
        version=1,
        name=plan.name,
        kind=plan.kind,
        prefix=str(plan.prefix.path),
        created=datetime.datetime.now(datetime.UTC),
        python=plan.python,
        interpreter=str(interpreter) if interpreter else None,
        requested=plan.packages,
        planned=plan.packages_and_constraints,
        slim=plan.request.slim,
        packed=plan.is_packed,
        entry=structs.replace(plan.entry, locks=""),
        modules=plan.module_use,
    )
    if is_shared:
        return structs.replace(record, compat_key=compat_key(record))
    return record


def _on_modules(spec: BuildSpec, modules: ModulePlan) -> BuildSpec:
    """Add the packages and the CUDA files that the modules have today."""
    record = spec.record
    if record.has_module_framework:
        python = python_of(modules.loaded, allow_system_python=True)
        if python:
            modules = replace(modules, python=python, framework=record.entry)
            spec = _providing(spec, python)
    if record.has_module_cuda:
        cuda = with_module_cuda(modules, record.entry, runs=lambda entry: True).cuda
        if cuda:
            spec = replace(spec, module_cuda=cuda.files)
    return spec


def _on_shared_environment(spec: BuildSpec, base: EnvRecord) -> BuildSpec:
    """Add the packages that the shared environment under a layer has today."""
    python = describe_python(activated_command(require_activatable(base), ["python"]), os.environ)
    if python is None:
        raise EnvkitError(
            f"The Python of {base.path} does not start for you.",
            f"To see why: envkit doctor {base.path}",
        )
    entry = base.entry
    if entry.stack:
        entry = structs.replace(entry, stack=structs.replace(entry.stack, wheels=()))
    return _providing(replace(spec, entry=entry), python)


def _providing(spec: BuildSpec, python: InstalledPython) -> BuildSpec:
    directories = tuple(dict.fromkeys(python.directories.values()))
    return replace(spec, provided=python.packages, provided_directories=directories)
