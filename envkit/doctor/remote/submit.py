"""Submit doctor jobs. Each run is a directory on the prefix, with its record, reports and logs."""

import contextlib
import hashlib
import os
import secrets
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec

from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix
from envkit.compat.packages import ecosystem_of
from envkit.compat.versions import is_older
from envkit.doctor.context import CheckOptions
from envkit.doctor.remote.coverage import Coverage, place_for_each_kind, place_for_each_node
from envkit.doctor.remote.ranks import RankPlan
from envkit.doctor.remote.ranks_script import rank_lines
from envkit.envs.catalog import reference_to
from envkit.envs.prefix import Prefix
from envkit.envs.record import EnvRecord
from envkit.errors import EnvkitError, UsageError
from envkit.jobs.placement import (
    Place,
    cpu_place,
    gpu_place,
    usual_for,
)
from envkit.jobs.quoting import join, quote
from envkit.jobs.resources import resources_for
from envkit.jobs.script import header, purge_lines, resource_lines, thread_lines
from envkit.jobs.submit import submit
from envkit.sites.profile import SchedulerName, Site
from envkit.sites.schedulers import SCHEDULERS, scheduler_named
from envkit.sites.schedulers.base import RefusedError
from envkit.sites.schedulers.job import JobOptions, Resources
from envkit.sites.storage import require_writable
from envkit.sites.units import parse_time
from envkit.system.documents import as_json, read_document
from envkit.system.files import remove_tree, write_atomically
from envkit.system.own_python import shell_command

FORMAT_VERSION = 1
RUN_FILE = "visit.json"
DEFAULT_TIME = "30m"
# Enough to import a framework and start cuDNN, where the scheduler's default may not be.
GIBIBYTES_ON_UNKNOWN_SITE = 8


class DoctorJob(msgspec.Struct, frozen=True, kw_only=True):
    """Describes one job of a run. `report` and `log` are files in the run's directory."""

    label: str
    kind: str | None
    """The label of the one kind of GPU that it asks for."""
    report: str
    id: str | None = None
    log: str | None = None
    refusal: str = ""
    """The scheduler's words, if it took no job."""
    outage: str = ""
    """The state of its node, if that is why no job was sent."""
    warnings: tuple[str, ...] = ()
    ranks: RankPlan | None = None
    """With ranks, `report` is empty, and each node and rank has a file beside it."""


class DoctorRun(msgspec.Struct, frozen=True, kw_only=True):
    """Records the jobs of one `doctor --submit`, until their reports are collected."""

    version: int
    environment: str
    directory: str = msgspec.field(name="folder")
    site: str
    scheduler: SchedulerName
    jobs: tuple[DoctorJob, ...] = msgspec.field(default=(), name="errands")


@dataclass(frozen=True)
class Examinee:
    """Holds what a doctor's job needs to know of the environment, whoever made that."""

    name: str
    path: Path
    entry: Entry
    runs_directory: Path
    reference: str
    """The shell words by which `envkit doctor` finds it."""
    record: EnvRecord | None = None
    envkit: str | None = None
    """The shell words that start envkit on its nodes, if this one would not run there."""

    @classmethod
    def of_record(cls, record: EnvRecord) -> Self:
        directory = record.layout.cache / "visits" / record.name
        return cls(record.name, record.path, record.entry, directory, reference_to(record), record)

    @classmethod
    def of_python(cls, python: Path, entry: Entry, prefix: Prefix) -> Self:
        """Describe an environment that envkit did not make. Nothing is written into it."""
        key = hashlib.sha256(os.fsencode(python)).hexdigest()[:12]
        directory = prefix.cache / "visits" / f".python-{key}"
        return cls(str(python), python, entry, directory, shlex.join(["--python", str(python)]))


def open_runs(examinee: Examinee, on_unreadable: Callable[[EnvkitError], None]) -> list[DoctorRun]:
    """List the runs that have not been collected, oldest first."""
    runs = []
    for file in _run_files(examinee):
        try:
            runs.append(_read_run(file))
        except UsageError as error:
            on_unreadable(error)
    return runs


def _run_files(examinee: Examinee) -> list[Path]:
    return sorted(examinee.runs_directory.glob(f"*/{RUN_FILE}"), key=os.path.getmtime)


def _read_run(file: Path) -> DoctorRun:
    run = read_document(file, DoctorRun, newest=FORMAT_VERSION)
    # The directory is deleted afterwards, so take the one that was found, whatever the file says.
    return msgspec.structs.replace(run, directory=str(file.parent))


def places_for(
    examinee: Examinee,
    site: Site,
    matrix: Matrix,
    job_options: JobOptions,
    checks: CheckOptions,
    coverage: Coverage,
) -> dict[str, Place]:
    """Decide where the doctor's jobs go, and give each a label."""
    if not SCHEDULERS[site.scheduler].is_batch:
        raise UsageError(
            "There is no scheduler here to send the doctor through.",
            "Run `envkit doctor` without --submit, or name your cluster with --site.",
        )
    if job_options.nodes:
        _require_ranks_examinable(examinee, checks, coverage)
    elif not examinee.entry.is_gpu:
        raise UsageError(
            f"{examinee.name} is a CPU build, which has no use for a GPU node.",
            "Run `envkit doctor` without --submit, or create a -gpu entry.",
        )
    site = usual_for(site, job_options.time or DEFAULT_TIME)
    partition, gpu_type = job_options.partition, job_options.gpu_type
    if coverage == "nodes":
        return place_for_each_node(site, examinee.entry, partition)
    if coverage == "kinds":
        return place_for_each_kind(site, partition)
    if job_options.gpus == 0 or not examinee.entry.is_gpu:
        return {"cpu": cpu_place(site, partition)}
    return {"gpu": gpu_place(site, examinee.entry, matrix, partition, gpu_type)}


def submit_run(
    examinee: Examinee,
    site: Site,
    matrix: Matrix,
    job_options: JobOptions,
    checks: CheckOptions,
    places: Mapping[str, Place],
    *,
    check: bool,
) -> DoctorRun:
    """Submit a job to each place. `check` has the scheduler test each first."""
    directory = examinee.runs_directory / secrets.token_hex(4)
    require_writable(directory, "The reports are written there, so it must be yours.")
    run = DoctorRun(
        version=FORMAT_VERSION,
        environment=examinee.name,
        directory=str(directory),
        site=site.name,
        scheduler=site.scheduler,
    )
    try:
        for number, (label, place) in enumerate(places.items()):
            report = directory / f"{number}.json"
            job = _submit_job(
                examinee, site, matrix, job_options, checks, label, place, report, check
            )
            run = msgspec.structs.replace(run, jobs=(*run.jobs, job))
            write_atomically(directory / RUN_FILE, as_json(run))
    except BaseException:
        cancel(run)
        raise
    return run


def _require_ranks_examinable(examinee: Examinee, checks: CheckOptions, coverage: Coverage) -> None:
    if examinee.record is None or coverage != "one" or checks.quick:
        raise UsageError(
            "--nodes and --gpus train across ranks, in one job and one of envkit's environments.",
            "Leave out --python, --all-gpu-types, --all-nodes and --quick.",
        )
    first = ecosystem_of(examinee.entry).ranks_examined_from
    if is_older(examinee.entry.version, first):
        raise UsageError(
            f"The doctor trains across ranks from {first}, not with {examinee.entry.title}.",
            "Leave out --nodes and --gpus.",
        )


def cancel(run: DoctorRun) -> None:
    """Cancel the jobs of a run that have not reported, and close it."""
    for job in run.jobs:
        if job.id and not Path(run.directory, job.report).exists():
            scheduler_named(run.scheduler).cancel(job.id)
    close(run)


def cancel_all(record: EnvRecord) -> None:
    """Cancel the jobs of an environment that is about to be deleted.

    Where no scheduler answers, or a run's file cannot be read, its jobs are left to fail.
    """
    for file in _run_files(Examinee.of_record(record)):
        try:
            run = _read_run(file)
        except UsageError:
            with contextlib.suppress(OSError):
                _delete_run(file.parent)
            continue
        with contextlib.suppress(EnvkitError):
            cancel(run)


def close(run: DoctorRun) -> None:
    """Delete a run's directory."""
    _delete_run(Path(run.directory))


def _delete_run(directory: Path) -> None:
    (directory / RUN_FILE).unlink(missing_ok=True)
    # NFS keeps the log of a job that is still ending.
    with contextlib.suppress(OSError):
        remove_tree(directory)


def request_at(
    place: Place, examinee: Examinee, site: Site, matrix: Matrix, job_options: JobOptions
) -> Resources:
    """Work out what a doctor's job asks for."""
    limit = place.partition.max_time
    default_time = min(filter(None, (DEFAULT_TIME, limit)), key=parse_time)
    gibibytes = GIBIBYTES_ON_UNKNOWN_SITE * (job_options.gpus or 1)
    needs_memory = site.is_generic and SCHEDULERS[site.scheduler].has_small_default_memory
    job_options = replace(
        job_options,
        gpus=job_options.gpus if job_options.nodes else 1,
        time=job_options.time or default_time,
        memory=job_options.memory or (f"{gibibytes}G" if needs_memory else None),
        mail="none",
        log_directory=job_options.log_directory or str(examinee.runs_directory),
    )
    resources = resources_for(
        job_options, site, examinee.entry, matrix, "envkit-doctor", place=place
    )
    if resources.ranks and resources.ranks.launch == "none":
        raise UsageError(
            f"Without Slurm or PBS, {examinee.entry.title} uses a node's GPUs from one process.",
            "Leave out --nodes and --gpus.",
        )
    return resources


def _submit_job(
    examinee: Examinee,
    site: Site,
    matrix: Matrix,
    job_options: JobOptions,
    checks: CheckOptions,
    label: str,
    place: Place,
    report: Path,
    check: bool,
) -> DoctorJob:
    if place.node and place.node.outage:
        return DoctorJob(label=label, kind=None, report=report.name, outage=place.node.outage)
    job_options = replace(job_options, log_directory=str(report.parent))
    resources = request_at(place, examinee, site, matrix, job_options)
    subject = [str(examinee.path)] if examinee.record else ["--python", str(examinee.path)]
    arguments = ["doctor", *subject, "--json", f"--timeout={checks.training_seconds}"]
    if resources.gpus:
        arguments.append("--require-gpu")
    if checks.quick or resources.ranks:
        arguments.append("--quick")
    if checks.home:
        arguments.append(f"--home={checks.home}")
    doctor = f"{examinee.envkit or f'{shell_command()} -m envkit'} {join(arguments)}"
    lines, plan = header(resources, site), None
    if resources.ranks and examinee.record:
        plan = RankPlan(
            nodes=resources.nodes,
            on_node=resources.ranks.on_node,
            on_gpu=bool(resources.gpus),
            # Each of its two steps must end before the job does, or there would be no report.
            seconds=min(checks.training_seconds, max(1, resources.seconds // 3)),
        )
        lines += rank_lines(resources, site, examinee.record, plan, doctor, report)
    else:
        unfinished = quote(f"{report}.part")
        lines += [
            *(purge_lines(site) if examinee.record else _search_path_lines()),
            *resource_lines(site),
            *thread_lines(resources, site, examinee.entry),
            f"{doctor} >{unfinished}",
            f"mv {unfinished} {quote(str(report))}",
        ]
    kind = place.kinds[0].label if len(place.kinds) == 1 else None
    job = DoctorJob(
        label=label, kind=kind, report=report.name, warnings=resources.warnings, ranks=plan
    )
    try:
        submitted = submit(
            SCHEDULERS[site.scheduler], "\n".join([*lines, ""]), resources, check=check
        )
    except RefusedError as error:
        return msgspec.structs.replace(job, refusal=error.detail or error.message)
    assert submitted
    return msgspec.structs.replace(job, id=submitted.id, log=submitted.log and submitted.log.name)


def _search_path_lines() -> list[str]:
    """Give the job this shell's search paths, on which an environment with no activation relies."""
    names = filter(os.environ.get, ("LD_LIBRARY_PATH", "PYTHONPATH"))
    lines = [f'export {name}={quote(os.environ[name])}"${{{name}:+:${name}}}"' for name in names]
    # Without a record, only a lab's matrix tells of its own entries.
    if matrices := os.environ.get("ENVKIT_MATRIX"):
        lines.append(f"export ENVKIT_MATRIX={quote(matrices)}")
    return lines
