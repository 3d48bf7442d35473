"""What the scheduler here says of itself. It completes a profile, and corrects an old one."""

import contextlib
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.etree import ElementTree

from msgspec import structs

from envkit.compat.gpus import parse_gpu
from envkit.errors import UsageError
from envkit.sites.profile import WORD, GpuKind, Jobs, Partition, Site
from envkit.sites.units import parse_time
from envkit.system import process

ANSWER_SECONDS = 20
UNNAMED_GPU = "unknown"

# Grid Engine has no names of its own for these. They are the ones that sites commonly choose.
_RESOURCES = {
    "gpu_resource": ("gpu", "gpus", "ngpus", "gpu_card", "num_gpus", "cuda"),
    "gpu_type_resource": ("gpu_type", "gputype", "gpu_model", "gpu_arch"),
    "capability_resource": ("gpu_c", "gpu_compute_capability", "gpu_cc"),
    "memory_resource": ("mem_per_core", "m_mem_free", "h_vmem"),
}
_ONE_NODE_ENVIRONMENTS = ("smp", "omp", "sharedmem", "shared", "openmp", "threaded", "threads")


@dataclass(frozen=True)
class Survey:
    partitions: dict[str, Partition]
    jobs: Jobs
    selectors: dict[str, set[str]] = field(default_factory=dict)
    """For each partition, the GPU types and features that a job can ask for."""


def surveyed(site: Site) -> Site:
    """The profile, with what it leaves open filled in. Unchanged if no scheduler answers."""
    survey = _survey(site.scheduler, site.jobs.gpu_resource)
    if survey is None:
        return site
    # Whether to ask for a capability or a partition is a site's custom, which its profile knows.
    customs = ("capability_resource", "gpu_partition", "cpu_partition") if site.partition else ()
    found = {
        key: value
        for key, value in structs.asdict(survey.jobs).items()
        if getattr(site.jobs, key) is None and key not in customs
    }
    known = {name: _corrected(name, each, survey) for name, each in site.partition.items()}
    return structs.replace(
        site, partition=known or survey.partitions, jobs=structs.replace(site.jobs, **found)
    )


def partition_here(site: Site, name: str) -> Partition:
    """One that the profile does not have."""
    survey = _survey(site.scheduler, site.jobs.gpu_resource)
    return survey.partitions.get(name, Partition()) if survey else Partition()


def _corrected(name: str, partition: Partition, survey: Survey) -> Partition:
    """Schedulers reject a job that so much as mentions a retired kind of GPU."""
    if not any(kind.type or kind.constraint for kind in partition.gpus):
        return partition
    offered = survey.selectors.get(name) or set().union(*survey.selectors.values())
    remaining = tuple(kind for kind in partition.gpus if kind.label.lower() in offered)
    instead = survey.partitions.get(name, Partition()).gpus
    return structs.replace(partition, gpus=remaining or instead or partition.gpus)


@functools.cache
def _survey(scheduler: str, gpu_resource: str | None) -> Survey | None:
    if scheduler == "slurm":
        answer = process.ask(["sinfo", "--noheader", "--format=%P|%a|%l|%G|%f"], ANSWER_SECONDS)
        return None if answer.status else read_sinfo(answer.output)
    return _survey_gridengine(gpu_resource) if scheduler == "gridengine" else None


def read_sinfo(text: str) -> Survey:
    rows = [row for line in text.splitlines() if len(row := line.strip().split("|")) == 5]
    partitions: dict[str, Partition] = {}
    selectors: dict[str, set[str]] = {}
    default = None
    for marked, availability, limit, gres, listed in rows:
        name = marked.rstrip("*")
        if availability != "up" or not re.fullmatch(WORD, name):
            continue
        default = name if marked.endswith("*") else default
        features = [each for each in listed.split(",") if re.fullmatch(WORD, each)]
        kinds = [_slurm_kind(each, features) for each in _gpu_types(gres)]
        before = partitions.get(name, Partition()).gpus
        partitions[name] = Partition(
            gpus=tuple(dict.fromkeys([*before, *kinds])),
            max_time=_time_limit(limit),
        )
        offered = [*features, *(kind.type for kind in kinds if kind.type)]
        selectors.setdefault(name, set()).update(each.lower() for each in offered)
    with_gpus = [name for name, each in partitions.items() if each.gpus]
    # The site's default, else the one that is called for its GPUs and for nothing else.
    with_gpus.sort(key=lambda name: (name != default, "gpu" not in name.lower(), len(name)))
    return Survey(partitions, Jobs(gpu_partition=next(iter(with_gpus), None)), selectors)


def _time_limit(told: str) -> str | None:
    """None for `infinite`, and for zero."""
    with contextlib.suppress(UsageError):
        parse_time(told)
        return told
    return None


def _gpu_types(gres: str) -> list[str | None]:
    """From the likes of `gpu:a100:4(S:0-1),shard:8` and `gpu:2`."""
    types: list[str | None] = []
    for each in re.sub(r"\([^)]*\)", "", gres).split(","):
        name, *rest = [part for part in each.split(":") if part != "no_consume"]
        is_typed = len(rest) > 1 or (rest and not rest[0].isdigit())
        if name == "gpu":
            types.append(rest[0] if is_typed and re.fullmatch(WORD, rest[0]) else None)
    return types


def _slurm_kind(gpu_type: str | None, features: Iterable[str]) -> GpuKind:
    # A bare number is more often a system's version than a capability.
    named = {each: parse_gpu(each) for each in features if not re.fullmatch(r"[0-9.]+", each)}
    typed = parse_gpu(gpu_type or "")
    telling = [
        each
        for each, gpu in named.items()
        if gpu.facts and typed.architecture in (None, gpu.architecture)
    ]
    # A model's name says more than its capability's, and that more than its generation's.
    telling.sort(
        key=lambda each: (
            any(f and f.generation == named[each].name for f in [named[each].facts]),
            named[each].name.startswith("capability"),
        )
    )
    feature = next(iter(telling), None)
    gpu = typed if typed.architecture or not feature else named[feature]
    model = gpu.name.removeprefix("capability ") or UNNAMED_GPU
    return GpuKind(model=model, type=gpu_type, constraint=feature)


def _survey_gridengine(gpu_resource: str | None) -> Survey | None:
    answer = process.ask(["qconf", "-sc"], ANSWER_SECONDS)
    if answer.status:
        return None
    # Name, shortcut, type, relation, requestable, consumable.
    rows = [row for line in answer.output.splitlines() if len(row := line.split()) >= 6]
    defined = {spelling: row for row in rows for spelling in row[:2]}
    choices = _RESOURCES | ({"gpu_resource": (gpu_resource,)} if gpu_resource else {})
    names = {key: next((n for n in each if n in defined), None) for key, each in choices.items()}
    environments = process.ask(["qconf", "-spl"], ANSWER_SECONDS).output.split()
    one_node = next((each for each in _ONE_NODE_ENVIRONMENTS if each in environments), None)
    jobs = structs.replace(Jobs(parallel_environment=one_node), **names)
    if jobs.gpu_resource is None:
        return Survey({}, jobs)
    wanted = (jobs.gpu_resource, jobs.gpu_type_resource, jobs.capability_resource)
    count, gpu_type, capability = (defined[name][0] if name else "" for name in wanted)
    asked = ",".join(filter(None, (count, gpu_type, capability)))
    hosts = _resources_by_host(process.ask(["qhost", "-xml", "-F", asked], ANSWER_SECONDS).output)
    kinds = dict.fromkeys(
        _gridengine_kind(host.get(gpu_type), host.get(capability))
        for host in hosts
        if count in host
    )
    # A resource that is consumable `YES` is counted once for each core.
    per_core = defined[jobs.gpu_resource][5] == "YES"
    return Survey(
        {"gpu": Partition(gpus=tuple(kinds), implied=True)},
        structs.replace(jobs, gpu_partition="gpu", gpu_request="per-core" if per_core else "whole"),
        {"gpu": {kind.type.lower() for kind in kinds if kind.type}},
    )


def xml_in(output: str) -> ElementTree.Element:
    """Grid Engine's answer, without its warnings. Empty if there is none."""
    try:
        return ElementTree.fromstring(output[output.find("<?xml") : output.rfind(">") + 1])
    except ElementTree.ParseError:
        return ElementTree.Element("nothing")


def _resources_by_host(output: str) -> list[dict[str, str]]:
    return [
        {each.get("name", ""): each.text or "" for each in host.iter("resourcevalue")}
        for host in xml_in(output).iter("host")
    ]


def _gridengine_kind(gpu_type: str | None, capability: str | None) -> GpuKind:
    gpu_type = gpu_type if gpu_type and re.fullmatch(WORD, gpu_type) else None
    number = re.match(r"[0-9]+\.[0-9]", capability or "")
    if gpu_type and (parse_gpu(gpu_type).architecture or not number):
        return GpuKind(model=parse_gpu(gpu_type).name, type=gpu_type)
    return GpuKind(model=number[0] if number else UNNAMED_GPU, type=gpu_type)
