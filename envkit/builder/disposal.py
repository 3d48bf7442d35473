"""Delete builds. No other code does.

Only the files that the inventory proves to be envkit's are deleted. What is left is the user's:
it joins the environment's current build, or is set aside.
"""

import contextlib
import itertools
import os
import stat
from collections.abc import Set
from pathlib import Path

from envkit.builder.handover import data_among, move_data, new_aside_directory
from envkit.builder.staging import delete_unused, unpacked_copies
from envkit.envs.build import Build, read_build
from envkit.envs.inventory import take_inventory
from envkit.envs.manifest import is_cached_bytecode
from envkit.envs.prefix import PRIVATE, Mark, Prefix
from envkit.envs.record import RECORD, EnvRecord
from envkit.progress import Progress, some_of
from envkit.system.files import remove_tree
from envkit.system.round_trips import for_each
from envkit.system.trees import move


def delete_build(
    layout: Prefix,
    path: Path,
    progress: Progress,
    *,
    successor: Path | None,
    environment: EnvRecord | None = None,
) -> Path | None:
    """Delete a build that nothing uses, and return where the user's files were set aside.

    `environment` is the one whose current build it was. This needs no free space.
    """
    build = read_build(path, environment)
    inventory = take_inventory(path, build, thorough=True, successor=successor)
    ordered = sorted([*inventory.own, *inventory.duplicates], key=_deletion_order)
    for _, files in itertools.groupby(ordered, _deletion_order):
        for_each(_unlink, [path / file for file in files], path)
    for directory in reversed(inventory.directories):
        _remove_if_empty(path / directory)
    left = inventory.users_paths
    if successor and successor.is_dir():
        data = data_among(inventory.added, path, build)
        moved = set(data) - set(move_data(data, path, successor, forward=False))
        left = [each for each in left if each not in moved]
        if moved:
            progress.say(f"Moved {some_of(sorted(moved))} from an old build into {successor.stem}")
    _remove_if_empty(path)
    aside = None
    if path.exists():
        aside = new_aside_directory(layout, path.stem)
        aside.parent.mkdir(exist_ok=True)
        move(path, aside)
        progress.warn(
            f"Set aside what is not envkit's ({some_of(left or os.listdir(aside))}) in {aside}"
        )
    remove_tree(layout.leases(path))
    if build and build.record.packed:
        delete_unused(unpacked_copies(path.name))
    layout.unmark(path)
    return aside


def delete_outdated_copies(build: Build, newer: Set[str]) -> None:
    """Delete what a replaced build has passed on, at or under the paths that have `newer` forms."""

    def is_outdated(path: str) -> bool:
        return path in newer or any(str(parent) in newer for parent in Path(path).parents)

    inventory = take_inventory(build.path, build, thorough=False)
    bytecode = filter(is_cached_bytecode, inventory.own)
    for file in filter(is_outdated, [*inventory.duplicates, *bytecode]):
        _unlink(build.path / file)
    for directory in filter(is_outdated, reversed(inventory.directories)):
        _remove_if_empty(build.path / directory)


def sweep_abandoned(layout: Prefix, progress: Progress) -> None:
    """Delete the builds that failed or were interrupted before they became an environment."""
    for mark in (Mark.UNFINISHED, Mark.PENDING):
        for path in layout.marked(mark):
            # NFS keeps files that a process has open. The next sweep gets them.
            with contextlib.suppress(OSError):
                _sweep(layout, path, mark, progress)


def _sweep(layout: Prefix, path: Path, mark: Mark, progress: Progress) -> None:
    if layout.is_linked(path):
        layout.marker(path, mark).unlink()
    elif mark == Mark.PENDING:
        origin = layout.marker(path, mark).read_bytes()
        successor = Path(os.fsdecode(origin)) if origin else layout.build_of(path.stem)
        if not layout.retired_at(path):
            delete_build(layout, path, progress, successor=successor)
            return
        # A rollback to it was interrupted, and jobs may be using it.
        if successor and successor.is_dir():
            build = read_build(path)
            data = data_among(take_inventory(path, build, thorough=False).added, path, build)
            move_data(data, path, successor, forward=True)
        layout.marker(path, mark).unlink()
    elif os.path.exists(path / PRIVATE / RECORD):
        # An earlier envkit gave this mark to replaced builds too.
        layout.marker(path, mark).replace(layout.marker(path, Mark.RETIRED))
    else:
        # It has never been in use, and holds only links to files that others have.
        remove_tree(path)
        layout.unmark(path)


def _deletion_order(file: str) -> int:
    """Put each list of files after the files in it, so that an interrupted deletion can go on."""
    if file == "activate":
        return 0
    if os.path.dirname(file) == PRIVATE:
        return 3
    is_list = ".dist-info/" in file or "conda-meta/" in file
    return 2 if is_list else 1


def _unlink(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
        path.unlink()


def _remove_if_empty(directory: Path) -> None:
    with contextlib.suppress(OSError):
        directory.rmdir()
