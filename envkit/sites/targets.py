"""Work out the nodes that an environment is for: from options, this machine, or the site."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu
from envkit.compat.platforms import ARM, Platform
from envkit.compat.verdict import Target
from envkit.compat.versions import numbers
from envkit.sites.node import glibc_version, read_driver
from envkit.sites.observations import NodeObservation, observations
from envkit.sites.profile import GpuKind, Site
from envkit.sites.survey import complete_by_survey


@dataclass(frozen=True)
class Nodes:
    """Holds the kinds of node that an environment must run on."""

    targets: tuple[Target, ...]
    """One for each kind of node."""
    are_the_sites: bool = False
    """Whether they come from the site's profile, and not from options or this machine."""

    @property
    def are_known(self) -> bool:
        """Tell whether anything is known of their GPUs or driver."""
        return self.targets[0].has_gpu_or_driver

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for each in self.targets for gpu in each.gpus]

    def on(self, platform: Platform) -> "Nodes":
        """Keep a site's Arm nodes, if it has both kinds and the platform is theirs."""
        arm = tuple(each for each in self.targets if any(gpu.has_arm_host for gpu in each.gpus))
        return replace(self, targets=arm) if arm and platform == ARM else self

    def targets_for(self, entry: Entry) -> tuple[Target, ...]:
        """Return the targets to judge an entry on."""
        # That a site has GPUs is nothing against a CPU build.
        if self.are_the_sites and not entry.is_gpu:
            return tuple(dict.fromkeys(Target(glibc=each.glibc) for each in self.targets))
        return self.targets


def nodes_for(requested: Target, site: Site, *, is_site_named: bool) -> Nodes:
    """Return the nodes that the options describe, else this one if it has GPUs, else the site's.

    `is_site_named` says that --site was given, which outweighs the GPUs of this machine.
    """
    here = Target(glibc=glibc_version())
    if requested.has_gpu_or_driver:
        return Nodes((with_seen_driver(requested, site).over(here),))
    if not is_site_named and (this_node := read_driver().target).gpus:
        return Nodes((requested.over(this_node),))
    targets = tuple(node.over(here) for node in gpu_nodes(site))
    if targets:
        return Nodes(targets, are_the_sites=True)
    return Nodes((requested.over(here),))


def oldest_glibc(nodes: Iterable[Target]) -> str | None:
    """Return the oldest glibc among some nodes and this one, where `create` proves its work."""
    known = filter(None, [glibc_version(), *(node.glibc for node in nodes)])
    return min(known, key=numbers, default=None)


def target_of(kind: GpuKind, seen: Iterable[NodeObservation]) -> Target:
    """Return the target for a kind of GPU: as the doctor saw it, else as the profile has it."""
    for observation in seen:
        if observation.kind == kind.label or observation.is_of(kind.gpu):
            return observation.target
    return Target((kind.gpu,), kind.driver)


def gpu_nodes(site: Site) -> tuple[Target, ...]:
    """Return one target for each kind of GPU that the site is known to have."""
    seen = observations(site)
    surveyed = complete_by_survey(site).partition
    # Partitions that a profile leaves out are seldom open to all.
    kinds = [kind for name in site.partition or surveyed for kind in surveyed[name].gpus]
    targets = [*(target_of(kind, seen) for kind in kinds), *(each.target for each in seen)]
    return tuple(dict.fromkeys(each for each in targets if each.gpus[0].architecture))


def with_seen_driver(requested: Target, site: Site) -> Target:
    """Complete a GPU that is named without a driver with the driver and glibc seen beside it."""
    if requested.driver or len(requested.gpus) != 1:
        return requested
    for observation in observations(site):
        if observation.is_of(requested.gpus[0]):
            return Target(requested.gpus, observation.driver, requested.glibc or observation.glibc)
    return requested
