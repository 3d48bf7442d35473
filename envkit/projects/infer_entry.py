"""Infer which entries, and which Python, a project was written for."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import (
    companion_versions,
    ecosystem_of,
    is_framework,
)
from envkit.compat.pythons import wheels_common_from
from envkit.compat.uploads import upload_of
from envkit.compat.verdict import Target
from envkit.compat.versions import is_older, numbers, series
from envkit.errors import EnvkitError, UsageError
from envkit.projects.choose_release import (
    missing_apis,
    moved_text,
    nearest_to,
    running_most,
    wanted_release,
    with_each_patch,
)
from envkit.projects.limits import limits_of
from envkit.projects.main_framework import main_framework
from envkit.projects.markers import applies
from envkit.projects.pinned_release import with_pinned_releases
from envkit.projects.project import Dependency, Project, conflict_error


def python_for(project: Project, entry: Entry) -> str | None:
    """Return a Python that the project and the entry allow, if there is one.

    It is the entry's own, or else the newest, of those for which most of the pins have wheels.
    One that is later than the project comes last, as its packages have no wheels for that.
    """
    wanted, pythons = project.python, [entry.python, *reversed(entry.pythons)]
    allowed = [each for each in pythons if not (wanted and wanted.clashes_with(f"=={each}.*"))]
    for each in project.dependencies if entry.conda_build else ():
        if companion := ecosystem_of(entry).companion.get(each.name):
            allowed = list(companion.conda_pythons.get(series(entry.version), allowed))
    date = project.evidence.date
    if date and not project.evidence.is_date_a_floor:
        allowed.sort(key=lambda each: max(wheels_common_from(each), date))
    uploads = [
        upload
        for each in project.dependencies
        if not each.marker
        and not is_framework(each.name, entry)
        and (upload := upload_of(each.name, each.named_version))
    ]
    return max(
        allowed, key=lambda each: sum(one.has_wheel_for(each) for one in uploads), default=None
    )


def narrow_matrix(
    matrix: Matrix,
    project: Project,
    requested: str | None,
    nodes: Sequence[Target],
    *,
    anyway: bool,
) -> tuple[Matrix, str | None, Project]:
    """Return the entries that suit a project best, and the name to choose among them by.

    The project comes back with the reasons. `requested` is the entry or family that the user named.
    """
    requested = requested or project.entry
    if requested:
        candidates = matrix.candidates(requested)
    elif found := main_framework(project, matrix):
        entry, reason = found
        candidates = _with_requested_cuda(matrix, matrix.family(entry.family), project)
        if reason:
            text = f"{entry.framework.title} gets the GPU: {reason}."
            project = project.observing("framework", text)
    else:
        return matrix, None, project
    framework = _framework_dependencies(project, candidates[-1])
    matrix = with_pinned_releases(matrix, candidates, framework)
    candidates = matrix.candidates(requested or candidates[-1].family)
    suitable = [
        entry
        for entry in candidates
        if all(_allows(each, entry) for each in _framework_dependencies(project, entry))
    ]
    if not suitable and not (requested and anyway):
        raise _no_suitable_entry(matrix, project, candidates, requested)
    if len(candidates) == 1 or not suitable:
        return matrix, requested or candidates[0].name, project
    suitable = [entry for entry in suitable if entry.is_installable] or suitable
    if not any(each.pinned_version for each in framework):
        suitable = with_each_patch(suitable, framework)
    return _best_of(suitable, matrix, project, nodes)


def _best_of(
    suitable: Sequence[Entry], matrix: Matrix, project: Project, nodes: Sequence[Target]
) -> tuple[Matrix, str, Project]:
    """Take the release that the evidence points to, or the nearest that runs on the nodes."""
    able = _cheapest(suitable, lambda entry: len(missing_apis(project, entry)))
    if len(able) < len(suitable):
        needs = {use for entry in suitable for use in missing_apis(project, entry)}
        for use in sorted(needs - set(missing_apis(project, able[-1])), key=str)[:2]:
            text = f"{use.origin} uses {use.text}, which needs {use.releases}."
            project = project.observing("release", text)
    best = _cheapest(able, lambda entry: _cost(project, entry))
    found = wanted_release(project, best) if len(best) > 1 else None
    running = running_most(best, nodes)
    has_other_build = any(each.version == best[-1].version for each in _other_builds(matrix, nodes))
    if not running and not has_other_build:
        running = _cheapest(running_most(able, nodes), lambda entry: _cost(project, entry))
    if found is None and (best[-1] in running or not running or running[-1] in best):
        # Selection takes the newest that runs. Of one series, the last patch stays.
        last_patches = tuple({entry.series_name: entry for entry in best}.values())
        if len(last_patches) == 1:
            return matrix.with_entry(best[-1]), best[-1].series_name, project
        return Matrix(last_patches), best[0].family, project
    wanted, reason = found or (best[-1], "the newest that its other pins fit")
    chosen = nearest_to(wanted, running or [wanted])
    text = f"{wanted.title} is {reason}."
    if chosen != wanted:
        text += f" {moved_text(wanted, chosen, nodes)}"
    elif chosen.is_gpu and not any(node.gpus for node in nodes):
        text += " Name your GPUs with --gpu, to be sure that it runs on them."
    return matrix.with_entry(chosen), chosen.series_name, project.observing("release", text)


def _cheapest(entries: Sequence[Entry], cost: Callable[[Entry], Any]) -> list[Entry]:
    costs = list(map(cost, entries))
    return [entry for entry, each in zip(entries, costs, strict=True) if each == min(costs)]


def _other_builds(matrix: Matrix, nodes: Sequence[Target]) -> list[Entry]:
    """List conda-forge's builds that run on the nodes, which may stand in for PyPI's."""
    return running_most([each for each in matrix.entries if each.conda_build], nodes)


def implied_release(project: Project, entry: Entry) -> str | None:
    """Return the release that the pins of the framework's own dependencies show, if they agree."""
    releases = {
        series(each.named_version or "")
        for each in project.dependencies
        if each.name in ecosystem_of(entry).witnesses and "." in (each.named_version or "")
    }
    return releases.pop() if len(releases) == 1 else None


def asks_for_other_cuda(dependency: Dependency, entry: Entry) -> bool:
    """Tell whether it names another major CUDA, as `jax[cuda13]` or `pytorch-cuda=11.8` can."""
    if dependency.name == ecosystem_of(entry).cuda_pin:
        majors = re.findall(r"^==(1[0-9])", dependency.specifier)
    elif is_framework(dependency.name, entry):
        majors = re.findall(r"cuda(1[0-9])", " ".join([dependency.name, *dependency.extras]))
    else:
        return False
    return bool(majors and entry.stack and entry.stack.cuda.split(".")[0] not in majors)


def _allows(framework: Dependency, entry: Entry) -> bool:
    """Tell whether it allows an entry's series. A pin like 2.4.1 or 2.4.0a0 allows all of 2.4."""
    if pinned := re.match(r"[0-9]+\.[0-9]+", framework.pinned_version or ""):
        framework = Dependency(framework.name, f"=={pinned[0]}.*")
    return not framework.clashes_with(f"=={series(entry.version)}.*")


def _framework_dependencies(project: Project, entry: Entry) -> list[Dependency]:
    """List the dependencies that name an entry's framework."""
    python = python_for(project, entry) or entry.python
    named = [
        each
        for each in project.dependencies
        if is_framework(each.name, entry) and applies(each.marker, python, entry.platform)
    ]
    # A nightly beside a release is left over from an experiment, so the release decides.
    return [each for each in named if "nightly" not in each.name] or named


def _with_requested_cuda(matrix: Matrix, family: list[Entry], project: Project) -> list[Entry]:
    """Return a family, or its labelled variants if they alone have the CUDA that is asked for."""

    def has_requested_cuda(entry: Entry) -> bool:
        is_other = any(asks_for_other_cuda(each, entry) for each in project.dependencies)
        return entry.is_gpu and not is_other

    if any(map(has_requested_cuda, family)):
        return family
    return list(filter(has_requested_cuda, matrix.of_framework(family[0]).entries)) or family


def _cost(project: Project, entry: Entry) -> tuple[int, bool]:
    """Count the lines that an entry would change. In a tie, keeping the Python wins."""
    python = python_for(project, entry)
    limits = limits_of(entry, python or entry.python)
    incompatible = [name for name, text in companion_versions(entry).items() if text is None]
    last_of_each_name = {each.name: each for each in project.dependencies}
    changed = sum(
        name in incompatible
        or (name in limits and dependency.clashes_with(limits[name].versions))
        or asks_for_other_cuda(dependency, entry)
        for name, dependency in last_of_each_name.items()
    )
    changed += sum(
        is_older(each.last_release or entry.version, entry.version)
        for name, each in ecosystem_of(entry).companion.items()
        if name in last_of_each_name and not last_of_each_name[name].pinned_version
    )
    if implied_release(project, entry) not in (None, series(entry.version)):
        changed += 1
    if python is None:
        changed += 1
    return changed, python is None


def _no_suitable_entry(
    matrix: Matrix, project: Project, candidates: Sequence[Entry], requested: str | None
) -> EnvkitError:
    dependencies = _framework_dependencies(project, candidates[-1])
    family = matrix.family(candidates[-1].family)
    allowed = [{entry.name for entry in family if _allows(each, entry)} for each in dependencies]
    if len(dependencies) > 1 and all(allowed) and not set.intersection(*allowed):
        return conflict_error(dependencies)
    culprit = next(
        each for each in dependencies if not all(_allows(each, entry) for entry in candidates)
    )
    if requested:
        return UsageError(
            f"{culprit} is not {requested}.",
            f"Leave out the entry to follow the file, or add --anyway to build {requested}.",
        )
    wanted = numbers((re.findall(r"[0-9]+\.[0-9]+", culprit.specifier) or ["0.0"])[0])
    usable = [entry for entry in family if entry.is_installable]
    nearest = next((entry for entry in usable if numbers(entry.version) >= wanted), usable[-1])
    # Of a long series, the first patch is much nearer than the last.
    nearest = (
        with_each_patch([nearest], [])[0] if wanted < numbers(series(nearest.version)) else nearest
    )
    return UsageError(
        f"{culprit} allows no release that the package index has a GPU build of.",
        f"To try {nearest.title} in its place, add: {nearest.exact_name} --anyway",
    )
