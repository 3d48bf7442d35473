"""Provide the temporary directory in which a packed environment is built, with its caches."""

import contextlib
import fcntl
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envkit.envs.image import (
    JOB_DIRECTORY_VARIABLES,
    PADDED_LENGTH,
    SYSTEM_TEMPORARY_DIRECTORIES,
    UNPACKED_COPIES,
)
from envkit.errors import EnvkitError
from envkit.progress import size_text
from envkit.registries.workspace import Workspace
from envkit.sites.storage import is_network_storage, mount_of, room_at
from envkit.system.files import absolute, is_mine, remove_tree

VARIABLE = "ENVKIT_TMPDIR"
_PREFIX = "envkit-staging-"
_MAX_PARENT_LENGTH = 120


def temporary_directories() -> list[Path]:
    """List the directories that may hold a build, best first. The user's own choice is final."""
    if chosen := os.environ.get(VARIABLE, "").strip():
        return [absolute(chosen)]
    named = [os.environ.get(name, "") for name in (*JOB_DIRECTORY_VARIABLES, "TMPDIR")]
    given = [absolute(each) for each in named if os.path.isdir(each)]
    if local := [each for each in given if not is_network_storage(each)]:
        return list(dict.fromkeys(local))
    # Files in memory count against a login node's cap.
    usual = sorted(
        map(Path, SYSTEM_TEMPORARY_DIRECTORIES), key=lambda each: mount_of(each).type == "tmpfs"
    )
    return [*usual, *given]


def choose_staging(size: int, inodes: int) -> Path:
    """Return the first temporary directory that can hold a build, or raise with each one's lack."""
    obstacles = []
    for directory in temporary_directories():
        obstacle = _obstacle(directory, size, inodes)
        if obstacle is None:
            return directory.resolve()
        obstacles.append(f"{directory} {obstacle}.")
    raise EnvkitError(
        f"A packed environment is built in a temporary directory, which needs about "
        f"{size_text(size)} and {inodes:,} inodes.",
        f"Set {VARIABLE} to a directory that has them, on this node's own disk if possible.",
        "\n".join(obstacles),
    )


@contextlib.contextmanager
def staging_workspace(size: int, inodes: int) -> Iterator[Workspace]:
    """Yield a workspace on temporary storage, and delete it afterwards, or after a kill later."""
    delete_unused(abandoned_stagings())
    directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=choose_staging(size, inodes)))
    with _locked(directory):
        try:
            (directory / "tmp").mkdir()
            yield Workspace(directory / "cache", directory / "tmp")
        finally:
            remove_tree(directory)


def new_tree(workspace: Workspace) -> Path:
    """Make the directory that an image is built in, under a path of the padded length."""
    start = f"{workspace.temporary}/{os.urandom(4).hex()}"
    tree = Path(start + "_" * (PADDED_LENGTH - len(os.fsencode(start))))
    tree.mkdir()
    return tree


def abandoned_stagings() -> list[Path]:
    """List this user's staging directories on this node. Some may be in use."""
    found = (each for parent in temporary_directories() for each in parent.glob(f"{_PREFIX}*"))
    return [each for each in found if _is_own_directory(each) and (each / "tmp").is_dir()]


def unpacked_copies(build: str = "*.????????") -> list[Path]:
    """List this user's unpacked copies on this node: of one build, or of all."""
    parents = {*temporary_directories(), *map(Path, SYSTEM_TEMPORARY_DIRECTORIES)}
    directories = (parent / f"{UNPACKED_COPIES}{os.geteuid()}" for parent in sorted(parents))
    own = filter(_is_own_directory, directories)
    return [each for directory in own for each in directory.glob(build)]


def delete_unused(directories: list[Path]) -> None:
    """Delete the staging directories or unpacked copies that no process holds a lock on."""
    for directory in directories:
        with contextlib.suppress(OSError), _locked(directory) as is_locked:
            if is_locked:
                remove_tree(directory)


@contextlib.contextmanager
def _locked(directory: Path) -> Iterator[bool]:
    """Try to lock a directory, and yield whether that worked."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # On shared storage a lock may hold for this node alone.
            is_locked = not is_network_storage(directory)
        except OSError:
            is_locked = False
        yield is_locked
    finally:
        os.close(descriptor)


def _is_own_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and is_mine(path)


def _obstacle(directory: Path, size: int, inodes: int) -> str | None:
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        return "is not a directory that you can write into"
    real = str(directory.resolve())
    if not re.fullmatch(rf"[A-Za-z0-9/._+-]{{1,{_MAX_PARENT_LENGTH}}}", real):
        return f"is not a path of up to {_MAX_PARENT_LENGTH} letters, digits and / . _ + -"
    if os.statvfs(directory).f_flag & os.ST_NOEXEC:
        return "is mounted with noexec"
    room = room_at(directory)
    return None if room.holds(size, inodes) else f"has {room}"
