"""Set what an environment's Dask workers ask the scheduler for."""

from dataclasses import replace

from envkit.activation.runner import require_activatable
from envkit.activation.scripts import pin_earlier_build
from envkit.compat.matrix import Matrix
from envkit.envs.record import EnvRecord
from envkit.jobs.dask import DaskSettings, configure, jobqueue_version
from envkit.sites.profile import Site
from envkit.sites.schedulers.job import JobOptions


def set_up_workers(
    record: EnvRecord, site: Site, matrix: Matrix, options: JobOptions, *, dry_run: bool
) -> DaskSettings:
    """Write an environment's Dask settings anew, and warn if nothing in it would read them."""
    require_activatable(record)
    if not dry_run:
        pin_earlier_build(record)
    settings = configure(record, site, matrix, options, dry_run=dry_run)
    if jobqueue_version(record) or record.has_module_framework:
        return settings
    warning = f"It has no dask-jobqueue yet: envkit add {record.name} dask-jobqueue"
    return replace(settings, warnings=(*settings.warnings, warning))
