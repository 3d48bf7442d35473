"""Ask uv to resolve, and read its description of what it chose."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from envkit.compat.entry import Entry
from envkit.compat.versions import is_older
from envkit.errors import EnvkitError
from envkit.locks.lock import PypiFile, PypiPackage
from envkit.registries.credentials import strip_url_credentials
from envkit.registries.uv import list_file, run_uv
from envkit.registries.workspace import Workspace, failure, known_advice

Described = dict[str, Any]


class NoSolutionError(EnvkitError):
    """The requirements clash, as opposed to the network or the disk failing."""


def compile_with_uv(
    arguments: Sequence[str], entry: Entry, python: str, workspace: Workspace
) -> None:
    # uv offers no platform for every glibc; none of the registry's wheels falls in the gap.
    glibc = "2_17" if is_older(entry.glibc, "2.27") else "2_28"
    common = ["pip", "compile", "--quiet", "--no-header", "--python", workspace.interpreter]
    common += ["--python-version", python, "--python-platform", f"x86_64-manylinux_{glibc}"]
    outcome = run_uv(workspace, [*common, *arguments])
    if outcome.status:
        error = failure(
            f"Cannot find packages that fit {entry.title} on Python {python}.",
            outcome,
            "Check each package for its spelling, and loosen its version. "
            f"`envkit matrix show {entry.name}` lists the pins that it must fit.",
        )
        if known_advice(outcome):
            raise error
        raise NoSolutionError(error.message, error.hint, error.detail)


def describe(
    pins: Sequence[str], entry: Entry, python: str, workspace: Workspace
) -> list[Described]:
    result = workspace.temporary / "pylock.toml"
    result.unlink(missing_ok=True)
    arguments = [list_file(workspace, "exact.in", pins), "--no-deps", "--output-file", result.name]
    compile_with_uv(arguments, entry, python, workspace)
    return list(tomllib.loads(result.read_text(encoding="utf-8")).get("packages", ()))


def files_of(package: Described) -> list[Described]:
    return list(package.get("wheels") or [package["sdist"]])


def file_name(file: Described) -> str:
    return unquote(PurePosixPath(urlsplit(file.get("url") or file["path"]).path).name)


def locked(package: Described, directory: Path) -> PypiPackage:
    """`directory` is what the description's paths are relative to."""
    name, version = package["name"], package.get("version", "0")
    if source := _source(package, directory):
        return PypiPackage(name=name, version=version, files=(), source=source)
    if not all("sha256" in file.get("hashes", {}) for file in files_of(package)):
        raise EnvkitError(
            f"The package index gives no SHA-256 for {name}, so it cannot be locked.",
            "Use an index that publishes sums.",
        )
    files = tuple(
        PypiFile(name=file_name(file), sha256=file["hashes"]["sha256"], size=file.get("size", 0))
        for file in files_of(package)
    )
    return PypiPackage(name=name, version=version, files=files)


def _source(package: Described, directory: Path) -> str | None:
    """The requirement for a package that is not from the index."""
    place = package.get("vcs") or package.get("directory") or package.get("archive")
    if not place:
        return None
    address = strip_url_credentials(
        place.get("url") or Path(os.path.abspath(directory / place["path"])).as_uri()
    )
    if place.get("editable"):
        return f"-e {address}"
    if "vcs" in package:
        address = f"{place['type']}+{address}@{place['commit-id']}"
    fragments = {"subdirectory": place.get("subdirectory"), **place.get("hashes", {})}
    known = "&".join(f"{k}={fragments[k]}" for k in ("sha256", "subdirectory") if fragments.get(k))
    return f"{package['name']} @ {address.partition('#')[0]}{'#' * bool(known)}{known}"
