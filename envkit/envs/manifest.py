"""Compare a build's files with the hashes that were recorded when it was made.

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

import msgspec

from envkit.envs.conda_meta import read_file_hashes
from envkit.envs.kinds import kind_of
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord, installed_conda_packages, lock_of_record
from envkit.envs.wheel_records import digest_of_file, installed_records, matches, rows_of
from envkit.errors import UsageError
from envkit.locks.lock import Lock
from envkit.system.documents import as_json, read_document
from envkit.system.files import walk, write_atomically

FORMAT_VERSION = 1
MANIFEST = f"{PRIVATE}/manifest.json"
Claims = defaultdict[str, list[tuple[str, str]]]
"""For each file, the hashes and sizes that packages give it. One of them must be right."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """Records the hashes of the files that no package lists, and every link."""

    version: int
    files: dict[str, str]
    links: dict[str, str]
    omitted: tuple[str, ...] = ()
    """Packages' files that a slim build is without; with a `/` at the end, whole directories."""


@dataclass
class Damage:
    """Lists the files of a build that are not as they were made."""

    missing: list[str] = field(default_factory=list)
    altered: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """Where an earlier envkit's build differs from a sound one."""

    def __bool__(self) -> bool:
        return bool(self.missing or self.altered or self.outdated)

    def __str__(self) -> str:
        groups = {"missing": self.missing, "altered": self.altered, "outdated": self.outdated}
        parts = []
        for state, files in groups.items():
            if files:
                noun = "file" if len(files) == 1 else "files"
                parts.append(f"{len(files):,} {noun} {state}")
        return " and ".join(parts)

    def add(self, build: Path, file: str) -> None:
        """Note a file that is not as recorded: as altered if it is there, else as missing."""
        if os.path.lexists(build / file):
            self.altered.append(file)
        else:
            self.missing.append(file)


def write_manifest(record: EnvRecord, lock: Lock, build: Path, omitted: Sequence[str]) -> None:
    """Record a finished build's files. `omitted` are those that --slim deleted."""
    claimed = _read_claims(record, lock, build, Damage())
    files, links = {}, {}
    for entry in walk(build):
        relative = entry.path.removeprefix(f"{build}/")
        if entry.is_symlink():
            links[relative] = os.readlink(entry)
        elif entry.is_file() and relative not in claimed and not relative.endswith(".pyc"):
            files[relative] = digest_of_file(entry.path)
    manifest = Manifest(
        version=FORMAT_VERSION,
        files=dict(sorted(files.items())),
        links=dict(sorted(links.items())),
        omitted=_collapse_omitted(omitted, build),
    )
    write_atomically(build / MANIFEST, as_json(manifest))


def record_rewritten(record: EnvRecord, files: Iterable[Path]) -> None:
    """Update the hashes of files that envkit itself has rewritten, so they are not damage."""
    manifest = _read_manifest(record, record.path, Damage())
    if manifest:
        hashes = {str(file.relative_to(record.path)): digest_of_file(str(file)) for file in files}
        renewed = msgspec.structs.replace(manifest, files=manifest.files | hashes)
        write_atomically(record.path / MANIFEST, as_json(renewed))


def _collapse_omitted(omitted: Sequence[str], build: Path) -> tuple[str, ...]:
    """Replace omitted files by their topmost directory that is gone too."""
    is_there = functools.cache(lambda directory: os.path.isdir(build / directory))
    tops = set()
    for file in omitted:
        directories = (file[: slash.end()] for slash in re.finditer("/", file))
        tops.add(next((directory for directory in directories if not is_there(directory)), file))
    return tuple(sorted(tops))


def find_damage(record: EnvRecord, lock: Lock, *, thorough: bool) -> Damage:
    """Compare an environment's files with their recorded sizes and hashes.

    Unless `thorough`, only files that were written to after the build ended are hashed.
    """
    build, damage = Path(os.path.realpath(record.path)), Damage()
    claims = _read_claims(record, lock, build, damage)
    manifest = _read_manifest(record, build, damage)
    if manifest:
        _apply_manifest(manifest, claims, build, damage)
    finished_at = os.lstat(record.path).st_mtime if os.path.lexists(record.path) else 0
    for file, hashes in claims.items():
        try:
            is_hashed = os.stat(f"{build}/{file}").st_mtime > finished_at or thorough
        except (FileNotFoundError, NotADirectoryError):
            damage.missing.append(file)
            continue
        if not any(
            matches(f"{build}/{file}", size, digest if is_hashed else None)
            for digest, size in hashes
        ):
            damage.altered.append(file)
    damage.missing += [file for file in record.missing if file not in claims]
    return Damage(sorted(set(damage.missing)), sorted(set(damage.altered)))


def _apply_manifest(manifest: Manifest, claims: Claims, build: Path, damage: Damage) -> None:
    """Correct the packages' claims by the manifest, and check its links."""
    if manifest.omitted:
        for file in [each for each in claims if _is_omitted(each, manifest.omitted)]:
            del claims[file]
    for file, digest in manifest.files.items():
        claims[file].append((digest, ""))
    for file, target in manifest.links.items():
        if not os.path.islink(build / file) or os.readlink(build / file) != target:
            damage.add(build, file)


def quick_damage(record: EnvRecord) -> Damage:
    """Find damage without hashing the files that have not been written to."""
    return find_damage(record, lock_of_record(record), thorough=False)


def _is_omitted(file: str, omitted: Sequence[str]) -> bool:
    nearest = omitted[bisect.bisect_right(omitted, file) - 1]
    return file == nearest or (nearest.endswith("/") and file.startswith(nearest))


def recorded_files(record: EnvRecord, lock: Lock) -> set[str]:
    """List every file and link that envkit put into the environment."""
    build = Path(os.path.realpath(record.path))
    manifest = _read_manifest(record, build, Damage())
    files = set(_read_claims(record, lock, build, Damage()))
    if manifest:
        files.update(manifest.files, manifest.links)
    return files


def _read_manifest(record: EnvRecord, build: Path, damage: Damage) -> Manifest | None:
    """Read a build's manifest. Return None if it is damaged, or an early envkit wrote none."""
    try:
        return read_document(build / MANIFEST, Manifest, newest=FORMAT_VERSION)
    except UsageError:
        if MANIFEST in record.sentinel_files:
            damage.add(build, MANIFEST)
        return None


def _read_claims(record: EnvRecord, lock: Lock, build: Path, damage: Damage) -> Claims:
    """Collect what the locked packages say of their files, and note the lists that are lost."""
    claims: Claims = defaultdict(list)
    kind = kind_of(record)
    site_packages = kind.site_packages(build, record.python)
    start = os.path.relpath(site_packages, build)
    installed = installed_records(site_packages)
    for package in lock.pypi:
        listing = installed.get(package.name)
        if listing is None:
            damage.missing.append(
                os.path.normpath(f"{start}/{package.name}-{package.version}.dist-info")
            )
            continue
        for file, digest, size in rows_of(listing):
            if digest and not file.endswith(".pyc"):
                claims[os.path.normpath(f"{start}/{file}")].append((digest, size))
    prefix = kind.conda_prefix(build)
    for each in installed_conda_packages(record, lock):
        conda_record = prefix / f"conda-meta/{each.name}-{each.version}-{each.build}.json"
        try:
            for file, digest in read_file_hashes(conda_record).items():
                claims[os.path.relpath(prefix / file, build)].append((f"sha256={digest}", ""))
        except UsageError:
            damage.add(build, str(conda_record.relative_to(build)))
    return claims
