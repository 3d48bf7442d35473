"""Talk to batch schedulers. One class holds all that is known of each."""

from envkit.sites.profile import SchedulerName
from envkit.sites.schedulers.base import Scheduler
from envkit.sites.schedulers.gridengine import GridEngine
from envkit.sites.schedulers.local import Local
from envkit.sites.schedulers.slurm import Slurm

SCHEDULERS: dict[SchedulerName, Scheduler] = {
    "slurm": Slurm(),
    "gridengine": GridEngine(),
    "local": Local(),
}
