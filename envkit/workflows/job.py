"""Write a job script for a command in an environment, and submit it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from envkit.activation.gpu_guard import GUARD, guard_of
from envkit.activation.runner import require_activatable
from envkit.activation.scripts import pin_earlier_build
from envkit.compat.entry import Entry
from envkit.compat.matrix import Matrix, load_configured_matrix
from envkit.compat.platforms import platform_for
from envkit.envs import catalog
from envkit.envs.prefix import Prefix
from envkit.errors import UsageError
from envkit.jobs import ledger, script
from envkit.jobs.arrays import chosen_tasks, split_limit, tasks_of
from envkit.jobs.launch import rank_command
from envkit.jobs.lookup import cluster_here
from envkit.jobs.resources import job_name, resources_for
from envkit.jobs.submit import Submitted, submit
from envkit.progress import Progress
from envkit.releases.exact import with_named_release
from envkit.sites.profile import Site
from envkit.sites.schedulers import (
    BATCH_SCHEDULERS,
    NO_SCHEDULER,
    SCHEDULERS,
    unsupported_scheduler,
)
from envkit.sites.schedulers.job import JobOptions, Resources
from envkit.sites.storage import choose_prefix
from envkit.sites.survey import complete_by_survey
from envkit.workflows.member_caches import cache_variables

_SCHEDULERS_OPTIONS = {
    **{"gpus": "--gpus", "gpu_type": "--gpu-type", "cpus": "--cpus", "time": "--time"},
    **{"memory": "--mem", "memory_per_cpu": "--mem-per-cpu", "partition": "--partition"},
    **{"qos": "--qos", "account": "--account", "mail": "--mail", "directives": "--directive"},
}


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """Holds the arguments of `envkit job`."""

    environment: str
    command: Sequence[str]
    site: Site
    named_site: str | None
    """What --site was given."""
    options: JobOptions
    job_name: str | None
    each: Sequence[str]
    array: str | None
    only: str | None = None
    """The numbers of the tasks to run, if not all."""
    max_running: int | None = None
    submit: bool
    dry_run: bool


@dataclass(frozen=True)
class JobPlan:
    """Holds a job's script, and the request that its directives make."""

    request: JobRequest
    resources: Resources
    script: str
    warnings: tuple[str, ...]
    environment: Path
    tasks: Sequence[Sequence[str]]


@dataclass(frozen=True)
class _Environment:
    """Holds what a script needs to know of an environment, which may not exist yet."""

    entry: Entry
    path: Path
    guard: Path
    exists: bool
    caches: dict[str, str] = field(default_factory=dict)


def plan_job(request: JobRequest, matrix: Matrix) -> JobPlan:
    """Write a job's script, without submitting it."""
    command = script.checked_command(request.command)
    array, max_running = split_limit(request.array)
    tasks = tasks_of(request.each, array)
    only = chosen_tasks(request.only, len(tasks), SCHEDULERS[request.site.scheduler].first_task)
    if request.max_running and not tasks:
        raise UsageError("--max-running is for an array.", "Add --array or --each.")
    site = complete_by_survey(request.site)
    if request.submit:
        require_scheduler(request.site, request.named_site)
    environment = _find_environment(request, matrix)
    entry = environment.entry
    site = structs.replace(site, variables=environment.caches | site.variables)
    name = job_name(request.job_name, command)
    job = resources_for(request.options, site, entry, matrix, name, len(tasks))
    job = replace(job, only=only, max_running=request.max_running or max_running)
    command = rank_command(command, job)
    text = script.job_script(job, site, entry, environment.path, environment.guard, command, tasks)

    warnings = []
    if not environment.exists:
        warnings.append(
            f"{request.environment} is not created yet. The script expects it at {environment.path}"
        )
    warnings += [*job.warnings, *_unexpressed(request, len(tasks))]
    if script.ignores_thread_variables(entry, site):
        warnings.append("\n".join(script.OLD_THREADS_NOTE))
    if not request.submit and job.log_directory and not job.log_directory.is_dir():
        warnings.append(f"Make {job.log_directory} before you submit this, or use --submit.")
    return JobPlan(request, job, text, tuple(warnings), environment.path, tasks)


def submit_job(plan: JobPlan, progress: Progress, *, check: bool) -> Submitted | None:
    """Submit a planned job, and remember it. In a dry run, have it checked and return None."""
    scheduler = SCHEDULERS[plan.request.site.scheduler]
    is_dry = plan.request.dry_run
    submitted = submit(scheduler, plan.script, plan.resources, check=check, dry_run=is_dry)
    try:
        if submitted:
            ledger.remember(_as_remembered(plan, submitted))
    except (OSError, UnicodeError) as error:
        progress.warn(f"`envkit jobs` will not list it: it cannot be noted in your home ({error}).")
    return submitted


def _as_remembered(plan: JobPlan, submitted: Submitted) -> ledger.RememberedJob:
    request, resources = plan.request, plan.resources
    return ledger.RememberedJob(
        id=submitted.id,
        scheduler=request.site.scheduler,
        cluster=cluster_here(SCHEDULERS[request.site.scheduler]),
        site=request.named_site,
        name=resources.name,
        environment=plan.environment.name,
        environment_path=str(plan.environment),
        directory=os.getcwd(),
        log=str(submitted.log) if submitted.log else None,
        command=tuple(request.command),
        tasks=tuple(map(shlex.join, plan.tasks)),
        only=resources.only,
        max_running=resources.max_running,
        options=request.options,
        time_limit=resources.seconds,
        memory_limit=resources.memory,
    )


def require_scheduler(site: Site, named_site: str | None) -> None:
    """Refuse to start a job on this machine, which may be a login node, unless asked to."""
    is_named = named_site or os.environ.get("ENVKIT_SITE")
    if not SCHEDULERS[site.scheduler].is_batch and not is_named:
        *others, last = (scheduler.title for scheduler in BATCH_SCHEDULERS)
        hint = f"To run it on this machine, add --site {NO_SCHEDULER.name}."
        if unsupported := unsupported_scheduler():
            hint = f"For {unsupported}, print the script without --submit, and add its directives."
        raise UsageError(f"Neither {', '.join(others)} nor {last} was found here.", hint)


def _unexpressed(request: JobRequest, tasks: int) -> list[str]:
    """Warn of the options that a script without directives leaves out."""
    if SCHEDULERS[request.site.scheduler].is_batch:
        return []
    given = [flag for key, flag in _SCHEDULERS_OPTIONS.items() if getattr(request.options, key)]
    if unsupported := unsupported_scheduler():
        missing = ", ".join(given) or "its GPUs, cores, memory and time"
        in_turn = " The array's tasks run in turn, in one job." if tasks else ""
        return [
            f"envkit does not know {unsupported}, so the script has no directives. "
            f"Add your own for: {missing}.{in_turn}"
        ]
    ignored = [flag for flag in given if flag not in ("--gpus", "--cpus")]
    if ignored and not request.named_site:
        return [f"No scheduler is known here, so the script cannot express {', '.join(ignored)}."]
    return []


def _find_environment(request: JobRequest, matrix: Matrix) -> _Environment:
    name = request.environment
    try:
        record = catalog.find(name)
    except UsageError:
        # A script can be written ahead, or on a laptop, for an entry that is not created yet.
        platform = platform_for(None, [kind.gpu for kind in request.site.gpu_kinds])
        if platform != matrix.platform:
            matrix = load_configured_matrix(platform=platform)
        entries = with_named_release(matrix, name).entries
        entry = next((each for each in entries if each.name == name), None)
        if request.submit or entry is None:
            raise
        path = Prefix(choose_prefix(None, request.site).path).environment(name)
        return _Environment(entry, path, path / GUARD, exists=False)
    require_activatable(record)
    if not request.dry_run:
        pin_earlier_build(record)
    guard = guard_of(record, may_write=not request.dry_run)
    caches = cache_variables(record, request.site, may_write=not request.dry_run)
    return _Environment(record.entry, record.path, guard, exists=True, caches=caches)
