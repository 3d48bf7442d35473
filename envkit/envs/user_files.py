"""Take the user's own files from one build to the next."""

import datetime
import os
import shutil
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from envkit.envs.kinds import site_packages_of
from envkit.envs.manifest import recorded_files
from envkit.envs.prefix import DASK_SETTINGS, PRIVATE, Prefix
from envkit.envs.record import EnvRecord, lock_of_record
from envkit.envs.wheel_records import files_listed_in, package_of
from envkit.system.files import walk

# Larger ones are libraries, which are corrupted and not edited.
MAX_SAVED_BYTES = 20_000_000


def unpackaged_files(record: EnvRecord, old: Path, replaced: Set[str] | None) -> Iterator[Path]:
    """List a build's files, except envkit's own and those of the `replaced` packages.

    If `replaced` is None, every installed package counts as replaced.
    """
    site_packages = site_packages_of(record, old)
    frameworks = record.entry.framework.distributions
    packaged = {
        os.path.normpath(site_packages / file)
        for listing in site_packages.glob("*.dist-info/RECORD")
        if replaced is None or package_of(listing.parent) in (*replaced, *frameworks)
        for file in files_listed_in(listing)
    }
    for entry in walk(old):
        if entry.path not in packaged and (entry.is_symlink() or entry.is_file()):
            relative = Path(entry.path).relative_to(old)
            if relative.parts[0] != PRIVATE and "__pycache__" not in relative.parts:
                yield relative


def user_files(record: EnvRecord) -> list[Path]:
    """List the files that the user added to the environment."""
    build = record.path.resolve()
    if not build.is_dir():
        return []
    made = {*recorded_files(record, lock_of_record(record)), DASK_SETTINGS}
    return [file for file in unpackaged_files(record, build, None) if str(file) not in made]


def save_edits(record: EnvRecord, altered: Iterable[str], layout: Prefix) -> Path | None:
    """Copy altered files aside before they are replaced, and return where.

    Someone may have edited them on purpose.
    """
    directory = (
        layout.root / "replaced" / f"{record.name}-{datetime.datetime.now():%Y%m%d-%H%M%S.%f}"
    )
    for file in altered:
        source = record.path / file
        if source.is_file() and source.stat().st_size < MAX_SAVED_BYTES:
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, directory / file)
    return directory if directory.exists() else None


def carry_over(files: Iterable[Path], old: Path, new: Path) -> None:
    """Copy files from the old build to the new one, unless it has them already."""
    for file in files:
        if not os.path.lexists(new / file):
            (new / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(old / file, new / file, follow_symlinks=False)
