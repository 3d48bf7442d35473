"""Which entries, and which Python, a project was written for."""

import functools
import re
from collections.abc import Sequence

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envkit.compat.build import Build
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
from envkit.projects.wants import Project, Want, clash


@functools.cache
def applies(marker: str, python: str) -> bool:
    """On a cluster's node, with that Python."""
    node = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
    node |= {"python_version": python, "python_full_version": f"{python}.99", "extra": ""}
    return not marker or Marker(marker).evaluate(node)


def limits_of(build: Build, python: str) -> dict[str, tuple[str, str]]:
    """For each package that the entry has a say in: its versions, and a sentence on why."""
    limits: dict[str, tuple[str, str]] = {}

    def add(name: str, versions: str, reason: str) -> None:
        before, earlier = limits.get(name, ("", ""))
        if versions:
            limits[name] = (
                ",".join(filter(None, [before, versions])),
                f"{earlier} {reason}".strip(),
            )

    for text in bounds_of(build):
        needed = Requirement(text)
        if applies(str(needed.marker or ""), python):
            reason = f"{build.title} needs {needed.name}{needed.specifier}."
            add(canonicalize_name(needed.name), str(needed.specifier), reason)
    for pin in build.pins:
        pinned = Requirement(pin.requirement)
        reason = f"{build.name} pins {pin.requirement}. {pin.reason}"
        add(canonicalize_name(pinned.name), str(pinned.specifier), reason)
    for name, versions in companion_versions(build).items():
        add(name, versions or "", f"{name}{versions} is made for {build.title}.")
    return limits


def python_for(project: Project, build: Build) -> str | None:
    """The entry's own if the project allows it, else the newest that both do. None if none."""
    wanted = project.python
    if wanted is None:
        return build.python
    pythons = [build.python, *reversed(build.pythons)]
    return next((each for each in pythons if not wanted.clashes_with(f"=={each}.*")), None)


def release_of(want: Want) -> SpecifierSet:
    """The versions that it allows, widened to whole releases: 2.0.0a0 and 2.4.1 are 2.0 and 2.4."""
    pinned = re.match(r"[0-9]+\.[0-9]+", want.exact or "")
    return SpecifierSet(f"=={pinned[0]}.*" if pinned else want.specifier, prereleases=True)


def allows(want: Want, build: Build) -> bool:
    own = SpecifierSet(f"=={series(build.version)}.*", prereleases=True)
    return not (release_of(want) & own).is_unsatisfiable()


def framework_wants(project: Project, build: Build) -> list[Want]:
    """A nightly beside a release is left over from an experiment, so the release decides."""
    python = python_for(project, build) or build.python
    own = [w for w in project.wants if is_framework(w.name, build) and applies(w.marker, python)]
    return [want for want in own if "nightly" not in want.name] or own


def narrowed(
    matrix: Matrix, project: Project, typed: str | None, *, anyway: bool
) -> tuple[Matrix, str | None]:
    """The entries that suit the project best, and the name to choose among them by."""
    typed = typed or project.entry
    candidates = matrix.candidates(typed) if typed else _gpu_entries(matrix, project)
    if not candidates:
        return matrix, None
    suitable = [b for b in candidates if all(allows(w, b) for w in framework_wants(project, b))]
    if not suitable and not (typed and anyway):
        raise _unsuitable(matrix, project, candidates, typed)
    if len(candidates) == 1 or not suitable:
        return matrix, typed or candidates[0].name
    suitable = [build for build in suitable if build.is_installable] or suitable
    costs = {build.name: _cost(project, build) for build in suitable}
    best = [build for build in suitable if costs[build.name] == min(costs.values())]
    return (matrix, best[0].name) if len(best) == 1 else (Matrix(tuple(best)), best[0].family)


def witnessed_release(project: Project, build: Build) -> str | None:
    """The release that the packages which come with the framework are pinned to, if they agree."""
    witnesses = [w for w in project.wants if w.name in ecosystem_of(build).witnesses and w.exact]
    releases = {series(want.exact or "") for want in witnesses}
    return releases.pop() if len(releases) == 1 else None


def asks_for_other_cuda(want: Want, build: Build) -> bool:
    """As `jax[cuda13]` and `pytorch-cuda=11.8` do of an entry on CUDA 12."""
    if want.name == ecosystem_of(build).cuda_pin:
        majors = re.findall(r"^==(1[0-9])", want.specifier)
    else:
        words = " ".join([want.name, *want.extras]) if is_framework(want.name, build) else ""
        majors = re.findall(r"cuda(1[0-9])", words)
    return bool(majors and build.stack and build.stack.cuda.split(".")[0] not in majors)


def _gpu_entries(matrix: Matrix, project: Project) -> list[Build]:
    families = {b.family: b for b in matrix.builds if b.family == f"{b.framework.short}-gpu"}
    names = [want.name for want in project.wants if not want.is_constraint]
    # A CPU build beside another framework is there to load data.
    on_gpu = [name for name in names if not name.endswith("-cpu")]
    for is_sign, among in ((is_framework, on_gpu), (is_framework, names), (implies, names)):
        for family, build in families.items():
            if any(is_sign(name, build) for name in among):
                return _with_its_cuda(matrix, matrix.family(family), project)
    return []


def _with_its_cuda(matrix: Matrix, family: list[Build], project: Project) -> list[Build]:
    """Labelled variants take the family's place only if they alone have the CUDA asked for."""

    def has_it(build: Build) -> bool:
        return build.is_gpu and not any(asks_for_other_cuda(w, build) for w in project.wants)

    variants = filter(has_it, matrix.of_framework(family[0]).builds)
    return family if any(map(has_it, family)) else list(variants) or family


def _cost(project: Project, build: Build) -> tuple[int, bool]:
    """How many of the project's lines would have to give way."""
    python = python_for(project, build)
    limits = limits_of(build, python or build.python)
    lost = [name for name, text in companion_versions(build).items() if text is None]
    broken = sum(
        want.name in lost
        or (want.name in limits and want.clashes_with(limits[want.name][0]))
        or asks_for_other_cuda(want, build)
        for want in {want.name: want for want in project.wants}.values()
    )
    is_foreign = witnessed_release(project, build) not in (None, series(build.version))
    return broken + is_foreign + (python is None), python is None


def _unsuitable(
    matrix: Matrix, project: Project, candidates: Sequence[Build], typed: str | None
) -> Exception:
    like = candidates[-1]
    wants = framework_wants(project, like)
    family = matrix.family(like.family)
    each_alone = [[build for build in family if allows(want, build)] for want in wants]
    if (
        len(wants) > 1
        and all(each_alone)
        and not set.intersection(*({b.name for b in e} for e in each_alone))
    ):
        return clash(wants)
    want = next(w for w in wants if not all(allows(w, b) for b in candidates))
    if typed:
        return UsageError(
            f"{want} is not {typed}.",
            f"Leave out the entry to follow the file, or add --anyway to build {typed}.",
        )
    told = numbers((re.findall(r"[0-9]+\.[0-9]+", want.specifier) or ["0.0"])[0])
    usable = [build for build in family if build.is_installable]
    later = next((build for build in usable if numbers(build.version) >= told), usable[-1])
    return UsageError(
        f"{want} allows no release that the matrix has.",
        f"To try {later.title} in its place, add: {later.name} --anyway",
    )
