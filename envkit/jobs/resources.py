"""Complete a job's options into a request to the scheduler, by the site's rules."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.errors import UsageError
from envkit.jobs.launch import ranks_for
from envkit.jobs.placement import (
    Place,
    cpu_place,
    gpu_place,
    min_capability,
    partition_named,
    usual_for,
)
from envkit.jobs.requeue import requeue_for
from envkit.sites.profile import Partition, Site
from envkit.sites.schedulers import BATCH_SCHEDULERS, SCHEDULERS
from envkit.sites.schedulers.job import JobOptions, Resources, checked_word
from envkit.sites.units import is_ambiguous_time, parse_memory, parse_time, time_text
from envkit.sites.variables import expanded
from envkit.system.files import absolute


def resources_for(
    options: JobOptions,
    site: Site,
    entry: Entry,
    matrix: Matrix,
    name: str,
    tasks: int = 0,
    place: Place | None = None,
) -> Resources:
    """Work out all that a job asks for, at a site that has been surveyed.

    A given `place` is taken whatever the matrix says of it.
    """
    gpus = int(entry.is_gpu) if options.gpus is None else options.gpus
    options = _with_users_defaults(options, site, gpus)
    partition = checked_word("partition", options.partition)
    if gpus and not entry.is_gpu:
        raise UsageError(
            f"{entry.name} is a CPU build, and would leave the job's GPU idle.",
            "Leave out --gpus, or create a -gpu entry.",
        )
    if options.gpu_type is not None and not gpus:
        raise UsageError("--gpu-type is for a job with GPUs.", "Add --gpus 1, or leave it out.")
    if place is None and gpus:
        place = gpu_place(usual_for(site, options.time), entry, matrix, partition, options.gpu_type)
    place = place or cpu_place(site, partition)
    _require_on_one_node(gpus, site, place)
    rules = site.jobs
    cpus = options.cpus or gpus * (place.partition.cpus_per_gpu or rules.cpus_per_gpu)
    cpus = max(cpus, rules.least_cpus)
    ranks = ranks_for(options, site, place.partition, entry, gpus)
    if ranks and cpus < ranks.on_node:
        raise UsageError(
            f"{cpus} cores are too few for the {ranks.on_node} ranks on a node.",
            f"--cpus is for each node: give at least {ranks.on_node}.",
        )
    seconds = _seconds(options, site, place)
    memory, is_per_cpu = _memory(options, site, cpus)
    directives = (*rules.directives, *place.partition.directives, *options.directives)
    log_directory = _log_directory(options.log_directory, site)
    job = Resources(
        name=name,
        tasks=tasks,
        gpus=gpus,
        kinds=place.kinds,
        min_capability=min_capability(entry) if gpus else None,
        cpus=cpus,
        seconds=seconds,
        memory=memory,
        is_memory_per_cpu=is_per_cpu,
        partition=None if place.partition.implied else place.name,
        qos=checked_word("QOS", options.qos) or _qos(place.partition, seconds, tasks) or rules.qos,
        account=_account(options.account, site, place.partition),
        mail=_mail(options.mail, site),
        log_directory=log_directory,
        directives=tuple(map(_checked_directive, directives)),
        warnings=(*place.warnings, *_warnings(options, site, place, cpus, log_directory)),
        ranks=ranks,
        node=place.node.name if place.node else None,
        requeue=requeue_for(options, site, seconds),
        is_offline=options.offline or site.nodes_are_offline,
    )
    _require_agreeing_directives(job, site)
    return _with_variables_overruled(job, site)


def _with_users_defaults(options: JobOptions, site: Site, gpus: int) -> JobOptions:
    """Fill in options from the scheduler's own variables, which rank above the site's profile."""
    defaults: dict[str, Any] = SCHEDULERS[site.scheduler].options_from_variables()
    usual = defaults.get("partition")
    # Somebody's usual partition is no reason to send a GPU job where there are none.
    if usual and gpus and site.gpu_kinds and not partition_named(site, usual).gpus:
        del defaults["partition"]
    return replace(options, **{k: v for k, v in defaults.items() if getattr(options, k) is None})


def _with_variables_overruled(job: Resources, site: Site) -> Resources:
    scheduler = SCHEDULERS[site.scheduler]
    names = scheduler.overriding_variables(scheduler.directives(job, site.jobs))
    if not names:
        return job
    warning = (
        f"{scheduler.submit_command} would let {', '.join(f'${name}' for name in names)} overrule "
        f"this script. envkit submits without that. To submit it yourself: unset {' '.join(names)}"
    )
    return replace(job, overruled=tuple(names), warnings=(*job.warnings, warning))


def _require_agreeing_directives(job: Resources, site: Site) -> None:
    """Refuse a directive that would replace one on which the script's own lines rely."""
    scheduler = SCHEDULERS[site.scheduler]
    for directive in job.directives:
        subjects = scheduler.subjects_of(directive)
        # The user's own launcher may want another layout.
        has_layout = job.ranks is not None and (job.ranks.launch != "none" or "nodes" in subjects)
        if has_layout and subjects.intersection(scheduler.needed_by_ranks):
            raise UsageError(
                f"The directive {directive} contradicts how envkit lays out the ranks.",
                "Say it with --nodes, --gpus, --gpu-type, --cpus and --launch.",
            )
        if job.requeue and subjects.intersection(scheduler.needed_by_requeue):
            raise UsageError(
                f"The directive {directive} contradicts --requeue.",
                "Leave it out. --time and --save-time say when the program is warned.",
            )


def job_name(text: str | None, command: Sequence[str]) -> str:
    """Return the name that the user gave a job, or else its script's, fit for any scheduler."""
    scripts = [word for word in command if re.search(r"\.(py|sh|ipynb|R)$", word)]
    default = Path(scripts[0]).stem if scripts else os.path.basename(command[0])
    # It is part of a file's name, and Grid Engine refuses one that starts with a digit.
    name = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text or default).strip("_")[:64]
    if not name:
        return "job"
    return name if name[0].isalpha() else f"job-{name}"


def _checked_directive(text: str) -> str:
    """Return a directive without the prefix that it has in a script, or raise if it is none."""
    prefixes = "|".join(re.escape(scheduler.directive_prefix) for scheduler in BATCH_SCHEDULERS)
    directive = re.sub(rf"^\s*({prefixes})\s*", "", text).strip()
    if not directive.startswith("-") or not directive.isprintable():
        raise UsageError(
            f"{text[:80]!r} is not one directive.",
            "Give each as the scheduler takes it: --directive=--exclusive --directive='-l rocky'",
        )
    return directive


def _require_on_one_node(gpus: int, site: Site, place: Place) -> None:
    if place.partition.max_gpus and gpus > place.partition.max_gpus:
        larger = [name for name, each in site.partition.items() if (each.max_gpus or 0) >= gpus]
        other = f" --partition {larger[0]} has more." if larger else ""
        raise UsageError(
            f"A node of {place.name} has {place.partition.max_gpus} GPUs.{other}",
            "--gpus is for each node. For more, add --nodes.",
        )


def _seconds(options: JobOptions, site: Site, place: Place) -> int:
    limit = parse_time(place.partition.max_time) if place.partition.max_time else None
    if options.time is None:
        default = parse_time(site.jobs.time)
        return min(default, limit) if limit else default
    seconds = parse_time(options.time)
    # With a QOS of the user's own, the limit may be another.
    if limit and seconds > limit and not options.qos:
        raise UsageError(
            f"{site.title} allows {time_text(limit)} in {place.name}, not {time_text(seconds)}.",
            f"Shorten --time, or name another --partition or --qos.{_longer(site, place, seconds)}",
        )
    return seconds


def _longer(site: Site, place: Place, seconds: int) -> str:
    """Name the partitions of the same sort that allow a time."""
    names = [
        name
        for name, each in site.partition.items()
        if bool(each.gpus) == bool(place.partition.gpus)
        and not (each.max_time and parse_time(each.max_time) < seconds)
    ]
    allowed = f" These allow it: {', '.join(names[:8])}." if names else ""
    return f"{allowed} With `--partition none`, the scheduler chooses."


def _memory(options: JobOptions, site: Site, cpus: int) -> tuple[int | None, bool]:
    """Return the whole job's memory in bytes, and whether it was stated for each core."""
    if options.memory is not None and options.memory_per_cpu is not None:
        raise UsageError("--mem and --mem-per-cpu exclude each other.", "Give one of them.")
    rules = site.jobs
    for text, is_per_cpu in (
        (options.memory, False),
        (options.memory_per_cpu, True),
        (rules.memory, False),
        (rules.memory_per_cpu, True),
    ):
        if text is not None:
            size = parse_memory(text)
            if rules.memory_follows_cpus:
                break
            return (size * cpus if is_per_cpu else size), is_per_cpu
    return None, False


def _qos(partition: Partition, seconds: int, tasks: int) -> str | None:
    """Return the first of a partition's QOS that a job fits, or else the last."""
    for qos in partition.qos:
        is_too_long = qos.max_time and seconds > parse_time(qos.max_time)
        has_too_many_tasks = qos.max_tasks and tasks > qos.max_tasks
        if not is_too_long and not has_too_many_tasks:
            return qos.name
    return partition.qos[-1].name if partition.qos else None


def _account(text: str | None, site: Site, partition: Partition) -> str | None:
    if text is None:
        text = expanded(partition.account or site.jobs.account or "") or None
    account = checked_word("account", text)
    if account and "@" not in account:
        return account + partition.account_suffix
    return account


def _mail(address: str | None, site: Site) -> str | None:
    if address is None:
        address = expanded(site.jobs.mail or "")
    if not address or address == "none":
        return None
    return checked_word("mail address", address)


def _log_directory(text: str | None, site: Site) -> Path | None:
    role_or_path = site.jobs.logs
    if text is not None:
        if not text.strip():
            raise UsageError("--log-dir is empty.", "Is the variable that you gave it set here?")
        return absolute(text)
    if role_or_path in site.storage:
        return site.storage[role_or_path].directory
    directory = expanded(role_or_path) if role_or_path else None
    return Path(os.path.abspath(directory)) if directory else None


def _warnings(
    options: JobOptions, site: Site, place: Place, cpus: int, log_directory: Path | None
) -> Iterator[str]:
    if options.time and is_ambiguous_time(options.time):
        duration = time_text(parse_time(options.time))
        yield f"--time {options.time} is {duration}. For hours, write it like 2h."
    if options.cpus and cpus > options.cpus:
        yield f"{site.title} wants at least {cpus} cores, so the job asks for those."
    if site.jobs.memory_follows_cpus and (options.memory or options.memory_per_cpu):
        yield f"On {site.title} a job's memory follows its cores. For more, raise --cpus."
    if site.jobs.needs_account and not _account(options.account, site, place.partition):
        yield f"{site.title} wants an account. Give --account, or jobs.account in your profile."
    if place.partition.rules_of:
        taken = place.partition.rules_of
        yield f"{site.title}'s profile lacks {place.name}, so the rules of {taken} are taken."
    yield from SCHEDULERS[site.scheduler].directive_warnings(options.directives, place.kinds)
    if site.home_is_read_only and (log_directory or Path.cwd()).is_relative_to(Path.home()):
        yield (
            f"Jobs on {site.title} cannot write to your home, "
            "so give --log-dir a scratch directory."
        )
