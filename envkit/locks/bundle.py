"""Read and write bundles: tar files with a lock and every file that installing it takes."""

import hashlib
import io
import os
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
from envkit.system.documents import as_toml, converted, tables_in
from envkit.system.inputs import MAX_BYTES, open_archive

FORMAT_VERSION = 1
MANIFEST, LOCK = "envkit-bundle.toml", "lock.toml"
MAX_FILES = 20_000
MAX_HEADER_BYTES = 8192
_EXTENDED_HEADERS = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)
_COPY_AGAIN = "Copy it again, or export it anew."


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """Describes a bundle. It is the first member, by which a bundle is recognized."""

    version: int
    built: dict[str, PypiFile]
    """By name, a wheel for each package that has none: building one may need a network."""

    def __post_init__(self) -> None:
        for file in self.built.values():
            if "-" not in file.name:
                raise ValueError(f"{file.name} is not the name of a wheel")


class _BoundedMember(tarfile.TarInfo):
    """Refuses a large extended header, which tarfile would read into memory whole."""

    # tarfile's source names this method as the one for subclasses to override.
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in _EXTENDED_HEADERS and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header is past the limit of {MAX_HEADER_BYTES:,} bytes")
        try:
            return super()._proc_member(archive)  # type: ignore[misc, no-any-return]
        except (ValueError, IndexError, RecursionError) as error:
            raise tarfile.ReadError("a header is malformed") from error


def _hashes_by_member(lock: Lock, built: Mapping[str, PypiFile]) -> dict[str, str]:
    """Return the SHA-256 of each file that a bundle may hold, by its path in the bundle."""
    files = [file for package in lock.pypi for file in package.files]
    return (
        {f"conda/{each.subdir}/{each.file}": each.sha256 for each in lock.conda}
        | {f"pypi/{file.name}": file.sha256 for file in files}
        | {f"built/{file.name}": file.sha256 for file in built.values()}
    )


def write_bundle(out: BinaryIO, lock: Lock, built: dict[str, PypiFile], directory: Path) -> None:
    """Write a bundle from the files in `directory`, which is laid out as the bundle is."""
    documents = {MANIFEST: Manifest(version=FORMAT_VERSION, built=built), LOCK: lock}
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, document in documents.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_toml(document))
            archive.addfile(member, io.BytesIO(as_toml(document)))
        for name, digest in _hashes_by_member(lock, built).items():
            if (directory / name).exists():
                _require_hash(directory / name, digest, f"The download {name}", "Export it again.")
                member = tarfile.TarInfo(name)
                member.size = (directory / name).stat().st_size
                with (directory / name).open("rb") as file:
                    archive.addfile(member, file)


def is_bundle(path: Path) -> bool:
    """Tell from a file's first bytes whether it is a bundle."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(len(MANIFEST) + 1) == f"{MANIFEST}\0".encode()


def lock_in(path: Path) -> Lock:
    """Read a bundle's lock without unpacking the rest."""
    with _open_bundle(path) as (_, _, lock):
        return lock


def unpack(path: Path, directory: Path) -> Lock:
    """Unpack a bundle and check its hashes. Return its lock, with built wheels for sources."""
    with _open_bundle(path) as (archive, manifest, lock):
        expected = _hashes_by_member(lock, manifest.built)
        for count, member in enumerate(iter(archive.next, None), 1):
            if count > MAX_FILES:
                raise UsageError(f"{path} is past the limit of {MAX_FILES:,} files.", _COPY_AGAIN)
            if member.issym() or member.islnk() or re.search(r"^/|(^|/)\.\.(/|$)", member.name):
                message = f"{member.name[:100]!r} in {path} is a link, or leads out of the bundle."
                raise EnvkitError(message, "envkit writes no such bundle. Ask for another.")
            # Names come from the lock, whose format allows no directory in them.
            if member.name in expected and member.isfile() and not member.issparse():
                target = directory / member.name
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file, 1 << 20)
                _require_hash(
                    target, expected[member.name], f"{member.name} in {path}", _COPY_AGAIN
                )
    pypi = tuple(_with_built_wheel(package, manifest) for package in lock.pypi)
    needed = [[f"conda/{each.subdir}/{each.file}"] for each in lock.conda]
    for package in pypi:
        needed.append([f"{top}/{file.name}" for file in package.files for top in ("pypi", "built")])
    for alternatives in filter(None, needed):
        if not any((directory / name).exists() for name in alternatives):
            raise EnvkitError(f"{path} lacks {alternatives[0]}: it was cut short.", _COPY_AGAIN)
    return msgspec.structs.replace(lock, pypi=pypi, build_tools=())


def _with_built_wheel(package: PypiPackage, manifest: Manifest) -> PypiPackage:
    file = manifest.built.get(package.name)
    if file is None:
        return package
    return PypiPackage(name=package.name, version=file.name.split("-")[1], files=(file,))


@contextmanager
def _open_bundle(path: Path) -> Iterator[tuple[tarfile.TarFile, Manifest, Lock]]:
    def read_next(archive: tarfile.TarFile, name: str) -> str:
        member = archive.next()
        if not member or member.name != name or not member.isfile():
            raise tarfile.ReadError(f"it lacks its {name}")
        if not 0 <= member.size <= MAX_BYTES:
            raise tarfile.ReadError(f"{name} is past the limit of {MAX_BYTES // 1_000_000} MB")
        return (archive.extractfile(member) or io.BytesIO()).read().decode(errors="replace")

    try:
        with (
            open_archive(path) as file,
            tarfile.open(fileobj=file, mode="r:", tarinfo=_BoundedMember) as archive,
        ):
            tables = tables_in(read_next(archive, MANIFEST), path / MANIFEST, newest=FORMAT_VERSION)
            manifest = converted(tables, Manifest, path)
            yield archive, manifest, parse_lock(read_next(archive, LOCK), path)
    except tarfile.TarError as error:
        raise UsageError(f"The bundle {path} is damaged: {error}.", _COPY_AGAIN) from error


def _require_hash(path: Path, digest: str, what: str, hint: str) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != digest:
            raise EnvkitError(f"{what} does not have the SHA-256 in the lock.", hint)
