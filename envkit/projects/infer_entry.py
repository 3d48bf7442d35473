"""Which entries, and which Python, a project was written for."""

import functools
import re
from collections.abc import Sequence

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import (
    bounds_of,
    companion_versions,
    ecosystem_of,
    implies,
    is_framework,
)
from envkit.compat.versions import numbers, series
from envkit.errors import UsageError
from envkit.projects.project import Dependency, Project, clash


@functools.cache
def applies(marker: str, python: str) -> bool:
    """On a cluster's node, with that Python."""
    node = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
    node |= {"python_version": python, "python_full_version": f"{python}.99", "extra": ""}
    return not marker or Marker(marker).evaluate(node)


def limits_of(entry: Entry, python: str) -> dict[str, tuple[str, str]]:
    """For each package that the entry has a say in: its versions, and a sentence on why."""
    limits: dict[str, tuple[str, str]] = {}

    def add(name: str, versions: str, reason: str) -> None:
        before, earlier = limits.get(name, ("", ""))
        if versions:
            limits[name] = (
                ",".join(filter(None, [before, versions])),
                f"{earlier} {reason}".strip(),
            )

    for text in bounds_of(entry):
        needed = Requirement(text)
        if applies(str(needed.marker or ""), python):
            reason = f"{entry.title} needs {needed.name}{needed.specifier}."
            add(canonicalize_name(needed.name), str(needed.specifier), reason)
    for pin in entry.pins:
        pinned = Requirement(pin.requirement)
        reason = f"{entry.name} pins {pin.requirement}. {pin.reason}"
        add(canonicalize_name(pinned.name), str(pinned.specifier), reason)
    for name, versions in companion_versions(entry).items():
        add(name, versions or "", f"{name}{versions} is made for {entry.title}.")
    return limits


def python_for(project: Project, entry: Entry) -> str | None:
    """The entry's own if the project allows it, else the newest that both do. None if none."""
    wanted = project.python
    if wanted is None:
        return entry.python
    pythons = [entry.python, *reversed(entry.pythons)]
    return next((each for each in pythons if not wanted.clashes_with(f"=={each}.*")), None)


def release_of(dependency: Dependency) -> SpecifierSet:
    """The versions that it allows, widened to whole releases: 2.0.0a0 and 2.4.1 are 2.0 and 2.4."""
    pinned = re.match(r"[0-9]+\.[0-9]+", dependency.exact or "")
    return SpecifierSet(f"=={pinned[0]}.*" if pinned else dependency.specifier, prereleases=True)


def allows(dependency: Dependency, entry: Entry) -> bool:
    own = SpecifierSet(f"=={series(entry.version)}.*", prereleases=True)
    return not (release_of(dependency) & own).is_unsatisfiable()


def framework_dependencies(project: Project, entry: Entry) -> list[Dependency]:
    """A nightly beside a release is left over from an experiment, so the release decides."""
    python = python_for(project, entry) or entry.python
    own = [
        w for w in project.dependencies if is_framework(w.name, entry) and applies(w.marker, python)
    ]
    return [dependency for dependency in own if "nightly" not in dependency.name] or own


def narrowed(
    matrix: Matrix, project: Project, typed: str | None, *, anyway: bool
) -> tuple[Matrix, str | None]:
    """The entries that suit the project best, and the name to choose among them by."""
    typed = typed or project.entry
    candidates = matrix.candidates(typed) if typed else _gpu_entries(matrix, project)
    if not candidates:
        return matrix, None
    suitable = [
        b for b in candidates if all(allows(w, b) for w in framework_dependencies(project, b))
    ]
    if not suitable and not (typed and anyway):
        raise _unsuitable(matrix, project, candidates, typed)
    if len(candidates) == 1 or not suitable:
        return matrix, typed or candidates[0].name
    suitable = [entry for entry in suitable if entry.is_installable] or suitable
    costs = {entry.name: _cost(project, entry) for entry in suitable}
    best = [entry for entry in suitable if costs[entry.name] == min(costs.values())]
    return (matrix, best[0].name) if len(best) == 1 else (Matrix(tuple(best)), best[0].family)


def witnessed_release(project: Project, entry: Entry) -> str | None:
    """The release that the packages which come with the framework are pinned to, if they agree."""
    witnesses = [
        w for w in project.dependencies if w.name in ecosystem_of(entry).witnesses and w.exact
    ]
    releases = {series(dependency.exact or "") for dependency in witnesses}
    return releases.pop() if len(releases) == 1 else None


def asks_for_other_cuda(dependency: Dependency, entry: Entry) -> bool:
    """As `jax[cuda13]` and `pytorch-cuda=11.8` do of an entry on CUDA 12."""
    if dependency.name == ecosystem_of(entry).cuda_pin:
        majors = re.findall(r"^==(1[0-9])", dependency.specifier)
    else:
        words = (
            " ".join([dependency.name, *dependency.extras])
            if is_framework(dependency.name, entry)
            else ""
        )
        majors = re.findall(r"cuda(1[0-9])", words)
    return bool(majors and entry.stack and entry.stack.cuda.split(".")[0] not in majors)


def _gpu_entries(matrix: Matrix, project: Project) -> list[Entry]:
    families = {b.family: b for b in matrix.entries if b.family == f"{b.framework.short}-gpu"}
    names = [dependency.name for dependency in project.dependencies if not dependency.is_constraint]
    # A CPU build beside another framework is there to load data.
    on_gpu = [name for name in names if not name.endswith("-cpu")]
    for is_sign, among in ((is_framework, on_gpu), (is_framework, names), (implies, names)):
        for family, entry in families.items():
            if any(is_sign(name, entry) for name in among):
                return _with_its_cuda(matrix, matrix.family(family), project)
    return []


def _with_its_cuda(matrix: Matrix, family: list[Entry], project: Project) -> list[Entry]:
    """Labelled variants take the family's place only if they alone have the CUDA asked for."""

    def has_it(entry: Entry) -> bool:
        return entry.is_gpu and not any(asks_for_other_cuda(w, entry) for w in project.dependencies)

    variants = filter(has_it, matrix.of_framework(family[0]).entries)
    return family if any(map(has_it, family)) else list(variants) or family


def _cost(project: Project, entry: Entry) -> tuple[int, bool]:
    """How many of the project's lines would have to give way."""
    python = python_for(project, entry)
    limits = limits_of(entry, python or entry.python)
    lost = [name for name, text in companion_versions(entry).items() if text is None]
    broken = sum(
        dependency.name in lost
        or (dependency.name in limits and dependency.clashes_with(limits[dependency.name][0]))
        or asks_for_other_cuda(dependency, entry)
        for dependency in {
            dependency.name: dependency for dependency in project.dependencies
        }.values()
    )
    is_foreign = witnessed_release(project, entry) not in (None, series(entry.version))
    return broken + is_foreign + (python is None), python is None


def _unsuitable(
    matrix: Matrix, project: Project, candidates: Sequence[Entry], typed: str | None
) -> Exception:
    like = candidates[-1]
    dependencies = framework_dependencies(project, like)
    family = matrix.family(like.family)
    each_alone = [
        [entry for entry in family if allows(dependency, entry)] for dependency in dependencies
    ]
    if (
        len(dependencies) > 1
        and all(each_alone)
        and not set.intersection(*({b.name for b in e} for e in each_alone))
    ):
        return clash(dependencies)
    dependency = next(w for w in dependencies if not all(allows(w, b) for b in candidates))
    if typed:
        return UsageError(
            f"{dependency} is not {typed}.",
            f"Leave out the entry to follow the file, or add --anyway to build {typed}.",
        )
    told = numbers((re.findall(r"[0-9]+\.[0-9]+", dependency.specifier) or ["0.0"])[0])
    usable = [entry for entry in family if entry.is_installable]
    later = next((entry for entry in usable if numbers(entry.version) >= told), usable[-1])
    return UsageError(
        f"{dependency} allows no release that the matrix has.",
        f"To try {later.title} in its place, add: {later.name} --anyway",
    )
