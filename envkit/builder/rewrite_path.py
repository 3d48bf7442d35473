"""Rewrite a finished tree so that it works under another path than it was installed at."""

import os
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path

from envkit.system.files import link_relatively, walk

_CHUNK_BYTES = 1 << 20


@dataclass
class Rewritten:
    """Lists the files that hold a tree's path."""

    texts: list[Path] = field(default_factory=list)
    binaries: list[Path] = field(default_factory=list)


def rewrite_path(tree: Path, new: Path, built_here: Set[str]) -> Rewritten:
    """Replace a tree's path in its files by one that is no longer, and make its links relative.

    In a binary the new path is padded with slashes, so that no offset or stored length changes.
    A hard link into the cache is as it was published, unless it is among `built_here`.
    """
    old_bytes, new_bytes = os.fsencode(tree), os.fsencode(new)
    rewritten = Rewritten()
    for entry in walk(tree):
        if entry.is_symlink():
            target = Path(os.readlink(entry))
            if target.is_relative_to(tree):
                link_relatively(Path(entry), target)
            continue
        may_hold_it = entry.is_file() and (entry.stat().st_nlink == 1 or entry.path in built_here)
        if may_hold_it and _holds(entry.path, old_bytes):
            file = Path(entry)
            content, mode = file.read_bytes(), file.stat().st_mode
            is_binary = b"\0" in content
            replacement = new_bytes.ljust(len(old_bytes), b"/") if is_binary else new_bytes
            # It may be a hard link into the cache.
            file.unlink()
            file.write_bytes(content.replace(old_bytes, replacement))
            file.chmod(mode)
            (rewritten.binaries if is_binary else rewritten.texts).append(file)
    return rewritten


def _holds(path: str, wanted: bytes) -> bool:
    """Search a file piece by piece, as a library may be larger than a login node's memory cap."""
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            if wanted in chunk:
                return True
            if len(chunk) < _CHUNK_BYTES:
                break
            file.seek(-len(wanted), os.SEEK_CUR)
    return False
