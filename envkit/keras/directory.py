"""Make, mend and remove the ~/.keras link.

tf.keras up to 2.15 puts data sets in ~/.keras whatever KERAS_HOME says, and falls back to
/tmp/.keras when that is unwritable or dangling. So the variable alone is not enough.
"""

import itertools
import os
import stat
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from envkit.errors import EnvkitError
from envkit.keras.merge import Merge, clashes, paths_in_use, size_of
from envkit.keras.privacy import is_more_private_than_usual
from envkit.progress import Progress, size_text
from envkit.sites.storage import require_room, require_writable
from envkit.system.files import nearest_existing, remove_tree

WRITABLE_HOME = "Run it where your home directory is writable, usually the login node."
# ~/.keras has this name from the moment that the link takes its place until it is empty.
LEAVING = ".keras.envkit-leaving"

State = Literal["absent", "folder", "linked", "dangling", "other"]


@dataclass(frozen=True)
class KerasDir:
    """Tells what ~/.keras is now."""

    path: Path
    state: State
    target: Path | None = None

    def __str__(self) -> str:
        return {
            "absent": "~/.keras does not exist",
            "folder": "~/.keras is a directory in your home",
            "linked": f"~/.keras links to {self.target}",
            "dangling": f"~/.keras links to {self.target}, which is gone",
            "other": "~/.keras is neither a directory nor a link to one",
        }[self.state]


@dataclass(frozen=True)
class KerasChange:
    """Lists what was done to ~/.keras, and the files that were put aside.

    `actions` are in the imperative, so that they serve for a dry run too.
    """

    actions: list[str] = field(default_factory=list)
    displaced: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """What stays in the home for now, as a program may still be using it."""
    warnings: list[str] = field(default_factory=list)


def keras_dir() -> KerasDir:
    """Look at ~/.keras."""
    path = Path.home() / ".keras"
    if os.path.exists(path) and not os.path.isdir(path):
        return KerasDir(path, "other")
    if os.path.islink(path):
        target = Path(os.path.realpath(path))
        return KerasDir(path, "linked" if os.path.isdir(path) else "dangling", target)
    return KerasDir(path, "folder" if os.path.isdir(path) else "absent")


def link_if_absent(target: Path, progress: Progress) -> None:
    """Link ~/.keras to a target if it does not exist yet, and report its state either way."""
    current = keras_dir()
    if current.state == "linked":
        progress.say(f"{current}.")
        return
    if current.state != "absent" or _is_inside(target, current.path):
        effect = "mends it" if current.state == "dangling" else "moves it off your home"
        progress.warn(f"{current}, and was left alone. `envkit keras link` {effect}.")
        return
    try:
        target.mkdir(parents=True, exist_ok=True)
        current.path.symlink_to(target)
    except OSError as error:
        progress.warn(f"Cannot link ~/.keras ({error.strerror}). Later, run `envkit keras link`.")
    else:
        progress.say(f"Linked ~/.keras to {target}.")


def link(target: Path, *, is_explicit: bool, dry_run: bool) -> KerasChange:
    """Move ~/.keras to a target, and leave a link in its place.

    A working link to another directory is moved too only if the user named the target
    (`is_explicit`).
    """
    current = _require_usable(keras_dir())
    if current.state == "linked" and current.target and not is_explicit:
        target = current.target
    is_in_place = current.target == Path(os.path.realpath(target))
    if not is_in_place and (_is_inside(target, current.path) or _is_inside(current.path, target)):
        raise EnvkitError(
            f"{target} and ~/.keras are the same directory, or one holds the other.",
            "Give a --prefix on scratch or group storage.",
        )
    moved, copied = _leftovers(), []
    if current.state == "folder":
        moved.append(current.path)
    elif current.state == "linked" and current.target and not is_in_place:
        copied.append(current.target)
    sources = [*moved, *copied]
    actions = [_plan_move(source, target) for source in moved]
    actions += [_plan_copy(source, target, "Free some space there.") for source in copied]
    if not target.is_dir():
        actions.append(f"Make {target}")
    if not is_in_place:
        actions.append(f"Link ~/.keras to {target}")
    if sources or not is_in_place:
        require_writable(current.path.parent, WRITABLE_HOME)
    require_writable(target, "Give a --prefix of your own.")
    expected = [path for source in sources for path in clashes(source, target)]
    if dry_run:
        return KerasChange(actions, expected)
    return replace(_transfer(current, target, copied, is_in_place=is_in_place), actions=actions)


def _transfer(
    current: KerasDir, target: Path, copied: list[Path], *, is_in_place: bool
) -> KerasChange:
    """Bring all files to the target, and link to it. The directories in `copied` keep theirs."""
    merge, warnings = Merge(target), []
    for leftover in _leftovers():
        merge.move(leftover)
    if current.state == "folder":
        # Jobs see a whole ~/.keras throughout: the old one, and then the new one.
        merge.copy(current.path, may_link=True)
    for source in copied:
        merge.copy(source, may_link=False)
        warnings += _open_file_warnings(source)
    target.mkdir(parents=True, exist_ok=True)
    if not is_in_place:
        for leftover in _switch_to_link(current.path, target):
            merge.move(leftover)
    return KerasChange([], merge.displaced, merge.kept, [*warnings, *_warnings_of(merge)])


def _leftovers() -> list[Path]:
    """List the former ~/.keras directories that an earlier run did not empty."""
    found = Path.home().glob(f"{LEAVING}*")
    return sorted(path for path in found if path.is_dir() and not path.is_symlink())


def _switch_to_link(path: Path, target: Path) -> list[Path]:
    """Put a link at a path, and return the new names of the directories that were there."""
    # It is made first, as a full home must not be left with no ~/.keras at all.
    draft = path.with_name(".keras.envkit-link")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    names = (path.with_name(f"{LEAVING}-{n}" if n else LEAVING) for n in itertools.count())
    free_names = (name for name in names if not os.path.lexists(name))
    put_aside = []
    try:
        while True:
            try:
                draft.replace(path)
            except IsADirectoryError:
                # This can recur: any import of Keras makes the directory again.
                put_aside.append(path.rename(next(free_names)))
            else:
                return put_aside
    finally:
        draft.unlink(missing_ok=True)


def _warnings_of(merge: Merge) -> list[str]:
    warnings = []
    if merge.closed:
        mode = stat.S_IMODE(merge.closed[0].stat().st_mode)
        warnings.append(
            f"{_first_of(merge.closed)} was open to more users than your files were. "
            f"Its mode is now {mode:04o}."
        )
    if merge.kept:
        warnings.append(
            f"{_first_of(merge.kept)} is kept, as it is in use or was written in the last minute. "
            "What is written to it from now on is not in ~/.keras until you run "
            "`envkit keras link` again, once the program has ended."
        )
    return warnings


def _open_file_warnings(source: Path) -> list[str]:
    if in_use := paths_in_use(source):
        return [f"{_first_of(in_use)} is in use. What is written to it from now on stays there."]
    return []


def _first_of(paths: list[Path]) -> str:
    return f"{paths[0]} (and {len(paths) - 1} more)" if paths[1:] else str(paths[0])


def unlink(*, copy_back: bool, dry_run: bool) -> KerasChange:
    """Remove the link, after copying its target's files home if `copy_back`.

    The target stays as it is: environments and other people may be using it.
    """
    current = _require_usable(keras_dir())
    arriving = current.path.with_name(".keras.envkit-arriving")
    if current.state in ("absent", "folder") and arriving.is_dir():
        warnings = [] if dry_run else _move_in(arriving, current.path)
        return KerasChange(["Finish an interrupted `keras unlink`"], warnings=warnings)
    if not current.target:
        return KerasChange()
    require_writable(current.path.parent, WRITABLE_HOME)
    is_copied = copy_back and current.state == "linked" and _is_worth_copying(current.target)
    actions = ["Remove the link ~/.keras"]
    warnings = [
        f"{each} has files that `envkit keras link` has not moved." for each in _leftovers()
    ]
    if is_copied:
        hint = "Free some space there. Or leave the files behind: --no-copy."
        actions.append(_plan_copy(current.target, current.path, hint, staging=arriving))
        warnings += _open_file_warnings(current.target)
    if dry_run:
        return KerasChange(actions, warnings=warnings)
    remove_tree(arriving)
    if is_copied:
        try:
            Merge(arriving).copy(current.target, may_link=False)
        except BaseException:
            remove_tree(arriving)
            raise
    current.path.unlink()
    if is_copied:
        warnings += _move_in(arriving, current.path)
    return KerasChange(actions, warnings=warnings)


def _is_worth_copying(directory: Path) -> bool:
    return any(directory.iterdir()) or is_more_private_than_usual(directory)


def _move_in(arriving: Path, path: Path) -> list[str]:
    """Give a finished copy its name, or merge it into a directory that Keras has made since.

    Return a warning for each file of that directory that was put aside.
    """
    if not os.path.isdir(path):
        arriving.rename(path)
        return []
    merge = Merge(path)
    merge.move(arriving)
    return [f"The prefix had a file of the same name. Yours is {each}" for each in merge.displaced]


def _plan_move(source: Path, destination: Path) -> str:
    """Check that there is room, of which none is needed within a file system. Describe the step."""
    size, inodes = size_of(source)
    if source.stat().st_dev != nearest_existing(destination).stat().st_dev:
        require_room(destination, size, inodes, "Free some space there.")
    return f"Move {size_text(size)} from {source} to {destination}"


def _plan_copy(source: Path, destination: Path, hint: str, staging: Path | None = None) -> str:
    """Check that there is room, and describe the step."""
    size, inodes = size_of(source)
    require_room(staging or destination, size, inodes, hint)
    return f"Copy {size_text(size)} from {source} to {destination}"


def _require_usable(current: KerasDir) -> KerasDir:
    if current.state == "other":
        raise EnvkitError(f"{current}, so it was left alone.", "Move it away, and try again.")
    return current


def _is_inside(path: Path, directory: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))
