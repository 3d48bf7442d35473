"""Parse what conda's formats have in common: package specs and channels."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envkit.projects.origin import FileLine
from envkit.projects.project import Dependency
from envkit.projects.readers.base import ProjectBuilder, malformed
from envkit.projects.readers.requirements import ENTRY_COMMENT
from envkit.registries.credentials import without_credentials

MAX_CHARACTERS = 1000
_PYTHON_BUILD = re.compile(r"pypi|(^|_|np[0-9]+)py(h[0-9a-f]|_|[23]\.?[0-9])")
# The lines of `conda list --explicit`, with the name, the version and the build.
_PACKAGE_URL = re.compile(r"(.+)-([^-]+)-([^-]+?)\.(?:conda|tar\.bz2)(?:#.*)?")


def read_spec(text: str, origin: FileLine, builder: ProjectBuilder) -> None:
    """Add the package that a match spec or a package's URL names."""
    # rattler is slow to import, and only conda's formats need it.
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    spec = text
    if url := _PACKAGE_URL.fullmatch(text[-300:]):
        spec = f"{PurePosixPath(url[1]).name}=={url[2]}={url[3]}"
    try:
        # rattler takes curly quotes and the like for a part of the name or the build.
        if len(text) > MAX_CHARACTERS or not spec.isascii():
            raise InvalidMatchSpecError
        parsed = MatchSpec(spec)
    except InvalidMatchSpecError as error:
        hint = "Write it like numpy, numpy=1.19 or numpy>=1.19."
        raise malformed(origin, text, "is not a conda package", hint) from error
    if parsed.channel and parsed.channel.name:
        drop_channel(parsed.channel.name, origin, builder)
    build = str(parsed.build or "")
    dependency = Dependency(
        name=parsed.name.normalized,
        specifier=str(parsed.version or ""),
        origin=origin,
        written=text,
        from_conda="pypi" not in build,
    )
    # Any other build shows nothing: some of Anaconda's Python packages have a bare number.
    if "*" not in build and _PYTHON_BUILD.search(build):
        dependency = replace(dependency, is_python=True)
    add_package(dependency, builder)
    if build and dependency.from_conda:
        builder.notes.append("Conda's build strings are left out: they name one system's builds.")


def add_package(dependency: Dependency, builder: ProjectBuilder) -> None:
    """Add a dependency whose name and versions are still in conda's spelling."""
    if not dependency.name.startswith("_"):
        dependency = replace(dependency, name=canonicalize_name(dependency.name))
    specifier = _pip_specifier(dependency.specifier)
    dependency = replace(dependency, specifier=specifier or "")
    if specifier is None and dependency.name != "python":
        reason = "Its versions are written in a way that pip has no form for."
        builder.add(dependency.reporting("loosen", reason))
    else:
        builder.add(dependency)


def drop_channel(name: str, origin: FileLine, builder: ProjectBuilder) -> None:
    """Report, once, that a channel other than conda-forge is ignored."""
    if name.lower().rstrip("/").rpartition("/")[2] in ("conda-forge", "nodefaults"):
        return
    label = f"channel {without_credentials(name[:MAX_CHARACTERS])}"
    if label not in builder.dropped_channels:
        builder.dropped_channels.add(label)
        reason = "Python and CUDA come from conda-forge, and Python packages from PyPI."
        builder.drop_setting(label, label, origin, reason)


def exported_entry(text: str) -> str | None:
    """Return the entry that the heading of a file from `envkit export` names."""
    comments = (ENTRY_COMMENT.match(line.strip()) for line in text.split("\n", 5)[:5])
    return next((comment[1] for comment in comments if comment), None)


def _pip_specifier(versions: str) -> str | None:
    """Translate conda's range of versions. Return None if pip has no form for it."""
    specifier = re.sub(r"(^|,)(?=[0-9])", r"\1==", versions.replace(" ", ""))
    specifier = re.sub(r"([<>]=?[^,]*?)\.?\*", r"\1", specifier)
    try:
        return "" if specifier == "*" else str(SpecifierSet(specifier))
    except InvalidSpecifier:
        return None
