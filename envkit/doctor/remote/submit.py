"""Send the doctor to GPU nodes. A visit is a folder on the prefix: its ticket, reports and logs."""

import contextlib
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from envkit.compat.matrix import Matrix
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError, UsageError
from envkit.jobs.placement import Place, gpu_place, partition_named, selectable
from envkit.jobs.quoting import join, quote
from envkit.jobs.resources import resources_for
from envkit.jobs.script import header, purge_lines, resource_lines, thread_lines
from envkit.jobs.submit import submit
from envkit.sites.profile import SchedulerName, Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.base import RefusedError
from envkit.sites.schedulers.job import JobOptions
from envkit.sites.storage import require_writable
from envkit.sites.units import parse_time
from envkit.system.documents import as_json, read_document
from envkit.system.files import remove_tree, write_atomically
from envkit.system.own_python import shell_command

FORMAT_VERSION = 1
TICKET = "visit.json"
USUAL_TIME = "30m"
# Slurm's default may be too little to import a framework and start cuDNN.
MEMORY_ON_UNKNOWN_SLURM = "8G"


class DoctorJob(msgspec.Struct, frozen=True, kw_only=True):
    label: str
    kind: str | None
    """The label of the one kind of GPU that it asks for."""
    report: str
    id: str | None = None
    log: str | None = None
    refusal: str = ""
    """The scheduler's words, if it took no job."""
    warnings: tuple[str, ...] = ()


class DoctorRun(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    environment: str
    directory: str = msgspec.field(name="folder")
    site: str
    scheduler: SchedulerName
    errands: tuple[DoctorJob, ...] = ()


def visits_directory(record: EnvRecord) -> Path:
    return record.layout.cache / "visits" / record.name


def open_visits(record: EnvRecord) -> list[DoctorRun]:
    tickets = sorted(visits_directory(record).glob(f"*/{TICKET}"), key=os.path.getmtime)
    visits = [(path, read_document(path, DoctorRun, newest=FORMAT_VERSION)) for path in tickets]
    # It is deleted afterwards, so it is the folder that was found, whatever the ticket says.
    return [msgspec.structs.replace(visit, directory=str(path.parent)) for path, visit in visits]


def send(
    record: EnvRecord,
    site: Site,
    matrix: Matrix,
    wishes: JobOptions,
    options: Sequence[str],
    *,
    to_all_kinds: bool,
    check: bool,
) -> DoctorRun:
    """`options` are the doctor's own, for its run on the node."""
    if site.scheduler == "local":
        raise UsageError(
            "There is no scheduler here to send the doctor through.",
            "Run `envkit doctor` without --submit, or name your cluster with --site.",
        )
    if not record.entry.is_gpu:
        raise UsageError(
            f"{record.name} is a CPU build, which has no use for a GPU node.",
            "Run `envkit doctor` without --submit, or create a -gpu entry.",
        )
    if to_all_kinds:
        places = _every_kind(site, wishes.partition)
    else:
        places = {"gpu": gpu_place(site, record.entry, matrix, wishes.partition, wishes.gpu_type)}
    directory = visits_directory(record) / secrets.token_hex(4)
    require_writable(directory, "The reports are written there, so it must be yours.")
    visit = DoctorRun(
        version=FORMAT_VERSION,
        environment=record.name,
        directory=str(directory),
        site=site.name,
        scheduler=site.scheduler,
    )
    try:
        for number, (label, place) in enumerate(places.items()):
            report = directory / f"{number}.json"
            errand = _errand(record, site, matrix, wishes, options, label, place, report, check)
            visit = msgspec.structs.replace(visit, errands=(*visit.errands, errand))
            write_atomically(directory / TICKET, as_json(visit))
    except BaseException:
        cancel(visit)
        raise
    return visit


def cancel(visit: DoctorRun) -> None:
    for errand in visit.errands:
        if errand.id and not Path(visit.directory, errand.report).exists():
            SCHEDULERS[visit.scheduler].cancel(errand.id)
    close(visit)


def cancel_all(record: EnvRecord) -> None:
    """Before it is deleted. Where no scheduler answers, the jobs are left to fail."""
    for sent in open_visits(record):
        with contextlib.suppress(EnvkitError):
            cancel(sent)


def close(visit: DoctorRun) -> None:
    Path(visit.directory, TICKET).unlink(missing_ok=True)
    # NFS keeps the log of a job that is still ending.
    with contextlib.suppress(OSError):
        remove_tree(Path(visit.directory))


def _every_kind(site: Site, only: str | None) -> dict[str, Place]:
    places: dict[str, Place] = {}
    usual = site.jobs.gpu_partition
    seen = set()
    for name in [only] if only else sorted(site.partition, key=lambda name: name != usual):
        partition = partition_named(site, name, is_typed=bool(only))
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


def _errand(
    record: EnvRecord,
    site: Site,
    matrix: Matrix,
    wishes: JobOptions,
    options: Sequence[str],
    label: str,
    place: Place,
    report: Path,
    check: bool,
) -> DoctorJob:
    limit = place.partition.max_time
    usual_time = min(filter(None, (USUAL_TIME, limit)), key=parse_time)
    needs_memory = site.is_generic and site.scheduler == "slurm"
    wishes = replace(
        wishes,
        gpus=1,
        time=wishes.time or usual_time,
        memory=wishes.memory or (MEMORY_ON_UNKNOWN_SLURM if needs_memory else None),
        mail="none",
        log_directory=str(report.parent),
    )
    job = resources_for(wishes, site, record.entry, matrix, "envkit-doctor", place=place)
    doctor = join(["-m", "envkit", "doctor", str(record.path), "--require-gpu", "--json", *options])
    unfinished = quote(f"{report}.part")
    lines = [
        *header(job, site),
        *purge_lines(site),
        *resource_lines(site),
        *thread_lines(job, site, record.entry),
        f"{shell_command()} {doctor} >{unfinished}",
        f"mv {unfinished} {quote(str(report))}",
    ]
    kind = place.kinds[0].label if len(place.kinds) == 1 else None
    errand = DoctorJob(label=label, kind=kind, report=report.name, warnings=job.warnings)
    try:
        submitted = submit(SCHEDULERS[site.scheduler], "\n".join([*lines, ""]), job, check=check)
    except RefusedError as error:
        return msgspec.structs.replace(errand, refusal=error.detail or error.message)
    assert submitted
    return msgspec.structs.replace(
        errand, id=submitted.id, log=submitted.log and submitted.log.name
    )
