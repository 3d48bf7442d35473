"""List the places at which the doctor looks at each kind of GPU node, or at each node."""

from typing import Literal

from envkit.compat.entry import Entry
from envkit.errors import EnvkitError
from envkit.jobs.placement import Place, on_platform, partition_named, selectable
from envkit.sites.profile import Site
from envkit.sites.schedulers import SCHEDULERS

Coverage = Literal["one", "kinds", "nodes"]


def place_for_each_kind(site: Site, only: str | None) -> dict[str, Place]:
    """Place one job on each kind of GPU, in all partitions or in `only` that one."""
    places: dict[str, Place] = {}
    usual = site.jobs.gpu_partition
    seen = set()
    for name in [only] if only else sorted(site.partition, key=lambda name: name != usual):
        partition = partition_named(site, name, is_named_by_user=bool(only))
        for kind in partition.gpus:
            # Two features of one model, such as its sizes of memory, are one kind to the doctor.
            if (kind.gpu, kind.type) in seen:
                continue
            seen.add((kind.gpu, kind.type))
            chosen, warnings = selectable(site, (kind,), partition)
            label = kind.label if kind.model in places or kind.type else kind.model
            places.setdefault(label, Place(name, partition, chosen, tuple(warnings)))
    if not places:
        raise EnvkitError(
            f"No kinds of GPU are known for {site.title}{f' in {only}' if only else ''}.",
            "Leave out --all-gpu-types, or list them in a profile of your own.",
        )
    return places


def place_for_each_node(site: Site, entry: Entry, only: str | None) -> dict[str, Place]:
    """Place one job on each GPU node that has the entry's processor."""
    scheduler, places = SCHEDULERS[site.scheduler], {}
    nodes = scheduler.gpu_nodes(site.jobs)
    kinds = on_platform(tuple(node.kind for node in nodes), entry, site)
    for node in nodes:
        is_listed = only in (None, *node.partitions) or scheduler.queues_share_gpus
        if not is_listed or not node.partitions or node.kind not in kinds:
            continue
        usual = site.jobs.gpu_partition
        name = only or min(node.partitions, key=lambda each: each != usual)
        partition = partition_named(site, name, is_named_by_user=bool(only))
        chosen = selectable(site, (node.kind,), partition)[0] if partition.must_choose else ()
        places[node.name] = Place(name, partition, chosen, node=node)
    if not places:
        raise EnvkitError(
            f"{scheduler.title} lists no GPU nodes{f' in {only}' if only else ''}.",
            "`envkit site` shows what it reports.",
        )
    return places
