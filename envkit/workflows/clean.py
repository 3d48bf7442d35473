"""Delete package caches, and the builds that nothing uses any more."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from envkit.builder.prefix_lock import locked_for_deleting
from envkit.builder.retired import Freed, free_builds
from envkit.builder.staging import abandoned_stagings, delete_unused, unpacked_copies
from envkit.envs import catalog
from envkit.envs.build import current_build_path
from envkit.envs.prefix import Mark, Prefix
from envkit.envs.record import EnvRecord
from envkit.envs.usage import Use
from envkit.progress import Progress
from envkit.sites.storage import choose_prefix, default_prefixes
from envkit.system.files import is_mine, is_same_place
from envkit.system.round_trips import for_each, list_tree, remove_large_tree

# The driver's cache of compiled kernels stays: jobs use it, and it is slow to fill.
CACHES = ("bytecode", "complete", "conda", "pip", "uv")


@dataclass(frozen=True)
class Cleaning:
    """Tells what `clean` did on one prefix."""

    prefix: Path
    freed_bytes: int
    kept: dict[Path, Use]
    set_aside: list[Path]
    """The directories of the user's own files that are on the prefix, from now or before."""


def prefixes_to_clean(prefix: str | None) -> list[Prefix]:
    """List one prefix, or else every prefix of the user's."""
    if prefix is None:
        prefixes = [Prefix(default.path) for default in default_prefixes()]
        prefixes += [record.layout for record in catalog.everything()]
    else:
        prefixes = [Prefix(choose_prefix(prefix).path)]
    return [
        each
        for each in dict.fromkeys(prefixes)
        if each.builds.is_dir() and os.access(each.builds, os.W_OK)
    ]


def set_aside_on(prefix: Prefix) -> list[Path]:
    """List this user's directories of files that were set aside."""
    return sorted(filter(is_mine, prefix.set_aside.glob("*-????????-??????*")))


def clean(
    prefix: Prefix, progress: Progress, *, dry_run: bool, force: bool, also_delete: list[Path]
) -> Cleaning:
    """Clean a prefix. `also_delete` are directories of `set_aside_on` that the user gave up."""
    # Environments hold hard links of their own to the cache's files.
    doomed = [*(prefix.cache / name for name in CACHES), *also_delete]
    abandoned = [each for each in prefix.marked(Mark.UNFINISHED) if not prefix.is_linked(each)]
    freed = _free(prefix, progress, dry_run=True, force=force)
    on_this_node = abandoned_stagings()
    on_this_node += [each for each in unpacked_copies() if (prefix.builds / each.name).exists()]
    size = _bytes_only_in([*dict.fromkeys([*doomed, *abandoned, *freed.deleted])])
    if not dry_run:
        with locked_for_deleting(prefix, progress):
            for directory in doomed:
                remove_large_tree(directory)
            delete_unused(on_this_node)
            freed = _free(prefix, progress, dry_run=False, force=force)
            for build in prefix.marked(Mark.RETIRED):
                if not os.path.lexists(build):
                    prefix.unmark(build)
    remaining = [each for each in set_aside_on(prefix) if each not in also_delete]
    return Cleaning(prefix.path, size, freed.kept, remaining)


def _free(prefix: Prefix, progress: Progress, *, dry_run: bool, force: bool) -> Freed:
    unlinked = prefix.unlinked_builds()
    awaiting_repair = {
        build: _needs_repair(record)
        for record in catalog.everything()
        if is_same_place(record.prefix, prefix.path) and (build := current_build_path(record))
        if build in unlinked
    }
    builds = [each for each in unlinked if each not in awaiting_repair]
    freed = free_builds(prefix, builds, progress, force=force, dry_run=dry_run)
    freed.kept |= awaiting_repair
    return freed


def _needs_repair(record: EnvRecord) -> Use:
    reason = f"it is {record.name}'s, which has lost its link and needs `envkit repair`"
    return Use(reason, is_certain=True)


def _bytes_only_in(directories: list[Path]) -> int:
    """Count the bytes that deleting would free: those of files with no hard link elsewhere."""
    links: Counter[int] = Counter()
    size = 0
    for directory in directories:
        if not directory.is_dir() or directory.is_symlink():
            continue
        entries = list_tree(directory)
        for entry, status in zip(entries, for_each(os.lstat, entries, directory), strict=True):
            links[status.st_ino] += 1
            if entry.is_dir(follow_symlinks=False) or links[status.st_ino] == status.st_nlink:
                size += status.st_blocks * 512
    return size
