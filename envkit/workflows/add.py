"""Add packages to an environment. A new build takes its place only once that has passed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from envkit.builder.pipeline import Built, build
from envkit.builder.prefix_lock import locked_prefix
from envkit.builder.spec import spec_from_record
from envkit.compat.matrix import Matrix
from envkit.envs import catalog
from envkit.envs.pip_installed import pip_installed_packages
from envkit.envs.record import EnvRecord, lock_of_record, save_record_or_warn
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock
from envkit.locks.requests import name_of
from envkit.progress import Progress
from envkit.projects.fit import fit
from envkit.projects.normalize import clean
from envkit.projects.project import Dependency, Project
from envkit.projects.readers.detect import add_typed_dependencies, keep_requested
from envkit.sites.storage import require_writable
from envkit.system.files import is_mine, link_relatively


@dataclass(frozen=True)
class Addition:
    record: EnvRecord
    before: Lock
    project: Project
    taken_in: list[str]
    """What pip had installed, which a new build would otherwise lose."""

    @property
    def is_needed(self) -> bool:
        return bool(self.taken_in) or set(self.project.requirements) != set(self.before.requested)


def plan_addition(record: EnvRecord, typed: Sequence[str]) -> Addition:
    if record.state != "ready":
        hint = f"Restore it first: envkit repair {record.name}"
        raise EnvkitError(f"{record.name} is {record.state}.", hint)
    if not record.layout.build_of(record.name) or not is_mine(record.path):
        raise EnvkitError(f"{record.path} is not yours to change.", "Create one of your own.")
    lock, project = lock_of_record(record), Project()
    add_typed_dependencies(typed, project)
    clean(project, Matrix((record.entry,)))
    named = {dependency.name for dependency in project.dependencies}
    installed = [each for each in pip_installed_packages(record, lock) if each.name not in named]
    project.dependencies += [each.dependency for each in installed]
    fit(project, record.entry, record.python)
    keep_requested(lock, project)
    limits = [each.removeprefix("-c ") for each in record.planned if each.startswith("-c ")]
    kept = [Dependency(name_of(each), written=each, is_constraint=True) for each in limits]
    project.dependencies += [dependency for dependency in kept if dependency.name not in named]
    return Addition(record, lock, project, [f"{each.name}=={each.version}" for each in installed])


def add(record: EnvRecord, typed: Sequence[str], progress: Progress, *, anyway: bool) -> Built:
    require_writable(record.layout.builds, "Run it where the prefix is writable.")
    with locked_prefix(record.layout, progress) as workspace:
        # Another envkit may have changed it while this one waited.
        addition = plan_addition(catalog.at_path(record.path) or record, typed)
        record, old = addition.record, record.path.resolve()
        spec = replace(spec_from_record(record, addition.before, addition.project), predecessor=old)
        built = build(replace(spec, replaces_all_packages=True), workspace, progress)
        known = {package.pin for package in addition.before.pypi}
        changed = {package.name for package in built.lock.pypi if package.pin not in known}
        faults = [f"{name}: {text}" for name, text in built.proof.faults.items() if name in changed]
        if faults and not anyway:
            raise EnvkitError(
                f"What was added does not import, so {record.name} was left as it was.",
                "Try another version. If it imports only on a compute node, add --anyway.",
                "\n".join(faults),
            )
        record.layout.retire(record.layout.builds / old.name)
        link_relatively(record.path, built.directory)
    save_record_or_warn(built.record, progress)
    return built
