"""Have uv resolve requirements, and turn its pylock.toml into a lock's packages."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path

from packaging.pylock import Package, PackageSdist, PackageWheel, Pylock, PylockValidationError

from envkit.compat.entry import Entry
from envkit.compat.platforms import MACHINES
from envkit.compat.versions import is_older, numbers
from envkit.errors import EnvkitError
from envkit.locks.build_failures import raise_if_build_needs_framework
from envkit.locks.lock import UNKNOWN_VERSION, PypiFile, PypiPackage
from envkit.registries.credentials import strip_url_credentials, without_credentials
from envkit.registries.uv import list_file, run_uv
from envkit.registries.workspace import Workspace, failure, known_advice

NEWEST_GLIBC = "2.40"
"""The newest that uv has a platform for."""
OLD_SETUPTOOLS = "setuptools<81"
"""Later ones lack pkg_resources, which old source archives import."""


class NoSolutionError(EnvkitError):
    """Says that the requirements conflict, as opposed to the network or the disk failing."""


def glibc_for(entry: Entry, workspace: Workspace) -> str:
    """Return the glibc that packages may need: the target's, or else the entry's floor."""
    return max(entry.glibc, workspace.glibc or entry.glibc, key=numbers)


def _platform_glibc(glibc: str) -> str:
    """Round a glibc to one that uv has a platform for: 2.17, 2.28, and 2.31 to 2.40."""
    # NVIDIA's wheels for 2.27 must be found.
    if is_older(glibc, "2.27"):
        return "2_17"
    if is_older(glibc, "2.31"):
        return "2_28"
    return "2_" + min(glibc, NEWEST_GLIBC, key=numbers).split(".")[1]


def platform_option(entry: Entry, workspace: Workspace) -> list[str]:
    """Return the option that has uv choose wheels for an entry's nodes."""
    glibc = _platform_glibc(glibc_for(entry, workspace))
    return ["--python-platform", f"{MACHINES[entry.platform]}-manylinux_{glibc}"]


def compile_with_uv(
    arguments: Sequence[str], entry: Entry, python: str, workspace: Workspace
) -> None:
    """Run `uv pip compile` for an entry's platform and a Python version."""
    common = ["pip", "compile", "--quiet", "--no-header", "--python", workspace.interpreter]
    common += platform_option(entry, workspace)
    # uv would take 3.6 for 3.6.0, which packages that ask for 3.6.2 exclude.
    common += ["--python-version", f"{python}.99"]
    if "UV_BUILD_CONSTRAINT" not in workspace.build_variables:
        common += ["--build-constraints", list_file(workspace, "tools.in", [OLD_SETUPTOOLS])]
    outcome = run_uv(workspace, [*common, *arguments])
    if outcome.status:
        error = failure(
            f"Cannot find packages that fit {entry.title} on Python {python}.",
            outcome,
            "Check each package for its spelling, and loosen its version. "
            f"`envkit matrix show {entry.name}` lists the pins that it must fit.",
        )
        raise_if_build_needs_framework(outcome, entry)
        if known_advice(outcome):
            raise error
        raise NoSolutionError(error.message, error.hint, error.detail)


def look_up_pins(
    pins: Sequence[str], entry: Entry, python: str, workspace: Workspace
) -> Sequence[Package]:
    """Find the files of exact versions. Paths are relative to `workspace.temporary`."""
    output = workspace.temporary / "pylock.toml"
    output.unlink(missing_ok=True)
    arguments = [list_file(workspace, "exact.in", pins), "--no-deps", "--output-file", output.name]
    compile_with_uv(arguments, entry, python, workspace)
    tables = tomllib.loads(output.read_text(encoding="utf-8"))
    for package in tables["packages"]:
        # An unused source archive must not fail validation: old ones have irregular names.
        if package.get("wheels"):
            package.pop("sdist", None)
    try:
        return Pylock.from_dict(tables).packages
    except PylockValidationError as error:
        raise EnvkitError(
            "The package index describes a file in a way that cannot be locked.",
            "Try another version of that package, or another index.",
            without_credentials(str(error)),
        ) from error


def files_of(package: Package) -> Sequence[PackageWheel | PackageSdist]:
    """List a package's wheels, or else its source archive."""
    if package.wheels:
        return package.wheels
    return [package.sdist] if package.sdist else []


def to_locked_package(package: Package, workspace: Workspace) -> PypiPackage:
    """Convert a package that `look_up_pins` found in a workspace to envkit's format."""
    name, version = package.name, str(package.version or UNKNOWN_VERSION)
    if source := _direct_requirement(package, workspace.temporary):
        return PypiPackage(name=name, version=version, files=(), source=source)
    if not all("sha256" in file.hashes for file in files_of(package)):
        raise EnvkitError(
            f"The package index gives no SHA-256 for {name}, so it cannot be locked.",
            "Use an index that publishes hashes.",
        )
    files = tuple(
        PypiFile(name=file.filename, sha256=file.hashes["sha256"], size=file.size or 0)
        for file in files_of(package)
    )
    index = workspace.index.public if workspace.index else None
    return PypiPackage(name=name, version=version, files=files, index=index)


def url_of(file: PackageWheel | PackageSdist, workspace: Workspace) -> str:
    """Return the URL of a file that `look_up_pins` found in a workspace."""
    return file.url or (workspace.temporary / str(file.path)).resolve().as_uri()


def _direct_requirement(package: Package, directory: Path) -> str | None:
    """Return the requirement for a package that is not from the index."""

    def public_url(url: str | None, path: str | None) -> str:
        return strip_url_credentials(url or Path(os.path.abspath(directory / str(path))).as_uri())

    if vcs := package.vcs:
        url = f"{vcs.type}+{public_url(vcs.url, vcs.path)}@{vcs.commit_id}"
        fields = {"subdirectory": vcs.subdirectory}
    elif local := package.directory:
        url = public_url(None, local.path)
        if local.editable:
            return f"-e {url}"
        fields = {"subdirectory": local.subdirectory}
    elif archive := package.archive:
        url = public_url(archive.url, archive.path)
        fields = {"sha256": archive.hashes.get("sha256"), "subdirectory": archive.subdirectory}
    else:
        return None
    requirement = f"{package.name} @ {url.partition('#')[0]}"
    fragment = "&".join(f"{key}={value}" for key, value in fields.items() if value)
    return f"{requirement}#{fragment}" if fragment else requirement
