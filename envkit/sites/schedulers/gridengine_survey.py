"""Ask `qconf` and `qhost` what a Grid Engine cluster has, and what it calls each resource."""

import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

from msgspec import structs

from envkit.sites.profile import WORD, Jobs, Partition
from envkit.sites.schedulers.base import SURVEY_TIMEOUT
from envkit.sites.schedulers.inventory import GpuNode, NodeGroup, Survey, kind_of_resources
from envkit.system import process

POOL = "gpu"
"""Stands for a partition, as GPUs belong to hosts, whichever queue leads to them."""
# Grid Engine has no names of its own for these. They are the ones that sites commonly choose.
_COMMON_RESOURCE_NAMES = {
    "gpu_resource": ("gpu", "gpus", "ngpus", "gpu_card", "num_gpus", "cuda"),
    "gpu_type_resource": ("gpu_type", "gputype", "gpu_model", "gpu_arch"),
    "capability_resource": ("gpu_c", "gpu_compute_capability", "gpu_cc"),
}
_MEMORY_LIMITS = ("mem_per_core", "m_mem_free", "h_vmem")
_ONE_NODE_ENVIRONMENTS = ("smp", "omp", "sharedmem", "shared", "openmp", "threaded", "threads")


def survey(rules: Jobs) -> Survey | None:
    """Describe the cluster, or return None if it does not answer."""
    defined = _defined_resources()
    if defined is None:
        return None
    jobs, names = _find_rules(defined, rules), frozenset(defined)
    if jobs.gpu_resource is None:
        # Where nothing counts GPUs, a queue has a slot for each.
        queues = [each for each in _listed("-sql") if re.fullmatch(WORD, each) and "gpu" in each]
        if queues:
            jobs = structs.replace(jobs, gpu_partition=min(queues, key=len), gpu_request="slots")
        return Survey({}, jobs, resources=names)
    kinds = tuple(dict.fromkeys(node.kind for node in _nodes(defined, jobs)))
    # A resource that is consumable `YES` is counted once for each core.
    gpu_request = "per-core" if defined[jobs.gpu_resource][1] == "YES" else "whole"
    return Survey(
        {POOL: Partition(gpus=kinds, implied=True)},
        structs.replace(jobs, gpu_partition=POOL, gpu_request=gpu_request),
        {POOL: [NodeGroup(kind, frozenset([(kind.type or "").lower()])) for kind in kinds]},
        names,
    )


def gpu_nodes(rules: Jobs) -> list[GpuNode] | None:
    """List the hosts that have GPUs, or return None if the cluster does not answer."""
    defined = _defined_resources()
    return None if defined is None else list(_nodes(defined, _find_rules(defined, rules)))


def parse_xml(output: str) -> ElementTree.Element:
    """Parse the XML between a command's warnings. Return an empty element if there is none."""
    try:
        return ElementTree.fromstring(output[output.find("<?xml") : output.rfind(">") + 1])
    except ElementTree.ParseError:
        return ElementTree.Element("empty")


def _defined_resources() -> dict[str, tuple[str, str]] | None:
    """Map each resource's name and shortcut to its name, and to how it is consumed."""
    outcome = process.ask(["qconf", "-sc"], SURVEY_TIMEOUT)
    if outcome.status:
        return None
    # Name, shortcut, type, relation, requestable, consumable.
    rows = [row for line in outcome.output.splitlines() if len(row := line.split()) >= 6]
    return {spelling: (row[0], row[5]) for row in rows for spelling in row[:2]}


def _listed(option: str) -> list[str]:
    outcome = process.ask(["qconf", option], SURVEY_TIMEOUT)
    return [] if outcome.status else outcome.output.split()


def _find_rules(defined: Mapping[str, tuple[str, str]], rules: Jobs) -> Jobs:
    """Pick the site's names for its resources, and its parallel environment for one node."""
    found = {}
    for key, common in _COMMON_RESOURCE_NAMES.items():
        candidates = (getattr(rules, key), *common)
        found[key] = next((name for name in candidates if name in defined), None)
    # Only a consumable reserves memory. Any other is a limit, or a condition for starting.
    consumable = [
        name for name in (*_MEMORY_LIMITS, "mem_free") if defined.get(name, ("", "NO"))[1] != "NO"
    ]
    candidates = (rules.memory_resource, *consumable, *_MEMORY_LIMITS)
    memory = next((name for name in candidates if name in defined), None)
    environments = _listed("-spl")
    candidates = (rules.parallel_environment, *_ONE_NODE_ENVIRONMENTS)
    jobs = Jobs(
        parallel_environment=next((name for name in candidates if name in environments), None),
        memory_resource=memory,
        memory_is_per_job=True if memory and defined[memory][1] in ("JOB", "HOST") else None,
    )
    return structs.replace(jobs, **found)


def _nodes(defined: Mapping[str, tuple[str, str]], rules: Jobs) -> Iterator[GpuNode]:
    spellings = (rules.gpu_resource, rules.gpu_type_resource, rules.capability_resource)
    count, gpu_type, capability = (defined[each][0] if each else "" for each in spellings)
    resources = ",".join(filter(None, (count, gpu_type, capability)))
    output = process.ask(["qhost", "-xml", "-F", resources], SURVEY_TIMEOUT).output
    for host in parse_xml(output).iter("host"):
        values = {each.get("name", ""): each.text or "" for each in host.iter("resourcevalue")}
        # A host that does not answer reports no use of its memory.
        is_down = host.findtext("hostvalue[@name='mem_used']") == "-"
        if count in values:
            kind = kind_of_resources(values.get(gpu_type), values.get(capability))
            yield GpuNode(host.get("name", ""), (POOL,), kind, "down" if is_down else "")
