"""Make a checked build the environment, in one rename of its link.

A kill at any point leaves the old build or the new one as the environment, with the user's files.
"""

import contextlib
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envkit.activation.scripts import is_pinned
from envkit.builder.handover import (
    Handover,
    Predecessor,
    copy_paths,
    data_among,
    move_data,
    new_aside_directory,
    relocate_links,
    repoint_forwarding_links,
)
from envkit.envs import home_copies
from envkit.envs.build import Build, history_of
from envkit.envs.catalog import reference_to
from envkit.envs.history import Action, History, Revision, version_changes, write_history
from envkit.envs.inventory import forget_carried, is_forwarding_link, note_carried
from envkit.envs.kernels import kernels_naming
from envkit.envs.permissions import GroupAccess
from envkit.envs.prefix import PRIVATE, Mark
from envkit.envs.record import EnvRecord, write_record
from envkit.envs.relocation import Relocation
from envkit.envs.snapshots import prune_snapshots, save_snapshot
from envkit.envs.usage import UsageSurvey, release_ended_leases
from envkit.progress import Progress, some_of
from envkit.system.files import link_relatively, write_atomically


@dataclass(frozen=True)
class Reason:
    """Says what a switch is, for the environment's history."""

    action: Action
    summary: str
    files: Mapping[str, tuple[str, ...]] | None = None
    """The project files that it follows from now on. None leaves them as they are."""
    restored: Revision | None = None


def switch_to(
    new: Build, old: Predecessor | None, handover: Handover, reason: Reason, progress: Progress
) -> Path | None:
    """Point an environment's link to a build, and return where files were set aside."""
    record, layout = new.record, new.record.layout
    origin = os.fsencode(old.path) if old else b""
    write_atomically(layout.marker(new.path, Mark.PENDING), origin)
    if layout.marker(new.path, Mark.UNFINISHED).exists():
        write_record(new.path / PRIVATE, record)
        layout.marker(new.path, Mark.UNFINISHED).unlink()
    history = _write_history(new, old, reason)
    is_succession = old and not old.stays
    home = home_copies.directory_to_save_in(record.name, old.record if old else None)
    with contextlib.suppress(OSError):
        for build in filter(None, [new, old.build if old and is_succession else None]):
            save_snapshot(home, build.path, build.snapshot)

    aside = None
    if old and old.path.is_dir():
        if is_succession:
            _warn_of_unpinned_jobs(old, progress)
            _retire(old)
        _take_data(old, new, handover, handover.data)
        aside = _set_aside(old, new, handover, progress)
    forget_carried(new.path)
    link_relatively(record.path, new.path)
    layout.unmark(new.path)

    if old and is_succession and old.path.is_dir():
        # If this fails, the files are set aside when the old build is deleted.
        with contextlib.suppress(OSError):
            _finish_handover(old, new, handover)
    save_copy_or_warn(record, progress, home, history)
    _report_packages(record, handover, progress)
    if old and is_succession:
        _warn_of_what_keeps_the_old_build(old.path, record, progress)
    return aside


def save_copy_or_warn(
    record: EnvRecord,
    progress: Progress,
    directory: Path | None = None,
    history: History | None = None,
) -> None:
    """Save an environment's record in the home directory, or warn if that is full or read-only."""
    directory = directory or home_copies.directory_to_save_in(record.name, record)
    try:
        home_copies.save_copy(directory, record)
        if history:
            prune_snapshots(directory, history)
    except OSError as error:
        progress.warn(
            f"Cannot keep a record of it in your home directory ({error.strerror}). Until you "
            f"repeat this command with a writable home, name it by its path: {record.path}"
        )


def _report_packages(record: EnvRecord, handover: Handover, progress: Progress) -> None:
    """Name each change of pip's that the new build does not have."""
    for packages, fate in ((handover.lost, "is lost"), (handover.not_kept, "is not kept")):
        if packages:
            pins = " ".join(map(str, packages))
            progress.warn(
                f"What pip had installed {fate}: {pins}. If it came from the package index, this "
                f"brings it back: envkit add {reference_to(record)} {pins}"
            )
    if handover.restored:
        names = ", ".join(handover.restored)
        progress.warn(f"What pip had removed is back, as other packages need it: {names}")


def _warn_of_what_keeps_the_old_build(old: Path, record: EnvRecord, progress: Progress) -> None:
    if os.environ.get("ENVKIT_BUILD") == str(old):
        command = f"source {shlex.quote(str(record.path / 'activate'))}"
        progress.warn(f"This shell still uses the old build. To use the new one: {command}")
    for file in kernels_naming(old):
        progress.warn(
            f"A Jupyter kernel still starts the old build. For it to follow {record.name}, put "
            f"{record.path}/bin/python into {file}"
        )


def _write_history(new: Build, old: Predecessor | None, reason: Reason) -> History:
    history = History()
    if old and old.record and reason.action != "copy":
        history = history_of(old.record)
    history = history.extended(
        reason.action,
        reason.summary,
        new.path,
        versions=version_changes(old.build.lock, new.lock) if old and old.build else (),
        files=reason.files,
        restored=reason.restored,
    )
    write_history(new.path / PRIVATE, history)
    if new.record.shared:
        for file in (new.path / PRIVATE).glob("*.json"):
            GroupAccess.of(new.record.layout.path).admit(file)
    return history


def _retire(old: Predecessor) -> None:
    old.layout.marker(old.path, Mark.RETIRED).touch()
    release_ended_leases(old.layout, old.path)


def _warn_of_unpinned_jobs(old: Predecessor, progress: Progress) -> None:
    """Warn if something that an earlier envkit's script has activated will see the change."""
    if not os.path.exists(old.path / "activate") or is_pinned(old.path):
        return
    if use := UsageSurvey(old.layout, may_write=False).use_of(old.path):
        progress.warn(
            f"The old build is an earlier envkit's, whose jobs follow the change: {use.reason}."
        )


def _take_data(old: Predecessor, new: Build, handover: Handover, names: list[str]) -> None:
    """Move the user's data into the new build, or copy it where it cannot be moved."""
    left = names
    if not old.stays:
        left = move_data(names, old.path, new.path, forward=True)
    handover.aside += [name for name in left if os.path.lexists(new.path / name)]
    handover.carried += copy_paths(left, old.path, new.path, may_link=False)
    if old.record:
        relocation = Relocation(old.record, new.record.path)
        for name in names:
            relocate_links(new.path / name, relocation)


def _set_aside(old: Predecessor, new: Build, handover: Handover, progress: Progress) -> Path | None:
    if old.stays or not handover.aside:
        return None
    directory = new_aside_directory(new.record.layout, new.record.name)
    directory.mkdir(0o700, parents=True)
    handover.carried += copy_paths(handover.aside, old.path, directory, may_link=True)
    progress.warn(
        f"Set aside what the new build cannot take over ({some_of(handover.aside)}) in {directory}"
    )
    return directory


def _finish_handover(old: Predecessor, new: Build, handover: Handover) -> None:
    """Take the data that a job wrote during the switch, and note what has been passed on."""
    new_names = sorted(set(os.listdir(old.path)) - handover.seen)
    late = [
        name
        for name in data_among(new_names, old.path, old.build)
        if not is_forwarding_link(old.path / name)
    ]
    _take_data(old, new, handover, late)
    for build in [old.path, *old.layout.unlinked_builds(old.path.stem)]:
        repoint_forwarding_links(build, new.record.path)
    note_carried(old.path, handover.carried)
