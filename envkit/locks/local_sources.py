"""Find the packages that a lock takes from this machine's own files."""

import re
from pathlib import Path

from envkit.locks.bundle import is_bundle
from envkit.locks.lock import FORMAT_VERSION, Lock, PypiPackage, digest_of
from envkit.locks.names import name_of
from envkit.locks.relative_paths import RELATIVE_VERSION, unquoted_path
from envkit.system.documents import read_tables

_LOCAL_URL = re.compile(r"(?<!\S)(git\+)?file://[^/\s]*(/[^\s#\[]*)")


def local_path_of(requirement: str) -> Path | None:
    """Return the directory, archive or repository that a requirement names on this machine."""
    url = _LOCAL_URL.search(requirement)
    if url is None:
        return None
    is_repository = url[1] is not None
    return unquoted_path(re.sub(r"@[^@/]*\Z", "", url[2]) if is_repository else url[2])


def local_sources(lock: Lock) -> dict[str, Path]:
    """Map the name of each package that comes from a local path to that path."""
    paths = {package.name: local_path_of(package.source or "") for package in lock.pypi}
    return {name: path for name, path in paths.items() if path}


def asks_for(requirement: str, package: PypiPackage) -> bool:
    """Tell whether a requirement, which may be a URL with no name, stands for a locked package."""
    name = name_of(requirement)
    if name != requirement or "://" not in requirement or package.source is None:
        return name == package.name
    return _location(requirement) == _location(package.source)


def portable_digest(lock: Lock, file: Path) -> str:
    """Hash a lock that was read from a file, so that each clone of its repository agrees."""
    if local_sources(lock) and not is_bundle(file):
        tables = read_tables(file, newest=FORMAT_VERSION)
        if tables["version"] >= RELATIVE_VERSION:
            return digest_of(tables)
    return lock.digest


def _location(requirement: str) -> tuple[Path | str, list[str]]:
    """Return a requirement's URL without its revision, hash or extras, and its subdirectory."""
    url, _, fragment = requirement.split()[-1].partition("#")
    if url.startswith("git+"):
        # A branch's name may have slashes, and the host's part an `@` of its own.
        url = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", url)
    return local_path_of(url) or url, re.findall(r"subdirectory=([^&]*)", fragment)
