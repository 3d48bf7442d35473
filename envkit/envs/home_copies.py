"""Keep copies of each environment's record, lock and history in the home, out of a purge's reach.

Clusters may share a home, and each may have an environment of one name, even at one path. So
every environment has a directory of its own: NAME for the one that was saved first, and NAME@HEX
for the others. A copy is overwritten only by the environment that it is known to describe.
"""

import contextlib
import os
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs

from envkit.envs.history import HISTORY, read_history
from envkit.envs.prefix import NAME, PRIVATE
from envkit.envs.record import LOCK, RECORD, EnvRecord, read_record
from envkit.errors import UsageError
from envkit.locks.lock import Lock, read_lock
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically

FORMAT_VERSION = 1
_STORAGE = "storage.json"
SNAPSHOT_SUFFIX = ".json.gz"
_DIRECTORY = re.compile(rf"({NAME})(@[0-9a-f]{{8}})?")


class Storage(msgspec.Struct, frozen=True, kw_only=True):
    """Identifies a prefix's directory, which tells it from another cluster's of the same path."""

    version: int = FORMAT_VERSION
    file_system: int
    inode: int
    host: str
    """The node on which the copy was last saved."""


@dataclass(frozen=True)
class HomeCopy:
    """Stands for one environment's directory in the home."""

    directory: Path
    record: EnvRecord

    @property
    def storage(self) -> Storage | None:
        """Read where the environment was. An earlier envkit did not note that."""
        try:
            return read_document(self.directory / _STORAGE, Storage, newest=FORMAT_VERSION)
        except UsageError:
            return None

    @property
    def is_here(self) -> bool:
        """Tell whether the environment is known to be on the storage that this node sees."""
        layout, name = self.record.layout, self.record.name
        storage = self.storage
        if storage is None:
            with contextlib.suppress(UsageError):
                return read_record(self.record.path / PRIVATE).created == self.record.created
            return os.path.lexists(self.record.path) or bool(layout.builds_of(name))
        linked = layout.build_of(name)
        if linked and read_history(self.directory).has_build(linked):
            return True
        now = _storage_of(layout.path)
        return bool(now and (now.file_system, now.inode) == (storage.file_system, storage.inode))


def records_directory() -> Path:
    """Return the directory in the user's home that holds the copies."""
    return platformdirs.user_state_path("envkit") / "envs"


def saved_directories() -> dict[str, list[Path]]:
    """Map the name of each saved environment to its copies' directories."""
    root = records_directory()
    directories: dict[str, list[Path]] = {}
    with contextlib.suppress(OSError):
        for entry in sorted(os.listdir(root)):
            if match := _DIRECTORY.fullmatch(entry):
                directories.setdefault(match[1], []).append(root / entry)
    return directories


def read_copies(
    directories: list[Path], on_unreadable: Callable[[UsageError], None] = lambda error: None
) -> list[HomeCopy]:
    """Read the copies in some directories."""
    copies = []
    for directory in directories:
        try:
            if os.path.exists(directory / RECORD):
                copies.append(HomeCopy(directory, read_record(directory)))
        except UsageError as error:
            on_unreadable(error)
    return copies


def copy_of(record: EnvRecord) -> HomeCopy | None:
    """Find an environment's own copy. It is stale if a change found the home read-only."""
    copies = read_copies(saved_directories().get(record.name, []))
    copies = [each for each in copies if each.record.path == record.path]
    same = [each for each in copies if each.record.created == record.created]
    return next((each for each in (*same, *copies) if each.is_here), next(iter(same), None))


def lock_file_of(record: EnvRecord) -> Path | None:
    """Return the path of an environment's lock, or of the copy in the home if that is gone."""
    own = record.path / PRIVATE / LOCK
    return own if os.path.exists(own) else saved_lock_file(record)


def saved_lock_file(record: EnvRecord) -> Path | None:
    """Return the path of the copy of an environment's lock, if there is one."""
    copy = copy_of(record)
    if copy and os.path.exists(copy.directory / LOCK):
        return copy.directory / LOCK
    return None


def lock_of_record(record: EnvRecord) -> Lock:
    """Read an environment's lock, or the copy in the home if that is gone or damaged."""
    try:
        return read_lock(record.path / PRIVATE / LOCK)
    except UsageError:
        if saved := saved_lock_file(record):
            return read_lock(saved)
        raise


def directory_to_save_in(name: str, old: EnvRecord | None) -> Path:
    """Choose the directory for a new build's copy. `old` is the environment that it succeeds."""
    copy = copy_of(old) if old and old.name == name else None
    if copy:
        storage = copy.storage
        if copy.is_here or storage is None or storage.host == socket.gethostname():
            return copy.directory
    usual = records_directory() / name
    if not read_copies([usual]):
        return usual
    return usual.with_name(f"{name}@{os.urandom(4).hex()}")


def save_copy(directory: Path, record: EnvRecord) -> None:
    """Copy an environment's record, lock and history into a directory of the home."""
    private = record.path / PRIVATE
    files = {name: private / name for name in (HISTORY, LOCK, RECORD)}
    contents = {name: file.read_bytes() for name, file in files.items() if file.exists()}
    for name, content in {_STORAGE: as_json(_storage_of(record.layout.path)), **contents}.items():
        copy = directory / name
        if not copy.exists() or copy.read_bytes() != content:
            write_atomically(copy, content)


def forget(directory: Path, heir: Path | None = None) -> None:
    """Delete a copy. `heir` is the directory of another, which gets its snapshots."""
    for name in (RECORD, LOCK, HISTORY, _STORAGE):
        (directory / name).unlink(missing_ok=True)
    for snapshot in directory.glob(f"*{SNAPSHOT_SUFFIX}"):
        if heir:
            snapshot.rename(heir / snapshot.name)
        else:
            snapshot.unlink()
    if not any(directory.iterdir()):
        directory.rmdir()


def _storage_of(prefix: Path) -> Storage | None:
    try:
        # Unlike a device number, these two are the same on each node that mounts it.
        file_system, inode = os.statvfs(prefix).f_fsid, prefix.stat().st_ino
    except OSError:
        return None
    return Storage(file_system=file_system, inode=inode, host=socket.gethostname())
