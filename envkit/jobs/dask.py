"""An environment's settings for dask-jobqueue."""

from dataclasses import replace
from pathlib import Path
from socket import if_nameindex

import yaml
from packaging.version import Version

from envkit.activation.gpu_guard import guard_of
from envkit.activation.runner import rebuild_command
from envkit.compat.matrix import Matrix
from envkit.compat.versions import is_older
from envkit.envs.kinds import kind_of
from envkit.envs.prefix import DASK_SETTINGS
from envkit.envs.record import EnvRecord
from envkit.envs.wheel_records import installed_records
from envkit.errors import EnvkitError, UsageError
from envkit.jobs.quoting import quote
from envkit.jobs.resources import resources_for
from envkit.jobs.script import prologue, shebang
from envkit.sites.profile import Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import JobOptions, Resources
from envkit.sites.survey import surveyed
from envkit.sites.units import GIBIBYTE, MEBIBYTE, clock_text, memory_text
from envkit.system.files import write_new

WORKER_NAME = "dask-worker"
USUAL_MEMORY = 8 * GIBIBYTE
MARK = "# Written by envkit. `envkit dask` writes it anew.\n"
# What Dask writes itself, from settings that a program can then override.
_DASKS_OWN = {
    "slurm": ("--job-name", "--partition", "--account", "--ntasks", "--cpus-", "--mem", "--time"),
    "gridengine": ("-cwd", "-j ", "-N ", "-P ", "-q ", "-l h_rt"),
}


def settings_path(record: EnvRecord) -> Path:
    return record.path / DASK_SETTINGS


def jobqueue_version(record: EnvRecord) -> str | None:
    site_packages = kind_of(record).site_packages(record.path, record.python)
    found = installed_records(site_packages).get("dask-jobqueue")
    if not found:
        return jobqueue_version(record.base) if record.base else None
    return found.parent.stem.rpartition("-")[2]


def configure(
    record: EnvRecord, site: Site, matrix: Matrix, wishes: JobOptions, *, dry_run: bool
) -> tuple[str, tuple[str, ...]]:
    """Returns the settings, and warnings."""
    if site.scheduler == "local":
        raise UsageError("There is no scheduler here for Dask to use.", "Name one with --site.")
    path = settings_path(record)
    if path.exists() and not path.read_bytes().startswith(MARK.encode()):
        raise EnvkitError(f"{path} is not envkit's, so it was left alone.", "Rename it.")
    site = surveyed(site)
    job = resources_for(replace(wishes, mail="none"), site, record.entry, matrix, WORKER_NAME)
    text = _settings(record, site, job, guard_of(record, may_write=not dry_run))
    if not dry_run:
        if job.log_directory:
            job.log_directory.mkdir(parents=True, exist_ok=True)
        write_new(path, text)
    if record.kind == "target" and b"DASK_" not in (record.path / "activate").read_bytes():
        return text, (*job.warnings, f"Dask finds this only after: {rebuild_command(record)}")
    return text, job.warnings


def _has_old_keys(record: EnvRecord) -> bool:
    """dask-jobqueue 0.8 renamed two keys, and needs Python 3.8."""
    version = jobqueue_version(record)
    return Version(version) < Version("0.8") if version else is_older(record.python, "3.8")


def _settings(record: EnvRecord, site: Site, job: Resources, guard: Path) -> str:
    scheduler = SCHEDULERS[site.scheduler]
    own = scheduler.directives(replace(job, directives=()), site.jobs)
    directives = [each for each in own if not each.startswith(_DASKS_OWN[site.scheduler])]
    directives += job.directives
    memory = job.memory or USUAL_MEMORY
    is_old = _has_old_keys(record)
    lines = prologue(job, site, record.entry, record.path, guard)
    interface = site.jobs.interface
    settings = {
        "name": job.name,
        # One task at a time has the GPU, and the job's cores for its own threads.
        "cores": 1,
        "processes": 1,
        "memory": f"{memory // MEBIBYTE}MiB",
        "queue": job.partition,
        "project" if is_old or site.scheduler == "gridengine" else "account": job.account,
        "walltime": clock_text(job.seconds),
        "python": quote(str(record.path / "bin/python")),
        # Dask's scheduler runs on this node, and would not start on an interface that it lacks.
        "interface": interface if interface in dict(if_nameindex()).values() else None,
        "local-directory": '"${TMPDIR:-/tmp}"',
        # Among Dask's extra directives, any of a program's own would replace them all.
        "shebang": "\n".join([shebang(site), *(f"{scheduler.marker} {d}" for d in directives)]),
        "env-extra" if is_old else "job-script-prologue": [x for x in lines if x and x[0] != "#"],
    }
    if site.scheduler == "slurm":
        settings |= {"job-cpu": job.cpus, "job-mem": memory_text(memory)}
    section = "slurm" if site.scheduler == "slurm" else "sge"
    document = {"jobqueue": {section: {k: v for k, v in settings.items() if v is not None}}}
    return MARK + yaml.safe_dump(document, sort_keys=False, width=1000)
