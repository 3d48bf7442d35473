"""Sort a build's files into envkit's and the user's.

A file is envkit's only if a hash that was recorded for it matches. Whatever else is there is the
user's, as is everything in a build of which nothing is recorded.
"""

import filecmp
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from envkit.envs.build import Build
from envkit.envs.file_index import INDEX
from envkit.envs.history import HISTORY
from envkit.envs.image import IMAGE, MOUNT
from envkit.envs.manifest import MANIFEST, Claims, is_cached_bytecode
from envkit.envs.pip_installed import pip_installed_in
from envkit.envs.prefix import DASK_SETTINGS, PRIVATE
from envkit.envs.record import RECORD
from envkit.envs.settings_files import is_as_written
from envkit.errors import UsageError
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically
from envkit.system.round_trips import for_each

FORMAT_VERSION = 1
CARRIED = f"{PRIVATE}/carried"
# An earlier envkit's repair left this in a build that it had moved aside.
MOVED_FROM = f"{PRIVATE}/moved-from"
# These are written after the manifest, or are the manifest.
_BOOKKEEPING = {MANIFEST, INDEX, MOVED_FROM, f"{PRIVATE}/{RECORD}", f"{PRIVATE}/{HISTORY}"}
# Programs look into these, so they are never moved out of a build as a whole.
_STANDARD_DIRECTORIES = {PRIVATE, "bin", "conda-meta", "etc", "include", "lib", "lib64", "share"}
_MAX_SCRIPT_BYTES = 1_000_000
_FILES_PER_DOCUMENT = 10_000


class Carried(msgspec.Struct, frozen=True, kw_only=True):
    """Lists the user's files that a replaced build has passed on, each with its size and date."""

    version: int = FORMAT_VERSION
    files: dict[str, tuple[int, int]]


@dataclass
class Inventory:
    """Holds every path of a build, relative to it, in one of its lists."""

    own: list[str] = field(default_factory=list)
    """envkit's files as it made them, and bytecode."""
    duplicates: list[str] = field(default_factory=list)
    """Files that a later build has too, or had when it took them over."""
    directories: list[str] = field(default_factory=list)
    """The directories that were looked into, each before those in it."""
    edited: list[str] = field(default_factory=list)
    """envkit's files that have changed."""
    from_pip: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The files of each package that pip installed."""
    added: list[str] = field(default_factory=list)
    """All else. A directory here stands for all that is in it."""

    @property
    def users_paths(self) -> list[str]:
        """List all that is the user's."""
        from_pip = [file for files in self.from_pip.values() for file in files]
        return [*self.added, *self.edited, *from_pip]


def take_inventory(
    path: Path, build: Build | None, *, thorough: bool, successor: Path | None = None
) -> Inventory:
    """Look at everything in a build's directory. `build` is what is recorded of it.

    Unless `thorough`, only files that were written to after the build ended are hashed.
    `successor` is a later build, by which duplicates are recognised.
    """
    if not path.is_dir():
        return Inventory()
    return _Sorter(path, build, thorough, successor).sort()


def forwarding_target(directory: Path, name: str) -> str:
    """Spell the target of a link that envkit leaves where it has moved the user's data away.

    The `/./` tells such a link from the user's own.
    """
    return f"{directory}/./{name}"


def is_forwarding_link(path: Path) -> bool:
    """Tell whether envkit left a link where it moved the user's data away."""
    return path.is_symlink() and os.readlink(path).endswith(f"/./{path.name}")


def note_carried(build: Path, files: Iterable[str]) -> None:
    """Record that a replaced build's files live on elsewhere, as they now are."""
    present = [(file, _signature(build / file)) for file in files]
    rows = [(file, signature) for file, signature in present if signature]
    for start in range(0, len(rows), _FILES_PER_DOCUMENT):
        part = Carried(files=dict(rows[start : start + _FILES_PER_DOCUMENT]))
        write_atomically(build / CARRIED / f"{start}.json", as_json(part))


def forget_carried(build: Path) -> None:
    """Let the user's files in a build count as originals again, as it becomes current."""
    for part in (build / CARRIED).glob("*.json"):
        part.unlink()


def _read_carried(build: Path) -> dict[str, tuple[int, int]]:
    files: dict[str, tuple[int, int]] = {}
    for part in (build / CARRIED).glob("*.json"):
        try:
            files |= read_document(part, Carried, newest=FORMAT_VERSION).files
        except UsageError:
            continue
    return files


def _signature(path: Path) -> tuple[int, int] | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class _Sorter:
    """Walks one build, and fills an inventory."""

    def __init__(
        self, path: Path, build: Build | None, thorough: bool, successor: Path | None
    ) -> None:
        self.path, self.successor = path, successor
        self.claims = build.claims if build else Claims()
        self.build, self.thorough = build, thorough
        self.carried = _read_carried(path)
        self.is_packed = bool(build and build.record.packed)
        from_pip = []
        if build and not self.is_packed:
            from_pip = pip_installed_in(build.site_packages, build.lock)
        self.pip_owners = {
            os.path.relpath(file, path): package.name
            for package in from_pip
            for file in package.files
        }
        self.is_on_python_path = bool(build and build.site_packages == path)
        manifest = build.manifest if build else None
        self.has_lost_lists = (
            manifest is None
            or bool(self.claims.lost_lists)
            or not all(package.has_file_list for package in from_pip)
        )
        listed = [*self.claims.files, *self.claims.links, *self.pip_owners, *self.carried]
        listed += [DASK_SETTINGS, f"{CARRIED}/"]
        if self.is_packed:
            listed.append(f"{MOUNT}/")
        listed += [f"{each}/" for each in self.claims.lost_lists.values()]
        listed += [f"{each}/" for each in (manifest.empty_directories if manifest else ())]
        self.known_directories = _STANDARD_DIRECTORIES | _ancestors(listed)
        self.inventory = Inventory()

    def sort(self) -> Inventory:
        pending, files = [""], []
        while pending:
            directory = pending.pop()
            for entry in list(os.scandir(self.path / directory)):
                file = os.path.join(directory, entry.name)
                if file == MOUNT and self.is_packed and os.path.ismount(entry):
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    files.append((file, entry))
                elif self._may_hold_own_files(file) and os.access(entry, os.R_OK | os.X_OK):
                    self.inventory.directories.append(file)
                    pending.append(file)
                else:
                    self.inventory.added.append(file)
        lists = for_each(lambda each: self._list_for(*each), files, self.path)
        for (file, _), its_list in zip(files, lists, strict=True):
            its_list.append(file)
        return self.inventory

    def _may_hold_own_files(self, directory: str) -> bool:
        if directory in self.known_directories or os.path.basename(directory) == "__pycache__":
            return True
        if self._is_earlier_envkits(directory):
            return True
        if self.successor and (self.successor / directory).is_dir():
            # An empty directory that was carried over is on no list of files.
            return self.has_lost_lists or _has_only_bytecode(self.path / directory)
        if not self.has_lost_lists:
            return False
        # A purge leaves packages' directories behind. Those with no file in them hold no work.
        may_be_packages = "/" in directory or self.is_on_python_path
        return may_be_packages and _has_only_bytecode(self.path / directory)

    def _is_earlier_envkits(self, directory: str) -> bool:
        """Tell whether an empty directory came with a build whose manifest lists no such."""
        if self.build is None or INDEX in self.build.record.sentinel_files:
            return False
        path = self.path / directory
        return path.stat().st_mtime <= self.build.finished_at and _has_only_bytecode(path)

    def _list_for(self, file: str, entry: os.DirEntry[str]) -> list[str]:
        inventory = self.inventory
        if self._is_own(file, entry):
            return inventory.own
        if self.carried.get(file, ()) == _signature(self.path / file) or self._has_twin(file):
            return inventory.duplicates
        if file in self.pip_owners:
            return inventory.from_pip[self.pip_owners[file]]
        if file in self.claims.files or file in self.claims.links:
            return inventory.edited
        return inventory.added

    def _is_own(self, file: str, entry: os.DirEntry[str]) -> bool:
        # Nobody edits an image, so a changed one is damaged and holds no work.
        if self.is_packed and file in (IMAGE, f"{MOUNT}/bin"):
            return True
        if entry.is_symlink():
            is_recorded = self.claims.links.get(file) == os.readlink(entry)
            return is_recorded or ("/" not in file and is_forwarding_link(self.path / file))
        if not entry.is_file():
            return False
        if file in self.claims.files:
            status = entry.stat()
            # What a later build shares with it is not lost, and is most of the bytes.
            is_shared = status.st_nlink > 1 and self._is_in_successor(file, status)
            is_suspect = self.thorough or not self.build or self.build.may_be_edited(status)
            return self.claims.holds(self.path, file, is_hashed=is_suspect and not is_shared)
        if file == DASK_SETTINGS:
            return is_as_written(self.path / file)
        return file in _BOOKKEEPING or file.startswith(f"{CARRIED}/") or is_cached_bytecode(file)

    def _is_in_successor(self, file: str, status: os.stat_result) -> bool:
        try:
            return bool(self.successor) and os.path.samestat(
                status, os.lstat(f"{self.successor}/{file}")
            )
        except OSError:
            return False

    def _has_twin(self, file: str) -> bool:
        """Tell whether the successor has the same file, but for the build's name in it."""
        if self.successor is None:
            return False
        ours, theirs = self.path / file, self.successor / file
        names = os.fsencode(self.path.name), os.fsencode(self.successor.name)
        try:
            status, other = ours.lstat(), theirs.lstat()
            if os.path.samestat(status, other):
                return True
            if stat.S_ISLNK(status.st_mode):
                return os.readlink(bytes(ours)).replace(*names) == os.readlink(bytes(theirs))
            if not (stat.S_ISREG(status.st_mode) and stat.S_ISREG(other.st_mode)):
                return False
            if status.st_size > _MAX_SCRIPT_BYTES or status.st_size != other.st_size:
                return filecmp.cmp(ours, theirs, shallow=False)
            return theirs.read_bytes() in (ours.read_bytes(), ours.read_bytes().replace(*names))
        except OSError:
            return False


def _ancestors(files: Iterable[str]) -> set[str]:
    directories: set[str] = set()
    for file in files:
        directory = os.path.dirname(file)
        while directory and directory not in directories:
            directories.add(directory)
            directory = os.path.dirname(directory)
    return directories


def _has_only_bytecode(directory: Path) -> bool:
    return all(
        is_cached_bytecode(f"{parent}/{name}")
        for parent, _, names in os.walk(directory)
        for name in names
    )
