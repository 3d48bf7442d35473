"""Compare a build's files with the sums that were recorded when it was made.

Wheels have their RECORD files and conda packages their conda-meta; the manifest has the rest,
those two included. Bytecode is left out, as Python does without it.
"""

import bisect
import functools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from envkit.envs.kinds import kind_of
from envkit.envs.prefix import PRIVATE
from envkit.envs.record import EnvRecord, lock_of_record
from envkit.envs.wheel_records import digest_of_file, installed_records, matches, rows_of
from envkit.errors import UsageError
from envkit.locks.lock import Lock
from envkit.system.documents import as_json, read_document
from envkit.system.files import walk, write_atomically

FORMAT_VERSION = 1
MANIFEST = f"{PRIVATE}/manifest.json"
Claims = defaultdict[str, list[tuple[str, str]]]
"""For each file, the sums and sizes that packages give it. One of them must be right."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    files: dict[str, str]
    links: dict[str, str]
    omitted: tuple[str, ...] = ()
    """Packages' files that a slim build is without; with a `/` at the end, whole folders."""


@dataclass
class Damage:
    missing: list[str] = field(default_factory=list)
    altered: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    """Where an earlier envkit's build differs from a sound one."""

    def __bool__(self) -> bool:
        return bool(self.missing or self.altered or self.outdated)

    def __str__(self) -> str:
        counts = {"missing": len(self.missing), "altered": len(self.altered)}
        counts["outdated"] = len(self.outdated)
        return " and ".join(f"{n:,} file{'s' * (n > 1)} {what}" for what, n in counts.items() if n)


def write_manifest(record: EnvRecord, lock: Lock, build: Path, omitted: Sequence[str]) -> None:
    claimed = _claims(record, lock, build, Damage())
    files, links = {}, {}
    for entry in walk(build):
        inner = entry.path.removeprefix(f"{build}/")
        if entry.is_symlink():
            links[inner] = os.readlink(entry)
        elif entry.is_file() and inner not in claimed and not inner.endswith(".pyc"):
            files[inner] = digest_of_file(entry.path)
    manifest = Manifest(
        version=FORMAT_VERSION,
        files=dict(sorted(files.items())),
        links=dict(sorted(links.items())),
        omitted=_shortest(omitted, build),
    )
    write_atomically(build / MANIFEST, as_json(manifest))


def record_rewritten(record: EnvRecord, files: Iterable[Path]) -> None:
    """Give the manifest the sums of files that envkit itself has renewed, so they are no damage."""
    manifest = _manifest(record, record.path, Damage())
    if manifest:
        sums = {str(file.relative_to(record.path)): digest_of_file(str(file)) for file in files}
        renewed = msgspec.structs.replace(manifest, files=manifest.files | sums)
        write_atomically(record.path / MANIFEST, as_json(renewed))


def _shortest(omitted: Sequence[str], build: Path) -> tuple[str, ...]:
    is_there = functools.cache(lambda directory: os.path.isdir(build / directory))
    tops = set()
    for file in omitted:
        directories = (file[: slash.end()] for slash in re.finditer("/", file))
        tops.add(next((directory for directory in directories if not is_there(directory)), file))
    return tuple(sorted(tops))


def find_damage(record: EnvRecord, lock: Lock, *, thorough: bool) -> Damage:
    """Unless `thorough`, only files that were written to after the build's end are read."""
    build, damage = Path(os.path.realpath(record.path)), Damage()
    claims = _claims(record, lock, build, damage)
    manifest = _manifest(record, build, damage)
    if manifest and manifest.omitted:
        for file in [each for each in claims if _is_omitted(each, manifest.omitted)]:
            del claims[file]
    for file, digest in manifest.files.items() if manifest else ():
        claims[file].append((digest, ""))
    for file, target in manifest.links.items() if manifest else ():
        if not os.path.islink(build / file):
            (damage.altered if os.path.lexists(build / file) else damage.missing).append(file)
        elif os.readlink(build / file) != target:
            damage.altered.append(file)
    ended = os.lstat(record.path).st_mtime if os.path.lexists(record.path) else 0
    for file, sums in claims.items():
        try:
            is_read = os.stat(f"{build}/{file}").st_mtime > ended or thorough
        except (FileNotFoundError, NotADirectoryError):
            damage.missing.append(file)
            continue
        if not any(
            matches(f"{build}/{file}", size, digest if is_read else None) for digest, size in sums
        ):
            damage.altered.append(file)
    damage.missing += [file for file in record.missing if file not in claims]
    return Damage(sorted(set(damage.missing)), sorted(set(damage.altered)))


def quick_damage(record: EnvRecord) -> Damage:
    return find_damage(record, lock_of_record(record), thorough=False)


def _is_omitted(file: str, omitted: Sequence[str]) -> bool:
    nearest = omitted[bisect.bisect_right(omitted, file) - 1]
    return file == nearest or (nearest.endswith("/") and file.startswith(nearest))


def recorded_files(record: EnvRecord, lock: Lock) -> set[str]:
    build = Path(os.path.realpath(record.path))
    manifest = _manifest(record, build, Damage())
    others = (*manifest.files, *manifest.links) if manifest else ()
    return {*_claims(record, lock, build, Damage()), *others}


def _manifest(record: EnvRecord, build: Path, damage: Damage) -> Manifest | None:
    """An earlier envkit wrote none."""
    try:
        return read_document(build / MANIFEST, Manifest, newest=FORMAT_VERSION)
    except UsageError:
        if MANIFEST in record.sentinel_files:
            (damage.altered if os.path.exists(build / MANIFEST) else damage.missing).append(
                MANIFEST
            )
        return None


def _claims(record: EnvRecord, lock: Lock, build: Path, damage: Damage) -> Claims:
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
    for each in (p for p in lock.conda if p.role == "cuda" or not record.interpreter):
        note = prefix / f"conda-meta/{each.name}-{each.version}-{each.build}.json"
        try:
            for file, digest in _conda_files(note):
                claims[os.path.relpath(prefix / file, build)].append((f"sha256={digest}", ""))
        except (OSError, ValueError, KeyError, TypeError):
            (damage.altered if note.exists() else damage.missing).append(
                str(note.relative_to(build))
            )
    return claims


def _conda_files(note: Path) -> Iterator[tuple[str, str]]:
    for path in json.loads(note.read_bytes())["paths_data"]["paths"]:
        digest = path.get("sha256_in_prefix") or path.get("sha256")
        if digest and path["path_type"] != "softlink" and not path["_path"].endswith(".pyc"):
            yield path["_path"], digest
