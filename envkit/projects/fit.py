"""Fit a project's wants to one entry, as far as that can be done without a network."""

import re
from dataclasses import replace
from itertools import combinations

from packaging.specifiers import SpecifierSet

from envkit.compat.entry import Entry
from envkit.compat.packages import (
    companion_versions,
    ecosystem_of,
    has_release,
    is_framework,
    is_part,
    is_rival,
    rules,
)
from envkit.compat.versions import series
from envkit.errors import UsageError
from envkit.locks.lock import stored_lock
from envkit.projects.infer_entry import applies, asks_for_other_cuda, limits_of, witnessed_release
from envkit.projects.normalize import unwanted
from envkit.projects.project import SHORTEN, Change, Dependency, Project, clash

MAX_REPEATS = 50


def fit(project: Project, entry: Entry, python: str) -> None:
    dependencies = [
        dependency for dependency in project.dependencies if applies(dependency.marker, python)
    ]
    elsewhere = [
        dependency for dependency in project.dependencies if not applies(dependency.marker, python)
    ]
    project.forget_changes(elsewhere)
    for dependency in elsewhere:
        project.note(f"{dependency} does not apply to Linux with Python {python}.")
    _note_suspicions(project, entry, python)
    own = [dependency for dependency in dependencies if is_framework(dependency.name, entry)]
    lock = stored_lock(entry) if entry.locks and dependencies else None
    locked = {package.name: package.version for package in (lock.pypi if lock else ())}
    _settle_framework(project, own, entry, locked)
    dependencies = _without_repeats(
        project, [dependency for dependency in dependencies if dependency not in own]
    )
    limits = limits_of(entry, python)
    fitted = (_fitted(project, dependency, entry, limits, locked) for dependency in dependencies)
    project.dependencies = [dependency for dependency in fitted if dependency]
    project.dependencies = [
        dependency
        for dependency in project.dependencies
        if dependency.specifier or not dependency.is_constraint
    ]
    project.changes.sort(key=_by_line)


def _by_line(change: Change) -> tuple[str, int]:
    place = re.match(r"(.*?), line ([0-9]+):", change.line)
    return (place[1], int(place[2])) if place else ("", 0)


def _note_suspicions(project: Project, entry: Entry, python: str) -> None:
    if project.python and project.python.clashes_with(f"=={python}.*"):
        has = ", ".join(entry.pythons)
        project.change(project.python, "loosen", f"It is {python}; {entry.title} has {has}.")
    release = witnessed_release(project, entry)
    if release and release != series(entry.version) and has_release(entry, release):
        project.note(
            f"The file's other pins are those of {entry.framework.title} {release}, so the code "
            f"probably ran on that. To build it instead, add: "
            f"{entry.name.replace(series(entry.version), release)} --anyway"
        )
    if entry.stack:
        _note_rivals(project, entry, series(entry.stack.cuda))


def _note_rivals(project: Project, entry: Entry, cuda: str) -> None:
    rivals = [dependency for dependency in project.dependencies if is_rival(dependency.name, entry)]
    if bringing := next(filter(_brings_cuda, rivals), None):
        project.note(
            f"{bringing.name} and {entry.title} cannot share CUDA libraries: each was built for "
            "its own. Give each an environment of its own."
        )
    elif rivals:
        project.note(
            f"{rivals[0].name} will share this environment's CUDA {cuda} libraries, and may have "
            "been built for others, or for none. An environment of its own is safer."
        )


def _brings_cuda(dependency: Dependency) -> bool:
    since = rules().pins_cuda_from.get(dependency.name)
    is_pinning = since is not None and dependency.clashes_with(f"<{since}")
    return is_pinning or "cuda" in "".join([dependency.name, *dependency.extras])


def _settle_framework(
    project: Project, dependencies: list[Dependency], entry: Entry, locked: dict[str, str]
) -> None:
    """The entry brings it, once."""
    if typed := next((dependency for dependency in dependencies if not dependency.place), None):
        raise UsageError(
            f"{entry.name} already has {entry.title}; a second copy would break it.",
            f"Leave out {typed.label}. `envkit matrix` lists the other versions.",
        )
    dependencies = [dependency for dependency in dependencies if not dependency.is_constraint]
    brought = entry.title + (f", on CUDA {series(entry.stack.cuda)}" if entry.stack else "")
    for dependency in [each for each in dependencies if is_part(each.name, entry)]:
        dependencies.remove(dependency)
        if (
            dependency.url
            or dependency.name not in locked
            or locked[dependency.name] not in dependency.versions
        ):
            project.change(dependency, "drop", f"{entry.name} brings its own, for {brought}.")
    dependencies.sort(
        key=lambda dependency: ("nightly" in dependency.name, dependency.name != entry.package)
    )
    for dependency in dependencies[1:]:
        project.change(dependency, "drop", f"An environment holds one {entry.framework.title}.")
    for dependency in dependencies[:1]:
        _settle_line(project, dependency, entry, brought)


def _settle_line(project: Project, dependency: Dependency, entry: Entry, brought: str) -> None:
    """The one that names the framework itself."""
    if dependency.name != entry.package:
        project.change(dependency, "rename", f"{entry.name} has it as {entry.package}.")
    # One sentence says it all, also for a build like 2.7.1+cu118.
    is_loosened = project.take_back(dependency, "loosen")
    if is_loosened or not dependency.versions.contains(entry.version):
        project.change(dependency, "loosen", f"{entry.name} is {brought}.")
    elif dependency.url:
        project.change(dependency, "rewrite", f"{entry.title} comes from the entry's lock.")
    if asks_for_other_cuda(dependency, entry):
        project.change(dependency, "rewrite", f"{entry.name} is {brought}.")
    if any("cuda" not in extra for extra in dependency.extras):
        project.change(dependency, "rewrite", "Its extras are not installed.")


def _without_repeats(project: Project, dependencies: list[Dependency]) -> list[Dependency]:
    by_name: dict[str, list[Dependency]] = {}
    for dependency in dependencies:
        by_name.setdefault(dependency.label, []).append(dependency)
    kept = []
    for same in by_name.values():
        if len(same) > MAX_REPEATS:
            raise UsageError(
                f"{same[-1]} is past the limit of {MAX_REPEATS} lines a package.", SHORTEN
            )
        # The command line has the last word, and then pip's section of a conda file.
        first = max(same, key=_rank)
        overruled = [w for w in same if _rank(w) < _rank(first) and w.clashes_with(first.specifier)]
        for dependency in overruled:
            project.change(dependency, "drop", f"{first} overrules it.")
        same = [dependency for dependency in same if dependency not in overruled]
        same = list(
            {
                (dependency.requirement, dependency.is_constraint): dependency
                for dependency in same
            }.values()
        )
        for one, other in combinations(same, 2):
            if one.clashes_with(other.specifier):
                raise clash([one, other])
        kept += same
    return kept


def _rank(dependency: Dependency) -> tuple[bool, bool]:
    return not dependency.place, not dependency.from_conda


def _fitted(
    project: Project,
    dependency: Dependency,
    entry: Entry,
    limits: dict[str, tuple[str, str]],
    locked: dict[str, str],
) -> Dependency | None:
    companions = companion_versions(entry)
    if companions.get(dependency.name, "") is None:
        reason = f"No version of it can be installed beside {entry.title}."
        if dependency.name in ecosystem_of(entry).fragile:
            reason = f"{entry.title} brings its own, under another name."
        elif not dependency.place:
            raise UsageError(f"{dependency}: {reason}", "Leave it out, or choose another entry.")
        project.change(dependency, "drop", reason)
        return None
    if not dependency.place:
        return dependency
    if (rule := unwanted(dependency)) and rule.is_supplied:
        _drop_supplied(project, dependency, entry, rule.reason, locked.get(dependency.name))
        return None
    versions, reason = limits.get(dependency.name, ("", ""))
    if dependency.url or not versions:
        return dependency
    if dependency.clashes_with(versions):
        project.change(dependency, "loosen", reason)
        dependency = dependency.loosened()
    elif dependency.name in companions and not dependency.exact and not dependency.is_constraint:
        project.change(dependency, "cap", reason)
    if dependency.name in companions and not dependency.exact:
        return _capped(dependency, companions[dependency.name] or "")
    return dependency


def _drop_supplied(
    project: Project, dependency: Dependency, entry: Entry, reason: str, locked: str | None
) -> None:
    if entry.stack and "CUDA" in reason:
        reason += f" That is CUDA {entry.stack.cuda} and cuDNN {entry.stack.cudnn}."
    # A line that the lock meets as it stands is no change.
    if dependency.exact is None or dependency.exact != locked:
        project.change(dependency, "drop", reason)


def _capped(dependency: Dependency, versions: str) -> Dependency:
    """With only the bounds that narrow it."""
    opposites = {">=": "<", "<": ">="}
    bounds = [
        str(bound)
        for bound in SpecifierSet(versions)
        if bound.operator not in opposites
        or not dependency.clashes_with(opposites[bound.operator] + bound.version)
    ]
    return replace(dependency, specifier=str(dependency.versions & ",".join(bounds)))
