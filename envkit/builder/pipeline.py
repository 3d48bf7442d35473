"""Make one build from a spec, and check that it loads."""

from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from envkit.builder.assemble import assemble, choose_sentinel_files, install_python
from envkit.builder.installers import Installer
from envkit.builder.slim import drop_from_cache
from envkit.builder.spec import BuildSpec
from envkit.envs.manifest import write_manifest
from envkit.envs.permissions import compat_key, open_build
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import LOCK, EnvRecord, write_record
from envkit.envs.user_files import carry_over, unpackaged_files
from envkit.inspection.load_check import LoadCheck, check_loads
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

    record: EnvRecord
    lock: Lock
    directory: Path
    load_check: LoadCheck
    changes: list[Change]
    """The changes to the project's requirements that only resolving showed to be needed."""


def build(spec: BuildSpec, workspace: Workspace, progress: Progress) -> BuildResult:
    """Resolve, install and check a build in a directory of its own.

    The caller makes it an environment by pointing the environment's link to it. Otherwise it is
    deleted when the prefix is unlocked.
    """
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
    omitted = assemble(record, bundled_lock or lock, directory, installer, spec.module_cuda)
    write_lock(directory / PRIVATE / LOCK, lock)
    write_manifest(record, lock, directory, omitted)
    record = structs.replace(record, sentinel_files=choose_sentinel_files(record, directory))
    _carry_over_user_files(spec, lock, directory)

    progress.say(f"Checking that {record.entry.title} works")
    dropped = {change.package for change in changes if change.action == "drop"}
    packages = [each.name for each in spec.project.dependencies if each.name not in dropped]
    load_check = check_loads(record, directory, workspace.temporary, packages)
    write_record(directory / PRIVATE, record)
    if record.slim:
        drop_from_cache(lock, workspace)
    if record.shared:
        open_build(record.layout, directory)
    return BuildResult(record, lock, directory, load_check, changes)


def resolve(spec: BuildSpec, workspace: Workspace, progress: Progress) -> Lock:
    """Return the lock that `build` would install. Only Python is installed, and not kept."""
    directory, workspace = _start_build(spec, workspace)
    installer = Installer(workspace, progress, verify_cache=False)
    lock, _ = _install_python_and_resolve(spec, directory, installer)
    return lock


def _start_build(spec: BuildSpec, workspace: Workspace) -> tuple[Path, Workspace]:
    """Make the build's directory, and give the workspace what this build's installers need."""
    record = spec.record
    directory = spec.directory or record.layout.new_build(record.name)
    record.layout.mark_disposable(directory)
    # A shared build is closed until it is whole, whatever the umask.
    directory.mkdir(0o700 if record.shared else 0o777)
    (directory / PRIVATE).mkdir()
    urls = tuple(dependency.url for dependency in spec.project.dependencies)
    return directory, replace(workspace, libraries=spec.library_path, credential_urls=urls)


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
    if base and (is_current or spec.is_users_lock) and not dependencies:
        lock = structs.replace(base, origin=None)
    else:
        if spec.provided is None or dependencies:
            progress.say(f"Resolving packages for Python {record.python} under the entry's pins")
        preferred = base.pypi if base else ()
        resolver = PypiResolver(spec.entry, record.python, workspace, preferred, spec.provided)
        resolved = resolve_project(spec.project, resolver)
        lock = lock_of(resolver, resolved.requirements, conda, resolved.packages, base)
        changes = resolved.changes
    if record.has_module_cuda and record.entry.stack:
        lock = without_cuda(lock, spec.entry, record.entry.stack.wheels)
    return lock, changes


def _carry_over_user_files(spec: BuildSpec, lock: Lock, directory: Path) -> None:
    old = spec.previous_build
    if old is None:
        return
    if spec.files_to_keep is not None:
        carry_over(spec.files_to_keep, old, directory)
        return
    replaced = None if spec.replaces_all_packages else {package.name for package in lock.pypi}
    carry_over(unpackaged_files(spec.record, old, replaced), old, directory)
