"""Correct and complete a profile from what the scheduler here reports, which outranks it."""

import functools
from collections.abc import Sequence

from msgspec import structs

from envkit.sites.profile import GpuKind, Jobs, Partition, Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.inventory import NodeGroup, Survey

# Whether to ask for a capability or a partition is a site's custom, which its profile knows.
_CUSTOMS = ("capability_resource", "gpu_partition", "cpu_partition")
RESOURCE_KEYS = (
    *("gpu_resource", "gpu_type_resource", "capability_resource"),
    *("memory_resource", "parallel_environment"),
)


def complete_by_survey(site: Site) -> Site:
    """Return a profile as the scheduler corrects it, or as it is if no scheduler answers."""
    survey = survey_of(site)
    if survey is None:
        return site
    partitions = {name: _corrected(name, each, survey) for name, each in site.partition.items()}
    for name, reported in survey.partitions.items():
        if name not in partitions and (reported.gpus or not site.partition):
            partitions[name] = with_customs(site, name, reported)
    return structs.replace(site, partition=partitions, jobs=_corrected_rules(site, survey))


def is_gone(site: Site, name: str | None) -> bool:
    """Tell whether scripts name a partition of the profile's that the scheduler does not offer."""
    partition, survey = site.partition.get(name or ""), survey_of(site)
    if partition is None or partition.implied or SCHEDULERS[site.scheduler].queues_share_gpus:
        return False
    return survey is not None and bool(survey.partitions) and name not in survey.partitions


def unlisted_partition(site: Site, name: str) -> Partition:
    """Describe a partition that the profile does not have."""
    survey = survey_of(site)
    reported = survey.partitions.get(name) if survey else None
    if reported is None:
        relative = relative_of(site, name)
        reported = Partition(gpus=site.partition[relative].gpus if relative else ())
    return with_customs(site, name, reported)


def relative_of(site: Site, name: str) -> str | None:
    """Name the profile's partition that another is called after, as `gpu_p2l` is after `gpu_p2`."""
    with_rules = (
        key
        for key, each in site.partition.items()
        if key in name and (each.qos or each.account or each.account_suffix or each.must_choose)
    )
    return max(with_rules, key=len, default=None)


def with_customs(site: Site, name: str, reported: Partition) -> Partition:
    """Add to a partition what cannot be asked, such as its QOS, from the one it is called after."""
    relative = relative_of(site, name)
    if relative is None:
        return reported
    return structs.replace(
        site.partition[relative],
        gpus=reported.gpus,
        max_time=reported.max_time,
        max_gpus=None,
        max_nodes=None,
        implied=False,
        rules_of=site.partition[relative].rules_of or relative,
    )


def survey_of(site: Site) -> Survey | None:
    """Ask a site's scheduler about its cluster, once. Return None if it does not answer."""
    return _cached_survey(site.scheduler, tuple(getattr(site.jobs, key) for key in RESOURCE_KEYS))


@functools.cache
def _cached_survey(scheduler: str, names: tuple[str | None, ...]) -> Survey | None:
    rules = structs.replace(Jobs(), **dict(zip(RESOURCE_KEYS, names, strict=True)))
    return SCHEDULERS[scheduler].survey(rules)


def _corrected_rules(site: Site, survey: Survey) -> Jobs:
    changes = {}
    for key, reported in structs.asdict(survey.jobs).items():
        own = getattr(site.jobs, key)
        if own is None and not (site.partition and key in _CUSTOMS):
            changes[key] = reported
        elif own is not None and reported is not None and key in RESOURCE_KEYS:
            # The survey keeps the profile's name wherever the scheduler has it.
            changes[key] = reported
    return structs.replace(site.jobs, **changes)


def _corrected(name: str, partition: Partition, survey: Survey) -> Partition:
    reported = survey.partitions.get(name)
    groups = groups_for(name, partition, survey)
    gpus = partition.gpus
    if reported:
        gpus = _reconciled(partition.gpus, groups) or gpus
    elif groups:
        # The profile's own name for some of the nodes, so the others are not added.
        kept = tuple(kind for kind in partition.gpus if is_confirmed(kind, groups))
        gpus = kept or gpus or _reconciled((), groups)
    most = max((each.gpus or 0 for each in groups), default=0) if reported else 0
    return structs.replace(
        partition,
        gpus=gpus,
        # Where a partition has no limit, a QOS usually has one, and only the profile knows that.
        max_time=(reported and reported.max_time) or partition.max_time,
        max_gpus=partition.max_gpus and (most or partition.max_gpus),
    )


def groups_for(name: str, partition: Partition, survey: Survey) -> list[NodeGroup]:
    """List the GPU nodes of a partition, or all where the scheduler has none of that name."""
    if name in survey.partitions:
        return survey.groups.get(name, [])
    if not partition.gpus and not partition.must_choose:
        return []
    return [group for groups in survey.groups.values() for group in groups]


def _reconciled(kinds: Sequence[GpuKind], groups: Sequence[NodeGroup]) -> tuple[GpuKind, ...]:
    """Keep the profile's kinds that the scheduler confirms, and add those that it alone has."""
    kept = [kind for kind in kinds if is_confirmed(kind, groups)]
    added = [each.kind for each in groups if not any(_reaches(kind, each) for kind in kept)]
    return tuple(dict.fromkeys([*kept, *added]))


def is_confirmed(kind: GpuKind, groups: Sequence[NodeGroup]) -> bool:
    """Tell whether asking for a profile's kind of GPU gives that GPU, and no other."""
    reached = [each for each in groups if _reaches(kind, each)]
    return bool(reached) and all(_may_be(kind, each.kind) for each in reached)


def _reaches(kind: GpuKind, group: NodeGroup) -> bool:
    if kind.type or kind.constraint:
        return kind.label.lower() in group.selectors
    # A kind that cannot be asked for only names what the scheduler leaves unnamed.
    return not group.kind.type and not group.kind.constraint


def _may_be(kind: GpuKind, reported: GpuKind) -> bool:
    gpu = reported.gpu
    return gpu.architecture is None or gpu == kind.gpu or gpu.includes(kind.gpu)
