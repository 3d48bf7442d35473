"""Check a site's profile for mistakes, and against the cluster that this machine belongs to."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envkit.compat.gpus import unknown_gpu_advice
from envkit.compat.matrix import Matrix
from envkit.diagnosis.finding import Finding, Fix, Status
from envkit.errors import EnvkitError, did_you_mean
from envkit.jobs.placement import NO_PARTITION, Place, partition_named, selectable
from envkit.jobs.resources import resources_for
from envkit.jobs.script import header
from envkit.sites.modules import ModuleSystem
from envkit.sites.profile import Partition, Site
from envkit.sites.schedulers import SCHEDULERS, detect_scheduler
from envkit.sites.schedulers.inventory import Survey
from envkit.sites.schedulers.job import JobOptions
from envkit.sites.survey import (
    RESOURCE_KEYS,
    complete_by_survey,
    groups_for,
    is_confirmed,
    survey_of,
)
from envkit.sites.units import parse_time, time_text
from envkit.sites.variables import expanded

_PARTITION_KEYS = ("gpu_partition", "short_gpu_partition", "cpu_partition")


def site_findings(site: Site, matrix: Matrix) -> Iterator[Finding]:
    """Yield each fault, and a pass for each part that has none."""
    parts = {
        "storage": ("Its directories are there", _storage_faults(site)),
        "settings": ("Its variables, GPU models and modules are known", _setting_faults(site)),
    }
    if SCHEDULERS[site.scheduler].is_batch or detect_scheduler().is_batch:
        parts["scheduler"] = ("The scheduler agrees with it", _scheduler_faults(site, matrix))
    for name, (summary, faults) in parts.items():
        yield from list(faults) or [Finding(name, "pass", summary)]


def _fault(key: str, summary: str, fix: str, status: Status = "fail") -> Finding:
    return Finding(key, status, f"{key}: {summary}", fix=Fix(fix))


def _storage_faults(site: Site) -> Iterator[Finding]:
    for role, storage in site.storage.items():
        key = f"storage.{role}.path"
        if storage.directory is None:
            spellings = ", ".join(storage.spellings)
            yield _fault(key, f"{spellings} is not set here", "Do all users have it?", "warn")
        elif not os.path.isdir(storage.directory):
            yield _fault(key, f"{storage.directory} is not a directory", "Correct it, or make it.")
    logs = site.jobs.logs
    if logs and logs not in site.storage and not logs.startswith(("/", "$", "~", ".")):
        fix = f"{did_you_mean(logs, site.storage)}For a directory of that name, write ./{logs}"
        yield _fault("jobs.logs", f"{logs!r} is no storage role", fix)
    directories = [("published", each) for each in site.published]
    directories += [
        (f"mirrors.{key}", text)
        for key in ("pypi", "conda", "files")
        if (text := getattr(site.mirrors, key)) and (key == "files" or "://" not in text)
    ]
    for key, text in directories:
        if not os.path.isdir(expanded(text) or text):
            yield _fault(key, f"{text} is not a directory", "Correct it, or make it.")


def _setting_faults(site: Site) -> Iterator[Finding]:
    texts = {f"jobs.{key}": getattr(site.jobs, key) for key in ("account", "mail", "logs")}
    texts |= {f"partition.{name}.account": each.account for name, each in site.partition.items()}
    for key, text in texts.items():
        if text and expanded(text) is None:
            fix = "Jobs go without it. Set the variable for all users, or write the value out."
            yield _fault(key, f"{text} is not set here", fix, "warn")
    for name, partition in site.partition.items():
        for kind in partition.gpus:
            if kind.gpu.architecture is None:
                summary = f"{kind.model!r} is no GPU that envkit knows"
                yield _fault(
                    f"partition.{name}.gpus", summary, unknown_gpu_advice(kind.gpu), "warn"
                )
    if site.modules.load:
        try:
            ModuleSystem().load(site.modules.load)
        except EnvkitError as error:
            yield _fault("modules.load", error.message.rstrip("."), error.hint)


def _scheduler_faults(site: Site, matrix: Matrix) -> Iterator[Finding]:
    scheduler, here, survey = SCHEDULERS[site.scheduler], detect_scheduler(), survey_of(site)
    if survey is None and here.is_batch and here is not scheduler:
        yield _fault("scheduler", f"this cluster has {here.title}", f'scheduler = "{here.name}"')
        return
    if survey is None:
        summary = f"{scheduler.title} does not answer here, so nothing was compared with it"
        yield _fault("scheduler", summary, "Run this on the cluster's login node.", "warn")
        return
    faults = list(_name_faults(site, survey))
    for name, partition in site.partition.items():
        faults += _partition_faults(name, partition, site, survey)
    yield from faults
    if all(each.status != "fail" for each in faults):
        yield from _refusal(complete_by_survey(site), matrix)


def _name_faults(site: Site, survey: Survey) -> Iterator[Finding]:
    """Check the names of partitions and resources in the profile's `jobs`."""
    known = {*site.partition, *survey.partitions, NO_PARTITION}
    for key in _PARTITION_KEYS if not SCHEDULERS[site.scheduler].queues_share_gpus else ():
        for name in set((getattr(site.jobs, key) or NO_PARTITION).split(",")) - known:
            yield _unknown_partition(f"jobs.{key}", name, survey)
    for key in RESOURCE_KEYS:
        own, reported = getattr(site.jobs, key), getattr(survey.jobs, key)
        is_undefined = survey.resources is not None and own not in survey.resources
        if own and own != reported and (reported or is_undefined):
            fix = f'{key} = "{reported}"' if reported else "Correct it, or leave it out."
            yield _fault(f"jobs.{key}", f"the scheduler has no {own}", fix)


def _unknown_partition(key: str, name: str, survey: Survey) -> Finding:
    fix = f"{did_you_mean(name, survey.partitions)}It has {', '.join(survey.partitions)}."
    return _fault(key, f"the scheduler has no {name} that is up and that you can see", fix)


def _partition_faults(
    name: str, partition: Partition, site: Site, survey: Survey
) -> Iterator[Finding]:
    key, reported = f"partition.{name}", survey.partitions.get(name)
    if reported is None and not partition.implied:
        if not SCHEDULERS[site.scheduler].queues_share_gpus:
            yield _unknown_partition(key, name, survey)
        return
    groups = groups_for(name, partition, survey)
    offered = ", ".join(dict.fromkeys(each.kind.label for each in groups)) or "no GPUs"
    for kind in partition.gpus:
        if not is_confirmed(kind, groups):
            summary = f"asking for {kind.label} gives no {kind.model}, or not only that"
            yield _fault(f"{key}.gpus", summary, f"The scheduler has {offered}.")
    surveyed = complete_by_survey(site).partition[name]
    added = [kind.label for kind in surveyed.gpus if kind not in partition.gpus]
    if partition.gpus and added:
        fix = "Jobs can get them all the same. List them to give their drivers."
        yield _fault(f"{key}.gpus", f"the scheduler also has {', '.join(added)}", fix, "warn")
    if partition.max_time and surveyed.max_time:
        own, limit = parse_time(partition.max_time), parse_time(surveyed.max_time)
        if own != limit:
            summary = f"the scheduler allows {time_text(limit)}, not {time_text(own)}"
            yield _fault(f"{key}.max_time", summary, "Correct it, or leave it out.")
    if partition.max_gpus != surveyed.max_gpus:
        summary = f"a node has {surveyed.max_gpus} GPUs, not {partition.max_gpus}"
        yield _fault(f"{key}.max_gpus", summary, f"max_gpus = {surveyed.max_gpus}")


def _refusal(site: Site, matrix: Matrix) -> Iterator[Finding]:
    """Have the scheduler check a job of defaults, whose account and QOS only it can judge."""
    partition = partition_named(site, site.jobs.gpu_partition)
    if not partition.gpus:
        return
    kinds = selectable(site, partition.gpus, partition)[0] if partition.must_choose else ()
    place = Place(site.jobs.gpu_partition, partition, kinds)
    entry = next(each for each in reversed(matrix.entries) if each.is_gpu)
    try:
        job = resources_for(JobOptions(mail="none"), site, entry, matrix, "check", place=place)
        with tempfile.TemporaryDirectory(prefix="envkit-") as directory:
            script = Path(directory, "check.sh")
            script.write_text("\n".join([*header(job, site), "true", ""]), encoding="utf-8")
            SCHEDULERS[site.scheduler].rehearse(script, job)
    except EnvkitError as error:
        summary = f"jobs: a job with one GPU and no options fails. {error.message}"
        fix = Fix("Check the profile's account, QOS, cores, memory and directives.")
        yield Finding("jobs", "fail", summary, error.detail, fix)
