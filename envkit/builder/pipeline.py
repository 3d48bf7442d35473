"""Make one build from a spec, check that it loads, and make it the environment."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from envkit.builder.assemble import assemble, choose_sentinel_files, uv_options
from envkit.builder.handover import Handover, Predecessor, carry_code, has_code
from envkit.builder.image_tools import install_tools
from envkit.builder.installers import Installer
from envkit.builder.pack import pack
from envkit.builder.resolving import install_conda_and_resolve
from envkit.builder.retired import free_if_unused, older_builds
from envkit.builder.slim import drop_from_cache
from envkit.builder.spec import BuildSpec
from envkit.builder.staging import new_tree
from envkit.builder.switch import Reason, switch_to
from envkit.builder.unshare import editable_links, unshare
from envkit.envs.build import Build
from envkit.envs.file_index import write_index
from envkit.envs.kinds import site_packages_of
from envkit.envs.manifest import write_manifest
from envkit.envs.permissions import open_build
from envkit.envs.prefix import PRIVATE, Mark
from envkit.envs.record import LOCK, EnvRecord, with_origin
from envkit.envs.relocation import Relocation, relocate_sources
from envkit.inspection.imports_check import main_modules
from envkit.inspection.load_check import FrameworkImportError, LoadCheck, check_loads
from envkit.locks.bundle import unpack
from envkit.locks.lock import Lock, write_lock
from envkit.planning.other_platform import require_possible_from_here
from envkit.progress import Progress
from envkit.projects.changes import Change
from envkit.registries.workspace import Workspace
from envkit.system import process
from envkit.system.files import remove_tree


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
    needing_node = {
        "conda packages": spec.project.conda or spec.record.extras,
        "--build-tools": spec.compiles_for is not None,
        "its machine's Python or modules": spec.record.interpreter or spec.record.modules,
        f"--kind {spec.record.kind}": spec.record.kind != "venv",
    }
    require_possible_from_here(spec.record.entry.platform, needing_node)
    spec = _with_sources_found(spec)
    directory, tree, workspace = _start_build(spec, workspace)
    tools = None
    if spec.record.packed:
        tools = install_tools(Installer(workspace, progress, verify_cache=False))
    bundled_lock = None
    if spec.bundle:
        progress.say(f"Checking the hashes of {spec.bundle}")
        workspace = replace(workspace, offline=workspace.temporary / "bundle")
        bundled_lock = unpack(spec.bundle, workspace.temporary / "bundle")
    installer = Installer(workspace, progress, spec.verify_cache, spec.entry)
    resolved = install_conda_and_resolve(spec, tree, installer)
    lock, changes = resolved.lock, resolved.changes
    spec = replace(spec, record=structs.replace(resolved.record, requested=lock.requested))
    installable = _as_bundled(lock, bundled_lock) if bundled_lock else lock
    record, omitted = assemble(spec, installable, tree, installer)
    if record.entry.is_derived and not record.is_overlay:
        # No matrix has its entry, and `create --file` takes this lock too.
        lock = with_origin(record, lock)
    if spec.predecessor and spec.predecessor.record:
        # The sources will move with the user's data, so they are named through the link.
        relocation = Relocation(spec.predecessor.record, record.path)
        relocate_sources(site_packages_of(record, tree), relocation)
        lock = relocation.apply_to_lock(lock)
    modules = main_modules(record, tree, _packages_to_import(spec, changes))
    if tools:
        pack(record, lock, tree, directory, tools, workspace, progress)
        omitted = []
    write_lock(directory / PRIVATE / LOCK, lock)
    manifest = write_manifest(record, lock, directory, omitted)
    editable = [] if record.packed else editable_links(directory)

    def seal() -> None:
        unshare(editable, directory)
        write_index(directory)

    sentinel_files = choose_sentinel_files(record, directory)
    record = structs.replace(record, requested=lock.requested, sentinel_files=sentinel_files)
    new = Build(directory, record, lock, manifest)
    # The index must not list the user's files. Without any, it is written beside the check.
    if spec.predecessor:
        seal()
    handover = _take_over_code(spec.predecessor, new, installer)

    progress.say(f"Checking that {record.entry.title} works")
    imports = spec.project.evidence.code.imports
    # Without a project or a predecessor no second try can follow, which would need the cache.
    is_cache_spent = record.packed and not spec.predecessor and not spec.project.dependencies
    with (
        process.in_background(None if spec.predecessor else seal),
        process.in_background(partial(remove_tree, workspace.cache) if is_cache_spent else None),
    ):
        load_check = check_loads(record, directory, workspace.temporary, modules, imports)
    if record.slim and not record.packed:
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
    """Return the lock that `build` would install. What resolving installs is not kept."""
    spec = _with_sources_found(spec)
    _, tree, workspace = _start_build(spec, workspace)
    installer = Installer(workspace, progress, verify_cache=False, entry=spec.entry)
    return install_conda_and_resolve(spec, tree, installer).lock


def _start_build(spec: BuildSpec, workspace: Workspace) -> tuple[Path, Path, Workspace]:
    """Make the build's directory, and the tree to install into, which is the same unless packed.

    Return those, and the workspace with what this build's installers need.
    """
    record = spec.record
    directory = record.layout.new_build(record.name)
    record.layout.marker(directory, Mark.UNFINISHED).touch()
    # A shared build is closed until it is whole, whatever the umask.
    directory.mkdir(0o700 if record.shared else 0o777)
    tree = new_tree(workspace) if record.packed else directory
    for each in (directory, tree):
        (each / PRIVATE).mkdir(exist_ok=True)
    return directory, tree, spec.workspace_in(workspace)


def _packages_to_import(spec: BuildSpec, changes: list[Change]) -> list[str]:
    dropped = {change.package for change in changes if change.action == "drop"}
    # Importing the project itself would run its code.
    asked = [each for each in spec.project.dependencies if not each.is_project]
    return [each.name for each in asked if each.name not in dropped and not each.is_unused]


def _as_bundled(lock: Lock, bundled: Lock) -> Lock:
    """Return a bundle's own form of a lock, which --without may have taken packages out of."""
    wanted = {package.name for package in lock.pypi}
    return structs.replace(bundled, pypi=tuple(p for p in bundled.pypi if p.name in wanted))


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
