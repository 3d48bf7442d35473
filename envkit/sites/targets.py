"""The nodes that an environment is meant for: as told, as found here, or as the site has them."""

from collections.abc import Iterable
from dataclasses import dataclass

from envkit.compat.entry import Entry
from envkit.compat.verdict import Target
from envkit.sites.node import glibc_version, read_driver
from envkit.sites.observations import NodeObservation, observations
from envkit.sites.profile import GpuKind, Site
from envkit.sites.survey import surveyed


@dataclass(frozen=True)
class Nodes:
    targets: tuple[Target, ...]
    """One for each kind of node."""
    are_the_sites: bool = False

    @property
    def are_known(self) -> bool:
        return self.targets[0].has_gpu_or_driver

    def for_build(self, entry: Entry) -> tuple[Target, ...]:
        """That a site has GPUs is nothing against a CPU build."""
        if self.are_the_sites and not entry.is_gpu:
            return tuple(dict.fromkeys(Target(glibc=each.glibc) for each in self.targets))
        return self.targets


def nodes_for(told: Target, site: Site, *, is_site_named: bool) -> Nodes:
    """`is_site_named`: by a flag, which outweighs the GPUs of this machine."""
    here = Target(glibc=glibc_version())
    if told.has_gpu_or_driver:
        return Nodes((with_seen_driver(told, site).over(here),))
    if not is_site_named and (own := read_driver().target).gpus:
        return Nodes((told.over(own),))
    targets = tuple(node.over(here) for node in gpu_nodes(site))
    return Nodes(targets, are_the_sites=True) if targets else Nodes((told.over(here),))


def target_of(kind: GpuKind, seen: Iterable[NodeObservation]) -> Target:
    found = (each.target for each in seen if each.kind == kind.label or each.is_of(kind.gpu))
    return next(found, Target((kind.gpu,), kind.driver))


def gpu_nodes(site: Site) -> tuple[Target, ...]:
    """One target for each kind of GPU that the site is known to have."""
    seen = observations(site)
    kinds = (site if site.partition else surveyed(site)).gpu_kinds
    targets = [*(target_of(kind, seen) for kind in kinds), *(each.target for each in seen)]
    return tuple(dict.fromkeys(each for each in targets if each.gpus[0].architecture))


def with_seen_driver(told: Target, site: Site) -> Target:
    """For a GPU named without its driver: the driver and glibc that it was seen with."""
    if told.driver or len(told.gpus) != 1:
        return told
    seen = next((each for each in observations(site) if each.is_of(told.gpus[0])), None)
    return Target(told.gpus, seen.driver, told.glibc or seen.glibc) if seen else told
