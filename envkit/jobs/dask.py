"""Write an environment's settings for dask-jobqueue."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from socket import if_nameindex

import yaml
from packaging.version import Version

from envkit.activation.gpu_guard import guard_of
from envkit.compat.matrix import Matrix
from envkit.compat.versions import is_older
from envkit.envs.layers import installed_version
from envkit.envs.prefix import DASK_SETTINGS
from envkit.envs.rebuild_command import rebuild_command
from envkit.envs.record import EnvRecord
from envkit.envs.settings_files import HEADING, SETTINGS
from envkit.errors import UsageError
from envkit.jobs.resources import resources_for
from envkit.jobs.script import prologue, shebang
from envkit.sites.profile import Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.base import DaskCluster
from envkit.sites.schedulers.directives import without_replaced
from envkit.sites.schedulers.job import JobOptions, Resources
from envkit.sites.survey import complete_by_survey
from envkit.sites.units import GIBIBYTE, MEBIBYTE, clock_text
from envkit.system.outputs import require_replaceable, with_hash, write_output

WORKER_NAME = "dask-worker"
DEFAULT_MEMORY = 8 * GIBIBYTE


@dataclass(frozen=True)
class DaskSettings:
    """Holds an environment's file of Dask settings."""

    path: Path
    text: str
    cluster_class: str
    """The class of dask-jobqueue that reads them."""
    warnings: tuple[str, ...]


def settings_path(record: EnvRecord) -> Path:
    """Return the path of an environment's Dask settings."""
    return record.path / DASK_SETTINGS


def jobqueue_version(record: EnvRecord) -> str | None:
    """Return the version of dask-jobqueue in an environment or its base, if it has any."""
    return installed_version(record, "dask-jobqueue")


def configure(
    record: EnvRecord, site: Site, matrix: Matrix, options: JobOptions, *, dry_run: bool
) -> DaskSettings:
    """Work out the job of each Dask worker, and write it into the environment."""
    cluster = SCHEDULERS[site.scheduler].dask
    if cluster is None:
        raise UsageError("There is no scheduler here for Dask to use.", "Name one with --site.")
    path = settings_path(record)
    require_replaceable(path, SETTINGS)
    site = complete_by_survey(site)
    job = resources_for(replace(options, mail="none"), site, record.entry, matrix, WORKER_NAME)
    text = _render(record, site, cluster, job, guard_of(record, may_write=not dry_run))
    if not dry_run:
        if job.log_directory:
            job.log_directory.mkdir(parents=True, exist_ok=True)
        write_output(path, os.fsencode(text), SETTINGS)
    warnings = job.warnings
    if record.kind == "target" and b"DASK_" not in (record.path / "activate").read_bytes():
        warnings += (f"Dask finds this only after: {rebuild_command(record)}",)
    return DaskSettings(path, text, cluster.class_name, warnings)


def _has_old_keys(record: EnvRecord) -> bool:
    """Tell whether the environment has, or would get, a dask-jobqueue before 0.8."""
    # That release renamed two keys, and needs Python 3.8.
    if version := jobqueue_version(record):
        return Version(version) < Version("0.8")
    return is_older(record.python, "3.8")


def _render(
    record: EnvRecord, site: Site, cluster: DaskCluster, job: Resources, guard: Path
) -> str:
    if _has_old_keys(record):
        account_key, prologue_key = "project", "env-extra"
    else:
        account_key, prologue_key = cluster.account_key, "job-script-prologue"
    memory = job.memory or DEFAULT_MEMORY
    lines = prologue(job, site, record.entry, record.path, guard, inherits_build=True)
    interface = site.jobs.interface
    settings = {
        "name": job.name,
        # One task at a time has the GPU, and the job's cores for its own threads.
        "cores": 1,
        "processes": 1,
        "memory": f"{memory // MEBIBYTE}MiB",
        "queue": job.partition,
        account_key: job.account,
        "walltime": clock_text(job.seconds),
        "python": '"${ENVKIT_BUILD:-$ENVKIT_ACTIVE}/bin/python"',
        # Dask's scheduler runs on this node, and would not start on an interface that it lacks.
        "interface": interface if interface in dict(if_nameindex()).values() else None,
        "local-directory": '"${TMPDIR:-/tmp}"',
        # Among Dask's extra directives, any of a program's own would replace them all.
        "shebang": "\n".join([shebang(site), *_extra_directives(site, cluster, job)]),
        prologue_key: [line for line in lines if line and not line.startswith("#")],
        **SCHEDULERS[site.scheduler].dask_settings(job, site.jobs, memory),
    }
    section = {key: value for key, value in settings.items() if value is not None}
    document = {"jobqueue": {cluster.section: section}}
    return with_hash(HEADING + yaml.safe_dump(document, sort_keys=False, width=1000))


def _extra_directives(site: Site, cluster: DaskCluster, job: Resources) -> list[str]:
    """Return the lines of the directives that Dask does not write itself."""
    scheduler = SCHEDULERS[site.scheduler]
    generated = scheduler.directives(replace(job, directives=()), site.jobs)
    extra = [each for each in generated if not each.startswith(cluster.own_directives)]
    kept = without_replaced(extra, job.directives, scheduler.subjects_of)
    return [f"{scheduler.directive_prefix} {each}" for each in kept]
