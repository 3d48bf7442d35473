"""Fit a project's wants to one entry, as far as that can be done without a network."""

import re
from dataclasses import replace
from itertools import combinations

from packaging.specifiers import SpecifierSet

from envkit.compat.build import Build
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
from envkit.projects.cleaning import unwanted
from envkit.projects.inferring import applies, asks_for_other_cuda, limits_of, witnessed_release
from envkit.projects.wants import SHORTEN, Change, Project, Want, clash

MOST_REPEATS = 50


def fit(project: Project, build: Build, python: str) -> None:
    wants = [want for want in project.wants if applies(want.marker, python)]
    elsewhere = [want for want in project.wants if not applies(want.marker, python)]
    project.forget_changes(elsewhere)
    for want in elsewhere:
        project.note(f"{want} does not apply to Linux with Python {python}.")
    _note_suspicions(project, build, python)
    own = [want for want in wants if is_framework(want.name, build)]
    lock = stored_lock(build) if build.locks and wants else None
    locked = {package.name: package.version for package in (lock.pypi if lock else ())}
    _settle_framework(project, own, build, locked)
    wants = _without_repeats(project, [want for want in wants if want not in own])
    limits = limits_of(build, python)
    fitted = (_fitted(project, want, build, limits, locked) for want in wants)
    project.wants = [want for want in fitted if want]
    project.wants = [want for want in project.wants if want.specifier or not want.is_constraint]
    project.changes.sort(key=_by_line)


def _by_line(change: Change) -> tuple[str, int]:
    place = re.match(r"(.*?), line ([0-9]+):", change.line)
    return (place[1], int(place[2])) if place else ("", 0)


def _note_suspicions(project: Project, build: Build, python: str) -> None:
    if project.python and project.python.clashes_with(f"=={python}.*"):
        has = ", ".join(build.pythons)
        project.change(project.python, "loosen", f"It is {python}; {build.title} has {has}.")
    release = witnessed_release(project, build)
    if release and release != series(build.version) and has_release(build, release):
        project.note(
            f"The file's other pins are those of {build.framework.title} {release}, so the code "
            f"probably ran on that. To build it instead, add: "
            f"{build.name.replace(series(build.version), release)} --anyway"
        )
    if build.stack:
        _note_rivals(project, build, series(build.stack.cuda))


def _note_rivals(project: Project, build: Build, cuda: str) -> None:
    rivals = [want for want in project.wants if is_rival(want.name, build)]
    if bringing := next(filter(_brings_cuda, rivals), None):
        project.note(
            f"{bringing.name} and {build.title} cannot share CUDA libraries: each was built for "
            "its own. Give each an environment of its own."
        )
    elif rivals:
        project.note(
            f"{rivals[0].name} will share this environment's CUDA {cuda} libraries, and may have "
            "been built for others, or for none. An environment of its own is safer."
        )


def _brings_cuda(want: Want) -> bool:
    since = rules().pins_cuda_from.get(want.name)
    is_pinning = since is not None and want.clashes_with(f"<{since}")
    return is_pinning or "cuda" in "".join([want.name, *want.extras])


def _settle_framework(
    project: Project, wants: list[Want], build: Build, locked: dict[str, str]
) -> None:
    """The entry brings it, once."""
    if typed := next((want for want in wants if not want.place), None):
        raise UsageError(
            f"{build.name} already has {build.title}; a second copy would break it.",
            f"Leave out {typed.label}. `envkit matrix` lists the other versions.",
        )
    wants = [want for want in wants if not want.is_constraint]
    brought = build.title + (f", on CUDA {series(build.stack.cuda)}" if build.stack else "")
    for want in [each for each in wants if is_part(each.name, build)]:
        wants.remove(want)
        if want.address or want.name not in locked or locked[want.name] not in want.versions:
            project.change(want, "drop", f"{build.name} brings its own, for {brought}.")
    wants.sort(key=lambda want: ("nightly" in want.name, want.name != build.package))
    for want in wants[1:]:
        project.change(want, "drop", f"An environment holds one {build.framework.title}.")
    for want in wants[:1]:
        _settle_line(project, want, build, brought)


def _settle_line(project: Project, want: Want, build: Build, brought: str) -> None:
    """The one that names the framework itself."""
    if want.name != build.package:
        project.change(want, "rename", f"{build.name} has it as {build.package}.")
    # One sentence says it all, also for a build like 2.7.1+cu118.
    is_loosened = project.take_back(want, "loosen")
    if is_loosened or not want.versions.contains(build.version):
        project.change(want, "loosen", f"{build.name} is {brought}.")
    elif want.address:
        project.change(want, "rewrite", f"{build.title} comes from the entry's lock.")
    if asks_for_other_cuda(want, build):
        project.change(want, "rewrite", f"{build.name} is {brought}.")
    if any("cuda" not in extra for extra in want.extras):
        project.change(want, "rewrite", "Its extras are not installed.")


def _without_repeats(project: Project, wants: list[Want]) -> list[Want]:
    by_name: dict[str, list[Want]] = {}
    for want in wants:
        by_name.setdefault(want.label, []).append(want)
    kept = []
    for same in by_name.values():
        if len(same) > MOST_REPEATS:
            raise UsageError(
                f"{same[-1]} is past the limit of {MOST_REPEATS} lines a package.", SHORTEN
            )
        # The command line has the last word, and then pip's section of a conda file.
        first = max(same, key=_rank)
        overruled = [w for w in same if _rank(w) < _rank(first) and w.clashes_with(first.specifier)]
        for want in overruled:
            project.change(want, "drop", f"{first} overrules it.")
        same = [want for want in same if want not in overruled]
        same = list({(want.requirement, want.is_constraint): want for want in same}.values())
        for one, other in combinations(same, 2):
            if one.clashes_with(other.specifier):
                raise clash([one, other])
        kept += same
    return kept


def _rank(want: Want) -> tuple[bool, bool]:
    return not want.place, not want.from_conda


def _fitted(
    project: Project,
    want: Want,
    build: Build,
    limits: dict[str, tuple[str, str]],
    locked: dict[str, str],
) -> Want | None:
    companions = companion_versions(build)
    if companions.get(want.name, "") is None:
        reason = f"No version of it can be installed beside {build.title}."
        if want.name in ecosystem_of(build).fragile:
            reason = f"{build.title} brings its own, under another name."
        elif not want.place:
            raise UsageError(f"{want}: {reason}", "Leave it out, or choose another entry.")
        project.change(want, "drop", reason)
        return None
    if not want.place:
        return want
    if (rule := unwanted(want)) and rule.is_supplied:
        _drop_supplied(project, want, build, rule.reason, locked.get(want.name))
        return None
    versions, reason = limits.get(want.name, ("", ""))
    if want.address or not versions:
        return want
    if want.clashes_with(versions):
        project.change(want, "loosen", reason)
        want = want.loosened()
    elif want.name in companions and not want.exact and not want.is_constraint:
        project.change(want, "cap", reason)
    if want.name in companions and not want.exact:
        return _capped(want, companions[want.name] or "")
    return want


def _drop_supplied(
    project: Project, want: Want, build: Build, reason: str, locked: str | None
) -> None:
    if build.stack and "CUDA" in reason:
        reason += f" That is CUDA {build.stack.cuda} and cuDNN {build.stack.cudnn}."
    # A line that the lock meets as it stands is no change.
    if want.exact is None or want.exact != locked:
        project.change(want, "drop", reason)


def _capped(want: Want, versions: str) -> Want:
    """With only the bounds that narrow it."""
    opposites = {">=": "<", "<": ">="}
    bounds = [
        str(bound)
        for bound in SpecifierSet(versions)
        if bound.operator not in opposites
        or not want.clashes_with(opposites[bound.operator] + bound.version)
    ]
    return replace(want, specifier=str(want.versions & ",".join(bounds)))
