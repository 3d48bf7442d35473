"""Read a user's quota with `quota` or Lustre's `lfs`."""

import re
from pathlib import Path

from envkit.progress import size_text
from envkit.sites.storage import Room
from envkit.sites.variables import user_name
from envkit.system import process
from envkit.system.files import nearest_existing

COMMAND_TIMEOUT = 10
UNLIMITED_BYTES = 2**62
# Used, soft limit, hard limit and grace: first for kilobytes, then for files.
_FIGURES = re.compile(r"(?:^|\s)" + r"\[?(\d+)\]?\*?\s+(\d+)\s+(\d+)\s+\S+\s+" * 2)


def quota_room(path: Path) -> Room | None:
    """Return what is left of the user's quota at a path, or None if none can be read."""
    directory = str(nearest_existing(path))
    commands = (
        ["lfs", "quota", "-q", "-u", user_name(), directory],
        ["quota", "--no-wrap", "--raw-grace", "--verbose", f"--filesystem={directory}"],
    )
    # Both exit with 1 when a limit is passed.
    rooms = (read_quota(process.ask(command, COMMAND_TIMEOUT).output) for command in commands)
    return next(filter(None, rooms), None)


def quota_warning(quota: Room | None, size: int, inodes: int) -> str | None:
    """Return a warning if a quota is too small. It is no error, as a soft limit may be passed."""
    if quota is None or quota.holds(size, inodes):
        return None
    if quota.free_bytes < size:
        left, needed = size_text(quota.free_bytes), size_text(size)
    else:
        left, needed = f"{quota.free_inodes:,} inodes", f"{inodes:,}"
    return (
        f"Your quota on the prefix has {left} left, and this needs about {needed}. "
        "Free some with `envkit clean`, or choose another --prefix."
    )


def read_quota(output: str) -> Room | None:
    """Parse the output of `quota` or `lfs quota` into what is left below the lowest limit."""
    figures = _FIGURES.search(f"{output}\n")
    if not figures:
        return None
    kilobytes, files = (_remaining(*map(int, figures.groups()[n : n + 3])) for n in (0, 3))
    if kilobytes is None and files is None:
        return None
    return Room(UNLIMITED_BYTES if kilobytes is None else kilobytes * 1024, files)


def _remaining(used: int, soft: int, hard: int) -> int | None:
    # A limit of zero is none.
    limit = soft or hard
    return max(0, limit - used) if limit else None
