"""Check the free space on the prefix and in the home, on the file system and under a quota."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from envkit.diagnosis.finding import Finding, Fix
from envkit.doctor.context import CheckContext
from envkit.sites.quota import quotas_at
from envkit.sites.storage import Room, default_prefixes, room_at

# Bytes and inodes. A prefix needs room for the kernel cache and a data set; a home only
# for small files.
MIN_ON_PREFIX = (1_000_000_000, 5_000)
MIN_AT_HOME = (50_000_000, 500)


def check(context: CheckContext) -> Iterator[Finding]:
    if not context.foreign:
        if context.record:
            prefix = Path(context.record.prefix)
        else:
            prefix = default_prefixes(context.site)[0].path
        clean = Fix(f"envkit clean --prefix {shlex.quote(str(prefix))}")
        yield _space("prefix", prefix, MIN_ON_PREFIX, clean)
    yield _space("home", Path.home(), MIN_AT_HOME, Fix("du -sh ~/.[!.]* ~/* | sort -h | tail"))


def _space(role: str, path: Path, minimum: tuple[int, int], fix: Fix) -> Finding:
    finding_id = f"space.{role}"
    room, quotas = room_at(path), quotas_at(path)
    for quota in quotas:
        if not quota.room.holds(*minimum):
            summary = f"{quota.title} on the {role} has only {_least([room, quota.room])}"
            return Finding(finding_id, "warn", summary, str(path), fix)
    left = _least([room, *(each.room for each in quotas)])
    if not room.holds(*minimum):
        return Finding(finding_id, "warn", f"The {role} has only {room}", str(path), fix)
    return Finding(finding_id, "pass", f"The {role} has {left}", str(path))


def _least(rooms: list[Room]) -> Room:
    inodes = [each.free_inodes for each in rooms if each.free_inodes is not None]
    return Room(min(each.free_bytes for each in rooms), min(inodes, default=None))
