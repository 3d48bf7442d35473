"""Let a group read an environment that only its maintainer can change."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.locks.lock import digest_of
from envkit.locks.requests import name_of
from envkit.progress import Progress
from envkit.system.files import is_mine, nearest_existing, walk


@dataclass(frozen=True)
class GroupAccess:
    """The group of the prefix, and everybody else if they can read the prefix."""

    group: int
    has_others: bool

    @staticmethod
    def of(prefix: Path) -> "GroupAccess":
        status = nearest_existing(prefix).stat()
        return GroupAccess(status.st_gid, bool(status.st_mode & stat.S_IXOTH))

    def admit(self, path: str | Path) -> None:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return
        if status.st_gid != self.group:
            # Not a member: `reaches` tells whether that matters.
            with contextlib.suppress(PermissionError):
                os.chown(path, -1, self.group)
        mode = (0o755 if status.st_mode & stat.S_IXUSR else 0o644) & ~(0 if self.has_others else 7)
        mode |= status.st_mode & stat.S_ISGID if stat.S_ISDIR(status.st_mode) else 0
        if stat.S_IMODE(status.st_mode) != mode:
            os.chmod(path, mode)

    def obstacle(self, path: Path) -> Path | None:
        """The first folder on the way that they cannot enter."""
        real = Path(os.path.realpath(path))
        for each in (*reversed(real.parents), real):
            status = each.stat()
            if not status.st_mode & (stat.S_IXGRP if status.st_gid == self.group else stat.S_IXOTH):
                return each
        return None


def compat_key(record: EnvRecord) -> str:
    """A digest of all that a member's layer assumes. Other packages may change under it."""
    entry = record.entry
    with_variables = entry.framework.variables_with.keys() & set(map(name_of, record.requested))
    facts = [entry.name, entry.version, entry.libraries, sorted(with_variables)]
    return digest_of([record.kind, record.python, record.modules, *facts])


def prepare_prefix(layout: Prefix, progress: Progress) -> None:
    """Whoever can write to these folders can swap a build for another."""
    access = GroupAccess.of(layout.path)
    absent = [each for each in (*reversed(layout.path.parents), layout.path) if not each.exists()]
    for directory in (*absent, layout.root, layout.envs, layout.builds):
        directory.mkdir(exist_ok=True)
        if not is_mine(directory):
            raise EnvkitError(
                f"{directory} belongs to another user, who could change the environment.",
                "Choose a --prefix of your own on the group's storage.",
            )
        access.admit(directory)
    layout.cache.mkdir(exist_ok=True)
    layout.cache.chmod(0o700)
    if closed := access.obstacle(layout.builds):
        progress.warn(f"The group cannot enter {closed}. To let it, use chgrp and chmod g+x.")


def open_build(layout: Prefix, build: Path) -> None:
    access = GroupAccess.of(layout.path)
    for entry in walk(build):
        access.admit(entry.path)
    access.admit(build)
