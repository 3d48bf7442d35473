"""Make, mend and remove the ~/.keras link.

tf.keras up to 2.15 puts data sets in ~/.keras whatever KERAS_HOME says, and falls back to
/tmp/.keras when that is unwritable or dangling. So the variable alone is not enough.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from envkit.errors import EnvkitError
from envkit.keras.merge import clashes, merge, size_of
from envkit.progress import Progress, size_text
from envkit.sites.storage import require_room, require_writable
from envkit.system.files import point_link, remove_tree

WRITABLE_HOME = "Run it where your home directory is writable, usually the login node."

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
    leaving = current.path.with_name(".keras.envkit-leaving")
    if current.state == "linked" and current.target and not is_explicit:
        target = current.target
    is_in_place = current.target == Path(os.path.realpath(target))
    if not is_in_place and (_is_inside(target, current.path) or _is_inside(current.path, target)):
        raise EnvkitError(
            f"{target} and ~/.keras are the same directory, or one holds the other.",
            "Give a --prefix on scratch or group storage.",
        )
    sources = _sources(current, leaving, is_in_place=is_in_place)
    verb = "Copy" if current.state == "linked" and not is_in_place else "Move"
    actions = [_plan_transfer(verb, source, target) for source in sources]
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
    return KerasChange(actions, _move_and_link(current, sources, target, leaving, is_in_place))


def _sources(current: KerasDir, leaving: Path, *, is_in_place: bool) -> list[Path]:
    """List the directories whose files must reach the new target."""
    sources = []
    if current.state == "folder":
        sources.append(current.path)
    elif current.state == "linked" and current.target and not is_in_place:
        sources.append(current.target)
    # An interrupted run may have put ~/.keras aside.
    if leaving.is_dir():
        sources.append(leaving)
    return sources


def _move_and_link(
    current: KerasDir, sources: list[Path], target: Path, leaving: Path, is_in_place: bool
) -> list[Path]:
    """Merge the sources into the target and link to it. Return the files that were put aside."""
    if not sources:
        target.mkdir(parents=True, exist_ok=True)
    displaced = [path for source in sources for path in merge(source, target)]
    if current.state == "folder":
        remove_tree(leaving)
        current.path.rename(leaving)
    if not is_in_place:
        point_link(current.path, target)
    if leaving.is_dir():
        # Once more, for what a running job wrote while the first copy ran.
        displaced += merge(leaving, target)
        remove_tree(leaving)
    return displaced


def unlink(*, copy_back: bool, dry_run: bool) -> KerasChange:
    """Remove the link, after copying its target's files home if `copy_back`.

    The target stays as it is: environments and other people may be using it.
    """
    current = _require_usable(keras_dir())
    arriving = current.path.with_name(".keras.envkit-arriving")
    if current.state == "absent" and arriving.is_dir():
        if not dry_run:
            arriving.rename(current.path)
        return KerasChange(["Finish an interrupted `keras unlink`"])
    if not current.target:
        return KerasChange()
    require_writable(current.path.parent, WRITABLE_HOME)
    has_files = copy_back and current.state == "linked" and any(current.target.iterdir())
    actions = ["Remove the link ~/.keras"]
    if has_files:
        actions.append(_plan_transfer("Copy", current.target, current.path, arriving))
    if dry_run:
        return KerasChange(actions)
    remove_tree(arriving)
    if has_files:
        try:
            merge(current.target, arriving)
        except BaseException:
            remove_tree(arriving)
            raise
    current.path.unlink()
    if has_files:
        arriving.rename(current.path)
    return KerasChange(actions)


def _plan_transfer(verb: str, source: Path, destination: Path, staging: Path | None = None) -> str:
    """Check that there is room, and describe the step."""
    size, inodes = size_of(source)
    hint = "Free some space there."
    if staging:
        hint += " Or leave the files behind: --no-copy."
    require_room(staging or destination, size, inodes, hint)
    return f"{verb} {size_text(size)} from {source} to {destination}"


def _require_usable(current: KerasDir) -> KerasDir:
    if current.state == "other":
        raise EnvkitError(f"{current}, so it was left alone.", "Move it away, and try again.")
    return current


def _is_inside(path: Path, directory: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))
