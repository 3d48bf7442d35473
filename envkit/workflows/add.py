"""Add, upgrade and remove an environment's packages, in a new build that must pass its check."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkit.builder.handover import Predecessor
from envkit.builder.pipeline import BuildResult, build, publish, resolve
from envkit.builder.prefix_lock import locked_for_building
from envkit.builder.spec import BuildSpec, spec_from_record
from envkit.builder.switch import Reason
from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import is_framework, is_own_index
from envkit.compat.toolchain import architectures_for
from envkit.compat.verdict import Target
from envkit.envs import catalog
from envkit.envs.build import Build, current_build, history_of
from envkit.envs.history import VersionChange, version_changes
from envkit.envs.pip_changes import PipChanges, find_pip_changes
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.locks.lock import Lock
from envkit.locks.names import conda_name, name_of
from envkit.planning.disk_estimate import staging_for_record
from envkit.progress import Progress
from envkit.projects.conda_packages import request_of
from envkit.projects.fit import fit
from envkit.projects.investigate import investigate
from envkit.projects.normalize import normalize
from envkit.projects.project import Dependency, Project
from envkit.projects.requested import (
    SourceOptions,
    with_command_line,
    with_earlier_requests,
    with_source_options,
)
from envkit.registries.credentials import without_credentials
from envkit.sites.storage import require_writable
from envkit.workflows.preconditions import require_changeable


@dataclass(frozen=True)
class AddRequest:
    """Holds the options of `add`, as the user gave them."""

    packages: Sequence[str] = ()
    remove: Sequence[str] = ()
    upgrade: Sequence[str] = ()
    upgrade_all: bool = False
    file: Path | None = None
    sources: SourceOptions = field(default_factory=SourceOptions)
    build_tools_for: Sequence[Target] | None = None
    """With --build-tools: the nodes whose GPUs extensions are compiled for."""

    def __str__(self) -> str:
        words = [*self.packages]
        words += [f"--conda {each}" for each in self.sources.conda]
        if self.build_tools_for is not None:
            words.append("--build-tools")
        words += [f"--remove {each}" for each in self.remove]
        words += [f"--upgrade {each}" for each in self.upgrade]
        if self.upgrade_all:
            words.append("--upgrade-all")
        if self.file:
            words.append(f"--file {self.file}")
        return without_credentials(" ".join(words)) or "--installed"


@dataclass(frozen=True)
class AddPlan:
    """Says what an environment's requirements become."""

    record: EnvRecord
    request: AddRequest
    build: Build
    project: Project
    from_pip: list[str]
    """What pip had installed, which goes into the lock."""
    removed: frozenset[str]
    """The packages that are no longer asked for: by --remove, by the file, or by pip."""
    upgraded: frozenset[str]
    decided: frozenset[str]
    """The packages of which the new lock has the last word, whatever pip did."""
    files: dict[str, tuple[str, ...]]
    """The project files that it follows from now on, with their packages."""
    compiles_for: tuple[int, ...] | None

    @property
    def conda_specs(self) -> tuple[str, ...]:
        return request_of(self.project, self.project.conda).specs

    @property
    def changes_requirements(self) -> bool:
        lock, project = self.build.lock, self.project
        is_as_locked = (
            set(project.requirements) == set(lock.requested)
            and set(self.conda_specs) == set(lock.conda_requested.specs)
            and project.indexes.public == lock.indexes
            and self.compiles_for == lock.compiles_for
        )
        overrides_pip = bool(self.decided & find_pip_changes(self.build).overridden)
        return bool(self.from_pip) or overrides_pip or not is_as_locked

    @property
    def is_needed(self) -> bool:
        return self.changes_requirements or bool(self.upgraded)


def plan_add(record: EnvRecord, request: AddRequest) -> AddPlan:
    """Combine a request with the packages that the environment has, without a network."""
    require_changeable(record)
    current = current_build(record)
    lock, pip = current.lock, find_pip_changes(current)
    matrix = Matrix((record.entry,))
    project = with_source_options(_read_project(request.file, matrix), request.sources)
    project = normalize(with_command_line(project, request.packages), matrix)
    project = _keeping_framework_build(project, record.entry)
    named = {
        each.name for each in (*project.dependencies, *project.conda) if not each.is_constraint
    }

    latest = history_of(record).latest
    files = dict(latest.files) if latest else {}
    explicit = {_removable(name, current, pip) for name in request.remove}
    if both := explicit & named:
        raise UsageError(f"{min(both)} is both added and removed.", "Leave out one of the two.")
    upgraded = {_upgradable(name, current, pip) for name in request.upgrade}
    installed = [
        each for each in (*pip.installed, *pip.harmful) if each.name not in named | explicit
    ]
    project = fit(
        project.adding(each.dependency for each in installed), record.entry, record.python
    )

    removed = explicit | (set(pip.removed) - named)
    if request.file:
        path = os.path.abspath(request.file)
        before, files[path] = files.get(path, ()), project.names_from_files
        removed |= set(before) - {name for names in files.values() for name in names} - named
    project = _without(with_earlier_requests(project, lock), removed, lock)
    if request.upgrade_all:
        asked = (*project.dependencies, *project.conda)
        upgraded |= {each.name for each in asked if not each.is_constraint}
    project = project.adding(
        Dependency(name_of(constraint), written=constraint, is_constraint=True)
        for constraint in record.constraints
        if name_of(constraint) not in named | upgraded
    )
    return AddPlan(
        record=record,
        request=request,
        build=current,
        project=_unpinned(project, upgraded - named),
        from_pip=list(map(str, installed)),
        removed=frozenset(removed),
        upgraded=frozenset(upgraded),
        decided=frozenset({*named, *explicit, *upgraded, *(each.name for each in installed)}),
        files=files,
        compiles_for=_compiles_for(record, lock, request.build_tools_for),
    )


def spec_for_add(plan: AddPlan) -> BuildSpec:
    """Describe the build that has a plan's packages."""
    return replace(
        spec_from_record(plan.record, plan.build.lock, plan.project),
        predecessor=replace(Predecessor.of(plan.build), decided=plan.decided),
        must_resolve=True,
        upgraded=plan.upgraded,
        compiles_for=plan.compiles_for,
    )


def preview(plan: AddPlan, progress: Progress) -> list[VersionChange]:
    """Resolve a plan, and list the versions that it would change, without building."""
    require_writable(plan.record.layout.builds, "Run it where the prefix is writable.")
    staging = staging_for_record(plan.record)
    with locked_for_building(plan.record.layout, progress, staging) as workspace:
        return version_changes(plan.build.lock, resolve(spec_for_add(plan), workspace, progress))


def add(plan: AddPlan, progress: Progress, *, anyway: bool) -> BuildResult | None:
    """Make a new build, and switch to it if its new packages import or `anyway` is set.

    Return None if there was only an upgrade to make, and nothing newer fits.
    """
    record = plan.record
    if not plan.changes_requirements and not preview(plan, progress):
        return None
    require_writable(record.layout.builds, "Run it where the prefix is writable.")
    with locked_for_building(record.layout, progress, staging_for_record(record)) as workspace:
        # Another envkit may have changed it while this one waited.
        plan = plan_add(catalog.at_path(record.path) or record, plan.request)
        spec = spec_for_add(plan)
        built = build(spec, workspace, progress)
        if not anyway:
            _require_new_packages_import(plan, built)
        publish(built, spec, Reason("add", str(plan.request), plan.files), progress)
    still_locked = {each.name for each in built.lock.pypi} - set(
        find_pip_changes(built.build).removed
    )
    for name in sorted(plan.removed & still_locked - set(built.handover.restored)):
        progress.warn(f"{name} stays installed, as other packages need it.")
    return built


def _read_project(file: Path | None, matrix: Matrix) -> Project:
    if file is None:
        return Project()
    project = investigate(file, matrix)
    if isinstance(project, Lock):
        raise UsageError(
            f"{file} is a lock, which describes a whole environment.",
            f"Make one from it: envkit create --file {file}",
        )
    # The environment has a date of its own.
    return replace(project, evidence=replace(project.evidence, date=None))


def _keeping_framework_build(project: Project, entry: Entry) -> Project:
    """Drop the framework's own indexes, if they have other builds than the environment's."""
    for index in project.indexes.all:
        has_same_build = entry.local_version and f"/{entry.local_version}" in index.url
        if is_own_index(index.url, entry) and not has_same_build:
            project = project.without_index(index, f"The environment keeps its {entry.pin}.")
    ties = tuple(tie for tie in project.indexes.tied if not is_framework(tie[0], entry))
    return replace(project, indexes=replace(project.indexes, tied=ties))


def _compiles_for(
    record: EnvRecord, lock: Lock, nodes: Sequence[Target] | None
) -> tuple[int, ...] | None:
    """Return the GPUs to compile for. Those that were chosen stay, unless others are known."""
    if nodes is None or (lock.compiles_for and not any(node.gpus for node in nodes)):
        return lock.compiles_for
    if record.base and record.base.packed:
        raise EnvkitError(
            f"The shared environment under {record.name} is packed, so it cannot lend its headers.",
            "Its maintainer can add --build-tools to it. Or create an environment of your own.",
        )
    if record.slim:
        raise EnvkitError(
            f"{record.name} is slim, and so lacks the headers that extensions need.",
            "Create it again with --force and --build-tools, and without --slim.",
        )
    return architectures_for(record.entry, nodes)


def _requested_names(lock: Lock) -> set[str]:
    from_conda = set(map(conda_name, lock.conda_requested.specs))
    return from_conda | {_package_name(requirement, lock) for requirement in lock.requested}


def _package_name(requirement: str, lock: Lock) -> str:
    """Name a requirement's package, also where that gives only a URL."""
    url = requirement.split()[-1].partition("[")[0]
    from_url = (each.name for each in lock.pypi if each.source and each.source.split()[-1] == url)
    return next(from_url, name_of(requirement))


def _removable(text: str, current: Build, pip: PipChanges) -> str:
    """Return the name of a package to remove, or raise with why it cannot be."""
    name, record = _installed_name(text, current, pip), current.record
    if name in _requested_names(current.lock) or name in {each.name for each in pip.installed}:
        return name
    raise EnvkitError(
        f"{name} is in {record.name} because {record.entry.title} or another package needs it.",
        f"What you can remove: {', '.join(sorted(_requested_names(current.lock))) or 'nothing'}.",
    )


def _upgradable(text: str, current: Build, pip: PipChanges) -> str:
    """Return the name of a package to upgrade, or raise if it is the framework."""
    name, record = _installed_name(text, current, pip), current.record
    if name == record.entry.package:
        raise EnvkitError(
            f"{name} comes with its own CUDA, so another release is another entry.",
            f"`envkit matrix` lists them: envkit create ENTRY --name {record.name} --force",
        )
    return name


def _installed_name(text: str, current: Build, pip: PipChanges) -> str:
    name = canonicalize_name(name_of(text.strip()))
    names = {each.name for each in current.lock.pypi} | {each.name for each in pip.installed}
    from_conda = set(map(conda_name, current.lock.conda_requested.specs))
    if conda_name(text) in from_conda:
        return conda_name(text)
    if name not in names:
        raise UsageError(
            f"{current.record.name} has no package {text[:80]!r} of its own.",
            f"{did_you_mean(name, names)}`envkit info --json` lists its packages.",
        )
    return name


def _without(project: Project, names: set[str], lock: Lock) -> Project:
    kept = [
        each
        for each in project.dependencies
        if each.is_constraint or _package_name(each.requirement, lock) not in names
    ]
    conda = tuple(each for each in project.conda if each.name not in names)
    return replace(project.with_dependencies(kept), conda=conda)


def _unpinned(project: Project, names: set[str]) -> Project:
    """Lift the exact pins of some packages. A range stays, and an upgrade keeps within it."""
    dependencies = []
    for each in project.dependencies:
        if each.name in names and "://" not in each.requirement:
            requirement = Requirement(each.requirement)
            if Dependency(each.name, str(requirement.specifier)).pinned_version:
                extras = tuple(sorted(requirement.extras))
                dependencies.append(
                    Dependency(each.name, extras=extras, is_constraint=each.is_constraint)
                )
                continue
        dependencies.append(each)
    return project.with_dependencies(dependencies)


def _require_new_packages_import(plan: AddPlan, built: BuildResult) -> None:
    changed = {each.package for each in version_changes(plan.build.lock, built.lock)}
    faults = [
        f"{name}: {text}" for name, text in built.load_check.faults.items() if name in changed
    ]
    if faults:
        raise EnvkitError(
            f"What was added does not import, so {plan.record.name} was left as it was.",
            "Try another version. If it imports only on a compute node, add --anyway.",
            "\n".join(faults),
        )
