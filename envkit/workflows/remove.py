"""Delete an environment, or a prefix's caches."""

import os
from collections import Counter
from pathlib import Path

from envkit.activation.modulefile import is_published, module_link
from envkit.builder.prefix_lock import locked_prefix
from envkit.envs.prefix import Prefix
from envkit.envs.record import LOCK, RECORD, EnvRecord, read_record, records_directory
from envkit.errors import EnvkitError, UsageError
from envkit.progress import Progress
from envkit.sites.storage import require_writable
from envkit.system.files import is_mine, remove_tree, walk

# The driver's cache of compiled kernels stays: jobs use it, and it is slow to fill.
CACHES = ("bytecode", "complete", "conda", "pip", "uv")


def remove(record: EnvRecord, progress: Progress) -> bool:
    """False if something that envkit did not make was at its path, and only the record went."""
    directory = records_directory() / record.name
    is_remembered = _remembers(directory, record)
    if is_remembered:
        require_writable(directory, "Run it where your home is writable, usually the login node.")
    is_gone = remove_files(record, progress)
    if is_remembered:
        for name in (RECORD, LOCK):
            (directory / name).unlink(missing_ok=True)
        if not any(directory.iterdir()):
            directory.rmdir()
    return is_gone


def remove_files(record: EnvRecord, progress: Progress) -> bool:
    if not os.path.lexists(record.path):
        return True
    if not record.layout.build_of(record.name):
        progress.warn(f"{record.path} is no longer the link that envkit made; it was left alone.")
        return False
    if not is_mine(record.path):
        raise EnvkitError(f"{record.path} belongs to another user.", "Ask them to remove it.")
    with locked_prefix(record.layout, progress):
        if build := record.layout.build_of(record.name):
            record.layout.mark_disposable(build)
            record.path.unlink()
        record.layout.release_retired(record.name)
        if is_published(record):
            module_link(record).unlink()
    return True


def clean(prefix: Prefix, progress: Progress, *, dry_run: bool) -> int:
    """Returns the bytes freed. Environments hold their own links to the files that they use."""
    caches = [prefix.cache / name for name in CACHES]
    marked = [*prefix.disposable_builds(), *prefix.retired_builds()]
    abandoned = [build for build in marked if not prefix.is_in_use(build)]
    size = _bytes_only_in([*caches, *abandoned])
    if not dry_run:
        with locked_prefix(prefix, progress):
            prefix.release_retired()
            for cache in caches:
                remove_tree(cache)
    return size


def _bytes_only_in(directories: list[Path]) -> int:
    links: Counter[int] = Counter()
    size = 0
    for directory in directories:
        for entry in walk(directory) if directory.is_dir() and not directory.is_symlink() else ():
            status = entry.stat(follow_symlinks=False)
            links[status.st_ino] += 1
            if entry.is_dir(follow_symlinks=False) or links[status.st_ino] == status.st_nlink:
                size += status.st_blocks * 512
    return size


def _remembers(directory: Path, record: EnvRecord) -> bool:
    """An environment named by its path may be a namesake of the one remembered."""
    try:
        return read_record(directory).path == record.path
    except UsageError:
        return directory.is_dir()
