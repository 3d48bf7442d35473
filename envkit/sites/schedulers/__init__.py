"""Talk to batch schedulers. One class holds all that is known of each.

To add one, subclass `Scheduler` in a module here, list it in `BATCH_SCHEDULERS`, and write a
generic profile of the same name in `sites/profiles/`.
"""

import shutil

from envkit.errors import UsageError, did_you_mean
from envkit.sites.schedulers.base import Scheduler
from envkit.sites.schedulers.gridengine import GridEngine
from envkit.sites.schedulers.local import Local
from envkit.sites.schedulers.pbs import Pbs
from envkit.sites.schedulers.slurm import Slurm

# Where several are set up, the first wins.
BATCH_SCHEDULERS: tuple[Scheduler, ...] = (Slurm(), GridEngine(), Pbs())
NO_SCHEDULER: Scheduler = Local()
SCHEDULERS = {scheduler.name: scheduler for scheduler in (*BATCH_SCHEDULERS, NO_SCHEDULER)}

# envkit cannot submit to these, but must know when it runs in one of their jobs.
UNSUPPORTED_JOB_ID_VARIABLES = ("LSB_JOBID", "FLUX_JOB_ID", "_CONDOR_JOB_AD", "OAR_JOB_ID")
_UNSUPPORTED_PROGRAMS = {
    **{"bsub": "LSF", "condor_submit": "HTCondor", "flux": "Flux", "oarsub": "OAR"},
    **{"pjsub": "Fujitsu's scheduler", "msub": "Moab", "momctl": "Torque"},
}


def scheduler_named(name: str) -> Scheduler:
    """Return the scheduler that a profile or a stored job names."""
    if name not in SCHEDULERS:
        raise UsageError(
            f"There is no scheduler {name!r}.",
            f"{did_you_mean(name, SCHEDULERS)}The schedulers are {', '.join(SCHEDULERS)}.",
        )
    return SCHEDULERS[name]


def detect_scheduler() -> Scheduler:
    """Return the scheduler that is set up on this machine, or `NO_SCHEDULER`."""
    selected = [scheduler for scheduler in BATCH_SCHEDULERS if scheduler.is_selected()]
    for scheduler in selected[:1] or BATCH_SCHEDULERS:
        if scheduler.is_available():
            return scheduler
    return NO_SCHEDULER


def unsupported_scheduler() -> str | None:
    """Name a scheduler that is installed here, and that envkit writes no directives for."""
    return next(
        (title for name, title in _UNSUPPORTED_PROGRAMS.items() if shutil.which(name)), None
    )
