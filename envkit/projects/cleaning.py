"""Drop and rename what no entry could install as it is written."""

from dataclasses import replace

from envkit.compat.build import Build
from envkit.compat.matrix import Matrix
from envkit.compat.packages import Unwanted, is_conda_python, is_framework, rules
from envkit.projects.wants import Project, Want


def clean(project: Project, matrix: Matrix) -> None:
    """A framework's own packages, and what the entry supplies, are left for `fit`."""
    frameworks = matrix.frameworks
    wanted = [want for want in project.wants if not want.is_constraint and not want.marker]
    named = {want.name for want in wanted if not want.from_conda or _is_python(want)}
    kept = []
    project.forget_changes(want for want in project.wants if want.place and unwanted(want))
    for want in project.wants:
        rule = unwanted(want)
        is_own = any(is_framework(want.name, build) for build in frameworks)
        if want.address or (rule and rule.is_supplied):
            kept.append(want)
        elif is_own:
            kept.append(_without_local_version(project, want))
        elif rule and want.place:
            _drop(project, want, rule.reason)
        elif cleaned := _on_pypi(project, want, named, frameworks):
            kept.append(cleaned)
    project.wants = kept


def unwanted(want: Want) -> Unwanted | None:
    fitting = (each for each in rules().unwanted if want.from_conda or not each.only_from_conda)
    return next((rule for rule in fitting if rule.covers(want.name)), None)


def _on_pypi(project: Project, want: Want, named: set[str], frameworks: list[Build]) -> Want | None:
    name = rules().rename.get(want.name, want.name)
    if want.from_conda:
        name = rules().conda_rename.get(want.name) or want.name.removesuffix("-base")
        if not _is_python(want):
            reason = (
                "It is not a Python package that envkit knows, so its name is not sent to pip. For "
                "a program, load a module; if PyPI has it, add it with --with."
            )
            _drop(project, want, reason)
            return None
    if name == want.name:
        return _without_local_version(project, want)
    if name in named:
        _drop(project, want, f"It stands for {name}, which is listed too.")
        return None
    named.update([] if want.marker else [name])
    # A stand-in's version, like sklearn's 0.0, is not the real package's; nor is OpenCV's.
    is_own = any(is_framework(name, build) for build in frameworks)
    keeps_version = not want.place or ((want.from_conda or is_own) and "opencv" not in name)
    lost = ", with versions of its own" if want.specifier and not keeps_version else ""
    project.change(want, "rename", f"PyPI has it as {name}{lost}.")
    renamed = replace(want, name=name, written=want.written if want.place else "")
    return renamed if keeps_version else renamed.loosened()


def _is_python(want: Want) -> bool:
    is_renamed = want.name in rules().conda_rename
    if want.is_python is not None and not is_renamed:
        return want.is_python
    return is_renamed or is_conda_python(want.name)


def _without_local_version(project: Project, want: Want) -> Want:
    if not want.place or not want.exact or "+" not in want.exact:
        return want
    public = want.exact.partition("+")[0]
    project.change(want, "loosen", f"That build is not on PyPI, so it is {public}.")
    return replace(want, specifier=f"=={public}", hashes=())


def _drop(project: Project, want: Want, reason: str) -> None:
    if not want.is_constraint:
        project.change(want, "drop", reason)
