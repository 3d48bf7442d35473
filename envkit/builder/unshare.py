"""Give a build its own copies of the files that people edit.

Installers make hard links into the cache, so an edit in place would reach every environment, and
every running job, that has the package. Binaries and headers are nearly all of the bytes, and stay
shared.
"""

import os
import re
import shutil
from pathlib import Path

from envkit.envs.build import MAX_EDITABLE_BYTES
from envkit.system.files import walk

_STAYS_SHARED = re.compile(r"\.(so[\d.]*|a|bc|pyc|h|hpp|cuh|inc)$|/(include|share)/")


def unshare_editable_files(build: Path) -> None:
    """Replace each small file that has another hard link by a copy."""
    for entry in walk(build):
        if _STAYS_SHARED.search(entry.path, len(str(build))):
            continue
        if entry.is_file(follow_symlinks=False):
            status = entry.stat()
            if status.st_nlink > 1 and status.st_size <= MAX_EDITABLE_BYTES:
                draft = f"{entry.path}.envkit-copy"
                shutil.copy2(entry.path, draft)
                os.replace(draft, entry.path)
