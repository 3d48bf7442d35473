"""Check a request to requeue a job at its time limit, and write the lines that do it."""

import json

from envkit.errors import UsageError
from envkit.jobs.quoting import quote
from envkit.sites.profile import Site
from envkit.sites.schedulers import SCHEDULERS
from envkit.sites.schedulers.job import JobOptions, Requeue, Resources
from envkit.sites.units import parse_time, time_text

DEFAULT_MOST = 10
DEFAULT_SAVE_SECONDS = 120
# Slurm's --signal takes no more.
MAX_SAVE_SECONDS = 65535


def requeue_for(options: JobOptions, site: Site, seconds: int) -> Requeue | None:
    """Complete the options for requeueing a job whose time limit is `seconds`."""
    if not options.requeue:
        if options.max_requeues is not None or options.save_time is not None:
            raise UsageError("--max-requeues and --save-time are for --requeue.", "Add that.")
        return None
    scheduler = SCHEDULERS[site.scheduler]
    if scheduler.variables.restarts is None and scheduler.is_batch:
        raise UsageError(
            f"{scheduler.title} lets only its operators requeue a job.",
            "Leave out --requeue. Save checkpoints, and go on with `envkit jobs retry`.",
        )
    if scheduler.variables.restarts is None:
        raise UsageError(
            "There is no scheduler here to requeue the job, and no time limit.",
            "Leave out --requeue, or name your cluster with --site.",
        )
    save = min(DEFAULT_SAVE_SECONDS, max(1, seconds // 4))
    if options.save_time is not None:
        save = parse_time(options.save_time)
    if save > MAX_SAVE_SECONDS or seconds <= save + scheduler.warns_early_by:
        raise UsageError(
            f"A job of {time_text(seconds)} would be told to save before it had done anything.",
            f"Raise --time, or lower --save-time from {time_text(save)}. It can be at most 18h.",
        )
    return Requeue(DEFAULT_MOST if options.max_requeues is None else options.max_requeues, save)


def same_build_lines(site: Site, state: str, script: str) -> list[str]:
    """Return the lines that set $script to the activation of the build that the job began with."""
    restarts = SCHEDULERS[site.scheduler].variables.restarts
    return [
        "# A requeued job keeps its first build, even if the environment was updated since.",
        f"state={state}",
        f"script={script}",
        f'if [ "${{{restarts}:-0}}" != 0 ] && [ -s "$state" ]; then',
        '    script=$(head -n 1 "$state")/activate',
        "fi",
    ]


def requeue_words(job: Resources, site: Site, script: str) -> list[str]:
    """Return the shell words that run what follows under job_requeue.py, which is `script`."""
    if job.requeue is None:
        return []
    settings = {
        "scheduler": site.scheduler,
        "restarts": SCHEDULERS[site.scheduler].variables.restarts,
        "limit": job.seconds,
        "save": job.requeue.save_seconds,
        "most": job.requeue.most,
        "has_ranks": job.ranks is not None and job.ranks.launch != "none",
    }
    return ["python", "-S", script, quote(json.dumps(settings)), '"$state"', '"$SECONDS"', "--"]
