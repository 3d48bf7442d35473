"""Take the user's own files from one build to the next."""

import datetime
import os
import shutil
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from envkit.envs.kinds import kind_of
from envkit.envs.manifest import recorded_files
from envkit.envs.prefix import DASK_SETTINGS, PRIVATE, Prefix
from envkit.envs.record import EnvRecord, lock_of_record
from envkit.envs.wheel_records import files_listed_in, package_of
from envkit.system.files import walk

# Larger ones are libraries, which are spoiled and not edited.
MAX_SAVED_BYTES = 20_000_000


def unpackaged_files(record: EnvRecord, old: Path, replaced: Set[str] | None) -> Iterator[Path]:
    """All but envkit's, and those of the `replaced` packages. None is all of them."""
    site_packages = kind_of(record).site_packages(old, record.python)
    twins = record.entry.framework.distributions
    packaged = {
        os.path.normpath(site_packages / file)
        for listing in site_packages.glob("*.dist-info/RECORD")
        if replaced is None or package_of(listing.parent) in (*replaced, *twins)
        for file in files_listed_in(listing)
    }
    for entry in walk(old):
        if entry.path not in packaged and (entry.is_symlink() or entry.is_file()):
            inner = Path(entry.path).relative_to(old)
            if inner.parts[0] != PRIVATE and "__pycache__" not in inner.parts:
                yield inner


def user_files(record: EnvRecord) -> list[Path]:
    """Those that no installer put there."""
    build = record.path.resolve()
    if not build.is_dir():
        return []
    made = {*recorded_files(record, lock_of_record(record)), DASK_SETTINGS}
    return [file for file in unpackaged_files(record, build, None) if str(file) not in made]


def save_edits(record: EnvRecord, altered: Iterable[str], layout: Prefix) -> Path | None:
    """Before they are replaced, as someone may have made them on purpose."""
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
    """Those that the new build lacks."""
    for file in files:
        if not os.path.lexists(new / file):
            (new / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(old / file, new / file, follow_symlinks=False)
