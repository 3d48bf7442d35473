"""Make a damaged or purged environment again from its lock, and keep the user's own files.

Scripts and binaries hold their build's path, so the new build is made at the very same one, with
the old one moved aside meanwhile. Every file then has the sum that it had.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from envkit.builder.pipeline import BuildSpec, build
from envkit.builder.prefix_lock import locked_prefix, require_writable_prefix
from envkit.builder.spec import spec_from_record
from envkit.envs.cuda_home import outdated_files
from envkit.envs.manifest import Damage, find_damage
from envkit.envs.permissions import GroupAccess, prepare_prefix
from envkit.envs.prefix import PRIVATE, mark_of, require_short
from envkit.envs.record import RECORD, EnvRecord, lock_of_record, read_record, save_record_or_warn
from envkit.envs.user_files import save_edits, user_files
from envkit.errors import EnvkitError, UsageError
from envkit.inspection.interpreters import find_interpreter
from envkit.locks.bundle import lock_in
from envkit.progress import Progress
from envkit.projects.project import Project
from envkit.projects.readers.detect import keep_requested
from envkit.registries.workspace import Workspace
from envkit.system.files import is_mine, is_same_place, link_relatively, remove_tree, write_new
from envkit.workflows.adopt import layer_on, shared_at
from envkit.workflows.remove import remove_files

OWN_NAME = f"{PRIVATE}/moved-from"


@dataclass(frozen=True)
class Repaired:
    record: EnvRecord
    saved: Path | None
    """Where copies of the altered files are."""


def damage_of(record: EnvRecord) -> Damage:
    damage = find_damage(record, lock_of_record(record), thorough=True)
    damage.outdated = [f for f in outdated_files(record.path) if f not in damage.missing]
    if os.path.exists(record.path / OWN_NAME):
        damage.altered.append(OWN_NAME)
    try:
        read_record(record.path / PRIVATE)
    except UsageError:
        damage.missing.append(f"{PRIVATE}/{RECORD}")
    return damage


def repair(
    record: EnvRecord, damage: Damage, prefix: Path, bundle: Path | None, progress: Progress
) -> Repaired:
    lock = lock_of_record(record)
    if bundle and lock_in(bundle).pypi != lock.pypi:
        raise UsageError(
            f"{bundle} does not have the packages of {record.name}.", "Export it anew."
        )
    is_moving = not is_same_place(prefix, record.prefix)
    new = structs.replace(record, prefix=str(prefix) if is_moving else record.prefix)
    _require_place(new, is_moving)
    project, kept = Project(), None
    if record.base:
        fresh = layer_on(shared_at(record.base.path), new.name, Path(new.prefix))
        if fresh.compat_marker != record.compat_marker:
            # What the member added is resolved anew, for the new Python or framework.
            keep_requested(lock, project)
            new, kept = structs.replace(fresh, created=record.created), user_files(record)
    elif new.interpreter and not new.modules and not os.path.exists(new.interpreter):
        interpreter = find_interpreter(new.python, GroupAccess.of(prefix) if new.shared else None)
        progress.say(f"{new.interpreter} is gone; taking {interpreter or 'one from conda-forge'}.")
        new = structs.replace(new, interpreter=str(interpreter) if interpreter else None)
    spec = spec_from_record(new, lock if kept is None else None, project)
    spec = replace(spec, bundle=bundle, kept=kept, thorough=True)
    if new.shared:
        prepare_prefix(new.layout, progress)
    with locked_prefix(new.layout, progress) as workspace:
        saved = save_edits(record, set(damage.altered) - {OWN_NAME}, new.layout)
        old = _old_build(record)
        if old and not is_moving:
            new = _rebuild_in_place(spec, old, workspace, progress)
        else:
            built = build(replace(spec, predecessor=old), workspace, progress)
            link_relatively(new.path, built.directory)
            new = built.record
    save_record_or_warn(new, progress)
    if is_moving:
        remove_files(record, progress)
    return Repaired(new, saved)


def _require_place(record: EnvRecord, is_moving: bool) -> None:
    layout = record.layout
    if os.path.lexists(record.path) and (
        is_moving or not layout.build_of(record.name) or not is_mine(record.path)
    ):
        raise EnvkitError(f"{record.path} is not envkit's to replace.", "Choose another --prefix.")
    require_short(layout, record.name)
    require_writable_prefix(layout, "Repair it onto other storage, with --prefix.")


def _aside(build: Path) -> Path:
    """Each is the other's, so that either is found after a kill between two steps."""
    return build.with_suffix(f".{int(build.suffix[1:], 16) ^ 0xFFFFFFFF:08x}")


def _old_build(record: EnvRecord) -> Path | None:
    linked = record.layout.build_of(record.name)
    return (
        next((each for each in (linked, _aside(linked)) if each.is_dir()), None) if linked else None
    )


def _rebuild_in_place(
    spec: BuildSpec, old: Path, workspace: Workspace, progress: Progress
) -> EnvRecord:
    record = spec.record
    with _moved_aside(record, old) as (own, aside):
        built = build(replace(spec, predecessor=aside, directory=own), workspace, progress)
        record.layout.mark_disposable(aside)
        link_relatively(record.path, own)
    return built.record


@contextlib.contextmanager
def _moved_aside(record: EnvRecord, old: Path) -> Iterator[tuple[Path, Path]]:
    was_moved = (old / OWN_NAME).exists() and (old / OWN_NAME).read_text() != old.name
    own, aside = (_aside(old), old) if was_moved else (old, _aside(old))
    if not was_moved:
        write_new(own / OWN_NAME, own.name)
        own.rename(aside)
    link_relatively(record.path, aside)
    try:
        yield own, aside
    except BaseException:
        if not record.layout.is_in_use(own):
            remove_tree(own)
            for each in (own, aside):
                mark_of(each).unlink(missing_ok=True)
            aside.rename(own)
            link_relatively(record.path, own)
            (own / OWN_NAME).unlink()
        raise
