"""Copy one directory's content into another without losing a file of either."""

import filecmp
import itertools
import os
import shutil
from pathlib import Path

from envkit.errors import EnvkitError
from envkit.system.files import is_same_place, walk


def size_of(directory: Path) -> tuple[int, int]:
    """Count the bytes and inodes under a directory."""
    sizes = [entry.stat(follow_symlinks=False).st_size for entry in walk(directory)]
    return sum(sizes), len(sizes)


def clashes(source: Path, destination: Path) -> list[Path]:
    """List where `merge` would put the destination's files aside. Raise if that breaks a link."""
    taken: list[Path] = []
    for entry in walk(source):
        original = Path(entry.path)
        copy = destination / original.relative_to(source)
        if any(copy.is_relative_to(each) for each in taken):
            continue
        if os.path.lexists(copy) and not _is_same(original, copy, source):
            taken.append(copy)
            if entry.is_symlink() and Path(os.path.realpath(original)).is_relative_to(
                os.path.realpath(copy)
            ):
                raise EnvkitError(
                    f"{original} links into {copy}, whose place it would take.",
                    "Remove that link, or choose another --prefix. Nothing was changed.",
                )
    return [_spare_name(path) for path in taken]


def merge(source: Path, destination: Path) -> list[Path]:
    """Copy a directory's content into another, and return the files that were put aside.

    Where both have a file of one name, the source's gets the name. Repeating this after an
    interruption finishes the job.
    """
    displaced = []
    destination.mkdir(parents=True, exist_ok=True, mode=source.stat().st_mode | 0o700)
    for entry in walk(source):
        original = Path(entry.path)
        copy = destination / original.relative_to(source)
        if _is_same(original, copy, source):
            continue
        if os.path.lexists(copy):
            displaced.append(copy.rename(_spare_name(copy)))
        if entry.is_symlink():
            copy.symlink_to(_link_target(original, source))
        elif entry.is_dir():
            copy.mkdir(mode=entry.stat().st_mode | 0o700)
        elif entry.is_file():
            _copy_file(original, copy)
        else:
            raise EnvkitError(f"{original} is not a file, a directory or a link.", "Move it away.")
    return displaced


def _spare_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.kept-{n}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _copy_file(original: Path, copy: Path) -> None:
    # The copy carries today's date, or a purge by age would take old data sets at once.
    draft = copy.with_name(".envkit-copying")
    draft.unlink(missing_ok=True)
    try:
        shutil.copy(original, draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)


def _is_same(original: Path, copy: Path, source: Path) -> bool:
    if original.is_symlink():
        # A link to the very place that it would be copied to must not displace what is there.
        points_there = os.path.exists(copy) and is_same_place(original, copy)
        return points_there or (
            copy.is_symlink() and copy.readlink() == _link_target(original, source)
        )
    if original.is_dir() and copy.is_dir() and not any(original.iterdir()):
        return True
    if copy.is_symlink() or not copy.exists():
        return False
    return copy.is_dir() if original.is_dir() else filecmp.cmp(original, copy, shallow=False)


def _link_target(link: Path, source: Path) -> Path:
    """Return what a link's copy must point to.

    A relative link that leads out of the directory would break in its new place.
    """
    target = link.readlink()
    reached = Path(os.path.normpath(link.parent / target))
    return target if reached.is_relative_to(source) else reached
