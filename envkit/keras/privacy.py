"""Work out the modes that keep a file as private in a new place as it was in its old one."""

import os
import stat
from pathlib import Path

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def withheld_by_parents(source: Path, destination: Path) -> int:
    """Return the mode bits that only the source's parents withhold, as a private home does."""
    if _unreachable(destination) == _GROUP_AND_OTHERS:
        return 0
    return _unreachable(source)


def mode_for_copy(original: os.stat_result, group: int, withheld: int) -> int:
    """Return an original's mode for a copy that belongs to `group`, less the `withheld` bits."""
    mode = stat.S_IMODE(original.st_mode) & ~withheld
    if group == original.st_gid:
        return mode
    # To the original, the members of that group were others.
    return mode & ~(stat.S_IRWXG | stat.S_ISGID) | mode & (mode & stat.S_IRWXO) << 3


def bits_to_close(original: os.stat_result, existing: os.stat_result, withheld: int) -> int:
    """Return the bits that an existing file or directory must not have, to hold an original's data.

    Those who could read the original keep their rights, so a group can go on sharing a directory.
    """
    mode = mode_for_copy(original, existing.st_gid, withheld)
    needed = 0o555 if stat.S_ISDIR(original.st_mode) else 0o444
    bits = 0
    for users in (stat.S_IRWXG, stat.S_IRWXO):
        if ~mode & needed & users:
            bits |= ~mode & users
    return bits


def is_more_private_than_usual(directory: Path) -> bool:
    """Tell whether a directory withholds rights that a new one would give."""
    umask = os.umask(0o077)
    os.umask(umask)
    return bool(~directory.stat().st_mode & ~umask & 0o055)


def _unreachable(path: Path) -> int:
    """Return the mode bits of the users who cannot get through a path's parents."""
    modes = [each.stat().st_mode for each in Path(os.path.realpath(path)).parents if each.exists()]
    if any(not mode & (stat.S_IXGRP | stat.S_IXOTH) for mode in modes):
        return _GROUP_AND_OTHERS
    if any(not mode & stat.S_IXOTH for mode in modes):
        return stat.S_IRWXO
    return 0
