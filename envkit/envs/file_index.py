"""Notice a deleted file without looking at every file.

Deleting a file dates its directory. So the index has a line for each directory, with its date
and the names in it, and only a directory with another date is read.
"""

import os
import re
from pathlib import Path

from envkit.envs.prefix import PRIVATE
from envkit.system.files import write_atomically

INDEX = f"{PRIVATE}/index"
_HEADING = b"envkit index 1"
# No import reads these, and they are most of the directories.
_UNREAD = re.compile(r"__pycache__|include|tests?|terminfo|man|doc|xla_aot_runtime_src")


def write_index(build: Path) -> None:
    """Write the index of a build that holds only envkit's files."""
    lines = [_HEADING]
    for directory, directories, files in os.walk(build):
        directories[:] = [each for each in directories if not _UNREAD.fullmatch(each)]
        relative, names = os.path.relpath(directory, build), "/".join(files + directories)
        line = f"{os.stat(directory).st_mtime_ns}\0{relative}\0{names}"
        if "\n" not in line:
            lines.append(os.fsencode(line))
    write_atomically(build / INDEX, b"\n".join(lines))


def missing_from_index(build: Path) -> bool:
    """Tell whether anything that the index lists is gone, or the index itself is unreadable."""
    try:
        heading, *lines = (build / INDEX).read_bytes().split(b"\n")
        root = os.fsencode(f"{build}/")
        for line in lines:
            date, directory, names = line.split(b"\0")
            if not names or os.stat(root + directory).st_mtime_ns == int(date):
                continue
            if not set(names.split(b"/")) <= set(os.listdir(root + directory)):
                return True
    except (OSError, ValueError):
        return True
    return heading != _HEADING
