"""Find a job by its number: what envkit remembers of it, and what its scheduler says."""

import functools
import re
import socket
from dataclasses import dataclass, replace

from msgspec import structs

from envkit.errors import UsageError
from envkit.jobs import ledger
from envkit.jobs.ledger import RememberedJob
from envkit.sites.profile import Site
from envkit.sites.schedulers import NO_SCHEDULER, SCHEDULERS
from envkit.sites.schedulers.accounting import ENDED, JobRun
from envkit.sites.schedulers.base import Scheduler, split_id


@dataclass(frozen=True)
class Job:
    """Names a job, or one task of an array."""

    scheduler: Scheduler
    id: str
    remembered: RememberedJob | None = None
    """None if envkit did not submit it."""

    @property
    def number(self) -> str:
        return split_id(self.id)[0]

    @property
    def task(self) -> int | None:
        return split_id(self.id)[1]

    @property
    def task_arguments(self) -> dict[int, str]:
        """Map each task that was asked for, as the scheduler numbers it, to its arguments."""
        if self.remembered is None or not self.scheduler.is_batch:
            return {}
        tasks, first = self.remembered.tasks, self.scheduler.first_task
        return {index + first: tasks[index] for index in self.remembered.only or range(len(tasks))}


@functools.cache
def cluster_here(scheduler: Scheduler) -> str:
    """Name the cluster whose numbers the scheduler's commands take here."""
    return (scheduler.cluster_name() or "") if scheduler.is_batch else socket.gethostname()


def is_here(job: RememberedJob, site: Site) -> bool:
    """Tell whether a job's number means that job on this machine."""
    if job.scheduler not in (site.scheduler, NO_SCHEDULER.name):
        return False
    return job.cluster == cluster_here(SCHEDULERS[job.scheduler])


def from_ledger(job: RememberedJob) -> Job:
    return Job(SCHEDULERS[job.scheduler], job.id, job)


def name_job(text: str, site: Site) -> Job:
    """Check a job's id, and complete it with the cluster that envkit sent it to."""
    scheduler, job_id = SCHEDULERS[site.scheduler], text.strip()
    if not re.fullmatch(scheduler.job_id_pattern, job_id):
        raise UsageError(
            f"{job_id[:60]!r} is not a job's id.",
            f"Give its number, like {scheduler.job_id_example}.",
        )
    named, _, cluster = job_id.partition(";")
    for job in ledger.remembered_jobs(split_id(job_id)[0]):
        if is_here(job, site) and cluster in ("", job.id.partition(";")[2]):
            its_own = SCHEDULERS[job.scheduler]
            return Job(its_own, its_own.completed_id(named, job.id), job)
    return Job(scheduler, job_id)


def latest_job(site: Site) -> Job | None:
    """Find the user's newest job here, whether or not envkit submitted it."""
    own = next((each for each in ledger.remembered_jobs() if is_here(each, site)), None)
    theirs = SCHEDULERS[site.scheduler].latest_job()
    if own and theirs:
        is_later = theirs.submitted > own.submitted
        if not theirs.submitted or (own.scheduler == site.scheduler and ";" not in own.id):
            is_later = is_later or int(theirs.id) > int(own.number)
        return name_job(theirs.id, site) if is_later else from_ledger(own)
    if theirs:
        return name_job(theirs.id, site)
    return from_ledger(own) if own else None


def runs_of(job: Job, *, ask_again: bool = True) -> list[JobRun]:
    """Describe a job or its tasks. The list is empty if neither envkit nor the scheduler knows.

    Without `ask_again`, the scheduler is not asked of a job that was once seen to have ended.
    """
    remembered = job.remembered
    if remembered is None:
        return job.scheduler.runs(job.id)
    wanted = job.task_arguments
    by_task = {each.task: each for each in remembered.ending}
    if ask_again or not by_task:
        for run in job.scheduler.runs(remembered.id):
            if not wanted or run.task in wanted:
                by_task[run.task] = _completed(run, remembered)
    runs = tuple(by_task.values())
    # Accounts are written task by task.
    is_whole = max(1, len(wanted)) <= len(runs) <= ledger.MAX_KEPT_RUNS
    ending = runs if is_whole and all(each.state in ENDED for each in runs) else ()
    if ending != remembered.ending:
        ledger.update(structs.replace(remembered, ending=ending))
    return [each for each in runs if job.task is None or each.task in (None, job.task)]


def _completed(run: JobRun, job: RememberedJob) -> JobRun:
    """Add to the scheduler's account what it left out, and envkit knows."""
    if job.is_cancelled and run.state == "killed" and run.stop is None:
        run = replace(run, stop="job-cancelled")
    return replace(
        run,
        time_limit=run.time_limit or job.time_limit,
        memory_limit=run.memory_limit or job.memory_limit,
        directory=run.directory or job.directory,
    )
