"""Drop and rename what no entry could install as it is written."""

from dataclasses import replace

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import Unwanted, is_conda_python, is_framework, rules
from envkit.projects.project import Dependency, Project


def clean(project: Project, matrix: Matrix) -> None:
    """A framework's own packages, and what the entry supplies, are left for `fit`."""
    frameworks = matrix.frameworks
    wanted = [
        dependency
        for dependency in project.dependencies
        if not dependency.is_constraint and not dependency.marker
    ]
    named = {
        dependency.name
        for dependency in wanted
        if not dependency.from_conda or _is_python(dependency)
    }
    kept = []
    project.forget_changes(
        dependency
        for dependency in project.dependencies
        if dependency.place and unwanted(dependency)
    )
    for dependency in project.dependencies:
        rule = unwanted(dependency)
        is_own = any(is_framework(dependency.name, entry) for entry in frameworks)
        if dependency.url or (rule and rule.is_supplied):
            kept.append(dependency)
        elif is_own:
            kept.append(_without_local_version(project, dependency))
        elif rule and dependency.place:
            _drop(project, dependency, rule.reason)
        elif cleaned := _on_pypi(project, dependency, named, frameworks):
            kept.append(cleaned)
    project.dependencies = kept


def unwanted(dependency: Dependency) -> Unwanted | None:
    fitting = (
        each for each in rules().unwanted if dependency.from_conda or not each.only_from_conda
    )
    return next((rule for rule in fitting if rule.covers(dependency.name)), None)


def _on_pypi(
    project: Project, dependency: Dependency, named: set[str], frameworks: list[Entry]
) -> Dependency | None:
    name = rules().rename.get(dependency.name, dependency.name)
    if dependency.from_conda:
        name = rules().conda_rename.get(dependency.name) or dependency.name.removesuffix("-base")
        if not _is_python(dependency):
            reason = (
                "It is not a Python package that envkit knows, so its name is not sent to pip. For "
                "a program, load a module; if PyPI has it, add it with --with."
            )
            _drop(project, dependency, reason)
            return None
    if name == dependency.name:
        return _without_local_version(project, dependency)
    if name in named:
        _drop(project, dependency, f"It stands for {name}, which is listed too.")
        return None
    named.update([] if dependency.marker else [name])
    # A stand-in's version, like sklearn's 0.0, is not the real package's; nor is OpenCV's.
    is_own = any(is_framework(name, entry) for entry in frameworks)
    keeps_version = not dependency.place or (
        (dependency.from_conda or is_own) and "opencv" not in name
    )
    lost = ", with versions of its own" if dependency.specifier and not keeps_version else ""
    project.change(dependency, "rename", f"PyPI has it as {name}{lost}.")
    renamed = replace(dependency, name=name, written=dependency.written if dependency.place else "")
    return renamed if keeps_version else renamed.loosened()


def _is_python(dependency: Dependency) -> bool:
    is_renamed = dependency.name in rules().conda_rename
    if dependency.is_python is not None and not is_renamed:
        return dependency.is_python
    return is_renamed or is_conda_python(dependency.name)


def _without_local_version(project: Project, dependency: Dependency) -> Dependency:
    if not dependency.place or not dependency.exact or "+" not in dependency.exact:
        return dependency
    public = dependency.exact.partition("+")[0]
    project.change(dependency, "loosen", f"That build is not on PyPI, so it is {public}.")
    return replace(dependency, specifier=f"=={public}", hashes=())


def _drop(project: Project, dependency: Dependency, reason: str) -> None:
    if not dependency.is_constraint:
        project.change(dependency, "drop", reason)
