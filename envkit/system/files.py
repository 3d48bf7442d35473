"""File operations that leave either the old state or the new one."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_new(path: Path, text: str, *, executable: bool = False) -> None:
    """Write a file of a build. What was there may be a hard link into the cache: never edit it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path)
    try:
        draft.touch(0o777 if executable else 0o666)
        draft.write_bytes(os.fsencode(text))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def point_link(link: Path, target: Path) -> None:
    """Make or switch a symbolic link in one step."""
    link.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(link)
    try:
        draft.symlink_to(target)
        draft.replace(link)
    finally:
        draft.unlink(missing_ok=True)


def link_relatively(link: Path, target: Path) -> None:
    point_link(link, Path(os.path.relpath(target, link.parent)))


def remove_tree(path: Path) -> None:
    """Delete a folder if it exists. Links are removed, never followed."""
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
    """Everything below a folder, each folder before its content, without following links."""
    pending = [str(directory)]
    while pending:
        with os.scandir(pending.pop()) as listing:
            entries = [entry for entry in listing if entry.name != but]
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)


def absolute(typed: str) -> Path:
    """Links stay as the user spelled them."""
    return Path(os.path.abspath(os.path.expanduser(typed)))


def is_same_place(one: str | Path, other: str | Path) -> bool:
    """Unlike `samefile`, also where a purge has taken it."""
    return os.path.realpath(one) == os.path.realpath(other)


def nearest_existing(path: Path) -> Path:
    return next(directory for directory in (path, *path.parents) if os.path.exists(directory))


def is_mine(path: Path) -> bool:
    return path.lstat().st_uid == os.geteuid()


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
