"""Delete package caches, and builds that no environment links to."""

import os
from collections import Counter
from pathlib import Path

from envkit.builder.prefix_lock import locked_prefix
from envkit.envs import catalog
from envkit.envs.prefix import Prefix
from envkit.progress import Progress
from envkit.sites.storage import choose_prefix, default_prefixes
from envkit.system.files import remove_tree, walk

# The driver's cache of compiled kernels stays: jobs use it, and it is slow to fill.
CACHES = ("bytecode", "complete", "conda", "pip", "uv")


def clean(prefix: str | None, progress: Progress, *, dry_run: bool) -> dict[Path, int]:
    """Clean one prefix, or else every prefix of the user's. Return the bytes freed on each."""
    if prefix is None:
        prefixes = [Prefix(default.path) for default in default_prefixes()]
        prefixes += [record.layout for record in catalog.everything()]
    else:
        prefixes = [Prefix(choose_prefix(prefix).path)]
    return {
        each.path: _clean_prefix(each, progress, dry_run=dry_run)
        for each in dict.fromkeys(prefixes)
        if each.builds.is_dir() and os.access(each.builds, os.W_OK)
    }


def _clean_prefix(prefix: Prefix, progress: Progress, *, dry_run: bool) -> int:
    """Return the bytes freed. Environments hold hard links of their own to the cache's files."""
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
    """Count the bytes that deleting would free: those of files with no hard link elsewhere."""
    links: Counter[int] = Counter()
    size = 0
    for directory in directories:
        if not directory.is_dir() or directory.is_symlink():
            continue
        for entry in walk(directory):
            status = entry.stat(follow_symlinks=False)
            links[status.st_ino] += 1
            if entry.is_dir(follow_symlinks=False) or links[status.st_ino] == status.st_nlink:
                size += status.st_blocks * 512
    return size
