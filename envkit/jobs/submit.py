"""Hand a script to the site's scheduler."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from envkit.jobs.gridengine import GridEngine
from envkit.jobs.local import Local
from envkit.jobs.request import Resources
from envkit.jobs.scheduler import Scheduler
from envkit.jobs.slurm import Slurm
from envkit.sites.profile import SchedulerName
from envkit.sites.storage import require_writable

SCHEDULERS: dict[SchedulerName, Scheduler] = {
    "slurm": Slurm(),
    "gridengine": GridEngine(),
    "local": Local(),
}


@dataclass(frozen=True)
class Submitted:
    id: str
    log: Path | None
    """None if one of the user's directives names it."""


def submit(
    scheduler: Scheduler, script: str, job: Resources, *, check: bool = True, dry_run: bool = False
) -> Submitted | None:
    """None for a dry run, in which the scheduler only checks it."""
    folder = job.log_folder or Path.cwd()
    # Neither scheduler notices this before the job starts, and then there is no log to say so.
    require_writable(folder, "The job's log goes there. Give --log-dir a folder of your own.")
    with tempfile.TemporaryDirectory(prefix="envkit-") as temporary:
        file = Path(temporary, f"{job.name}.sh")
        file.write_bytes(os.fsencode(script))
        if check:
            scheduler.check(file)
        if dry_run:
            return None
        folder.mkdir(parents=True, exist_ok=True)
        job_id = scheduler.submit(file, job)
    if any(re.search(scheduler.log_directive, directive) for directive in job.directives):
        return Submitted(job_id, None)
    return Submitted(job_id, folder / scheduler.log_pattern(job, job_id))
