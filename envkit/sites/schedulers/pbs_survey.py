"""Work out what a PBS cluster has, from its server's, queues' and nodes' attributes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import structs

from envkit.sites.profile import WORD, Jobs, Partition
from envkit.sites.schedulers.inventory import (
    GpuNode,
    NodeGroup,
    Survey,
    kind_of_resources,
    usual_gpu_partition,
)
from envkit.sites.schedulers.job import Resources
from envkit.sites.schedulers.pbs_output import Attributes, number_in, read_blocks, seconds_in
from envkit.sites.units import MAX_SECONDS, clock_text

AVAILABLE = "resources_available."
# PBS has no names of its own for these. They are the ones that sites commonly choose.
_COMMON_RESOURCE_NAMES = {
    "gpu_resource": ("ngpus", "gpus", "gpu"),
    "gpu_type_resource": ("gpu_type", "gputype", "gpu_model", "gpu_name"),
}
_CAPABILITY_RESOURCES = ("gpu_cap", "gpu_cc", "cuda_cap")
_OUTAGE = re.compile(r"down|offline|unknown|Stale|maintenance|unresolvable")


@dataclass(frozen=True)
class Cluster:
    """Holds the attributes of a PBS complex."""

    server: Attributes
    queues: dict[str, Attributes]
    hosts: dict[str, Attributes]

    @classmethod
    def read(cls, server: str, queues: str, vnodes: str) -> "Cluster":
        """Parse the output of `qstat -Bf`, `qstat -Qf` and `pbsnodes -av`."""
        attributes = next(iter(read_blocks(server).values()), {})
        return cls(attributes, read_blocks(queues), _by_host(read_blocks(vnodes)))

    def survey(self, rules: Jobs) -> Survey:
        """Describe the queues that take users' jobs, with the GPUs that each leads to."""
        jobs = self._find_rules(rules)
        partitions, groups = {}, {}
        for name, queue in self.queues.items():
            is_open = queue.get("enabled") == "True" and queue.get("from_route_only") != "True"
            if is_open and re.fullmatch(WORD, name):
                found = (self._group(self.hosts[host], jobs) for host in self._hosts_of(name))
                groups[name] = list(dict.fromkeys(each for each in found if each.gpus))
                kinds = tuple(dict.fromkeys(each.kind for each in groups[name]))
                partitions[name] = Partition(gpus=kinds, max_time=self._time_limit(name))
        usual = usual_gpu_partition(partitions, self.server.get("default_queue"))
        return Survey(partitions, structs.replace(jobs, gpu_partition=usual), groups)

    def gpu_nodes(self, rules: Jobs) -> list[GpuNode]:
        """List the hosts that have GPUs."""
        jobs = self._find_rules(rules)
        members = {name: set(self._hosts_of(name)) for name in self.survey(rules).partitions}
        nodes = []
        for name, host in self.hosts.items():
            group, state = self._group(host, jobs), host.get("state", "")
            if group.gpus:
                queues = tuple(queue for queue, hosts in members.items() if name in hosts)
                outage = state if _OUTAGE.search(state) else ""
                nodes.append(GpuNode(name, queues, group.kind, outage))
        return nodes

    def shortfall(self, job: Resources) -> str | None:
        """Say why no nodes could ever run a job. PBS would accept it, and leave it waiting."""
        resource = self._find_rules(Jobs()).gpu_resource
        wanted = {"ncpus": job.cpus} | ({resource: job.gpus} if resource else {})
        fitting = [
            host
            for host in self.hosts.values()
            if all((number_in(host, AVAILABLE + key) or 0) >= n for key, n in wanted.items())
        ]
        # A site may hide its nodes from users.
        if len(fitting) >= job.nodes or not self.hosts:
            return None
        asked = " and ".join(f"{key}={count}" for key, count in wanted.items())
        return f"It asks for {job.nodes} node(s) with {asked}, and pbsnodes lists {len(fitting)}."

    def _find_rules(self, rules: Jobs) -> Jobs:
        offered = {key.removeprefix(AVAILABLE) for host in self.hosts.values() for key in host}
        found = {
            key: next((name for name in (getattr(rules, key), *common) if name in offered), None)
            for key, common in _COMMON_RESOURCE_NAMES.items()
        }
        return structs.replace(Jobs(), **found)

    def _group(self, host: Attributes, rules: Jobs) -> NodeGroup:
        # A node may have several names for its GPUs, of which the longest says most.
        types = host.get(f"{AVAILABLE}{rules.gpu_type_resource}", "").split(",")
        capability = ",".join(host.get(AVAILABLE + name, "") for name in _CAPABILITY_RESOURCES)
        kinds = [kind_of_resources(each, capability) for each in types]
        kind = max(kinds, key=lambda each: (each.gpu.model == each.model, len(each.type or "")))
        count = number_in(host, f"{AVAILABLE}{rules.gpu_resource}")
        return NodeGroup(kind, frozenset(each.lower() for each in types if each), count)

    def _destinations(self, name: str, passed: tuple[str, ...] = ()) -> list[str]:
        """List the execution queues that a queue is, or routes to."""
        if name in passed or name not in self.queues:
            return []
        routes = self.queues[name].get("route_destinations")
        if routes is None:
            return [name]
        return [
            each
            for route in routes.split(",")
            for each in self._destinations(route, (*passed, name))
        ]

    def _hosts_of(self, name: str) -> list[str]:
        """List the hosts on which a queue's jobs can get GPUs."""
        hosts: list[str] = []
        for queue in self._destinations(name):
            attributes = self.queues[queue]
            if "0" in (attributes.get("resources_max.ngpus"), attributes.get(f"{AVAILABLE}ngpus")):
                continue
            own = [key for key, host in self.hosts.items() if host.get("queue") == queue]
            hosts += own or [key for key, host in self.hosts.items() if _serves(host, attributes)]
        return list(dict.fromkeys(hosts))

    def _time_limit(self, name: str) -> str | None:
        key = "resources_max.walltime"
        limits = [seconds_in(self.queues[each], key) for each in self._destinations(name)]
        widest = max(filter(None, limits)) if limits and all(limits) else None
        limit = seconds_in(self.queues[name], key) or widest or seconds_in(self.server, key)
        return clock_text(limit) if limit and limit <= MAX_SECONDS else None


def _serves(host: Attributes, queue: Attributes) -> bool:
    """Tell whether a host has the labels, such as `Qlist`, that a queue gives every chunk."""
    for key, value in queue.items():
        is_label = key.startswith("default_chunk.") and not re.match(r"[0-9]|True|False", value)
        resource = AVAILABLE + key.removeprefix("default_chunk.")
        if is_label and value not in host.get(resource, "").split(","):
            return False
    return "queue" not in host


def _by_host(vnodes: Mapping[str, Attributes]) -> dict[str, Attributes]:
    """Add up the vnodes of each host, which may have one for each socket or GPU."""
    hosts: dict[str, Attributes] = {}
    for name, vnode in vnodes.items():
        host = hosts.setdefault(vnode.get(f"{AVAILABLE}host", name), {})
        for key, value in vnode.items():
            count = number_in(vnode, key) if key.startswith(AVAILABLE) else None
            if count is not None and key in host:
                host[key] = str((number_in(host, key) or 0) + count)
            else:
                host.setdefault(key, value)
    return hosts
