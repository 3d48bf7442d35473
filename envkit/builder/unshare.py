"""Give a build its own copies of the files that people edit.

Installers make hard links into the cache, so an edit in place would reach every environment, and
every running job, that has the package. Binaries and headers are nearly all of the bytes, and stay
shared.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envkit.envs.build import MAX_EDITABLE_BYTES
from envkit.system.round_trips import for_each, list_tree

_STAYS_SHARED = re.compile(r"\.(so[\d.]*|a|bc|pyc|h|hpp|cuh|inc)$|/(include|share)/")


def editable_links(build: Path) -> list[str]:
    """List a build's small files that have another hard link."""
    files = [
        entry.path
        for entry in list_tree(build)
        if not _STAYS_SHARED.search(entry.path, len(str(build)))
        and entry.is_file(follow_symlinks=False)
    ]
    return [
        file
        for file, status in zip(files, for_each(os.stat, files, build), strict=True)
        if status.st_nlink > 1 and status.st_size <= MAX_EDITABLE_BYTES
    ]


def unshare(files: Sequence[str], build: Path) -> None:
    """Replace each file by a copy with its mode and date. A program may be reading them."""
    for_each(_replace_by_copy, files, build)


def _replace_by_copy(file: str) -> None:
    draft = f"{file}.envkit-copy"
    # shutil.copy2 makes three times as many calls, and on a cluster each is a round trip.
    with open(file, "rb", buffering=0) as original, open(draft, "wb") as copy:
        status = os.fstat(original.fileno())
        copy.write(original.readall())
        copy.flush()
        os.chmod(copy.fileno(), status.st_mode)
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    os.replace(draft, file)
