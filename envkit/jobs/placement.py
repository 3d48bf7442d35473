"""Choose a job's partition and GPUs, keeping it off those that its entry fails on."""

from dataclasses import dataclass, replace

from msgspec import structs

from envkit.compat.entry import Entry
from envkit.compat.gpus import Gpu, architecture_of
from envkit.compat.matrix import Matrix
from envkit.compat.nvidia import nvidia
from envkit.compat.platforms import ARM
from envkit.compat.selection import advice_for_nodes
from envkit.compat.verdict import Level, Target, judge
from envkit.errors import EnvkitError, UsageError, did_you_mean
from envkit.jobs import gpu_types
from envkit.sites.observations import observations
from envkit.sites.profile import GpuKind, Partition, Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.inventory import GpuNode
from envkit.sites.schedulers.job import checked_word
from envkit.sites.survey import is_gone, survey_of, unlisted_partition
from envkit.sites.targets import target_of
from envkit.sites.units import parse_time

NO_PARTITION = "none"
"""As a partition's name, leaves the choice to the scheduler."""


@dataclass(frozen=True)
class Place:
    """Holds the partition that a job goes to, and the GPUs that it may get there."""

    name: str | None
    partition: Partition
    kinds: tuple[GpuKind, ...] = ()
    """Empty if any of the partition's will do."""
    warnings: tuple[str, ...] = ()
    node: GpuNode | None = None
    """The one node that it must run on."""


def cpu_place(site: Site, partition_name: str | None) -> Place:
    """Place a job without GPUs in the partition that the user named, or else in the site's."""
    name = partition_name or site.jobs.cpu_partition
    return Place(name, partition_named(site, name, is_named_by_user=bool(partition_name)))


def usual_for(site: Site, time: str | None) -> Site:
    """Make the site's short partition its usual one, if a job's time fits that."""
    name = site.jobs.short_gpu_partition
    limit = partition_named(site, name).max_time
    if not limit or is_gone(site, name) or parse_time(time or site.jobs.time) > parse_time(limit):
        return site
    return _with_usual_partition(site, name)


def _with_usual_partition(site: Site, name: str | None) -> Site:
    return structs.replace(site, jobs=structs.replace(site.jobs, gpu_partition=name))


def gpu_place(
    site: Site, entry: Entry, matrix: Matrix, partition_name: str | None, gpu_type: str | None
) -> Place:
    """Place a job on the GPUs that fit the user's options, and that its entry runs on."""
    stale, survey = site.jobs.gpu_partition, survey_of(site)
    live = survey.jobs.gpu_partition if survey else None
    if not partition_name and live and is_gone(site, stale):
        place = gpu_place(_with_usual_partition(site, live), entry, matrix, None, gpu_type)
        warning = (
            f"The scheduler does not offer the profile's partition {stale}, so the job goes to "
            f"{place.name}. --partition chooses another."
        )
        return replace(place, warnings=(warning, *place.warnings))
    if gpu_type is None:
        name = partition_name or site.jobs.gpu_partition
        if not partition_name and entry.platform == ARM:
            name = _arm_partition(site, entry) or name
        candidates = partition_named(site, name).gpus
    else:
        name, candidates = _find_gpu_type(site, partition_name, gpu_type)
    partition = partition_named(site, name, is_named_by_user=bool(partition_name))
    targets = {kind: target_of(kind, observations(site)) for kind in candidates}
    verdicts = {kind: judge(entry, target) for kind, target in targets.items()}
    usable = tuple(kind for kind in candidates if verdicts[kind].level != Level.FAILS)
    usable = on_platform(usable, entry, site)
    if candidates and not usable:
        models = ", ".join(dict.fromkeys(kind.model for kind in candidates))
        hint = advice_for_nodes(matrix, entry, list(targets.values()))
        if other := _other_usable_kind(site, entry, candidates):
            hint = f"It runs on --gpu-type {other.label}. {hint}"
        raise EnvkitError(
            f"{entry.name} fails on the {models} that this job would get.",
            hint,
            "\n".join(dict.fromkeys(text for each in verdicts.values() for text in each.deciding)),
        )
    kinds: tuple[GpuKind, ...] = ()
    warnings: list[str] = []
    if partition.must_choose or set(usable) != set(partition.gpus):
        kinds, warnings = selectable(site, usable, partition)
    if gpu_type and (others := gpu_types.others_in_reach(candidates, kinds, partition.gpus)):
        raise UsageError(
            f"A job cannot ask {site.title} for {gpu_type} alone, and could get "
            f"{', '.join(dict.fromkeys(kind.model for kind in others))}.",
            "Leave out --gpu-type, or name the site's own feature or resource with --directive.",
        )
    if gpu_type and not any(match(candidates[0], gpu_type) for match in gpu_types.SURE_MATCHES):
        warnings.append(
            f"{site.title} names these GPUs only as {candidates[0].label}, taken to be {gpu_type}. "
            "`envkit doctor --submit` shows the model."
        )
    caveats = [verdicts[k] for k in kinds or usable if verdicts[k].level == Level.CAVEAT]
    warnings += dict.fromkeys(verdict.deciding[0] for verdict in caveats)
    return Place(name, partition, kinds, tuple(warnings))


def on_platform(kinds: tuple[GpuKind, ...], entry: Entry, site: Site) -> tuple[GpuKind, ...]:
    """Keep the kinds whose nodes have an entry's processor, as far as their GPUs tell."""
    if not any(kind.gpu.has_arm_host for kind in site.gpu_kinds):
        return kinds
    return tuple(kind for kind in kinds if kind.gpu.has_arm_host == (entry.platform == ARM))


def _arm_partition(site: Site, entry: Entry) -> str | None:
    names = sorted(site.partition, key=lambda name: name != site.jobs.gpu_partition)
    return next(
        (name for name in names if on_platform(site.partition[name].gpus, entry, site)), None
    )


def selectable(
    site: Site, kinds: tuple[GpuKind, ...], partition: Partition
) -> tuple[tuple[GpuKind, ...], list[str]]:
    """Return those of `kinds` that one request can name, and warnings."""
    chosen, warnings = SCHEDULERS[site.scheduler].select_gpus(kinds, partition, site.jobs)
    unwanted = [kind.model for kind in partition.gpus if kind not in kinds]
    if unwanted and not chosen:
        warnings.append(
            f"{site.title}'s profile has no way to keep the job off the {', '.join(unwanted)}. "
            "If it lands on one that the environment fails on, it stops at once."
        )
    return chosen, warnings


def min_capability(entry: Entry) -> str | None:
    """Return the lowest compute capability that an entry does not fail on."""
    for capability in sorted(nvidia().capability, key=architecture_of):
        gpu = Gpu(capability, architecture_of(capability))
        if judge(entry, Target((gpu,))).level != Level.FAILS:
            return capability
    return None


def partition_named(site: Site, name: str | None, *, is_named_by_user: bool = False) -> Partition:
    """Look up a partition in the profile, or else ask the scheduler about it.

    One that the user typed is never implied, so the script names it.
    """
    if name is None:
        return Partition()
    if name == NO_PARTITION and name not in site.partition:
        return Partition(gpus=tuple(site.gpu_kinds), implied=True)
    if is_named_by_user:
        return structs.replace(partition_named(site, name), implied=False)
    if SCHEDULERS[site.scheduler].queues_share_gpus and name not in site.partition:
        return site.partition.get(site.jobs.gpu_partition or "", Partition())
    # Given a list, the scheduler starts the job in whichever has room first.
    listed = [site.partition.get(n) or unlisted_partition(site, n) for n in name.split(",")]
    if len(listed) == 1:
        return listed[0]
    kinds = tuple(dict.fromkeys(kind for each in listed for kind in each.gpus))
    return structs.replace(
        listed[0], gpus=kinds, max_time=None, max_gpus=None, max_nodes=None, implied=False
    )


def _other_usable_kind(site: Site, entry: Entry, excluded: tuple[GpuKind, ...]) -> GpuKind | None:
    for kind in site.gpu_kinds:
        if kind not in excluded and judge(entry, target_of(kind, ())).level < Level.FAILS:
            return kind
    return None


def _find_gpu_type(
    site: Site, partition_name: str | None, gpu_type: str
) -> tuple[str | None, tuple[GpuKind, ...]]:
    """Return the partition that has the GPUs that --gpu-type means, and their kinds."""
    default = partition_name or site.jobs.gpu_partition
    if feature := SCHEDULERS[site.scheduler].parse_gpu_feature(gpu_type):
        return default, (feature,)
    if partition_name:
        names = [partition_name]
    else:
        offered_names = [name for name in site.partition if not is_gone(site, name)]
        names = sorted(offered_names, key=lambda name: name != default)
    for matches in (*gpu_types.SURE_MATCHES, gpu_types.is_usual_card):
        for name in names:
            offered = partition_named(site, name).gpus
            if kinds := tuple(kind for kind in offered if matches(kind, gpu_type)):
                return name, kinds
    known = [kind for name in names for kind in partition_named(site, name).gpus]
    if not known:
        return default, (GpuKind(model=gpu_type, type=checked_word("GPU type", gpu_type)),)
    labels = {text.lower(): text for kind in known for text in (kind.label, kind.model)}.values()
    where = f" in {partition_name}" if partition_name else ""
    raise UsageError(
        f"{site.title} has no GPU of type {gpu_type!r}{where}.",
        f"{did_you_mean(gpu_type, labels)}It has {', '.join(labels)}. "
        "For one that the profile lacks, use --directive.",
    )
