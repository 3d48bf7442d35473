"""Copy and move trees with all that is in them: modes, links, pipes and empty directories."""

import os
import shutil
import stat
from pathlib import Path


def clone(source: Path, target: Path, *, may_link: bool) -> list[Path]:
    """Make the same file or tree at a free path, and list the source's files.

    With `may_link`, files become hard links where the file system allows that.
    """
    copies: dict[int, Path] = {}
    files, directories, pending = [], [], [(source, target)]
    while pending:
        old, new = pending.pop()
        status = old.lstat()
        if stat.S_ISDIR(status.st_mode):
            # It stays closed to others until it has its own mode.
            new.mkdir(0o700)
            directories.append((old, new))
            pending += [(old / name, new / name) for name in os.listdir(old)]
            continue
        # Files that are hard links to each other stay so.
        twin = old if may_link else copies.get(status.st_ino)
        if not (twin and _try_link(twin, new)):
            _copy_file(old, new, status)
        copies[status.st_ino] = new
        files.append(old)
    for old, new in reversed(directories):
        shutil.copystat(old, new)
    return files


def move(source: Path, target: Path) -> None:
    """Rename a file or a directory, even a read-only one."""
    mode = source.lstat().st_mode
    # Renaming a directory writes to its `..`.
    if not stat.S_ISDIR(mode) or mode & stat.S_IWUSR:
        source.rename(target)
        return
    source.chmod(mode | stat.S_IWUSR)
    try:
        source = source.rename(target)
    finally:
        source.chmod(mode)


def make_parents(target: Path, source: Path) -> None:
    """Make the directories above a target, with the modes of those above its source."""
    absent = []
    for new, old in zip(target.parents, source.parents, strict=False):
        if os.path.lexists(new):
            break
        absent.append((new, old))
    for new, old in reversed(absent):
        new.mkdir()
        new.chmod(old.stat().st_mode | stat.S_IRWXU)


def _try_link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        return False
    return True


def _copy_file(source: Path, target: Path, status: os.stat_result) -> None:
    if stat.S_ISREG(status.st_mode):
        target.touch(0o600, exist_ok=False)
        shutil.copy2(source, target)
    elif stat.S_ISLNK(status.st_mode):
        shutil.copy2(source, target, follow_symlinks=False)
    else:
        os.mknod(target, status.st_mode, status.st_rdev)
