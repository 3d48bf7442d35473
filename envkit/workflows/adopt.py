"""Take up a shared environment, as a thin layer of the member's own on top of it."""

import datetime
import os
from pathlib import Path

from envkit.builder.pipeline import build
from envkit.builder.prefix_lock import locked_prefix, require_writable_prefix
from envkit.builder.spec import spec_from_record
from envkit.envs import catalog
from envkit.envs.prefix import PRIVATE, checked_name, require_short
from envkit.envs.record import RECORD, EnvRecord, save_record_or_warn
from envkit.errors import EnvkitError
from envkit.progress import Progress
from envkit.projects.project import Project
from envkit.system.files import is_same_place, link_relatively, nearest_existing


def shared_at(path: Path) -> EnvRecord:
    found = catalog.at_path(path)
    if found is None and not os.access(nearest_existing(path / PRIVATE / RECORD), os.X_OK):
        raise EnvkitError(f"You cannot read {path}.", "Ask to be added to the group that owns it.")
    if found is None or found.state != "ready":
        raise EnvkitError(
            f"The shared environment {path} is {found.state if found else 'not there'}.",
            f"Its maintainer can {'`envkit repair` it' if found else 'build it: envkit lab build'}",
        )
    if not found.shared:
        raise EnvkitError(
            f"{path} was not built to be shared.",
            "Its owner can create it again with --shared --force.",
        )
    return found


def layer_on(base: EnvRecord, name: str, prefix: Path) -> EnvRecord:
    return EnvRecord(
        version=base.version,
        name=checked_name(name),
        kind="target",
        prefix=str(prefix),
        created=datetime.datetime.now(datetime.UTC),
        python=base.python,
        interpreter=str(base.path / "bin/python"),
        requested=(),
        entry=base.entry,
        modules=base.modules,
        base=base,
    )


def already_adopted(layer: EnvRecord) -> EnvRecord | None:
    """Raises if its name or its place is another's."""
    assert layer.base
    known = catalog.by_name(layer.name)
    source = known and (known.base or known).path
    if source and is_same_place(source, layer.base.path):
        return known
    if known or os.path.lexists(layer.path):
        raise EnvkitError(
            f"There is already an environment {layer.name}, at {(known or layer).path}.",
            "Choose another --name, or remove that one.",
        )
    return None


def adopt(layer: EnvRecord, progress: Progress) -> EnvRecord:
    require_short(layer.layout, layer.name)
    require_writable_prefix(
        layer.layout, "Your layer needs a --prefix of your own, such as scratch."
    )
    with locked_prefix(layer.layout, progress) as workspace:
        # Another envkit may have adopted it while this one waited.
        if known := already_adopted(layer):
            return known
        built = build(spec_from_record(layer, None, Project()), workspace, progress)
        link_relatively(layer.path, built.directory)
        save_record_or_warn(built.record, progress)
    return built.record
