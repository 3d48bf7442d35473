"""Add packages to an environment. A new build takes its place only once that has passed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from envkit.envs.state import state_of
from envkit.builder.pipeline import BuildResult, build
from envkit.builder.prefix_lock import locked_prefix
from envkit.builder.spec import spec_from_record
from envkit.compat.matrix import Matrix
from envkit.envs import catalog
from envkit.envs.pip_installed import pip_installed_packages
from envkit.envs.home_copies import lock_of_record
from envkit.envs.record import EnvRecord, save_record_or_warn
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock
from envkit.locks.names import name_of
from envkit.progress import Progress
from envkit.projects.fit import fit
from envkit.projects.normalize import normalize
from envkit.projects.project import Dependency, Project
from envkit.projects.requested import with_command_line, with_earlier_requests
from envkit.sites.node import require_linux_x86_64
from envkit.sites.storage import require_writable
from envkit.system.files import is_mine, link_relatively


@dataclass(frozen=True)
class AddPlan:
    """Says what an environment's requirements become."""

    record: EnvRecord
    packages: Sequence[str]
    """The packages to add, as the user gave them."""
    old_lock: Lock
    project: Project
    from_pip: list[str]
    """What pip had installed, which a new build would otherwise lose."""

    @property
    def is_needed(self) -> bool:
        return bool(self.from_pip) or set(self.project.requirements) != set(self.old_lock.requested)


@dataclass(frozen=True)
class VersionChange:
    """Tells how a package moved. None stands for its absence."""

    package: str
    before: str | None
    after: str | None


def plan_add(record: EnvRecord, packages: Sequence[str]) -> AddPlan:
    """Combine new packages with those that the environment has, without a network."""
    require_linux_x86_64()
    if state_of(record) != "ready":
        hint = f"Restore it first: envkit repair {catalog.reference_to(record)}"
        raise EnvkitError(f"{record.name} is {state_of(record)}.", hint)
    if not record.layout.build_of(record.name) or not is_mine(record.path):
        raise EnvkitError(f"{record.path} is not yours to change.", "Create one of your own.")
    lock, project = lock_of_record(record), Project()
    project = normalize(with_command_line(project, packages), Matrix((record.entry,)))
    named = {dependency.name for dependency in project.dependencies}
    installed = [each for each in pip_installed_packages(record, lock) if each.name not in named]
    project = project.adding(each.dependency for each in installed)
    project = with_earlier_requests(fit(project, record.entry, record.python), lock)
    project = project.adding(
        Dependency(name_of(constraint), written=constraint, is_constraint=True)
        for constraint in record.constraints
        if name_of(constraint) not in named
    )
    from_pip = [f"{each.name}=={each.version}" for each in installed]
    return AddPlan(record, packages, lock, project, from_pip)


def add(plan: AddPlan, progress: Progress, *, anyway: bool) -> BuildResult:
    """Make a new build with the packages, and switch to it if they import or `anyway` is set."""
    record = plan.record
    require_writable(record.layout.builds, "Run it where the prefix is writable.")
    with locked_prefix(record.layout, progress) as workspace:
        # Another envkit may have changed it while this one waited.
        plan = plan_add(catalog.at_path(record.path) or record, plan.packages)
        record, old = plan.record, record.path.resolve()
        spec = spec_from_record(record, plan.old_lock, plan.project)
        spec = replace(spec, previous_build=old, replaces_all_packages=True)
        built = build(spec, workspace, progress)
        if not anyway:
            _require_new_packages_import(plan, built)
        record.layout.retire(record.layout.builds / old.name)
        link_relatively(record.path, built.directory)
    save_record_or_warn(built.record, progress)
    return built


def version_changes(before: Lock, after: Lock) -> list[VersionChange]:
    """List the PyPI packages that differ between two locks."""
    old = {package.name: package.source or package.version for package in before.pypi}
    new = {package.name: package.source or package.version for package in after.pypi}
    names = [name for name in sorted(old | new) if old.get(name) != new.get(name)]
    return [VersionChange(name, old.get(name), new.get(name)) for name in names]


def _require_new_packages_import(plan: AddPlan, built: BuildResult) -> None:
    old_pins = {package.pin for package in plan.old_lock.pypi}
    changed = {package.name for package in built.lock.pypi if package.pin not in old_pins}
    faults = [
        f"{name}: {text}" for name, text in built.load_check.faults.items() if name in changed
    ]
    if faults:
        raise EnvkitError(
            f"What was added does not import, so {plan.record.name} was left as it was.",
            "Try another version. If it imports only on a compute node, add --anyway.",
            "\n".join(faults),
        )
