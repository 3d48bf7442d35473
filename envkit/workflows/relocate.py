"""Copy, rename or share an environment as it is, with its packages and the user's files."""

import datetime
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from envkit.builder.handover import Predecessor
from envkit.builder.switch import Reason
from envkit.envs import catalog, home_copies
from envkit.envs.build import current_build
from envkit.envs.permissions import compat_key
from envkit.envs.prefix import checked_name
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.progress import Progress
from envkit.sites.node import require_supported_machine
from envkit.sites.storage import choose_prefix
from envkit.system.files import is_mine
from envkit.workflows.add import AddRequest, plan_add, spec_for_add
from envkit.workflows.preconditions import require_changeable, require_ready
from envkit.workflows.rebuild import rebuild, require_place, spec_for_lock, with_new_interpreter


def plan_copy(record: EnvRecord, name: str, prefix: str | None) -> EnvRecord:
    """Return the record of a private copy. Without `prefix`, it is beside one's own original."""
    require_supported_machine()
    require_ready(record)
    is_beside = prefix is None and is_mine(record.path) and not record.shared
    new = structs.replace(
        record,
        name=checked_name(name),
        prefix=record.prefix if is_beside else str(choose_prefix(prefix).path),
        created=datetime.datetime.now(datetime.UTC),
        compat_key=None,
    )
    _require_free_name(new, record)
    return new


def copy(record: EnvRecord, new: EnvRecord, progress: Progress) -> EnvRecord:
    """Make a second environment with the same packages, and copies of the user's files."""
    build = current_build(record)
    original = replace(Predecessor.of(build), stays=True)
    spec = replace(spec_for_lock(new, build.lock, progress), predecessor=original)
    return rebuild(record, spec, Reason("copy", f"of {record.path}"), progress).record


def plan_rename(record: EnvRecord, name: str) -> EnvRecord:
    """Return the record that an environment gets under a new name."""
    require_changeable(record)
    if record.shared:
        raise EnvkitError(
            f"{record.name} is shared, and its members' layers name it by its path.",
            f"Make another beside it: envkit copy {catalog.reference_to(record)} {name}",
        )
    new = structs.replace(record, name=checked_name(name))
    _require_free_name(new, record)
    return new


def rename(record: EnvRecord, new: EnvRecord, progress: Progress) -> EnvRecord:
    """Build an environment under a new name, with its history, and delete it under the old one."""
    build, old_copy = current_build(record), home_copies.copy_of(record)
    spec = replace(spec_for_lock(new, build.lock, progress), predecessor=Predecessor.of(build))
    renamed = rebuild(record, spec, Reason("rename", f"from {record.name}"), progress).record
    new_copy = home_copies.copy_of(renamed)
    if old_copy and new_copy:
        home_copies.forget(old_copy.directory, heir=new_copy.directory)
    return renamed


def plan_share(record: EnvRecord, prefix: str | None) -> EnvRecord:
    """Return the record that an environment gets when it is shared, perhaps on another prefix."""
    require_changeable(record)
    if record.base:
        raise EnvkitError(
            f"{record.name} is a layer on a shared environment.",
            f"Others can adopt that one: envkit adopt {record.base.path}",
        )
    place = Path(record.prefix) if prefix is None else choose_prefix(prefix).path
    new = structs.replace(record, prefix=str(place), compat_key=compat_key(record))
    if new.interpreter and not new.modules and not record.shared:
        new = with_new_interpreter(new)
    require_place(new, record)
    return new


def share(record: EnvRecord, new: EnvRecord, progress: Progress) -> EnvRecord:
    """Build an environment again so that the group can adopt it. pip's packages join its lock."""
    plan = plan_add(record, AddRequest())
    if plan.is_needed:
        spec = spec_for_add(replace(plan, record=new))
    else:
        spec = replace(
            spec_for_lock(new, plan.build.lock, progress), predecessor=Predecessor.of(plan.build)
        )
    if record.shared and spec.predecessor:
        # Members' layers name the old path.
        spec = replace(spec, predecessor=replace(spec.predecessor, stays=True))
    return rebuild(record, spec, Reason("share", "with the group"), progress).record


def _require_free_name(new: EnvRecord, old: EnvRecord) -> None:
    known = catalog.by_name(new.name)
    if known and catalog.is_here(known):
        raise EnvkitError(
            f"There is already an environment {new.name}, at {known.path}.",
            "Choose another name, or remove that one.",
        )
    require_place(new, old)
