"""Make a damaged or purged environment again from its lock, and keep the user's own files.

Scripts and binaries hold their build's path, so the new build is made at the very same one, with
the old one moved aside meanwhile. Every file then has the hash that it had.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from envkit.builder.pipeline import build
from envkit.builder.prefix_lock import locked_prefix, require_writable_prefix
from envkit.builder.spec import BuildSpec, spec_from_record
from envkit.envs.cuda_home import outdated_files
from envkit.envs.damage import Damage
from envkit.envs.damage import find_damage
from envkit.envs.permissions import GroupAccess, prepare_prefix
from envkit.envs.prefix import PRIVATE, disposable_marker, require_short
from envkit.envs.home_copies import lock_of_record
from envkit.envs.record import RECORD, EnvRecord, read_record, save_record_or_warn
from envkit.envs.user_files import save_edits, user_files
from envkit.errors import EnvkitError, UsageError
from envkit.inspection.interpreters import find_interpreter
from envkit.locks.bundle import lock_in
from envkit.progress import Progress
from envkit.projects.project import Project
from envkit.projects.requested import with_earlier_requests
from envkit.registries.workspace import Workspace
from envkit.sites.node import require_linux_x86_64
from envkit.sites.profile import Site
from envkit.sites.storage import choose_prefix
from envkit.system.files import is_mine, is_same_place, link_relatively, remove_tree, write_new
from envkit.workflows.adopt import layer_on, shared_at
from envkit.workflows.finish import restore_dask, restore_keras_link
from envkit.workflows.remove import remove_files

# While a build is moved aside, this file in it holds the name that it came from.
MOVED_FROM = f"{PRIVATE}/moved-from"


@dataclass(frozen=True)
class RepairPlan:
    """Says what is wrong with an environment, and the prefix on which it will be made again."""

    record: EnvRecord
    damage: Damage
    prefix: Path

    @property
    def is_moving(self) -> bool:
        return not is_same_place(self.prefix, self.record.prefix)

    @property
    def is_needed(self) -> bool:
        return bool(self.damage) or self.is_moving


@dataclass(frozen=True)
class RepairResult:
    """Describes a repaired environment."""

    record: EnvRecord
    saved: Path | None
    """The directory with copies of the files that had been altered."""


def plan_repair(record: EnvRecord, prefix: str | None = None) -> RepairPlan:
    """Hash every file of an environment to find its damage. `prefix` is one to move it to."""
    require_linux_x86_64()
    place = Path(record.prefix) if prefix is None else choose_prefix(prefix).path
    damage = find_damage(record, lock_of_record(record), thorough=True)
    damage.outdated = [file for file in outdated_files(record.path) if file not in damage.missing]
    if os.path.exists(record.path / MOVED_FROM):
        damage.altered.append(MOVED_FROM)
    try:
        read_record(record.path / PRIVATE)
    except UsageError:
        damage.missing.append(f"{PRIVATE}/{RECORD}")
    return RepairPlan(record, damage, place)


def repair(
    plan: RepairPlan, progress: Progress, bundle: Path | None = None, site: Site | None = None
) -> RepairResult:
    """Build an environment again from its lock, then restore what Keras and Dask need.

    `site` is for Dask's settings. By default it is the one that is recognised here.
    """
    record = plan.record
    spec = _repair_spec(plan, bundle, progress)
    new = spec.record
    if new.shared:
        prepare_prefix(new.layout, progress)
    with locked_prefix(new.layout, progress) as workspace:
        saved = save_edits(record, set(plan.damage.altered) - {MOVED_FROM}, new.layout)
        old = _old_build(record)
        if old and not plan.is_moving:
            new = _rebuild_in_place(spec, old, workspace, progress)
        else:
            built = build(replace(spec, previous_build=old), workspace, progress)
            link_relatively(new.path, built.directory)
            new = built.record
    save_record_or_warn(new, progress)
    if plan.is_moving:
        remove_files(record, progress)
    restore_dask(new, site, progress)
    restore_keras_link(new, progress)
    progress.say(f"Restored {new.name} at {new.path}")
    if saved:
        progress.warn(f"The files as they had been altered are kept in {saved}")
    return RepairResult(new, saved)


def _repair_spec(plan: RepairPlan, bundle: Path | None, progress: Progress) -> BuildSpec:
    """Describe the same build again, unless what it stood on has changed or is gone."""
    record = new = plan.record
    lock = lock_of_record(record)
    if bundle and lock_in(bundle).pypi != lock.pypi:
        raise UsageError(
            f"{bundle} does not have the packages of {record.name}.", "Export it anew."
        )
    if plan.is_moving:
        new = structs.replace(record, prefix=str(plan.prefix))
    _require_place(new, plan.is_moving)
    if record.base:
        layer = layer_on(shared_at(record.base.path), new.name, Path(new.prefix))
        if layer.compat_marker != record.compat_marker:
            # What the member added is resolved anew, for the new Python or framework.
            project = with_earlier_requests(Project(), lock)
            spec = spec_from_record(structs.replace(layer, created=record.created), None, project)
            return replace(spec, bundle=bundle, files_to_keep=user_files(record), verify_cache=True)
    elif new.interpreter and not new.modules and not os.path.exists(new.interpreter):
        access = GroupAccess.of(plan.prefix) if new.shared else None
        interpreter = find_interpreter(new.python, access)
        progress.say(f"{new.interpreter} is gone; taking {interpreter or 'one from conda-forge'}.")
        new = structs.replace(new, interpreter=str(interpreter) if interpreter else None)
    return replace(spec_from_record(new, lock, Project()), bundle=bundle, verify_cache=True)


def _require_place(record: EnvRecord, is_moving: bool) -> None:
    layout = record.layout
    if os.path.lexists(record.path) and (
        is_moving or not layout.build_of(record.name) or not is_mine(record.path)
    ):
        raise EnvkitError(f"{record.path} is not envkit's to replace.", "Choose another --prefix.")
    require_short(layout, record.name)
    require_writable_prefix(layout, "Repair it onto other storage, with --prefix.")


def _aside_path(build: Path) -> Path:
    """Return where a build waits while its own path is rebuilt, or the other way round.

    The mapping is its own inverse, so either name leads to the other after a kill between two
    steps.
    """
    return build.with_suffix(f".{int(build.suffix[1:], 16) ^ 0xFFFFFFFF:08x}")


def _old_build(record: EnvRecord) -> Path | None:
    """Find the environment's build, even if an interrupted repair left it moved aside."""
    linked = record.layout.build_of(record.name)
    if linked is None:
        return None
    return next((each for each in (linked, _aside_path(linked)) if each.is_dir()), None)


def _rebuild_in_place(
    spec: BuildSpec, old: Path, workspace: Workspace, progress: Progress
) -> EnvRecord:
    record = spec.record
    with _moved_aside(record, old) as (original, aside):
        built = build(replace(spec, previous_build=aside, directory=original), workspace, progress)
        record.layout.mark_disposable(aside)
        link_relatively(record.path, original)
    return built.record


@contextlib.contextmanager
def _moved_aside(record: EnvRecord, old: Path) -> Iterator[tuple[Path, Path]]:
    """Move a build aside and yield its two paths. Put it back if the body fails."""
    was_moved = (old / MOVED_FROM).exists() and (old / MOVED_FROM).read_text() != old.name
    original, aside = (_aside_path(old), old) if was_moved else (old, _aside_path(old))
    if not was_moved:
        write_new(original / MOVED_FROM, original.name)
        original.rename(aside)
    link_relatively(record.path, aside)
    try:
        yield original, aside
    except BaseException:
        if not record.layout.is_in_use(original):
            remove_tree(original)
            for each in (original, aside):
                disposable_marker(each).unlink(missing_ok=True)
            aside.rename(original)
            link_relatively(record.path, original)
            (original / MOVED_FROM).unlink()
        raise
