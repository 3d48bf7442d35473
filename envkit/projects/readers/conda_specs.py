"""One conda package, as a file names it."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from envkit.projects.project import Change, Dependency, Project, malformed
from envkit.registries.credentials import without_credentials

MAX_CHARACTERS = 1000
_PYTHON_BUILD = re.compile(r"pypi|(^|_|np[0-9]+)py(h[0-9a-f]|_|[23]\.?[0-9])")


def read_spec(text: str, place: str, project: Project) -> None:
    spec = text
    # The lines of `conda list --explicit`.
    if named := re.fullmatch(r"(.+)-([^-]+)-([^-]+?)\.(?:conda|tar\.bz2)(?:#.*)?", text[-300:]):
        spec = f"{PurePosixPath(named[1]).name}=={named[2]}={named[3]}"
    try:
        if len(text) > MAX_CHARACTERS:
            raise InvalidMatchSpecError
        parsed = MatchSpec(spec)
    except InvalidMatchSpecError as error:
        hint = "Write it like numpy, numpy=1.19 or numpy>=1.19."
        raise malformed(place, text, "is not a conda package", hint) from error
    if parsed.channel and parsed.channel.name:
        drop_channel(parsed.channel.name, place, project)
    build = str(parsed.build or "")
    shows_kind = build and "*" not in build
    add_package(
        project,
        Dependency(
            name=parsed.name.normalized,
            specifier=str(parsed.version or ""),
            place=place,
            written=text,
            from_conda="pypi" not in build,
            # Some of Anaconda's Python packages have a bare number for a build.
            is_python=True if shows_kind and _PYTHON_BUILD.search(build) else None,
        ),
    )
    if build and "pypi" not in build:
        project.note("Conda's build strings are left out: they name one system's builds.")


def add_package(project: Project, dependency: Dependency) -> None:
    """`dependency` has conda's spelling of the name and of the versions."""
    name = (
        dependency.name if dependency.name.startswith("_") else canonicalize_name(dependency.name)
    )
    specifier = re.sub(r"(^|,)(?=[0-9])", r"\1==", dependency.specifier.replace(" ", ""))
    specifier = re.sub(r"([<>]=?[^,]*?)\.?\*", r"\1", specifier)
    try:
        specifier, is_odd = str(SpecifierSet("" if specifier == "*" else specifier)), False
    except InvalidSpecifier:
        specifier, is_odd = "", True
    dependency = replace(dependency, name=name, specifier=specifier)
    if name == "python":
        project.python = dependency
        return
    if is_odd:
        project.change(
            dependency, "loosen", "Its versions are written in a way that pip has no form for."
        )
    project.add(dependency)


def drop_channel(name: str, place: str, project: Project) -> None:
    label = f"channel {without_credentials(name)}"
    is_own = name.lower().rstrip("/").rpartition("/")[2] in ("conda-forge", "nodefaults")
    if not is_own and all(change.package != label for change in project.changes):
        reason = "Python and CUDA come from conda-forge, and Python packages from PyPI."
        project.changes.append(Change(label, "drop", reason, f"{place}: {label}"))
