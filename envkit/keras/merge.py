"""Bring one directory's content into another, without losing or exposing a file of either."""

import contextlib
import errno
import filecmp
import itertools
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envkit.errors import EnvkitError
from envkit.keras.privacy import bits_to_close, mode_for_copy, withheld_by_parents
from envkit.system.files import is_mine, is_same_place, walk
from envkit.system.processes import running_processes
from envkit.system.trees import clone

DRAFT = ".envkit-copying"
# A program on another node shows only in a file's date, and NFS holds writes back for 30 s.
QUIET_SECONDS = 60


class _Version(NamedTuple):
    """Tells one state of a file from another."""

    device: int
    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "_Version":
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


class _Placed(NamedTuple):
    """Records that the destination has got a file."""

    original: _Version
    copy: _Version | None
    """None if the destination had the same file already."""
    was_quiet: bool
    """Whether any later write to the original would change its date."""


class _Source(NamedTuple):
    """Names a directory to merge, and says how."""

    root: Path
    may_link: bool
    is_moved: bool


def size_of(directory: Path) -> tuple[int, int]:
    """Count the bytes and inodes under a directory."""
    sizes = {}
    for entry in walk(directory):
        with contextlib.suppress(FileNotFoundError):
            sizes[entry.inode()] = entry.stat(follow_symlinks=False).st_size
    return sum(sizes.values()), len(sizes)


def clashes(source: Path, destination: Path) -> list[Path]:
    """List where a merge would put the destination's files aside. Raise if that breaks a link."""
    taken: list[Path] = []
    for entry in walk(source):
        original = Path(entry.path)
        copy = destination / original.relative_to(source)
        if any(copy.is_relative_to(each) for each in taken):
            continue
        if os.path.lexists(copy) and not _is_same(original, copy, source):
            taken.append(copy)
            if entry.is_symlink() and Path(os.path.realpath(original)).is_relative_to(
                os.path.realpath(copy)
            ):
                raise EnvkitError(
                    f"{original} links into {copy}, whose place it would take.",
                    "Remove that link, or choose another --prefix. Nothing was changed.",
                )
    return [_spare_name(path) for path in taken]


def paths_in_use(directory: Path) -> list[Path]:
    """List the files under a directory that programs on this node have open, or work in."""
    real = os.path.realpath(directory)
    paths = {path for process in running_processes() for path in process.paths}
    return sorted(Path(path) for path in paths if f"{path}/".startswith(f"{real}/"))


class Merge:
    """Merges directories into one destination. Repeating it after an interruption finishes it.

    Where both have a file of one name, the source's gets the name.
    """

    def __init__(self, destination: Path) -> None:
        self.destination = destination
        self.displaced: list[Path] = []
        """Where the destination's own files were put aside."""
        self.closed: list[Path] = []
        """The destination's own directories that were made as private as the source's."""
        self.kept: list[Path] = []
        """What `move` left in its source, as a program may still be using it."""
        self._placed: dict[Path, _Placed] = {}
        self._copy_of: dict[_Version, Path] = {}
        self._in_use: set[int] = set()

    def copy(self, source: Path, *, may_link: bool) -> None:
        """Copy a directory's content, and leave it whole. `may_link` allows hard links."""
        self._merge(_Source(source, may_link, is_moved=False))

    def move(self, source: Path) -> None:
        """Move a directory's content and delete it, but for what is `kept`.

        Within a file system each file stays the same file, so a program can go on writing to it.
        """
        self._in_use = set()
        for path in paths_in_use(source):
            with contextlib.suppress(OSError):
                self._in_use.add(path.lstat().st_ino)
        self._merge(_Source(source, may_link=True, is_moved=True))

    def _merge(self, source: _Source) -> None:
        self.destination.parent.mkdir(parents=True, exist_ok=True)
        withheld = withheld_by_parents(source.root, self.destination)
        self._merge_directory(source, source.root, self.destination, withheld)

    def _merge_directory(
        self, source: _Source, directory: Path, target: Path, withheld: int
    ) -> None:
        status = directory.stat()
        withheld = self._prepare_directory(status, target, withheld)
        with contextlib.ExitStack() as stack:
            stack.enter_context(_writable(target))
            if source.is_moved:
                stack.enter_context(_writable(directory))
            for stale in target.glob(f"{DRAFT}*"):
                stale.unlink(missing_ok=True)
            for original in sorted(directory.iterdir()):
                try:
                    self._merge_entry(source, original, target / original.name, withheld)
                except FileNotFoundError:
                    # A running program may delete or rename its files at any time.
                    if os.path.lexists(original):
                        raise
        if source.is_moved:
            self._remove_directory(directory, status)

    def _merge_entry(self, source: _Source, original: Path, copy: Path, withheld: int) -> None:
        status = original.lstat()
        if not stat.S_ISDIR(status.st_mode):
            self._place_file(source, original, status, copy, withheld)
            if source.is_moved:
                self._remove_file(original, status, copy)
        elif copy.is_symlink() and _is_same(original, copy, source.root):
            if source.is_moved:
                self._remove_directory(original, status)
        else:
            if os.path.lexists(copy) and not _is_same(original, copy, source.root):
                self._displace(copy)
            self._merge_directory(source, original, copy, withheld)

    def _prepare_directory(self, original: os.stat_result, target: Path, withheld: int) -> int:
        """Make a directory as private as an original. Return the bits that its entries must lack.

        There are such bits only if it is another user's, whose mode cannot be changed.
        """
        if not target.is_dir():
            target.mkdir(stat.S_IRWXU)
            new = target.stat()
            # Group storage counts on the inherited set-group-ID bit for its quota.
            target.chmod(mode_for_copy(original, new.st_gid, withheld) | new.st_mode & stat.S_ISGID)
            return 0
        existing = target.stat()
        bits = bits_to_close(original, existing, withheld)
        if existing.st_uid != os.geteuid():
            return bits
        if existing.st_mode & bits:
            target.chmod(existing.st_mode & ~bits)
            self.closed.append(target)
        return 0

    def _place_file(
        self, source: _Source, original: Path, status: os.stat_result, copy: Path, withheld: int
    ) -> None:
        """See that the destination has got a file, a link or a pipe as it is now."""
        version, earlier = _Version.of(status), self._placed.get(copy)
        # What a job has done to the copy since is newer than the original.
        if earlier and earlier.original == version and earlier.was_quiet:
            return
        was_quiet = _is_quiet(status)
        if os.path.lexists(copy) and _is_same(original, copy, source.root):
            self._placed.setdefault(copy, _Placed(version, None, was_quiet))
            if not original.is_symlink():
                self._copy_of.setdefault(version, copy)
                _close_file(status, copy, withheld)
            return
        draft = copy.with_name(f"{DRAFT}-{os.urandom(4).hex()}")
        try:
            if original.is_symlink():
                draft.symlink_to(_link_target(original, source.root))
            else:
                self._draft_file(original, status, draft, withheld, may_link=source.may_link)
            if os.path.lexists(copy) and not self._is_earlier_copy(copy, status):
                self._displace(copy)
            made = _Version.of(draft.lstat())
            draft.replace(copy)
        finally:
            draft.unlink(missing_ok=True)
        self._placed[copy] = _Placed(version, made, was_quiet)
        self._copy_of[version] = copy

    def _draft_file(
        self, original: Path, status: os.stat_result, draft: Path, withheld: int, *, may_link: bool
    ) -> None:
        # Files that are hard links to each other stay so.
        twin = self._copy_of.get(_Version.of(status))
        if twin and twin.is_file() and filecmp.cmp(original, twin, shallow=False):
            clone(twin, draft, may_link=True)
        else:
            clone(original, draft, may_link=may_link)
        if not is_mine(draft):
            return
        draft.chmod(mode_for_copy(status, draft.stat().st_gid, withheld))
        # It carries today's date, or a purge by age would take old data sets at once.
        os.utime(draft)
        if stat.S_ISREG(status.st_mode) and not draft.samefile(original):
            with draft.open("rb") as file:
                os.fsync(file.fileno())

    def _is_earlier_copy(self, copy: Path, original: os.stat_result) -> bool:
        """Tell whether a file is this run's untouched copy of an original that has changed."""
        earlier = self._placed.get(copy)
        if earlier is None or earlier.original.inode != original.st_ino:
            return False
        return earlier.copy == _Version.of(copy.lstat())

    def _displace(self, path: Path) -> None:
        self.displaced.append(path.rename(_spare_name(path)))

    def _remove_file(self, original: Path, placed: os.stat_result, copy: Path) -> None:
        """Take a placed file out of the source, unless a write to it could then be lost."""
        now = original.lstat()
        is_linked = os.path.lexists(copy) and os.path.samestat(now, copy.lstat())
        is_idle = now.st_ino not in self._in_use and _is_quiet(now)
        if is_linked or (is_idle and _Version.of(now) == _Version.of(placed)):
            original.unlink()
        elif not self._try_rename(original, now, copy):
            self.kept.append(original)

    def _try_rename(self, original: Path, status: os.stat_result, copy: Path) -> bool:
        """Put a file in the place of its copy, on a file system that has no hard links."""
        if not copy.is_file() or copy.is_symlink() or not is_mine(copy):
            return False
        if not self._is_earlier_copy(copy, status) and not filecmp.cmp(original, copy, False):
            return False
        mode = copy.stat().st_mode
        try:
            original.replace(copy)
        except OSError:
            return False
        if is_mine(copy):
            copy.chmod(mode & status.st_mode)
        return True

    def _remove_directory(self, directory: Path, status: os.stat_result) -> None:
        if status.st_ino not in self._in_use:
            try:
                directory.rmdir()
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            else:
                return
        if not any(path.is_relative_to(directory) for path in self.kept):
            self.kept.append(directory)


@contextlib.contextmanager
def _writable(directory: Path) -> Iterator[None]:
    """Let the user write into a read-only directory of their own, for a while."""
    status = directory.stat()
    if status.st_mode & stat.S_IWUSR or status.st_uid != os.geteuid():
        yield
        return
    directory.chmod(status.st_mode | stat.S_IWUSR)
    try:
        yield
    finally:
        directory.chmod(status.st_mode)


def _close_file(original: os.stat_result, copy: Path, withheld: int) -> None:
    existing = copy.stat()
    bits = existing.st_mode & bits_to_close(original, existing, withheld)
    if bits and is_mine(copy):
        copy.chmod(existing.st_mode & ~bits)


def _is_quiet(status: os.stat_result) -> bool:
    return not stat.S_ISREG(status.st_mode) or abs(time.time() - status.st_mtime) > QUIET_SECONDS


def _spare_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.kept-{n}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _is_same(original: Path, copy: Path, source: Path) -> bool:
    if original.is_symlink():
        # A link to the very place that it would be copied to must not displace what is there.
        points_there = os.path.exists(copy) and is_same_place(original, copy)
        return (points_there and not _leads_into(copy, source)) or (
            copy.is_symlink() and copy.readlink() == _link_target(original, source)
        )
    if original.is_dir() and copy.is_dir() and not any(original.iterdir()):
        return not _leads_into(copy, source)
    if copy.is_symlink() or not copy.exists() or not original.exists():
        return False
    if original.is_file():
        return original.samefile(copy) or filecmp.cmp(original, copy, shallow=False)
    return stat.S_IFMT(original.stat().st_mode) == stat.S_IFMT(copy.stat().st_mode)


def _leads_into(path: Path, source: Path) -> bool:
    """Tell whether a path is a link to something that may be about to move."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(source))


def _link_target(link: Path, source: Path) -> Path:
    """Return what a link's copy must point to.

    A relative link that leads out of the directory would break in its new place.
    """
    target = link.readlink()
    reached = Path(os.path.normpath(link.parent.relative_to(source) / target))
    if reached.parts[:1] != ("..",):
        return target
    return Path(os.path.normpath(source.resolve() / reached))
