"""Choose a job's partition and GPUs, keeping it off those that its entry fails on."""

from dataclasses import dataclass

from msgspec import structs

from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu, architecture_of, parse_gpu
from envkit.compat.matrix import Matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.selection import advice_for_nodes
from envkit.compat.verdict import Level, Target, judge
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.sites.observations import observations
from envkit.sites.profile import GpuKind, Partition, Site
from envkit.sites.schedulers.job import checked_word
from envkit.sites.survey import partition_here
from envkit.sites.targets import target_of


@dataclass(frozen=True)
class Place:
    name: str | None
    partition: Partition
    kinds: tuple[GpuKind, ...] = ()
    """Empty if any of the partition's will do."""
    warnings: tuple[str, ...] = ()


def cpu_place(site: Site, typed: str | None) -> Place:
    name = typed or site.jobs.cpu_partition
    return Place(name, partition_named(site, name, is_typed=bool(typed)))


def gpu_place(
    site: Site, entry: Entry, matrix: Matrix, typed: str | None, gpu_type: str | None
) -> Place:
    name = typed or site.jobs.gpu_partition
    if gpu_type is not None:
        name, wanted = _named_kinds(site, typed, gpu_type)
    partition = partition_named(site, name, is_typed=bool(typed))
    wanted = partition.gpus if gpu_type is None else wanted
    targets = {kind: target_of(kind, observations(site)) for kind in wanted}
    verdicts = {kind: judge(entry, target) for kind, target in targets.items()}
    running = tuple(kind for kind in wanted if verdicts[kind].level != Level.FAILS)
    if wanted and not running:
        others = [k for k in site.gpu_kinds if judge(entry, target_of(k, ())).level < Level.FAILS]
        others = [kind for kind in others if kind not in wanted]
        elsewhere = f"It runs on --gpu-type {others[0].label}. " if others else ""
        raise EnvkitError(
            f"{entry.name} fails on the {', '.join(dict.fromkeys(k.model for k in wanted))} that "
            "this job would get.",
            elsewhere + advice_for_nodes(matrix, entry, list(targets.values())),
            "\n".join(dict.fromkeys(text for each in verdicts.values() for text in each.deciding)),
        )
    is_free = set(running) == set(partition.gpus) and not partition.must_choose
    kinds, warnings = ((), []) if is_free else selectable(site, running, partition)
    caveats = [verdicts[k] for k in kinds or running if verdicts[k].level == Level.CAVEAT]
    warnings += dict.fromkeys(verdict.deciding[0] for verdict in caveats)
    return Place(name, partition, kinds, tuple(warnings))


def selectable(
    site: Site, kinds: tuple[GpuKind, ...], partition: Partition
) -> tuple[tuple[GpuKind, ...], list[str]]:
    """Those of `kinds` that one request can name, and warnings."""
    typed = tuple(kind for kind in kinds if kind.type)
    if site.scheduler == "gridengine":
        chosen = typed if site.jobs.gpu_type_resource else ()
    else:
        # Features can be joined with `or`; a request has only one type.
        shared = {kind.constraint for kind in partition.gpus if kind not in kinds}
        featured = tuple(kind for kind in kinds if kind.constraint not in (None, *shared))
        chosen = featured if len(featured) > 1 or not typed else typed[:1]
        if len(typed) > len(chosen) == 1 and chosen[0].type and not partition.must_choose:
            return chosen, [
                f"Slurm takes one type of GPU, so the job asks for {chosen[0].label}. "
                f"--gpu-type takes another: {', '.join(kind.label for kind in typed[1:])}."
            ]
    unwanted = [kind.model for kind in partition.gpus if kind not in kinds]
    if chosen or not unwanted:
        return chosen, []
    return (), [
        f"{site.title}'s profile has no way to keep the job off the {', '.join(unwanted)}. "
        "If it lands on one that the environment fails on, it stops at once."
    ]


def least_capability(entry: Entry) -> str | None:
    capabilities = sorted(nvidia().capability, key=architecture_of)
    gpus = {each: Gpu(each, architecture_of(each)) for each in capabilities}
    running = (c for c, gpu in gpus.items() if judge(entry, Target((gpu,))).level != Level.FAILS)
    return next(running, None)


def partition_named(site: Site, name: str | None, *, is_typed: bool = False) -> Partition:
    """One that the user typed is always named in the script."""
    if name is None:
        return Partition()
    if is_typed:
        return structs.replace(partition_named(site, name), implied=False)
    # Grid Engine's GPUs belong to hosts, whichever queue leads to them.
    if site.scheduler == "gridengine" and name not in site.partition:
        return site.partition.get(site.jobs.gpu_partition or "", Partition())
    # Slurm takes a list, and starts the job in whichever has room first.
    parts = [site.partition.get(each) or partition_here(site, each) for each in name.split(",")]
    gpus = tuple(dict.fromkeys(kind for part in parts for kind in part.gpus))
    return parts[0] if len(parts) == 1 else Partition(gpus=gpus)


def _named_kinds(
    site: Site, typed: str | None, gpu_type: str
) -> tuple[str | None, tuple[GpuKind, ...]]:
    usual = site.jobs.gpu_partition
    names = [typed] if typed else sorted(site.partition, key=lambda name: name != usual)
    spelling, gpu = gpu_type.strip().lower(), parse_gpu(gpu_type)
    if site.scheduler == "slurm" and spelling.startswith("gpu_") and ":" in spelling:
        feature = checked_word("GPU type", gpu_type)
        return typed or usual, (GpuKind(model=gpu_type, constraint=feature),)
    tests = (
        lambda kind: spelling in ((kind.type or "").lower(), (kind.constraint or "").lower()),
        lambda kind: kind.gpu == gpu,
        lambda kind: _covers(gpu, kind.gpu) or _covers(kind.gpu, gpu),
        lambda kind: _covers(parse_gpu(kind.constraint or ""), gpu),
    )
    for is_meant in tests:
        for name in names:
            if kinds := tuple(filter(is_meant, partition_named(site, name).gpus)):
                return name, kinds
    known = [kind for name in names for kind in partition_named(site, name).gpus]
    if not known:
        return typed or usual, (GpuKind(model=gpu_type, type=checked_word("GPU type", gpu_type)),)
    labels = dict.fromkeys(text for kind in known for text in (kind.model, kind.label))
    raise UsageError(
        f"{site.title} has no GPU of type {gpu_type!r}{f' in {typed}' if typed else ''}.",
        f"{did_you_mean(gpu_type, labels)}It has {', '.join(labels)}. "
        "For one that the profile lacks, use --directive.",
    )


def _covers(broad: Gpu, gpu: Gpu) -> bool:
    """Whether `broad` is a capability or a generation, and `gpu` is one of it."""
    if not broad.facts or not gpu.facts:
        return False
    is_capability = broad.name.startswith("capability") and broad.facts == gpu.facts
    return is_capability or broad.name == gpu.facts.generation
