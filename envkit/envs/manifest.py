"""Record which files envkit put into a build, with their hashes.

Wheels have their RECORD files and conda packages their conda-meta; the manifest has the rest,
those two included. Bytecode is left out, as Python does without it.
"""

import bisect
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from envkit.envs.conda_meta import read_file_hashes
from envkit.envs.image import MOUNT
from envkit.envs.kinds import kind_of
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord, installed_conda_packages
from envkit.envs.wheel_records import digest_of_file, locked_dist_infos, matches, rows_of
from envkit.errors import UsageError
from envkit.locks.lock import Lock
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically
from envkit.system.round_trips import list_tree

FORMAT_VERSION = 1
MANIFEST = f"{PRIVATE}/manifest.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """Records the hashes of the files that no package lists, and every link."""

    version: int
    files: dict[str, str]
    links: dict[str, str]
    omitted: tuple[str, ...] = ()
    """Packages' files that a slim build is without; with a `/` at the end, whole directories."""
    empty_directories: tuple[str, ...] = ()


class Claim(NamedTuple):
    """Says what a file should hold. The size may be empty, and the package is a wheel's name."""

    digest: str
    size: str = ""
    package: str | None = None


@dataclass
class Claims:
    """Collects what is recorded of a build's files, by their paths in it."""

    files: defaultdict[str, list[Claim]] = field(default_factory=lambda: defaultdict(list))
    """Namespace packages may each claim a file. One of them must be right."""
    links: dict[str, str] = field(default_factory=dict)
    lost_lists: dict[str, str] = field(default_factory=dict)
    """For each locked package whose list of files cannot be read, where that list should be."""

    def holds(self, build: Path, file: str, *, is_hashed: bool) -> bool:
        """Tell whether a file has a size, and if `is_hashed` a hash, that is claimed for it."""
        return any(
            matches(f"{build}/{file}", claim.size, claim.digest if is_hashed else None)
            for claim in self.files[file]
        )


def write_manifest(record: EnvRecord, lock: Lock, build: Path, omitted: Sequence[str]) -> Manifest:
    """Record a finished build's files. `omitted` are those that --slim deleted."""
    claimed = read_claims(record, lock, build, None).files
    files, links, directories, parents = {}, {}, set(), set()
    for entry in list_tree(build):
        relative = entry.path.removeprefix(f"{build}/")
        parents.add(os.path.dirname(relative))
        if entry.is_symlink():
            links[relative] = os.readlink(entry)
        elif entry.is_dir():
            directories.add(relative)
        elif relative not in claimed and not is_cached_bytecode(relative):
            files[relative] = digest_of_file(entry.path)
    if record.packed:
        # A process that has entered the image sees its files here instead.
        del links[f"{MOUNT}/bin"]
    manifest = Manifest(
        version=FORMAT_VERSION,
        files=dict(sorted(files.items())),
        links=dict(sorted(links.items())),
        omitted=_collapse_omitted(omitted, build),
        empty_directories=tuple(sorted(directories - parents)),
    )
    write_atomically(build / MANIFEST, as_json(manifest))
    return manifest


def read_manifest(build: Path) -> Manifest | None:
    """Read a build's manifest. Return None if it is damaged, or an early envkit wrote none."""
    try:
        return read_document(build / MANIFEST, Manifest, newest=FORMAT_VERSION)
    except UsageError:
        return None


def record_rewritten(build: Path, files: Iterable[Path]) -> None:
    """Update the hashes of files that envkit itself has rewritten, so they are not damage."""
    if manifest := read_manifest(build):
        hashes = {str(file.relative_to(build)): digest_of_file(str(file)) for file in files}
        renewed = msgspec.structs.replace(manifest, files=manifest.files | hashes)
        write_atomically(build / MANIFEST, as_json(renewed))


def is_cached_bytecode(file: str) -> bool:
    """Tell whether Python compiled a file from a source, and would do so again."""
    return file.endswith(".pyc") and os.path.basename(os.path.dirname(file)) == "__pycache__"


def read_claims(record: EnvRecord, lock: Lock, build: Path, manifest: Manifest | None) -> Claims:
    """Collect what the locked packages and the manifest say of a build's files."""
    claims = Claims()
    # The manifest has the image's hash, which covers the packages in it.
    if not record.packed:
        _add_wheels(claims, record, lock, build)
        _add_conda_packages(claims, record, lock, build)
    if manifest:
        if manifest.omitted:
            for file in [each for each in claims.files if _is_omitted(each, manifest.omitted)]:
                del claims.files[file]
        for file, digest in manifest.files.items():
            claims.files[file].append(Claim(digest))
        claims.links = manifest.links
    return claims


def _add_wheels(claims: Claims, record: EnvRecord, lock: Lock, build: Path) -> None:
    site_packages = kind_of(record).site_packages(build, record.python)
    start = os.path.relpath(site_packages, build)
    installed = locked_dist_infos(site_packages, lock)
    for package in lock.pypi:
        usual = site_packages / f"{package.name}-{package.version}.dist-info"
        directory = installed.get(package.name, usual)
        if not os.path.isfile(directory / "RECORD"):
            claims.lost_lists[package.name] = os.path.relpath(directory, build)
            continue
        for file, digest, size in rows_of(directory / "RECORD"):
            if digest and not file.endswith(".pyc"):
                claim = Claim(digest, size, package.name)
                claims.files[os.path.normpath(f"{start}/{file}")].append(claim)


def _add_conda_packages(claims: Claims, record: EnvRecord, lock: Lock, build: Path) -> None:
    prefix = kind_of(record).conda_prefix(build)
    start = os.path.relpath(prefix, build)
    for each in installed_conda_packages(record, lock):
        conda_record = prefix / each.record
        try:
            for file, digest in read_file_hashes(conda_record).items():
                claims.files[os.path.normpath(f"{start}/{file}")].append(Claim(f"sha256={digest}"))
        except UsageError:
            claims.lost_lists[each.file] = str(conda_record.relative_to(build))


def _collapse_omitted(omitted: Sequence[str], build: Path) -> tuple[str, ...]:
    """Replace omitted files by their topmost directory that is gone too."""
    is_there = functools.cache(lambda directory: os.path.isdir(build / directory))
    tops = set()
    for file in omitted:
        directories = (file[: slash.end()] for slash in re.finditer("/", file))
        tops.add(next((directory for directory in directories if not is_there(directory)), file))
    return tuple(sorted(tops))


def _is_omitted(file: str, omitted: Sequence[str]) -> bool:
    nearest = omitted[bisect.bisect_right(omitted, file) - 1]
    return file == nearest or (nearest.endswith("/") and file.startswith(nearest))
