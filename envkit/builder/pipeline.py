"""Make one build from a spec, check that it loads, and make it the environment."""

from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from envkit.builder.assemble import assemble, choose_sentinel_files, install_python, uv_options
from envkit.builder.handover import Handover, Predecessor, carry_code, has_code
from envkit.builder.installers import Installer
from envkit.builder.retired import free_if_unused, older_builds
from envkit.builder.slim import drop_from_cache
from envkit.builder.spec import BuildSpec
from envkit.builder.switch import Reason, switch_to
from envkit.envs.build import Build
from envkit.envs.file_index import write_index
from envkit.envs.kinds import site_packages_of
from envkit.envs.manifest import write_manifest
from envkit.envs.permissions import compat_key, open_build
from envkit.envs.prefix import PRIVATE, Mark
from envkit.envs.record import LOCK, EnvRecord
from envkit.envs.relocation import Relocation, relocate_sources
from envkit.inspection.load_check import FrameworkImportError, LoadCheck, check_loads
from envkit.locks.bundle import unpack
from envkit.locks.lock import CondaPackage, Lock, inputs_digest, without_cuda, write_lock
from envkit.locks.resolve import conda_half, lock_of
from envkit.locks.resolve_pypi import PypiResolver
from envkit.progress import Progress
from envkit.projects.changes import Change, require_unchanged
from envkit.projects.relax import resolve_project
from envkit.registries.workspace import Workspace


@dataclass(frozen=True)
class BuildResult:
    """Describes a build that has passed its check."""

    build: Build
    handover: Handover
    load_check: LoadCheck
    changes: list[Change]
    """The changes to the project's requirements that only resolving showed to be needed."""

    @property
    def record(self) -> EnvRecord:
        return self.build.record

    @property
    def lock(self) -> Lock:
        return self.build.lock


def build(spec: BuildSpec, workspace: Workspace, progress: Progress) -> BuildResult:
    """Resolve, install and check a build in a directory of its own.

    The caller makes it an environment with `publish`. Otherwise it is deleted when the prefix is
    unlocked.
    """
    spec = _with_sources_found(spec)
    directory, workspace = _start_build(spec, workspace)
    bundled_lock = None
    if spec.bundle:
        progress.say(f"Checking the hashes of {spec.bundle}")
        workspace = replace(workspace, offline=workspace.temporary / "bundle")
        bundled_lock = unpack(spec.bundle, workspace.temporary / "bundle")
    installer = Installer(workspace, progress, verify_cache=spec.verify_cache)
    lock, changes = _install_python_and_resolve(spec, directory, installer)

    record = structs.replace(spec.record, requested=lock.requested)
    if record.shared:
        record = structs.replace(record, compat_key=compat_key(record))
    installable = _as_bundled(lock, bundled_lock) if bundled_lock else lock
    omitted = assemble(record, installable, directory, installer, spec.module_cuda)
    if spec.predecessor and spec.predecessor.record:
        # The sources will move with the user's data, so they are named through the link.
        relocation = Relocation(spec.predecessor.record, record.path)
        relocate_sources(site_packages_of(record, directory), relocation)
        lock = relocation.apply_to_lock(lock)
    write_lock(directory / PRIVATE / LOCK, lock)
    manifest = write_manifest(record, lock, directory, omitted)
    write_index(directory)
    sentinel_files = choose_sentinel_files(record, directory)
    record = structs.replace(record, requested=lock.requested, sentinel_files=sentinel_files)
    new = Build(directory, record, lock, manifest)
    handover = _take_over_code(spec.predecessor, new, installer)

    progress.say(f"Checking that {record.entry.title} works")
    dropped = {change.package for change in changes if change.action == "drop"}
    packages = [each.name for each in spec.project.dependencies if each.name not in dropped]
    load_check = check_loads(record, directory, workspace.temporary, packages)
    if record.slim:
        drop_from_cache(lock, workspace)
    if record.shared:
        open_build(record.layout, directory, handover.arrived)
    return BuildResult(new, handover, load_check, changes)


def build_working(spec: BuildSpec, workspace: Workspace, progress: Progress) -> BuildResult:
    """Build as `build` does, and again without the user's code if that breaks the framework."""
    try:
        return build(spec, workspace, progress)
    except FrameworkImportError:
        old = spec.predecessor
        if old is None or not has_code(old):
            raise
    progress.warn("The framework does not import beside what was added to it. Trying without.")
    return build(replace(spec, predecessor=replace(old, keeps_code=False)), workspace, progress)


def publish(built: BuildResult, spec: BuildSpec, reason: Reason, progress: Progress) -> Path | None:
    """Make a build the environment, and return where any of the user's files were set aside."""
    record = built.record
    aside = switch_to(built.build, spec.predecessor, built.handover, reason, progress)
    # A damaged build is of no use to a rollback.
    if reason.action == "repair" and spec.predecessor:
        free_if_unused(record.layout, [spec.predecessor.path], progress)
    free_if_unused(record.layout, older_builds(record.layout, record.name), progress)
    return aside


def resolve(spec: BuildSpec, workspace: Workspace, progress: Progress) -> Lock:
    """Return the lock that `build` would install. Only Python is installed, and not kept."""
    spec = _with_sources_found(spec)
    directory, workspace = _start_build(spec, workspace)
    installer = Installer(workspace, progress, verify_cache=False)
    lock, _ = _install_python_and_resolve(spec, directory, installer)
    return lock


def _start_build(spec: BuildSpec, workspace: Workspace) -> tuple[Path, Workspace]:
    """Make the build's directory, and give the workspace what this build's installers need."""
    record = spec.record
    directory = record.layout.new_build(record.name)
    record.layout.marker(directory, Mark.UNFINISHED).touch()
    # A shared build is closed until it is whole, whatever the umask.
    directory.mkdir(0o700 if record.shared else 0o777)
    (directory / PRIVATE).mkdir()
    urls = tuple(dependency.url for dependency in spec.project.dependencies)
    return directory, replace(workspace, libraries=spec.library_path, credential_urls=urls)


def _as_bundled(lock: Lock, bundled: Lock) -> Lock:
    """Return a bundle's own form of a lock, which --without may have taken packages out of."""
    wanted = {package.name for package in lock.pypi}
    return structs.replace(bundled, pypi=tuple(p for p in bundled.pypi if p.name in wanted))


def _install_python_and_resolve(
    spec: BuildSpec, directory: Path, installer: Installer
) -> tuple[Lock, list[Change]]:
    conda = _resolve_conda(spec, installer.workspace)
    install_python(spec.record, conda, directory, installer)
    workspace = replace(installer.workspace, interpreter=str(directory / "bin/python"))
    lock, changes = _resolve_lock(spec, conda, workspace, installer.progress)
    if spec.strict:
        require_unchanged(changes)
    for change in changes:
        installer.progress.say(str(change))
    return lock, changes


def _resolve_conda(spec: BuildSpec, workspace: Workspace) -> tuple[CondaPackage, ...]:
    if spec.base_lock and spec.is_users_lock:
        return spec.base_lock.conda
    if spec.provided is not None:
        return ()
    return conda_half(spec.entry, spec.record.python, workspace, spec.base_lock)


def _resolve_lock(
    spec: BuildSpec, conda: tuple[CondaPackage, ...], workspace: Workspace, progress: Progress
) -> tuple[Lock, list[Change]]:
    """Take the base lock as it is if that will do, and otherwise resolve."""
    record, base, dependencies = spec.record, spec.base_lock, spec.project.dependencies
    is_current = base and (base.inputs, base.python) == (inputs_digest(spec.entry), record.python)
    changes: list[Change] = []
    if base and (is_current or spec.is_users_lock) and not (dependencies or spec.must_resolve):
        lock = structs.replace(base, origin=None)
    else:
        if spec.provided is None or dependencies:
            progress.say(f"Resolving packages for Python {record.python} under the entry's pins")
        preferred = [each for each in base.pypi if each.name not in spec.upgraded] if base else []
        resolver = PypiResolver(
            spec.entry,
            record.python,
            workspace,
            preferred,
            spec.provided,
            is_dated=not spec.upgraded,
        )
        resolved = resolve_project(spec.project, resolver)
        lock = lock_of(resolver, resolved.requirements, conda, resolved.packages, base)
        changes = resolved.changes
    if record.has_module_cuda and record.entry.stack:
        lock = without_cuda(lock, spec.entry, record.entry.stack.wheels)
    return lock, changes


def _with_sources_found(spec: BuildSpec) -> BuildSpec:
    """Point the packages whose sources are inside the environment to where those are now."""
    old = spec.predecessor
    if old is None or old.record is None:
        return spec
    relocation = Relocation(old.record, old.path)
    dependencies = [
        replace(each, url=relocation.apply(each.url), written=relocation.apply(each.written))
        for each in spec.project.dependencies
    ]
    return replace(
        spec,
        project=spec.project.with_dependencies(dependencies),
        base_lock=relocation.apply_to_lock(spec.base_lock) if spec.base_lock else None,
    )


def _take_over_code(old: Predecessor | None, new: Build, installer: Installer) -> Handover:
    """Carry the user's code into a build, and install again pip's packages that lost files."""
    if old is None:
        return Handover()
    handover = carry_code(old, new)
    for package in handover.to_reinstall:
        is_source_known = not any(each.name == "direct_url.json" for each in package.missing_files)
        installer.progress.say(f"Installing {package} again, which pip had installed")
        options = uv_options(new.record, new.path)
        if not (is_source_known and installer.unlocked(package.dependency.requirement, options)):
            handover.lost.append(package)
    return handover
