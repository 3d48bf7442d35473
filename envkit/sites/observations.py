"""What the doctor saw on GPU nodes, kept for decisions on the login node."""

import contextlib
import datetime
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
import platformdirs

from envkit.compat.entry import Dotted
from envkit.compat.gpus import Gpu, parse_gpu
from envkit.compat.verdict import Target
from envkit.errors import UsageError
from envkit.sites.profile import Site
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically

FORMAT_VERSION = 1
# Drivers get upgraded, and an old one on record would refuse entries that now run.
KEPT_DAYS = 180


class NodeObservation(msgspec.Struct, frozen=True, kw_only=True):
    site: str
    kind: str | None
    """The label of the kind of GPU that the job asked for."""
    host: str
    date: datetime.date
    gpu: str
    architecture: int
    driver: Dotted | None
    glibc: Dotted | None

    @property
    def target(self) -> Target:
        return Target((Gpu(self.gpu, self.architecture),), self.driver, self.glibc)

    def is_of(self, gpu: Gpu) -> bool:
        return gpu.architecture == self.architecture and (
            gpu.name.startswith("capability") or gpu.name in (self.gpu, parse_gpu(self.gpu).name)
        )


class NodeObservations(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    nodes: tuple[NodeObservation, ...]


def observations_path() -> Path:
    return platformdirs.user_state_path("envkit") / "nodes.json"


def observations(site: Site) -> list[NodeObservation]:
    """Newest first. A cluster that is not recognised may be any of those visited."""
    oldest = datetime.date.today() - datetime.timedelta(KEPT_DAYS)
    return [
        each
        for each in _stored()
        if each.date >= oldest and (site.is_generic or each.site in (site.name, site.scheduler))
    ]


def save_observations(new: Iterable[NodeObservation]) -> None:
    newest: dict[tuple[str, str], NodeObservation] = {}
    for each in (*new, *_stored()):
        newest.setdefault((each.site, each.gpu), each)
    document = NodeObservations(version=FORMAT_VERSION, nodes=tuple(newest.values()))
    if set(document.nodes) != set(_stored()):
        write_atomically(observations_path(), as_json(document))


def _stored() -> tuple[NodeObservation, ...]:
    # The next visit writes it anew, so a damaged file must not stop `create`.
    with contextlib.suppress(UsageError):
        if os.path.exists(observations_path()):
            return read_document(observations_path(), NodeObservations, newest=FORMAT_VERSION).nodes
    return ()
