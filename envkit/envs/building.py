"""Make one build from a recipe, prove it, and switch the environment to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from envkit.compat.build import Build
from envkit.envs.assemble import assemble, lay_python, vital_files
from envkit.envs.carrying import carry_over, unpackaged_files
from envkit.envs.installers import Installer
from envkit.envs.layout import PRIVATE
from envkit.envs.proof import Proof, prove
from envkit.envs.record import LOCK, EnvRecord, write_record
from envkit.envs.sharing import fit_key, open_build
from envkit.envs.slimming import drop_from_cache
from envkit.envs.verifying import write_manifest
from envkit.locks.bundle import unpack
from envkit.locks.lock import CondaPackage, Lock, inputs_digest, without_cuda, write_lock
from envkit.locks.resolve import conda_half, lock_of
from envkit.locks.resolve_pypi import PypiResolver
from envkit.progress import Progress
from envkit.projects.loosening import Settlement
from envkit.projects.wants import Change, Project, require_unchanged
from envkit.registries.workspace import Workspace


@dataclass(frozen=True)
class Recipe:
    record: EnvRecord
    entry: Build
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
    folder: Path | None = None
    strict: bool = False
    thorough: bool = False


@dataclass(frozen=True)
class Built:
    record: EnvRecord
    lock: Lock
    folder: Path
    proof: Proof
    changes: list[Change]
    """Those that only resolving showed."""


def build(recipe: Recipe, workspace: Workspace, progress: Progress) -> Built:
    """The result is no environment until its link points to it, and is swept away otherwise."""
    record, project = recipe.record, recipe.project
    folder, workspace = _begin(recipe, workspace)
    bundled = None
    if recipe.bundle:
        progress.say(f"Checking the sums of {recipe.bundle}")
        workspace = replace(workspace, offline=workspace.temporary / "bundle")
        bundled = unpack(recipe.bundle, workspace.temporary / "bundle")
    installer = Installer(workspace, progress, thorough=recipe.thorough)
    lock, changes = _resolve(recipe, folder, installer)
    record = structs.replace(record, requested=lock.requested)
    if record.shared:
        record = structs.replace(record, shared=fit_key(record))
    omitted = assemble(record, bundled or lock, folder, installer, recipe.module_cuda)
    write_lock(folder / PRIVATE / LOCK, lock)
    write_manifest(record, lock, folder, omitted)
    record = structs.replace(record, vital=vital_files(record, folder))
    if old := recipe.predecessor:
        own = None if recipe.replaces_all_packages else {package.name for package in lock.pypi}
        kept = unpackaged_files(record, old, own) if recipe.kept is None else recipe.kept
        carry_over(kept, old, folder)
    progress.say(f"Checking that {record.entry.title} works")
    proof = prove(record, folder, workspace.temporary, [want.name for want in project.wants])
    write_record(folder / PRIVATE, record)
    if record.slim:
        drop_from_cache(lock, workspace)
    if record.shared:
        open_build(record.layout, folder)
    return Built(record, lock, folder, proof, changes)


def resolve(recipe: Recipe, workspace: Workspace, progress: Progress) -> Lock:
    """The lock that `build` would install."""
    folder, workspace = _begin(recipe, workspace)
    return _resolve(recipe, folder, Installer(workspace, progress, thorough=False))[0]


def _begin(recipe: Recipe, workspace: Workspace) -> tuple[Path, Workspace]:
    record = recipe.record
    folder = recipe.folder or record.layout.new_build(record.name)
    record.layout.mark_disposable(folder)
    # Closed until it is whole, whatever the umask.
    folder.mkdir(0o700 if record.shared else 0o777)
    (folder / PRIVATE).mkdir()
    logins = tuple(want.address for want in recipe.project.wants)
    return folder, replace(workspace, libraries=recipe.libraries, logins=logins)


def _resolve(recipe: Recipe, folder: Path, installer: Installer) -> tuple[Lock, list[Change]]:
    conda = _conda(recipe, installer.workspace)
    lay_python(recipe.record, conda, folder, installer)
    known = len(recipe.project.changes)
    workspace = replace(installer.workspace, interpreter=str(folder / "bin/python"))
    lock = _lock(recipe, conda, workspace, installer.progress)
    changes = recipe.project.changes[known:]
    if recipe.strict:
        require_unchanged(changes)
    for change in changes:
        installer.progress.say(str(change))
    return lock, changes


def _conda(recipe: Recipe, workspace: Workspace) -> tuple[CondaPackage, ...]:
    if recipe.base and recipe.is_base_given:
        return recipe.base.conda
    if recipe.provided is not None:
        return ()
    return conda_half(recipe.entry, recipe.record.python, workspace, recipe.base)


def _lock(
    recipe: Recipe, conda: tuple[CondaPackage, ...], workspace: Workspace, progress: Progress
) -> Lock:
    record, base, wants = recipe.record, recipe.base, recipe.project.wants
    is_current = base and (base.inputs, base.python) == (inputs_digest(recipe.entry), record.python)
    if base and (is_current or recipe.is_base_given) and not wants:
        lock = structs.replace(base, origin=None)
    else:
        if recipe.provided is None or wants:
            progress.say(f"Resolving packages for Python {record.python} under the entry's pins")
        preferred = base.pypi if base else ()
        resolver = PypiResolver(recipe.entry, record.python, workspace, preferred, recipe.provided)
        pypi = Settlement(recipe.project, resolver).packages()
        lock = lock_of(resolver, recipe.project.requirements, conda, pypi, base)
    if record.has_module_cuda and record.entry.stack:
        return without_cuda(lock, recipe.entry, record.entry.stack.wheels)
    return lock
