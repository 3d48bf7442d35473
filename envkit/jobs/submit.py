"""Hand a script to the site's scheduler."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from envkit.sites.schedulers.base import Scheduler, split_id
from envkit.sites.schedulers.job import Resources
from envkit.sites.storage import require_writable


@dataclass(frozen=True)
class Submitted:
    """Identifies a job that the scheduler has accepted."""

    id: str
    log: Path | None
    """None if one of the user's directives names it."""

    @property
    def number(self) -> str:
        """Return the id without its cluster."""
        return split_id(self.id)[0]


def submit(
    scheduler: Scheduler, script: str, job: Resources, *, check: bool = True, dry_run: bool = False
) -> Submitted | None:
    """Have the scheduler check a script, and submit it. A dry run only checks, and returns None."""
    directory = job.log_directory or Path.cwd()
    # No scheduler notices this before the job starts, and then there is no log to say so.
    require_writable(directory, "The job's log goes there. Give --log-dir a directory of your own.")
    with tempfile.TemporaryDirectory(prefix="envkit-") as temporary:
        file = Path(temporary, f"{job.name}.sh")
        file.write_bytes(os.fsencode(script))
        if check and dry_run:
            scheduler.rehearse(file, job)
        elif check:
            scheduler.check(file, job)
        if dry_run:
            return None
        directory.mkdir(parents=True, exist_ok=True)
        job_id = scheduler.submit(file, job)
    pattern = scheduler.log_directive_pattern
    if pattern and any(re.search(pattern, directive) for directive in job.directives):
        return Submitted(job_id, None)
    return Submitted(job_id, directory / scheduler.log_pattern(job, job_id))
