"""Give a recorded environment a new build of a lock, at its own path or at another.

`repair`, `rollback`, `copy`, `rename` and `share` all come down to this. A build holds its own
path, so none is ever changed or moved: jobs go on using the old one.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from envkit.builder.pipeline import BuildResult, build_working, publish
from envkit.builder.prefix_lock import locked_for_building, require_writable_prefix
from envkit.builder.spec import BuildSpec, spec_from_record
from envkit.builder.switch import Reason
from envkit.envs.permissions import GroupAccess, prepare_prefix
from envkit.envs.prefix import require_short
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError
from envkit.inspection.interpreters import find_interpreter
from envkit.locks.lock import Lock
from envkit.planning.disk_estimate import staging_for_record
from envkit.progress import Progress
from envkit.projects.project import Project
from envkit.projects.requested import with_earlier_requests
from envkit.sites.profile import Site
from envkit.system.files import is_mine, is_same_place
from envkit.workflows.adopt import layer_on, shared_at
from envkit.workflows.finish import restore_dask, restore_keras_link
from envkit.workflows.remove import leave_old_place


@dataclass(frozen=True)
class Rebuilt:
    """Describes an environment with a new build."""

    built: BuildResult
    set_aside: Path | None
    """The directory with the user's files that the new build could not take over."""

    @property
    def record(self) -> EnvRecord:
        return self.built.record


def spec_for_lock(record: EnvRecord, lock: Lock, progress: Progress) -> BuildSpec:
    """Describe a build of a lock, on a new base or Python if the old one has changed or is gone."""
    if record.base:
        layer = layer_on(shared_at(record.base.path), record.name, Path(record.prefix))
        if layer.compat_marker != record.compat_marker:
            # What the member added is resolved anew, for the new Python or framework.
            project = with_earlier_requests(Project(), lock)
            return spec_from_record(structs.replace(layer, created=record.created), None, project)
    elif record.interpreter and not record.modules and not os.path.exists(record.interpreter):
        gone, record = record.interpreter, with_new_interpreter(record)
        progress.say(f"{gone} is gone; taking {record.interpreter or 'one from conda-forge'}.")
    return spec_from_record(record, lock, Project())


def with_new_interpreter(record: EnvRecord) -> EnvRecord:
    """Choose again among this machine's Pythons, of those that the environment's users can run."""
    access = GroupAccess.of(Path(record.prefix)) if record.shared else None
    interpreter = find_interpreter(record.python, access)
    return structs.replace(record, interpreter=str(interpreter) if interpreter else None)


def is_elsewhere(new: EnvRecord, old: EnvRecord) -> bool:
    """Tell whether two records are for different paths."""
    return new.name != old.name or not is_same_place(new.prefix, old.prefix)


def require_place(new: EnvRecord, old: EnvRecord) -> None:
    """Raise unless the path of `new` is free, or is that of `old` and the user's to change."""
    layout = new.layout
    if os.path.lexists(new.path) and (
        is_elsewhere(new, old) or not layout.build_of(new.name) or not is_mine(new.path)
    ):
        raise EnvkitError(f"{new.path} is not envkit's to replace.", "Choose another --prefix.")
    require_short(layout, new.name)
    require_writable_prefix(layout, "Choose other storage, with --prefix.")


def rebuild(
    old: EnvRecord, spec: BuildSpec, reason: Reason, progress: Progress, site: Site | None = None
) -> Rebuilt:
    """Build a spec and switch to it, then restore what Keras and Dask need.

    `site` is for Dask's settings. By default it is the one that is recognised here.
    """
    new, predecessor = spec.record, spec.predecessor
    assert predecessor
    require_place(new, old)
    if new.shared:
        prepare_prefix(new.layout, progress)
    with locked_for_building(new.layout, progress, staging_for_record(new)) as workspace:
        require_place(new, old)
        require_unchanged_build(old, predecessor.path)
        built = build_working(spec, workspace, progress)
        set_aside = publish(built, spec, reason, progress)
    if is_elsewhere(new, old) and not predecessor.stays:
        leave_old_place(old, built.record, progress)
    restore_dask(built.record, site, progress)
    restore_keras_link(built.record, progress)
    return Rebuilt(built, set_aside)


def require_unchanged_build(record: EnvRecord, build: Path) -> None:
    """Raise if another envkit has given an environment a new build while this one waited."""
    linked = record.layout.build_of(record.name)
    if linked and linked.is_dir() and linked != build:
        raise EnvkitError(
            f"Another envkit has changed {record.name} meanwhile.", "Run the same command again."
        )
