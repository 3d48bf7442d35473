"""The bundle format: a tar file with a lock, and every file that installing it takes."""

import hashlib
import io
import re
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from envkit.errors import EnvkitError, UsageError
from envkit.locks.lock import Lock, PypiFile, PypiPackage, parse_lock
from envkit.system.documents import MAX_BYTES, as_toml, converted, tables_in

FORMAT_VERSION = 1
MANIFEST, LOCK = "envkit-bundle.toml", "lock.toml"
MAX_FILES = 20_000
_COPY_AGAIN = "Copy it again, or export it anew."


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    built: dict[str, PypiFile]
    """By name, a wheel for each package that has none: building one may need a network."""


def places_of(lock: Lock, built: Mapping[str, PypiFile]) -> dict[str, str]:
    """The SHA-256 of each file that a bundle may hold, by its place in it."""
    files = [file for package in lock.pypi for file in package.files]
    return (
        {f"conda/{each.subdir}/{each.file}": each.sha256 for each in lock.conda}
        | {f"pypi/{file.name}": file.sha256 for file in files}
        | {f"built/{file.name}": file.sha256 for file in built.values()}
    )


def write_bundle(out: BinaryIO, lock: Lock, built: dict[str, PypiFile], directory: Path) -> None:
    """`directory` holds the files, each at its place."""
    documents = {MANIFEST: Manifest(version=FORMAT_VERSION, built=built), LOCK: lock}
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, document in documents.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_toml(document))
            archive.addfile(member, io.BytesIO(as_toml(document)))
        for place, digest in places_of(lock, built).items():
            if (directory / place).exists():
                _require_sum(directory / place, digest, f"The download {place}", "Export it again.")
                member = tarfile.TarInfo(place)
                member.size = (directory / place).stat().st_size
                with (directory / place).open("rb") as file:
                    archive.addfile(member, file)


def is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MANIFEST) + 1) == f"{MANIFEST}\0".encode()


def lock_in(path: Path) -> Lock:
    with _opened(path) as (_, _, lock):
        return lock


def unpack(path: Path, directory: Path) -> Lock:
    """Check each file's sum. Returns a lock that has the built wheels in place of their sources."""
    with _opened(path) as (archive, manifest, lock):
        expected = places_of(lock, manifest.built)
        for _ in range(MAX_FILES):
            if (member := archive.next()) is None:
                break
            if member.issym() or member.islnk() or re.search(r"^/|(^|/)\.\.(/|$)", member.name):
                what = f"{member.name[:100]!r} in {path} is a link, or leads out of the bundle."
                raise EnvkitError(what, "envkit writes no such bundle. Ask for another.")
            # Names come from the lock, whose format allows no folder in them.
            if member.name in expected and member.isfile() and not member.issparse():
                target = directory / member.name
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file, 1 << 20)
                _require_sum(target, expected[member.name], f"{member.name} in {path}", _COPY_AGAIN)
    pypi = tuple(_as_built(package, manifest) for package in lock.pypi)
    needed = [[f"conda/{each.subdir}/{each.file}"] for each in lock.conda]
    needed += [[f"{kind}/{f.name}" for f in p.files for kind in ("pypi", "built")] for p in pypi]
    for places in filter(None, needed):
        if not any((directory / place).exists() for place in places):
            raise EnvkitError(f"{path} lacks {places[0]}: it was cut short.", _COPY_AGAIN)
    return msgspec.structs.replace(lock, pypi=pypi, build_tools=())


def _as_built(package: PypiPackage, manifest: Manifest) -> PypiPackage:
    file = manifest.built.get(package.name)
    version = file.name.split("-")[1] if file else ""
    return PypiPackage(name=package.name, version=version, files=(file,)) if file else package


@contextmanager
def _opened(path: Path) -> Iterator[tuple[tarfile.TarFile, Manifest, Lock]]:
    def document(archive: tarfile.TarFile, name: str) -> str:
        member = archive.next()
        if not member or member.name != name or not member.isfile() or member.size > MAX_BYTES:
            raise tarfile.ReadError(f"it lacks its {name}")
        return (archive.extractfile(member) or io.BytesIO()).read().decode(errors="replace")

    try:
        with tarfile.open(path, "r:") as archive:
            tables = tables_in(document(archive, MANIFEST), path / MANIFEST, newest=FORMAT_VERSION)
            manifest = converted(tables, Manifest, path)
            yield archive, manifest, parse_lock(document(archive, LOCK), path)
    except tarfile.TarError as error:
        raise UsageError(f"The bundle {path} is damaged: {error}.", _COPY_AGAIN) from error


def _require_sum(path: Path, digest: str, what: str, hint: str) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != digest:
            raise EnvkitError(f"{what} does not have the SHA-256 in the lock.", hint)
