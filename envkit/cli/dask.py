"""Define `envkit dask`."""

import typer

from envkit.cli import job_options, options, output
from envkit.cli.schemas import jobs as schemas
from envkit.compat.matrix import load_configured_matrix
from envkit.sites.schedulers.job import JobOptions
from envkit.workflows.dask import set_up_workers


def dask(
    name: options.OptionalName = None,
    site: options.SiteOption = None,
    gpus: job_options.Gpus = None,
    gpu_type: job_options.GpuType = None,
    cpus: job_options.Cpus = None,
    time: job_options.Time = None,
    memory: job_options.Memory = None,
    partition: job_options.Partition = None,
    qos: job_options.Qos = None,
    account: job_options.Account = None,
    log_directory: job_options.LogDirectory = None,
    directives: job_options.Directives = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    yes: options.UnusedYes = False,
) -> None:
    """Set what each Dask worker asks the scheduler for.

    dask-jobqueue's clusters read these settings. `create` has already written the site's defaults.
    """
    record = options.choose_environment(name)
    worker = JobOptions(
        gpus=gpus,
        gpu_type=gpu_type,
        cpus=cpus,
        time=time,
        memory=memory,
        partition=partition,
        qos=qos,
        account=account,
        log_directory=log_directory,
        directives=directives or (),
    )
    profile = options.choose_site(site)
    settings = set_up_workers(record, profile, load_configured_matrix(), worker, dry_run=dry_run)
    for warning in settings.warnings:
        output.warn(warning)
    if as_json:
        output.print_json(
            schemas.DaskSettings(path=settings.path, settings=settings.text, written=not dry_run)
        )
    else:
        typer.echo(settings.text, nl=False)
        verb = "Would write" if dry_run else "Wrote"
        output.note(f"{verb} the settings for {settings.cluster_class}() to {settings.path}")
