"""Change files so that a crash leaves either the old state or the new one."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file's content in one step."""
    with replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(path)
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_new(path: Path, text: str, *, executable: bool = False) -> None:
    """Write a file of a build. What was there may be a hard link into the cache: never edit it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(path)
    try:
        temporary.touch(0o777 if executable else 0o666)
        temporary.write_bytes(os.fsencode(text))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def point_link(link: Path, target: str | Path) -> None:
    """Make or switch a symbolic link in one step."""
    link.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_beside(link)
    try:
        temporary.symlink_to(target)
        temporary.replace(link)
    finally:
        temporary.unlink(missing_ok=True)


def link_relatively(link: Path, target: Path) -> None:
    """Make or switch a symbolic link whose target is a relative path."""
    point_link(link, Path(os.path.relpath(target, link.parent)))


def remove_tree(path: Path) -> None:
    """Delete a directory if it exists. Links are removed, never followed."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        try:
            shutil.rmtree(path)
        except PermissionError:
            path.chmod(stat.S_IRWXU)
            for entry in walk(path):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, stat.S_IRWXU)
            shutil.rmtree(path)


def walk(directory: Path, but: str = "") -> Iterator[os.DirEntry[str]]:
    """Yield all that is below a directory, parents first, without following links.

    Entries named `but` are skipped, with their content.
    """
    pending = [str(directory)]
    while pending:
        with os.scandir(pending.pop()) as listing:
            entries = [entry for entry in listing if entry.name != but]
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)


def absolute(typed: str) -> Path:
    """Expand `~` and make a path absolute, leaving its links unresolved."""
    return Path(os.path.abspath(os.path.expanduser(typed)))


def is_same_place(one: str | Path, other: str | Path) -> bool:
    """Tell whether two paths resolve to one. Unlike `samefile`, they need not exist."""
    return os.path.realpath(one) == os.path.realpath(other)


def nearest_existing(path: Path) -> Path:
    """Return a path if it exists, or else its nearest parent that does."""
    return next(directory for directory in (path, *path.parents) if os.path.exists(directory))


def is_mine(path: Path) -> bool:
    """Tell whether this user owns a file, or the link itself if it is one."""
    return path.lstat().st_uid == os.geteuid()


def drafts_in(directory: Path) -> list[Path]:
    """List the temporary files of this module's in a directory, which a kill leaves behind."""
    return list(directory.glob(f".*.{'[0-9a-f]' * 8}.draft"))


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
