"""Read installed wheels' RECORD files, and check or uninstall the wheels by them.

uv links whatever its cache holds, and reports success even if a purge has left holes there.
"""

import base64
import contextlib
import csv
import glob
import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from envkit.envs.prefix import PRIVATE
from envkit.locks.lock import UNKNOWN_VERSION, Lock
from envkit.system.files import remove_tree, write_new
from envkit.system.round_trips import for_each


def installed_records(site_packages: Path) -> dict[str, Path]:
    """Map each installed package's name to its RECORD file."""
    return {package_of(each.parent): each for each in site_packages.glob("*.dist-info/RECORD")}


def locked_dist_infos(site_packages: Path, lock: Lock) -> dict[str, Path]:
    """Map each locked package that is installed as locked to its .dist-info directory."""
    locked, found = {package.name: package for package in lock.pypi}, {}
    for directory in sorted(site_packages.glob("*.dist-info")):
        package = locked.get(package_of(directory))
        if package is None:
            continue
        version = canonicalize_version(directory.stem.rpartition("-")[2])
        # A directory is locked without a version, and a bundle has it as a plain wheel.
        is_any_version = bool(package.source) and package.version == UNKNOWN_VERSION
        is_same_version = is_any_version or version == canonicalize_version(package.version)
        has_source = os.path.exists(directory / "direct_url.json")
        # A project's version may have changed since it was locked.
        is_as_locked = bool(package.source) if has_source else is_same_version
        if is_as_locked:
            found[package.name] = directory
    return found


def package_of(dist_info: Path) -> str:
    """Return the normalised name of the package that a .dist-info directory describes."""
    return canonicalize_name(dist_info.stem.rpartition("-")[0])


def rows_of(record: Path) -> list[list[str]]:
    """Read a RECORD's rows of file, hash and size.

    A damaged row is left out; the manifest's hash of the whole file shows the damage.
    """
    with record.open(encoding="utf-8", errors="replace", newline="") as lines:
        rows = csv.reader(line.replace("\0", "")[:8000] for line in lines)
        return [row for row in rows if len(row) == 3]


def digest_of_file(path: str) -> str:
    """Hash a file, in the form that RECORD and the manifest use."""
    with open(path, "rb") as file:
        return f"sha256={hashlib.file_digest(file, 'sha256').hexdigest()}"


def digest_of_bytes(content: bytes) -> str:
    """Hash bytes as `digest_of_file` hashes a file."""
    return f"sha256={hashlib.sha256(content).hexdigest()}"


def files_listed_in(record: Path) -> list[str]:
    """List the files in a RECORD, relative to site-packages."""
    return [row[0] for row in rows_of(record)]


def main_module(record: Path) -> str | None:
    """Choose the module to import, to see whether an installed package works."""
    tops = [
        re.match(r"(\w+)(/__init__\.py|\.py|(\.[\w-]+)?\.so)$", f) for f in files_listed_in(record)
    ]
    names = {top[1] for top in tops if top and not re.match("_|tests?$|docs?$|setup$", top[1])}
    own = package_of(record.parent).replace("-", "_")
    return min(names, key=lambda n: (n.lower() != own, n.lower() not in own, n), default=None)


def unlike_records(site_packages: Path, *, thorough: bool) -> dict[Path, list[str]]:
    """Map each file that is missing or of the wrong size or, if `thorough`, hash to its owners."""
    records = installed_records(site_packages)
    # Namespace packages may each claim the same file. One of them must be right.
    claims: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
    for name, record in records.items():
        for file, digest, size in rows_of(record):
            if digest and not file.endswith(".pyc"):
                claims[file].append((name, digest, size))

    def is_as_recorded(file: str) -> bool:
        path = os.path.join(site_packages, file)
        return any(
            matches(path, size, digest if thorough else None) for _, digest, size in claims[file]
        )

    verdicts = for_each(is_as_recorded, list(claims), site_packages)
    return {
        Path(site_packages, file): [name for name, _, _ in claims[file]]
        for file, is_right in zip(claims, verdicts, strict=True)
        if not is_right
    }


def broken_packages(
    site_packages: Path, names: Iterable[str], unlike: Mapping[Path, list[str]]
) -> list[str]:
    """List the packages that have no RECORD, or one of the files that are `unlike` it."""
    broken = set(names) - installed_records(site_packages).keys()
    for file, owners in unlike.items():
        # Publishers edit this one after the build, as PyTorch did for 1.7.0.
        if not (file.match("*.dist-info/METADATA") and file.is_file() and file.stat().st_size):
            broken.update(owners)
    return sorted(broken)


def matches(path: str, size: str, digest: str | None) -> bool:
    """Tell whether a file has a size and a hash. An empty size and no hash match any file."""
    try:
        if str(os.stat(path).st_size) != size and size:
            return False
    except FileNotFoundError:
        return False
    if digest is None:
        return True
    algorithm, _, expected = digest.partition("=")
    if algorithm not in hashlib.algorithms_guaranteed or os.path.isdir(path):
        return False
    with open(path, "rb") as file:
        actual = hashlib.file_digest(file, algorithm)
    encoded = base64.urlsafe_b64encode(actual.digest()).decode()
    return expected.rstrip("=") in (encoded.rstrip("="), actual.hexdigest())


def renew_hashes(site_packages: Path, files: Iterable[Path]) -> None:
    """Give rewritten files their new hashes and sizes in the RECORD files that list them."""
    changed = {os.path.relpath(file, site_packages): file for file in files}
    if not changed:
        return
    for listing in site_packages.glob("*.dist-info/RECORD"):
        rows = rows_of(listing)
        stale = [row for row in rows if row[0] in changed]
        for row in stale:
            content = changed[row[0]].read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode()
            row[1:] = f"sha256={digest.rstrip('=')}", str(len(content))
        if stale:
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(rows)
            write_new(listing, text.getvalue())


def uninstall(site_packages: Path, name: str) -> None:
    """Take a package out of a build that is being made, but for files that another one lists."""
    records = installed_records(site_packages)
    listing = records.pop(name, None)
    if listing is None:
        return
    others = {file for each in records.values() for file in files_listed_in(each)}
    directories = set()
    for file in set(files_listed_in(listing)) - others:
        path = site_packages / file
        # `pip install --target` lists scripts by where they would be in a virtual environment.
        if file.startswith("..") and (site_packages / PRIVATE).exists():
            continue
        path.unlink(missing_ok=True)
        for bytecode in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            bytecode.unlink()
        directories |= {path.parent / "__pycache__", path.parent}
    remove_tree(listing.parent)
    for directory in sorted(directories, reverse=True):
        with contextlib.suppress(OSError):
            os.removedirs(directory)
