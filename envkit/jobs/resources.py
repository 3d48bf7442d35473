"""Turn wishes into a request, by the site's rules."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.errors import UsageError
from envkit.jobs.placement import Place, cpu_place, gpu_place, least_capability
from envkit.sites.profile import Partition, Site
from envkit.sites.schedulers.job import JobOptions, Resources, checked_directive, checked_word
from envkit.sites.units import is_ambiguous_time, parse_memory, parse_time, time_text
from envkit.sites.variables import expanded
from envkit.system.files import absolute


def resources_for(
    wishes: JobOptions,
    site: Site,
    entry: Entry,
    matrix: Matrix,
    name: str,
    tasks: int = 0,
    place: Place | None = None,
) -> Resources:
    """`site` has been surveyed. A given `place` is taken whatever the matrix says of it."""
    gpus = int(entry.is_gpu) if wishes.gpus is None else wishes.gpus
    partition = checked_word("partition", wishes.partition)
    if gpus and not entry.is_gpu:
        raise UsageError(
            f"{entry.name} is a CPU build, and would leave the job's GPU idle.",
            "Leave out --gpus, or create a -gpu entry.",
        )
    if wishes.gpu_type is not None and not gpus:
        raise UsageError("--gpu-type is for a job with GPUs.", "Add --gpus 1, or leave it out.")
    if place is None and gpus:
        place = gpu_place(site, entry, matrix, partition, wishes.gpu_type)
    place = place or cpu_place(site, partition)
    _require_on_one_node(gpus, site, place)
    rules = site.jobs
    cpus = wishes.cpus or gpus * (place.partition.cpus_per_gpu or rules.cpus_per_gpu)
    cpus = max(cpus, rules.least_cpus)
    seconds = _seconds(wishes, site, place)
    memory, is_per_cpu = _memory(wishes, site, cpus)
    directives = (*rules.directives, *place.partition.directives, *wishes.directives)
    log_directory = _log_directory(wishes.log_directory, site)
    return Resources(
        name=name,
        tasks=tasks,
        gpus=gpus,
        kinds=place.kinds,
        least_capability=least_capability(entry) if gpus else None,
        cpus=cpus,
        seconds=seconds,
        memory=memory,
        is_memory_per_cpu=is_per_cpu,
        partition=None if place.partition.implied else place.name,
        qos=checked_word("QOS", wishes.qos) or _qos(place.partition, seconds, tasks) or rules.qos,
        account=_account(wishes.account, site, place.partition),
        mail=_mail(wishes.mail, site),
        log_directory=log_directory,
        directives=tuple(map(checked_directive, directives)),
        warnings=(*place.warnings, *_warnings(wishes, site, place, cpus, log_directory)),
    )


def _require_on_one_node(gpus: int, site: Site, place: Place) -> None:
    if gpus > (place.partition.max_gpus or gpus):
        larger = [name for name, each in site.partition.items() if (each.max_gpus or 0) >= gpus]
        other = f" --partition {larger[0]} has more." if larger else ""
        raise UsageError(
            f"A node of {place.name} has {place.partition.max_gpus} GPUs.{other}",
            "envkit's jobs run on one node.",
        )


def _seconds(wishes: JobOptions, site: Site, place: Place) -> int:
    most = parse_time(place.partition.max_time) if place.partition.max_time else None
    if wishes.time is None:
        return min(filter(None, (parse_time(site.jobs.time), most)))
    seconds = parse_time(wishes.time)
    # With a QOS of the user's own, the limit may be another.
    if most and seconds > most and not wishes.qos:
        raise UsageError(
            f"{site.title} allows {time_text(most)} in {place.name}, not {time_text(seconds)}.",
            "Shorten --time, or name another --partition or --qos.",
        )
    return seconds


def _memory(wishes: JobOptions, site: Site, cpus: int) -> tuple[int | None, bool]:
    if wishes.memory is not None and wishes.memory_per_cpu is not None:
        raise UsageError("--mem and --mem-per-cpu exclude each other.", "Give one of them.")
    rules = site.jobs
    for typed, is_per_cpu in (
        (wishes.memory, False),
        (wishes.memory_per_cpu, True),
        (rules.memory, False),
        (rules.memory_per_cpu, True),
    ):
        if typed is not None:
            return parse_memory(typed) * (cpus if is_per_cpu else 1), is_per_cpu
    return None, False


def _qos(partition: Partition, seconds: int, tasks: int) -> str | None:
    fitting = (
        qos.name
        for qos in partition.qos
        if seconds <= (parse_time(qos.max_time) if qos.max_time else seconds)
        and tasks <= (qos.max_tasks or tasks)
    )
    return next(fitting, partition.qos[-1].name if partition.qos else None)


def _account(typed: str | None, site: Site, partition: Partition) -> str | None:
    usual = expanded(partition.account or site.jobs.account or "") or None
    account = checked_word("account", usual if typed is None else typed)
    return account + partition.account_suffix if account and "@" not in account else account


def _mail(typed: str | None, site: Site) -> str | None:
    address = (expanded(site.jobs.mail or "") or None) if typed is None else typed
    return None if address in (None, "", "none") else checked_word("mail address", address)


def _log_directory(typed: str | None, site: Site) -> Path | None:
    usual = site.jobs.logs
    if typed is not None:
        if not typed.strip():
            raise UsageError("--log-dir is empty.", "Is the variable that you gave it set here?")
        return absolute(typed)
    if usual in site.storage:
        return site.storage[usual].directory
    directory = expanded(usual) if usual else None
    return Path(os.path.abspath(directory)) if directory else None


def _warnings(
    wishes: JobOptions, site: Site, place: Place, cpus: int, log_directory: Path | None
) -> Iterator[str]:
    if wishes.time and is_ambiguous_time(wishes.time):
        read = time_text(parse_time(wishes.time))
        yield f"--time {wishes.time} is {read}, as Slurm reads it. For hours, write it like 2h."
    if wishes.cpus and cpus > wishes.cpus:
        yield f"{site.title} wants at least {cpus} cores, so the job asks for those."
    if any(kind.constraint for kind in place.kinds) and any(
        re.search(r"(^|\s)(-C|--constraint)", each) for each in wishes.directives
    ):
        yield "Your constraint replaces envkit's, which chose the job's GPUs."
    if site.home_is_read_only and (log_directory or Path.cwd()).is_relative_to(Path.home()):
        yield f"Jobs on {site.title} cannot write to your home, so give --log-dir a scratch folder."
