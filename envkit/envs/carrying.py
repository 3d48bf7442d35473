"""Take the user's own files from one build to the next."""

import os
import shutil
from collections.abc import Set
from pathlib import Path

from envkit.envs.integrity import files_listed_in, package_of
from envkit.envs.kinds import kind_of
from envkit.envs.layout import PRIVATE
from envkit.envs.record import EnvRecord
from envkit.system.files import walk


def carry_over(record: EnvRecord, old: Path, new: Path, replaced: Set[str] | None) -> None:
    """Whatever the new build lacks, except the files of the `replaced` packages. None is all."""
    site_packages = kind_of(record).site_packages(old, record.python)
    twins = record.entry.framework.distributions
    packaged = {
        os.path.normpath(site_packages / file)
        for listing in site_packages.glob("*.dist-info/RECORD")
        if replaced is None or package_of(listing.parent) in (*replaced, *twins)
        for file in files_listed_in(listing)
    }
    for entry in walk(old):
        inner = Path(entry.path).relative_to(old)
        is_made = inner.parts[0] == PRIVATE or "__pycache__" in inner.parts
        if is_made or not (entry.is_symlink() or entry.is_file()) or entry.path in packaged:
            continue
        if not os.path.lexists(new / inner):
            (new / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(entry.path, new / inner, follow_symlinks=False)
