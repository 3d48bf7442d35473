"""Fit a project's dependencies to one entry, as far as that can be done without a network."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from packaging.specifiers import SpecifierSet

from envkit.compat.entry import Entry
from envkit.compat.packages import (
    Unwanted,
    companion_versions,
    compiled_companions,
    ecosystem_of,
    has_release,
    is_component,
    is_framework,
    is_other_framework,
    rules,
)
from envkit.compat.versions import numbers, series
from envkit.errors import UsageError
from envkit.locks.lock import stored_lock
from envkit.projects.choose_release import floor_major, missing_apis
from envkit.projects.infer_entry import asks_for_other_cuda, implied_release
from envkit.projects.limits import Limit, limits_of
from envkit.projects.markers import applies
from envkit.projects.normalize import unwanted
from envkit.projects.project import SHORTEN_HINT, Dependency, Project, conflict_error

MAX_REPEATS = 50


def fit(project: Project, entry: Entry, python: str) -> Project:
    """Remove what an entry brings itself, and loosen or cap what it has limits for."""
    project = project.with_notes(_notes(project, entry, python))
    if project.python and project.python.clashes_with(f"=={python}.*"):
        reason = f"It is {python}; {entry.title} has {', '.join(entry.pythons)}."
        project = replace(project, python=project.python.reporting("loosen", reason))

    # The changes to a line that does not apply go with it.
    applicable = [
        _with_local_version_served(each, project, entry)
        for each in project.dependencies
        if applies(each.marker, python, entry.platform)
    ]
    framework = [each for each in applicable if is_framework(each.name, entry)]
    others = [each for each in applicable if not is_framework(each.name, entry)]
    lock = stored_lock(entry) if entry.locks and applicable else None
    locked = {package.name: package.version for package in lock.pypi} if lock else {}
    if entry.is_derived:
        # That lock is another release's.
        locked = {each.name: entry.version for each in framework}
    project = project.with_dependencies(
        [*_remove_framework(framework, entry, locked), *_remove_repeats(others)]
    )

    names = [each.name for each in project.dependencies if not each.is_constraint]
    limits, companions = limits_of(entry, python, names), companion_versions(entry, names)
    fitted = []
    for dependency in project.dependencies:
        dependency = _fitted(dependency, entry, limits, companions, locked)
        if dependency.is_constraint and not dependency.specifier:
            dependency = dependency.removed_silently()
        fitted.append(dependency)
    return project.with_dependencies(fitted)


def _with_local_version_served(
    dependency: Dependency, project: Project, entry: Entry
) -> Dependency:
    """Loosen a pin like `0.16.0+cu118` to `0.16.0`, unless some index may have that build."""
    public, has_local, local = (dependency.pinned_version or "").partition("+")
    if dependency.is_from_command_line or dependency.url or not has_local:
        return dependency
    if is_framework(dependency.name, entry) or dependency.name in compiled_companions(entry):
        is_served = local == entry.local_version
    else:
        is_served = bool(project.indexes.searched or project.indexes.index_of(dependency.name))
    if is_served:
        return dependency
    dependency = dependency.reporting("loosen", f"That build is not on PyPI, so it is {public}.")
    return replace(dependency, specifier=f"=={public}", hashes=())


def _notes(project: Project, entry: Entry, python: str) -> Iterator[str]:
    for dependency in project.dependencies:
        # A folder's lock has scores of such lines, which nobody wrote or needs to check.
        if not applies(dependency.marker, python, entry.platform) and not project.evidence.folder:
            yield f"{dependency} does not apply to Linux with Python {python}."
    release = implied_release(project, entry)
    if release and release != series(entry.version) and has_release(entry, release):
        yield (
            f"The file's other pins are those of {entry.framework.title} {release}, so the code "
            f"probably ran on that. To build it instead, add: "
            f"{entry.name.replace(series(entry.version), release)} --anyway"
        )
    if (major := floor_major(project, entry)) and major < numbers(entry.version)[0]:
        yield f"The file's floor is in {major}.x, and much code for that fails on {entry.title}."
    for use in missing_apis(project, entry):
        yield (
            f"{use.origin} uses {use.text}, which {entry.title} lacks: it needs {use.releases}. "
            "If you run that code, name such an entry and add --anyway."
        )
    if any(each.name == "nvidia-tensorflow" for each in project.dependencies):
        yield (
            "nvidia-tensorflow is on NVIDIA's index alone, so this is stock TensorFlow. "
            "Before 2.4 that does not run on Ampere GPUs, like the A100, or on later ones."
        )
    other_frameworks = [
        each
        for each in project.dependencies
        if is_other_framework(each.name, entry) and not each.is_constraint
    ]
    if not entry.stack or not other_frameworks:
        return
    with_own_cuda = next(filter(_brings_cuda, other_frameworks), None)
    if with_own_cuda and not with_own_cuda.is_from_command_line:
        yield (
            f"{entry.title} gets the GPU. If {with_own_cuda.name} cannot share CUDA libraries with "
            "it, its build for the CPU is taken."
        )
    elif with_own_cuda:
        yield (
            f"{with_own_cuda.name} and {entry.title} cannot share CUDA libraries: each was built "
            "for its own. Give each an environment of its own."
        )
    else:
        yield (
            f"{entry.title} gets the GPU. {other_frameworks[0].name} will share its CUDA "
            f"{series(entry.stack.cuda)} libraries, and may have been built for others, or for "
            "none. An environment of its own is safer."
        )


def _brings_cuda(dependency: Dependency) -> bool:
    first_version = rules().pins_cuda_from.get(dependency.name)
    if first_version is not None and dependency.clashes_with(f"<{first_version}"):
        return True
    return any("cuda" in word for word in (dependency.name, *dependency.extras))


def _remove_framework(
    dependencies: Sequence[Dependency], entry: Entry, locked: Mapping[str, str]
) -> Iterator[Dependency]:
    """Mark the framework's own packages as removed, and report where the entry's differ."""
    candidates = []
    for dependency in dependencies:
        if dependency.is_from_command_line:
            raise UsageError(
                f"{entry.name} already has {entry.title}; a second copy would break it.",
                f"Leave out {dependency.label}. `envkit matrix` lists the other versions.",
            )
        version = locked.get(dependency.name)
        if dependency.is_constraint:
            yield dependency.removed_silently()
        elif not is_component(dependency.name, entry):
            candidates.append(dependency)
        elif version and version in dependency.versions and not dependency.url:
            yield dependency.removed_silently()
        else:
            yield dependency.dropped(f"{entry.name} brings its own, for {_title_with_cuda(entry)}.")
    if candidates:
        best, *rest = sorted(
            candidates, key=lambda each: ("nightly" in each.name, each.name != entry.package)
        )
        for dependency in rest:
            yield dependency.dropped(f"An environment holds one {entry.framework.title}.")
        yield _compared_with_entry(best, entry).removed_silently()


def _compared_with_entry(framework: Dependency, entry: Entry) -> Dependency:
    """Report how the entry differs from the dependency that names the framework itself."""
    what_it_is = f"{entry.name} is {_title_with_cuda(entry)}."
    # One sentence says it all, also for a build like 2.7.1+cu118 that is loosened already.
    was_loosened = any(change.action == "loosen" for change in framework.changes)
    other_changes = tuple(change for change in framework.changes if change.action != "loosen")
    framework = replace(framework, changes=other_changes)
    if framework.name != entry.package:
        framework = framework.reporting("rename", f"{entry.name} has it as {entry.package}.")
    if was_loosened or not framework.versions.contains(entry.pin.partition("==")[2]):
        framework = framework.reporting("loosen", what_it_is)
    elif framework.url:
        framework = framework.reporting("rewrite", f"{entry.title} comes from the entry's lock.")
    if asks_for_other_cuda(framework, entry):
        framework = framework.reporting("rewrite", what_it_is)
    if any("cuda" not in extra for extra in framework.extras):
        framework = framework.reporting("rewrite", "Its extras are not installed.")
    return framework


def _title_with_cuda(entry: Entry) -> str:
    return f"{entry.title}, on CUDA {series(entry.stack.cuda)}" if entry.stack else entry.title


def _remove_repeats(dependencies: Sequence[Dependency]) -> Iterator[Dependency]:
    """Mark duplicate and overruled dependencies as removed. Raise if the rest conflict."""
    by_package: dict[str, list[Dependency]] = {}
    for dependency in dependencies:
        by_package.setdefault(dependency.label, []).append(dependency)
    for repeats in by_package.values():
        if len(repeats) > MAX_REPEATS:
            raise UsageError(
                f"{repeats[-1]} is past the limit of {MAX_REPEATS} lines a package.", SHORTEN_HINT
            )
        winner = max(repeats, key=_precedence)
        kept: dict[tuple[str, bool], Dependency] = {}
        for each in repeats:
            if _precedence(each) < _precedence(winner) and each.clashes_with(winner.specifier):
                yield each.dropped(f"{winner} overrules it.")
                continue
            key = (each.requirement, each.is_constraint)
            if key in kept:
                yield kept[key].removed_silently()
            kept[key] = each
        for one, other in combinations(kept.values(), 2):
            if one.clashes_with(other.specifier):
                raise conflict_error([one, other])
        yield from kept.values()


def _precedence(dependency: Dependency) -> tuple[bool, bool]:
    """Rank the command line first, and then pip's section of a conda file."""
    return dependency.is_from_command_line, not dependency.from_conda


def _fitted(
    dependency: Dependency,
    entry: Entry,
    limits: Mapping[str, Limit],
    companions: Mapping[str, str | None],
    locked: Mapping[str, str],
) -> Dependency:
    # An empty range allows any version, and None means that no version works.
    companion_range = companions.get(dependency.name, "")
    if companion_range is None:
        return _drop_incompatible(dependency, entry)
    if dependency.is_from_command_line:
        return dependency
    if (rule := unwanted(dependency)) and rule.is_supplied:
        return _drop_supplied(dependency, entry, rule, locked.get(dependency.name))
    limit = limits.get(dependency.name)
    if dependency.url or limit is None:
        return dependency
    is_companion = dependency.name in companions
    if dependency.clashes_with(limit.versions):
        dependency = dependency.reporting("loosen", limit.reason).loosened()
    elif is_companion and not dependency.pinned_version and not dependency.is_constraint:
        dependency = dependency.reporting("cap", limit.reason)
    if is_companion and not dependency.pinned_version:
        return _capped(dependency, companion_range)
    return dependency


def _drop_incompatible(dependency: Dependency, entry: Entry) -> Dependency:
    """Drop an add-on of which no version works with the entry."""
    if dependency.name in ecosystem_of(entry).fragile:
        return dependency.dropped(f"{entry.title} brings its own, under another name.")
    reason = f"No version of it can be installed beside {entry.title}."
    if dependency.is_from_command_line:
        raise UsageError(f"{dependency}: {reason}", "Leave it out, or choose another entry.")
    return dependency.dropped(reason)


def _drop_supplied(
    dependency: Dependency, entry: Entry, rule: Unwanted, locked_version: str | None
) -> Dependency:
    """Drop a package that the entry's lock has, or has an equivalent of."""
    # A line that the lock meets as it stands is no change.
    if locked_version and dependency.pinned_version == locked_version:
        return dependency.removed_silently()
    if entry.stack and rule.covers("cudatoolkit"):
        versions = f"That is CUDA {entry.stack.cuda} and cuDNN {entry.stack.cudnn}."
        return dependency.dropped(f"{rule.reason} {versions}")
    return dependency.dropped(rule.reason)


def _capped(dependency: Dependency, versions: str) -> Dependency:
    """Add to a dependency those bounds of `versions` that narrow it."""
    opposites = {">=": "<", "<": ">="}
    bounds = [
        str(bound)
        for bound in SpecifierSet(versions)
        if bound.operator not in opposites
        or not dependency.clashes_with(opposites[bound.operator] + bound.version)
    ]
    return replace(dependency, specifier=str(dependency.versions & ",".join(bounds)))
