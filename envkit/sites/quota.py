"""Read the user's, the group's and the project's quota on Lustre, GPFS and other file systems."""

import contextlib
import grp
import os
import re
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envkit.errors import EnvkitError
from envkit.progress import size_text
from envkit.sites.storage import Room, mount_of, room_at
from envkit.sites.variables import user_name
from envkit.system import process
from envkit.system.files import nearest_existing

COMMAND_TIMEOUT = 10
UNLIMITED_BYTES = 2**62
# GPFS's commands are seldom on a user's PATH.
GPFS_PROGRAMS = "/usr/lpp/mmfs/bin"
PACKING_HINT = "With --packed, an environment takes under 100 inodes."
# Used, soft limit, hard limit and grace: first for kilobytes, then for files.
_FIGURES = re.compile(r"(?:^|\s)" + r"\[?(\d+)\]?\*?\s+(\d+)\s+(\d+)\s+(\S+)\s+" * 2)
# The same with what is in doubt, which counts as used. The grace may be `6 days`.
_GPFS_FIGURES = r" +(\d+) +(\d+) +(\d+) +(\d+) +((?:\d+ )?\w+) *"
_GPFS_ROW = re.compile(
    rf"^\S+ +(?:(\S+) +)?(?:USR|GRP|FILESET){_GPFS_FIGURES}\|{_GPFS_FIGURES}", re.M
)


@dataclass(frozen=True)
class Quota:
    """Holds what is left of one quota."""

    title: str
    """Whose it is, as the start of a sentence."""
    room: Room
    """Below the lowest limit."""
    hard_room: Room
    """Below the limit at which writing fails."""
    is_of_project: bool = False


@dataclass(frozen=True)
class _Limits:
    """Holds one half of a quota: its kilobytes or its files. A limit of zero is none."""

    used: int
    soft: int
    hard: int
    has_grace_ended: bool

    def left(self, *, is_hard: bool) -> int | None:
        limit = self.hard if is_hard and not self.has_grace_ended else self.soft or self.hard
        return max(0, limit - self.used) if limit else None


def quotas_at(path: Path) -> list[Quota]:
    """List the quotas that new files at a path would count against, of those that can be read."""
    directory = nearest_existing(path)
    for read in (_of_lustre, _of_gpfs, _of_other_file_systems):
        if quotas := list(filter(None, read(directory))):
            return quotas
    return []


def quota_warning(quotas: list[Quota], size: int, inodes: int, *, may_pack: bool) -> str | None:
    """Return a warning if a quota is too small. It is no error, as the need is an estimate."""
    short = [each for each in quotas if not each.room.holds(size, inodes)]
    if not short:
        return None
    quota = min(short, key=lambda each: each.hard_room.holds(size, inodes))
    advice = "Free some with `envkit clean`, or choose another --prefix."
    if quota.room.free_bytes < size:
        left, needed = size_text(quota.room.free_bytes), size_text(size)
    else:
        left, needed = f"{quota.room.free_inodes:,} inodes", f"{inodes:,}"
    if may_pack and any(not each.room.holds(0, inodes) for each in short):
        advice += f" {PACKING_HINT}"
    if quota.hard_room.holds(size, inodes):
        advice = f"That is a soft limit, which may be passed for some days. {advice}"
    return f"{quota.title} on the prefix has {left} left, and this needs about {needed}. {advice}"


def require_room_on_prefix(
    path: Path, size: int, inodes: int, hint: str, *, may_pack: bool
) -> None:
    """Raise unless a prefix can take so many bytes and inodes.

    Under a project's quota, Lustre reports as free only what is below the soft limit.
    """
    room = room_at(path)
    if room.holds(size, inodes):
        return
    subject = str(path)
    for quota in quotas_at(path):
        if quota.is_of_project and not quota.room.holds(size, inodes):
            if quota.hard_room.holds(size, inodes):
                return
            subject = f"{quota.title} at {path}"
    if may_pack and not room.holds(0, inodes):
        hint += f" {PACKING_HINT}"
    raise EnvkitError(
        f"{subject} has {room}; this needs about {size_text(size)} and {inodes:,} inodes.", hint
    )


def read_quota(output: str, title: str, *, is_of_project: bool = False) -> Quota | None:
    """Parse the output of `quota` or `lfs quota`. Return None if it shows no limit."""
    figures = _FIGURES.search(f"{output}\n")
    if not figures:
        return None
    kilobytes, files = (
        _Limits(int(used), int(soft), int(hard), _has_ended(grace, int(used) > int(soft) > 0))
        for used, soft, hard, grace in (figures.groups()[:4], figures.groups()[4:])
    )
    return _quota(title, kilobytes, files, is_of_project)


def read_gpfs_quotas(output: str, title: str, fileset: str | None) -> list[Quota]:
    """Parse mmlsquota's table. Where limits are for each fileset, only one fileset's count."""
    quotas = []
    for row in _GPFS_ROW.finditer(output):
        if row[1] and row[1] != fileset:
            continue
        kilobytes, files = (
            _Limits(int(used) + int(in_doubt), int(soft), int(hard), grace == "expired")
            for used, soft, hard, in_doubt, grace in (row.groups()[1:6], row.groups()[6:])
        )
        quotas.append(_quota(title, kilobytes, files, is_of_project=" FILESET " in row[0]))
    return list(filter(None, quotas))


def _has_ended(grace: str, is_over: bool) -> bool:
    return is_over and grace in ("none", "expired")


def _quota(title: str, kilobytes: _Limits, files: _Limits, is_of_project: bool) -> Quota | None:
    def room(*, is_hard: bool) -> Room:
        left = kilobytes.left(is_hard=is_hard)
        return Room(UNLIMITED_BYTES if left is None else left * 1024, files.left(is_hard=is_hard))

    if room(is_hard=False) == Room(UNLIMITED_BYTES, None):
        return None
    return Quota(title, room(is_hard=False), room(is_hard=True), is_of_project)


def _owners(directory: Path) -> list[tuple[str, str, str]]:
    """List the option, name and title of the user and the group that would own a new file."""
    status = directory.stat()
    number = status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()
    group = str(number)
    with contextlib.suppress(KeyError):
        group = grp.getgrgid(number).gr_name
    return [("-u", user_name(), "Your quota"), ("-g", group, f"The quota of the group {group}")]


def _output(*command: str | Path) -> str:
    # They exit with 1 when a limit is passed.
    return process.ask(command, COMMAND_TIMEOUT).output


def _of_lustre(directory: Path) -> Iterator[Quota | None]:
    for option, name, title in _owners(directory):
        yield read_quota(_output("lfs", "quota", "-q", option, name, directory), title)
    # `P` says that new files inherit the number.
    if project := re.match(r"\s*([1-9]\d*) P ", _output("lfs", "project", "-d", directory)):
        output = _output("lfs", "quota", "-q", "-p", project[1], directory)
        yield read_quota(output, f"The quota of the project {project[1]}", is_of_project=True)


def _of_gpfs(directory: Path) -> Iterator[Quota]:
    search_path = os.pathsep.join([*os.get_exec_path(), GPFS_PROGRAMS])
    mmlsquota = shutil.which("mmlsquota", path=search_path)
    if mmlsquota is None:
        return
    device = mount_of(directory).device
    attributes = _output(Path(mmlsquota).with_name("mmlsattr"), "-L", directory)
    fileset = found[1] if (found := re.search(r"(?m)^fileset name: +(\S+)", attributes)) else None
    owners = _owners(directory)
    if fileset:
        owners.append(("-j", fileset, f"The quota of the fileset {fileset}"))
    for option, name, title in owners:
        yield from read_gpfs_quotas(_output(mmlsquota, option, name, device), title, fileset)


def _of_other_file_systems(directory: Path) -> Iterator[Quota | None]:
    options = ["--no-wrap", "--raw-grace", "--verbose", f"--filesystem={directory}"]
    for option, name, title in _owners(directory):
        yield read_quota(_output("quota", *options, option, name), title)
