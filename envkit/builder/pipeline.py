"""Make one build from a recipe, prove it, and switch the environment to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from envkit.builder.assemble import assemble, choose_sentinel_files, lay_python
from envkit.builder.installers import Installer
from envkit.builder.slim import drop_from_cache
from envkit.compat.entry import Entry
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
from envkit.projects.project import Change, Project, require_unchanged
from envkit.projects.relax import RelaxingResolver
from envkit.registries.workspace import Workspace


@dataclass(frozen=True)
class BuildSpec:
    record: EnvRecord
    entry: Entry
    """What is resolved for, which has its own CUDA even where the record has a module's."""
    project: Project
    """What is wanted beyond the entry."""
    base: Lock | None
    """Its versions are kept wherever they still fit."""
    is_base_given: bool = False
    """It is the user's own, and holds whatever has changed in the matrix since."""
    bundle: Path | None = None
    libraries: tuple[str, ...] = ()
    module_cuda: Mapping[str, Path] = field(default_factory=dict)
    provided: Mapping[str, str] | None = None
    predecessor: Path | None = None
    """A build whose user's own files are to be kept."""
    replaces_all_packages: bool = False
    """Otherwise, those that the predecessor has beyond the lock are the user's own files."""
    kept: Sequence[Path] | None = None
    """The predecessor's files to keep, where it is of another make than this build."""
    directory: Path | None = None
    strict: bool = False
    thorough: bool = False


@dataclass(frozen=True)
class Built:
    record: EnvRecord
    lock: Lock
    directory: Path
    proof: LoadCheck
    changes: list[Change]
    """Those that only resolving showed."""


def build(spec: BuildSpec, workspace: Workspace, progress: Progress) -> Built:
    """The result is no environment until its link points to it, and is swept away otherwise."""
    record, project = spec.record, spec.project
    directory, workspace = _begin(spec, workspace)
    bundled = None
    if spec.bundle:
        progress.say(f"Checking the sums of {spec.bundle}")
        workspace = replace(workspace, offline=workspace.temporary / "bundle")
        bundled = unpack(spec.bundle, workspace.temporary / "bundle")
    installer = Installer(workspace, progress, thorough=spec.thorough)
    lock, changes = _resolve(spec, directory, installer)
    record = structs.replace(record, requested=lock.requested)
    if record.shared:
        record = structs.replace(record, shared=compat_key(record))
    omitted = assemble(record, bundled or lock, directory, installer, spec.module_cuda)
    write_lock(directory / PRIVATE / LOCK, lock)
    write_manifest(record, lock, directory, omitted)
    record = structs.replace(record, sentinel_files=choose_sentinel_files(record, directory))
    if old := spec.predecessor:
        own = None if spec.replaces_all_packages else {package.name for package in lock.pypi}
        kept = unpackaged_files(record, old, own) if spec.kept is None else spec.kept
        carry_over(kept, old, directory)
    progress.say(f"Checking that {record.entry.title} works")
    proof = check_loads(
        record,
        directory,
        workspace.temporary,
        [dependency.name for dependency in project.dependencies],
    )
    write_record(directory / PRIVATE, record)
    if record.slim:
        drop_from_cache(lock, workspace)
    if record.shared:
        open_build(record.layout, directory)
    return Built(record, lock, directory, proof, changes)


def resolve(spec: BuildSpec, workspace: Workspace, progress: Progress) -> Lock:
    """The lock that `build` would install."""
    directory, workspace = _begin(spec, workspace)
    return _resolve(spec, directory, Installer(workspace, progress, thorough=False))[0]


def _begin(spec: BuildSpec, workspace: Workspace) -> tuple[Path, Workspace]:
    record = spec.record
    directory = spec.directory or record.layout.new_build(record.name)
    record.layout.mark_disposable(directory)
    # Closed until it is whole, whatever the umask.
    directory.mkdir(0o700 if record.shared else 0o777)
    (directory / PRIVATE).mkdir()
    credential_urls = tuple(dependency.url for dependency in spec.project.dependencies)
    return directory, replace(workspace, libraries=spec.libraries, credential_urls=credential_urls)


def _resolve(spec: BuildSpec, directory: Path, installer: Installer) -> tuple[Lock, list[Change]]:
    conda = _conda(spec, installer.workspace)
    lay_python(spec.record, conda, directory, installer)
    known = len(spec.project.changes)
    workspace = replace(installer.workspace, interpreter=str(directory / "bin/python"))
    lock = _lock(spec, conda, workspace, installer.progress)
    changes = spec.project.changes[known:]
    if spec.strict:
        require_unchanged(changes)
    for change in changes:
        installer.progress.say(str(change))
    return lock, changes


def _conda(spec: BuildSpec, workspace: Workspace) -> tuple[CondaPackage, ...]:
    if spec.base and spec.is_base_given:
        return spec.base.conda
    if spec.provided is not None:
        return ()
    return conda_half(spec.entry, spec.record.python, workspace, spec.base)


def _lock(
    spec: BuildSpec, conda: tuple[CondaPackage, ...], workspace: Workspace, progress: Progress
) -> Lock:
    record, base, dependencies = spec.record, spec.base, spec.project.dependencies
    is_current = base and (base.inputs, base.python) == (inputs_digest(spec.entry), record.python)
    if base and (is_current or spec.is_base_given) and not dependencies:
        lock = structs.replace(base, origin=None)
    else:
        if spec.provided is None or dependencies:
            progress.say(f"Resolving packages for Python {record.python} under the entry's pins")
        preferred = base.pypi if base else ()
        resolver = PypiResolver(spec.entry, record.python, workspace, preferred, spec.provided)
        pypi = RelaxingResolver(spec.project, resolver).packages()
        lock = lock_of(resolver, spec.project.requirements, conda, pypi, base)
    if record.has_module_cuda and record.entry.stack:
        return without_cuda(lock, spec.entry, record.entry.stack.wheels)
    return lock
