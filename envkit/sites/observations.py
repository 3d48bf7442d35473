"""Keep what the doctor saw on GPU nodes, for decisions on the login node."""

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
from envkit.compat.versions import numbers
from envkit.errors import UsageError
from envkit.sites.profile import Site
from envkit.sites.recognition import known_site, system_profile
from envkit.system.documents import as_json, read_document
from envkit.system.files import write_atomically

FORMAT_VERSION = 1
# Drivers get upgraded, and an old one on record would refuse entries that now run.
MAX_AGE_DAYS = 180


class NodeObservation(msgspec.Struct, frozen=True, kw_only=True):
    """Records the GPU, driver and glibc that the doctor found on a node."""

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
        """Return the node as a target to judge entries on."""
        return Target((Gpu(self.gpu, self.architecture),), self.driver, self.glibc)

    def is_of(self, gpu: Gpu) -> bool:
        """Tell whether the node's GPU is this model, or has this capability."""
        if gpu.architecture != self.architecture:
            return False
        return gpu.is_capability_only or gpu.name in (self.gpu, parse_gpu(self.gpu).name)


class NodeObservations(msgspec.Struct, frozen=True, kw_only=True):
    """Defines the file of observations."""

    version: int
    nodes: tuple[NodeObservation, ...]


def observations_path() -> Path:
    """Return the path of the file of observations, in the home."""
    return platformdirs.user_state_path("envkit") / "nodes.json"


def site_wide_path() -> Path | None:
    """Return the path of the administrator's observations, beside the system's profile."""
    profile = system_profile()
    return profile.with_name("nodes.json") if profile else None


def observations(site: Site) -> list[NodeObservation]:
    """List the recent observations of a site's nodes, newest first."""
    # A cluster that is not recognised may be any of those that the doctor ran on.
    oldest = datetime.date.today() - datetime.timedelta(MAX_AGE_DAYS)
    seen = [
        each
        for each in _read_observations(observations_path())
        if site.is_generic or each.site in (site.name, site.scheduler)
    ]
    shared, here = site_wide_path(), known_site()
    if shared and here and here.name == site.name:
        seen += _read_observations(shared)
    newest: dict[tuple[str, str], NodeObservation] = {}
    for each in sorted(seen, key=lambda each: each.date, reverse=True):
        newest.setdefault((each.site, each.gpu), each)
    return [each for each in newest.values() if each.date >= oldest]


def save_observations(new: Iterable[NodeObservation], path: Path) -> None:
    """Store observations, keeping only the newest for each site and GPU."""
    newest: dict[tuple[str, str], NodeObservation] = {}
    earlier = _read_observations(path)
    # Where nodes differ, a job may land on the one with the oldest driver.
    for each in (*sorted(new, key=lambda each: numbers(each.driver or "0")), *earlier):
        newest.setdefault((each.site, each.gpu), each)
    document = NodeObservations(version=FORMAT_VERSION, nodes=tuple(newest.values()))
    if set(document.nodes) != set(earlier):
        write_atomically(path, as_json(document))


def _read_observations(path: Path) -> tuple[NodeObservation, ...]:
    # The doctor's next job writes it anew, so a damaged file must not stop `create`.
    with contextlib.suppress(UsageError):
        if os.path.exists(path):
            return read_document(path, NodeObservations, newest=FORMAT_VERSION).nodes
    return ()
