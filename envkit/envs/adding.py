"""Add packages to an environment. A new build takes its place only once that has passed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envkit.compat.matrix import Matrix
from envkit.envs import catalog
from envkit.envs.building import Built, Recipe, build
from envkit.envs.cuda_home import cuda_home
from envkit.envs.entering import rebuild_command
from envkit.envs.module_python import python_of
from envkit.envs.record import EnvRecord, lock_of_record, remember_or_warn
from envkit.envs.unlocked import unlocked_packages
from envkit.envs.workshop import workshop
from envkit.errors import EnvkitError
from envkit.locks.lock import Lock
from envkit.progress import Progress
from envkit.projects.cleaning import clean
from envkit.projects.fitting import fit
from envkit.projects.reading import keep_wants_of, typed_wants
from envkit.projects.wants import Project
from envkit.sites.modules import ModuleSystem
from envkit.sites.storage import require_writable
from envkit.system.files import is_mine, link_relatively, walk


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
        hint = f"Rebuild it first: {rebuild_command(record)}"
        raise EnvkitError(f"{record.name} is {record.state}.", hint)
    if not record.layout.build_of(record.name) or not is_mine(record.path):
        raise EnvkitError(f"{record.path} is not yours to change.", "Create one of your own.")
    lock, project = lock_of_record(record), Project()
    typed_wants(typed, project)
    clean(project, Matrix((record.entry,)))
    named = {want.name for want in project.wants}
    installed = [each for each in unlocked_packages(record, lock) if each.name not in named]
    project.wants += [each.want for each in installed]
    fit(project, record.entry, record.python)
    keep_wants_of(lock, project)
    return Addition(record, lock, project, [f"{each.name}=={each.version}" for each in installed])


def add(record: EnvRecord, typed: Sequence[str], progress: Progress, *, anyway: bool) -> Built:
    require_writable(record.layout.builds, "Run it where the prefix is writable.")
    with workshop(record.layout, progress) as workspace:
        # Another envkit may have changed it while this one waited.
        addition = plan_addition(catalog.at_path(record.path) or record, typed)
        record, old = addition.record, record.path.resolve()
        recipe = Recipe(
            record=record,
            entry=record.entry,
            project=addition.project,
            base=addition.before,
            is_base_given=True,
            predecessor=old,
        )
        built = build(_with_modules(recipe, old), workspace, progress)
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
        link_relatively(record.path, built.folder)
    remember_or_warn(built.record, progress)
    return built


def _with_modules(recipe: Recipe, old: Path) -> Recipe:
    record = recipe.record
    if not record.modules:
        return recipe
    loaded = ModuleSystem().load(record.modules.loaded)
    python = python_of(loaded, or_the_systems=True) if record.modules.framework else None
    home = cuda_home(old)
    links = [Path(e.path) for e in walk(home) if e.is_symlink()] if record.modules.cuda else []
    # Links to the environment's own files are relative.
    theirs = [link for link in links if os.path.isabs(os.readlink(link))]
    return replace(
        recipe,
        libraries=tuple(loaded.added("LD_LIBRARY_PATH")),
        module_cuda={str(link.relative_to(home)): link.readlink() for link in theirs},
        provided=python.packages if python else None,
    )
