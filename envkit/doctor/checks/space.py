"""Room on the prefix and in the home folder, on the file system and under your quota."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from envkit.diagnosis.finding import Finding
from envkit.doctor.context import CheckContext
from envkit.sites.quota import quota_room
from envkit.sites.storage import Room, default_prefixes, room_at

# A prefix needs room for the kernel cache and a data set; a home only for small files.
LOW_ON_PREFIX = (1_000_000_000, 5_000)
LOW_AT_HOME = (50_000_000, 500)


def check(context: CheckContext) -> Iterator[Finding]:
    prefix = (
        Path(context.record.prefix) if context.record else default_prefixes(context.site)[0].path
    )
    places = [
        ("prefix", prefix, LOW_ON_PREFIX, f"envkit clean --prefix {shlex.quote(str(prefix))}"),
        ("home", Path.home(), LOW_AT_HOME, "du -sh ~/.[!.]* ~/* | sort -h | tail"),
    ]
    for role, path, low, fix in places[bool(context.foreign) :]:
        room, quota = room_at(path), quota_room(path)
        if quota and not quota.holds(*low):
            left = Room(min(room.free_bytes, quota.free_bytes), quota.free_inodes)
            summary = f"Your quota on the {role} has only {left}"
            yield Finding(f"space.{role}", "warn", summary, str(path), fix)
        elif room.holds(*low):
            left = Room(
                min(room.free_bytes, (quota or room).free_bytes), (quota or room).free_inodes
            )
            yield Finding(f"space.{role}", "pass", f"The {role} has {left}", str(path))
        else:
            yield Finding(f"space.{role}", "warn", f"The {role} has only {room}", str(path), fix)
