"""Adopt a shared environment, as a thin layer of the member's own on top of it."""

import datetime
import os
from pathlib import Path

from envkit.builder.pipeline import build, publish
from envkit.builder.prefix_lock import locked_prefix, require_writable_prefix
from envkit.builder.spec import spec_from_record
from envkit.builder.switch import Reason
from envkit.envs import catalog
from envkit.envs.prefix import PRIVATE, checked_name, require_short
from envkit.envs.record import RECORD, EnvRecord
from envkit.envs.state import state_of
from envkit.errors import EnvkitError
from envkit.keras.directory import link_if_absent
from envkit.progress import Progress
from envkit.projects.project import Project
from envkit.sites.node import require_supported_machine
from envkit.sites.profile import Site
from envkit.system.files import is_same_place, nearest_existing
from envkit.workflows.finish import configure_dask


def plan_adopt(path: Path, name: str | None, prefix: Path) -> EnvRecord:
    """Return the record of the layer that a member would get on the environment at a path."""
    require_supported_machine()
    base = shared_at(path)
    return layer_on(base, base.name if name is None else name, prefix)


def shared_at(path: Path) -> EnvRecord:
    """Return the shared environment at a path, or raise with why it cannot be adopted."""
    record = catalog.at_path(path)
    if record is None:
        if not os.access(nearest_existing(path / PRIVATE / RECORD), os.X_OK):
            hint = "Ask to be added to the group that owns it."
            raise EnvkitError(f"You cannot read {path}.", hint)
        hint = "Its maintainer can build it: envkit lab build"
        raise EnvkitError(f"The shared environment {path} is not there.", hint)
    if state_of(record) != "ready":
        hint = "Its maintainer can `envkit repair` it"
        raise EnvkitError(f"The shared environment {path} is {state_of(record)}.", hint)
    if not record.shared:
        raise EnvkitError(
            f"{path} was not built to be shared.",
            f"Its owner can share it as it is: envkit share {record.name}",
        )
    return record


def layer_on(base: EnvRecord, name: str, prefix: Path) -> EnvRecord:
    """Return the record of an empty layer on a shared environment."""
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
    """Return the member's layer if it exists. Raise if its name or its place is another's."""
    assert layer.base
    known = catalog.by_name(layer.name)
    if known and not catalog.is_here(known):
        # That record may be of another cluster's environment.
        known = None
    if known and is_same_place((known.base or known).path, layer.base.path):
        return known
    if known or os.path.lexists(layer.path):
        raise EnvkitError(
            f"There is already an environment {layer.name}, at {(known or layer).path}.",
            "Choose another --name, or remove that one.",
        )
    return None


def adopt(layer: EnvRecord, site: Site, progress: Progress, *, link_keras: bool) -> EnvRecord:
    """Build a layer, then set up Keras and Dask for it."""
    require_short(layer.layout, layer.name)
    require_writable_prefix(
        layer.layout, "Your layer needs a --prefix of your own, such as scratch."
    )
    with locked_prefix(layer.layout, progress) as workspace:
        # Another envkit may have adopted it while this one waited.
        if known := already_adopted(layer):
            return known
        assert layer.base
        spec = spec_from_record(layer, None, Project())
        built = build(spec, workspace, progress)
        publish(built, spec, Reason("adopt", str(layer.base.path)), progress)
    if link_keras:
        link_if_absent(layer.layout.keras, progress)
    configure_dask(built.record, site, progress)
    return built.record
