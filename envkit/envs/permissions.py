"""Let a group read an environment that only its maintainer can change."""

import contextlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.locks.lock import digest_of
from envkit.locks.names import name_of
from envkit.progress import Progress
from envkit.system.files import is_mine, nearest_existing


@dataclass(frozen=True)
class GroupAccess:
    """Grants reading to the prefix's group, and to everybody if they can enter the prefix."""

    group: int
    has_others: bool

    @staticmethod
    def of(prefix: Path) -> "GroupAccess":
        """Read the group and the mode of a prefix."""
        status = nearest_existing(prefix).stat()
        return GroupAccess(status.st_gid, bool(status.st_mode & stat.S_IXOTH))

    def admit(self, path: str | Path) -> None:
        """Make a file or directory readable to the group, and writable only to its owner."""
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return
        if status.st_gid != self.group:
            # The maintainer may not be in the group. `obstacle` tells whether that matters.
            with contextlib.suppress(PermissionError):
                os.chown(path, -1, self.group)
        mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
        if not self.has_others:
            mode &= ~stat.S_IRWXO
        if stat.S_ISDIR(status.st_mode):
            mode |= status.st_mode & stat.S_ISGID
        if stat.S_IMODE(status.st_mode) != mode:
            os.chmod(path, mode)

    def obstacle(self, path: Path) -> Path | None:
        """Return the first directory on the way to a path that the group cannot enter."""
        real = Path(os.path.realpath(path))
        for each in (*reversed(real.parents), real):
            status = each.stat()
            may_enter = stat.S_IXGRP if status.st_gid == self.group else stat.S_IXOTH
            if not status.st_mode & may_enter:
                return each
        return None


def compat_key(record: EnvRecord) -> str:
    """Hash all that a member's layer assumes. Other packages may change under the layer."""
    entry = record.entry
    with_variables = entry.framework.variables_with.keys() & set(map(name_of, record.requested))
    facts: list[object] = [entry.name, entry.version, entry.libraries, sorted(with_variables)]
    if record.extras:
        facts += [record.extras.variables, record.extras.paths]
    if record.packed:
        facts.append("packed")
    return digest_of([record.kind, record.python, record.modules, *facts])


def prepare_prefix(layout: Prefix, progress: Progress) -> None:
    """Make the directories of a prefix that holds shared environments.

    They must be the maintainer's own: whoever can write to them can swap a build for another.
    """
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


def open_build(layout: Prefix, build: Path, users_own: Iterable[Path]) -> None:
    """Let the group read every file of a finished build. The user's own keep their modes."""
    access, skipped = GroupAccess.of(layout.path), set(map(str, users_own))
    for directory, directories, files in os.walk(build):
        directories[:] = [each for each in directories if f"{directory}/{each}" not in skipped]
        for path in (f"{directory}/{name}" for name in (*directories, *files)):
            if path not in skipped:
                access.admit(path)
    access.admit(build)
